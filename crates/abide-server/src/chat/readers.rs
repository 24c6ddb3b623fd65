//! Telling a page that was stopped from one that is being reloaded.
//!
//! Both only close their connection. So a run goes on for a while after its last reader, and ends unless one comes back.

use std::collections::{BTreeMap, VecDeque, btree_map};

use abide_harness::{EntryRange, SubmissionId, SubmissionRecord, Timestamp};
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;

use super::Chat;
use crate::http::{App, Result};

/// How many answers are remembered as read. One that is forgotten is only sent again.
const MOST_READ: usize = 10_000;

/// Who reads which answer on this server.
pub(crate) struct Readers {
    started_at: Timestamp,
    counts: Mutex<BTreeMap<SubmissionId, usize>>,
    read_to_the_end: Mutex<VecDeque<SubmissionId>>,
}

impl Readers {
    pub(crate) fn new(started_at: Timestamp) -> Self {
        Self { started_at, counts: Mutex::default(), read_to_the_end: Mutex::default() }
    }

    fn has_any(&self, input: SubmissionId) -> bool {
        self.counts.lock().contains_key(&input)
    }

    /// Whether a page may lack a part of this input's answer. The answer may have ended while the page was away.
    pub(crate) async fn may_have_missed(&self, chat: &Chat, input: &SubmissionRecord) -> Result<bool> {
        if !input.state.is_settled() {
            return Ok(true);
        }
        // Sending the answer again would take a late approval off the page.
        if !chat.conversation.approvals().await?.is_empty() {
            return Ok(false);
        }
        let newest = chat.conversation.entries(EntryRange::ALL.last(1)).await?.pop();
        let is_recent = input.state.entry().is_some() && newest.is_some_and(|newest| newest.at >= self.started_at);
        Ok(is_recent && !self.read_to_the_end.lock().contains(&input.id))
    }

    /// Stops the caller's run that nobody reads, since their page has gone on to something else.
    pub(crate) async fn stop_deserted(&self, chat: &Chat, author: &str, unless: Option<SubmissionId>) -> Result<()> {
        let Some(input) = chat.input_under_way().await? else { return Ok(()) };
        let is_theirs = input.author.as_deref() == Some(author) && Some(input.id) != unless;
        if !is_theirs || self.has_any(input.id) {
            return Ok(());
        }
        let Some(terms) = chat.terms_of(&input).await?.filter(|terms| !terms.keep_running) else { return Ok(()) };
        // What waits for someone else is not theirs to drop by writing again.
        let approvals = chat.conversation.approvals().await?;
        if approvals.iter().all(|approval| terms.lets_decide(&chat.caller, approval)) {
            chat.stop(input.id).await?;
        }
        Ok(())
    }
}

/// One reader of one answer.
pub(super) struct Reader {
    app: App,
    chat: Chat,
    input: SubmissionId,
    /// Whether the run is to end if this reader leaves, and no other comes.
    pub(super) holds_run: bool,
    _seat: OwnedSemaphorePermit,
}

impl Reader {
    pub(super) fn join(app: &App, chat: &Chat, input: SubmissionId, seat: OwnedSemaphorePermit) -> Self {
        *app.readers.counts.lock().entry(input).or_default() += 1;
        Self { app: app.clone(), chat: chat.clone(), input, holds_run: false, _seat: seat }
    }

    /// Lets the run go on, since it is not the page that ends this stream.
    pub(super) fn let_go(&mut self) {
        self.holds_run = false;
    }

    pub(super) fn reached_the_end(&self) {
        let mut read = self.app.readers.read_to_the_end.lock();
        if read.len() == MOST_READ {
            read.pop_front();
        }
        read.push_back(self.input);
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        if let btree_map::Entry::Occupied(mut count) = self.app.readers.counts.lock().entry(self.input) {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
        let Some(runtime) = tokio::runtime::Handle::try_current().ok().filter(|_| self.holds_run) else { return };
        let (app, chat, input) = (self.app.clone(), self.chat.clone(), self.input);
        runtime.spawn(async move {
            let grace = tokio::time::sleep(app.options.limits.chat_grace);
            if app.stopping.run_until_cancelled(grace).await.is_some()
                && let Err(refusal) = stop_unless_read(&app, &chat, input).await
                && !refusal.is_not_found()
            {
                tracing::warn!(conversation = %chat.conversation.id(), "a stopped page's run goes on: {refusal:?}");
            }
        });
    }
}

async fn stop_unless_read(app: &App, chat: &Chat, input: SubmissionId) -> Result<()> {
    if app.readers.has_any(input) || chat.was_resumed_since().await? {
        return Ok(());
    }
    // Nobody keeps a page open until a person has answered.
    let conversation = &chat.conversation;
    if conversation.approvals().await?.is_empty() && conversation.questions().await?.is_empty() {
        chat.stop(input).await?;
    }
    Ok(())
}
