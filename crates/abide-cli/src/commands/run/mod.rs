//! `abide run`.

mod order;
mod schema;

use std::{path::PathBuf, pin::pin, process::ExitCode, sync::Arc};

use abide::{
    Conversation, ConversationId, Document, EntryId, Error, Input, NewConversation, Settings, SettingsPatch,
    Submission, Tx,
    app::label,
    record::{SubmissionRecord, SubmissionState},
    tools::{extensions::PROCESS_TASK, schedules::Schedule},
    view::InboxItem,
};
use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;

use self::order::Order;
use super::{resumable, stopped};
use crate::{
    args::{Tuning, Workplace},
    exit::misuse,
    mentions,
    session::Session,
    setup::Setup,
    signals::{self, Stop},
    terminal::{self, Screen},
    work::{self, Changes, Follower, Lock, Ticket, Undelivered},
};

#[derive(clap::Args)]
pub(crate) struct Run {
    /// What to do, with @PATH to attach a file; or - to read that from standard input
    prompt: String,
    /// The conversation, which is created on first use [default: a new one]
    #[arg(short, long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    conversation: Option<String>,
    /// Do this at most once: the same id gives the same answer again
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    request_id: Option<String>,
    /// Print the answer as JSON that fits the JSON Schema in this file
    #[arg(long, value_name = "FILE")]
    schema: Option<PathBuf>,
    #[command(flatten)]
    tuning: Tuning,
    #[command(flatten)]
    workplace: Workplace,
    /// Print one event a line, and then the outcome
    #[arg(long)]
    pub(crate) json: bool,
    /// Abort an interrupted run of this command, and start afresh
    #[arg(long, conflicts_with = "request_id")]
    new: bool,
}

pub(super) async fn run(setup: Setup, args: Run) -> Result<ExitCode> {
    let order = Order::check(&setup, args).await?;
    let session = Session::create(setup).await?;
    let result = carry_out(&session, &order).await.map_err(resumable);
    session.close_after(result).await
}

async fn carry_out(session: &Session, order: &Order) -> Result<ExitCode> {
    let mut stop = pin!(signals::catch()?);
    session.locks.sweep()?;
    let job = tokio::select! {
        job = Job::find_or_create(session, order) => job?,
        _ = &mut stop => return Err(stopped()),
    };
    super::restored::refuse_if_held(&job.conversation).await?;
    let screen = if order.schema.is_some() { Screen::for_value(order.json) } else { Screen::new(order.json) };
    let mut follower = Follower::new(session, &job.conversation, screen).await?;
    tokio::select! {
        result = job.see_through(session, order, &mut follower) => result?,
        stop = &mut stop => match stop {
            Stop::Interrupt => follower.abort(job.input(session).await?).await?,
            Stop::Terminate => return Err(stopped()),
        },
    }
    let status = follower.conclude().await?;
    if !job.conversation.read(Schedule::of_tree).await?.is_empty() {
        terminal::note(format_args!("Reminders fire while `{}` runs.", session.setup.command(&["serve"])));
    }
    if job.conversation.read(|reader| Ok(reader.live_tasks_of_tree().any(|task| task.kind == PROCESS_TASK))).await? {
        terminal::note("The commands that the agent kept running end with this one. They last in `abide chat`.");
    }
    if let Some((ticket, _)) = &job.ticket {
        ticket.discard(session).await?;
    }
    Ok(status)
}

/// Where an order's input goes, and under which request id.
struct Job {
    conversation: Conversation,
    request_id: String,
    /// How the same command finds it again, unless the caller gave a request id.
    ticket: Option<(Ticket, Lock)>,
}

impl Job {
    async fn find_or_create(session: &Session, order: &Order) -> Result<Self> {
        if let Some(request_id) = order.request_id.clone() {
            let conversation = conversation(session, order, |_| Ok(())).await?;
            return Ok(Self { conversation, request_id, ticket: None });
        }
        let command = order.fingerprint()?;
        while let Some((ticket, lock)) = Undelivered::adopt(session, &command).await? {
            let job = Self::of(session, ticket.clone(), lock);
            let Some(why) = job.reason_to_give_up(session, order).await? else { return Ok(job) };
            if let Some(input) = job.input(session).await? {
                work::abort(&job.conversation, &input).await?;
            }
            ticket.discard(session).await?;
            terminal::note(why);
        }

        let (number, lock) = Undelivered::draw(session)?;
        let ticket_in = move |conversation| Ticket { number, command: command.clone(), conversation };
        let first = ticket_in.clone();
        let conversation = conversation(session, order, move |tx| first(tx.conversation()).file(tx)).await?;
        let ticket = ticket_in(conversation.id());
        session.harness.commit(|tx| ticket.file(tx)).await?;
        Ok(Self::of(session, ticket, lock))
    }

    /// Why an interrupted run of the same command is not resumed. A daily job must not print yesterday's answer.
    async fn reason_to_give_up(&self, session: &Session, order: &Order) -> Result<Option<String>> {
        if order.afresh {
            return Ok(Some("An interrupted run of this command was given up.".into()));
        }
        let Some(input) = self.stored().await? else { return Ok(None) };
        let Some(age) = work::stale_outcome(&self.conversation, &input).await? else { return Ok(None) };
        let show = session.setup.command(&["show", &label(&*self.conversation.record().await?)]);
        Ok(Some(format!(
            "An earlier run of this command has an outcome that is {age} old and was never printed; `{show}` has it. \
             This is a new run."
        )))
    }

    fn of(session: &Session, ticket: Ticket, lock: Lock) -> Self {
        let conversation = session.harness.conversation_by_id(ticket.conversation);
        Self { conversation, request_id: ticket.request_id(), ticket: Some((ticket, lock)) }
    }

    async fn stored(&self) -> Result<Option<Arc<SubmissionRecord>>> {
        Ok(self.conversation.read(|reader| Ok(reader.submission_by_request(&self.request_id)?.cloned())).await?)
    }

    async fn input(&self, session: &Session) -> Result<Option<Submission>> {
        Ok(self.stored().await?.map(|record| session.harness.submission(record.id)))
    }

    async fn see_through(&self, session: &Session, order: &Order, follower: &mut Follower) -> Result<()> {
        let input = order.attached.input().request_id(&self.request_id);
        let input = order.schema.iter().cloned().fold(input, Input::schema);
        let caller = std::env::var("TRACEPARENT").ok().and_then(|parent| parent.parse().ok());
        let input = caller.into_iter().fold(input, Input::trace_parent);
        let settings = self.conversation.settings().await?;
        let Some(stored) = self.stored().await? else {
            let changes = order.changes.suited_to(&self.conversation, &order.directory).await?;
            Self::check(session, &settings, &changes)?;
            session.setup.reach(&self.conversation, &changes.applied_to(&settings)?).await?;
            if self.conversation.sharing().await?.is_some() {
                terminal::note("This conversation is shared: others can read it, and its tools are limited.");
            }
            session.warn_of_missing_tools(&changes);
            order.attached.notes.iter().for_each(terminal::note);
            let submission = self.conversation.submit(input.settings(changes.flags)).await?;
            return follower.see_through(submission, false).await;
        };

        if !stored.state.is_settled() {
            Self::check(session, &settings, &order.changes)?;
        }
        // Submitting starts the run again, so the flags come first. Those of a command that it will refuse do not count.
        let is_under_way = matches!(stored.state, SubmissionState::Placed { .. });
        let text = match stored.state.entry() {
            Some(entry) => self.conversation.entry(entry).await?.text(),
            None => InboxItem::of(&stored)?.map(|item| item.text).unwrap_or_default(),
        };
        let is_same_prompt = text == order.prompt || mentions::typed(&text) == order.prompt;
        if let Some(entry) = stored.state.entry().filter(|_| is_under_way && is_same_prompt) {
            self.take_new_flags(&order.changes, entry).await?;
        }
        // This stores nothing, but refuses another prompt under the same id.
        let submission = match self.conversation.submit(input).await {
            // The files that it names have changed since, perhaps by this very run.
            Err(Error::RequestConflict { .. })
                if is_same_prompt && (text != order.attached.text || !order.attached.images.is_empty()) =>
            {
                session.harness.submission(stored.id)
            }
            Err(Error::RequestConflict { request_id, .. }) => {
                return Err(misuse(format_args!(
                    "the request id {request_id:?} was used for another prompt or schema; choose a new id"
                )));
            }
            submission => submission?,
        };
        let name = label(&*self.conversation.record().await?);
        terminal::note(match (&self.ticket, stored.state.is_settled()) {
            (None, true) => format!("This request has ended before, in {name}; its outcome is the stored one."),
            (None, false) => format!("Resuming this request in {name}."),
            (Some(_), _) => format!("Resuming an interrupted run in {name}; --new would start afresh."),
        });
        follower.see_through(submission, is_under_way).await
    }

    /// A request id may come again with another model, budget or tools, because the first were the trouble. A flag that
    /// is only repeated must not undo what someone has set since the run began.
    async fn take_new_flags(&self, changes: &Changes, input: EntryId) -> Result<()> {
        let at_start = self.conversation.document_as_of(Settings::doc(), input).await?.unwrap_or_default();
        let differing = SettingsPatch::between(&at_start, &changes.applied_to(&at_start)?)?.values()?;
        if differing.cwd.is_some() || differing.environment.is_some() {
            terminal::warning("The run goes on where it began; --cwd and --env cannot move it.");
        }
        let in_place = |flags| SettingsPatch::setting(&Settings { cwd: None, environment: None, ..flags });

        let old = self.conversation.settings().await?;
        let mut new = in_place(differing)?.applied_to(&old)?;
        // Even a repeated list is a limit.
        if let Some(asked) = &changes.flags.tools {
            new.tools.get_or_insert_with(|| asked.clone()).retain(|tool| asked.contains(tool));
        }
        self.conversation.patch_settings(SettingsPatch::between(&old, &new)?).await?;

        let now = self.conversation.settings().await?;
        if in_place(changes.flags.clone())?.applied_to(&now)? != *now {
            terminal::warning(
                "Settings that were changed after this run began stay, whatever its flags say. \
                 `abide continue` changes its model or budget.",
            );
        }
        Ok(())
    }

    /// Checks the settings that these changes would leave.
    fn check(session: &Session, settings: &Settings, changes: &Changes) -> Result<()> {
        let kept = settings.model.as_ref().filter(|_| changes.flags.model.is_none());
        if let Some((own, default)) =
            kept.zip(session.setup.default_model().ok()).filter(|(own, default)| *own != default)
        {
            terminal::note(format_args!("This conversation's model is {own}, not the default, {default}."));
        }
        session.check(&changes.applied_to(settings)?)
    }
}

/// The order's conversation. If it is new, `init` joins the commit that creates it.
async fn conversation(
    session: &Session,
    order: &Order,
    init: impl FnMut(&mut Tx<'_>) -> Result<(), Error> + Send + 'static,
) -> Result<Conversation> {
    let name = order.conversation.as_deref();
    if let Some(name) = name {
        if name.parse::<ConversationId>().is_ok() {
            return session.find(name).await;
        }
        if let Some(found) = session.operator.find(name).await? {
            return Ok(found);
        }
    }
    let new = match name {
        Some(name) if order.is_named_for_its_request() => NewConversation::named(name),
        name => session.operator.new_conversation(name)?,
    };
    let first = order.changes.first_settings(&session.setup, &order.directory)?;
    Ok(session.harness.find_or_create(new.configure(move |settings| settings.clone_from(&first)).init(init)).await?)
}
