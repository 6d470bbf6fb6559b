//! The listener's certificate. A renewed one is taken up without a restart.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use skep_core::error::Context;
use skep_core::{Error, Result, document};
use tokio_rustls::TlsAcceptor;

pub struct Tls {
    /// The certificate's, and the key's.
    files: [PathBuf; 2],
    modified: [Option<SystemTime>; 2],
    acceptor: TlsAcceptor,
}

fn modified(files: &[PathBuf; 2]) -> [Option<SystemTime>; 2] {
    files.each_ref().map(|file| file.metadata().ok()?.modified().ok())
}

fn read(key: &str, path: &Path) -> Result<String> {
    let name = format!("server.{key} ({})", path.display());
    let file =
        std::fs::File::open(path).map_err(|cause| Error::usage(format!("could not read {name}: {cause}")))?;
    document::text(&name, file)
}

fn load([chain, key]: &[PathBuf; 2]) -> Result<TlsAcceptor> {
    let chain =
        CertificateDer::pem_slice_iter(read("cert_file", chain)?.as_bytes()).collect::<Result<Vec<_>, _>>();
    let chain = chain.ok().filter(|chain| !chain.is_empty());
    let chain = chain.ok_or_else(|| Error::usage("server.cert_file holds no PEM certificate"))?;
    let key = PrivateKeyDer::from_pem_slice(read("key_file", key)?.as_bytes()).map_err(|_| {
        Error::usage("server.key_file holds no PEM private key").hint("it must have no passphrase")
    })?;
    let builder = rustls::ServerConfig::builder_with_provider(skep_net::provider())
        .with_safe_default_protocol_versions();
    let mut config =
        builder.context("prepare TLS")?.with_no_client_auth().with_single_cert(chain, key).map_err(
            |cause| {
                Error::usage(format!("server.cert_file and server.key_file don't work together: {cause}"))
            },
        )?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

impl Tls {
    pub fn new(files: [PathBuf; 2]) -> Result<Self> {
        Ok(Self { modified: modified(&files), acceptor: load(&files)?, files })
    }

    /// While only one of the files has been replaced, the old pair stays in use.
    pub fn acceptor(&mut self) -> TlsAcceptor {
        let now = modified(&self.files);
        if std::mem::replace(&mut self.modified, now) != now {
            match load(&self.files) {
                Ok(new) => self.acceptor = new,
                Err(error) => tracing::warn!("keeping the old certificate: {}", error.message),
            }
        }
        self.acceptor.clone()
    }
}
