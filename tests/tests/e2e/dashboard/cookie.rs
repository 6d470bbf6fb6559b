//! What the other ports of the dashboard's host get from a browser that is signed in.

use skep_tests::until;

use super::fixture::*;
use crate::daily::forward::Forwarding;

/// Sends a browser on to `127.0.0.1`, and there shows the head of its request.
const SERVER: &str = "import http.server
class Page(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        port = self.headers.get('Host', '').split(':')[-1]
        self.send_response(302 if self.path == '/away' else 200)
        self.send_header('Location', f'http://127.0.0.1:{port}/')
        self.send_header('Content-Type', 'text/plain')
        self.end_headers()
        self.wfile.write(f'Heard\\n{self.headers}'.encode())
http.server.ThreadingHTTPServer(('127.0.0.1', 8000), Page).serve_forever()";

#[test]
fn a_forwarded_page_gets_nothing_that_signs_in_to_the_dashboard() {
    let site = Site::start();
    let mission = site.held_mission();
    let forwarding =
        Forwarding::start(&site, &["jail", "--forward", "0:8000", "--", "python3", "-c", SERVER]);
    forwarding.wait_for("Heard");
    let mut browser = site.browser();
    let root = browser.address().replace(&site.url, "").trim_end_matches('/').to_owned();

    // Leaving by the dashboard's own page gives the jail whatever a referrer would tell.
    let away = format!("location = 'http://127.0.0.1:{}/away'", forwarding.port);
    browser.leave(|browser| drop(browser.evaluate(&away)));
    let heard = browser.text("body");
    assert!(!heard.contains(&root), "{heard}");
    assert_eq!(browser.wait("localStorage.length + document.cookie"), "0");
    let cookie = heard.lines().find_map(|line| line.strip_prefix("Cookie: ")).unwrap().to_owned();

    let mut thief = Visitor { cookie, ..site.stranger() };
    let sign_in_page = thief.get("/signin").is(200);
    assert!(!sign_in_page.body.contains(&root) && !sign_in_page.head.contains(&root), "{sign_in_page:?}");
    thief.csrf = sign_in_page.field("csrf");
    let approve = format!("/missions/{}/approve", text(&mission, "id"));
    let anothers_root = site.visitor(&site.token("observer")).root;
    for guess in [String::new(), "/s/".to_owned(), anothers_root] {
        let thief = Visitor { root: guess, ..thief.clone() };
        assert_holds(thief.get("/inbox").is(303).header("location"), "/signin");
        thief.get("/live").is(303);
        thief.post(&approve, &[("commit", text(&mission, "commit"))]).is(401);
    }
    assert_eq!(site.status(&mission), "awaiting_review");

    Visitor { root: root.clone(), ..site.stranger() }.get("/inbox").is(303);
    Visitor { root, ..thief }.get("/inbox").is(200).says("awaits review");
}

#[test]
fn a_link_without_the_sessions_root_or_with_a_colleagues_leads_to_its_page() {
    let site = Site::start();
    let mission = site.held_mission();
    let mut browser = site.browser();
    let page = format!("/missions/{}/changes", text(&mission, "id"));
    let own = format!("{}{page}", browser.address().trim_end_matches('/'));
    for root in [String::new(), site.visitor(&site.token("observer")).root] {
        browser.open(&format!("{}{root}{page}", site.url));
        until("the page is the session's own", || (browser.address() == own).then_some(()));
        assert_holds(&browser.text("main"), "awaits review");
    }
    browser.follow("[action$=signout] button");
    browser.open(&own);
    assert_holds(&browser.text("h1"), "Sign in");
}
