//! Where the brain may be sent from a URL that an operator gave.

use skep_core::egress::policy::{Rule, unlisted};
use skep_core::egress::target::Target;
use skep_core::egress::{EgressConfig, expand};
use skep_core::{Error, Result};
use url::Url;

const MAX_REDIRECTS: u32 = 5;
const MAX_URL_BYTES: usize = 4096;

/// An error never repeats the text, which may hold a password.
pub fn web_url(text: &str) -> Result<Url, &'static str> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    match url.filter(|url| Target::of_url(url).is_some()) {
        _ if text.len() > MAX_URL_BYTES => Err("is over the limit of 4096 bytes"),
        None => Err("is not an http or https URL"),
        Some(url) if url.password().is_some() || !url.username().is_empty() => {
            Err("may not hold a user or a password")
        }
        Some(url) => Ok(url),
    }
}

pub struct Redirects {
    rules: Vec<Rule>,
    /// The flag or setting that allows more.
    remedy: &'static str,
    followed: u32,
}

impl Redirects {
    /// Allows the host of `start`, and those that `allow` names.
    pub fn new(config: &EgressConfig, start: &Url, allow: &[String], remedy: &'static str) -> Result<Self> {
        let own = Target::of_url(start).map(|target| Rule::allowing(&target));
        let rules = expand(config, allow)?.into_iter().chain(own).collect();
        Ok(Self { rules, remedy, followed: 0 })
    }

    /// The next URL. Its address is yet to be judged.
    pub fn follow(&mut self, from: &Url, location: &str) -> Result<Url> {
        self.followed += 1;
        if self.followed > MAX_REDIRECTS {
            return Err(Error::failed(format!("it redirects more than {MAX_REDIRECTS} times")));
        }
        let to = web_url(from.join(location).as_ref().map_or("", Url::as_str));
        let to = to.map_err(|problem| Error::failed(format!("it redirects to an address that {problem}")))?;
        match Target::of_url(&to).filter(|target| !self.rules.iter().any(|rule| rule.covers(target))) {
            Some(target) => {
                Err(Error::failed(format!("it redirects, and {}", unlisted(&target, self.remedy))))
            }
            None if from.scheme() == "https" && to.scheme() == "http" => {
                Err(Error::failed("it redirects from https to http"))
            }
            None => Ok(to),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_stays_on_the_host_or_goes_to_an_allowed_one() {
        let start = web_url("https://docs.test/a").unwrap();
        for (location, expected) in [
            ("/b", Ok("https://docs.test/b")),
            ("//cdn.test/b", Ok("https://cdn.test/b")),
            ("https://other.test/", Err("pass --allow other.test")),
            ("https://docs.test:8443/", Err("pass --allow docs.test:8443")),
            ("http://docs.test/", Err("from https to http")),
            ("https://me:pass@docs.test/", Err("password")),
            ("file:///etc/passwd", Err("not an http or https URL")),
        ] {
            let mut redirects =
                Redirects::new(&EgressConfig::default(), &start, &["cdn.test".into()], "--allow").unwrap();
            match (redirects.follow(&start, location), expected) {
                (Ok(url), Ok(expected)) => assert_eq!(url.as_str(), expected),
                (Err(error), Err(words)) => assert!(error.message.contains(words), "{error}"),
                (found, _) => panic!("{location}: {found:?}"),
            }
        }
    }
}
