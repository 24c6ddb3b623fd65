//! Inputs: what starts or steers a run.

use abide_core::{Error, NewSubmission, Request, SignalTarget, SubmissionId, TaskId, Tx, is_default};
use abide_vocabulary::{
    AnswerSchema, Body, Content, Entry, Image, Message, Person, Settings, SettingsPatch, check_depth, kind,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Asker;
use crate::{
    configure::Configure,
    generation::start_first_turn,
    inbox::{Item, NO_REPLY, Role, check_own_kind, is_busy, queued_by},
    trace::TraceParent,
};

/// Something for a conversation's agent to answer. A string converts into it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[must_use = "an input does nothing until it is submitted"]
pub struct Input {
    text: String,
    images: Vec<Image>,
    /// Notes in place of images that could not be used.
    #[serde(default, skip_serializing_if = "is_default")]
    image_notes: Vec<String>,
    /// The digest that it had before its images were fitted.
    #[serde(default, skip_serializing_if = "is_default")]
    digest: Option<String>,
    kind: String,
    data: Value,
    request_id: Option<String>,
    author: Option<String>,
    when_busy: WhenBusy,
    only_when_busy: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    max_inbox: Option<usize>,
    survives_abort: bool,
    notify: Option<SignalTarget>,
    #[serde(default, skip_serializing_if = "is_default")]
    settings: Option<Box<Settings>>,
    #[serde(default, skip_serializing_if = "is_default")]
    asker: Asker,
    #[serde(default, skip_serializing_if = "is_default")]
    is_report: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    allows_silence: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    schema: Option<AnswerSchema>,
    #[serde(default, skip_serializing_if = "is_default")]
    metadata: Option<Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    trace_parent: Option<TraceParent>,
}

/// What an input does if the conversation has a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WhenBusy {
    /// It waits for the answer, and then starts the next run.
    #[default]
    FollowUp,
    /// It joins the run after the current tool round, or starts the next run if the answer comes first.
    Steer,
    /// It is refused with [`Error::Busy`], and nothing is stored.
    Reject,
}

impl Input {
    /// A reply of only this word counts as empty, where [silence is allowed](Self::allow_silence).
    pub const NO_REPLY: &str = NO_REPLY;

    /// An input of text.
    pub fn text(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            images: Vec::new(),
            image_notes: Vec::new(),
            digest: None,
            kind: kind::USER.into(),
            data: Value::Null,
            request_id: None,
            author: None,
            when_busy: WhenBusy::default(),
            only_when_busy: false,
            max_inbox: None,
            survives_abort: false,
            notify: None,
            settings: None,
            asker: Asker::default(),
            is_report: false,
            allows_silence: false,
            schema: None,
            metadata: None,
            trace_parent: None,
        }
    }

    /// Adds an image. One that is too large is scaled down, and one that cannot be decoded becomes a note.
    pub fn image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    /// Has the answer be a value that fits this schema. The input then gets a run of its own, so if the conversation is
    /// busy it waits, even as a steer. Its entry keeps the schema in its [`data`](Self::data), which must be an object
    /// if there is any.
    pub fn schema(mut self, schema: AnswerSchema) -> Self {
        self.schema = Some(schema);
        self
    }

    /// Makes it exactly-once: submitting the same id again gives the first receipt, and stores nothing.
    pub fn request_id(mut self, id: impl Into<String>) -> Self {
        self.request_id = Some(id.into());
        self
    }

    /// Records who it comes from. In a [shared](abide_vocabulary::Sharing) conversation, any name but `operator` is a
    /// [guest's](Person::guest).
    pub fn author(mut self, author: impl Into<String>) -> Self {
        self.author = Some(author.into());
        self
    }

    /// Makes it this person's own act, whatever its author and whichever task submits it. It then has an
    /// [allowance](abide_vocabulary::Allowance) of its own. An input that a run's tool or task submits otherwise shares that run's.
    pub fn on_behalf_of(mut self, person: Person) -> Self {
        self.asker.person = Some(person);
        self
    }

    #[doc(hidden)]
    pub fn sent_by(mut self, asker: Asker) -> Self {
        self.asker = Asker { person: self.asker.person.or(asker.person), host: asker.host };
        self
    }

    /// Marks it as a report of background work. Reports that wait together are placed together, and share an answer,
    /// which may be empty.
    pub fn report(mut self) -> Self {
        self.is_report = true;
        self
    }

    /// Lets the model answer with nothing, as a routine check may. Otherwise an empty reply is retried, and then fails.
    /// Tell the model to write [`NO_REPLY`](Self::NO_REPLY) for that.
    pub fn allow_silence(mut self) -> Self {
        self.allows_silence = true;
        self
    }

    /// Chooses what it does if the conversation has a run.
    pub fn when_busy(mut self, when_busy: WhenBusy) -> Self {
        self.when_busy = when_busy;
        self
    }

    /// Short for [`WhenBusy::Steer`].
    pub fn steer(self) -> Self {
        self.when_busy(WhenBusy::Steer)
    }

    /// Has it refused with [`Error::Idle`] if the conversation has no run.
    pub fn only_when_busy(mut self) -> Self {
        self.only_when_busy = true;
        self
    }

    /// Has it refused with [`Error::InboxFull`] if this many submissions of its author are queued already.
    pub fn max_inbox(mut self, most: usize) -> Self {
        self.max_inbox = Some(most);
        self
    }

    /// Keeps it queued when the conversation is aborted.
    pub fn survive_abort(mut self) -> Self {
        self.survives_abort = true;
        self
    }

    /// Stores it under an entry kind of the application's own. The model still sees a user message.
    pub fn kind(mut self, kind: impl Into<String>) -> Self {
        self.kind = kind.into();
        self
    }

    /// Attaches application data, which the model does not see.
    pub fn data(mut self, data: Value) -> Self {
        self.data = data;
        self
    }

    /// Attaches what its tools and hooks need to know and the model must not choose, such as a customer's id. It is kept
    /// in its [`data`](Self::data), which must be an object if there is any.
    pub fn metadata(mut self, metadata: Value) -> Self {
        self.metadata = Some(metadata);
        self
    }

    /// Makes its run a part of the caller's trace, if the harness has a tracer. A steer stays in the trace of the run that
    /// it joins.
    pub fn trace_parent(mut self, parent: TraceParent) -> Self {
        self.trace_parent = Some(parent);
        self
    }

    /// Signals a task when it settles, with its final [`SubmissionState`](abide_core::SubmissionState).
    pub fn notify(mut self, task: impl Into<TaskId>, key: impl Into<String>) -> Self {
        self.notify = Some(SignalTarget { task: task.into(), key: key.into() });
        self
    }

    /// Changes the conversation's settings when its turn comes, and not before. Fields that are at their defaults here
    /// stay as they are, and so does a figure that the budget lacks. A repeat of a request id changes nothing.
    pub fn settings(mut self, settings: Settings) -> Self {
        self.settings = Some(Box::new(settings));
        self
    }

    /// A repeat is known by the images that were sent, so it does not matter what becomes of them or by which way it
    /// comes.
    #[doc(hidden)]
    pub async fn with_fitted_images(mut self) -> Result<Self, Error> {
        if !self.images.is_empty() {
            self.digest = self.request_id.as_ref().map(|_| self.item()?.digest()).transpose()?;
            self.image_notes = crate::fit::images::fit_all(&mut self.images).await;
        }
        Ok(self)
    }

    fn item(&self) -> Result<Item, Error> {
        check_own_kind(&self.kind)?;
        let mut content = Vec::from_iter((!self.text.trim().is_empty()).then(|| Content::Text(self.text.clone())));
        content.extend(self.images.iter().map(Image::content));
        content.extend(self.image_notes.iter().cloned().map(Content::Text));
        if content.is_empty() {
            return Err(Error::invalid("the input is empty"));
        }
        let mut data = self.data.clone();
        if (self.schema.is_some() || self.metadata.is_some()) && !data.is_null() && !data.is_object() {
            return Err(Error::invalid("the data of an input with a schema or metadata must be an object"));
        }
        if let Some(metadata) = &self.metadata {
            data[Entry::METADATA] = metadata.clone();
        }
        check_depth("the input's data", &data)?;
        if let Some(schema) = &self.schema {
            data[AnswerSchema::KEY] = schema.as_value().clone();
        }
        let is_typed = self.schema.is_some();
        let role = if self.when_busy == WhenBusy::Steer && !is_typed { Role::Steer } else { Role::FollowUp };
        let body = Body { messages: vec![Message::User(content)], data, edits: Vec::new() };
        let configure = self.settings.as_deref().map(SettingsPatch::setting).transpose()?.map(Configure);
        Ok(Item {
            configure,
            is_report: self.is_report,
            allows_silence: self.allows_silence,
            is_typed,
            trace_parent: self.trace_parent,
            ..Item::new(role, &self.kind, &body)?
        })
    }
}

impl<T: Into<String>> From<T> for Input {
    fn from(text: T) -> Self {
        Self::text(text)
    }
}

impl Request for Input {
    const KIND: &str = "abide.input";
    const RUNS_TREE: bool = true;
    type Verdict = SubmissionId;

    fn admit(&self, tx: &mut Tx<'_>) -> Result<SubmissionId, Error> {
        let mut new = NewSubmission {
            request_id: self.request_id.clone(),
            digest: self.digest.clone(),
            author: self.author.clone(),
            survives_abort: self.survives_abort,
            notify: self.notify.clone(),
        };
        let mut item = self.item()?;
        if let Some(original) = item.original(tx, &mut new)? {
            return Ok(original);
        }
        let busy = is_busy(tx);
        match busy {
            true if self.when_busy == WhenBusy::Reject => return Err(Error::Busy),
            false if self.only_when_busy => return Err(Error::Idle),
            _ => {}
        }
        if let Some(most) = self.max_inbox.filter(|most| busy && queued_by(tx, self.author.as_deref()) >= *most) {
            return Err(Error::InboxFull(most));
        }

        let (sender, host) = self.asker.resolve(tx, self.author.as_deref())?;
        item.host = host;
        for image in &self.images {
            tx.put_blob(image.bytes.clone())?;
        }
        let (id, run) = item.submit(tx, new, sender)?;
        start_first_turn(tx, run)?;
        Ok(id)
    }
}
