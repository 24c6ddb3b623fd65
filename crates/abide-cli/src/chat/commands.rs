//! The commands that start with a slash.

use abide::models::Thinking;
use abide::{
    Decision, Entry, EntryId, kind,
    question::{Question, Response},
    view::InboxRole,
};
use anyhow::{Context, Result, anyhow, ensure};

use super::{
    app::App,
    picker::{Choice, Picker},
    transcript::Item,
    worker::Job,
};
use crate::{
    args::Tuning,
    exit::nearest,
    terminal::{approval::OPERATOR, text},
};

pub(super) struct Command {
    pub(super) name: &'static str,
    /// What may follow the name.
    pub(super) argument: &'static str,
    pub(super) purpose: &'static str,
    run: Run,
}

type Run = fn(&mut App, Option<String>) -> Result<()>;

const fn command(name: &'static str, argument: &'static str, purpose: &'static str, run: Run) -> Command {
    Command { name, argument, purpose, run }
}

pub(super) static COMMANDS: [Command; 23] = [
    command("/help", "", "List the keys and commands", help),
    command("/new", "[NAME]", "Start a conversation", |app, name| ask(app, Job::New(name))),
    command("/open", "[NAME]", "Go to another conversation", |app, name| {
        ask(app, name.map_or(Job::ListConversations, Job::Open))
    }),
    command("/rename", "NAME", "Give this conversation another name", |app, name| {
        ask(app, Job::Rename(name.context("Give the new name.")?))
    }),
    command("/archive", "", "Put it out of the list, until its next message", |app, _| ask(app, Job::Archive)),
    command("/subagents", "", "Go into a subagent", subagents),
    command("/back", "", "Return from a subagent", back),
    command("/model", "[PROVIDER/ID]", "Change the model", model),
    command("/thinking", "[LEVEL]", "Change how hard the model thinks", thinking),
    command("/compact", "[INSTRUCTIONS]", "Summarize the older part of the context", |app, instructions| {
        ask(app, Job::Compact(instructions))
    }),
    command("/fork", "[NAME]", "Go on in a copy of this conversation", fork),
    command("/rewind", "[NAME]", "Fork from an earlier answer, and undo changes to files if you wish", rewind),
    command("/diff", "[ENTRY]", "Show what the last run changed in files", |app, to| ask(app, Job::Diff(entry(to)?))),
    command("/undo", "[ENTRY]", "Take that back", |app, to| ask(app, Job::Undo(entry(to)?))),
    command("/approve", "[always]", "Let the call that waits run, or all like it in this conversation", approve),
    command("/deny", "[NOTE]", "Deny the call that waits", |app, note| {
        decide(app, Decision { note, ..Decision::deny(OPERATOR) })
    }),
    command("/answer", "[NAME=VALUE …]", "Answer the question that a tool asks", |app, values| {
        respond(app, |question| question.parse(&values.unwrap_or_default()))
    }),
    command("/decline", "", "Say no to that question", |app, _| respond(app, |_| Ok(Response::Decline))),
    command("/cancel", "", "Dismiss that question", |app, _| respond(app, |_| Ok(Response::Cancel))),
    command("/withdraw", "", "Take back the message that was queued last", withdraw),
    command("/stop", "", "Stop the run, and background subagents too", stop),
    command("/continue", "", "Continue a run that has no answer", |app, _| ask(app, Job::Continue)),
    command("/quit", "", "Leave. Unfinished work is kept", quit),
];

/// A line that starts with a path, or with a space, is a message.
pub(super) fn is_command(line: &str) -> bool {
    let name = line.strip_prefix('/').and_then(|rest| rest.split(char::is_whitespace).next());
    name.is_some_and(|name| name.chars().all(|c| c.is_ascii_alphabetic()))
}

pub(super) fn starting_with(start: &str) -> impl Iterator<Item = &'static Command> {
    COMMANDS.iter().filter(move |command| !start.is_empty() && command.name.starts_with(start))
}

pub(super) fn run(app: &mut App, line: &str) -> Result<()> {
    let (name, argument) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    let command = COMMANDS.iter().find(|command| command.name == name).with_context(|| {
        let nearest = nearest(name, COMMANDS.iter().map(|command| command.name)).unwrap_or_default();
        format!("There is no command {name}; the nearest is {nearest}. To send it as a message, start with a space.")
    })?;
    let argument = Some(argument.trim().to_owned()).filter(|argument| !argument.is_empty());
    ensure!(argument.is_none() || !command.argument.is_empty(), "Nothing may follow {name}.");
    (command.run)(app, argument)
}

fn ask(app: &mut App, job: Job) -> Result<()> {
    app.ask(job);
    Ok(())
}

fn help(app: &mut App, _: Option<String>) -> Result<()> {
    app.transcript.push(Item::Help);
    Ok(())
}

fn quit(app: &mut App, _: Option<String>) -> Result<()> {
    app.is_leaving = true;
    Ok(())
}

fn stop(app: &mut App, _: Option<String>) -> Result<()> {
    app.stop(true);
    Ok(())
}

fn subagents(app: &mut App, _: Option<String>) -> Result<()> {
    let others: Vec<_> = app.details.subagents.iter().rev().filter(|it| Some(it.id) != app.id).cloned().collect();
    match &others[..] {
        [only] => app.ask(Job::Open(only.id.to_string())),
        others => app.pick(Picker::of_conversations("Subagents", others)),
    }
    Ok(())
}

fn back(app: &mut App, _: Option<String>) -> Result<()> {
    let root = app.id.map(|id| id.tree.root()).filter(|root| Some(*root) != app.id);
    let owner = app.details.owner.or(root).context("This is not a subagent. /open lists the conversations.")?;
    ask(app, Job::Open(owner.to_string()))
}

fn model(app: &mut App, model: Option<String>) -> Result<()> {
    let Some(model) = model else { return ask(app, Job::ListModels) };
    ask(app, Job::Tune(Tuning { model: Some(model.parse()?), ..Tuning::default() }))
}

fn thinking(app: &mut App, level: Option<String>) -> Result<()> {
    let levels = Thinking::ALL.map(Thinking::name);
    let job = |level: &str| {
        let thinking = serde_json::from_value(level.into()).map_err(|_| anyhow!("Choose {}.", levels.join(", ")))?;
        anyhow::Ok(Job::Tune(Tuning { thinking, ..Tuning::default() }))
    };
    if let Some(level) = level {
        return ask(app, job(&level)?);
    }
    let choices = levels.into_iter().map(|level| Ok(Choice::new(level, "", job(level)?)));
    app.pick(Picker::new("Thinking", choices.collect::<Result<_>>()?));
    Ok(())
}

fn fork(app: &mut App, name: Option<String>) -> Result<()> {
    let newest = app.transcript.entries().next_back().context("There is nothing to fork yet.")?.id;
    ask(app, Job::Fork(newest, name))
}

fn rewind(app: &mut App, name: Option<String>) -> Result<()> {
    let is_answer =
        |entry: &&Entry| entry.kind == kind::ASSISTANT && entry.reply().is_some_and(|it| it.calls().next().is_none());
    let choice = |entry: &Entry| {
        Choice::new(text::glimpse(&entry.text(), 200), text::local_time(entry.at), Job::Rewind(entry.id, name.clone()))
    };
    let choices = app.transcript.entries().rev().filter(is_answer).map(choice).collect();
    app.pick(Picker::new("Fork after", choices));
    Ok(())
}

fn entry(id: Option<String>) -> Result<Option<EntryId>> {
    id.map(|id| id.parse()).transpose().context("Give an entry's id, or use /rewind to choose an answer")
}

fn approve(app: &mut App, word: Option<String>) -> Result<()> {
    ensure!(word.as_deref().is_none_or(|word| word == "always"), "Only `always` may follow /approve.");
    decide(app, Decision { for_conversation: word.is_some(), ..Decision::approve(OPERATOR) })
}

fn decide(app: &mut App, decision: Decision) -> Result<()> {
    let waiting = app.status().and_then(|status| status.approvals.first()).context("No call waits for approval.")?.id;
    ensure!(
        app.offered_approval == Some(waiting),
        "This call came up while you were typing or scrolling, so nothing was decided. Read it, and then decide."
    );
    ask(app, Job::Decide(waiting, decision))
}

fn respond(app: &mut App, response: impl FnOnce(&Question) -> Result<Response, abide::Error>) -> Result<()> {
    let status = app.status().filter(|status| !status.questions.is_empty()).context("No question waits.")?;
    ensure!(status.approvals.is_empty(), "A call waits for approval. The question is shown once that is decided.");
    let open = &status.questions[0];
    ensure!(
        app.offered_approval == Some(open.id),
        "This question came up while you were typing or scrolling, so nothing was sent. Read it, and then answer."
    );
    let job = Job::Respond(open.id, response(&open.question)?);
    ask(app, job)
}

fn withdraw(app: &mut App, _: Option<String>) -> Result<()> {
    // Only what was typed here, since the queue may hold other people's messages.
    let queued = app.status().into_iter().flat_map(|status| &status.inbox).rev();
    let mut own = queued.filter(|item| item.role != InboxRole::Write && app.composer.has_typed(&item.text));
    let job = own.next().map(|item| Job::Withdraw(item.id));
    drop(own);
    ask(app, job.context("Nothing that you typed here is queued.")?)
}
