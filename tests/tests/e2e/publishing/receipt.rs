//! Receipts and commit signatures, checked with Skep and with other programs.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use skep_tests::World;

use super::text;

fn finished() -> (World, Value, Value) {
    let world = World::new();
    let flags =
        ["A private wish", "--check", "printf 'loud%s' output", "--env", "PASSED=made-up-secret-value"];
    let mission = world.run(&flags, "touch new").exits(0).json();
    let envelope = world.skep(&["receipt", "show", "--json", text(&mission["id"])]).exits(0).json();
    (world, mission, envelope)
}

#[test]
fn a_receipt_is_a_dsse_envelope_that_binds_the_commit_to_how_it_was_made() {
    let (world, mission, envelope) = finished();
    let payload = String::from_utf8(STANDARD.decode(text(&envelope["payload"])).unwrap()).unwrap();
    let key = world.skep(&["peer", "id"]).stdout;
    let key = URL_SAFE_NO_PAD.decode(key.trim().trim_start_matches("ed25519:")).unwrap();
    let signed = format!("DSSEv1 28 application/vnd.in-toto+json {} {payload}", payload.len());
    let signature = STANDARD.decode(text(&envelope["signatures"][0]["sig"])).unwrap();
    ring::signature::UnparsedPublicKey::new(&ring::signature::ED25519, key)
        .verify(signed.as_bytes(), &signature)
        .unwrap();

    let statement: Value = serde_json::from_str(&payload).unwrap();
    let tree = world.sh(&format!("git rev-parse {}^{{tree}}", text(&mission["commit"])));
    let subject = json!([{ "name": "commit", "digest": { "gitCommit": mission["commit"] } }, { "name": "tree", "digest": { "gitTree": tree } }]);
    assert_eq!(
        (&statement["_type"], &statement["subject"]),
        (&json!("https://in-toto.io/Statement/v1"), &subject)
    );
    let about = &statement["predicate"];
    assert_eq!(
        (&about["base"], &about["checked"], &about["jail"]["variables"]),
        (&mission["base"], &json!(true), &json!(["PASSED"]))
    );
    assert_eq!(text(&about["directive_sha256"]), &world.sh("printf 'A private wish' | sha256sum")[..64]);
    assert_eq!(about["runner"]["paths"], json!([world.sh("realpath \"$(command -v bash)\"")]));
    assert_eq!(about["jail"]["bwrap"], json!([world.sh("realpath /usr/bin/bwrap")]));
    assert!(
        ["private wish", "loudoutput", "made-up-secret"].iter().all(|words| !payload.contains(words)),
        "{payload}"
    );
    world.skep(&["audit", "verify", "--head", text(&about["ledger"]["head"])]).exits(0);
}

#[test]
fn a_receipt_verifies_on_another_machine_and_only_as_it_was_signed() {
    let (world, mission, envelope) = finished();
    let stranger = World::new();
    let key = world.skep(&["peer", "id"]).stdout;
    let verify = |envelope: String, flags: &[&str]| {
        std::fs::write(stranger.path("receipt"), envelope).unwrap();
        stranger.skep(&[&["receipt", "verify", "../receipt"], flags].concat())
    };
    verify(format!("\u{feff}{envelope:#}").replace('\n', "\r\n"), &["--key", &key]).exits(0);
    verify(envelope.to_string(), &[]).exits(2).says("--key");
    assert!(!stranger.skep_home.exists());

    verify(envelope.to_string(), &["--key", &key, "--commit"]).exits(1).says("it is for the commit");
    stranger.sh(&format!(
        "git fetch -q {} {}; git checkout -q FETCH_HEAD",
        world.repo.display(),
        text(&mission["branch"])
    ));
    verify(envelope.to_string(), &["--key", &key, "--commit"]).exits(0);

    verify(envelope.to_string(), &["--key", &stranger.skep(&["peer", "id"]).stdout])
        .exits(1)
        .says("not signed by");
    let payload = String::from_utf8(STANDARD.decode(text(&envelope["payload"])).unwrap()).unwrap();
    for (field, value) in
        [("payload", STANDARD.encode(payload.replace("loud", "mute"))), ("payloadType", "text/plain".into())]
    {
        let mut forged = envelope.clone();
        forged[field] = value.into();
        verify(forged.to_string(), &["--key", &key]).exits(1).says("was changed");
    }
    verify("{}".to_owned(), &["--key", &key]).exits(1).says("not the envelope");
}

#[test]
fn git_verifies_a_commit_with_the_brains_key_and_no_other() {
    let (world, mission, _) = finished();
    let stranger = World::new();
    for (signer, verdict) in [(&world, "good"), (&stranger, "bad")] {
        std::fs::write(
            world.path("signers"),
            format!("skep {}", signer.skep(&["peer", "id", "--ssh"]).stdout),
        )
        .unwrap();
        let verify = format!(
            "git -c gpg.ssh.allowedSignersFile=../signers verify-commit {}",
            text(&mission["branch"])
        );
        assert_eq!(world.sh(&format!("{verify} && echo good || echo bad")), verdict);
    }
}

#[test]
fn a_mission_that_published_nothing_has_no_receipt() {
    let world = World::new();
    let mission = world.run(&["--check", "false"], "touch new").exits(1).json();
    world.skep(&["receipt", "show", text(&mission["id"])]).exits(1).says("has no receipt");
}

#[test]
fn a_receipt_does_not_name_the_operators_home() {
    let world = World::new();
    world.sh("mkdir ~/tools; cp /usr/bin/touch ~/tools; chmod -R a+rx ~");
    let tools = world.home.join("tools").display().to_string();
    let mission = world.skep(&["run", "--json", "--mount", &tools, "--", &format!("{tools}/touch"), "new"]);
    let about = crate::tools::receipt(&world, &mission.exits(0).json());
    assert_eq!(
        [&about["runner"]["paths"], &about["jail"]["mounts"]],
        [&json!(["~/tools/touch"]), &json!(["~/tools"])]
    );
    assert!(!about.to_string().contains(world.home.to_str().unwrap()), "{about:#}");
}
