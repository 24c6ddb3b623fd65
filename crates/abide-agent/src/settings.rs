//! What a conversation's agent is, and the limits that the host sets for all of them.

use std::{path::PathBuf, sync::Arc, time::Duration};

use abide_core::{Document, Error, ForkPolicy, Reader, Request, Tx, is_default};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Budget, ModelId, Thinking};

/// A conversation's agent. A change takes effect at the next turn, and a fork gets the settings as of its entry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Settings {
    /// The model. Without one, the harness's default is used.
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<ModelId>,
    /// The models that take over, in turn and until the run ends, while it keeps failing. Without a list, the
    /// harness's.
    #[serde(skip_serializing_if = "is_default")]
    pub fallback_models: Option<Vec<ModelId>>,
    /// The thinking level. Without one, the provider's default is used.
    #[serde(skip_serializing_if = "is_default")]
    pub thinking: Option<Thinking>,
    /// The extensions to use, in order. Without a list, all that are installed and not optional. Those that are
    /// [required](crate::Extension::required) are added to any list.
    #[serde(skip_serializing_if = "is_default")]
    pub extensions: Option<Vec<String>>,
    /// The [optional](crate::Extension::optional) extensions to use as well.
    #[serde(skip_serializing_if = "is_default")]
    pub extra_extensions: Vec<String>,
    /// Which of those extensions' tools to offer. Without a list, all of them. Either way, `read_rest` is added while
    /// the model is shown only part of a message.
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Option<Vec<String>>,
    /// The tools whose calls wait for a person, whichever process runs them. A top-level conversation's list holds
    /// for its whole tree.
    #[serde(skip_serializing_if = "is_default")]
    pub needs_approval: Option<Vec<String>>,
    /// More such tools, copied from a host's configuration. They stand apart so that the host can replace them, and
    /// leave alone what a person has chosen.
    #[serde(skip_serializing_if = "is_default")]
    pub host_needs_approval: Option<Vec<String>>,
    /// The last section of the system prompt.
    #[serde(skip_serializing_if = "is_default")]
    pub instructions: Option<String>,
    /// Where tools work, unless the conversation is [shared](crate::Sharing).
    #[serde(skip_serializing_if = "is_default")]
    pub cwd: Option<PathBuf>,
    /// The name of the environment that tools work in, such as another machine. Without one, the usual one.
    #[serde(skip_serializing_if = "is_default")]
    pub environment: Option<String>,
    /// Whether a round's calls run one at a time.
    #[serde(skip_serializing_if = "is_default")]
    pub sequential_tools: bool,
    /// How many queued steers one boundary places.
    #[serde(skip_serializing_if = "is_default")]
    pub steers: Take,
    /// How many queued follow-ups one boundary places.
    #[serde(skip_serializing_if = "is_default")]
    pub follow_ups: Take,
    /// How many tool rounds a run may take. Without a number, [`Limits::rounds`] or [`Limits::shared_rounds`].
    #[serde(skip_serializing_if = "is_default")]
    pub max_rounds: Option<u32>,
    /// Whether the conversation is compacted only when someone asks.
    #[serde(skip_serializing_if = "is_default")]
    pub manual_compaction: bool,
    /// What the whole tree may spend. Only a top-level conversation's counts.
    #[serde(skip_serializing_if = "is_default")]
    pub budget: Budget,
}

impl Document for Settings {
    const KIND: &str = "abide.settings";
    const FORK: ForkPolicy = ForkPolicy::AsOf;
}

impl Settings {
    /// The settings of the conversation at hand.
    pub fn of(reader: &Reader<'_>) -> Result<Arc<Self>, Error> {
        Ok(reader.document(Self::doc())?.unwrap_or_default())
    }

    /// The settings of the top-level conversation of the tree at hand.
    pub fn of_root(reader: &Reader<'_>) -> Result<Arc<Self>, Error> {
        Ok(reader.document(Self::doc().of(reader.conversation().tree.root()))?.unwrap_or_default())
    }

    /// The tools in either list of those that need approval.
    pub fn guarded_tools(&self) -> impl Iterator<Item = &String> {
        self.needs_approval.iter().chain(&self.host_needs_approval).flatten()
    }

    pub(crate) fn adopt_guards(&mut self, other: &Self) {
        for (own, theirs) in [
            (&mut self.needs_approval, &other.needs_approval),
            (&mut self.host_needs_approval, &other.host_needs_approval),
        ] {
            for tool in theirs.iter().flatten() {
                let own = own.get_or_insert_default();
                own.extend((!own.contains(tool)).then(|| tool.clone()));
            }
        }
    }

    /// Whether calls of this tool wait for a person in the conversation at hand.
    pub(crate) fn ask_before(reader: &Reader<'_>, tool: &str) -> Result<bool, Error> {
        let (own, root) = (Self::of(reader), Self::of_root(reader));
        let lists = |settings: Arc<Self>| settings.guarded_tools().any(|name| name == tool);
        Ok(lists(own?) || lists(root?))
    }

    /// Stores these as the settings of the conversation at hand.
    pub(crate) fn store(&self, tx: &mut Tx<'_>) -> Result<(), Error> {
        tx.edit(Self::doc(), |settings| settings.clone_from(self))
    }

    /// What can be changed by itself. Each of a budget's figures is a field.
    fn fields(&self) -> Result<Map<String, Value>, Error> {
        let mut fields: Map<String, Value> = serde_json::from_value(serde_json::to_value(self)?)?;
        if let Some(Value::Object(budget)) = fields.remove("budget") {
            fields.extend(budget.into_iter().map(|(figure, value)| (format!("budget.{figure}"), value)));
        }
        Ok(fields)
    }

    fn from_fields(fields: Map<String, Value>) -> Result<Self, Error> {
        let mut nested = Value::Object(Map::new());
        for (key, value) in fields {
            match key.strip_prefix("budget.") {
                Some(figure) => nested["budget"][figure] = value,
                None => nested[key] = value,
            }
        }
        Ok(serde_json::from_value(nested)?)
    }
}

/// How many queued inputs of one sort a boundary places.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Take {
    /// The oldest.
    #[default]
    One,
    /// All of them.
    All,
}

/// Sets some fields and leaves the others alone, so that two people's changes do not undo each other.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Configure {
    set: Map<String, Value>,
    unset: Vec<String>,
}

impl Configure {
    pub(crate) fn between(old: &Settings, new: &Settings) -> Result<Self, Error> {
        let (old, mut set) = (old.fields()?, new.fields()?);
        let unset = old.keys().filter(|key| !set.contains_key(*key)).cloned().collect();
        set.retain(|key, value| old.get(key) != Some(value));
        Ok(Self { set, unset })
    }
}

impl Request for Configure {
    const KIND: &str = "abide.configure";
    type Verdict = ();

    fn admit(&self, tx: &mut Tx<'_>) -> Result<(), Error> {
        let mut fields = Settings::of(tx)?.fields()?;
        fields.retain(|key, _| !self.unset.contains(key));
        fields.extend(self.set.clone());
        Settings::from_fields(fields)?.store(tx)
    }
}

/// Bounds that hold for every conversation of a harness.
#[derive(Clone, Debug, PartialEq)]
pub struct Limits {
    /// How many tool rounds a run may take.
    pub rounds: u32,
    /// How many it may take in a [shared](crate::Sharing) conversation.
    pub shared_rounds: u32,
    /// How many calls of one round run at once.
    pub parallel_calls: usize,
    /// For how long transient model errors are retried, not counting time in which no process ran.
    pub retry_for: Duration,
    /// How long an approval stays open before its call is given up.
    pub approval_expiry: Duration,
    /// The most tokens of any model's window that are used.
    pub max_window: u64,
    /// The tokens kept free for the reply. Above the window minus this, a turn waits for a compaction.
    pub reserve: u64,
    /// Within this many tokens below that line, a compaction starts in the background. 0 turns that off.
    pub background_margin: u64,
    /// The newest tokens that a compaction keeps as they are.
    pub keep_recent: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            rounds: 1000,
            shared_rounds: 100,
            parallel_calls: 16,
            retry_for: Duration::from_secs(3600),
            approval_expiry: Duration::from_secs(3600),
            max_window: u64::MAX,
            reserve: 16_384,
            background_margin: 32_768,
            keep_recent: 20_000,
        }
    }
}
