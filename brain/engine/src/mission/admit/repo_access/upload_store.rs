//! An order whose base the caller has uploaded.

use skep_core::chain::digest;
use skep_core::{Error, Result};
use skep_git::{Source, UploadStore};

use super::{Found, Named, RepoAccess};

impl RepoAccess<'_> {
    /// The brain's own repository that the upload belongs to, if there is one.
    fn shared(&self) -> Result<Option<Named>> {
        let named = self.order.repo.as_deref().filter(|text| !text.is_empty()).map(|text| {
            match skep_core::remote::is_url(text) {
                true => self.forges.locate(text).map(Named::Remote),
                false => Source::open(&self.invocation.directory.join(text)).map(Named::Local),
            }
        });
        named.transpose()
    }

    /// The caller's own, for the order's repository.
    pub fn upload_store(&self) -> Result<UploadStore> {
        let key = self.shared()?.and_then(|named| self.keys(&named).pop()).unwrap_or_default();
        let name = digest(format!("upload\0{}\0{key}", self.invocation.principal.person()));
        UploadStore::open(&self.instance.home.mirror(&name[..32]))
    }

    /// Fills the upload store with those of `commits` that everyone with a role for the repository can read.
    pub(crate) fn stock(
        &self,
        upload_store: &UploadStore,
        branch: Option<&str>,
        commits: &[String],
    ) -> Result<()> {
        let remote = match self.shared()? {
            None | Some(Named::Unknown(_)) => return Ok(()),
            Some(Named::Local(source)) => return upload_store.borrow(&source, commits),
            Some(Named::Remote(remote)) => remote,
        };
        let forge = self.forges.open(&remote, self.network.client()?)?;
        let wire = self.wire(&remote, forge.as_ref(), self.network.client()?)?;
        let (mirror, _alone) = self.mirror(&remote)?;
        let listing = mirror.list(&wire)?;
        let default = listing.default_branch.as_deref();
        let names = default.into_iter().chain(branch.filter(|name| Some(*name) != default));
        for name in names.filter(|name| listing.branch(name).is_some()) {
            mirror.fetch_base(&wire, &listing, name)?;
        }
        upload_store.borrow(&mirror, commits)
    }

    fn uploaded_base(&self, upload_store: &UploadStore) -> Result<String> {
        let absent = || {
            Error::usage("the base is not among the commits that you uploaded").hint("run the command again")
        };
        upload_store.holds(self.order.base.as_slice())?.pop().ok_or_else(absent)
    }

    pub(super) fn named_upload(&self) -> Result<Named> {
        if let Some(named) = self.shared()? {
            return Ok(named);
        }
        let upload_store = self.upload_store()?;
        Ok(Named::Unknown(format!("upload:{}", upload_store.root_of(&self.uploaded_base(&upload_store)?)?)))
    }

    /// The branch goes to the upload store. A push would publish commits that no check of Skep's has seen.
    pub(super) fn find_upload(&self, named: &Named) -> Result<Found> {
        let url = match named {
            Named::Remote(remote) => remote.url.to_string(),
            Named::Local(source) => source.root().display().to_string(),
            Named::Unknown(key) => key.clone(),
        };
        let upload_store = self.upload_store()?;
        Ok(Found {
            base: self.uploaded_base(&upload_store)?,
            source: upload_store.source,
            url: Some(url),
            pull: None,
        })
    }
}
