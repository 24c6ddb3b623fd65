//! Following one input's run, as one assistant's message.

use std::io;

use abide_harness::{
    Approval, CallState, CallView, ConversationWatch, Decision, Entry, EntryId, EntryRange, Error, Failure, Reply,
    Status, SubmissionId, SubmissionRecord, SubmissionState, View, Watch,
};
use axum::{
    body::{Body, Bytes},
    http::header,
    response::{IntoResponse, Response},
};
use futures_util::{FutureExt, stream};
use serde_json::json;
use tokio::sync::OwnedSemaphorePermit;

use super::{
    Chat, Terms,
    chunks::Chunks,
    message::{Decided, answer_id, starts_run},
    readers::Reader,
};
use crate::{
    http::{App, Refusal, Result},
    watch::KEEP_ALIVE,
};

/// How many entries are read at once.
const PAGE: usize = 200;

pub(crate) struct Answer {
    app: App,
    chat: Chat,
    input: SubmissionId,
    reader: Reader,
    watch: ConversationWatch,
    chunks: Chunks,
    /// What came with the input, and the last entry that has been told. Both are known once the input is placed.
    progress: Option<(Terms, EntryId)>,
    /// The replies up to this one are on the page already.
    known_through: u64,
    /// The latest attempt, if that failed. It stays on the page only if no other follows.
    failed: Option<Reply>,
    is_cut: bool,
    has_ended: bool,
}

impl Answer {
    /// The whole answer to an input, from its start.
    pub(crate) fn to(app: &App, chat: Chat, input: &SubmissionRecord, seat: OwnedSemaphorePermit) -> Self {
        let chunks = Chunks::new(chat.is_shared);
        let mut answer = Self {
            reader: Reader::join(app, &chat, input.id, seat),
            watch: chat.conversation.watch(),
            app: app.clone(),
            chat,
            input: input.id,
            chunks,
            progress: None,
            known_through: 0,
            failed: None,
            is_cut: false,
            has_ended: false,
        };
        let message = abide_app::request_id_as_given(input.request_id.as_deref().unwrap_or_default());
        answer.chunks.send(&json!({ "type": "start", "messageId": answer_id(message) }));
        answer
    }

    /// Has the run end if the page leaves, even before its input is placed.
    pub(crate) fn held_by_page(mut self, is_held: bool) -> Self {
        self.reader.holds_run = is_held;
        self
    }

    /// Makes a page's decisions, and goes on after the parts that it has. A stream breaks off only at calls, so the last
    /// reply that it has is the last of whose calls it knows. The terms that came with the input must allow each
    /// decision, and so must those that it is `sent_with`.
    pub(crate) async fn go_on(
        mut self,
        parts: &[serde_json::Value],
        decided: Vec<Decided>,
        sent_with: &Terms,
    ) -> Result<Self> {
        self.chunks = Chunks::new(self.chat.is_shared).after(parts);
        self.chunks.send(&json!({ "type": "start" }));
        let record = self.record().await?;
        let terms = self.chat.terms_of(&record).await?;
        let (Some(terms), Some(mut last)) = (terms, record.state.entry()) else {
            return Err(Refusal::invalid("that message has no answer to go on with"));
        };
        let mut next_input = None;
        while let entries = self.chat.conversation.entries(EntryRange::ALL.after(last).first(PAGE)).await?
            && let Some(newest) = entries.last()
        {
            last = newest.id;
            next_input = next_input.or(entries.iter().find(|entry| starts_run(entry)).map(|entry| entry.id.number));
            let is_known = |entry: &&Entry| {
                entry.reply().is_some_and(|reply| reply.calls().any(|call| self.chunks.is_announced(&call.id)))
            };
            self.known_through = entries.iter().rfind(is_known).map_or(self.known_through, |entry| entry.id.number);
        }

        let waiting = self.chat.conversation.approvals().await?;
        let has_whole_answer = decided.iter().any(|it| it.late_for().is_some());
        for Decided { approval, part, decision } in decided {
            let is_apart = part == approval || has_whole_answer;
            let mut outcome = Err("It no longer waited for approval.".to_owned());
            if let Some(approval) = waiting.iter().find(|waiting| waiting.id.to_string() == approval) {
                let is_of_later_run =
                    record.state.is_settled() && next_input.is_some_and(|next| approval.id.number > next);
                let is_theirs = !is_of_later_run || !(terms.is_guests || sent_with.is_guests);
                if !is_theirs || ![&terms, sent_with].iter().all(|it| it.lets_decide(&self.chat.caller, approval)) {
                    return Err(Refusal::forbidden("only an operator can decide on this call"));
                }
                let decision = Decision { by: record.author.clone().unwrap_or_default(), ..decision };
                let is_allowed = decision.allow;
                match self.app.harness.decide(approval.id, decision).await {
                    Ok(_) if is_allowed => outcome = Ok("Approved.".into()),
                    Ok(_) | Err(Error::NotFound(_)) => {}
                    Err(error) => return Err(error.into()),
                }
            }
            if is_apart {
                self.chunks.end_call(&part, outcome);
            }
        }
        if has_whole_answer {
            self.end(&json!({ "type": "finish", "finishReason": "stop" }));
        }
        Ok(self)
    }

    async fn record(&self) -> Result<std::sync::Arc<SubmissionRecord>> {
        Ok(self.app.harness.submission(self.input).record().await?)
    }

    /// The next chunks, until the stream has ended.
    async fn next(&mut self) -> Result<Option<Bytes>> {
        loop {
            let ready = self.chunks.take();
            if !ready.is_empty() || self.has_ended {
                return Ok((!ready.is_empty()).then(|| ready.into()));
            }
            let Ok(update) = tokio::time::timeout(KEEP_ALIVE, self.watch.next()).await else {
                return Ok(Some(Bytes::from_static(b": keep-alive\n\n")));
            };
            update?;
            self.catch_up().await?;
        }
    }

    async fn catch_up(&mut self) -> Result<()> {
        let Some(view) = self.watch.view() else { return Ok(()) };
        let is_running = view.status.run.as_ref().is_some_and(|run| run.inputs.contains(&self.input));
        let newest = view.entries.last().map(|entry| entry.id);
        if !is_running || self.progress.is_none() {
            let record = self.record().await?;
            if let (None, Some(entry)) = (&self.progress, record.state.entry()) {
                let terms = self.chat.terms_of(&record).await?.unwrap_or_default();
                self.reader.holds_run = !terms.keep_running;
                self.progress = Some((terms, entry));
            }
            if record.state.is_settled() {
                return self.conclude(&record.state).await;
            }
        }
        if is_running {
            self.tell_entries(newest, |_| false).await?;
            if let (Some(view), Some((terms, _))) = (self.watch.view(), &self.progress) {
                let lets_decide = |approval: &Approval| terms.lets_decide(&self.chat.caller, approval);
                if tell_progress(&mut self.chunks, view, lets_decide) {
                    self.end(&json!({ "type": "finish", "finishReason": "tool-calls" }));
                }
            }
        }
        Ok(())
    }

    /// Tells the entries up to `through`, or up to one that belongs to a later run.
    async fn tell_entries(&mut self, through: Option<EntryId>, is_later: fn(&Entry) -> bool) -> Result<()> {
        while let Some((_, told)) = &mut self.progress
            && through.is_none_or(|through| told.number < through.number)
        {
            let range = through.into_iter().fold(EntryRange::ALL.after(*told), EntryRange::through);
            let entries = self.chat.conversation.entries(range.first(PAGE)).await?;
            let Some(last) = entries.last() else { break };
            *told = last.id;
            for entry in &entries {
                match entry.reply() {
                    _ if is_later(entry) => return Ok(()),
                    Some(reply) if entry.id.number <= self.known_through => self.chunks.expect_calls_of(reply),
                    Some(reply) if reply.is_sent() => {
                        self.failed = None;
                        self.is_cut = reply.stop == abide_harness::Stop::Length;
                        self.chunks.reply(reply);
                    }
                    Some(reply) => self.failed = Some(reply.clone()),
                    None => self.chunks.result(entry),
                }
            }
        }
        Ok(())
    }

    async fn conclude(&mut self, state: &SubmissionState) -> Result<()> {
        let last = match state {
            SubmissionState::Unanswered { reason, .. } => {
                self.tell_entries(None, starts_run).await?;
                if let Some(reply) = self.failed.take().filter(|reply| !reply.blocks.is_empty()) {
                    self.chunks.reply(&reply);
                }
                self.failure(reason)
            }
            _ => {
                if let SubmissionState::Done { answer: Some(answer), .. } = state {
                    self.tell_entries(Some(*answer), |_| false).await?;
                }
                json!({ "type": "finish", "finishReason": if self.is_cut { "length" } else { "stop" } })
            }
        };
        self.reader.reached_the_end();
        self.end(&last);
        Ok(())
    }

    /// A guest is told only the code, since the message may quote a provider or the settings.
    fn failure(&self, Failure { code, message, .. }: &Failure) -> serde_json::Value {
        match &self.progress {
            _ if ["aborted", "withdrawn"].contains(&&**code) => json!({ "type": "abort" }),
            Some((terms, _)) if !terms.is_guests => json!({ "type": "error", "errorText": message }),
            _ => json!({ "type": "error", "errorText": format!("There is no answer ({code}).") }),
        }
    }

    fn end(&mut self, last: &serde_json::Value) {
        self.chunks.finish(last);
        self.reader.let_go();
        self.has_ended = true;
    }
}

/// Tells what is under way, and gives whether the run now waits for the page's decisions.
fn tell_progress(chunks: &mut Chunks, view: &View, lets_decide: impl Fn(&Approval) -> bool) -> bool {
    if !view.answer.is_empty() || !view.thinking.is_empty() {
        chunks.stream(&view.thinking, &view.answer);
    }
    let Status { calls, approvals, .. } = &view.status;
    let offered = Vec::from_iter(approvals.iter().filter(|approval| lets_decide(approval)));
    let approval_of = |call: &CallView| offered.iter().copied().find(|approval| approval.id == call.task);
    let own = Vec::from_iter(calls.iter().filter(|call| call.caller.is_none()));
    for call in own.iter().filter(|call| call.state != CallState::Checking && approval_of(call).is_none()) {
        chunks.announce(&call.call.id);
    }

    let direct = Vec::from_iter(own.iter().filter_map(|call| Some((&call.call.id, approval_of(call)?))));
    let open =
        Vec::from_iter(own.iter().filter(|call| approval_of(call).is_none() && chunks.is_announced(&call.call.id)));
    let is_working = open.iter().any(|call| matches!(call.state, CallState::Checking | CallState::Running));
    if open.is_empty() {
        direct.iter().for_each(|(call, approval)| chunks.ask(call, approval));
        !direct.is_empty()
    } else if offered.len() > direct.len() || (!direct.is_empty() && !is_working) {
        chunks.ask_apart(&offered);
        true
    } else {
        false
    }
}

impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        let conversation = self.chat.conversation.id().to_string();
        let dismissed = self.chat.caller.dismissed(&self.app).boxed();
        // A stream that cannot go on breaks its connection, which is what makes a page resume.
        let chunks = stream::try_unfold((self, dismissed), |(mut answer, mut dismissed)| async move {
            let next = tokio::select! {
                next = answer.next() => next,
                why = &mut dismissed => Err(why),
            };
            match next {
                Ok(next) => Ok(next.map(|bytes| (bytes, (answer, dismissed)))),
                Err(why) => {
                    answer.reader.let_go();
                    Err(io::Error::other(format!("{why:?}")))
                }
            }
        });
        let headers = [
            (header::CONTENT_TYPE.as_str(), "text/event-stream"),
            ("x-vercel-ai-ui-message-stream", "v1"),
            ("x-accel-buffering", "no"),
            ("abide-conversation", &conversation),
        ];
        (headers, Body::from_stream(chunks)).into_response()
    }
}
