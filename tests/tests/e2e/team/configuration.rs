//! A serving brain whose `config.toml` is being replaced, or is broken.

use std::fs;

use super::*;

#[test]
fn the_last_good_configuration_holds_while_the_file_is_missing_or_empty() {
    let site = Site::of(Operator::new(), "review = true\nsecond_approver = true\ndaily = { missions = 4 }");
    let remote = laptop_of(&site, "operator --name one");
    let file = site.skep_home.join("config.toml");
    let good = fs::read_to_string(&file).unwrap();
    for meanwhile in [None, Some(""), Some("\u{feff} \r\n"), Some("# Written by a tool\n")] {
        meanwhile.map_or_else(|| fs::remove_file(&file), |text| fs::write(&file, text)).unwrap();
        let mission = remote.run(&["--repo", "app"], "touch new").exits(3).json();
        ask(&remote, "approve", &mission).exits(1).says("someone else must approve it");
    }
    remote.run(&["--repo", "app"], "touch new").exits(1).says("daily");

    fs::write(&file, good.replace("review = true", "").replace("missions = 4", "missions = 5")).unwrap();
    remote.run(&["--repo", "app"], "touch new").exits(0);
}

#[test]
fn an_anonymous_visitor_learns_nothing_of_what_is_wrong_with_the_configuration() {
    let operator = Operator::new();
    operator.configure(
        "[oidc]\nissuer = 'http://127.0.0.1:1'\nclient_id = 'cli'\nclient_secret_file = 'telltale'",
    );
    let site = Site::of(operator, "");
    let stranger = site.stranger();
    let tells_nothing = |reply: Reply| {
        let home = site.skep_home.to_str().unwrap();
        assert!(reply.status >= 400 && reply.body.contains("log says"), "{reply:?}");
        assert!([home, "config.toml", "telltale"].iter().all(|it| !reply.body.contains(it)), "{reply:?}");
    };
    tells_nothing(stranger.get("/signin/provider"));

    site.sh("printf '\\ntelltale = 1' >> \"$SKEP_HOME/config.toml\"");
    for path in ["/signin", "/signin/ticket", "/signin/provider", "/signin/callback"] {
        tells_nothing(stranger.get(path));
    }
    tells_nothing(stranger.get("/.well-known/oauth-protected-resource"));
    tells_nothing(stranger.post("/signin", &[("token", "made-up")]));
    site.world().run(&[], "true").exits(2).says("telltale");
}
