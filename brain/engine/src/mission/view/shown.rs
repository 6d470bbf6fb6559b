//! Holds a decision to what the person saw.
//!
//! A request can name the commit or the question that it decides. One that names none is held to the last that
//! this person was shown, which the ledger keeps. Someone who was shown none has nothing that could be out of date.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use skep_core::Result;
use skep_core::mission::review::{Seen, question_gone};
use skep_core::mission::state::Mission;
use skep_core::principal::Principal;
use skep_proto::v1;

use super::Views;

/// The last of one mission that one person was shown.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct Shown {
    work: Seen,
    /// By id.
    questions: BTreeSet<String>,
}

type ShownByPerson = BTreeMap<String, Shown>;

fn document(mission: &str) -> String {
    format!("shown/{mission}")
}

impl Views {
    async fn last_shown(&self, principal: &Principal, id: &str) -> Result<Shown> {
        let name = document(id);
        let mut all: ShownByPerson = self.instance.ledger.read(move |entry| entry.document(&name)).await?;
        Ok(all.remove(&principal.person()).unwrap_or_default())
    }

    /// A failure is only logged, so that a full disk stops nobody from reading. What was shown before then counts.
    async fn update_shown(
        &self,
        principal: &Principal,
        id: &str,
        change: impl FnOnce(&mut Shown) + Send + 'static,
    ) {
        let name = document(id);
        let person = principal.person();
        let update = self.instance.ledger.transact(move |entry| {
            let mut all: ShownByPerson = entry.document(&name)?;
            let shown = all.entry(person).or_default();
            let before = shown.clone();
            change(shown);
            if *shown == before { Ok(()) } else { entry.put_document(&name, &all) }
        });
        if let Err(error) = update.await {
            tracing::warn!("mission {id}: could not keep what was shown: {}", error.message);
        }
    }

    /// Notes that a person is being shown this view.
    pub async fn note_view(&self, principal: &Principal, view: &v1::Mission) {
        let commit = view.review_commit.clone().or(view.commit.clone());
        let work = commit.map(|commit| Seen { commit: Some(commit), review: view.review_id.clone() });
        let questions: BTreeSet<String> = view.questions.iter().map(|question| question.id.clone()).collect();
        if work.is_none() && questions.is_empty() {
            return;
        }
        let change = |shown: &mut Shown| {
            if let Some(work) = work {
                shown.work = work;
            }
            if !questions.is_empty() {
                shown.questions = questions;
            }
        };
        self.update_shown(principal, &view.id, change).await;
    }

    /// Notes that a person is about to be shown the diff. A diff shows nothing of a plan.
    pub async fn note_diff(&self, principal: &Principal, id: &str) -> Result<()> {
        let mission = self.store.mission(id).await?;
        if !mission.plan_held {
            self.note_work(
                principal,
                id,
                Seen { commit: mission.latest.or(Some(mission.head)), review: None },
            )
            .await;
        }
        Ok(())
    }

    pub(crate) async fn note_work(&self, principal: &Principal, id: &str, work: Seen) {
        self.update_shown(principal, id, |shown| shown.work = work).await;
    }

    /// Gives all of what awaits review, if that is what the request names or else what the person saw last.
    pub(crate) async fn under_review(
        &self,
        principal: &Principal,
        mission: &Mission,
        named: Seen,
    ) -> Result<Seen> {
        let seen = if named == Seen::default() {
            self.last_shown(principal, &mission.id).await?.work
        } else {
            named
        };
        mission.require_seen(&seen)?;
        Ok(Seen { commit: Some(mission.head.clone()), review: mission.review_id() })
    }

    /// For an answer that names no question.
    pub(crate) async fn require_question_shown(
        &self,
        principal: &Principal,
        id: &str,
        question: &str,
    ) -> Result<()> {
        let shown = self.last_shown(principal, id).await?.questions;
        if shown.is_empty() || shown.contains(question) { Ok(()) } else { Err(question_gone(id)) }
    }
}
