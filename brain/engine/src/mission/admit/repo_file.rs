//! Which `.skep.toml` applies. Missions and trials all ask here, so `skep run` uses the one that `skep check` did.

use skep_core::mission::file::RepoFile;
use skep_core::mission::order;
use skep_core::{Result, document};
use skep_git::Store;
use skep_proto::v1::Order;

const FILE: &str = ".skep.toml";

/// The base commit's file or, if it has none, the caller's uncommitted one. Also gives what to tell the caller.
pub fn read(store: &Store, base: &str, order: &Order) -> Result<(RepoFile, Option<String>)> {
    let committed = store.text(base, FILE)?;
    let draft = order.repo_file.as_deref();
    let differs = |text: &str| draft.is_some_and(|draft| !draft.lines().eq(text.lines()));
    let (text, note) = match (committed.as_deref(), draft) {
        (Some(text), _) if differs(text) => {
            (text, Some(format!("your changes to {FILE} are not committed, so they are not used")))
        }
        (Some(text), _) => (text, None),
        (None, Some(text)) => (text, Some(format!("this uses your {FILE}, which is not committed yet"))),
        (None, None) => ("", None),
    };
    let origin = if committed.is_some() { "the base commit" } else { "your checkout" };
    let own: RepoFile = document::toml(FILE, text.as_bytes()).map_err(|error| {
        error.hint(format!("it is read from {origin}; hosts, mounts and secrets come from flags"))
    })?;
    let lists =
        [("setup", &own.setup), ("checks", &own.checks), ("protect", &own.protect), ("tests", &own.tests)];
    for (name, items) in lists {
        order::validate_list(&format!("{name} in {FILE}"), items)?;
    }
    Ok((own, note))
}
