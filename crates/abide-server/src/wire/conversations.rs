use std::{borrow::Cow, collections::BTreeMap, path::PathBuf};

use abide_harness::{
    Compacted, ContextSize, Entry, EntryId, Message, PromptSection, Rewrite, Settings, Spending, ToolSpec,
};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub(crate) use abide_app::ConversationSummary;

/// A conversation, and the subagents of its tree.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ConversationDetails {
    /// The conversation.
    #[serde(flatten)]
    pub(crate) summary: ConversationSummary,
    /// The newest 200, oldest first.
    pub(crate) subagents: Vec<ConversationSummary>,
    /// The tools of its extensions, whether or not its settings offer them.
    pub(crate) tools: Vec<String>,
    /// Whether its answers are sent to a chat. They are not while the chat is switched off or not allowed.
    pub(crate) answers_chat: bool,
}

/// Asks for a conversation.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Create {
    /// Its name. If the caller sees a conversation of that name, the reply is that one. The names that a limited token
    /// gives are its own, and never meet anyone else's.
    pub(crate) name: Option<String>,
    /// Whether a name in use is a 409 instead.
    #[serde(default)]
    pub(crate) exclusive: bool,
    /// What it starts with, in place of the server's defaults. One that is found by its name keeps its own.
    pub(crate) settings: Option<SettingsPatch>,
    /// Whether it is shared from the start, as one for end users should be. It then works in the `cwd` of `settings`, or
    /// else in a directory of its own.
    #[serde(default)]
    pub(crate) shared: bool,
    /// Makes it exactly-once: the same id from the same token gives the first conversation again. Up to 200 bytes.
    pub(crate) request_id: Option<String>,
}

/// Renames or archives a conversation.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Refile {
    /// Its new name.
    pub(crate) name: Option<String>,
    /// Whether it is out of the usual lists, until its next input.
    pub(crate) archived: Option<bool>,
}

/// The fields of [`Settings`] to replace, or with null to unset.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct SettingsPatch(pub(crate) Map<String, Value>);

impl SettingsPatch {
    pub(crate) fn read(&self) -> Result<abide_harness::SettingsPatch, abide_harness::Error> {
        abide_harness::SettingsPatch::from_json(&self.0)
    }
}

impl JsonSchema for SettingsPatch {
    fn schema_name() -> Cow<'static, str> {
        "SettingsPatch".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut fields = Settings::json_schema(generator).remove("properties").unwrap_or_default();
        for field in fields.as_object_mut().into_iter().flat_map(Map::values_mut) {
            *field = json!({ "anyOf": [field, { "type": "null" }] });
        }
        let description = "The settings to replace. Null unsets one.";
        json_schema!({ "type": "object", "description": description, "properties": fields, "additionalProperties": false })
    }
}

/// Changes settings.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(crate) struct ChangeSettings {
    /// The changes.
    #[serde(flatten)]
    pub(crate) patch: SettingsPatch,
    /// All settings, as they were read. If they are now otherwise, nothing is changed, and the reply is a 409 `changed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) if_unchanged: Option<Settings>,
}

/// Asks for a fork.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fork {
    /// The last entry to keep.
    pub(crate) at: EntryId,
    /// The fork's unique name.
    pub(crate) name: Option<String>,
}

/// Stops a conversation's work.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Abort {
    /// Whether its background work stops too. Schedules and outgoing messages stay.
    pub(crate) background: bool,
    /// Whether queued inputs stay, and run next.
    pub(crate) keep_queued: bool,
}

/// Asks for a summary of the older part of the context.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Compact {
    /// What the summary should attend to.
    pub(crate) instructions: Option<String>,
}

/// What a compaction came to.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Compaction {
    /// Whether there is a summary.
    pub(crate) outcome: Compacted,
}

/// Starts the context afresh. History stays.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Reset {
    /// The first thing that the model then sees.
    pub(crate) note: Option<String>,
}

/// Makes a conversation shared, for good.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Share {
    /// The directory that its tools are confined to. Without one, it gets an empty one of its own.
    pub(crate) cwd: Option<PathBuf>,
}

/// An entry, with its visible text.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct EntryItem {
    /// The entry.
    #[serde(flatten)]
    pub(crate) entry: Entry,
    /// Its text, without thinking, calls or images.
    pub(crate) text: String,
}

impl EntryItem {
    /// Only an operator sees what the sender of an input attached to it.
    pub(crate) fn shown_to(user: &abide_app::User, mut entry: Entry) -> Self {
        if !user.is_operator() {
            hide_attached(&mut entry);
        }
        Self { text: entry.text(), entry }
    }
}

/// Takes out of an input its metadata, and what a chat page has sent with it.
pub(crate) fn hide_attached(entry: &mut Entry) {
    if let Some(data) = entry.data.as_object_mut().filter(|_| entry.kind == abide_harness::kind::USER) {
        data.shift_remove(Entry::METADATA);
        data.shift_remove(crate::chat::Terms::KEY);
        if data.is_empty() {
            entry.data = Value::Null;
        }
    }
}

/// What a model was given.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ModelContext {
    /// The system prompt.
    pub(crate) sections: Vec<PromptSection>,
    /// The tools on offer.
    pub(crate) tools: Vec<ToolSpec>,
    /// The messages, in order.
    pub(crate) messages: Vec<Message>,
    /// About how many tokens that is.
    pub(crate) tokens: u64,
    /// What hooks changed before it was sent, by the name of their extension. Their changes are not stored.
    pub(crate) rewritten_by: BTreeMap<String, Rewrite>,
}

/// What a conversation has spent, and how full its context is.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct UsageReport {
    /// Without its subagents.
    pub(crate) own: Spending,
    /// Its whole tree.
    pub(crate) tree: Spending,
    /// Its context.
    pub(crate) context: ContextSize,
}

/// A document's current value.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct DocumentItem {
    /// The name of its type.
    pub(crate) kind: String,
    /// Which of that kind it is. Empty when there is only one.
    pub(crate) key: String,
    /// Its value. Null once it has been retired.
    pub(crate) value: Value,
}

/// A document, and how it came to be.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct DocumentHistory {
    /// The document.
    #[serde(flatten)]
    pub(crate) document: DocumentItem,
    /// The newest 50 of the values that the store keeps, oldest first.
    pub(crate) revisions: Vec<DocumentRevision>,
}

/// A document's value after one commit.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct DocumentRevision {
    /// The tree's version after that commit.
    pub(crate) number: u64,
    /// The value, or null if the commit retired it.
    pub(crate) value: Value,
}

/// The data of a watch's `tree` event: something in the conversation's tree has been stored.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct TreeVersion {
    /// How many commits the tree has had.
    pub(crate) version: u64,
}
