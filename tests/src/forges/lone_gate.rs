//! A forge gate on its own, with an inbox that only takes notes.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use skep_core::Result;
use skep_core::caller::Caller;
use skep_core::secret::Secret;
use skep_engine::secrets;
use skep_gates::kinds::Kind;
use skep_gates::{Gate, GateResult, Inbox, Setup, Source, Trigger};

use super::server::client;

#[derive(Default)]
struct Notes {
    cursor: Option<String>,
    triggers: Vec<Trigger>,
    set_aside: BTreeSet<String>,
}

pub struct LoneGate {
    pub gate: Box<dyn Gate>,
    began: Timestamp,
    notes: Mutex<Notes>,
}

impl LoneGate {
    /// What `webhook_secret_env = 'HOOK'` gives.
    pub const HOOK: &str = "It's a Secret to Everybody";

    /// `forge` and `gate` are the keys of those tables, but for the token's and the gate's kind.
    pub async fn open(forge: &str, token: &str, repo: &str, gate: &str) -> Self {
        let forges = toml::from_str(&format!("[test]\ntoken_env = 'TOKEN'\n{forge}")).unwrap();
        let kind: Kind = toml::from_str(&format!("kind = 'forge'\n{gate}")).unwrap();
        let open_forge = || {
            let forges = secrets::forges(&forges, &[&Caller::from_iter([("TOKEN", token)])])?;
            let remote = forges.locate(repo)?;
            Ok((forges.open(&remote, client())?.unwrap(), remote))
        };
        let hook = |source: Source<'_>| (source.key, Ok(Secret::new(Self::HOOK)));
        let secrets = kind.table().secrets().into_iter().map(hook).collect();
        let setup = Setup { repo, client: client(), secrets, open_forge: &open_forge };
        let gate = kind.table().open(&setup).unwrap();
        gate.check().await.unwrap();
        let began = Timestamp::from_second(Timestamp::now().as_second() + 1).unwrap();
        tokio::time::sleep(began.duration_since(Timestamp::now()).try_into().unwrap_or_default()).await;
        let lone_gate = Self { gate, began, notes: Mutex::default() };
        lone_gate.poll().await.unwrap();
        lone_gate
    }

    /// Gives the triggers that this poll added.
    pub async fn poll(&self) -> GateResult<Vec<Trigger>> {
        let before = self.triggers().len();
        self.gate.listen(self).await.map(|()| self.triggers().split_off(before))
    }

    pub fn triggers(&self) -> Vec<Trigger> {
        self.notes.lock().unwrap().triggers.clone()
    }

    pub fn aside(&self) -> Vec<String> {
        self.notes.lock().unwrap().set_aside.iter().cloned().collect()
    }
}

#[tonic::async_trait]
impl Inbox for LoneGate {
    fn began(&self) -> Timestamp {
        self.began
    }

    async fn cursor(&self) -> Result<Option<String>> {
        Ok(self.notes.lock().unwrap().cursor.clone())
    }

    async fn accept(&self, triggers: Vec<Trigger>, cursor: Option<String>) -> Result<()> {
        let mut notes = self.notes.lock().unwrap();
        notes.triggers.extend(triggers);
        notes.cursor = cursor.or(notes.cursor.take());
        Ok(())
    }

    async fn has(&self, id: &str) -> Result<bool> {
        Ok(self.triggers().iter().any(|trigger| trigger.id == id))
    }

    async fn set_aside(&self, id: &str, _why: &str) -> Result<()> {
        self.notes.lock().unwrap().set_aside.insert(id.to_owned());
        Ok(())
    }

    async fn threads(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn is_busy(&self) -> Result<bool> {
        Ok(false)
    }

    async fn rest(&self, _most: Duration) {}
}
