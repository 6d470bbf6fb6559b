//! `skep stats`.

use serde_json::{Value, json};
use skep_tests::World;

use super::model::Model;
use super::rows;

fn reports(world: &World) -> Value {
    let all = world.skep(&["stats", "--json"]).exits(0).json();
    all.as_object().unwrap().iter().map(|(name, table)| (name, table["rows"].clone())).collect()
}

#[test]
fn an_empty_fleet_says_how_to_start_and_a_report_with_no_rows_says_none() {
    let world = World::new();
    let ran = world.skep(&["stats"]).exits(0).says("The fleet has no missions yet. Start one with: skep run");
    assert_eq!((ran.stdout.lines().count(), ran.stderr.as_str()), (1, ""));
    assert_eq!(reports(&world).as_object().unwrap().values().collect::<Vec<_>>(), [&json!([]); 7]);

    world.run(&[], "touch new").exits(0);
    let ran = world.skep(&["stats"]).exits(0);
    ran.says("Missions by status\n  status     missions\n  succeeded         1\n")
        .says("Refused connections\n  none\n");
}

#[test]
fn reports_count_missions_checks_tokens_cost_and_refusals() {
    let mut world = World::new();
    let model = Model::start(&mut world, "openai", &["Hello"]);
    let call = r#"curl -sS --fail-with-body "$OPENAI_BASE_URL/chat/completions" \
        -d '{"model": "small", "messages": [{"role": "user", "content": "Hello"}]}' >> new"#;
    world.run(&["--model", "stub/small", "--check", "true"], call).exits(0);
    world.run(&["--model", "stub/small", "--check", "false"], call).exits(1);
    let refused = format!("! curl -sf --noproxy '' http://{}/; touch new", model.address());
    world.run(&["--check", "true"], &refused).exits(0);

    let mut reports = reports(&world);
    // The calls may lie on both sides of midnight.
    let days = reports.as_object_mut().unwrap().remove("usage_by_day").unwrap();
    let daily = days.as_array().unwrap().iter().map(|day| day[2].as_u64().unwrap());
    assert_eq!(daily.sum::<u64>(), 2000);
    let people = reports.as_object_mut().unwrap().remove("usage_by_person").unwrap();
    let person = format!("unix:{}@lab", world.sh("id -u"));
    assert_eq!([&people[0][0], &people[0][1], &people[1]], [&json!(person), &json!(0.004), &Value::Null]);
    let day = &rows(&world, "SELECT time::DATE FROM actions WHERE result = 'refused'")[0][0];
    assert_eq!(
        reports,
        json!({
            "missions_by_status": [["succeeded", 2], ["failed", 1]],
            "missions_by_repo": [["lab", "repo", 3, 2, 1, 2200, 0.004]],
            "checks_by_model": [["stub/small", 2, 2, 1, 50.0], [null, 1, 1, 0, 0.0]],
            "usage_by_model": [["stub/small", 2, 2000, 200, 0.004]],
            "refused_egress": [["lab", "repo", 1, 1, day]],
        })
    );
    world.skep(&["stats"]).exits(0).says("  stub/small         2       2       1            50.0\n");
    assert_eq!(model.heads().len(), 2);
}
