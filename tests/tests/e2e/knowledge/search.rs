//! What a search finds, and in which order.

use serde_json::json;
use skep_tests::World;

use super::{add, knowledge, listed, prompted, vetted};
use crate::swarm::fixture::{assert_holds, text};

#[test]
fn each_entry_comes_once_with_its_best_passage_and_the_best_entry_first() {
    let world = World::new();
    let filler = "Nothing of note is in this line.\n".repeat(50);
    let long = format!(
        "Long\n\nOne walrus.\n{filler}\n# Feeding\n\nA walrus eats clams, and clams again.\n{filler}"
    );
    add(&world, "long.md", long, &[]);
    add(&world, "short.md", format!("Short\n\nA walrus swims.\n{filler}"), &[]);
    add(&world, "other.md", format!("Other\n\n{}", filler.repeat(5)), &[]);
    let found = knowledge(&world, &["search", "walrus", "eating", "clam"]).exits(0).json();
    assert_eq!(json!([found[0]["title"], found[1]["title"], found[2]]), json!(["Long", "Short", null]));
    assert_holds(text(&found[0], "passage"), "A walrus eats clams");
    assert!(!text(&found[0], "passage").contains("One walrus"));
    assert_eq!(listed(&world, &["search", "walrus clams", "--limit", "1"], "title"), json!(["Long"]));
    knowledge(&world, &["search", "walrus", "--limit", "0"]).exits(2).says("from 1 to 100");
}

#[test]
fn any_text_is_a_query() {
    let world = World::new();
    add(&world, "a.md", "The café's C++ build_flags are not near 数据库连接池, or Привет.", &[]);
    let long = format!("cafe {}", "x".repeat(100_000));
    let finding = [
        "CAFE",
        "cafe\u{301}",
        "\"build",
        "build_flags*",
        "NEAR(a b",
        "text:build",
        "-build",
        "NOT",
        "c++",
        "'; DROP TABLE passages; -- build",
        "连接",
        "привет",
        &long,
    ];
    for query in finding {
        assert_eq!(listed(&world, &["search", "--", query], "kind"), json!(["document"]), "{query:.40}");
    }
    for query in ["", " ", "\"", "*", "^ ( ) {}", "\u{301}", "🐝", "\x1b[2J", "walrus"] {
        assert_eq!(listed(&world, &["search", "--", query], "kind"), json!([]), "{query}");
    }
}

#[test]
fn long_unvetted_documents_crowd_no_other_entry_out_of_a_search_or_a_prompt() {
    let world = World::new();
    vetted(&world, "rule.md", "Feed the walrus");
    // Each line is a passage, and together they are more than one pass ranks.
    let line = format!("seal otter whale walrus {}\n", "-".repeat(600));
    for name in ["One", "Two"] {
        add(&world, name, format!("{name}\n{}", line.repeat(3100)), &[]);
    }
    assert_eq!(listed(&world, &["search", "walrus"], "title")[0], "Feed the walrus");
    assert_holds(&prompted(&world, &["Seal, otter, whale and walrus"]).1, "Feed the walrus");
}
