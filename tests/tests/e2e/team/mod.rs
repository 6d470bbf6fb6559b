//! One brain, and callers on other machines.

mod bounds;
mod configuration;
mod continuing;
mod decisions;
mod limits;
mod listener;
mod retrying;
mod roles;
mod second_approver;
mod signin;
mod steps;
mod tokens;

use std::process::Command;

use serde_json::Value;
use skep_tests::{Ran, World, tool};

pub use crate::dashboard::fixture::*;
pub use crate::mission::fixture::{finish, spawn};

/// Another machine, whose commands go to the site.
fn laptop(site: &Site) -> World {
    let mut laptop = World::new();
    laptop.set("SKEP_SERVER", &site.url);
    laptop
}

/// `flags` starts with the token's role.
fn laptop_of(site: &Site, flags: &str) -> World {
    let mut laptop = laptop(site);
    laptop.set("SKEP_TOKEN", site.token(flags));
    laptop
}

fn grpcurl(world: &World, token: &str) -> Command {
    let mut grpcurl = world.command(tool("grpcurl/bin/grpcurl"));
    grpcurl.args(["-H", &format!("authorization: Bearer {token}")]);
    grpcurl
}

/// The head and the body of the answer to a GET.
fn get(site: &Site, path: &str, headers: &[&str]) -> String {
    let mut curl = site.command("curl");
    curl.args(headers.iter().flat_map(|header| ["-H", header])).args(["-si", &format!("{}{path}", site.url)]);
    Ran::from(curl.output().unwrap()).exits(0).stdout
}

fn ids(missions: &Value) -> Vec<&str> {
    missions.as_array().unwrap().iter().map(|mission| text(mission, "id")).collect()
}
