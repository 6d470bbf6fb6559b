//! A real model's replies, from llama.cpp, through the gateway.

use std::net::TcpListener;
use std::process::{Child, Stdio};

use serde_json::json;
use skep_tests::{World, tool, until};

use super::{KEY, events, file, usage};

struct Llama {
    process: Child,
    url: String,
}

impl Llama {
    /// Points both APIs of `world` at it.
    fn start(world: &mut World, flags: &[&str]) -> Self {
        let port = TcpListener::bind("127.0.0.3:0").unwrap().local_addr().unwrap().port().to_string();
        let mut command = world.command(tool("llama/bin/llama-server"));
        command.arg("--model").arg(tool("model.gguf"));
        command.args(["--host", "127.0.0.3", "--port", &port, "--api-key", KEY, "--threads", "1"]);
        // Its counters leave out cached input.
        command.args(["--metrics", "--no-cache-prompt", "--parallel", "1"]).args(flags);
        let process = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut llama = Self { process, url: format!("http://127.0.0.3:{port}") };
        until("llama-server is ready", || {
            assert_eq!(llama.process.try_wait().unwrap(), None, "llama-server has exited");
            (world.sh(&format!("curl -sf {}/health || true", llama.url)).contains("ok")).then_some(())
        });
        world.set("OPENAI_BASE_URL", format!("{}/v1", llama.url));
        world.set("ANTHROPIC_BASE_URL", &llama.url);
        world.variables.extend(["OPENAI_API_KEY", "ANTHROPIC_API_KEY"].map(|name| (name.into(), KEY.into())));
        llama
    }

    /// The input and output tokens that it has counted in all.
    fn usage(&self, world: &World) -> (u64, u64) {
        let metrics = world.sh(&format!("curl -sSf -H 'Authorization: Bearer {KEY}' {}/metrics", self.url));
        let count = |name| metrics.lines().find_map(|line| line.strip_prefix(name)?.parse().ok()).unwrap();
        (count("llamacpp:prompt_tokens_total "), count("llamacpp:tokens_predicted_total "))
    }
}

impl Drop for Llama {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn a_real_models_streams_are_metered_as_its_server_counts_them() {
    let mut world = World::new();
    let llama = Llama::start(&mut world, &["--ctx-size", "512"]);

    let said = json!([{ "role": "user", "content": "Name some fruit." }]);
    let chat = json!({ "model": "smol", "stream": true, "messages": said, "max_tokens": 6 });
    let response = json!({ "model": "smol", "stream": true, "input": said, "max_output_tokens": 6 });
    let mut metered = (0, 0);
    for (model, url, body, last_event) in [
        ("openai/smol", "$OPENAI_BASE_URL/chat/completions", &chat, "[DONE]"),
        ("openai/smol", "$OPENAI_BASE_URL/responses", &response, "response."),
        ("anthropic/smol", "$ANTHROPIC_BASE_URL/v1/messages", &chat, "message_stop"),
    ] {
        let script = format!("curl -sSfN {url} -d '{body}' > stream");
        let mission = world.run(&["--model", model], &script).exits(0).json();
        let stream = file(&world, &mission, "stream");
        assert!(stream.matches("data: ").count() > 3, "{stream}");
        assert!(stream.lines().next_back().unwrap().contains(last_event), "{stream}");
        let (input, output) = usage(&mission);
        metered = (metered.0 + input, metered.1 + output);
        assert_eq!(metered, llama.usage(&world), "{stream}");
    }
    let estimated: Vec<_> =
        events(&world, "model.answered").iter().map(|it| it["estimated"].clone()).collect();
    assert_eq!(estimated, [false; 3]);
}

#[test]
fn the_built_in_runner_converses_with_a_real_server_and_knows_when_its_context_is_full() {
    let mut world = World::new();
    // Left to itself, so small a model never stops.
    let flags = ["--ctx-size", "4096", "--temp", "0", "--reverse-prompt", "."];
    let llama = Llama::start(&mut world, &flags);
    let mut metered = (0, 0);
    for model in ["openai/smol", "anthropic/smol"] {
        let run = |task: &str| {
            world.skep(&["run", "--json", task, "--runner", "builtin", "--model", model, "--attempts", "1"])
        };
        // This model calls no tools, so its first whole reply ends the work.
        let mission = run("Say hello").exits(0).json();
        assert!(mission["status"] == "no_changes" && mission["summary"].is_string(), "{mission}");
        let (input, output) = usage(&mission);
        metered = (metered.0 + input, metered.1 + output);
        assert_eq!(metered, llama.usage(&world));
        run(&"Count 1 2 3. ".repeat(1000)).exits(1).says("the task does not fit the model's context");
    }
}
