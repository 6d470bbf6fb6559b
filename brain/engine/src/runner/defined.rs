//! A runner that the operator defines in `config.toml`.

use std::sync::Mutex;

use skep_core::lock;

use super::command::Command;
use super::config::RunnerConfig;
use super::{Launch, Runner, Said};
use crate::model::{Api, Dialect, ModelId};
use crate::tools;

#[derive(Clone, Copy)]
pub struct Defined {
    name: &'static str,
    table: &'static RunnerConfig,
}

impl Defined {
    /// A runner lives as long as the program, so each distinct definition is kept, once.
    pub fn of(name: &str, table: &RunnerConfig) -> &'static dyn Runner {
        static KEPT: Mutex<Vec<&Defined>> = Mutex::new(Vec::new());
        let mut kept = lock(&KEPT);
        if let Some(known) = kept.iter().copied().find(|it| it.name == name && it.table == table) {
            return known;
        }
        let new: &Self = Box::leak(Box::new(Self {
            name: name.to_owned().leak(),
            table: Box::leak(table.clone().into()),
        }));
        kept.push(new);
        new
    }

    fn with(program: &[String], words: &[String], model: Option<(&ModelId, Dialect)>) -> Launch {
        let name = model.map_or("", |(model, _)| model.name.as_str());
        let filled =
            words.iter().map(|word| word.replace("{tools}", &tools::jail_url()).replace("{model}", name));
        Command.launch(&program.iter().cloned().chain(filled).collect::<Vec<_>>(), model)
    }
}

impl Runner for Defined {
    fn name(&self) -> &'static str {
        self.name
    }

    fn program(&self) -> Option<&'static str> {
        self.table.command.first().map(String::as_str)
    }

    fn install(&self) -> &'static str {
        "install it, or correct its command under [runners] in config.toml"
    }

    fn apis(&self) -> &'static [Api] {
        if self.table.apis.is_empty() { &Api::ALL } else { &self.table.apis }
    }

    fn launch(&self, program: &[String], model: Option<(&ModelId, Dialect)>) -> Launch {
        Self::with(program, self.table.command.get(1..).unwrap_or_default(), model)
    }

    fn interface(
        &self,
        program: &[String],
        model: Option<(&ModelId, Dialect)>,
        prompt: Option<&str>,
    ) -> Option<Launch> {
        let launch = Self::with(program, self.table.interactive.get(1..)?, model);
        Some(launch.env(prompt.map(|prompt| ("SKEP_PROMPT", prompt))))
    }

    fn read(&self, line: &[u8]) -> Option<Said> {
        let line = skep_core::untrusted::Untrusted::from_bytes(line);
        (!line.raw().trim().is_empty()).then_some(Said::Text(line))
    }

    fn reports_outcome(&self) -> bool {
        false
    }
}
