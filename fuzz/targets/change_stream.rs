//! A bee's change stream is refused, or makes a tree of safe paths and of nothing that it didn't send.

#![no_main]

use std::collections::BTreeSet;

use git2::{Oid, Repository, Signature};
use libfuzzer_sys::arbitrary::{self, Arbitrary};
use libfuzzer_sys::fuzz_target;
use skep_core::limits::Limits;
use skep_git::intake::{Intake, Parser, Rounds, Step};
use skep_git::{Source, Store};
use skep_proto::v1::change::Part;
use skep_proto::v1::{Acknowledged, Entry};
use tempfile::TempDir;

const MODES: [u32; 3] = [0o100_644, 0o100_755, 0o120_000];
const FOLDER: i32 = 0o040_000;
/// Paths made of these collide with each other and with the base commit's.
const NAMES: [&str; 8] = ["file", "folder", "link", "module", ".gitattributes", ".gitmodules", ".git", "new"];
/// Other systems take some joinings of these for `.git` or `.gitmodules`.
const PIECES: [&str; 14] = [
    "",
    "a",
    ".",
    " ",
    ":",
    "\\",
    "\u{200c}",
    ".git",
    ".GIT",
    "git~1",
    "modules",
    "gitmod~1",
    "gi7eba~1",
    "attributes",
];
const CONTENTS: [&str; 6] =
    ["a\r\nb\r\n", "$Id: 1 $\n", "* text=auto\n", "* text ident eol=crlf\n", "* -text filter=x\n", "../x"];

#[derive(Arbitrary, Debug)]
enum Text<'a> {
    Usual(u8),
    Joined([u8; 3]),
    Raw(&'a [u8]),
}

#[derive(Arbitrary, Debug)]
enum Move<'a> {
    /// A file whose size is announced truly.
    File {
        path: Vec<Text<'a>>,
        mode: u8,
        content: Text<'a>,
    },
    Delete(Vec<Text<'a>>),
    Put {
        path: &'a [u8],
        mode: u32,
        size: u64,
    },
    Data(&'a [u8]),
}

impl Text<'_> {
    fn bytes(&self, usual: &[&str]) -> Vec<u8> {
        match self {
            Self::Usual(number) => usual[usize::from(*number) % usual.len()].into(),
            Self::Joined(numbers) => {
                numbers.map(|number| PIECES[usize::from(number) % PIECES.len()]).concat().into()
            }
            Self::Raw(bytes) => bytes.to_vec(),
        }
    }
}

impl Move<'_> {
    fn parts(&self) -> Vec<Part> {
        let join = |path: &[Text]| path.iter().map(|name| name.bytes(&NAMES)).collect::<Vec<_>>().join(&b'/');
        let put = |path: Vec<u8>, mode, size| Part::Put(Entry { path: path.into(), mode, size });
        let data = |bytes: &[u8]| Part::Data(bytes.to_vec().into());
        match self {
            Self::File { path, mode, content } => {
                let mode = MODES[usize::from(*mode) % MODES.len()];
                let content = content.bytes(&CONTENTS);
                let start = put(join(path), mode, content.len() as u64);
                [start].into_iter().chain(content.chunks(7).map(data)).collect()
            }
            Self::Delete(path) => vec![Part::Delete(join(path).into())],
            Self::Put { path, mode, size } => vec![put(path.to_vec(), *mode, *size)],
            Self::Data(bytes) => vec![data(bytes)],
        }
    }
}

/// A mission's store, whose base commit holds one entry of each kind.
struct Fixture {
    store: Store,
    /// The same objects, to read without Skep's code.
    objects: Repository,
    base: String,
    _folder: TempDir,
}

impl Fixture {
    fn new() -> Result<Self, Box<dyn std::error::Error>> {
        let folder = tempfile::tempdir()?;
        let [source, path, cache] = ["source", "store", "cache"].map(|name| folder.path().join(name));
        let repo = Repository::init(&source)?;
        let mut tree = repo.treebuilder(None)?;
        let blob = repo.blob(b"file")?;
        tree.insert("file", blob, 0o100_644)?;
        tree.insert("folder", tree.write()?, FOLDER)?;
        tree.insert("link", blob, 0o120_000)?;
        tree.insert("module", "1".repeat(40).parse()?, 0o160_000)?;
        let who = Signature::now("Fuzz", "fuzz@example.com")?;
        let tree = repo.find_tree(tree.write()?)?;
        let base = repo.commit(Some("HEAD"), &who, &who, "Start", &tree, &[])?.to_string();
        Store::create(&path, &Source::open(&source)?, &base, &cache)?;
        // Waiting for the disk would take most of the time.
        Repository::open(&path)?.config()?.set_bool("core.fsyncObjectFiles", false)?;
        Ok(Self { store: Store::open(&path)?, objects: Repository::open(&path)?, base, _folder: folder })
    }

    fn paths(&self, tree: Oid, prefix: &[u8]) -> BTreeSet<Vec<u8>> {
        let mut paths = BTreeSet::new();
        let mut names = BTreeSet::new();
        for entry in &self.objects.find_tree(tree).unwrap() {
            let path = [prefix, entry.name_bytes()].concat();
            assert!(names.insert(path.clone()), "a name occurs twice");
            match entry.filemode() {
                FOLDER => paths.extend(self.paths(entry.id(), &[&path[..], b"/"].concat())),
                _ => paths.extend([path]),
            }
        }
        paths
    }

    fn take_in(&self, limits: Limits, parts: Vec<Part>, mut known: BTreeSet<Vec<u8>>) {
        match self
            .store
            .take_in(&mut Rounds::new(self.base.clone(), limits), parts)
            .expect("a refusal, and not an error")
        {
            Intake::Whole(edited) => {
                known.extend(self.paths(self.store.tree_of(&self.base).unwrap(), b""));
                assert!(self.paths(edited.tree, b"").is_subset(&known));
            }
            Intake::Refused(why) => assert!(!why.contains(char::is_control), "{why:?}"),
            Intake::Cut | Intake::Unchanged => panic!("a stream with an end was taken as cut"),
        }
    }
}

thread_local! {
    static FIXTURE: Fixture = Fixture::new().unwrap();
    /// The defaults ask the system for its size, which is slow.
    static LIMITS: Limits = Limits::default();
}

/// The paths that the stream writes, if the parser accepts all of it.
fn parse(limits: Limits, parts: &[Part]) -> Option<BTreeSet<Vec<u8>>> {
    let mut parser = Parser::new(limits);
    let mut written = BTreeSet::new();
    let mut bytes = 0;
    for part in parts {
        let Some(Step::Put { path, mode, content }) = parser.push(part.clone()).ok()? else { continue };
        let unsafe_name = |name: &[u8]| {
            [&b""[..], b".", b"..", b".git"].contains(&&name.to_ascii_lowercase()[..]) || name.contains(&0)
        };
        assert!(!path.names().any(unsafe_name) && MODES.contains(&mode.cast_unsigned()), "{path}");
        let mut on_windows = path.bytes().split(|byte| b"/\\".contains(byte));
        assert!(!on_windows.any(|name| name.eq_ignore_ascii_case(b".git")), "{path}");
        bytes += content.len() as u64;
        written.insert(path.bytes().to_vec());
        assert!(content.len() as u64 <= limits.changed_file.0 && bytes <= limits.changed_total.0);
        assert!(written.len() as u64 <= limits.changed_files);
    }
    Some(written)
}

fuzz_target!(|moves: Vec<Move>| {
    let mut limits = LIMITS.with(|limits| *limits);
    limits.changed_files = 12;
    limits.changed_file.0 = 200;
    limits.changed_total.0 = 500;
    let parts: Vec<Part> = moves.iter().flat_map(Move::parts).chain([Part::End(Acknowledged {})]).collect();
    if let Some(written) = parse(limits, &parts) {
        FIXTURE.with(|fixture| fixture.take_in(limits, parts, written));
    }
});
