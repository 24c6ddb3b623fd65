//! What a guest can do with a conversation.

use std::path::PathBuf;

use abide::{
    Abort, Conversation, Entry, EntryId, EntryRange, Error, NewConversation, SettingsPatch, Write,
    operations::Forks,
    tools::guest::{Commit, NewInput, NewWrite, Place},
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::opening::{EXTENSION, Opened};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Act {
    Ask(NewInput),
    Submit(NewInput),
    /// Follows it from now on. With an input, that is submitted, and the events end with its answer.
    Events(Option<NewInput>),
    Write(NewWrite),
    Reset {},
    Abort {
        background: bool,
    },
    Continue {},
    Compact {
        instructions: Option<String>,
    },
    Fork {
        at: EntryId,
        name: Option<String>,
        dependant: bool,
    },
    Rename {
        name: String,
    },
    Archive {
        archived: bool,
    },
    Markdown {},
    Settings {},
    Configure(Map<String, Value>),
    Share {
        cwd: Option<PathBuf>,
    },
    Permissions {},
    Approvals {},
    Questions {},
    Entries {
        after: Option<EntryId>,
        before: Option<EntryId>,
        last: Option<usize>,
    },
    Usage {},
    Idle {},
    Diagnose {},
    EraseEntry {
        entry: EntryId,
        by: String,
    },
    Erase {
        forks: Option<Forks>,
        by: String,
    },
    ReadDocument(Place),
    Commit(Commit),
}

impl Act {
    pub(crate) async fn perform(self, opened: &Opened, chat: Conversation) -> Result<Value, Error> {
        match self {
            Self::Ask(input) => Ok(json!(chat.ask(input.into_input()?).await?)),
            rare => Box::pin(rare.perform_other(opened, chat)).await,
        }
    }

    async fn perform_other(self, opened: &Opened, chat: Conversation) -> Result<Value, Error> {
        Ok(match self {
            Self::Ask(input) | Self::Submit(input) => json!(chat.submit(input.into_input()?).await?.id()),
            Self::Events(input) => opened.streams.begin(&chat, input.map(NewInput::into_input).transpose()?).await?,
            Self::Write(write) => json!(chat.write(write.into()).await.map(drop)?),
            Self::Reset {} => json!(chat.write(Write::reset()).await.map(drop)?),
            Self::Abort { background } => json!(chat.abort_with(Abort { background, ..Abort::default() }).await?),
            Self::Continue {} => json!(chat.continue_run().await?.id()),
            Self::Compact { instructions } => json!(chat.compact(instructions.as_deref()).await?),
            Self::Fork { at, name, dependant } => {
                let new = name.map_or_else(NewConversation::new, NewConversation::named);
                json!(chat.fork(at, if dependant { new.dependant() } else { new }).await?.id())
            }
            Self::Rename { name } => json!(opened.operator.rename(&chat, &name).await?),
            Self::Archive { archived } => json!(opened.operator.set_archived(&chat, archived).await?),
            Self::Markdown {} => json!(opened.operator.markdown(&chat).await?),
            Self::Settings {} => json!(chat.settings().await?),
            Self::Configure(patch) => {
                json!(opened.operator.change_settings(&chat, SettingsPatch::from_json(&patch)?).await?)
            }
            Self::Share { cwd } => json!(opened.operator.share(&chat, cwd).await?),
            Self::Permissions {} => {
                let tools = chat.permissions().await?.tools;
                Value::Object(tools.into_iter().map(|ruling| (ruling.tool, json!(ruling.rule))).collect())
            }
            Self::Approvals {} => json!(chat.approvals().await?),
            Self::Questions {} => json!(chat.questions().await?),
            Self::Entries { after, before, last } => {
                let range = last.into_iter().fold(EntryRange::ALL.after(after).before(before), EntryRange::last);
                chat.entries(range).await?.iter().map(with_text).collect()
            }
            Self::Usage {} => json!(chat.tree_usage().await?),
            Self::Idle {} => json!(chat.idle().await?),
            Self::Diagnose {} => json!(chat.diagnose().await?),
            Self::EraseEntry { entry, by } => json!(chat.erase_entry(entry, &by).await?.entries),
            Self::Erase { forks: Some(forks), by } => json!(chat.erase_with(&by, forks).await?.entries),
            Self::Erase { by, .. } => json!(chat.erase(&by).await?.entries),
            Self::ReadDocument(place) => serde_json::to_value(chat.read(|reader| place.get(reader, EXTENSION)).await?)?,
            Self::Commit(commit) => json!(chat.request(&opened.bridge.prepare(commit).await?).await?),
        })
    }
}

pub(crate) fn with_text(entry: &Entry) -> Value {
    let mut described = json!(entry);
    described["text"] = entry.text().into();
    if let Some(metadata) = entry.metadata() {
        described["metadata"] = metadata.clone();
    }
    described
}
