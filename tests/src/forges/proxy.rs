//! A reverse proxy that records each exchange and can make one go wrong.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::json;
use tokio::sync::watch;

use super::server::{Request, Response, Server, eventually};

pub enum Fault {
    /// Forwards the request, then answers 500.
    StoreThenFail,
    /// Forwards the request, then closes the connection.
    StoreThenHangUp,
    /// Forwards the request, then keeps the answer back.
    Hold(Hold),
    /// Answers 307 with this location, and forwards nothing.
    Redirect(String),
    /// Answers with this, and forwards nothing.
    Answer(Response),
}

/// Keep a clone, to learn when the answer is held and to let it go.
#[derive(Clone, Default)]
pub struct Hold {
    reached: Arc<AtomicBool>,
    released: watch::Sender<bool>,
}

impl Hold {
    /// Blocks until the forge has acted on the request.
    pub fn wait(&self) {
        eventually("the held request", || self.reached.load(Ordering::SeqCst).then_some(()));
    }

    pub fn release(&self) {
        self.released.send_replace(true);
    }
}

#[derive(Clone, Debug)]
pub struct Exchange {
    pub request: Request,
    /// What the server behind said, if it was asked and has answered.
    pub response: Option<Response>,
}

#[derive(Default)]
struct State {
    exchanges: Vec<Exchange>,
    faults: Vec<(String, String, Fault)>,
}

pub struct Proxy {
    server: Server,
    state: Arc<Mutex<State>>,
}

fn matches(request: &Request, method: &str, path_end: &str) -> bool {
    request.method == method && request.path().ends_with(path_end)
}

impl Proxy {
    pub fn start(upstream: &str) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = Arc::clone(&state);
        let upstream = upstream.to_owned();
        Self {
            server: Server::start(move |request| relay(Arc::clone(&shared), upstream.clone(), request)),
            state,
        }
    }

    /// With no final slash.
    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// Strikes once, at the next request with this method whose path ends so.
    pub fn inject(&self, method: &str, path_end: &str, fault: Fault) {
        self.state.lock().unwrap().faults.push((method.into(), path_end.into(), fault));
    }

    pub fn exchanges(&self) -> Vec<Exchange> {
        self.state.lock().unwrap().exchanges.clone()
    }

    pub fn count(&self, method: &str, path_end: &str) -> usize {
        self.exchanges().iter().filter(|it| matches(&it.request, method, path_end)).count()
    }

    /// Each token or password that was sent, once.
    pub fn credentials(&self) -> std::collections::BTreeSet<String> {
        self.exchanges().iter().filter_map(|it| it.request.credential()).collect()
    }
}

async fn relay(state: Arc<Mutex<State>>, upstream: String, request: Request) -> Option<Response> {
    let (index, fault) = {
        let mut state = state.lock().unwrap();
        state.exchanges.push(Exchange { request: request.clone(), response: None });
        let due = state.faults.iter().position(|(method, end, _)| matches(&request, method, end));
        (state.exchanges.len() - 1, due.map(|at| state.faults.remove(at).2))
    };
    let forward = async {
        let response = request.forward(upstream).await.ok()?;
        state.lock().unwrap().exchanges[index].response = Some(response.clone());
        Some(response)
    };
    match fault {
        None => forward.await,
        Some(Fault::Answer(response)) => Some(response),
        Some(Fault::Redirect(to)) => Some(Response::new(307, &json!({})).header("location", &to)),
        Some(Fault::StoreThenFail) => {
            forward.await.map(|_| Response::new(500, &json!({ "message": "injected" })))
        }
        Some(Fault::StoreThenHangUp) => forward.await.and(None),
        Some(Fault::Hold(hold)) => {
            let response = forward.await;
            hold.reached.store(true, Ordering::SeqCst);
            hold.released.subscribe().wait_for(|released| *released).await.ok()?;
            response
        }
    }
}
