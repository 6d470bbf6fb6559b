//! A second click that lands on the page which the first one led to.

use serde_json::json;
use skep_tests::browser::Browser;

use super::fixture::*;

const APPROVE: &str = "[action$=approve] button";

/// Clicks where the first Approve button is now, whether or not it takes a click.
fn click_there(browser: &mut Browser, count: u32) {
    let place = browser.wait(&format!(
        "(box => [box.x + 9, box.y + 9])(document.querySelector('{APPROVE}').getBoundingClientRect())"
    ));
    for kind in ["mousePressed", "mouseReleased"] {
        let event =
            json!({ "type": kind, "x": place[0], "y": place[1], "button": "left", "clickCount": count });
        browser.call("Input.dispatchMouseEvent", event);
    }
}

#[test]
fn a_slow_double_click_on_approve_makes_one_approval_and_the_page_names_it() {
    let site = Site::start();
    let first = site.held_mission();
    let second = site.held_mission();
    let mut browser = site.browser();
    browser.open(&format!("{}/inbox", site.url));
    // The page's clock stands still, so that a loaded machine can't make the second click a late one.
    browser.call("Animation.enable", json!({}));
    browser.call("Animation.setPlaybackRate", json!({ "playbackRate": 0 }));
    browser.follow(APPROVE);
    let named = format!("Approved commit {:.10} of mission {}", text(&first, "commit"), text(&first, "id"));
    assert_holds(&browser.text("#decided"), &named);

    browser.evaluate("document.getAnimations().forEach(it => { it.currentTime = 1500 })");
    click_there(&mut browser, 1);
    // However late it comes, the system may still call it a double click.
    browser.call("Animation.setPlaybackRate", json!({ "playbackRate": 1 }));
    browser.wait(&format!("getComputedStyle(document.querySelector('{APPROVE}')).pointerEvents == 'auto'"));
    click_there(&mut browser, 2);
    // The browser has run the click's handlers by now, and a form that was sent would be marked busy.
    assert_eq!(browser.count("[aria-busy]"), 0);
    ask(&site, "watch", &first).exits(0);
    assert_eq!(site.status(&second), "awaiting_review");

    browser.leave(|browser| click_there(browser, 1));
    assert_holds(&browser.text("#decided"), text(&second, "id"));
    ask(&site, "watch", &second).exits(0);
}
