//! What a fresh `SKEP_HOME` needs to reach the model that is scored.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use skep_core::home::Home;
use skep_server::config::Config;
use skep_tests::{tool, until};
use toml::{Table, Value};

/// The user's own fleet is not among these, so its store is neither read nor written.
const BORROWED: [&str; 5] = ["providers", "prices", "oracle", "egress", "jail"];

#[derive(Default)]
pub struct Access {
    pub config: Table,
    pub variables: BTreeMap<String, String>,
}

impl Access {
    /// The providers and keys that the user's own `skep` would use.
    pub fn of_user() -> skep_core::Result<Self> {
        let home = Home::from_environment()?;
        let secrets = Config::load(&home)?.declared_secrets.clone();
        let text = std::fs::read_to_string(&home.config).unwrap_or_default();
        let mut config: Table = text.parse().expect("a configuration that has just been loaded");
        config.retain(|table, _| BORROWED.contains(&table));
        config.iter_mut().for_each(|(key, value)| anchor(key, value, &home.config));
        let names = secrets.wanted_variables().chain(skep_net::VARIABLES.iter().copied());
        let variables = names.filter_map(|name| Some((name.to_owned(), std::env::var(name).ok()?)));
        Ok(Self { config, variables: variables.collect() })
    }
}

/// Makes paths absolute, so that they mean the same away from `file`.
fn anchor(key: &str, value: &mut Value, file: &Path) {
    match value {
        Value::Table(table) => table.iter_mut().for_each(|(key, value)| anchor(key, value, file)),
        Value::Array(values) => values.iter_mut().for_each(|value| anchor(key, value, file)),
        Value::String(path) if ["key_file", "ca_files", "bwrap"].contains(&key) => {
            *path = skep_core::document::resolve(file, path.as_ref()).display().to_string();
        }
        _ => {}
    }
}

/// llama.cpp's server on loopback, with the model of `scripts/tools sql_model`.
pub struct Llama {
    process: Child,
    url: String,
}

impl Llama {
    pub fn start() -> Self {
        let free = TcpListener::bind("127.0.0.1:0").and_then(|it| it.local_addr()).expect("a free port");
        let mut command = Command::new(tool("llama/bin/llama-server"));
        command.env_clear().arg("--model").arg(tool("sql-model.gguf"));
        command.args(["--host", "127.0.0.1", "--port", &free.port().to_string(), "--temp", "0"]);
        // One slot keeps the prompt for queries, and the other the prompt for answers.
        command.args(["--parallel", "2", "--ctx-size", "16384"]);
        let process = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().expect("llama-server");
        let mut llama = Self { process, url: format!("http://{free}") };
        until("llama-server is ready", || {
            assert_eq!(llama.process.try_wait().expect("its status"), None, "llama-server has exited");
            let mut probe = Command::new("curl");
            probe.env_clear().args(["--silent", "--fail", &format!("{}/health", llama.url)]);
            probe.output().expect("curl").status.success().then_some(())
        });
        llama
    }

    pub fn access(&self) -> Access {
        let url = format!("{}/v1", self.url);
        let config = toml::toml! {
            [providers.local]
            api = "openai"
            url = url

            [oracle]
            model = "local/SmolLM2-1.7B-Instruct"
            // A small model can repeat itself to the limit, at a few tokens a second.
            max_tokens = 256
        };
        Access { config, ..Access::default() }
    }
}

impl Drop for Llama {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
