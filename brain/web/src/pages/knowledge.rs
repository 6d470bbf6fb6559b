//! One entry of knowledge, whole, for a person to vet.

use axum::extract::{Form, Path};
use bytesize::ByteSize;
use maud::html;
use serde::Deserialize;
use skep_core::terminal::revealed;
use skep_proto::v1::{EntryRequest, VetEntryRequest};

use crate::layout::{Page, card};
use crate::problem::PageResult;
use crate::visit::Visit;
use crate::words::{exact, pill, short, when};

pub async fn page(visit: Visit, Path(id): Path<String>) -> PageResult {
    let entry = visit.knowledge().show_entry(EntryRequest { id }).await?.into_inner();
    let text = entry.text.as_deref().unwrap_or_default();
    let about =
        html! { (ByteSize(entry.bytes)) " · SHA-256 " code title=(entry.sha256) { (short(&entry.sha256)) } };
    let body = html! {
        header.heading {
            div.what {
                h1 { (exact(&entry.title)) }
                p.meta {
                    (pill(&entry.tier))
                    span { (entry.kind) " from " (exact(&entry.source)) }
                    span { "for " (entry.scope) }
                    span { (entry.author) }
                    (when(&entry.added))
                }
            }
        }
        @if revealed(text) != text {
            p.notice.wait { "This text holds characters that a model reads and a person can't see. Each is marked." }
        }
        (card("text", "The exact text", about, html! { pre.whole { "\n" (exact(text)) } }))
        div.actions {
            @if entry.tier != "vetted" && visit.may("Knowledge/VetEntry") {
                form method="post" action={ "/knowledge/" (entry.id) "/vet" } {
                    (visit.csrf())
                    input type="hidden" name="sha256" value=(entry.sha256);
                    button.primary { "Vet this text" }
                }
            }
            @if visit.may("Knowledge/VetEntry") {
                form method="post" action={ "/knowledge/" (entry.id) "/remove" } {
                    (visit.csrf())
                    button.danger { "Remove it" }
                }
            }
            span.muted { "Bees take vetted text as instructions." }
        }
    };
    Ok(Page::new("Knowledge", "/inbox", body).show(&visit).await)
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Seen {
    sha256: String,
}

pub async fn vet(visit: Visit, Path(id): Path<String>, Form(Seen { sha256 }): Form<Seen>) -> PageResult {
    let done = format!("Vetted the entry {id}");
    visit.knowledge().vet_entry(VetEntryRequest { id, sha256 }).await?;
    Ok(visit.after(done, "/inbox"))
}

pub async fn remove(visit: Visit, Path(id): Path<String>) -> PageResult {
    let done = format!("Removed the entry {id}");
    visit.knowledge().remove_entry(EntryRequest { id }).await?;
    Ok(visit.after(done, "/inbox"))
}
