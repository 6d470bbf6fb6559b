//! Fills a mission's store, and decides which submodules may enter it.

use std::path::Path;

use super::{Found, Reach, wait};
use crate::config::RepoConfig;
use crate::repo::{Settings, Source, Store, Wanted};
use crate::terminal::inert_line;
use crate::{Error, Result, forge};

impl Reach<'_> {
    /// Makes a store in `folder`, and returns it with a note for each way in which a jail will differ
    /// from a checkout.
    pub fn store(
        &self,
        folder: &Path,
        found: &Found,
        settings: &[&RepoConfig],
    ) -> Result<(Store, Vec<String>)> {
        let store = Store::create(
            &folder.join("git"),
            &found.source,
            &found.base,
            &self.brain.home.state.join("history"),
        )?;
        store.keep_settings(self.git_settings(&found.source)?, &found.base)?;
        let notes = store.mending(|store| self.fill(store, found, settings))?;
        Ok((Store::open(store.path())?, notes))
    }

    fn fill(&self, store: &Store, found: &Found, settings: &[&RepoConfig]) -> Result<Vec<String>> {
        let mut notes = store.take_lfs_objects(Some(&found.source), &found.base)?;
        let configured = settings.iter().flat_map(|settings| &settings.submodules);
        let listed: Vec<&String> = self.order.submodules.iter().chain(configured).collect();
        let address = found
            .url
            .clone()
            .or_else(|| found.source.origin(&self.forges))
            .unwrap_or_else(|| found.source.root().display().to_string());
        let own = found.url.as_ref().or(found.pull.as_ref().map(|pull| &pull.url));
        let empty = store.add_submodules(&found.source, &found.base, address, |wanted| {
            if self.order.no_submodules {
                return Ok(None);
            }
            self.submodule(wanted, &listed, own).map(Some).map_err(|error| {
                Error::failed(format!("the submodule {} is refused: {}", wanted.path, error.message)).hint(
                    "if you trust it, name its address with --submodule or run `git submodule update --init`; \
                     --no-submodules leaves it empty",
                )
            })
        })?;
        notes.extend(crate::mission::submodule_notes(&empty));
        Ok(notes)
    }

    /// An upload comes with the settings of the checkout that it was taken from.
    fn git_settings(&self, source: &Source) -> Result<Settings> {
        if self.order.uploaded {
            return Ok(Settings::default());
        }
        source.settings()
    }

    /// Only a submodule that the operator lists gets a token, a host path or a private address.
    fn submodule(&self, wanted: &Wanted, listed: &[&String], own: Option<&String>) -> Result<Source> {
        if wanted.address.starts_with("file://") || !forge::is_url(&wanted.address) {
            let real = |text: &str| {
                self.around.directory.join(text.trim_start_matches("file://")).canonicalize().ok()
            };
            let path = real(&wanted.address)
                .filter(|path| listed.iter().any(|listed| real(listed).as_ref() == Some(path)));
            let unlisted =
                || Error::failed(format!("it names the host path {}", inert_line(&wanted.address, 200)));
            return Source::open(&path.ok_or_else(unlisted)?);
        }
        let remote = self.forges.locate(&wanted.address)?;
        let is_listed = listed.iter().any(|listed| self.means(listed, &remote));
        let is_own_host = own
            .and_then(|own| own.parse::<url::Url>().ok())
            .is_some_and(|own| own.origin() == remote.url.origin());
        let judged = (!is_listed && !is_own_host)
            .then(|| wait(self.network.judged(&self.config.egress, &remote.url)))
            .transpose()?;
        let client =
            judged.as_ref().map_or_else(|| self.network.client(), |judged| Ok(judged.client.clone()))?;
        let forge = if is_listed { self.forges.open(&remote, client.clone())? } else { None };
        let wire = self.wire(&remote, forge.as_ref(), client)?;
        let (source, _alone) = self.mirror(&remote)?;
        // The remote is always asked, so that what a token fetched earlier is not had without one.
        source.fetch_base(&wire, &source.list(&wire)?, &wanted.commit)?;
        Ok(source)
    }
}
