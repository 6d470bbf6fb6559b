//! Decides which submodules may enter a mission's store.

use skep_core::terminal::inert_line;
use skep_core::{Error, Result};
use skep_git::{Source, Wanted};

use super::{RepoAccess, wait};

impl RepoAccess<'_> {
    /// Only a submodule that the operator lists gets a token, a host path or a private address.
    pub(super) fn submodule(
        &self,
        wanted: &Wanted,
        listed: &[&String],
        own: Option<&String>,
    ) -> Result<Source> {
        if wanted.address.starts_with("file://") || !skep_core::remote::is_url(&wanted.address) {
            let real = |text: &str| {
                self.invocation.directory.join(text.trim_start_matches("file://")).canonicalize().ok()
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
