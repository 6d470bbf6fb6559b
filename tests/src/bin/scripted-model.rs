//! Serves a scripted model until it is killed: `scripted-model KEY SCRIPT.json`.
//!
//! The script is a list of `{"when": TEXT, "run": [COMMAND, …]}`. The first rule whose `when` is absent
//! or occurs in the prompt gives the commands. The first line of output is the server's URL.

use std::io::Read;
use std::process::ExitCode;

use serde::Deserialize;
use skep_tests::scripted::ScriptedModel;

const MAX_SCRIPT_BYTES: u64 = 1 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    #[serde(default)]
    when: String,
    run: Vec<String>,
}

fn read(path: &str) -> std::io::Result<Vec<Rule>> {
    let file = std::fs::File::open(path)?.take(MAX_SCRIPT_BYTES);
    Ok(serde_json::from_reader(std::io::BufReader::new(file))?)
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [key, path] = &arguments[..] else {
        eprintln!("usage: scripted-model KEY SCRIPT.json");
        return ExitCode::from(2);
    };
    let rules = match read(path) {
        Ok(rules) => rules,
        Err(cause) => {
            eprintln!("could not read {path} as a script of at most 1 MiB: {cause}");
            return ExitCode::from(2);
        }
    };
    let model = ScriptedModel::start(key, move |prompt| {
        rules.iter().find(|rule| prompt.contains(&rule.when)).map(|rule| rule.run.clone()).unwrap_or_default()
    });
    println!("{}", model.url());
    loop {
        std::thread::park();
    }
}
