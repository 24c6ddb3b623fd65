//! Checking what `abide run` was asked, before anything is created.

use std::{
    io::{self, Read},
    path::PathBuf,
};

use abide::{Settings, core::MAX_RECORD_BYTES};
use anyhow::Result;
use sha2::{Digest, Sha256};

use super::Run;
use crate::{exit::misuse, setup::Setup, work::Changes};

/// Half of what a record may hold, which leaves room for JSON's escapes.
const MAX_PROMPT_BYTES: usize = MAX_RECORD_BYTES / 2;

/// The command's arguments, checked.
pub(super) struct Order {
    pub(super) prompt: String,
    pub(super) conversation: Option<String>,
    pub(super) request_id: Option<String>,
    pub(super) directory: PathBuf,
    pub(super) changes: Changes,
    pub(super) json: bool,
    pub(super) afresh: bool,
}

impl Order {
    pub(super) async fn check(setup: &Setup, args: Run) -> Result<Self> {
        let (directory, changes) = Changes::from_flags(setup, args.tuning, args.workplace).await?;
        // In a store that exists, the conversation may have a model of its own, or the answer may be there already.
        if setup.store.missing().is_some() || (changes.tuning.model.is_some() && args.request_id.is_none()) {
            changes.first_settings(setup, &directory)?;
        }
        // A request id is known only within its conversation, so without one it names its own.
        let conversation = args.conversation.or_else(|| args.request_id.as_ref().map(|id| format!("request:{id}")));
        let (prompt, request_id) = (prompt(args.prompt)?, args.request_id);
        Ok(Self { prompt, conversation, request_id, directory, changes, json: args.json, afresh: args.new })
    }

    /// What makes two commands the same. The default model is no part of it: work is not redone because that changed.
    pub(super) fn fingerprint(&self) -> Result<String> {
        let options = Changes { cwd: None, guarded: None, ..self.changes.clone() }.applied_to(&Settings::default());
        let parts = serde_json::to_vec(&(&self.prompt, &self.directory, &self.conversation, options))?;
        Ok(Sha256::digest(parts)[..16].iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

fn prompt(argument: String) -> Result<String> {
    let mut prompt = argument;
    if prompt == "-" {
        let mut bytes = Vec::new();
        io::stdin()
            .take(MAX_PROMPT_BYTES as u64 + 1)
            .read_to_end(&mut bytes)
            .map_err(|error| misuse(format_args!("cannot read the prompt from standard input: {error}")))?;
        if bytes.len() > MAX_PROMPT_BYTES {
            let limit = MAX_PROMPT_BYTES >> 20;
            return Err(misuse(format_args!("the prompt is over {limit} MiB; name a file for the agent to read")));
        }
        let text = String::from_utf8(bytes).map_err(|_| misuse("standard input is not UTF-8 text; convert it"))?;
        prompt = text.trim_start_matches('\u{feff}').into();
    }
    if prompt.trim().is_empty() {
        return Err(misuse("the prompt is empty; say what to do, or pass - and give it on standard input"));
    }
    Ok(prompt)
}
