//! Working out which conversations a token made while it saw all of them, and so kept no note of its own.

use std::collections::BTreeSet;

use abide_agent::{ConversationId, ConversationRecord, EntryRange, Error, Harness, Page, kind};

use super::record::Record;
use crate::wire::Role;

const PAGE: usize = 500;

/// How many entries are searched for a first input.
const OPENING: usize = 5;

/// The top-level conversations in which this token's holder spoke first. Writing to another's does not make it theirs.
pub(super) async fn begun_by(harness: &Harness, name: &str, token: &Record) -> Result<BTreeSet<ConversationId>, Error> {
    let (mut begun, mut page) = (BTreeSet::new(), Page { after: None, limit: PAGE });
    if token.role == Role::Viewer {
        return Ok(begun);
    }
    while let records = harness.conversations(page).await?
        && let Some(last) = records.last()
    {
        page.after = Some(last.id);
        for record in records.iter().filter(|record| could_be_made_by(token, record)) {
            match first_author(harness, record).await {
                Err(Error::NotFound(_)) => {}
                author => begun.extend((author?.as_deref() == Some(name)).then_some(record.id)),
            }
        }
    }
    Ok(begun)
}

/// A name with a colon may be a chat's, where anyone can go by the name of a token.
fn could_be_made_by(token: &Record, conversation: &ConversationRecord) -> bool {
    conversation.owner.is_none()
        && conversation.created_at >= token.created_at
        && !conversation.name.as_ref().is_some_and(|name| name.contains(':'))
}

async fn first_author(harness: &Harness, record: &ConversationRecord) -> Result<Option<String>, Error> {
    let own = EntryRange::ALL.after(record.fork.map(|fork| fork.at)).first(OPENING);
    let opening = harness.conversation_by_id(record.id).entries(own).await?;
    let first = opening.into_iter().find(|entry| entry.kind == kind::USER || entry.author.is_some());
    Ok(first.and_then(|entry| entry.author))
}
