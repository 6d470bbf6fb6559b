//! Private keys and the common token formats.

use std::collections::BTreeSet;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, MatchKind};
use bstr::ByteSlice;
use regex::bytes::Regex;

use super::Hit;

/// How far a match may reach. An 8192-bit PGP key with a subkey fits.
const MAX_MATCH_BYTES: usize = 16 * 1024;

const KEY_START: &str = "-----BEGIN ";
/// The label, any headers, then a body with a full first line. What parts the lines may be that of a
/// JSON string, a comment or source code. The match takes in the whole body, since keys start alike.
const KEY_REST: &str = concat!(
    r"[A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----",
    r#"(?:[\s"'`,+#>*/]|\\+[rn]?|[A-Z][A-Za-z-]+: [^\n\\-]+(?:-[^\n\\-]+)*)*"#,
    r"(?:[A-Za-z0-9+]|\\?/){48}[^.-]*",
);

/// An App's id and a JWT, or else the older opaque form.
const GITHUB_REST: &str = r"[A-Za-z0-9]{1,32}_[\w-]{10,}\.[\w-]{10,}\.[\w-]{20,}|[A-Za-z0-9]{36,}";

const GITLAB_STARTS: &[&str] = &[
    "glpat-", "gldt-", "glrt-", "glptt-", "gloas-", "glcbt-", "glagent-", "glffct-", "glft-", "glimt-",
    "glsoat-",
];
/// The newer tokens go on after a dot. The match takes that in, so that masking leaves none of it.
const GITLAB_REST: &str = r"[\w-]{20,}(?:\.[\w-]{2,}){0,2}";

/// What it is, the literals that it may start with, and the pattern of the rest.
const FORMATS: &[(&str, &[&str], &str)] = &[
    ("a private key", &[KEY_START], KEY_REST),
    ("a private key", &["AGE-SECRET-KEY-1"], "[A-Z0-9]{58}"),
    ("a Skep token", &["skep_"], "[0-9a-f]{12}_[0-9a-f]{64}"),
    ("a GitHub token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_"], GITHUB_REST),
    ("a GitHub token", &["github_pat_"], r"[A-Za-z0-9]{22}_\w{59,}"),
    ("a GitLab token", GITLAB_STARTS, GITLAB_REST),
    ("an AWS access key", &["AKIA", "ASIA"], "[A-Z0-9]{16}"),
    ("an Amazon Bedrock key", &["ABSK"], "[A-Za-z0-9+/]{100,}"),
    ("an Amazon Bedrock key", &["bedrock-api-key-"], "[A-Za-z0-9+/]{100,}"),
    ("an Anthropic key", &["sk-ant-"], r"[a-z]+\d\d-[\w-]{40,}"),
    ("an OpenAI key", &["sk-proj-", "sk-svcacct-", "sk-admin-"], r"[\w-]{40,}"),
    ("an OpenAI key", &["sk-"], "[A-Za-z0-9]{48}"),
    ("an OpenRouter key", &["sk-or-v1-"], "[0-9a-f]{64}"),
    ("a Google API key", &["AIza"], r"[\w-]{35}"),
    ("a Google API key", &["AQ."], r"[\w-]{40,}"),
    ("a Google OAuth secret", &["GOCSPX-"], r"[\w-]{28}"),
    ("a Google access token", &["ya29."], r"(?:[a-z]\.)?[\w-]{60,}"),
    ("a Slack token", &["xoxb-", "xoxp-", "xoxa-", "xoxs-", "xoxe-", "xapp-"], r"\d+-[A-Za-z0-9-]{24,}"),
    ("a Slack webhook", &["hooks.slack.com/services/"], "T[A-Z0-9]+/B[A-Z0-9]+/[A-Za-z0-9]{24}"),
    ("a Stripe key", &["sk_live_", "rk_live_"], "[A-Za-z0-9]{24,}"),
    ("an npm token", &["npm_"], "[A-Za-z0-9]{36}"),
    ("a PyPI token", &["pypi-AgE"], r"[\w-]{60,}"),
    ("a Hugging Face token", &["hf_"], "[A-Za-z0-9]{34}"),
    ("a Cargo registry token", &["cio"], "[A-Za-z0-9]{32}"),
    ("a RubyGems key", &["rubygems_"], "[0-9a-f]{48}"),
    ("a Docker token", &["dckr_pat_"], r"[\w-]{27,}"),
    ("a DigitalOcean token", &["dop_v1_", "doo_v1_", "dor_v1_"], "[0-9a-f]{64}"),
    ("a SendGrid key", &["SG."], r"[\w-]{22}\.[\w-]{43}"),
    ("a 1Password token", &["ops_eyJ"], r"[\w+/-]{200,}"),
    ("a Vault token", &["hvs.", "hvb."], r"[\w-]{90,}"),
    ("a Databricks token", &["dapi"], "[0-9a-f]{32}"),
    ("a Doppler token", &["dp.pt."], "[A-Za-z0-9]{43}"),
    ("a Fly.io token", &["fm2_"], "[A-Za-z0-9+/]{100,}"),
    ("a Grafana token", &["glsa_"], "[A-Za-z0-9]{32}_[0-9a-fA-F]{8}"),
    ("a Heroku key", &["HRKU-"], r"[\w-]{60}"),
    ("a Linear key", &["lin_api_"], "[A-Za-z0-9]{40}"),
    ("a Notion token", &["ntn_"], "[0-9]{11}[A-Za-z0-9]{35}"),
    ("a Perplexity key", &["pplx-"], "[A-Za-z0-9]{48}"),
    ("a Postman key", &["PMAK-"], "[0-9a-f]{24}-[0-9a-f]{34}"),
    ("a Pulumi token", &["pul-"], "[0-9a-f]{40}"),
    ("a Sentry token", &["sntryu_"], "[0-9a-f]{64}"),
    ("a Sentry token", &["sntrys_eyJ"], r"[\w+/=]{60,}"),
    ("a Shopify token", &["shpat_", "shpca_", "shppa_", "shpss_"], "[0-9a-fA-F]{32}"),
];

/// Words of placeholders, and last a piece of the token in GitHub's own documentation.
const PLACEHOLDERS: [&str; 9] =
    ["example", "placeholder", "redacted", "changeme", "dummy", "sample", "your", "xxxxx", "16c7e42f292c"];
const SHORT_WORD_CHARS: usize = 4;
const SHORT_TOKEN_CHARS: usize = 100;
/// A real secret has more kinds of character than this in its tail.
const FILLER_CHARS: usize = 4;
const TAIL_CHARS: usize = 48;

/// Every format's literals, and for each the index of its format.
static STARTS: LazyLock<(AhoCorasick, Vec<usize>)> = LazyLock::new(|| {
    let (starts, formats): (Vec<&str>, _) = FORMATS
        .iter()
        .enumerate()
        .flat_map(|(at, format)| format.1.iter().map(move |start| (*start, at)))
        .unzip();
    #[expect(clippy::expect_used, reason = "the literals are constants, and tests use each format")]
    let matcher =
        AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(starts).expect("literals");
    (matcher, formats)
});

/// A format's pattern, compiled when one of its literals is first seen.
#[expect(clippy::expect_used, reason = "the patterns are constants, and tests use each")]
fn pattern(format: usize) -> &'static Regex {
    static COMPILED: [OnceLock<Regex>; FORMATS.len()] = [const { OnceLock::new() }; FORMATS.len()];
    COMPILED[format]
        .get_or_init(|| Regex::new(&format!("(?-u)^(?:{})", FORMATS[format].2)).expect("a pattern"))
}

pub(super) fn find(text: &[u8]) -> impl Iterator<Item = Hit> {
    let (matcher, formats) = &*STARTS;
    let mut done = 0;
    matcher.find_iter(text).filter_map(move |start| {
        let format = formats[start.pattern()];
        let is_key = text[start.range()] == *KEY_START.as_bytes();
        if start.start() < done || !(is_key || starts_a_word(&text[..start.start()])) {
            return None;
        }
        let window = &text[start.end()..text.len().min(start.end() + MAX_MATCH_BYTES)];
        let rest = pattern(format).find(window)?.as_bytes();
        done = start.end() + rest.len();
        let real = if is_key { is_whole_key(rest, &text[done..]) } else { is_token(rest, &text[done..]) };
        real.then(|| Hit { range: start.start()..done, name: FORMATS[format].0.to_owned(), own: false })
    })
}

/// An escape, such as `\n` or `%3D`, parts words although it ends in a letter or digit.
fn starts_a_word(before: &[u8]) -> bool {
    matches!(before, [.., b'\\', _] | [.., b'%', _, _])
        || !before.last().is_some_and(u8::is_ascii_alphanumeric)
}

fn is_whole_key(rest: &[u8], after: &[u8]) -> bool {
    !after.starts_with(b"...") && !is_filler(rest)
}

fn is_token(rest: &[u8], after: &[u8]) -> bool {
    let lower = rest.to_ascii_lowercase();
    // Words in one case, parted by dashes or underscores, are a name.
    let is_name = rest.find_byteset("-_").is_some()
        && !rest.iter().any(u8::is_ascii_digit)
        && (rest == lower || rest == rest.to_ascii_uppercase());
    // A long token holds a short word by chance, now and then.
    let is_telling = |word: &&&str| word.len() > SHORT_WORD_CHARS || rest.len() <= SHORT_TOKEN_CHARS;
    let is_placeholder = PLACEHOLDERS.iter().filter(is_telling).any(|word| lower.contains_str(word));
    !(after.first().is_some_and(u8::is_ascii_alphanumeric) || is_name || is_placeholder || is_filler(rest))
}

fn is_filler(text: &[u8]) -> bool {
    text.iter()
        .rev()
        .filter(|byte| byte.is_ascii_alphanumeric())
        .take(TAIL_CHARS)
        .collect::<BTreeSet<_>>()
        .len()
        <= FILLER_CHARS
}
