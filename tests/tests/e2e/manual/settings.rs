//! The manual names every key that the parsers take, and the parsers take every example.

use std::fs;

use skep_core::home::Home;
use skep_core::mission::file;
use skep_server::config::Config;

use skep_core::mission::file::RepoFile;

use super::{Page, assert_none, captured, files};

/// Spellings that are taken and not advertised, besides those with a dash or another number.
const ALIASES: [&str; 4] = ["criteria", "ready_timeout", "time_zone", "tz"];

/// Gives the error, if a text does not load.
type Parser = fn(&str) -> Option<String>;

fn as_config(text: &str) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    let home = Home { config: folder.path().join("config.toml"), state: folder.path().to_owned() };
    fs::write(&home.config, text).unwrap();
    Config::load(&home).err().map(|error| error.message)
}

/// A `.skep.toml` is a mission file too.
fn as_mission(text: &str) -> Option<String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("mission.toml");
    fs::write(&path, text).unwrap();
    file::read(&path).err().map(|error| error.message)
}

/// The keys, or the values, that the parser says it would take in place of the word `unheard_of`.
fn expected(parser: Parser, text: &str) -> Vec<String> {
    let error = parser(text).unwrap_or_default();
    let Some((_, list)) = error.split_once("`unheard_of`, expected") else { return Vec::new() };
    assert!(list.ends_with('`'), "the list is cut: {error}");
    captured(r"`([^`]+)`", list)
}

/// The dotted name of each key in and beneath the table whose entries go where `frame` has an `@`.
fn keys(parser: Parser, frame: &str, prefix: &str) -> Vec<String> {
    let mut all = Vec::new();
    for key in expected(parser, &frame.replace('@', "unheard_of = 0")) {
        if key.contains('-') || ALIASES.contains(&key.as_str()) {
            continue;
        }
        let name = format!("{prefix}{key}");
        // A table, a list of tables, or tables with names.
        for shape in ["{ @ }", "[{ @ }]", "{ any = { @ } }"] {
            let beneath = keys(parser, &frame.replace('@', &format!("{key} = {shape}")), &format!("{name}."));
            if !beneath.is_empty() {
                all.extend(beneath);
                break;
            }
        }
        all.push(name);
    }
    all
}

/// Those that no page has in its code together with their outermost table.
fn undocumented(keys: &[String]) -> Vec<String> {
    let words = |page: &Page| captured(r"(\w+)", &[page.blocks("toml"), page.spans()].concat().join(" "));
    let pages: Vec<Vec<String>> = Page::all().iter().map(words).collect();
    let is_documented = |key: &str| {
        let table = key.split('.').next().unwrap();
        let last = key.rsplit('.').next().unwrap();
        pages.iter().any(|words| names(words, table) && names(words, last))
    };
    keys.iter().filter(|key| !is_documented(key)).cloned().collect()
}

/// The manual says once that each `*_env` has the twins `*_file` and `*_command`.
fn names(words: &[String], key: &str) -> bool {
    let twin = key.replace("_file", "_env").replace("_command", "_env");
    words.iter().any(|word| word.trim_end_matches('s') == key.trim_end_matches('s') || *word == twin)
}

#[test]
fn every_key_of_the_configuration_is_documented() {
    let mut all = keys(as_config, "@", "");
    // A gate's own error lists only the keys of its kind.
    for kind in expected(as_config, "gates = [{ kind = 'unheard_of' }]") {
        all.extend(keys(as_config, &format!("gates = [{{ kind = '{kind}', @ }}]"), "gates."));
    }
    for table in ["limits", "ceiling"] {
        all.extend(keys(as_config, &format!("gates = [{{ {table} = {{ @ }} }}]"), "gates."));
    }
    for key in ["providers.key_env", "telemetry.sinks.file", "server.daily.usd", "gates.cron"] {
        assert!(all.iter().any(|it| it == key), "{key} was not found");
    }
    all.push("fleet.unheard_of".to_owned());
    assert_eq!(undocumented(&all), ["fleet.unheard_of"]);
}

#[test]
fn every_key_of_a_mission_file_is_documented() {
    let all = keys(as_mission, "@", "");
    assert!(all.iter().any(|it| it == "task.needs"), "{all:?}");
    assert_none(&undocumented(&all));
}

#[test]
fn every_toml_example_loads() {
    let as_repo_file =
        |text: &str| skep_core::document::toml::<RepoFile>(".skep.toml", text.as_bytes()).err();
    let problem = |text: &str| {
        Some(format!("{}, {}, and {}", as_config(text)?, as_mission(text)?, as_repo_file(text)?))
    };
    assert!(problem("unheard_of = 0").is_some());

    let mut faults = Vec::new();
    for page in Page::all() {
        faults.extend(page.blocks("toml").iter().filter_map(|text| problem(text)).map(|it| page.fault(&it)));
    }
    for example in files("examples", "toml").into_iter().map(Page::at) {
        faults.extend(problem(&example.text).map(|it| example.fault(&it)));
    }
    assert_none(&faults);
}
