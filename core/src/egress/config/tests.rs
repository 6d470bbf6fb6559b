//! Words as people type them.

use super::*;
use crate::error::Kind;

fn expanded(word: &str) -> Result<String> {
    let config = r#"
        private = ["127.0.0.2:8080", "fd00::/8"]
        groups = { mirror = ["B.test", "*.a.test:8443"], broken = ["mirror"] }
    "#;
    let rules = expand(&toml::from_str(config).unwrap(), &[word.to_owned()])?;
    Ok(Vec::from_iter(rules.iter().map(Rule::to_string)).join(" "))
}

#[test]
fn each_way_to_type_a_host_gives_its_normal_spelling() {
    for (word, rules) in [
        (" Example.TEST. ", "example.test"),
        ("*.Bücher.test:0443", "*.xn--bcher-kva.test:443"),
        ("https://me:pa,ss@a.test/simple/?q=@b", "a.test"),
        ("ssh://git@a.test:22/x.git", "a.test:22"),
        ("a.test/, b.test,a.test", "a.test b.test"),
        ("Mirror", "*.a.test:8443 b.test"),
        ("mirror:80", "mirror:80"),
        ("FD00:0::1", "[fd00::1]"),
        ("127.2:8080", "127.0.0.2:8080"),
    ] {
        assert_eq!(expanded(word).as_deref(), Ok(rules));
    }
}

#[test]
fn a_word_that_allows_nothing_or_everything_is_refused_with_the_remedy() {
    for (word, said) in [
        ("*", "every host"),
        ("*:443", "every host"),
        ("", "write HOST"),
        ("a.*.test", "write HOST"),
        ("*.10.0.0.1", "write HOST"),
        ("10.0.0.0/8", "write HOST"),
        ("a.test:99999", "write HOST"),
        ("https://me:hunter2@a b/", "write HOST"),
        ("ssh://a.test", "a.test:PORT"),
        ("miror", "broken, mirror"),
        ("broken", "in egress.groups.broken"),
        ("127.0.0.2:8081", "add \"127.0.0.2:8081\" to egress.private"),
        ("[::ffff:10.0.0.1]", "add \"10.0.0.1\" to egress.private"),
    ] {
        let error = expanded(word).unwrap_err();
        assert_eq!(error.kind, Kind::Usage);
        assert!(
            error.to_string().contains(said) && !error.to_string().contains("hunter2"),
            "{word}: {error}"
        );
    }
}

#[test]
fn a_wrong_setting_is_refused_even_when_no_host_is_allowed() {
    assert!(toml::from_str::<EgressConfig>("privat = []").is_err());
    let config = toml::from_str("private = ['a.test']").unwrap();
    assert_eq!(expand(&config, &[]).unwrap_err().kind, Kind::Usage);
}

#[test]
fn a_rule_is_within_a_ceiling_only_if_all_that_it_reaches_is() {
    let ceiling = ["*.example.com", "docs.example.org", "db.example.org:5432"]
        .map(|rule| Rule::parse(rule).unwrap())
        .into();
    let is_beyond = |rule: &str| !Rule::parse(rule).unwrap().is_within(&ceiling);
    for rule in
        ["a.example.com", "*.example.com", "*.a.example.com", "docs.example.org:443", "db.example.org:5432"]
    {
        assert!(!is_beyond(rule), "{rule}");
    }
    for rule in
        ["example.com", "*.com", "a.example.com:22", "*.docs.example.org", "db.example.org", "xexample.com"]
    {
        assert!(is_beyond(rule), "{rule}");
    }
}
