//! Copies a brain's state, while it works, into a folder that is itself a `SKEP_HOME`.
//!
//! The ledger is copied first. A git object is written before any event names it and is never changed, so
//! the files, which are copied afterwards, hold all that the ledger's copy needs. A mirror's packs are not
//! merged while it is copied.

mod copier;

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use skep_core::chain::{EventKind, Record};
use skep_core::error::Context;
use skep_core::home::Home;
use skep_core::principal::Principal;
use skep_core::{Error, Result, blocking, surely};
use skep_engine::instance::Instance;
use skep_engine::ledger::{Snapshot, audit};
use skep_proto::v1::BackupReport;

use self::copier::Copier;
use crate::config::Config;

const FORMAT: u32 = 1;
/// Where the ledger's copy lies until all else is on disk.
const UNFINISHED: &str = "unfinished";

pub(crate) async fn back_up(
    instance: Arc<Instance>,
    config: Arc<Config>,
    principal: Principal,
    folder: PathBuf,
) -> Result<BackupReport> {
    let busy = instance.activity.begin();
    surely(async move {
        let _busy = busy;
        let _turn = instance.upkeep.lock().await;
        let state = instance.home.state.clone();
        let (folder, is_new) = blocking(move || claim(&state, &folder)).await?;
        let record = Record::new(&principal, EventKind::BackupStarted, json!({}))
            .with_text("folder", &folder.to_string_lossy());
        let recorded = instance.ledger.transact(|entry| entry.append(record)).await;
        let owned = Arc::clone(&instance);
        blocking(move || {
            recorded.and_then(|()| fill(&owned, &config, &folder)).inspect_err(|_| clear(&folder, is_new))
        })
        .await
    })
    .await
}

fn fill(instance: &Instance, config: &Config, folder: &Path) -> Result<BackupReport> {
    let step = format!("write {}", folder.display());
    let state = &instance.home.state;
    let copy = Home { config: folder.join("config.toml"), state: folder.join(UNFINISHED) };
    let mut copier = Copier::default();
    copier.folder(&copy.state)?;
    Snapshot::copy(&instance.home, &copy)?;
    // With a head and no database, a copy that was cut short is refused as a damaged ledger.
    fs::copy(copy.state.join("ledger.head"), folder.join("ledger.head")).context(&step)?;
    let verdict = audit::verify_ledger(&copy, &instance.identity.public_key(), None);
    if let Some(problem) = verdict.problem {
        return Err(Error::failed(format!("the ledger's copy does not verify: {problem}"))
            .hint("see `skep audit verify`"));
    }
    copier.private_file(&instance.home.identity_file(), &folder.join("identity.key"))?;
    let left_out = copy_configuration(instance, config, &mut copier, &copy.config)?;

    let (missions, mirrors) = holdings(&Snapshot::take(&copy)?).context("read the ledger's copy")?;
    for (parent, names) in [("missions", &missions), ("remotes", &mirrors)] {
        copier.folder(&folder.join(parent))?;
        names.iter().try_for_each(|name| {
            let from = state.join(parent).join(name);
            let _held = skep_git::keep_packs(&from).context(&step)?;
            copier.tree(&from, &folder.join(parent).join(name))
        })?;
    }
    let report = BackupReport {
        folder: folder.display().to_string(),
        events: verdict.events,
        head: verdict.head,
        missions: missions.len() as u64,
        bytes: copier.bytes + copy.state.join("ledger.db").metadata().context(&step)?.len(),
        left_out,
    };
    let time = format!("{:.3}", jiff::Timestamp::now());
    let skep = env!("CARGO_PKG_VERSION");
    let label =
        json!({ "v": FORMAT, "skep": skep, "time": time, "events": report.events, "head": report.head });
    let finish = || {
        let whole = File::open(folder)?;
        rustix::fs::syncfs(&whole)?;
        fs::rename(copy.state.join("ledger.db"), folder.join("ledger.db"))?;
        fs::remove_dir_all(&copy.state)?;
        copier::create(&folder.join("backup.json"), format!("{label}\n").as_bytes(), copier::PRIVATE)?
            .sync_all()?;
        whole.sync_all()
    };
    finish().context(&step).map(|()| report)
}

/// Roles' prompts and gates' mission files go along if they lie beneath the configuration. Gives the files
/// that it names besides.
fn copy_configuration(
    instance: &Instance,
    config: &Config,
    copier: &mut Copier,
    to: &Path,
) -> Result<Vec<String>> {
    if instance.home.config.exists() {
        copier.private_file(&instance.home.config, to)?;
    }
    let here = instance.home.config.with_file_name("");
    let mut left_out = config.declared_secrets.files().to_vec();
    let others = config.fleet.access_key_file.iter().chain(&config.server.cert_file);
    left_out.extend(others.chain(&config.egress.ca_files).cloned());
    let prompts = config.roles.0.values().filter_map(|role| role.prompt.clone());
    let missions = config.gates.iter().filter_map(|gate| gate.mission.clone());
    for file in &prompts.chain(missions).collect::<BTreeSet<_>>() {
        match file
            .strip_prefix(&here)
            .ok()
            .filter(|inner| inner.iter().all(|part| part != "..") && file.is_file())
        {
            Some(inner) => {
                let to = to.with_file_name("").join(inner);
                copier.folder(&to.with_file_name("")).and_then(|()| copier.private_file(file, &to))?;
            }
            None => left_out.push(file.clone()),
        }
    }
    Ok(left_out.iter().map(|path| path.display().to_string()).collect())
}

/// The missions' ids, and the names of the mirrors that their branches go to.
fn holdings(ledger: &Snapshot) -> rusqlite::Result<(Vec<String>, Vec<String>)> {
    let column =
        |sql| ledger.db().prepare(sql)?.query_map([], |row| row.get(0))?.collect::<Result<Vec<String>, _>>();
    let mirrors = column(
        "SELECT DISTINCT state ->> '$.plan.repo' FROM missions
         WHERE iif(json_valid(state), state ->> '$.plan.url' NOT NULL AND state ->> '$.plan.pull' IS NULL, false)",
    )?;
    let names: BTreeSet<_> = mirrors.iter().filter_map(|path| path.rsplit('/').next()).collect();
    Ok((column("SELECT id FROM missions")?, names.into_iter().map(str::to_owned).collect()))
}

/// Makes sure that the folder is empty, this user's, and shut. Gives its real path, and whether it is new.
fn claim(state: &Path, folder: &Path) -> Result<(PathBuf, bool)> {
    let refuse = |why: &str| {
        Error::usage(format!("can't back up to {}: {why}", folder.display())).hint(
            "name a new or empty folder of the brain's user, outside its state, in a folder that exists",
        )
    };
    if !folder.is_absolute() {
        return Err(refuse("the path is not absolute"));
    }
    let is_new = match fs::DirBuilder::new().mode(0o700).create(folder) {
        Err(cause) if cause.kind() != ErrorKind::AlreadyExists => return Err(refuse(&cause.to_string())),
        made => made.is_ok(),
    };
    let inspect = || Ok((folder.canonicalize()?, folder.metadata()?, fs::read_dir(folder)?.next().is_none()));
    let (real, meta, is_empty) = inspect().map_err(|cause: std::io::Error| refuse(&cause.to_string()))?;
    let rules = [
        (!real.starts_with(state), "it is inside the state folder"),
        (meta.uid() == rustix::process::geteuid().as_raw(), "it belongs to another user"),
        (is_empty, "it is not empty"),
    ];
    if let Some((_, why)) = rules.iter().find(|(holds, _)| !holds) {
        let _ = is_new.then(|| fs::remove_dir(&real));
        return Err(refuse(why));
    }
    fs::set_permissions(&real, Permissions::from_mode(0o700)).map_err(|cause| refuse(&cause.to_string()))?;
    // Some file systems accept a mode and keep their own.
    if real.metadata().is_ok_and(|meta| meta.mode() & 0o077 == 0) {
        Ok((real, is_new))
    } else {
        Err(refuse("its file system can't shut it to others"))
    }
}

/// Leaves the folder as it was found. The error that led here is the one to report.
fn clear(folder: &Path, is_new: bool) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
    }
    let _ = is_new.then(|| fs::remove_dir(folder));
}
