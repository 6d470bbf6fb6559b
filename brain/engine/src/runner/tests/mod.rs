//! The runners' tests, and a folder in which to lay out installs.

mod agents;
mod choose;
mod locate;

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use super::*;

struct Host(tempfile::TempDir);

impl Host {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn at(&self, path: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(path)
    }

    fn place(&self, path: &str) -> PathBuf {
        let path = self.at(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn program(&self, path: &str, text: &str) {
        fs::write(self.place(path), text).unwrap();
        fs::set_permissions(self.at(path), fs::Permissions::from_mode(0o755)).unwrap();
    }

    fn package(&self, folder: &str, needs: &[&str]) {
        let needs: serde_json::Map<_, _> = needs.iter().map(|name| (name.to_string(), "1".into())).collect();
        let manifest = serde_json::json!({ "optionalDependencies": needs });
        fs::write(self.place(&format!("{folder}/package.json")), manifest.to_string()).unwrap();
    }

    fn link(&self, path: &str, target: &str) {
        symlink(self.at(target), self.place(path)).unwrap();
    }
}
