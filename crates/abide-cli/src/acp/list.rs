//! The conversations that an editor can load.

use abide::app::{ConversationSummary, Cursor};
use agent_client_protocol::v1::schema::{ListSessionsRequest, ListSessionsResponse, SessionInfo};
use anyhow::Result;

use crate::{exit::misuse, session::Session};

const PAGE: usize = 50;

/// The most recently active first. Only the last page can be empty.
pub(super) async fn page(session: &Session, request: ListSessionsRequest) -> Result<ListSessionsResponse> {
    let before = request.cursor.map(|cursor| cursor.parse::<Cursor>()).transpose();
    let mut before = before.map_err(|_| misuse("the cursor must be the `nextCursor` of an earlier page"))?;
    let resolved = request.cwd.as_ref().and_then(|cwd| cwd.canonicalize().ok());
    let mut found = Vec::new();
    loop {
        let listing = session.operator.recent(before, PAGE).await?;
        for summary in listing.items {
            let Some(mut info) = describe(session, summary).await? else { continue };
            match &request.cwd {
                // The editor knows its directory by its own spelling, which may lead through a link.
                Some(cwd) if resolved.as_ref() == Some(&info.cwd) => info.cwd.clone_from(cwd),
                Some(cwd) if *cwd != info.cwd => continue,
                _ => {}
            }
            found.push(info);
        }
        before = listing.next;
        if before.is_none() || !found.is_empty() {
            return Ok(ListSessionsResponse::new(found).next_cursor(before.map(|cursor| cursor.to_string())));
        }
    }
}

/// Gives nothing for one without a directory, which the protocol requires, or one that an editor opened and never used.
async fn describe(session: &Session, summary: ConversationSummary) -> Result<Option<SessionInfo>> {
    let settings = match session.harness.conversation_by_id(summary.id).settings().await {
        Err(abide::Error::NotFound(_)) => return Ok(None),
        settings => settings?,
    };
    let is_unused = summary.title.is_empty() && summary.active_at == summary.created_at;
    let Some(cwd) = settings.cwd.as_ref().filter(|cwd| cwd.is_absolute() && !is_unused) else { return Ok(None) };
    let active_at = jiff::Timestamp::from_millisecond(summary.active_at.0).ok();
    let title = Some(summary.distinct_title).filter(|title| !title.is_empty());
    Ok(Some(SessionInfo::new(summary.id.to_string(), cwd).title(title).updated_at(active_at.map(|at| at.to_string()))))
}
