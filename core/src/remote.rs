//! Turns a URL, as a person pasted it, into one repository.

use url::Url;

use crate::{Error, Result};

pub const MAX_URL_BYTES: usize = 2048;
/// GitLab nests groups 20 deep.
const MAX_SEGMENTS: usize = 22;
/// The longest login name that Linux takes. Most tokens are longer.
const MAX_SSH_USER_BYTES: usize = 32;
/// What a forge's other host names start with.
const HOST_ALIASES: [&str; 3] = ["www.", "ssh.", "altssh."];
/// What follows `owner/repo` in a browser's address bar.
const PAGES: [&str; 8] = ["tree", "blob", "src", "commit", "commits", "issues", "pull", "pulls"];

/// Where one forge's repositories are.
#[derive(Clone, Debug)]
pub struct ForgeAddress {
    pub name: String,
    /// It ends in a slash.
    pub url: Url,
    /// Whether groups can lie within groups, as on GitLab.
    pub nests: bool,
}

/// The forges that a URL may belong to. It holds no token, so the client has one too.
#[derive(Clone, Debug)]
pub struct ForgeAddresses(Vec<ForgeAddress>);

impl ForgeAddresses {
    /// Those that the operator has configured, and then github.com and gitlab.com.
    pub fn new(mut configured: Vec<ForgeAddress>) -> Self {
        for (host, nests) in [("github.com", false), ("gitlab.com", true)] {
            let Ok(url) = Url::parse(&format!("https://{host}/")) else { continue };
            if configured.iter().all(|other| other.url != url) {
                configured.push(ForgeAddress { name: host.to_owned(), url, nests });
            }
        }
        Self(configured)
    }

    /// The repository that a pasted URL means. No error repeats the text, which may hold a secret.
    pub fn locate(&self, pasted: &str) -> Result<Remote> {
        locate(pasted, &self.0)
    }
}

/// A repository that is reached by its URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Remote {
    /// Where to clone from: always HTTP or HTTPS, with no user or password.
    pub url: Url,
    /// The forge's name, unless the host is unknown.
    pub forge: Option<String>,
    /// `owner/repo`, with any subgroups between.
    pub path: String,
}

impl Remote {
    /// The same for every spelling of one repository. An unknown host may tell letter cases apart.
    pub fn key(&self) -> String {
        let address = without_git(&self.url[url::Position::BeforeHost..url::Position::AfterPath]);
        if self.forge.is_some() { address.to_lowercase() } else { address.to_owned() }
    }

    /// The repository `path` of that forge.
    pub fn on(site: &ForgeAddress, path: &str) -> Result<Self> {
        let is_name = |name: &str| {
            !matches!(name, "" | "." | "..")
                && name.len() <= 255
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-+".contains(c))
        };
        if !(2..=MAX_SEGMENTS).contains(&path.split('/').count()) || !path.split('/').all(is_name) {
            return Err(refused("does not name an owner and a repository"));
        }
        let url = Url::parse(&format!("{}{path}.git", site.url)).map_err(|_| refused("is not valid"))?;
        Ok(Self { url, forge: Some(site.name.clone()), path: path.to_owned() })
    }
}

/// Tells `--repo URL` from `--repo PATH`. A folder with such a name is spelt `./NAME`.
pub fn is_url(text: &str) -> bool {
    let text = text.trim();
    let Some((before, after)) = text.split_once(':') else { return false };
    let has_user = text.split('/').next().is_some_and(|start| start.contains('@'));
    !before.contains('/')
        && before.starts_with(|c: char| c.is_ascii_alphanumeric())
        && (after.starts_with("//") || has_user || before.contains('.'))
}

fn locate(pasted: &str, sites: &[ForgeAddress]) -> Result<Remote> {
    let url = parse(pasted.trim())?;
    let over_ssh = !url.scheme().starts_with("http");
    let host = url.host_str().unwrap_or_default().to_ascii_lowercase();
    let segments = segments_of(&url);

    let at = |host: &str| -> Vec<&ForgeAddress> {
        let serves = |site: &&ForgeAddress| {
            let upgrade = url.scheme() == "http" && url.port().is_none() && site.url.port().is_none();
            let same_port = upgrade || (url.scheme(), url.port()) == (site.url.scheme(), site.url.port());
            site.url.host_str() == Some(host)
                && (over_ssh || same_port && segments.starts_with(&segments_of(&site.url)))
        };
        sites.iter().filter(serves).collect()
    };
    let mut found = at(&host);
    if found.is_empty() {
        found.extend(HOST_ALIASES.iter().filter_map(|alias| host.strip_prefix(alias)).flat_map(at));
    }
    if over_ssh && found.len() > 1 {
        return Err(Error::usage(format!("more than one forge is configured on {host}"))
            .hint("give the repository's HTTP or HTTPS URL, which tells them apart"));
    }
    let Some(site) = found.into_iter().max_by_key(|site| site.url.path().len()) else {
        return on_unknown_host(&url, over_ssh, &segments);
    };
    // An SSH URL never has the web server's path prefix.
    let names = before_dash(&segments[if over_ssh { 0 } else { segments_of(&site.url).len() }..]);
    let names = if site.nests { names } else { &names[..names.len().min(2)] };
    Remote::on(site, without_git(&names.join("/")))
}

fn on_unknown_host(url: &Url, over_ssh: bool, segments: &[&str]) -> Result<Remote> {
    let names = match before_dash(segments) {
        all @ [.., last] if last.ends_with(".git") => all,
        all @ [_, _, page, _, ..] if PAGES.contains(page) => &all[..2],
        all => all,
    };
    if !(1..=MAX_SEGMENTS).contains(&names.len()) {
        return Err(refused("does not name a repository"));
    }
    let origin = if over_ssh {
        format!("https://{}", url.host_str().unwrap_or_default())
    } else {
        url.origin().ascii_serialization()
    };
    let path = names.join("/");
    let url = Url::parse(&format!("{origin}/{path}")).map_err(|_| refused("is not valid"))?;
    Ok(Remote { url, forge: None, path: without_git(&path).to_owned() })
}

fn parse(text: &str) -> Result<Url> {
    if text.len() > MAX_URL_BYTES {
        return Err(refused("is over 2048 bytes long"));
    }
    if !is_url(text) || text.contains(|c: char| c.is_whitespace() || c.is_control() || c == '\\') {
        return Err(refused("is not valid"));
    }
    let spelt = match text.split_once(':') {
        Some((_, rest)) if rest.starts_with("//") => text.to_owned(),
        Some((_, rest)) if rest.contains('@') => return Err(holds_a_secret()),
        _ => format!("ssh://{}", text.replacen(':', "/", 1)),
    };
    let url = Url::parse(&spelt).map_err(|_| refused("is not valid"))?;
    let longest_user = match url.scheme() {
        "http" | "https" => 0,
        "ssh" | "git+ssh" | "ssh+git" => MAX_SSH_USER_BYTES,
        _ => return Err(refused("is neither HTTPS, HTTP nor SSH")),
    };
    let names_a_secret = |name: &str| ["token", "password", "secret"].iter().any(|word| name.contains(word));
    if url.password().is_some()
        || url.username().len() > longest_user
        || url.query_pairs().any(|(name, _)| names_a_secret(&name.to_lowercase()))
    {
        return Err(holds_a_secret());
    }
    // The parser has resolved any dots by now, so look at the text.
    let address = spelt.split(['?', '#']).next().unwrap_or_default().to_ascii_lowercase();
    if address.split('/').any(|segment| matches!(segment, "." | ".."))
        || ["%2e", "%2f", "%5c", "%25"].iter().any(|code| address.contains(code))
    {
        return Err(refused("has `..` or an encoded slash or dot in it"));
    }
    if url.host_str().is_none_or(|host| host.is_empty() || host.starts_with('-')) {
        return Err(refused("has no host"));
    }
    Ok(url)
}

fn segments_of(url: &Url) -> Vec<&str> {
    url.path().split('/').filter(|segment| !segment.is_empty()).collect()
}

/// GitLab's pages start at a lone dash.
fn before_dash<'a>(segments: &'a [&'a str]) -> &'a [&'a str] {
    segments.split(|segment| *segment == "-").next().unwrap_or_default()
}

fn without_git(path: &str) -> &str {
    match path.split_at_checked(path.len().saturating_sub(4)) {
        Some((name, end)) if end.eq_ignore_ascii_case(".git") => name,
        _ => path,
    }
}

fn refused(why: &str) -> Error {
    Error::usage(format!("the repository's URL {why}"))
        .hint("write it as https://HOST/OWNER/REPO or git@HOST:OWNER/REPO")
}

fn holds_a_secret() -> Error {
    Error::usage("the repository's URL has a user name, password or token in it")
        .hint("take it out; a token goes in GITHUB_TOKEN, GITLAB_TOKEN, or a forge's token_env or token_file")
}
