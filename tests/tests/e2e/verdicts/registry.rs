//! A package registry that a test fills, and that tells every client to cache all of its answers.

use std::sync::{Arc, Mutex};

use skep_tests::World;
use skep_tests::stub::{OUTSIDE, Request, Stub, respond};

/// It serves the world's `registry` folder.
pub struct Registry {
    _stub: Stub,
    asked: Arc<Mutex<Vec<String>>>,
}

impl Registry {
    /// Also lets `setup` reach it, and gives the world's scripts its address as `$REGISTRY`.
    pub fn start(world: &mut World) -> Self {
        let folder = world.path("registry");
        let asked = Arc::<Mutex<Vec<String>>>::default();
        let log = Arc::clone(&asked);
        let stub = Stub::start(move |mut socket| {
            let request = Request::read(&mut socket)?;
            log.lock().unwrap().push(request.target().to_owned());
            let path = folder.join(request.target().trim_start_matches('/'));
            let forms = [
                (path.join("index.html"), "text/html"),
                (path.join("index.json"), "application/json"),
                (path, "application/octet-stream"),
            ];
            let Some((file, kind)) = forms.iter().find(|(file, _)| file.is_file()) else {
                return respond(&mut socket, "404 Not Found", b"");
            };
            let date = jiff::Timestamp::now().strftime("%a, %d %b %Y %T GMT");
            let head =
                format!("200 OK\r\nContent-Type: {kind}\r\nDate: {date}\r\nCache-Control: max-age=3600");
            respond(&mut socket, &head, &std::fs::read(file)?)
        });
        world.set("REGISTRY", format!("http://{}", stub.address));
        world.sh("mkdir ../registry");
        world.configure(&format!(
            "egress.private = ['{OUTSIDE}']\n[[repos]]\nrepo = '{}'\nallow_setup = ['{}']\n",
            world.repo.display(),
            stub.address
        ));
        Self { _stub: stub, asked }
    }

    /// The paths that have been asked for since the last call.
    pub fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.asked.lock().unwrap())
    }
}
