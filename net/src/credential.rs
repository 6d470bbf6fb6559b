//! A token, and the one origin that git may give it to.

use skep_core::secret::Secret;
use url::{Origin, Url};

#[derive(Clone, Debug)]
pub struct Credential {
    pub username: String,
    pub token: Secret,
    origin: Origin,
}

impl Credential {
    pub fn new(username: &str, token: Secret, forge: &Url) -> Self {
        Self { username: username.to_owned(), token, origin: forge.origin() }
    }

    /// Whether `url` has the forge's scheme, host and port.
    pub fn covers(&self, url: &str) -> bool {
        // Git's URL parser and this one disagree about where such a URL's host ends.
        let ambiguous = url.contains(|c: char| c == '\\' || c.is_whitespace() || c.is_control())
            || url.split('/').nth(2).is_none_or(|host| host.is_empty() || host.contains(['#', '?']));
        !ambiguous && Url::parse(url).is_ok_and(|url| url.origin() == self.origin)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_covers_only_its_own_scheme_host_and_port() {
        let credential = Credential::new("u", Secret::new("t"), &"https://forge.test/git".parse().unwrap());
        for url in ["https://forge.test/git/a/b.git", "https://FORGE.test:443/a"] {
            assert!(credential.covers(url), "{url}");
        }
        for url in [
            "http://forge.test/a",
            "https://forge.test:8443/a",
            "https://forge.test.other.test/a",
            "https://forge.test@other.test/a",
            "https://forge.test\\@other.test/a",
            "https://forge.test#@other.test/a",
            "https://forge.\ntest/a",
            "git@forge.test:a/b",
        ] {
            assert!(!credential.covers(url), "{url}");
        }
    }
}
