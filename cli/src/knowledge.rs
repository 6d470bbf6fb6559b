//! `skep knowledge`: lists, searches, vets and removes entries.

mod add;

use bytesize::ByteSize;
use skep_core::home::Home;
use skep_core::terminal::{inert_line, revealed};
use skep_core::{Error, Result};
use skep_proto::v1::{self, AddEntryRequest, EntryRequest, KnowledgeEntry};
use tokio_stream::StreamExt;

use crate::arguments::Knowledge;
use crate::connect::{self, Remote};
use crate::grid::{Cell, grid};
use crate::output::Output;
use crate::report::local_time;
use crate::{order, quote};

pub async fn dispatch(home: &Home, command: Knowledge, output: Output) -> Result<u8> {
    let environment = Some(order::environment(home, &[])?);
    let mut brain = connect::knowledge(home).await?;
    match command {
        Knowledge::Add { sources, repo, allow } => {
            add::all(
                &mut brain,
                &sources,
                &AddEntryRequest { repo, allow, environment, ..Default::default() },
                output,
            )
            .await
        }
        Knowledge::Ls { seen, unvetted } => {
            let listed =
                brain.list_entries(v1::ListEntriesRequest { repo: seen.repo, unvetted, environment }).await;
            let entries: Vec<_> = listed.remote()?.into_inner().collect::<Result<_, _>>().await.remote()?;
            output.result(&entries, || listing(&entries))
        }
        Knowledge::Search { words, seen, limit } => {
            let request = v1::SearchEntriesRequest {
                query: words.join(" "),
                repo: seen.repo,
                limit: Some(limit),
                environment,
            };
            let entries = brain.search_entries(request).await.remote()?.into_inner().entries;
            output.result(&entries, || found(&entries))
        }
        Knowledge::Show(id) => {
            let entry = brain.show_entry(EntryRequest { id: id.id }).await.remote()?.into_inner();
            output.result(&entry, || whole(&entry))
        }
        Knowledge::Vet { id, sha256 } => {
            let seen = brain.show_entry(EntryRequest { id: id.id }).await.remote()?.into_inner();
            if sha256.is_some_and(|given| !given.trim().eq_ignore_ascii_case(&seen.sha256)) {
                return Err(Error::failed(format!(
                    "the text of {} has another digest: {}",
                    seen.id, seen.sha256
                )));
            }
            output.confirm(&whole(&seen), "Let this text instruct agents?")?;
            let vetted = brain.vet_entry(v1::VetEntryRequest { id: seen.id, sha256: seen.sha256 }).await;
            let entry = KnowledgeEntry { text: seen.text, ..vetted.remote()?.into_inner() };
            output.result(&entry, || format!("vetted {}\n", entry.id))
        }
        Knowledge::Rm(id) => {
            let removed = brain.remove_entry(EntryRequest { id: id.id }).await.remote()?.into_inner();
            output.result(&removed, || match &removed.missions[..] {
                [] => format!("removed {}, which no mission read\n", removed.id),
                readers => {
                    format!("removed {}, which these missions read:\n{}\n", removed.id, readers.join("\n"))
                }
            })
        }
    }
}

fn listing(entries: &[KnowledgeEntry]) -> String {
    if entries.is_empty() {
        return "No entries. Add one with: skep knowledge add FILE\n".to_owned();
    }
    let row = |entry: &KnowledgeEntry| {
        let scope = entry.scope.rsplit('/').next().unwrap_or_default();
        let title = inert_line(&entry.title, 50);
        [&entry.id, &entry.tier, &entry.kind, scope, &entry.author, &title, &entry.source]
            .map(Cell::text)
            .into()
    };
    grid(&["ID", "TIER", "KIND", "SCOPE", "AUTHOR", "TITLE", "SOURCE"], entries.iter().map(row))
}

fn found(entries: &[KnowledgeEntry]) -> String {
    let one = |entry: &KnowledgeEntry| {
        let heading =
            format!("{}  {} {}  {}", entry.id, entry.tier, entry.kind, inert_line(&entry.source, 200));
        format!("{heading}\n{}", quote::exact(entry.passage()))
    };
    if entries.is_empty() {
        "Nothing was found.\n".to_owned()
    } else {
        entries.iter().map(one).collect::<Vec<_>>().join("\n")
    }
}

/// The facts come last, where a long text can't push them off the screen.
fn whole(entry: &KnowledgeEntry) -> String {
    let hidden = revealed(entry.text()).matches("\\u{").count() - entry.text().matches("\\u{").count();
    let tier = entry.vetted_by.as_ref().map_or_else(|| entry.tier.clone(), |by| format!("vetted by {by}"));
    let facts = [
        format!(
            "{} {}: {tier}, {} in {} lines",
            entry.kind,
            entry.id,
            ByteSize(entry.bytes),
            entry.text().lines().count()
        ),
        format!("source: {}", revealed(&entry.source)),
        format!("author: {}, {}", entry.author, local_time(&entry.added)),
        format!("scope: {}", entry.scope),
        format!("sha256: {}", entry.sha256),
    ];
    let warning = (hidden > 0).then(|| format!("hidden characters: {hidden}, shown above as \\u{{…}}"));
    let facts: String = facts.into_iter().chain(warning).map(|line| inert_line(line, 500) + "\n").collect();
    format!("{}\n{facts}", quote::exact(entry.text()))
}
