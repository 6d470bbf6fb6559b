//! Files and folders: each format, each way to be unreadable, and each way to save one text.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use skep_tests::World;

use super::{add, knowledge, listed, on};
use crate::agents::{KEY, stored};
use crate::swarm::fixture::{assert_holds, pick, text};

fn sample(name: &str) -> Vec<u8> {
    fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("documents").join(name)).unwrap()
}

fn words_of(world: &World, name: &str) -> String {
    let entry = on(world, "show", &add(world, name, sample(name), &[]));
    text(&entry, "text").split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn markdown_text_html_and_pdf_become_unvetted_entries() {
    let world = World::new();
    let entry = add(&world, "guide.md", sample("guide.md"), &[]);
    let author = format!("unix:{}", rustix::process::geteuid().as_raw());
    assert_eq!(
        pick(&entry, &["outcome", "kind", "tier", "scope", "author", "source", "title"]),
        json!(["added", "document", "unvetted", "all", author, world.path("guide.md"), "Releasing"])
    );
    assert_eq!(text(&on(&world, "show", &entry), "text").as_bytes(), sample("guide.md").trim_ascii_end());
    assert_eq!(
        words_of(&world, "guide.txt"),
        "Backups The archive is rotated every Sunday. A naïve restore takes 3.5 hours."
    );
    assert_eq!(
        words_of(&world, "guide.html"),
        "# Caching Purge the edge cache & warm the résumé index. Layer Lifetime Browser Ten minutes"
    );
    // The second is encrypted, but opens with no password.
    for name in ["guide.pdf", "restricted.pdf"] {
        assert_eq!(
            words_of(&world, name),
            "Certificates Renew the wildcard certificate in März. Revoke the old one afterwards."
        );
    }
}

#[test]
fn an_unreadable_document_gives_its_cause_and_the_rest_of_the_folder_is_added() {
    let world = World::new();
    world.sh("mkdir -p ../docs/deeper ../docs/.hidden; cd ../docs
        echo Good > deeper/good.md; echo Last > z.txt; echo Hidden > .hidden/a.md; echo Other > other.rs
        echo Private > ../private.md; ln -s ../private.md link.md; truncate -s 33M huge.pdf");
    let bad: [(&str, &[u8], &str); 8] = [
        ("broken.pdf", &sample("guide.pdf")[..400], "it is damaged"),
        ("encrypted.pdf", &sample("encrypted.pdf"), "it is encrypted"),
        ("scan.pdf", &sample("scan.pdf"), "it has no text"),
        ("empty.md", b"", "it is empty"),
        ("blank.html", b"<p> </p>", "it is empty"),
        ("latin.txt", b"caf\xe9", "it is not UTF-8 text"),
        ("binary.md", b"a\0b", "it is not UTF-8 text"),
        ("long.txt", &b"word ".repeat(1 << 20), "over the limit of 4 MiB"),
    ];
    for (name, content, _) in bad {
        fs::write(world.path("docs").join(name), content).unwrap();
    }
    let ran = knowledge(&world, &["add", "../docs"]).exits(1).says("left out 2 files");
    let results: Vec<Value> = serde_json::from_str(&ran.stdout).unwrap();
    let causes = bad.map(|(name, _, cause)| (name, cause));
    for (name, cause) in causes.into_iter().chain([("huge.pdf", "over the limit of 32 MiB")]) {
        let result = results.iter().find(|result| text(result, "source").ends_with(name)).unwrap();
        assert_holds(text(result, "error"), cause);
        assert_holds(&ran.stderr, text(result, "error"));
    }
    assert_eq!((results.len(), listed(&world, &["ls"], "title")), (11, json!(["Last", "Good"])));
    knowledge(&world, &["add", "../docs/encrypted.pdf"]).exits(1).says("save a copy without a password");
    knowledge(&world, &["add", "../absent.md"]).exits(2).says("could not read ../absent.md");
}

#[test]
fn one_text_is_one_entry_however_it_was_saved() {
    let world = World::new();
    let clean = String::from_utf8(sample("guide.md")).unwrap();
    let first = on(&world, "vet", &add(&world, "guide.md", &clean, &[]));
    let copies = [
        clean.clone().into_bytes(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into_bytes(),
        format!("\n\n{}\n", clean.replace('\n', " \t\n")).into_bytes(),
        clean.replace(' ', "\u{a0}").into_bytes(),
        clean.replace('é', "e\u{301}").into_bytes(),
        clean.replace("ing", "\u{ad}ing").into_bytes(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for copy in copies {
        let again = add(&world, "copy.TXT", copy, &[]);
        assert_eq!(pick(&again, &["outcome", "id", "tier"]), json!(["known", first["id"], "vetted"]));
    }
    assert_eq!(listed(&world, &["ls"], "id"), json!([first["id"]]));
}

#[test]
fn a_title_is_the_heading_and_not_the_front_matter_or_menu_before_it() {
    let world = World::new();
    assert_eq!(add(&world, "a.md", "---\nweight: 3\n---\n# Deploying\nText", &[])["title"], "Deploying");
    assert_eq!(add(&world, "a.html", "<nav>Home</nav><h1>Runbook</h1>", &[])["title"], "Runbook");
    assert_eq!(add(&world, "a.rst", "=====\nUsage\n=====", &[])["title"], "Usage");
}

#[test]
fn a_key_in_a_document_is_never_stored() {
    let mut world = World::new();
    world.set("OPENAI_API_KEY", KEY);
    let entry = add(&world, "setup.md", format!("Export {KEY} first."), &[]);
    assert_eq!(on(&world, "show", &entry)["text"], "Export [redacted] first.");
    assert_eq!(stored(&world, KEY), "");
}

#[test]
fn pdf_and_html_are_not_parsed_where_no_jail_starts() {
    let world = World::new();
    world.configure("[jail]\nbwrap = '/bin/false'");
    for name in ["guide.pdf", "guide.html"] {
        fs::write(world.path(name), sample(name)).unwrap();
        knowledge(&world, &["add", &format!("../{name}")]).exits(1).says("jail");
    }
    add(&world, "guide.md", sample("guide.md"), &[]);
    assert_eq!(listed(&world, &["ls"], "title"), json!(["Releasing"]));
}
