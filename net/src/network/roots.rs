//! The certificate authorities that the brain trusts: the system's and the operator's.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use skep_core::caller::Caller;
use skep_core::egress::EgressConfig;
use skep_core::error::Context;
use skep_core::{Error, Result};

pub(super) const VARIABLES: [&str; 4] =
    ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"];

/// Where distributions keep their bundle. The libraries that search for it obey this process's
/// environment, which is that of whichever caller happened to start the brain.
const SYSTEM_BUNDLES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
const MAX_FILE_BYTES: u64 = 4 << 20;
/// They make a line of 64 characters.
const PEM_LINE_BYTES: usize = 48;

static SYSTEM: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut store = RootCertStore::empty();
    let bundle = SYSTEM_BUNDLES.iter().find_map(|path| certificates(Path::new(path)).ok());
    store.add_parsable_certificates(bundle.unwrap_or_default());
    store
});

pub(super) struct Roots {
    configured: Vec<PathBuf>,
    inherited: Vec<PathBuf>,
    tls: OnceLock<Result<Arc<ClientConfig>>>,
}

impl Roots {
    pub fn new(config: &EgressConfig, caller: &Caller) -> Self {
        let named = VARIABLES.iter().filter_map(|name| caller.setting(name));
        let mut inherited: Vec<_> = named.map(PathBuf::from).filter(|path| path.is_absolute()).collect();
        inherited.sort();
        inherited.dedup();
        Self { configured: config.ca_files.clone(), inherited, tls: OnceLock::new() }
    }

    pub fn tls(&self) -> Result<Arc<ClientConfig>> {
        let build = || {
            let mut store = SYSTEM.clone();
            store.add_parsable_certificates(self.extra()?);
            let builder = ClientConfig::builder_with_provider(super::provider())
                .with_safe_default_protocol_versions()
                .context("prepare TLS")?;
            Ok(Arc::new(builder.with_root_certificates(store).with_no_client_auth()))
        };
        self.tls.get_or_init(build).clone()
    }

    pub(crate) fn extra_pem(&self) -> Result<Vec<u8>> {
        let mut pem = String::new();
        for certificate in self.extra()? {
            pem += "-----BEGIN CERTIFICATE-----\n";
            pem.extend(certificate.chunks(PEM_LINE_BYTES).map(|line| STANDARD.encode(line) + "\n"));
            pem += "-----END CERTIFICATE-----\n";
        }
        Ok(pem.into_bytes())
    }

    fn extra(&self) -> Result<Vec<CertificateDer<'static>>> {
        let mut all = Vec::new();
        for path in &self.configured {
            all.extend(certificates(path).map_err(|cause| {
                Error::usage(format!("could not use {}: {cause}", path.display()))
                    .hint("egress.ca_files in config.toml takes files of PEM certificates")
            })?);
        }
        // A stale variable, meant for another tool, must not stop a mission. Less is trusted instead.
        for path in &self.inherited {
            match certificates(path) {
                Ok(found) => all.extend(found),
                Err(cause) => tracing::warn!("ignoring the CA file {}: {cause}", path.display()),
            }
        }
        Ok(all)
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Box<dyn std::error::Error>> {
    let found = path.metadata()?;
    if !found.is_file() || found.len() > MAX_FILE_BYTES {
        return Err("it is not a file of at most 4 MiB".into());
    }
    let mut pem = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES).read_to_end(&mut pem)?;
    match CertificateDer::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        Ok(_) => Err("it holds no certificate".into()),
        Err(_) => Err("it is not valid PEM".into()),
    }
}
