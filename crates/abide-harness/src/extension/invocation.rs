//! What extension code can reach.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use abide_agent::{
    cause,
    scene::Scene,
    trace::{self, TraceParent, Tracing},
};
use abide_core::{Doc, Document, Error, Reader, Result, TaskContext, TaskId, Timestamp, Tx};
use abide_vocabulary::{Caller, Entry, Place, Sandbox, Settings, environment::Environment};
use serde::{Serialize, de::DeserializeOwned};

use super::Toolbox;
use crate::handles::{Conversation, Harness};

/// What a tool, hook or section can reach while it runs. Once its step has ended, nothing obtained from it can write.
#[derive(Clone)]
pub struct Invocation {
    conversation: Conversation,
    pub(super) scene: Scene,
}

impl Invocation {
    /// What a step of any task can reach, such as its conversation's environment.
    pub async fn of(task: &TaskContext) -> Result<Self, Error> {
        Self::in_scene(Scene::of(task).await?)
    }

    pub(super) fn in_scene(scene: Scene) -> Result<Self, Error> {
        let conversation = Harness::on(scene.engine().clone())?.conversation_by_id(scene.conversation());
        Ok(Self { conversation, scene })
    }

    /// The conversation that it runs for.
    pub fn conversation(&self) -> &Conversation {
        &self.conversation
    }

    /// The harness.
    pub fn harness(&self) -> &Harness {
        self.conversation.harness()
    }

    /// The task that it runs in: a tool call, a generation or a compaction.
    pub fn task(&self) -> TaskId {
        self.scene.task()
    }

    /// In a nested call and its hooks, the call that made it. The model's own calls have none.
    pub fn caller(&self) -> Option<&Caller> {
        self.scene.caller()
    }

    /// The input for whose sake it runs, with its `author` and [metadata](Entry::metadata). That is the latest from a
    /// person if several share the run. A subagent's calls and a run's tasks get that same one, and never a model's words.
    pub async fn input(&self) -> Result<Option<Entry>, Error> {
        let find = |reader: &Reader<'_>| {
            Ok(cause::input_of(reader)?.map(|(within, id)| (within, id, reader.recent_entry(within, id).cloned())))
        };
        match self.conversation.read(find).await? {
            None => Ok(None),
            Some((_, _, Some(recent))) => Entry::read(&recent).map(Some),
            Some((within, id, None)) => match self.harness().conversation_by_id(within).entry(id).await {
                Err(Error::NotFound(_)) => Ok(None),
                entry => entry.map(Some),
            },
        }
    }

    /// The span to continue in a request to another service, if the run is traced. In a tool, that is the call's own.
    pub async fn trace_parent(&self) -> Result<Option<TraceParent>, Error> {
        if self.harness().service::<Tracing>()?.0.is_none() {
            return Ok(None);
        }
        self.conversation.read(trace::calling_span).await
    }

    /// How many calls of one reply, or of one caller, may run at once.
    pub fn parallel_calls(&self) -> usize {
        self.scene.parallel_calls()
    }

    /// The conversation's settings when the step began, as those of its sources fill in and narrow them.
    pub fn settings(&self) -> &Settings {
        self.scene.settings()
    }

    /// The conversation's tools when the step began, without those that the policy denies.
    pub fn toolbox(&self) -> Toolbox {
        Toolbox(self.scene.selection.clone())
    }

    /// Whether the conversation is [shared](crate::Sharing).
    pub fn is_shared(&self) -> bool {
        self.scene.place().shared
    }

    /// The sandbox that its environment is confined by, if there is one.
    pub fn sandbox(&self) -> Option<Sandbox> {
        self.scene.place().sandbox
    }

    /// The working directory, if one was chosen.
    pub fn cwd(&self) -> Option<&Path> {
        self.scene.place().cwd.as_deref()
    }

    /// A text with the secrets masked, as in a tool's output. It is for text that reaches a model in another way.
    pub fn masked(&self, mut text: String) -> String {
        self.harness().mask().apply(&mut text);
        text
    }

    /// Where the conversation worked when the step began. A call that began earlier may still run in another place.
    pub fn conversation_place(&self) -> &Place {
        self.scene.usual_place()
    }

    /// The time on the harness's clock.
    pub fn now(&self) -> Timestamp {
        self.harness().now()
    }

    /// Files and a shell, in the conversation's working directory. In a shared conversation, files outside it cannot be
    /// reached.
    pub async fn environment(&self) -> Result<Arc<dyn Environment>> {
        self.scene.environment().await
    }

    /// What tells its files from others, if they are [common](abide_vocabulary::environment::Environments::is_common) to
    /// all who work there.
    pub fn common_files(&self) -> Option<CommonFiles> {
        let Place { environment, cwd, shared: false, sandbox: None } = self.conversation_place() else { return None };
        let environments = self.harness().agent().environments.as_ref()?;
        let key = || CommonFiles(Arc::as_ptr(environments).addr(), environment.clone(), cwd.clone());
        environments.is_common(environment.as_deref()).then(key)
    }

    /// Makes a commit in the conversation. See [`Conversation::commit`].
    pub async fn commit<T: Send>(&self, body: impl FnMut(&mut Tx<'_>) -> Result<T, Error> + Send) -> Result<T, Error> {
        self.conversation.commit(body).await
    }

    /// Reads a document.
    pub async fn document<D: Document>(&self, doc: Doc<D>) -> Result<Option<Arc<D>>, Error> {
        self.conversation.document(doc).await
    }

    /// The value stored under `key` for this task, storing `value` if there is none. It survives restarts, and all
    /// hooks of the task and its tool share the keys.
    pub async fn memo<T: Serialize + DeserializeOwned + Send>(&self, key: &str, value: T) -> Result<T, Error> {
        self.commit(move |tx| tx.memo(key, &value)).await
    }

    /// The value stored under `key` for this task, if any.
    pub async fn recall<T: DeserializeOwned + Send>(&self, key: &str) -> Result<Option<T>, Error> {
        self.conversation.read(|reader| reader.recall(key)).await
    }
}

/// One directory of one environment of one harness. Conversations whose are equal see the same files.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CommonFiles(usize, Option<String>, Option<PathBuf>);
