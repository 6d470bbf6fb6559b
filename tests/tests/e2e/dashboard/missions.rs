//! A mission's life, from the browser.

use serde_json::{Value, json};

use super::fixture::*;

fn only_mission(site: &Site) -> Value {
    let mut all = site.skep(&["ls", "--json"]).exits(0).json();
    assert_eq!(all.as_array().unwrap().len(), 1, "{all:#}");
    all[0].take()
}

#[test]
fn chromium_drives_a_mission_from_launch_to_approval() {
    let (operator, _model) = Operator::with_model(|_| {
        let ask = r#"tool ask_operator {"question": "Which greeting?"}"#;
        vec![ask.to_owned(), "echo welcome >> README.md".to_owned()]
    });
    let site = Site::of(operator, "");
    let mut browser = site.browser_with(&site.token("operator --name reviewer"));
    browser.follow("a[href$='/launch']");
    browser.fill("[name=directive]", "Greet the reader");
    assert_eq!(browser.wait("document.querySelector('[name=repo]').value"), "app");
    browser.fill("[name=checks]", "grep welcome README.md\n\ntest -s README.md\n");
    browser.click("summary");
    browser.evaluate("document.querySelector('[name=runner]').value = 'builtin'");
    browser.fill("[name=model]", "anthropic/claude-sonnet-4-5");
    browser.follow("main button.primary");
    assert_eq!(browser.text("h1"), "Greet the reader");

    assert_eq!(browser.text(".decision blockquote"), "Which greeting?");
    browser.fill("[name=answer]", "A warm one");
    browser.follow("[action$=answer] button");
    browser.wait_for_text("#status", "awaiting review");
    assert_eq!(browser.count("#checks .pill.good"), 2);
    assert_eq!(browser.count("#spend polyline"), 1);
    assert_holds(&browser.text("#spend"), "3 model calls");

    browser.follow(".bar a[href$='/inbox']");
    assert_eq!(browser.text(".badge"), "1");
    browser.follow(".decision a[href$=changes]");
    assert_eq!(browser.text(".added td:last-child"), "welcome");
    assert_eq!(site.sh("git branch --list 'skep/*'"), "");
    browser.follow("[action$=approve] button");
    browser.wait_for_text("#status", "succeeded");

    let mission = only_mission(&site);
    assert_eq!(browser.text("#branch"), text(&mission, "branch"));
    assert_eq!(file(&site, &mission, "README.md"), "hello\nwelcome");
    let approval = site.events().into_iter().find(|event| event["kind"] == "mission.approved").unwrap();
    assert!(text(&approval, "principal").ends_with(":reviewer"), "{approval}");
    assert_eq!(browser.complaints(), [] as [Value; 0]);
}

#[test]
fn the_keyboard_alone_launches_and_approves_with_no_script() {
    let site = Site::start();
    let mut browser = skep_tests::browser::Browser::start();
    browser.call("Emulation.setScriptExecutionDisabled", json!({ "value": true }));
    browser.open(&site.ticket());
    let reach = |browser: &mut skep_tests::browser::Browser, selector: &str| {
        let is_there = |_: &u32| {
            browser.press("Tab");
            browser.evaluate(&format!("document.activeElement.matches({})", json!(selector))) == true
        };
        (0..40).find(is_there).unwrap_or_else(|| panic!("Tab does not reach {selector}"));
    };
    reach(&mut browser, "[href$='/launch']");
    browser.leave(|browser| browser.press("Enter"));
    reach(&mut browser, "summary");
    browser.press("Enter");
    reach(&mut browser, "[name=command]");
    browser.call("Input.insertText", json!({ "text": "echo one > new\necho two >> new" }));
    reach(&mut browser, "button.primary");
    browser.leave(|browser| browser.press("Enter"));

    let mission = ask(&site, "watch", &only_mission(&site)).exits(3).json();
    let page = browser.address();
    browser.open(&page);
    reach(&mut browser, "[action$=approve] button");
    assert_eq!(browser.count("[data-link]"), 0, "the script ran");
    browser.leave(|browser| browser.press("Enter"));
    assert_eq!(file(&site, &ask(&site, "watch", &mission).exits(0).json(), "new"), "one\ntwo");
}

#[test]
fn pages_follow_the_swarm_and_a_person_can_pause_resume_cancel_and_retry() {
    let site = Site::start();
    let mut browser = site.browser();
    browser.wait("document.body.dataset.link == 'on'");
    let progress = r#"tool report_progress '{"message": "Half way"}' > /dev/null"#;
    let tasks = [
        task("first", "", &format!("touch a; {progress}; hold; echo later; hold more")),
        task("second", "needs = ['first']", "touch b; hold"),
    ];
    let mission = site.operator.start(&[&tasks[0], &tasks[1]], &["Work in two steps"]);
    browser.wait_for_text("#missions", "Work in two steps");
    browser.follow("#missions a");
    browser.wait_for_text("#task-first", "Half way");
    assert_eq!([".node", ".node.busy", ".edge"].map(|it| browser.count(it)), [2, 1, 1]);

    browser.follow(".node.busy");
    site.open("first");
    browser.wait_for_text("#output", "later");
    browser.follow("#tabs a");
    site.open("more");
    browser.wait("document.querySelectorAll('.node.good, .node.busy').length == 2");

    for (verb, status) in
        [("pause", "paused"), ("resume", "running"), ("cancel", "cancelled"), ("retry", "running")]
    {
        browser.follow(&format!("[action$={verb}] button"));
        browser.wait_for_text("#status", status);
        assert_eq!(site.status(&mission), status);
    }
    assert_eq!(browser.complaints(), [] as [Value; 0]);
}

#[test]
fn the_launch_form_offers_the_operators_own_runner() {
    let site = Site::of(Operator::new(), "[runners.mine]\ncommand = ['true']");
    let form = site.visitor(&site.token("operator")).get("/launch").is(200);
    form.says("<option>builtin</option><option>mine</option>");
}

#[test]
fn a_refused_launch_says_why_and_keeps_what_was_typed() {
    let site = Site::start();
    let visitor = site.visitor(&site.token("operator"));
    let launch = |name, value| {
        let fields =
            [("directive", "A long thought"), ("command", "touch new"), ("repo", "app"), (name, value)];
        visitor.post("/launch", &fields)
    };
    launch("timeout", "soon").is(400).says("The time-out is wrong").says("A long thought").says("soon");
    launch("allow", "packages.example").is(403).says("server.ceiling.hosts").says("A long thought");
    launch("repo", site.repo.to_str().unwrap()).is(409).says("name a path").says("A long thought");
    assert_eq!(site.skep(&["ls", "--json"]).exits(0).json(), json!([]));
    launch("timeout", " 5m ").is(303);
}

#[test]
fn a_mission_that_is_not_there_is_not_found_and_a_tab_that_fails_keeps_its_heading() {
    let site = Site::start();
    let mission = site.held_mission();
    let visitor = site.visitor(&site.token("observer"));
    visitor.get("/missions/nothing").is(404).says("starts with nothing");
    let path = format!("/missions/{}/activity?task=absent", text(&mission, "id"));
    visitor.get(&path).is(400).says("<h1>Add a file</h1>").says("absent");
}

#[test]
fn the_list_is_filtered_and_paged() {
    let site = Site::start();
    let held = site.held_mission();
    for _ in 0..30 {
        site.world().run(&["Change nothing", "--detach"], "true").exits(0);
    }
    let visitor = site.visitor(&site.token("observer"));
    let link = format!("/missions/{}", text(&held, "id"));
    let shown = |path: &str| {
        let page = visitor.get(path).is(200).body;
        (page.matches(&format!("href=\"{}/missions/", visitor.root)).count(), page.contains(&link))
    };
    let first = visitor.get("/").body;
    let older = first.split("rel=\"next\" href=\"").nth(1).unwrap().split('"').next().unwrap();
    assert_eq!(
        ["/", older, "/?status=waiting", "/?status=failed"].map(shown),
        [(30, false), (1, true), (1, true), (0, false)]
    );
}
