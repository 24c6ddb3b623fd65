//! The handle of one conversation.

use std::{fmt, sync::Arc};

use abide_agent::{
    compaction::{Compact, Compacted},
    configure::{Configure, Rename, ReplaceSettings, Share},
    context::{self, Context},
    inbox::{Write, is_busy},
    ledger,
    policy::{Descent, Init, inherit_limits},
    requests::{AbortConversation, Asker, Continue, Input, Recall, Spawn},
    tool::Approval,
};
use abide_core::{
    Abort, ConversationId, ConversationRecord, Doc, Document, Engine, EntryId, EntryRange, Error, ForkPoint, Reader,
    Request, Task, TaskContext, TaskRef, Tx, storage::Page,
};
use abide_vocabulary::{AnswerSchema, Entry, Person, Settings, SettingsPatch, Sharing, Spending};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use super::{Harness, Submission};
use crate::handles::Answer;

/// What a conversation is created with.
///
/// ```
/// # use abide_harness::{Harness, NewConversation, Result};
/// # async fn create(harness: Harness) -> Result<()> {
/// let new = NewConversation::named("triage").configure(|settings| settings.instructions = Some("Be brief.".into()));
/// let chat = harness.create(new).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Default)]
#[must_use]
pub struct NewConversation {
    name: Option<String>,
    descent: Descent,
    init: Vec<Init>,
}

impl NewConversation {
    /// One without a name.
    pub fn new() -> Self {
        Self::default()
    }

    /// One with a name that is unique in the store, such as a chat's address.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..Self::default() }
    }

    /// Makes a [fork](Conversation::fork) a *dependant*, as one that a guest makes should be. It is shared, follows its
    /// parent's limits as they change, and spends from its parent's budget. Of the settings, only its model, thinking
    /// level and instructions come from the past.
    pub fn dependant(self) -> Self {
        Self { descent: Descent::Dependant, ..self }
    }

    pub(crate) fn following(self, original: ConversationId) -> Self {
        Self { descent: Descent::VersionOf(original), ..self }
    }

    /// Adjusts its settings: the defaults, or what a fork inherits.
    pub fn configure(self, mut change: impl FnMut(&mut Settings) + Send + 'static) -> Self {
        self.init(move |tx| tx.edit(Settings::doc(), &mut change))
    }

    /// Makes it [shared](Sharing) from the start.
    pub fn shared(self, sharing: Sharing) -> Self {
        let share = Share(Some(sharing));
        self.init(move |tx| share.admit(tx))
    }

    /// Adds to the commit that creates it, for example to write its first documents.
    pub fn init(mut self, body: impl FnMut(&mut Tx<'_>) -> Result<(), Error> + Send + 'static) -> Self {
        self.init.push(Box::new(body));
        self
    }

    pub(super) async fn create(mut self, harness: &Harness, fork: Option<&ForkPoint>) -> Result<Conversation, Error> {
        let mut init = |tx: &mut Tx<'_>| self.init.iter_mut().try_for_each(|body| body(tx));
        let id = harness.engine().create(self.name.as_deref(), fork, &mut init).await?;
        Ok(harness.conversation_by_id(id))
    }
}

/// A line of entries with its own agent.
///
/// Its methods work whichever process is running the conversation.
///
/// ```
/// # use abide_harness::{Conversation, Input, NewConversation, Result};
/// # async fn talk(chat: Conversation) -> Result<()> {
/// chat.configure(|settings| settings.max_rounds = Some(20)).await?;
/// let answer = chat.ask(Input::text("Plan the trip.").request_id("message-1")).await?;
///
/// let other = chat.fork(answer.id, NewConversation::new()).await?;
/// other.ask("What if we went by train?").await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
pub struct Conversation {
    harness: Harness,
    id: ConversationId,
    person: Option<Person>,
}

impl fmt::Debug for Conversation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(f)
    }
}

impl Conversation {
    pub(super) fn new(harness: Harness, id: ConversationId) -> Self {
        Self { harness, id, person: None }
    }

    /// The conversation that a task works in. The handle lapses with the step.
    pub fn of(task: &TaskContext) -> Result<Self, Error> {
        Ok(Self::new(Harness::on(task.engine().clone())?, task.conversation()))
    }

    /// Its id.
    pub fn id(&self) -> ConversationId {
        self.id
    }

    /// A handle whose inputs, continuations and compactions are this person's.
    pub fn on_behalf_of(self, person: Person) -> Self {
        Self { person: Some(person), ..self }
    }

    /// The harness that it belongs to.
    pub fn harness(&self) -> &Harness {
        &self.harness
    }

    pub(crate) fn engine(&self) -> &Engine {
        self.harness.engine()
    }

    fn asker(&self) -> Asker {
        Asker::new(self.person.clone(), &self.harness.agent().policy)
    }

    /// Its name, owner and origin.
    pub async fn record(&self) -> Result<Arc<ConversationRecord>, Error> {
        self.read(|reader| reader.record(self.id).cloned()).await
    }

    /// Gives it another name, even while it runs. Its old one is then free, and its id stays.
    ///
    /// # Errors
    ///
    /// [`Error::NameTaken`] leaves it as it was.
    pub async fn rename(&self, name: &str) -> Result<(), Error> {
        self.request(&Rename(name.into())).await
    }

    /// Hands it an input, and returns the receipt once that is stored.
    ///
    /// # Errors
    ///
    /// After [`Error::OutcomeUnknown`] or [`Error::Closed`] the input may be stored, so repeat it only under a
    /// [request id](Input::request_id). Any other error has stored nothing.
    pub async fn submit(&self, input: impl Into<Input>) -> Result<Submission, Error> {
        let input = input.into().sent_by(self.asker()).with_fitted_images().await?;
        Ok(self.harness.submission(self.request(&input).await?))
    }

    /// Submits an input and waits for its answer, through any approvals and retries. Dropping the future stops only the
    /// wait, and not the run.
    ///
    /// # Errors
    ///
    /// Those of [`submit`](Self::submit), and [`Error::Unanswered`] if the run ends without an answer. The input and
    /// all that the run did are then in the conversation, and [`continue_run`](Self::continue_run) goes on from there.
    pub async fn ask(&self, input: impl Into<Input>) -> Result<Answer, Error> {
        self.submit(input).await?.answer().await
    }

    /// Like [`ask`](Self::ask), for an answer of this type. It gives the input that type's [schema](Input::schema).
    ///
    /// # Errors
    ///
    /// Those of `ask`. The reason is `invalid_answer` if the model gives four answers in a row that do not fit.
    pub async fn ask_for<T: JsonSchema + DeserializeOwned>(&self, input: impl Into<Input>) -> Result<T, Error> {
        self.ask(input.into().schema(AnswerSchema::of::<T>()?)).await?.parse()
    }

    /// Takes back an input that may still be on its way, and gives its receipt. A queued one is withdrawn, and a placed
    /// one is left alone. For one that has not arrived the receipt says `recalled`, and it is refused if it does.
    pub async fn recall(&self, request_id: &str) -> Result<Submission, Error> {
        let author = self.person.as_ref().map(|person| person.name().into());
        let recall = Recall { request_id: request_id.into(), author };
        Ok(self.harness.submission(self.request(&recall).await?))
    }

    /// Adds an entry without starting a run.
    pub async fn write(&self, write: Write) -> Result<Submission, Error> {
        for entry in write.references() {
            self.engine().entry(self.id, entry).await?;
        }
        Ok(self.harness.submission(self.request(&write).await?))
    }

    /// Starts a run without a new message, as after a failure. It is refused while there is a run.
    pub async fn continue_run(&self) -> Result<Submission, Error> {
        Ok(self.harness.submission(self.request(&Continue(Some(self.asker()))).await?))
    }

    /// Withdraws queued inputs, aborts foreground work, and returns once that has ended.
    pub async fn abort(&self) -> Result<(), Error> {
        self.abort_with(Abort::default()).await
    }

    /// Aborts on behalf of one author, or with background work included.
    pub async fn abort_with(&self, abort: Abort) -> Result<(), Error> {
        let tasks = self.request(&AbortConversation(abort)).await?;
        self.harness.wait_until_ended(self.id, &tasks).await
    }

    /// Summarizes the older part of the context now, and returns once the summary is written or queued.
    pub async fn compact(&self, instructions: Option<&str>) -> Result<Compacted, Error> {
        Compact::new(instructions, self.person.clone()).run(self.engine(), self.id).await
    }

    /// Creates a conversation that shares this one's entries up to and including `at`. It starts idle, with the
    /// [limits](Settings) that hold here now, and is [shared](crate::Sharing) if this one is. Those are then its own,
    /// unless it is a [dependant](NewConversation::dependant).
    pub async fn fork(&self, at: EntryId, new: NewConversation) -> Result<Self, Error> {
        self.fork_from(self.engine().fork_point(self.id, at).await?, new).await
    }

    pub(crate) async fn fork_from(&self, point: ForkPoint, mut new: NewConversation) -> Result<Self, Error> {
        new.init.insert(0, inherit_limits(self.engine(), self.id, new.descent).await?);
        let was_shared = self.read(Sharing::of).await?.is_some();
        let fork = new.create(&self.harness, Some(&point)).await?;
        if !was_shared && fork.read(Sharing::of).await?.is_some() {
            fork.run_sharing_hooks().await?;
        }
        Ok(fork)
    }

    /// Its own settings. [`permissions`](Self::permissions) has what they come to with those of its sources.
    pub async fn settings(&self) -> Result<Arc<Settings>, Error> {
        self.read(Settings::of).await
    }

    /// Changes its settings, from the next turn on. Only the fields that `change` alters are written.
    pub async fn configure(&self, change: impl FnOnce(&mut Settings)) -> Result<(), Error> {
        let old = self.settings().await?;
        let mut new = Settings::clone(&old);
        change(&mut new);
        self.patch_settings(SettingsPatch::between(&old, &new)?).await
    }

    /// Applies a patch to its settings as they are then, from the next turn on.
    pub async fn patch_settings(&self, patch: SettingsPatch) -> Result<(), Error> {
        if patch.is_empty() {
            return Ok(());
        }
        let change = Configure(patch);
        self.configure_original(&change).await?;
        self.request(&change).await
    }

    /// A latest version follows the limits of the conversation that it stands for, and so will the next one.
    async fn configure_original(&self, change: &Configure) -> Result<(), Error> {
        match self.stands_for().await? {
            Some(original) => original.request(change).await,
            None => Ok(()),
        }
    }

    /// Replaces its settings if they are still the `old` ones, and says whether it did. Two people who each add to the
    /// same list need this, since [`configure`](Self::configure) writes a list whole.
    pub async fn replace_settings(&self, old: Settings, new: Settings) -> Result<bool, Error> {
        let change = Configure(SettingsPatch::between(&old, &new)?);
        let is_replaced = self.request(&ReplaceSettings { old, new }).await?;
        if is_replaced {
            self.configure_original(&change).await?;
        }
        Ok(is_replaced)
    }

    /// Makes one commit, and returns once it is flushed. `body` may run more than once, so it must have no effects
    /// of its own. While another process is running the conversation, this waits for that to pause; a
    /// [`request`](Self::request) does not.
    ///
    /// # Errors
    ///
    /// After [`Error::OutcomeUnknown`] or [`Error::Closed`] the commit may be stored. Any other error, the body's own
    /// or a panic in it included, has stored nothing.
    pub async fn commit<T: Send>(&self, body: impl FnMut(&mut Tx<'_>) -> Result<T, Error> + Send) -> Result<T, Error> {
        self.engine().commit(self.id, body).await
    }

    /// Like [`commit`](Self::commit), but fails with [`Error::HeldElsewhere`] instead of waiting for another process.
    pub async fn try_commit<T: Send>(
        &self,
        body: impl FnMut(&mut Tx<'_>) -> Result<T, Error> + Send,
    ) -> Result<T, Error> {
        self.engine().try_commit(self.id, body).await
    }

    /// Has a commit made by whichever process is running the conversation, and gives its verdict.
    pub async fn request<R: Request>(&self, request: &R) -> Result<R::Verdict, Error> {
        self.engine().request(self.id, request).await
    }

    /// Reads it after each change until `body` gives a value, and runs it meanwhile unless another process does.
    pub async fn wait<T: Send>(
        &self,
        body: impl FnMut(&Reader<'_>) -> Result<Option<T>, Error> + Send,
    ) -> Result<T, Error> {
        self.engine().wait(self.id, body).await
    }

    /// Reads several things as of one moment. It starts no work.
    pub async fn read<T: Send>(&self, body: impl FnMut(&Reader<'_>) -> Result<T, Error> + Send) -> Result<T, Error> {
        self.engine().read(self.id, body).await
    }

    /// Starts a task that the conversation waits for, and that aborting it stops.
    ///
    /// Only a process that has the task's code runs it: see [`Extension::task`](crate::Extension::task). Until then
    /// it is blocked, and [listed](Harness::attention).
    pub async fn spawn<T: Task>(&self, task: T) -> Result<TaskRef<T>, Error> {
        self.request(&Spawn::foreground(&task)?).await.map(TaskRef::new)
    }

    /// Like [`spawn`](Self::spawn), for a task that goes on whatever the conversation does.
    pub async fn spawn_background<T: Task>(&self, task: T) -> Result<TaskRef<T>, Error> {
        self.request(&Spawn::background(&task)?).await.map(TaskRef::new)
    }

    /// Whether it has a run.
    pub async fn is_busy(&self) -> Result<bool, Error> {
        self.read(|reader| Ok(is_busy(reader))).await
    }

    /// Waits until it has no live foreground task, in itself or in a subagent.
    pub async fn idle(&self) -> Result<(), Error> {
        self.wait(|reader| Ok(reader.is_idle().then_some(()))).await
    }

    /// The calls anywhere in its tree that wait for a person.
    pub async fn approvals(&self) -> Result<Vec<Approval>, Error> {
        self.read(|reader| Ok(reader.live_tasks_of_tree().filter_map(|task| Approval::of(task)).collect())).await
    }

    /// The conversations of its tree: the top-level one, and then the subagents, oldest first.
    pub async fn tree(&self) -> Result<Vec<ConversationRecord>, Error> {
        self.engine().conversations(Some(self.id.tree), Page::ALL).await
    }

    /// Its entries, inherited ones included, oldest first.
    pub async fn entries(&self, range: EntryRange) -> Result<Vec<Entry>, Error> {
        self.engine().entries(self.id, range).await?.iter().map(|entry| Entry::read(entry)).collect()
    }

    /// One of its entries.
    pub async fn entry(&self, id: EntryId) -> Result<Entry, Error> {
        Entry::read(&*self.engine().entry(self.id, id).await?)
    }

    /// What a model sees, or saw, of the entries up to and including `at`.
    pub async fn context(&self, at: EntryId) -> Result<Context, Error> {
        self.engine().entry(self.id, at).await?;
        context::assemble(self.engine(), self.id, at).await
    }

    /// Reads a document.
    pub async fn document<D: Document>(&self, doc: Doc<D>) -> Result<Option<Arc<D>>, Error> {
        self.read(|reader| reader.document(doc.clone())).await
    }

    /// Reads a document as it stood at an entry. The document must keep its history.
    pub async fn document_as_of<D: Document>(&self, doc: Doc<D>, at: EntryId) -> Result<Option<Arc<D>>, Error> {
        self.engine().document_as_of(self.id, doc, at).await
    }

    /// What it has spent, without its subagents.
    pub async fn usage(&self) -> Result<Spending, Error> {
        self.read(ledger::spending_of).await
    }

    /// What its whole tree has spent, and for a [latest version](Self::stands_for) all the earlier ones too.
    pub async fn tree_usage(&self) -> Result<Spending, Error> {
        let versions = if self.stands_for().await?.is_some() { self.all_versions().await? } else { vec![self.id] };
        let mut spending = Spending::default();
        for version in versions {
            spending += &ledger::spending_of_tree(self.engine(), version.tree).await?;
        }
        Ok(spending)
    }
}
