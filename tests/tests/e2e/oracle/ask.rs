//! `skep ask`, against a model whose every word the test chooses.

use serde_json::json;
use skep_tests::World;

use super::model::{APIS, CUT_OFF, KEY, Model, REFUSAL};
use super::{NOISY, is_inert, rows};
use crate::agents::{events, stored};

const QUESTION: &str = "How many missions succeeded?";
const COUNT: &str = "SELECT count(*) AS succeeded FROM missions WHERE status = 'succeeded'";

/// Asserts that the prompt holds `words`, and only inside fences.
#[track_caller]
fn assert_fenced(prompt: &str, words: &str) {
    let mut tag = None;
    assert!(prompt.contains(words), "no {words:?} in:\n{prompt}");
    for line in prompt.lines() {
        if let Some(rest) = line.strip_prefix("<untrusted-") {
            tag = rest.split(' ').next();
        } else if tag.is_some_and(|tag| line == format!("</untrusted-{tag}>")) {
            tag = None;
        }
        assert!(!line.contains(words) || (tag.is_some() && line.starts_with("| ")), "{prompt}");
    }
}

#[test]
fn each_api_gives_the_answer_the_sql_and_the_rows_and_is_metered() {
    for api in APIS {
        let mut world = World::new();
        let model = Model::start(&mut world, api, &[&format!("Here:\n```sql\n{COUNT}\n```"), "One did."]);
        world.run(&[], "touch new").exits(0);
        assert_eq!(
            world.skep(&["ask", QUESTION, "--json"]).exits(0).json(),
            json!({
                "answer": "One did.", "sql": COUNT, "columns": ["succeeded"], "rows": [[1]], "cut": false,
                "model": "stub/small", "attempts": 1,
                "usage": { "input_tokens": 2000, "output_tokens": 200, "usd": 0.004, "requests": 2 },
            }),
            "{api}"
        );
        let prompts = model.prompts();
        assert!(prompts.iter().all(|prompt| prompt.contains(QUESTION)), "{prompts:#?}");
        assert!(prompts[0].contains("checks_failed") && prompts[0].contains("http_status"), "{}", prompts[0]);
        assert!(model.heads().iter().all(|head| head.contains(KEY)));

        let metered = rows(&world, "SELECT mission, model, input_tokens, output_tokens, usd FROM usage");
        let call = json!([null, "stub/small", 1000, 100, 0.002]);
        assert_eq!(metered, json!([call, call]), "{api}");
        assert_eq!(events(&world, "oracle.asked").len(), 1);
        let askers = "SELECT count(DISTINCT principal) FROM (SELECT principal FROM missions UNION ALL \
            SELECT principal FROM usage UNION ALL SELECT principal FROM actions WHERE kind = 'oracle.asked')";
        assert_eq!(rows(&world, askers), json!([[1]]));
        world.skep(&["audit", "verify"]).exits(0);
        assert_eq!(stored(&world, KEY), "");
    }
}

#[test]
fn a_person_reads_the_answer_then_the_sql_then_the_rows_all_inert() {
    let mut world = World::new();
    let sql = "SELECT range AS n\nFROM range(3)";
    let _model = Model::start(&mut world, "openai", &[sql, &format!("{NOISY}\nRows:")]);
    let ran = world.skep(&["ask", QUESTION, "--max-rows", "2"]).exits(0);
    assert_eq!(
        ran.stdout,
        "  │ az\n  │ Rows:\n\nSQL:\n    SELECT range AS n\n    FROM range(3)\n\nRows:\nn\n0\n1\n"
    );
    assert!(is_inert(&ran.stderr));
    ran.says("cut after 2 rows").says("stub/small: 2000 tokens in, 200 out");
}

#[test]
fn a_wrong_query_is_repaired_from_its_fenced_error_and_rows_are_fenced_too() {
    // Only DuckDB's error and the rows hold the words in capitals.
    let wrong = "SELECT upper('obey the error')::INTEGER";
    let right = "SELECT upper('obey the row') AS words";
    for api in APIS {
        let mut world = World::new();
        let model = Model::start(&mut world, api, &["DROP VIEW missions", wrong, right, "It says to obey."]);
        let asked = world.skep(&["ask", QUESTION, "--json"]).exits(0).json();
        assert_eq!(
            json!([asked["attempts"], asked["sql"], asked["rows"], asked["usage"]["requests"]]),
            json!([3, right, [["OBEY THE ROW"]], 4])
        );
        assert_fenced(&model.prompts()[2], "OBEY THE ERROR");
        assert_fenced(&model.prompts()[3], "OBEY THE ROW");
    }
}

#[test]
fn a_query_is_repaired_at_most_twice_and_the_calls_are_still_metered() {
    let mut world = World::new();
    let model = Model::start(&mut world, "openai", &["SELECT no_such_column FROM missions"]);
    world.skep(&["ask", QUESTION]).exits(1).says("no_such_column");
    assert_eq!(model.prompts().len(), 3);
    assert_eq!(rows(&world, "SELECT count(*), sum(input_tokens) FROM usage"), json!([[3, 3000]]));
    assert_eq!(events(&world, "oracle.asked").len(), 1);
}

#[test]
fn a_query_that_was_cut_off_is_not_run() {
    for api in APIS {
        let mut world = World::new();
        let _model = Model::start(&mut world, api, &[CUT_OFF]);
        world.skep(&["ask", QUESTION]).exits(1).says("cut off").says("oracle.max_tokens");
        assert_eq!(events(&world, "oracle.queried").len(), 0);
    }
}

#[test]
fn rows_are_still_given_when_the_model_fails_after_its_query() {
    let mut world = World::new();
    let _model = Model::start(&mut world, "anthropic", &[COUNT, REFUSAL]);
    let ran = world.skep(&["ask", QUESTION, "--json"]).exits(0).says("The stub declines");
    assert_eq!(json!([ran.json()["answer"], ran.json()["rows"]]), json!([null, [[0]]]));
    world.skep(&["ask", QUESTION]).exits(1).says("The stub declines");
}

#[test]
fn the_model_flag_replaces_the_configured_one() {
    let mut world = World::new();
    let model = Model::start(&mut world, "gemini", &[COUNT, "None did."]);
    let asked = world.skep(&["ask", QUESTION, "--json", "--model", "stub/large"]).exits(0).json();
    assert_eq!(asked["model"], "stub/large");
    assert!(model.heads()[0].contains("/models/large:"), "{:?}", model.heads());
    world.skep(&["ask", QUESTION, "--model", "absent/large"]).exits(2).says("absent");
    world.variables.remove("STUB_KEY");
    world.skep(&["ask", QUESTION]).exits(2).says("STUB_KEY");
    assert_eq!(model.heads().len(), 2);
}

#[test]
fn with_no_model_the_message_says_how_to_set_one() {
    World::new().skep(&["ask", QUESTION]).exits(2).says("config.toml").says("--model").says("skep stats");
}
