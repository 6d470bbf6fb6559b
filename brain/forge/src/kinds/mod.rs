//! What each kind of forge has to supply. A kind translates; the decisions are made above it.

mod gitea;
mod github;
mod github_app;
pub(super) mod gitlab;
mod wire;

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use skep_core::Result;
use url::Url;

use crate::config::{Key, Site};
use crate::http::{Answer, Http};
use crate::{FeedbackKind, NewPull, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ForgeKind {
    Github,
    Gitlab,
    Gitea,
}

impl ForgeKind {
    pub(super) fn dialect(self) -> &'static Dialect {
        match self {
            Self::Github => &github::DIALECT,
            Self::Gitlab => &gitlab::DIALECT,
            Self::Gitea => &gitea::DIALECT,
        }
    }
}

pub(super) struct Dialect {
    /// From the forge's URL, which ends in a slash.
    pub api_root: fn(&Url) -> String,
    /// Whether groups hold groups.
    pub nests: bool,
    /// The user name that goes with a token in git.
    pub git_user: &'static str,
    /// The query parameter, and its largest value.
    pub page_size: (&'static str, usize),
    /// The remedy for a token that may do too little.
    pub scopes: &'static str,
    pub open: fn(Connection) -> Result<Opened>,
}

type Opened = (Http, Arc<dyn Api>);

pub(super) struct Connection<'a> {
    pub site: &'a Arc<Site>,
    pub key: Key,
    pub path: &'a str,
    pub client: reqwest::Client,
}

/// One repository's API. `pull` is a pull request's number.
#[async_trait]
pub(super) trait Api: Send + Sync {
    fn pulls(&self) -> &dyn Pulls;
    async fn facts(&self) -> Answer<Facts>;
    /// Names a rule that is known to refuse this account's pushes to `branch`.
    async fn rule_against(&self, branch: &str) -> Answer<Option<String>>;
    /// The token's user name, unless the token may not ask.
    async fn account(&self) -> Answer<Option<String>>;
    /// False where the forge won't say.
    async fn can_write(&self, pull: u64, user: &User) -> Answer<bool>;

    /// In any state, and only with its head in this repository.
    async fn find_pull(&self, new: &NewPull) -> Answer<Option<PullFacts>>;
    async fn create_pull(&self, new: &NewPull) -> Answer<PullFacts>;
    /// `email` is the author of `commit`. False if no account has it, or that one was passed over.
    async fn assign_author(&self, pull: u64, commit: &str, email: &str) -> Answer<bool>;

    /// Everyone's reviews and review comments that were submitted and still stand.
    async fn remarks(&self, pull: u64) -> Answer<Vec<Remark>>;

    /// Results that a forge keeps apart from its statuses.
    async fn check_runs(&self, _commit: &str) -> Answer<Vec<Check>> {
        Ok(Vec::new())
    }
}

/// The calls on a pull request and its commits that GitHub and Gitea spell alike.
#[async_trait]
pub(super) trait Pulls: Send + Sync {
    async fn pull(&self, pull: u64) -> Answer<PullFacts>;
    /// Both give false if the forge passed over the name in silence.
    async fn add_label(&self, pull: u64, label: &str) -> Answer<bool>;
    async fn add_reviewer(&self, pull: u64, name: &str) -> Answer<bool>;
    /// The conversation's comments.
    async fn comments(&self, pull: u64) -> Answer<Vec<Comment>>;
    async fn create_comment(&self, pull: u64, body: &str) -> Answer<()>;
    async fn edit_comment(&self, pull: u64, id: u64, body: &str) -> Answer<()>;
    async fn delete_comment(&self, pull: u64, id: u64) -> Answer<()>;
    /// The newest of each name.
    async fn statuses(&self, commit: &str) -> Answer<Vec<Check>>;
    async fn create_status(&self, commit: &str, passed: bool, description: &str) -> Answer<()>;
}

pub(super) struct Facts {
    pub path: String,
    /// `None` in an empty repository.
    pub default_branch: Option<String>,
    pub archived: bool,
    pub takes_pulls: bool,
    pub can_push: Option<bool>,
}

pub(super) struct PullFacts {
    pub number: u64,
    pub url: String,
    pub state: State,
    pub head: String,
}

#[derive(Clone, Deserialize)]
pub(super) struct User {
    /// Negative for Gitea's built-in users.
    pub id: i64,
    pub login: String,
}

pub(super) struct Comment {
    pub id: u64,
    pub author: User,
    pub body: String,
}

pub(super) struct Remark {
    pub id: String,
    pub kind: FeedbackKind,
    pub author: User,
    pub body: String,
    /// An inline comment's file and line.
    pub place: Option<(String, Option<u64>)>,
}

pub(super) struct Check {
    pub name: String,
    /// `None` while it runs, or if its result doesn't count.
    pub passed: Option<bool>,
    pub description: String,
}

/// Of several pull requests from one branch: the open one, or else the newest.
fn likeliest(pulls: impl Iterator<Item = PullFacts>) -> Option<PullFacts> {
    pulls.max_by_key(|pull| (pull.state == State::Open, pull.number))
}
