//! Samples are put together at run time, so that this file holds nothing that looks like a secret.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha2::{Digest, Sha256};

use super::*;
use crate::secret::Secret;

const MIXED: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

fn noise(count: usize) -> Vec<u8> {
    (0_u32..).flat_map(|block| Sha256::digest(block.to_le_bytes())).take(count).collect()
}

fn drawn(alphabet: &str, count: usize) -> String {
    noise(count)
        .iter()
        .map(|byte| char::from(alphabet.as_bytes()[usize::from(*byte) % alphabet.len()]))
        .collect()
}

fn token() -> String {
    format!("ghp_{}", drawn(MIXED, 36))
}

fn own_secret() -> String {
    drawn(&MIXED[26..], 70)
}

fn redactor() -> Redactor {
    Redactor::new([("FOO".to_owned(), Secret::new(own_secret()))]).unwrap()
}

fn wrapped(text: &str, width: usize, line_end: &str) -> String {
    text.as_bytes().chunks(width).map(|line| format!("{}{line_end}", line.as_bstr())).collect()
}

fn key(label: &str, headers: &str, body: &str) -> String {
    format!("-----BEGIN {label}-----\n{headers}{}-----END {label}-----\n", wrapped(body, 64, "\n"))
}

fn scanned(content: impl AsRef<[u8]>) -> Option<Leak> {
    scan(&redactor(), b"file", content.as_ref(), &mut |_| false)
}

fn leak(what: &str, line: Option<usize>) -> Option<Leak> {
    Some(Leak { what: what.to_owned(), line, own: what.ends_with("FOO") })
}

#[test]
fn each_format_is_found_and_a_cut_one_is_not() {
    let upper = "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567";
    let hex = "0123456789abcdef";
    for (what, start, alphabet, count) in [
        ("a private key", "AGE-SECRET-KEY-1", upper, 58),
        ("a GitHub token", "ghs_", MIXED, 36),
        ("a GitHub token", &format!("github_pat_{}_", drawn(MIXED, 22)), MIXED, 59),
        ("a GitHub token", &format!("ghs_1234567_eyJhbGciOiJFUzI1NiJ9.eyJ{}.", drawn(MIXED, 380)), MIXED, 86),
        ("a GitLab token", "glpat-", MIXED, 20),
        ("a GitLab token", "glagent-", MIXED, 50),
        ("an Amazon Bedrock key", "ABSK", MIXED, 128),
        ("an Amazon Bedrock key", "bedrock-api-key-", MIXED, 400),
        ("a Google API key", "AQ.Ab", MIXED, 48),
        ("a Google access token", "ya29.c.", MIXED, 100),
        ("a Slack token", "xoxe-1-", MIXED, 146),
        ("a 1Password token", "ops_eyJ", MIXED, 250),
        ("a Vault token", "hvs.", MIXED, 91),
        ("a Databricks token", "dapi", hex, 32),
        ("a Doppler token", "dp.pt.", MIXED, 43),
        ("a Fly.io token", "fm2_", MIXED, 120),
        ("a Grafana token", &format!("glsa_{}_", drawn(MIXED, 32)), hex, 8),
        ("a Heroku key", "HRKU-AA", MIXED, 58),
        ("a Linear key", "lin_api_", MIXED, 40),
        ("a Notion token", "ntn_12345678901", MIXED, 35),
        ("a Perplexity key", "pplx-", MIXED, 48),
        ("a Postman key", &format!("PMAK-{}-", drawn(hex, 24)), hex, 34),
        ("a Pulumi token", "pul-", hex, 40),
        ("a Sentry token", "sntryu_", hex, 64),
        ("a Sentry token", "sntrys_eyJ", MIXED, 150),
        ("a Shopify token", "shpat_", hex, 32),
        ("an AWS access key", "AKIA", upper, 16),
        ("an Anthropic key", "sk-ant-api03-", MIXED, 95),
        ("an OpenAI key", "sk-proj-", MIXED, 64),
        ("an OpenAI key", "sk-", MIXED, 48),
        ("an OpenRouter key", "sk-or-v1-", hex, 64),
        ("a Google API key", "AIza", MIXED, 35),
        ("a Google OAuth secret", "GOCSPX-", MIXED, 28),
        ("a Google access token", "ya29.", MIXED, 100),
        ("a Slack token", "xoxb-17-42-", MIXED, 24),
        ("a Slack webhook", "hooks.slack.com/services/T1/B2/", MIXED, 24),
        ("a Stripe key", "sk_live_", MIXED, 24),
        ("an npm token", "npm_", MIXED, 36),
        ("a PyPI token", "pypi-AgE", MIXED, 150),
        ("a Hugging Face token", "hf_", MIXED, 34),
        ("a Cargo registry token", "cio", MIXED, 32),
        ("a RubyGems key", "rubygems_", hex, 48),
        ("a Docker token", "dckr_pat_", MIXED, 27),
        ("a DigitalOcean token", "dop_v1_", hex, 64),
        ("a SendGrid key", &format!("SG.{}.", drawn(MIXED, 22)), MIXED, 43),
    ] {
        assert_eq!(scanned(format!("\nkey = \"{start}{}\"\n", drawn(alphabet, count))), leak(what, Some(2)));
        assert_eq!(scanned(format!("\nkey = \"{start}{}\"\n", drawn(alphabet, 10))), None);
    }
}

#[test]
fn a_token_with_dots_is_masked_whole_and_a_chance_word_in_a_long_one_does_not_excuse_it() {
    let github = format!("ghs_42_eyJhbGciOiJFUzI1NiJ9.{}yOuR-_.{}", drawn(MIXED, 380), drawn(MIXED, 86));
    let gitlab = format!("glpat-{}.01.{}", drawn(MIXED, 40), drawn(&MIXED[26..], 9));
    for token in [github, gitlab] {
        assert_eq!(mask(&redactor(), &format!("It is {token}. Hide it")), "It is [redacted]. Hide it");
    }
    assert_eq!(scanned("ghs_APPID_JWT, or ghs_1234_header.payload.signature"), None);
}

#[test]
fn a_private_key_is_found_only_with_a_real_body() {
    let body = STANDARD.encode(noise(300));
    for (label, headers) in [
        ("PRIVATE KEY", ""),
        ("OPENSSH PRIVATE KEY", ""),
        ("RSA PRIVATE KEY", "Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00FF\n\n"),
        ("PGP PRIVATE KEY BLOCK", "Version: Tool v1.2\n\n"),
    ] {
        let pem = key(label, headers, &body);
        let json = serde_json::json!({ "key": pem }).to_string();
        let source = pem.replace('\n', "\\n\" +\n  \"");
        for text in [&pem, &json, &json.replace('/', "\\/"), &source, &STANDARD.encode(&pem)] {
            assert_eq!(scanned(text), leak("a private key", Some(1)), "{text}");
        }
        for fake in ["", "<paste it here>", &"X".repeat(200), &format!("{}...", &body[..60])] {
            assert_eq!(scanned(key(label, headers, fake)), None, "{fake}");
        }
    }
    assert_eq!(scanned(key("CERTIFICATE", "", &body) + &key("PUBLIC KEY", "", &body)), None);
}

#[test]
fn a_secret_is_found_in_each_disguise_unless_the_base_held_it() {
    for (secret, what) in [(own_secret(), "the value of FOO"), (token(), "a GitHub token")] {
        let text = format!("{}={secret}\n", "k".repeat(40));
        let wide = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<_>>();
        for disguised in [
            [b"\xff\0\x80", secret.as_bytes(), b"\0\xfe"].concat(),
            wrapped(&STANDARD.encode(&text), 76, "\n").into_bytes(),
            wrapped(&STANDARD.encode(&text), 64, "\r\n    ").into_bytes(),
            wrapped(&hex::encode(format!("k={secret}")), 60, "\n").into_bytes(),
            wide(u16::to_le_bytes),
            wide(u16::to_be_bytes),
        ] {
            let base = [b"one\ntwo:\n", &disguised[..]].concat();
            assert_eq!(scanned(&base), leak(what, Some(3)), "{}", base.as_bstr());
            let edited = [b"zero\n", &base[..]].concat();
            assert_eq!(scan(&redactor(), b"file", &edited, &mut |text| base.contains_str(text)), None);
        }
    }
}

#[test]
fn a_new_secret_is_found_beside_one_that_the_base_held() {
    let [old, new] = [200, 300].map(|size| key("PRIVATE KEY", "", &STANDARD.encode(noise(size))));
    let found = scan(&redactor(), b"file", format!("{old}{new}").as_bytes(), &mut |text| {
        old.as_bytes().contains_str(text)
    });
    assert_eq!(found, leak("a private key", Some(8)));
}

#[test]
fn the_brains_own_secret_is_reported_before_any_other() {
    let content = format!("{}\n{}", token(), own_secret());
    let found = scan(&redactor(), token().as_bytes(), content.as_bytes(), &mut |_| false);
    assert_eq!(found, leak("the value of FOO", Some(2)));
}

#[test]
fn a_secret_in_a_name_is_found_and_masked() {
    let path = format!("é/{}/{}.txt", token(), hex::encode(token()));
    assert_eq!(scan(&redactor(), path.as_bytes(), b"", &mut |_| false), leak("a GitHub token", None));
    assert_eq!(mask(&redactor(), &path), "é/[redacted]/[redacted].txt");
    assert_eq!(mask(&redactor(), &format!("{} a", own_secret())), "[redacted] a");
}

#[test]
fn placeholders_names_and_noise_are_not_secrets() {
    for text in [
        format!("AKIA{}", "IOSFODNN7EXAMPLE"),
        format!("ghp_{}", "x".repeat(36)),
        format!("ghp_{}", "0".repeat(36)),
        format!("glpat-{}", "put-the-token-of-the-bot-here"),
        format!("sk-ant-api03-{}", "YOUR_KEY_1".repeat(5)),
        format!("task-{}", drawn(MIXED, 48)),
        wrapped(&STANDARD.encode(noise(30_000)), 76, "\n"),
    ] {
        assert_eq!(scanned(&text), None, "{text}");
    }
    assert_eq!(scanned(noise(30_000)), None);
}

#[test]
fn a_secret_that_repeats_is_kept_once_and_masked_everywhere() {
    let line = format!("{} {} {}.\n", token(), own_secret(), STANDARD.encode(token()));
    let kept = |times| Search::new(&redactor(), false).hits(line.repeat(times).as_bytes()).len();
    assert_eq!(kept(100), kept(1));
    assert_eq!(mask(&redactor(), &format!("{0} {0}", token())), "[redacted] [redacted]");
}

#[test]
fn too_many_different_tokens_are_refused_and_hide_no_secret_of_the_brains() {
    let start = &token()[..34];
    let tokens = |count| (0..count).map(|number| format!("{start}{number:06}.\n")).collect::<String>();
    let all_held = |text: String| scan(&redactor(), b"file", text.as_bytes(), &mut |_| true);
    assert_eq!(all_held(tokens(MAX_DISTINCT)), None);
    assert_eq!(all_held(tokens(MAX_DISTINCT + 1)), leak("over 4096 different keys or tokens", Some(4096)));
    assert_eq!(scanned(tokens(MAX_DISTINCT + 1) + &own_secret()), leak("the value of FOO", Some(4098)));
}
