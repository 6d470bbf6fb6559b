//! Downloads LFS objects from a forge into the brain's mirror, for missions that have no checkout here.

use std::io::{Seek, Write};
use std::sync::atomic::Ordering;

use http::header::LOCATION;
use reqwest::Response;
use sha2::{Digest, Sha256};
use skep_core::error::Context;
use skep_core::{Error, Result};

use super::batch::{self, Action, Body, MAX_OBJECTS};
use super::{Objects, Pointer};
use crate::{Source, Wire};

const MAX_REDIRECTS: usize = 3;
const KEEP: &str = "keep an LFS object";

impl Source {
    /// Adds those objects that this mirror lacks and the forge has. If together they are more than the wire
    /// may receive, it adds none.
    pub fn download_lfs_objects(&self, wire: &Wire, wanted: &[&Pointer]) -> Result<()> {
        let objects = self.lfs_objects()?;
        let wanted = Vec::from_iter(wanted.iter().copied().filter(|it| objects.file(it).is_none()));
        let bytes = wanted.iter().fold(0_u64, |sum, pointer| sum.saturating_add(pointer.size));
        wire.bytes_left
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(bytes))
            .map_err(|_| Error::failed("the LFS objects are over limits.workspace"))?;
        for some in wanted.chunks(MAX_OBJECTS) {
            for (pointer, actions) in some.iter().zip(batch::ask(wire, "download", None, some)?) {
                if let Some(action) = actions.ok().and_then(|actions| actions.download) {
                    receive(wire, follow(wire, action)?, pointer, &objects)?;
                }
            }
        }
        Ok(())
    }
}

/// A forge may send a download on to its storage. That address signs in by itself, and gets no header.
fn follow(wire: &Wire, mut action: Action) -> Result<Response> {
    for _ in 0..=MAX_REDIRECTS {
        let response = action.send(wire, Body::None)?;
        if response.status().is_success() {
            return Ok(response);
        }
        let location = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
        match location.and_then(|location| response.url().join(location).ok()) {
            Some(next) if response.status().is_redirection() => {
                action = Action { href: next.into(), header: None, is_authenticated: true };
            }
            _ => return Err(batch::failed(wire, &format!("HTTP {}", response.status().as_u16()))),
        }
    }
    Err(batch::failed(wire, "a download redirects in circles"))
}

fn receive(wire: &Wire, mut response: Response, pointer: &Pointer, objects: &Objects) -> Result<()> {
    let mut file = objects.temporary_file(pointer).context(KEEP)?;
    let mut hasher = Sha256::new();
    while let Some(chunk) = wire.wait(response.chunk())? {
        hasher.update(&chunk);
        file.write_all(&chunk).context(KEEP)?;
        if file.stream_position().context(KEEP)? > pointer.size {
            break;
        }
    }
    if hex::encode(hasher.finalize()) != pointer.oid {
        return Err(batch::failed(wire, "it sent another object than was asked for"));
    }
    objects.finish(pointer, file).context(KEEP)
}
