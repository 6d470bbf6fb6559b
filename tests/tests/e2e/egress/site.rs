//! A web server, plain or TLS, that serves a folder's files and git repositories.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use skep_tests::World;
use skep_tests::stub::{OUTSIDE, Request, Stub, respond};

/// The setting that trusts [`Site::tls`].
pub const TRUST: &str = "ca_files = ['../ca.pem']";

/// It serves the world's `site` folder, where `page` holds `welcome`. `/to/URL` redirects to URL.
pub struct Site {
    pub stub: Stub,
    /// As `--allow` takes it.
    pub host: String,
    pub url: String,
}

impl Site {
    pub fn plain(world: &World) -> Self {
        let folder = folder(world);
        Self::of("http", Stub::start(move |mut socket| serve(&folder, &mut socket)))
    }

    /// Its authority's certificate is the world's `ca.pem`.
    pub fn tls(world: &World) -> Self {
        let folder = folder(world);
        let config = tls_config(&world.path("ca.pem"));
        let stub = Stub::start(move |socket| {
            let mut stream = StreamOwned::new(ServerConnection::new(Arc::clone(&config)).unwrap(), socket);
            serve(&folder, &mut stream)?;
            stream.conn.send_close_notify();
            stream.flush()
        });
        Self::of("https", stub)
    }

    fn of(scheme: &str, stub: Stub) -> Self {
        Self { host: stub.address.to_string(), url: format!("{scheme}://{}", stub.address), stub }
    }

    /// A shell command that prints `welcome`, or fails.
    pub fn fetch(&self) -> String {
        format!("curl -sSf {}/page", self.url)
    }
}

fn folder(world: &World) -> PathBuf {
    world.sh("mkdir -p ../site && echo welcome > ../site/page");
    world.path("site")
}

#[expect(deprecated, reason = "ring is the provider that Skep is built with")]
pub fn tls_config(authority_file: &Path) -> Arc<ServerConfig> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    authority.distinguished_name.push(DnType::CommonName, "A test's authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    std::fs::write(authority_file, authority.pem()).unwrap();

    // Through a proxy, npm checks an address's certificate against the name `localhost`.
    let names = [OUTSIDE.to_string(), "localhost".to_owned()];
    let mut own = CertificateParams::new(names).unwrap();
    let key = KeyPair::generate().unwrap();
    own.use_authority_key_identifier_extension = true;
    let chain = vec![own.signed_by(&key, &authority).unwrap().der().clone()];
    let config = ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    config.with_single_cert(chain, PrivateKeyDer::try_from(key.serialize_der()).unwrap()).unwrap().into()
}

fn serve(folder: &Path, client: &mut (impl Read + Write)) -> io::Result<()> {
    let request = Request::read(client)?;
    let path = request.target().trim_start_matches('/');
    let (head, body) = if let Some(url) = path.strip_prefix("to/") {
        (format!("302 Found\r\nLocation: {url}"), Vec::new())
    } else if let Some(repo) = path.strip_suffix("/info/refs?service=git-upload-pack") {
        let refs = upload_pack(&folder.join(repo), &["--advertise-refs"], b"")?;
        let body = [&b"001e# service=git-upload-pack\n0000"[..], &refs].concat();
        (found("application/x-git-upload-pack-advertisement"), body)
    } else if let Some(repo) = path.strip_suffix("/git-upload-pack") {
        (found("application/x-git-upload-pack-result"), upload_pack(&folder.join(repo), &[], &request.body)?)
    } else if let Ok(index) = std::fs::read(folder.join(path).join("index.html")) {
        (found("text/html"), index)
    } else if let Ok(file) = std::fs::read(folder.join(path)) {
        (found("application/octet-stream"), file)
    } else {
        ("404 Not Found".to_owned(), Vec::new())
    };
    respond(client, &head, &body)
}

fn found(kind: &str) -> String {
    format!("200 OK\r\nContent-Type: {kind}")
}

fn upload_pack(repo: &Path, flags: &[&str], input: &[u8]) -> io::Result<Vec<u8>> {
    let mut git = Command::new("git");
    git.args(["upload-pack", "--stateless-rpc"]).args(flags).arg(repo);
    let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    git.stdin.take().unwrap().write_all(input)?;
    Ok(git.wait_with_output()?.stdout)
}
