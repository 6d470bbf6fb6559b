//! TLS, reflection, health and metrics, as outside programs meet them.

use std::fs;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use super::*;

/// Writes `cert.pem` and `key.pem`, and their new authority under the name given.
fn certify(world: &World, authority_file: &str) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, authority_file);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let own = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    let key = KeyPair::generate().unwrap();
    fs::write(world.path(authority_file), authority.pem()).unwrap();
    fs::write(world.path("cert.pem"), own.signed_by(&key, &authority).unwrap().pem()).unwrap();
    fs::write(world.path("key.pem"), key.serialize_pem()).unwrap();
}

fn with_tls() -> Site {
    let operator = Operator::new();
    certify(&operator, "ca.pem");
    Site::of(operator, "cert_file = '../cert.pem'\nkey_file = '../key.pem'")
}

#[test]
fn grpcurl_lists_describes_and_calls_over_tls_with_any_valid_token() {
    let site = with_tls();
    let mission = site.held_mission();
    let token = site.token("observer --repo app");
    let call = |token: &str, words: &[&str]| {
        let mut grpcurl = grpcurl(&site, token);
        grpcurl.args(["-cacert", "../ca.pem", site.url.trim_start_matches("https://")]).args(words);
        Ran::from(grpcurl.output().unwrap())
    };
    assert!(!call(&token, &["list"]).exits(0).says("skep.v1.Brain").stdout.contains("Link"));
    call(&token, &["describe", "skep.v1.Team"]).exits(0).says("rpc WhoAmI");
    call(&token, &["grpc.health.v1.Health/Check"]).exits(0).says("SERVING");
    let mut of_one = grpcurl(&site, &token);
    of_one.args(["-cacert", "../ca.pem", "-d", r#"{"service": "skep.v1.Brain"}"#]);
    of_one.args([site.url.trim_start_matches("https://"), "grpc.health.v1.Health/Check"]);
    Ran::from(of_one.output().unwrap()).exits(0).says("SERVING");
    assert_eq!(call(&token, &["skep.v1.Brain/List"]).exits(0).json()["id"], mission["id"]);
    call("", &["list"]).exits(1).says("this brain needs a token");
}

#[test]
fn the_cli_checks_the_certificate_and_a_renewed_one_needs_no_restart() {
    let site = with_tls();
    let mut remote = laptop_of(&site, "observer");
    remote.skep(&["ls"]).exits(1).says("SSL_CERT_FILE");
    remote.set("SSL_CERT_FILE", site.path("ca.pem").to_str().unwrap());
    remote.skep(&["ls"]).exits(0);
    certify(&site, "next.pem");
    remote.skep(&["ls"]).exits(1).says("certificate");
    remote.set("SSL_CERT_FILE", site.path("next.pem").to_str().unwrap());
    remote.skep(&["ls"]).exits(0);
}

#[test]
fn plain_text_beyond_loopback_is_refused_by_both_ends() {
    let mut world = World::new();
    for (settings, why) in [
        ("listen = '0.0.0.0:0'", "needs cert_file and key_file"),
        ("listen = '7400'", "an address and a port"),
        ("listen = '127.0.0.1:0'\ncert_file = 'absent'", "go together"),
        (
            "listen = '127.0.0.1:0'\ncert_file = 'absent'\nkey_file = 'absent'",
            "could not read server.cert_file",
        ),
    ] {
        world.configure(&format!("[server]\n{settings}"));
        world.skep(&["serve"]).exits(2).says(why);
    }
    world.configure("");
    world.set("SKEP_SERVER", "http://brain.invalid:7400");
    world.skep(&["ls"]).exits(2).says("neither HTTPS nor on loopback");
}

#[test]
fn promtool_accepts_the_metrics_and_they_count_what_happened() {
    let site = Site::start();
    laptop_of(&site, "operator").run(&["--repo", "app", "--check", "true"], "touch new").exits(0);
    laptop_of(&site, "observer").skep(&["audit", "list"]).exits(1);
    let answer = get(&site, "/metrics", &[&format!("Authorization: Bearer {}", site.token("observer"))]);
    let (head, metrics) = answer.split_once("\r\n\r\n").unwrap();
    assert_holds(head, "text/plain; version=0.0.4");
    fs::write(site.path("metrics"), metrics).unwrap();
    site.sh(&format!("{} check metrics < ../metrics", tool("promtool/promtool").display()));
    for line in [
        "skep_missions{status=\"succeeded\"} 1",
        "skep_missions_ended_total{status=\"succeeded\"} 1",
        "skep_commits_checked_total{result=\"passed\"} 1",
        "skep_requests_total{code=\"Ok\",route=\"/skep.v1.Brain/Run\"} 1",
        "skep_requests_total{code=\"PermissionDenied\",route=\"/skep.v1.Brain/AuditExport\"} 1",
    ] {
        assert_holds(metrics, line);
    }
}
