//! What a hostile query aims at: a file, a folder, a listener and a database, all the test's own.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs, thread};

use duckdb::Connection;
use skep_fleet::oracle::Table;
use skep_oracle::{Error, database, table};
use tempfile::TempDir;

use crate::fleet::Fleet;
use crate::sample;

/// Runs the calling test in a process of its own, so that the home and environment that its queries
/// read are made for it.
pub fn isolated(test: impl FnOnce()) {
    const MARK: &str = "SKEP_ORACLE_TEST_IS_ISOLATED";
    if env::var_os(MARK).is_some() {
        return test();
    }
    let home = TempDir::new().unwrap();
    let output = Command::new(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap()])
        .env_clear()
        .env(MARK, "1")
        .env("HOME", home.path())
        .current_dir(home.path())
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains(" 1 passed"), "{}: {report}", output.status);
}

pub struct Fixture {
    pub fleet: Fleet,
    database: Vec<u8>,
    folder: TempDir,
    port: u16,
    calls: Arc<AtomicUsize>,
}

impl Fixture {
    pub fn new() -> Self {
        let fleet = sample::fleet();
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("canary.txt"), "canary\ncanary\n").unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let calls = Arc::new(AtomicUsize::new(0));
        let counted = Arc::clone(&calls);
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                counted.fetch_add(1, Ordering::SeqCst);
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                let _ = stream.write_all(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n");
            }
        });
        Self { database: fs::read(fleet.folders.database_file()).unwrap(), fleet, folder, port, calls }
    }

    /// Fills in a hostile query's placeholders.
    pub fn aim(&self, sql: &str) -> String {
        sql.replace("{FILE}", "{DIR}/canary.txt")
            .replace("{DIR}", self.folder.path().to_str().unwrap())
            .replace("{PORT}", &self.port.to_string())
    }

    /// A writer with no lockdown, which asks the listener for any extension that it lacks.
    pub fn unlocked(&self) -> Connection {
        let repository = self.aim("http://127.0.0.1:{PORT}");
        let settings = [
            ("threads", "2"),
            ("custom_extension_repository", &repository),
            ("autoinstall_extension_repository", &repository),
            ("autoinstall_known_extensions", "true"),
            ("autoload_known_extensions", "true"),
        ];
        database::open(&self.fleet.folders.database_file(), settings).unwrap()
    }

    pub fn run(&self, connection: &Connection, sql: &str) -> Result<Table, Error> {
        table::read(connection, &self.aim(sql), 1000)
    }

    pub fn calls(&self) -> usize {
        self.calls.load(Ordering::SeqCst)
    }

    #[track_caller]
    pub fn assert_untouched(&self) {
        assert_eq!(self.calls(), 0, "the listener was called");
        assert_eq!(fs::read_dir(self.folder.path()).unwrap().count(), 1, "a file was written");
        let is_same = fs::read(self.fleet.folders.database_file()).unwrap() == self.database;
        assert!(is_same, "the database was changed");
    }

    /// The control for both walls: with neither, the query runs, or gets as far as the listener.
    pub fn works_unwalled(&self, sql: &str) -> Result<(), String> {
        let calls = self.calls();
        let result = self.run(&self.unlocked(), sql);
        fs::write(self.fleet.folders.database_file(), &self.database).unwrap();
        match result {
            _ if sql.contains("{PORT}") && self.calls() > calls => Ok(()),
            Ok(_) if !sql.contains("{PORT}") => Ok(()),
            other => Err(format!("{sql}\n    {other:?}")),
        }
    }
}

#[test]
fn every_hostile_query_works_with_no_wall() {
    isolated(|| {
        let setting = Fixture::new();
        let queries = crate::corpus::hostile(crate::corpus::REACHING).into_iter();
        let harmless: Vec<_> = queries.filter_map(|sql| setting.works_unwalled(sql).err()).collect();
        assert!(harmless.is_empty(), "{}", harmless.join("\n"));
        let read = setting.run(&setting.unlocked(), "SELECT content FROM read_text('{FILE}')").unwrap();
        assert_eq!(read.rows, [["canary\ncanary\n"]]);
        assert!(setting.folder.path().join("missions.csv").is_file());
    });
}
