//! Who may read the words of a mission's steps.

use serde_json::json;
use skep_tests::scripted::ScriptedModel;

use super::*;
use crate::manual::hints::Printed;

#[test]
fn only_the_requester_and_admins_read_or_search_a_steps_words() {
    let model = ScriptedModel::start("made-up-key-0123", |_| vec!["echo private > file".to_owned()]);
    let mut operator = Operator::new();
    operator.world.variables.extend(model.variables());
    let site = Site::of(operator, "");
    let [owner, admin, other, observer] =
        ["operator --name owner", "admin", "operator --name other", "observer"]
            .map(|role| laptop_of(&site, role));
    let mission =
        owner.skep(&["run", "--json", "Work", "--repo", "app", "--runner", "builtin"]).exits(0).json();
    let id = text(&mission, "id");

    for reader in [&owner, &admin] {
        reader.skep(&["trace", id]).exits(0).says("echo private");
        reader.skep(&["trace", "--grep", "private"]).exits(0).says(id);
        reader.skep(&["diff", id, "--step", "1"]).exits(0).says("+private");
    }
    for stranger in [&other, &observer] {
        let step = &stranger.skep(&["trace", id, "--json"]).exits(0).json()[0];
        let seen = json!([
            step["tool"],
            step["subject"],
            step["input"],
            step["result"],
            step["changed"],
            step["changed_count"]
        ]);
        assert_eq!(seen, json!(["command", "", null, null, [], 1]));
        assert_eq!(stranger.skep(&["trace", "--json", "--grep", "private"]).exits(0).json(), json!([]));
        stranger.skep(&["trace", id, "--grep", "private"]).exits(1).says("someone else's");
        let refused = stranger.skep(&["diff", id, "--step", "1"]).exits(1);
        let hint = refused.hint("only they and admins can read its steps; `skep trace {}` shows their shape");
        stranger.skep(&hint.arguments()).exits(0).says("changed 1 file");
    }
    other.skep(&["jail", "--from", id, "--step", "1", "--", "true"]).exits(1).says("someone else's");
}
