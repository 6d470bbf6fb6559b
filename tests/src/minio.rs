//! A real S3 server on loopback, with one bucket.

use std::path::PathBuf;
use std::process::Command;

use crate::forges::daemon::{Daemon, free_port};
use crate::forges::{Request, eventually};
use crate::tool;

pub const BUCKET: &str = "fleet";
pub const ACCESS_KEY: &str = "made-up-access-key";
pub const SECRET_KEY: &str = "made-up-secret-key-52c1e07b";

pub struct Minio {
    pub url: String,
    /// The bucket's files, which hold each object as it was sent.
    pub files: PathBuf,
    _daemon: Daemon,
}

impl Minio {
    pub fn start() -> Self {
        let folder = tempfile::Builder::new().prefix("skep-minio").tempdir().unwrap().keep();
        let data = folder.join("data");
        let address = format!("127.0.0.1:{}", free_port());
        std::fs::create_dir_all(data.join(BUCKET)).unwrap();
        let mut shell = Command::new("/bin/sh");
        shell.env_clear().env("HOME", &folder).env("PATH", "/usr/bin:/bin").envs([
            ("MINIO_ROOT_USER", ACCESS_KEY),
            ("MINIO_ROOT_PASSWORD", SECRET_KEY),
            ("MINIO_UPDATE", "off"),
            ("MINIO_BROWSER", "off"),
        ]);
        let program = tool("minio/bin/minio");
        let url = format!("http://{address}");
        let words = [program.to_str().unwrap(), "server", "--address", &address, data.to_str().unwrap()];
        let _daemon = Daemon::start(shell, &folder, &words, &url);
        let ready = || Request { target: "/minio/health/cluster".into(), ..Request::default() };
        eventually("MinIO is ready", || ready().send(&url).ok().filter(|reply| reply.status == 200));
        Self { url, files: data.join(BUCKET), _daemon }
    }
}
