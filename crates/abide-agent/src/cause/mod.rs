//! Causes. All that one person's input sets off is one cause, and has one allowance.
//!
//! A cause is the [origin](Tx::with_origin) of its first turn, and so reaches every task that follows from that, an
//! application's own included.

mod allowance;
mod safety_stop;

use std::time::Duration;

use abide_core::{ConversationId, EntryId, Error, Reader, SubmissionId, Tx, Wake, is_default};
use abide_vocabulary::{Person, Sharing};
use serde::{Deserialize, Serialize};

pub use self::{allowance::ALLOWANCE_SPENT, safety_stop::SAFETY_STOP};
use crate::{task_kind, trace::RunSpan};

/// An input from a task that has slept for this long is paced by the clock, as a schedule's is, and not by a model.
const PACED_AFTER: Duration = Duration::from_mins(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cause {
    /// The number of the record that began it. With 0 it only names a person, whose every input begins a cause.
    id: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) person: Person,
    /// Its model requests, for as long as it is a single run. That spares the usual run a document of its own.
    #[serde(default, skip_serializing_if = "is_default")]
    requests: u32,
    /// The conversation whose hook has set off the task at hand, if one has.
    #[serde(default, skip_serializing_if = "is_default")]
    hook_of: Option<ConversationId>,
    /// The span of the run at hand, if that is traced.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) span: Option<Box<RunSpan>>,
}

/// What an input follows from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Sender {
    /// It begins a cause.
    Person(Person),
    /// A conversation gives it to one of its subagents.
    Brief(Cause),
    /// Any other work of the cause sends it, as with a subagent's report.
    Work(Cause),
}

impl Cause {
    pub(crate) fn new(id: u64, person: Person) -> Self {
        Self { id, person, requests: 0, hook_of: None, span: None }
    }

    /// The cause as a hook of this conversation gets it, unless the run is itself the work of a hook.
    pub(crate) fn for_hook(self, conversation: ConversationId) -> Option<Self> {
        self.hook_of.is_none().then_some(Self { hook_of: Some(conversation), ..self })
    }

    /// That of the task at hand. One that no input set off, or that is older than causes, is a cause by itself.
    pub(crate) fn of(reader: &Reader<'_>) -> Result<Self, Error> {
        let person = match reader.origin::<Self>()? {
            Some(cause) if cause.has_begun() => return Ok(cause),
            Some(cause) => cause.person,
            None if Sharing::of(reader)?.is_some() => Person::guest(Person::UNKNOWN),
            None => Person::default(),
        };
        Ok(Self::new(reader.current_task().map_or(0, |task| task.number), person))
    }

    fn has_begun(&self) -> bool {
        self.id != 0
    }
}

/// The one whose input set off the task at hand, if an input did.
pub fn person_of(reader: &Reader<'_>) -> Result<Option<Person>, Error> {
    Ok(reader.origin::<Cause>()?.map(|cause| cause.person))
}

/// The input that set off the task at hand, if one did and its receipt is still there.
pub fn input_of(reader: &Reader<'_>) -> Result<Option<(ConversationId, EntryId)>, Error> {
    let Some(cause) = reader.origin::<Cause>()?.filter(Cause::has_begun) else { return Ok(None) };
    let input = reader.submission(SubmissionId { tree: reader.conversation().tree, number: cause.id })?;
    Ok(input.and_then(|input| Some((input.conversation, input.state.entry()?))))
}

/// Who an input is from that names only its author. Only a shared conversation has guests.
pub(crate) fn person_of_author(reader: &Reader<'_>, author: Option<&str>) -> Result<Person, Error> {
    let operator = Person::default();
    Ok(match author {
        Some(name) if name != operator.name() && Sharing::of(reader)?.is_some() => Person::guest(name),
        Some(name) => Person::operator(name),
        None => operator,
    })
}

/// Runs part of a commit for a person, if one is given.
pub fn on_behalf_of<T>(
    tx: &mut Tx<'_>,
    person: Option<&Person>,
    body: impl FnOnce(&mut Tx<'_>) -> Result<T, Error>,
) -> Result<T, Error> {
    match person {
        Some(person) => tx.with_origin(&Cause::new(0, person.clone()), body),
        None => body(tx),
    }
}

impl Sender {
    /// The sender of an input to the conversation at hand.
    pub(crate) fn of(tx: &mut Tx<'_>, person: Option<&Person>, author: Option<&str>) -> Result<Self, Error> {
        if let Some(person) = person {
            return Ok(Self::Person(person.clone()));
        }
        let Some(mut cause) = tx.origin::<Cause>()? else { return person_of_author(tx, author).map(Self::Person) };
        let task = tx.current_task().map(|task| tx.task(task)).transpose()?.flatten().cloned();
        let Some(task) = task.filter(|_| cause.has_begun()) else { return Ok(Self::Person(cause.person)) };
        let slept = task.trail.iter().nth_back(1).map(|before| tx.now().since(before.at));
        let is_paced = task.wake == Some(Wake::Deadline) && task.kind != task_kind::TOOL && slept >= Some(PACED_AFTER);
        // Each run calls the hooks again, so a new allowance for what they start would have no end.
        if is_paced && cause.hook_of.is_none() {
            return Ok(Self::Person(cause.person));
        }
        cause.hook_of.take_if(|own| tx.conversation() == *own || !tx.is_within(tx.conversation(), *own));
        cause.branch(tx)?;
        let is_brief = tx.conversation() != task.conversation && tx.is_within(tx.conversation(), task.conversation);
        Ok(if is_brief { Self::Brief(cause) } else { Self::Work(cause) })
    }

    /// The cause that its input belongs to, once that is placed as the record with this number.
    pub(crate) fn cause(&self, number: u64) -> Cause {
        match self {
            Self::Person(person) => Cause::new(number, person.clone()),
            Self::Brief(cause) | Self::Work(cause) => cause.clone(),
        }
    }
}
