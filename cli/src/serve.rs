//! Runs a brain in this process: `skep serve`, or the one that another command starts on demand.

mod log;

use std::ffi::CStr;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use rustix::process::{self, DumpableBehavior, Resource, Rlimit};
use skep_core::caller::Caller;
use skep_core::error::Context;
use skep_core::home::Home;
use skep_core::redact::Redactor;
use skep_core::{Error, Result};
use skep_server::api::Server;
use skep_server::config::Config;
use skep_server::config::telemetry::{Level, LogFormat};
use tokio::signal::unix::{SignalKind, signal};

use self::log::Log;
use crate::connect;
use crate::output::{DONE, Output, tell};

/// The log starts afresh once it has grown past this.
const MAX_LOG_BYTES: u64 = 8 * 1024 * 1024;

pub fn serve(home: Home, on_demand: bool, output: Output) -> Result<u8> {
    let own = if on_demand {
        detach().map(|()| Caller::default())?
    } else {
        take_environment(&Config::load(&home)?)
    };
    // Other processes of this user may not read the brain's memory, and a crash leaves no core.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable).context("protect the brain's memory")?;
    // The state folder is shut to others. Inside it, a bee that runs under another id must be able to read.
    process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    let files = process::getrlimit(Resource::Nofile).maximum.map(|most| most.min(1 << 20));
    process::setrlimit(Resource::Nofile, Rlimit { current: files, maximum: files })
        .context("raise the limit on open files")?;
    // An on-demand brain starts even so, and each command that needs the configuration says what is wrong.
    let config = Config::load(&home).unwrap_or_default();
    let level = config.telemetry.level.unwrap_or(if on_demand { Level::Warn } else { Level::Info });
    let mut log = Log::install(config.telemetry.log, level, Redactor::new(config.secrets(&[&own]))?);
    if !on_demand {
        log.open()?;
    }
    let announce = |words: &str| match config.telemetry.log {
        LogFormat::Text => tell(words),
        LogFormat::Json => tracing::info!("{words}"),
    };

    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .max_blocking_threads(4096)
        .build()
        .context("start")?;
    let status = runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate()).context("listen for signals")?;
        let mut interrupt = signal(SignalKind::interrupt()).context("listen for signals")?;
        let mut quit = std::pin::pin!(async { tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} } });
        let server = if on_demand {
            let Some(server) = Server::bind(home.clone(), None).await? else { return Ok(DONE) };
            log_to_file(&home).and_then(|()| log.open())?;
            server
        } else {
            let server = tokio::select! { server = take_over(&home, own, announce) => server?, () = &mut quit => return Ok(DONE) };
            announce(&format!("serving {}", home.state.display()));
            let url = server.url().map(|url| url.origin().ascii_serialization());
            url.iter().for_each(|url| announce(&format!("listening at {url}")));
            output.result(&serde_json::json!({ "state": home.state, "pid": std::process::id(), "url": url }), String::new)?;
            server
        };
        server.serve(quit).await.map(|()| DONE)
    });
    // Jails die with this process, and the next brain takes their missions up. Ending the runtime
    // first would only make those missions see errors.
    std::mem::forget(runtime);
    status
}

async fn take_over(home: &Home, own: Caller, announce: impl Fn(&str)) -> Result<Server> {
    for round in 0_u64.. {
        if let Some(server) = Server::bind(home.clone(), Some(own.clone())).await? {
            return Ok(server);
        }
        if connect::find(home).await.is_some_and(|(_, hello)| hello.serving) {
            break;
        }
        if round == 10 {
            announce("waiting for the on-demand brain to finish its work");
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
    Err(Error::failed(format!("`skep serve` is already running for {}", home.state.display()))
        .hint("use that one, or set another SKEP_HOME"))
}

/// Leaves the starting command's terminal, and lets go of whatever it had open: a shell that waits
/// for a pipe to close must not wait for the brain.
#[expect(unsafe_code)]
fn detach() -> Result<()> {
    process::setsid().context("leave the terminal")?;
    // SAFETY: this is the only thread, and nothing in this process owns a descriptor above 2 yet.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) };
    Ok(())
}

/// Closing the inherited standard error is what tells the starting command that the brain listens.
fn log_to_file(home: &Home) -> Result<()> {
    let path = home.state.join("brain.log");
    let is_long = path.metadata().is_ok_and(|meta| meta.len() > MAX_LOG_BYTES);
    let log =
        File::options().create(true).write(true).append(!is_long).truncate(is_long).mode(0o600).open(path);
    rustix::stdio::dup2_stderr(log.context("open brain.log")?).context("open brain.log")
}

/// Takes the variables that the brain needs, and wipes the secret ones from the environment.
#[expect(unsafe_code)]
fn take_environment(config: &Config) -> Caller {
    let own = crate::environment::variables(&config.declared_secrets).into_iter().collect();
    let proxies = skep_net::VARIABLES.iter().filter(|name| name.to_lowercase().ends_with("_proxy"));
    for name in
        config.declared_secrets.variables().iter().cloned().chain(proxies.map(|name| (*name).to_owned()))
    {
        let Ok(c_name) = std::ffi::CString::new(name.clone()) else { continue };
        // SAFETY: no other thread exists yet. `getenv` gives null or a string in this process's own
        // writable memory, which is overwritten up to its end. Unsetting alone would leave it in /proc.
        unsafe {
            let value = libc::getenv(c_name.as_ptr());
            if !value.is_null() {
                value.write_bytes(0, CStr::from_ptr(value).count_bytes());
                std::env::remove_var(name);
            }
        }
    }
    own
}
