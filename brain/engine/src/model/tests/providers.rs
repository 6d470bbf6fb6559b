//! Where a provider's address and key come from.

use skep_core::Result;
use skep_core::caller::Caller;
use skep_core::error::Kind;

use crate::model::{ModelId, Providers, jail_variables};

/// The URL and key of the provider `name`.
fn found(config: &str, callers: &[&[(&str, &str)]], name: &str) -> Result<(String, Option<String>)> {
    let callers: Vec<Caller> = callers.iter().map(|variables| variables.iter().copied().collect()).collect();
    let providers = Providers::new(&toml::from_str(config).unwrap(), &callers.iter().collect::<Vec<_>>());
    providers.get(name).map(|provider| (provider.url.into(), provider.key.map(|key| key.expose().to_owned())))
}

#[test]
fn one_callers_url_never_gets_anothers_key() {
    let server: &[_] = &[("OPENAI_API_KEY", "server"), ("OPENAI_BASE_URL", "http://server.test/")];
    let with = |caller: &[(&str, &str)]| found("", &[caller, server], "openai");
    assert_eq!(with(&[]), Ok(("http://server.test/".into(), Some("server".into()))));
    assert_eq!(
        with(&[("OPENAI_API_KEY", "mine")]),
        Ok(("https://api.openai.com/v1".into(), Some("mine".into())))
    );
    assert_eq!(with(&[("OPENAI_BASE_URL", "http://mine.test/")]), Ok(("http://mine.test/".into(), None)));
    let error = with(&[("OPENAI_BASE_URL", "https://mine.test/")]).unwrap_err();
    assert_eq!((error.kind, error.hint.as_deref()), (Kind::MissingSecret, Some("export OPENAI_API_KEY")));
}

#[test]
fn a_configured_provider_replaces_the_built_in_and_takes_its_key_as_told() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "filed\n").unwrap();
    let caller: &[_] =
        &[("OPENAI_API_KEY", "usual"), ("OPENAI_BASE_URL", "http://b.test/"), ("MINE", "named")];
    let key_file = format!("key_file = '{}'", file.path().display());
    for (setting, key) in [("", None), ("key_env = 'MINE'", Some("named")), (&key_file, Some("filed"))] {
        let config = format!("[openai]\napi = 'openai'\nurl = 'http://a.test/v1'\n{setting}");
        assert_eq!(found(&config, &[caller], "openai"), Ok(("http://a.test/v1".into(), key.map(Into::into))));
    }
}

#[test]
fn a_bad_setting_is_named_and_its_value_is_not_shown() {
    for (settings, kind, words) in [
        ("url = 'http://me:hunter2@a.test'", Kind::Usage, "providers.p.url holds a user name or a password"),
        ("url = 'hunter2:80'", Kind::Usage, "providers.p.url is not an http or https URL"),
        ("key_env = 'BROKEN'", Kind::Usage, "the key in BROKEN holds"),
        ("key_env = 'UNSET'", Kind::MissingSecret, "UNSET is not set"),
        ("key_file = '/nonexistent/key'", Kind::MissingSecret, "/nonexistent/key"),
        ("key_env = 'A'\nkey_file = 'b'", Kind::Usage, "both key_env and key_file"),
    ] {
        let config = format!("[p]\napi = 'gemini'\n{settings}");
        let error = found(&config, &[&[("BROKEN", "hunter2\nx")]], "p").unwrap_err();
        assert_eq!(error.kind, kind);
        assert!(error.message.contains(words) && !error.to_string().contains("hunter2"), "{error}");
    }
    assert!(found("", &[], "p").unwrap_err().hint.unwrap().contains("anthropic, gemini, openai"));
}

#[test]
fn a_model_id_splits_at_its_first_slash() {
    let expected = ModelId { provider: "local".into(), name: "org/m:8b".into() };
    assert_eq!("local/org/m:8b".parse(), Ok(expected));
    for text in ["m", "/m", "local/", "local/a b", "local/--flag", &format!("local/{}", "m".repeat(256))] {
        assert!(text.parse::<ModelId>().is_err(), "{text}");
    }
}

#[test]
fn a_jail_gets_every_usual_variable_and_each_points_at_the_gateway() {
    let variables = jail_variables();
    let caller: Vec<_> = variables.iter().map(|(name, value)| (&**name, &**value)).collect();
    assert_eq!(caller.len(), 6, "a key and an address for each of three providers");
    for (name, path) in [("anthropic", "anthropic"), ("openai", "openai/v1"), ("gemini", "gemini")] {
        let expected = (format!("http://127.0.0.1:61501/{path}"), Some("skep-placeholder".into()));
        assert_eq!(found("", &[&caller], name), Ok(expected));
    }
}

#[test]
fn azure_is_known_by_its_host() {
    for (host, is_azure) in [("team.openai.azure.com", true), ("my-vm.westus.cloudapp.azure.com", false)] {
        let config =
            toml::from_str(&format!("[work]\napi = 'openai'\nurl = 'https://{host}/openai/v1'")).unwrap();
        assert_eq!(Providers::new(&config, &[]).get("work").unwrap().dialect().is_azure, is_azure);
    }
}
