//! One pod in the cluster's API, from its creation to its deletion.

use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::{Api, DeleteParams, ListParams, PostParams, WatchEvent, WatchParams};
use skep_core::limits::Limits;
use skep_core::terminal::inert_line;
use skep_core::{Error, Result};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::pod_state::{self, PodState};
use super::{PATIENCE, refused};
use crate::busy::Busy;

const PAUSE: Duration = Duration::from_secs(1);
/// How long the cluster may take to say why a pod has gone silent.
const NEWS: Duration = Duration::from_secs(5);

/// Dropping it deletes the pod, in the background.
pub struct OwnedPod {
    pub pods: Api<Pod>,
    pub name: String,
    pub news: News,
    following: Option<AbortOnDropHandle<()>>,
    busy: Busy,
}

/// The latest that is known of a pod.
#[derive(Clone, Default)]
pub struct News(watch::Sender<Option<PodState>>);

impl News {
    pub async fn end(&self) -> Error {
        match self.until(|pod_state| matches!(pod_state, PodState::Ended(_))).await {
            Some(PodState::Ended(error)) => error,
            _ => pod_state::lost("ended"),
        }
    }

    /// The cluster's account of a pod that has failed, if it gives one soon, and otherwise `seen`.
    pub async fn explain(&self, seen: Error) -> Error {
        timeout(NEWS, self.end())
            .await
            .ok()
            .filter(|end| *end != pod_state::lost(pod_state::CUT_OFF))
            .unwrap_or(seen)
    }

    async fn until(&self, is_due: impl Fn(&PodState) -> bool) -> Option<PodState> {
        self.0.subscribe().wait_for(|pod_state| pod_state.as_ref().is_some_and(&is_due)).await.ok()?.clone()
    }
}

impl OwnedPod {
    pub fn new(pods: Api<Pod>, name: String, busy: Busy) -> Self {
        Self { pods, name, news: News::default(), following: None, busy }
    }

    /// Creates the pod, and waits until it runs.
    pub async fn begin(&mut self, manifest: &Pod, limits: Limits, patience: Duration) -> Result<()> {
        let deadline = Instant::now() + patience;
        while let Err((error, may_pass)) = self.create(manifest).await {
            if !may_pass || Instant::now() >= deadline {
                return Err(if may_pass {
                    Error::failed(error.message).hint("mend that, or raise kubernetes.start_timeout")
                } else {
                    error
                });
            }
            sleep(PAUSE).await;
        }
        let following = follow(self.pods.clone(), self.name.clone(), limits, self.news.clone());
        self.following = Some(AbortOnDropHandle::new(tokio::spawn(following)));
        let why = loop {
            let is_settled = |pod_state: &PodState| !matches!(pod_state, PodState::Waiting(_));
            let _ = timeout_at(deadline.min(Instant::now() + NEWS), self.news.until(is_settled)).await;
            let pod_state = self.news.0.borrow().clone();
            break match pod_state {
                Some(PodState::Running) => return Ok(()),
                Some(PodState::Ended(error)) => return Err(error),
                Some(PodState::Waiting(Some(_))) if Instant::now() < deadline => continue,
                Some(PodState::Waiting(Some(why))) => why,
                _ => match self.last_warning().await {
                    // The kubelet would go on trying for ever.
                    Some(why) if why.contains("does not support user namespaces") => {
                        return Err(pod_state::unfit(why, pod_state::NEEDS));
                    }
                    _ if Instant::now() < deadline => continue,
                    why => why.unwrap_or_else(|| "it gives no reason".to_owned()),
                },
            };
        };
        let patience = humantime::format_duration(patience);
        Err(Error::failed(format!("the cluster did not start the bee's pod within {patience}: {why}"))
            .hint("check node_selector and the requests in [kubernetes], or raise start_timeout"))
    }

    /// With an error comes whether waiting may mend it.
    async fn create(&self, manifest: &Pod) -> Result<(), (Error, bool)> {
        let answer = timeout(PATIENCE, self.pods.create(&PostParams::default(), manifest)).await;
        match answer.map_err(|_| (Error::failed("the cluster does not answer"), true))? {
            Ok(_) => Ok(()),
            // An earlier request arrived, though its answer did not.
            Err(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
            Err(cause) => {
                // Pods that are made at once contend for a quota, and those that end make room in it.
                let is_crowded = matches!(&cause, kube::Error::Api(it) if it.is_conflict() || it.message.contains("exceeded quota"));
                let error = refused(cause);
                let may_pass = is_crowded || error.is_workspace_lost();
                Err((error, may_pass))
            }
        }
    }

    /// Only an event says why the runtime could not make a pod's namespaces.
    async fn last_warning(&self) -> Option<String> {
        let events: Api<Event> = Api::default_namespaced(self.pods.clone().into_client());
        let own = ListParams::default().fields(&format!("involvedObject.name={},type=Warning", self.name));
        let last = timeout(PATIENCE, events.list(&own)).await.ok()?.ok()?.items.pop()?;
        Some(inert_line(last.message?, 500))
    }
}

/// Keeps `news` current until the pod has ended. Its reason may be gone a moment later, with the pod.
async fn follow(pods: Api<Pod>, name: String, limits: Limits, news: News) {
    let own = WatchParams::default().fields(&format!("metadata.name={name}"));
    let tell = |pod_state: PodState| {
        let has_ended = matches!(pod_state, PodState::Ended(_));
        news.0.send_replace(Some(pod_state));
        has_ended
    };
    let deleted = || PodState::Ended(pod_state::lost("was deleted"));
    loop {
        let (first, version) = match pods.get_opt(&name).await {
            Ok(Some(pod)) => (Some(pod_state::of(&pod, &limits)), pod.metadata.resource_version),
            Ok(None) => (Some(deleted()), None),
            Err(cause) => {
                (Some(refused(cause)).filter(|error| !error.is_workspace_lost()).map(PodState::Ended), None)
            }
        };
        if first.is_some_and(tell) {
            return;
        }
        if let Some(version) = version
            && let Ok(events) = pods.watch(&own, &version).await
        {
            let mut events = events.boxed();
            while let Some(Ok(event)) = events.next().await {
                let pod_state = match event {
                    WatchEvent::Added(pod) | WatchEvent::Modified(pod) => pod_state::of(&pod, &limits),
                    WatchEvent::Deleted(_) => deleted(),
                    _ => continue,
                };
                if tell(pod_state) {
                    return;
                }
            }
        }
        sleep(PAUSE).await;
    }
}

impl Drop for OwnedPod {
    fn drop(&mut self) {
        let pods = self.pods.clone();
        let name = self.name.clone();
        let busy = self.busy.clone();
        // Without a runtime the brain is exiting, and the next one removes its pods.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move {
                let delete = async {
                    while let Err(cause) = pods.delete(&name, &DeleteParams::default()).await {
                        if !refused(cause).is_workspace_lost() {
                            return;
                        }
                        sleep(PAUSE).await;
                    }
                };
                if timeout(3 * PATIENCE, delete).await.is_err() {
                    tracing::warn!("could not delete the pod {name}; the next brain will");
                }
                drop(busy);
            });
        }
    }
}
