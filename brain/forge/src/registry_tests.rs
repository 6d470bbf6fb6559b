//! Which repository a URL means, and which token goes with it.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use skep_core::error::Kind;
use skep_core::remote::is_url;

use super::*;

const CONFIG: &str = r#"
tea = { kind = "gitea", url = "http://tea.test:3000/git/", token_env = "TEA" }
lab = { kind = "gitlab", url = "https://lab.test", token_file = "/no/such/token" }
one = { kind = "gitea", url = "https://both.test" }
two = { kind = "github", url = "https://both.test/hub" }
"#;

fn configured(config: &str) -> Result<Forges> {
    Forges::new(&toml::from_str(config).unwrap(), &|_| Ok(None))
}

fn locate(pasted: &str) -> Result<Remote> {
    configured(CONFIG).unwrap().locate(pasted)
}

#[test]
fn every_spelling_of_a_repository_has_one_key() {
    let github = [
        "https://github.com/acme/app",
        " HTTPS://GitHub.com:443/Acme/App.git/\n",
        "http://www.github.com/acme/app/tree/main/src?tab=readme#top",
        "git@github.com:acme/app.git",
        "github.com:/acme/app",
        "ssh://git@ssh.github.com:443/acme/app",
    ];
    let gitlab = ["https://lab.test/a/b/tree/-/merge_requests/3", "git@LAB.test:a/b/tree.git"];
    let gitea = ["http://tea.test:3000/git/acme/app/src/branch/main", "ssh://git@tea.test:2222/acme/app.git"];
    let unknown =
        ["https://x.test/Acme/app/", "git@x.test:Acme/app.git", "https://x.test/Acme/app/tree/main"];
    for (spellings, key, forge) in [
        (&github[..], "github.com/acme/app", Some("github.com")),
        (&gitlab, "lab.test/a/b/tree", Some("lab")),
        (&gitea, "tea.test:3000/git/acme/app", Some("tea")),
        (&unknown, "x.test/Acme/app", None),
    ] {
        for pasted in spellings {
            let remote = locate(pasted).unwrap();
            assert_eq!((remote.key().as_str(), remote.forge.as_deref()), (key, forge), "{pasted}");
        }
    }
}

#[test]
fn a_repository_is_cloned_from_its_forges_own_url() {
    for (pasted, url, forge, path) in [
        ("git@tea.test:acme/app", "http://tea.test:3000/git/acme/app.git", Some("tea"), "acme/app"),
        ("http://lab.test/a/b/c", "https://lab.test/a/b/c.git", Some("lab"), "a/b/c"),
        ("https://both.test/hub/a/b", "https://both.test/hub/a/b.git", Some("two"), "a/b"),
        ("https://both.test/hubs/a/b", "https://both.test/hubs/a.git", Some("one"), "hubs/a"),
        ("https://lab.test:8443/a/b", "https://lab.test:8443/a/b", None, "a/b"),
        ("https://tea.test:3000/git/a/b", "https://tea.test:3000/git/a/b", None, "git/a/b"),
        ("ssh://git@x.test:2222/~me/app.git", "https://x.test/~me/app.git", None, "~me/app"),
    ] {
        let expected = Remote { url: url.parse().unwrap(), forge: forge.map(Into::into), path: path.into() };
        assert_eq!(locate(pasted), Ok(expected));
    }
}

#[test]
fn a_bad_url_is_refused_and_never_repeated() {
    for (pasted, why) in [
        ("https://me:hush@github.com/a/b", "password or token"),
        ("https://hush@github.com/a/b", "password or token"),
        ("me:hush@github.com:a/b", "password or token"),
        ("ssh://git:hush@github.com/a/b", "password or token"),
        ("https://lab.test/a/b?private_token=hush", "password or token"),
        ("https://me:hush/more@github.com/a/b", "not valid"),
        ("https://github.com/hush/../b/c", "`..`"),
        ("https://github.com/hush/%2E%2e/b/c", "`..`"),
        ("https://lab.test/hush%2Fb/c", "encoded slash"),
        ("https://github.com\\hush/b", "not valid"),
        ("file:///hush/b", "neither"),
        ("git://github.com/hush/b", "neither"),
        ("ext::hush", "not valid"),
        ("https://github.com/hush", "owner and a repository"),
        ("https://github.com/hush/.git", "owner and a repository"),
        ("https://x.test/", "does not name"),
        ("git@both.test:hush/b", "more than one forge"),
        (&format!("https://x.test/{}", "hush".repeat(600)), "2048"),
    ] {
        let error = locate(pasted).unwrap_err();
        assert!(error.kind == Kind::Usage && error.message.contains(why), "{pasted}: {error}");
        assert!(!error.to_string().contains("hush"), "{error}");
    }
}

#[test]
fn paths_are_not_urls() {
    for path in [".", "app", "/src/a:b", "./git@host:a/b", "../a.b:c", "notes:old", "a/https://b", ""] {
        assert!(!is_url(path), "{path}");
    }
    for url in ["https://x.test/a", "git@host:a/b", "x.test:a/b", "file:///a", "me:pw@host:a/b"] {
        assert!(is_url(url), "{url}");
    }
}

#[test]
fn a_contradictory_table_is_refused() {
    for (keys, why) in [
        ("kind = 'gitea', url = 'https://me:hush@x.test'", "no user"),
        ("kind = 'gitea', url = 'x.test'", "http or https"),
        ("kind = 'gitea', url = 'https://x.test', token_env = 'glpat-hush'", "name of a variable"),
        ("kind = 'gitea', url = 'https://x.test', token_env = 'A', token_file = 'b'", "keep one"),
        ("kind = 'gitea', url = 'https://x.test', app_id = 1, app_key_env = 'A'", "only kind"),
        ("kind = 'github', url = 'https://x.test', app_id = 1", "exactly one"),
        ("kind = 'github', url = 'https://x.test', app_key_env = 'A'", "no app_id"),
        ("kind = 'gitlab', url = 'https://lab.test/'", "same url"),
    ] {
        let error = configured(&format!("{CONFIG}new = {{ {keys} }}")).unwrap_err().to_string();
        assert!(error.contains(why) && !error.contains("hush"), "{error}");
    }
}

#[test]
fn each_kinds_api_is_looked_for_in_its_usual_place() {
    let config = format!("{CONFIG}cloud = {{ kind = 'github', url = 'https://acme.ghe.com' }}");
    let forges = configured(&config).unwrap();
    let expected = [
        "https://api.acme.ghe.com/",
        "https://lab.test/api/v4/",
        "https://both.test/api/v1/",
        "http://tea.test:3000/git/api/v1/",
        "https://both.test/hub/api/v3/",
        "https://api.github.com/",
        "https://gitlab.com/api/v4/",
    ];
    assert_eq!(forges.sites.iter().map(|(site, _)| site.api.as_str()).collect::<Vec<_>>(), expected);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_located_url_is_plain_and_means_the_same_repository_again(
        pasted in "(https://|ssh://|git@)(github\\.com|lab\\.test|x\\.test)[:/]([aB./@:?#-]|%2f|\\.git){0,12}"
    ) {
        if let Ok(remote) = locate(&pasted) {
            prop_assert!(remote.url.username().is_empty() && remote.url.query().is_none());
            prop_assert_eq!(locate(remote.url.as_str()).map(|again| again.key()), Ok(remote.key()));
        }
    }
}
