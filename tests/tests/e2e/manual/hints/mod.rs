//! Every hint that names a command or a flag is followed here, as a person would follow it.
//!
//! A test provokes the message, finds the hint in it with [`Printed::hint`], and runs the command that was
//! printed. `coverage` fails for a hint in the source that no test asks for.

mod coverage;
mod going_on;
mod jails;
mod kept;
mod missions;
mod models;
mod records;
mod repositories;
mod sessions;

use regex::Regex;
use serde_json::Value;
use skep_tests::{Ran, World};

pub use crate::mission::fixture::{assert_holds, shell, text};

/// A command in backticks, or else one that starts the hint or follows a colon, and ends it.
const COMMAND: &str = r"`((?:skep|git) [^`]+)`|(?:^|: |next: )((?:skep|git) [^`\n]+)$";
const FLAG: &str = r"(?:^|[\s(`])(--[a-z][a-z-]*)";

/// A hint as it was printed.
#[derive(Clone)]
pub struct Hint {
    pub words: String,
    commands: Vec<String>,
    flags: Vec<String>,
}

impl Hint {
    /// The hint's flag of that place, from 0.
    #[track_caller]
    pub fn flag(&self, place: usize) -> &str {
        self.flags.get(place).unwrap_or_else(|| panic!("too few flags in {:?}", self.words))
    }

    /// The same hint, with its command of that place first.
    pub fn nth(&self, place: usize) -> Self {
        Self { commands: self.commands[place..].to_vec(), ..self.clone() }
    }

    /// Puts a value where the hint has a placeholder such as `NAME`.
    #[track_caller]
    pub fn fill(&self, placeholder: &str, value: &str) -> Self {
        assert_holds(self.command(), placeholder);
        Self { commands: vec![self.command().replacen(placeholder, value, 1)], ..self.clone() }
    }

    #[track_caller]
    pub fn command(&self) -> &str {
        self.commands.first().unwrap_or_else(|| panic!("no command in {:?}", self.words))
    }

    /// The command's words after `skep`, for one that has no quotes.
    pub fn arguments(&self) -> Vec<&str> {
        self.command().split(' ').skip(1).collect()
    }

    /// Pastes the command into a shell.
    #[track_caller]
    pub fn run(&self, world: &World) -> Ran {
        shell(world, self.command())
    }

    /// For a hint that names a command, and leaves its arguments to the person.
    #[track_caller]
    pub fn run_with(&self, world: &World, arguments: &str) -> Ran {
        shell(world, &format!("{} {arguments}", self.command()))
    }
}

/// What Skep has printed, in any form.
pub trait Printed {
    fn all(&self) -> String;

    /// Finds a hint by a literal piece of its source, in which `{}` stands for any placeholder.
    #[track_caller]
    fn hint(&self, source: &'static str) -> Hint {
        let pattern = source.split("{}").map(regex::escape).collect::<Vec<_>>().join(r"[^\n]+?");
        // A placeholder at the end stands for one word.
        let pattern =
            pattern.strip_suffix(r"[^\n]+?").map_or(pattern.clone(), |start| format!(r"{start}[^\s`]+"));
        let all = self.all();
        let found = Regex::new(&pattern).unwrap().find(&all);
        let words = found.unwrap_or_else(|| panic!("no {source:?} in:\n{all}")).as_str();
        let captured = |pattern: &str| -> Vec<String> {
            let groups =
                |found: regex::Captures<'_>| found.iter().flatten().last().unwrap().as_str().to_owned();
            Regex::new(pattern).unwrap().captures_iter(words).map(groups).collect()
        };
        Hint { words: words.to_owned(), commands: captured(COMMAND), flags: captured(FLAG) }
    }
}

impl Printed for str {
    fn all(&self) -> String {
        self.to_owned()
    }
}

impl Printed for Value {
    fn all(&self) -> String {
        match self {
            Self::String(words) => format!("{words}\n"),
            Self::Array(items) => items.iter().map(Self::all).collect(),
            Self::Object(fields) => fields.values().map(Self::all).collect(),
            _ => String::new(),
        }
    }
}

impl Printed for Ran {
    fn all(&self) -> String {
        let stdout =
            serde_json::from_str::<Value>(&self.stdout).map_or(self.stdout.clone(), |json| json.all());
        format!("{stdout}\n{}", self.stderr)
    }
}

/// The id of the newest mission.
pub fn newest(world: &World) -> String {
    text(&world.skep(&["ls", "--json", "--limit", "1"]).exits(0).json()[0], "id").to_owned()
}

/// A file of the newest mission's branch.
#[track_caller]
pub fn made(world: &World, path: &str) -> String {
    world.sh(&format!("git show skep/{}:{path}", newest(world)))
}
