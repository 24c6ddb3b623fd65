//! A call's question to a person. It is a task that the call owns, so it survives restarts and ends with the call.
//!
//! What the person says is stored in one entry and nowhere else, so erasing that entry leaves no copy.

use abide_agent::{
    inbox::wake_round,
    news::{self, News},
    notices::{self, Notice},
    tool::call_of,
    troubles::AwaitsApproval,
};
use abide_core::{
    Delivery, Document, EntryId, EntryRange, Error, NewEntry, Outcome, Request, Result, Sleep, Step, Task, TaskContext,
    TaskId, TaskRef, Tx, Wait,
};
use abide_vocabulary::{Asking, Body, Limits, OpenQuestion, Question, Response, ToolOutput, kind};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Call;
use crate::handles::{Conversation, Harness};

/// It carries the id of the entry that holds the response.
const SIGNAL: &str = "abide.response";

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct QuestionTask(Asking);

impl Task for QuestionTask {
    const KIND: &str = OpenQuestion::TASK_KIND;
    /// The entry that holds the response, unless none came in time.
    type Output = Option<EntryId>;

    fn is_effect_free(&self) -> bool {
        true
    }

    fn follows_delay(&self) -> bool {
        true
    }

    fn phase(&self) -> &'static str {
        "ask"
    }

    async fn step(self, task: &mut TaskContext) -> Result<Step<Self>> {
        let id = task.id();
        if task.wake().is_none() {
            task.stage(|tx| tx.edit(AwaitsApproval::doc(), |_| {}));
            task.stage(move |tx| tx.within(id.tree.root(), |tx| news::announce(tx, || News::QuestionAsked(id))));
            task.stage(move |tx| notices::give(tx, |_| Notice::QuestionAsked { id }));
            task.stage(wake_round);
            let expires_at = task.now() + task.service::<Limits>()?.approval_expiry;
            return Ok(Step::sleep(Sleep::signal(SIGNAL).or_until(expires_at), self));
        }
        let response = task.signal::<EntryId>()?;
        if response.is_none() {
            task.append(record(id, &self.0.tool, &self.0.question, None));
        }
        Ok(Step::done(response))
    }
}

/// The entry that records a response, or that none came in time.
fn record(id: TaskId, tool: &str, question: &Question, response: Option<&Response>) -> NewEntry {
    let outcome = response.map_or("expired", Response::outcome);
    let mut data = json!({ "id": id, "tool": tool, "message": question.message, "outcome": outcome });
    question.url.iter().for_each(|url| data["url"] = json!(url));
    if let Some(Response::Accept { values }) = response {
        data["values"] = values.clone().into();
    }
    NewEntry::new(kind::QUESTION, &Body { data, ..Body::default() })
}

async fn response_in(conversation: &Conversation, outcome: Outcome<Option<EntryId>>) -> Result<Response, Error> {
    let Outcome::Completed(Some(id)) = outcome else { return Ok(Response::Cancel) };
    let entry = conversation.entries(EntryRange::ALL.from(id).through(id)).await?.pop();
    let data = entry.filter(|entry| entry.kind == kind::QUESTION).map(|entry| entry.data).unwrap_or_default();
    Ok(match data["values"].as_object() {
        Some(values) => Response::Accept { values: values.clone() },
        None if data["outcome"] == Response::Decline.outcome() => Response::Decline,
        None => Response::Cancel,
    })
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Respond {
    id: TaskId,
    response: Response,
    by: String,
}

impl Request for Respond {
    const KIND: &str = "abide.respond";
    type Verdict = OpenQuestion;

    fn admit(&self, tx: &mut Tx<'_>) -> Result<OpenQuestion, Error> {
        let Self { id, response, by } = self;
        let gone = || Error::NotFound(format!("open question {id}"));
        let open = tx.task(*id)?.and_then(|task| OpenQuestion::of(task)).ok_or_else(gone)?;
        if let Response::Accept { values } = response {
            open.question.check(values)?;
        }
        let entry = record(*id, &open.tool, &open.question, Some(response)).author(Some(by.clone()));
        let entry = tx.within(open.conversation, |tx| tx.append(entry))?;
        if tx.signal(*id, SIGNAL, &entry)? == Delivery::Delivered { Ok(open) } else { Err(gone()) }
    }
}

/// A question that a call has [asked](Call::ask).
pub struct Asked {
    conversation: Conversation,
    task: TaskRef<QuestionTask>,
    response: Option<Response>,
}

impl Asked {
    /// Its id, as in [`OpenQuestion`].
    pub fn id(&self) -> TaskId {
        self.task.id
    }

    /// What the person said, if they had when this run of the call asked.
    pub fn response(&self) -> Option<&Response> {
        self.response.as_ref()
    }

    /// Return this to [park](ToolOutput::park) until there is a response. The tool is then called again.
    pub fn park(&self) -> ToolOutput {
        ToolOutput::park(Wait::all_settled([self.id()]), &())
    }

    /// Waits for the response without parking, for a tool that must hold something open meanwhile. A restart then
    /// interrupts the call.
    pub async fn wait(&self) -> Result<Response, Error> {
        response_in(&self.conversation, self.conversation.harness().wait_for(self.task).await?).await
    }

    /// Takes it back, unless it has its response.
    pub async fn withdraw(&self) -> Result<(), Error> {
        self.conversation.commit(|tx| tx.abort_task(self.task)).await
    }
}

fn memo_key(key: &str) -> String {
    format!("abide.question.{key}")
}

impl Call {
    /// Asks a person, once for each `key`: when the call runs again, it finds the same question. The question waits
    /// wherever approvals do, expires as they do, and is withdrawn when the call ends.
    ///
    /// ```
    /// # use abide_harness::{Call, Question, Result, ToolOutput};
    /// #[derive(serde::Deserialize, schemars::JsonSchema)]
    /// struct Party {
    ///     /// How many are coming?
    ///     guests: u8,
    /// }
    ///
    /// async fn book(call: Call) -> Result<ToolOutput> {
    ///     let asked = call.ask("party", Question::form::<Party>("I am booking the table.")?).await?;
    ///     let Some(response) = asked.response() else { return Ok(asked.park()) };
    ///     Ok(match response.values::<Party>()? {
    ///         Some(party) => format!("Booked for {}.", party.guests).into(),
    ///         None => ToolOutput::error("The user did not say how many are coming."),
    ///     })
    /// }
    /// ```
    pub async fn ask(&self, key: &str, question: Question) -> Result<Asked, Error> {
        let mut question = serde_json::to_value(question)?;
        self.harness().agent().mask().apply_to_value(&mut question);
        let question: Question = serde_json::from_value(question)?;
        let call = self.task();
        let start = |tx: &mut Tx<'_>| {
            let tool = tx.task(call)?.and_then(|task| call_of(task)).map(|call| call.tool).unwrap_or_default();
            tx.spawn_child(QuestionTask(Asking { tool, question: question.clone() }))
        };
        self.as_it_stands(self.once(&memo_key(key), start).await?).await
    }

    /// The question that the call has [asked](Self::ask) under `key`, if any.
    pub async fn asked(&self, key: &str) -> Result<Option<Asked>, Error> {
        let Some(task) = self.recall(&memo_key(key)).await? else { return Ok(None) };
        self.as_it_stands(task).await.map(Some)
    }

    async fn as_it_stands(&self, task: TaskRef<QuestionTask>) -> Result<Asked, Error> {
        let conversation = self.conversation().clone();
        let response = match conversation.read(|reader| reader.outcome(task)).await? {
            Some(outcome) => Some(response_in(&conversation, outcome).await?),
            None => None,
        };
        Ok(Asked { conversation, task, response })
    }
}

impl Conversation {
    /// The questions anywhere in its tree that wait for a person.
    pub async fn questions(&self) -> Result<Vec<OpenQuestion>, Error> {
        self.read(|reader| Ok(reader.live_tasks_of_tree().filter_map(|task| OpenQuestion::of(task)).collect())).await
    }
}

impl Harness {
    /// Answers an open question in the name of `by`, and returns what was asked. That stays on record as an entry.
    ///
    /// # Errors
    ///
    /// One that has been answered or withdrawn, or has expired, is not found. Values that do not fit are invalid, and
    /// leave it open.
    pub async fn respond(&self, question: TaskId, response: Response, by: &str) -> Result<OpenQuestion, Error> {
        self.engine().request(question.tree.root(), &Respond { id: question, response, by: by.into() }).await
    }
}
