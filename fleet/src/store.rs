//! The folder or bucket through which brains share. Anyone may have written anything in it.
//!
//! A brain writes only under `v1/ID/`: `manifest.skep`, `intents.skep` and `segments/DIGEST.skep`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3Builder;
use object_store::client::{HttpClient, HttpConnector};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{BackoffConfig, ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig};

use crate::PublicKey;
use crate::bulletin::MAX_SEGMENTS;
use crate::signed::{Domain, Flaw};
use crate::value::is_id;

const EXTENSION: &str = ".skep";
/// One operation has this long, and a second more for each `SLOWEST_BYTES_PER_SECOND` that it moves.
const PATIENCE: Duration = Duration::from_secs(20);
const SLOWEST_BYTES_PER_SECOND: u64 = 100_000;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("it does not answer")]
    Silent,
    #[error(transparent)]
    Folder(#[from] std::io::Error),
    #[error(transparent)]
    Failed(#[from] object_store::Error),
}

impl StoreError {
    /// Whether the store works, and a listing failed only for a name that someone put in it.
    pub fn is_odd_name(&self) -> bool {
        matches!(self, Self::Failed(object_store::Error::InvalidPath { .. }))
    }
}

pub enum Item<'a> {
    Bulletin(Domain),
    /// By its digest.
    Segment(&'a str),
}

/// It has no `Debug`, because it holds keys.
pub struct S3<'a> {
    pub bucket: &'a str,
    pub prefix: &'a str,
    pub endpoint: Option<&'a str>,
    pub region: Option<&'a str>,
    pub access_key: &'a str,
    pub secret_key: &'a str,
    pub session_token: Option<&'a str>,
    pub client: reqwest::Client,
}

#[derive(Debug)]
struct Given(reqwest::Client);

impl HttpConnector for Given {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

pub struct Store {
    objects: Arc<dyn ObjectStore>,
    root: Path,
    folder: Option<PathBuf>,
}

impl Store {
    /// The folder need not exist until something is written.
    pub fn folder(folder: &std::path::Path) -> Result<Self, StoreError> {
        // A path of the store can't have `..` in it.
        let there = folder
            .ancestors()
            .find_map(|above| Some(above.canonicalize().ok()?.join(folder.strip_prefix(above).ok()?)));
        let folder = there.unwrap_or_else(|| folder.to_owned()).join("v1");
        let root = Path::from_absolute_path(&folder).map_err(object_store::Error::from)?;
        Ok(Self { objects: Arc::new(LocalFileSystem::new().with_fsync(true)), root, folder: Some(folder) })
    }

    /// It uses the keys that it is given, and never asks a metadata service for others.
    pub fn s3(s3: S3<'_>) -> Result<Self, StoreError> {
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(1), ..BackoffConfig::default() };
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(s3.bucket)
            .with_access_key_id(s3.access_key)
            .with_secret_access_key(s3.secret_key)
            .with_retry(RetryConfig { backoff, max_retries: 2, retry_timeout: PATIENCE })
            .with_http_connector(Given(s3.client));
        if let Some(endpoint) = s3.endpoint {
            builder = builder.with_allow_http(true).with_endpoint(endpoint.trim_end_matches('/'));
        }
        builder = s3.region.into_iter().fold(builder, AmazonS3Builder::with_region);
        builder = s3.session_token.into_iter().fold(builder, AmazonS3Builder::with_token);
        Ok(Self { objects: Arc::new(builder.build()?), root: Path::from(s3.prefix).join("v1"), folder: None })
    }

    /// The ids of the brains that have a folder, in order.
    pub async fn brains(&self) -> Result<Vec<String>, StoreError> {
        let mut names: Vec<String> = match self.folder.clone() {
            // `object_store` gives a whole listing up for one odd name or looping link.
            Some(folder) => {
                let names = files(folder).await?.into_iter();
                names.map(|(name, _)| name).collect()
            }
            None => {
                let listing = within(0, self.objects.list_with_delimiter(Some(&self.root))).await?;
                listing.common_prefixes.iter().filter_map(Path::filename).map(str::to_owned).collect()
            }
        };
        names.retain(|name| is_id(name));
        names.sort();
        Ok(names)
    }

    /// The digest and size of each segment in a brain's folder.
    pub async fn segments(&self, of: &PublicKey) -> Result<BTreeMap<String, u64>, StoreError> {
        let found = match &self.folder {
            Some(folder) => files(folder.join(of.id()).join("segments")).await?,
            None => {
                let listing = self.objects.list(Some(&self.root.clone().join(of.id()).join("segments")));
                let named =
                    listing.map_ok(|it| (it.location.filename().unwrap_or_default().to_owned(), it.size));
                within(0, named.take(4 * MAX_SEGMENTS).try_collect()).await?
            }
        };
        let digest = |name: &str| name.strip_suffix(EXTENSION).filter(|it| is_id(it)).map(str::to_owned);
        Ok(found.into_iter().filter_map(|(name, size)| Some((digest(&name)?, size))).collect())
    }

    /// Reads no more than `max_bytes`, whatever size the store states.
    pub async fn get(
        &self,
        brain: &str,
        item: Item<'_>,
        max_bytes: u64,
    ) -> Result<Option<Result<Vec<u8>, Flaw>>, StoreError> {
        let path = self.path(brain, item);
        // Opening a pipe would hold a thread for ever.
        if self.folder.is_some() {
            let found = within(0, tokio::fs::symlink_metadata(format!("/{path}"))).await;
            if found.is_ok_and(|meta| !meta.is_file()) {
                return Ok(Some(Err(Flaw::Malformed)));
            }
        }
        let found = match within(0, self.objects.get(&path)).await {
            Err(StoreError::Failed(object_store::Error::NotFound { .. })) => return Ok(None),
            found => found?,
        };
        let size = found.meta.size;
        if size > max_bytes {
            return Ok(Some(Err(Flaw::TooLarge)));
        }
        let mut chunks = found.into_stream();
        let mut bytes = Vec::new();
        let read = async {
            while let Some(chunk) = chunks.try_next().await? {
                bytes.extend_from_slice(&chunk);
                if bytes.len() as u64 > size {
                    return Ok(Some(Err(Flaw::TooLarge)));
                }
            }
            Ok::<_, StoreError>(Some(Ok(bytes)))
        };
        within(size, read).await
    }

    pub async fn put(&self, own: &PublicKey, item: Item<'_>, bytes: Vec<u8>) -> Result<(), StoreError> {
        within(bytes.len() as u64, self.objects.put(&self.path(&own.id(), item), bytes.into()))
            .await
            .map(drop)
    }

    pub async fn delete(&self, own: &PublicKey, digest: &str) -> Result<(), StoreError> {
        match within(0, self.objects.delete(&self.path(&own.id(), Item::Segment(digest)))).await {
            Err(StoreError::Failed(object_store::Error::NotFound { .. })) => Ok(()),
            deleted => deleted,
        }
    }

    /// Removes the half-written segments that a killed brain leaves in a folder.
    pub async fn sweep(&self, own: &PublicKey) -> Result<(), StoreError> {
        let Some(folder) = self.folder.as_ref().map(|it| it.join(own.id()).join("segments")) else {
            return Ok(());
        };
        for (name, _) in files(folder.clone()).await?.into_iter().filter(|(name, _)| name.contains(".skep#"))
        {
            within(0, tokio::fs::remove_file(folder.join(name))).await?;
        }
        Ok(())
    }

    fn path(&self, brain: &str, item: Item<'_>) -> Path {
        let folder = self.root.clone().join(brain);
        match item {
            Item::Bulletin(domain) => folder.join(format!("{}{EXTENSION}", domain.tag())),
            Item::Segment(digest) => folder.join("segments").join(format!("{digest}{EXTENSION}")),
        }
    }
}

/// The names and sizes in a folder that may not exist yet.
async fn files(folder: PathBuf) -> Result<Vec<(String, u64)>, StoreError> {
    let list = async {
        let (mut entries, mut found) = match tokio::fs::read_dir(folder).await {
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => (entries?, Vec::new()),
        };
        while let Some(entry) = entries.next_entry().await? {
            let size = entry.metadata().await.map_or(0, |meta| meta.len());
            found.extend(entry.file_name().into_string().map(|name| (name, size)));
        }
        Ok::<_, std::io::Error>(found)
    };
    within(0, list).await
}

async fn within<T, E: Into<StoreError>>(
    bytes: u64,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, StoreError> {
    let patience = PATIENCE + Duration::from_secs(bytes / SLOWEST_BYTES_PER_SECOND);
    tokio::time::timeout(patience, work).await.map_err(|_| StoreError::Silent)?.map_err(Into::into)
}
