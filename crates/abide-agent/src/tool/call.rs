//! What a running tool can do.

use std::{ops::Deref, sync::Arc};

use abide_core::{ConversationId, Error, Json, Progress, Task, TaskContext, TaskId, TaskRef, Tx, Wake};
use anstream::adapter::StripBytes;
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};

use super::{Keep, OutputLimit, task::Intent};
use crate::{AgentTx, Conversation, Invocation, Settings, environment::MaskedStream, inbox::RunScope};

/// The lane of a tool task that holds its streamed output.
pub(crate) const OUTPUT_LANE: &str = "output";

/// One call of a tool. It can also do all that an [`Invocation`] can.
#[derive(Clone)]
pub struct Call {
    invocation: Invocation,
    id: String,
    pub(super) key: TaskId,
    pub(super) checkpoint: Option<Json>,
    wake: Option<Wake>,
    /// Whether it is being checked or cancelled rather than run, and so may start nothing.
    pub(super) winding_up: bool,
    progress: Progress,
    limit: OutputLimit,
    stream: Arc<Mutex<Stream>>,
}

#[derive(Default)]
struct Stream {
    /// Unlike its sibling for `str`, this remembers an escape that is split between two writes.
    escapes: StripBytes,
    /// It is made at the first write, when the environment has been reached and its secrets are known.
    masked: Option<MaskedStream>,
    /// All bytes streamed, kept or not.
    bytes: u64,
}

impl Deref for Call {
    type Target = Invocation;

    fn deref(&self) -> &Invocation {
        &self.invocation
    }
}

impl Call {
    pub(super) fn new(task: &TaskContext, invocation: &Invocation, intent: &Intent, limit: OutputLimit) -> Self {
        let mut invocation = invocation.clone();
        invocation.place.cwd.clone_from(&intent.cwd);
        invocation.place.environment.clone_from(&intent.environment);
        Self {
            invocation,
            id: intent.id.clone(),
            key: task.id(),
            checkpoint: intent.parked.clone(),
            wake: task.wake().filter(|_| intent.parked.is_some()).cloned(),
            winding_up: false,
            progress: task.progress(),
            limit,
            stream: Arc::default(),
        }
    }

    /// The id that pairs the call with its result.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// An idempotency key: unique in the store, and the same each time that this call runs.
    pub fn key(&self) -> String {
        self.key.to_string()
    }

    /// Streams output. Watchers see it at once, it survives a crash, and it becomes the result unless the tool
    /// returns text of its own. Terminal escapes are removed, and [secrets](crate::environment::Secret) are masked.
    pub fn write(&self, text: &str) {
        let mut stream = self.stream.lock();
        let mut plain = Vec::with_capacity(text.len());
        for (index, line) in text.split('\n').enumerate() {
            // An escape ends with its line, so that a stray one in binary output cannot swallow all that follows.
            if index > 0 {
                plain.push(b'\n');
                stream.escapes = StripBytes::new();
            }
            stream.escapes.strip_next(line.as_bytes()).for_each(|piece| plain.extend_from_slice(piece));
        }
        let masked = stream.masked.get_or_insert_with(|| MaskedStream::new(self.harness().agent.mask()));
        let shown = masked.push(String::from_utf8_lossy(&plain).into_owned());
        self.show(&mut stream, &shown);
    }

    fn show(&self, stream: &mut Stream, plain: &str) {
        let held = self.limit.held_bytes();
        let wanted = match self.limit.keep {
            Keep::Start => plain.ceil_char_boundary(held.saturating_sub(usize::try_from(stream.bytes).unwrap_or(held))),
            Keep::End => plain.len(),
        };
        stream.bytes += plain.len() as u64;
        self.progress.append(
            OUTPUT_LANE,
            &plain[..wanted],
            if self.limit.keep == Keep::End { held } else { usize::MAX },
        );
    }

    /// Shows what was held back as the possible start of a secret, and counts all that was streamed.
    pub(super) fn end_stream(&self) -> u64 {
        let mut stream = self.stream.lock();
        if let Some(rest) = stream.masked.as_mut().map(MaskedStream::finish).filter(|rest| !rest.is_empty()) {
            self.show(&mut stream, &rest);
        }
        stream.bytes
    }

    /// What the call parked with, if it has been woken.
    pub fn checkpoint<T: DeserializeOwned>(&self) -> Result<Option<T>, Error> {
        self.checkpoint.as_ref().map(Json::parse).transpose()
    }

    /// What woke the call, if it had parked.
    pub fn wake(&self) -> Option<&Wake> {
        self.wake.as_ref()
    }

    /// The value of the signal that woke the call, if one did.
    pub fn signal<T: DeserializeOwned>(&self) -> Result<Option<T>, Error> {
        match self.wake() {
            Some(Wake::Signal { value, .. }) => value.parse().map(Some),
            _ => Ok(None),
        }
    }

    /// Makes a commit once for this call: if the call runs again, `key` finds the first result instead.
    pub async fn once<T: Serialize + DeserializeOwned + Send>(
        &self,
        key: &str,
        mut body: impl FnMut(&mut Tx<'_>) -> Result<T, Error> + Send,
    ) -> Result<T, Error> {
        if self.winding_up {
            return Err(Error::invalid("a call that is being checked or cancelled cannot start anything"));
        }
        self.commit(|tx| match tx.recall(key)? {
            Some(first) => Ok(first),
            None => body(tx).and_then(|value| tx.memo(key, &value)),
        })
        .await
    }

    /// Starts a task that the call owns, once for each `key`. Park on it to wait for it.
    pub async fn spawn<T: Task + Clone>(&self, key: &str, task: T) -> Result<TaskRef<T>, Error> {
        self.once(key, move |tx| tx.spawn_child(task.clone())).await
    }

    /// Creates a conversation that the call owns, once for each `key`. It starts with this conversation's settings,
    /// as `adjust` changes them, and follows its [limits](Settings), which `adjust` can only narrow.
    ///
    /// To carry on with it after a crash, make the tool [safe to replay](crate::Tool::replay_safe), and give what you
    /// ask a [request id](crate::Input::request_id).
    pub async fn subagent(&self, key: &str, adjust: impl Fn(&mut Settings) + Send) -> Result<Conversation, Error> {
        let id: ConversationId = self.once(key, move |tx| tx.create_subagent(None, &adjust)).await?;
        Ok(self.harness().conversation_by_id(id))
    }

    /// Drops `guard` when the run ends, or when this process lets go of the conversation.
    pub async fn keep_until_run_ends(&self, guard: Box<dyn Send + Sync>) -> Result<(), Error> {
        self.conversation().read(|reader| reader.attachment::<RunScope>()).await?.0.lock().push(guard);
        Ok(())
    }
}
