//! The dashboard's two cookies.

use axum::response::AppendHeaders;
use cookie::{Cookie, SameSite};
use http::header::{COOKIE, SET_COOKIE};
use http::{HeaderMap, HeaderName};
use url::Url;

/// A random name for the browser. Signing in replaces it with a session's.
pub const BROWSER: &str = "skep";
/// A sign-in that is under way at the provider.
pub const PENDING: &str = "skep-signin";

pub type SetCookie = AppendHeaders<[(HeaderName, String); 1]>;

/// The cookies of one origin.
pub struct Cookies<'a>(pub &'a Url);

impl Cookies<'_> {
    fn is_secure(&self) -> bool {
        self.0.scheme() == "https"
    }

    /// A browser keeps one set of cookies for all of a host's ports, and several brains may share a host.
    fn name(&self, cookie: &str) -> String {
        let prefix = if self.is_secure() { "__Host-" } else { "" };
        format!("{prefix}{cookie}-{}", self.0.port_or_known_default().unwrap_or_default())
    }

    pub fn get(&self, headers: &HeaderMap, cookie: &str) -> Option<String> {
        let name = self.name(cookie);
        // Another program on this host may have set a cookie that is not ASCII.
        let lines = headers.get_all(COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        let mut all = lines.flat_map(Cookie::split_parse).flatten();
        all.find(|it| it.name() == name).map(|it| it.value().to_owned())
    }

    fn build(&self, cookie: &str, value: &str) -> Cookie<'static> {
        // Strict would hold it back from the redirects that end a sign-in, and from links to a mission.
        let built = Cookie::build((self.name(cookie), value.to_owned())).same_site(SameSite::Lax);
        built.path("/").http_only(true).secure(self.is_secure()).build()
    }

    pub fn set(&self, cookie: &str, value: &str) -> SetCookie {
        AppendHeaders([(SET_COOKIE, self.build(cookie, value).to_string())])
    }

    pub fn clear(&self, cookie: &str) -> SetCookie {
        let mut cookie = self.build(cookie, "");
        cookie.make_removal();
        AppendHeaders([(SET_COOKIE, cookie.to_string())])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_is_hidden_from_scripts_and_under_https_is_bound_to_its_host() {
        let set = |origin: &str| Cookies(&origin.parse().unwrap()).set(BROWSER, "x").0[0].1.clone();
        assert_eq!(set("http://127.0.0.1:7400"), "skep-7400=x; HttpOnly; SameSite=Lax; Path=/");
        assert_eq!(set("https://skep.example"), "__Host-skep-443=x; HttpOnly; SameSite=Lax; Secure; Path=/");
    }

    #[test]
    fn a_cookie_is_found_among_those_of_other_programs() {
        let line = http::HeaderValue::from_bytes("a=é; junk; skep-7401=other; skep-7400=mine".as_bytes());
        let headers = HeaderMap::from_iter([(COOKIE, line.unwrap())]);
        assert_eq!(
            Cookies(&"http://127.0.0.1:7400".parse().unwrap()).get(&headers, BROWSER).unwrap(),
            "mine"
        );
    }
}
