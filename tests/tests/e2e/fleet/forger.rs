//! Writes whatever a test likes into a store, under a key of its own.

use std::fs;
use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use skep_fleet::bulletin::{Bulletin, Content, Intent, Intents, Listed, Manifest};
use skep_fleet::lane::MissionRow;
use skep_fleet::value::{Directive, Id};
use skep_fleet::{Identity, segment, signed};

use super::Store;

pub struct Forger {
    pub identity: Identity,
    pub folder: PathBuf,
    name: String,
}

pub fn in_hours(hours: i64) -> Timestamp {
    Timestamp::now() + SignedDuration::from_hours(hours)
}

pub fn intent(subject: &str, issued: i64, expires: i64) -> Intent {
    Intent {
        subject: subject.to_owned(),
        sequence: 1,
        issued: in_hours(issued),
        expires: in_hours(expires),
        mission: None,
    }
}

impl Forger {
    pub fn new(store: &Store, name: &str) -> Self {
        let identity = Identity::load_or_create(&tempfile::tempdir().unwrap().path().join("key")).unwrap();
        let folder = store.path().join("v1").join(identity.public_key().id());
        fs::create_dir_all(folder.join("segments")).unwrap();
        Self { identity, folder, name: name.to_owned() }
    }

    /// A segment with one mission.
    pub fn mission(&self, directive: &str, created: Timestamp) -> Vec<u8> {
        let mission = Id::new(&signed::digest(directive.as_bytes())[..8]);
        let row = MissionRow {
            mission,
            directive: Directive::from_operator(directive),
            created: Some(created),
            ..MissionRow::default()
        };
        segment::write(&self.identity, &[row.into()])
    }

    pub fn file(&self, listed: &Listed) -> PathBuf {
        self.folder.join(format!("segments/{}.skep", listed.digest))
    }

    pub fn put(&self, segment: &[u8]) -> Listed {
        let listed = Listed {
            digest: signed::digest(segment),
            bytes: segment.len() as u64,
            rows: 1,
            last: 1,
            until: in_hours(0),
        };
        fs::write(self.file(&listed), segment).unwrap();
        listed
    }

    pub fn post<T: Content>(&self, content: T, issued: Timestamp) -> PathBuf {
        let file = self.folder.join(format!("{}.skep", T::DOMAIN.tag()));
        let bulletin = Bulletin { name: self.name.clone(), number: 1, issued, content };
        fs::write(&file, bulletin.sign(&self.identity)).unwrap();
        file
    }

    /// One mission and one claim, both named for this brain. Gives the two bulletins' files.
    pub fn post_both(&self, issued: Timestamp) -> [PathBuf; 2] {
        let segments = vec![self.put(&self.mission(&self.name, in_hours(0)))];
        let intents = vec![intent(&self.name, 0, 1)];
        [
            self.post(Manifest { epoch: 1, segments, aged_out: None }, issued),
            self.post(Intents { intents }, issued),
        ]
    }
}
