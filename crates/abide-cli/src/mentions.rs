//! `@path` in what a person types, which attaches a file of this machine to their message.

use std::{path::Path, sync::Arc};

use abide::{
    Input,
    environment::{Environment, Environments, Mask, Site},
    message::Image,
    record::TreeId,
    tools::read::{ReadArgs, read},
};
use anyhow::Result;
use serde_json::Value;

use crate::{exit::misuse, setup::Setup};

const MOST_FILES: usize = 8;

/// What stands between a message and each file that is attached to it.
const OPENING: &str = "\n\n<attached path=";

/// What may end the sentence or the bracket in which a path is the last word.
const PUNCTUATION: &[char] = &['.', ',', ';', ':', '!', '?', ')', '。', '，', '；', '：', '！', '？', '）', '、'];

/// A message with the files that it names.
#[derive(Default)]
pub(crate) struct Attached {
    pub(crate) text: String,
    pub(crate) images: Vec<Image>,
    /// What the person should know: each file that was attached, and each that seems meant but is not there.
    pub(crate) notes: Vec<String>,
}

impl Attached {
    pub(crate) fn nothing(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Adds a file's text, behind all that the message has so far.
    pub(crate) fn add_text(&mut self, path: &str, content: &str) {
        let content = content.replace("</attached>", "<\\/attached>");
        self.text.push_str(&format!("{OPENING}{}>\n{content}\n</attached>", Value::from(path)));
    }

    pub(crate) fn input(&self) -> Input {
        self.images.iter().cloned().fold(Input::text(&self.text), Input::image)
    }
}

/// The files that paths lead to from the directory of the person's shell, which is what completes them.
pub(crate) struct Files {
    environment: Arc<dyn Environment>,
}

impl Files {
    pub(crate) async fn here(setup: &Setup) -> Result<Self> {
        Ok(Self { environment: setup.local().open(Site::new(TreeId::STORE.root(), None)).await? })
    }

    /// Each file is given as `read` would give it, so a long one is cut and says how to read on.
    pub(crate) async fn attach_to(&self, message: &str) -> Result<Attached> {
        let mut attached = Attached::nothing(message);
        let mut paths = Vec::new();
        for word in mentions(message) {
            match self.path_in(word).await {
                Some(path) if paths.contains(&path) => {}
                Some(_) if paths.len() == MOST_FILES => {
                    return Err(misuse(format_args!("a message takes at most {MOST_FILES} files with @")));
                }
                Some(path) => paths.push(path),
                None if looks_like_path(word) => {
                    attached.notes.push(format!("There is no file @{word}, so that is sent as it stands."));
                }
                None => {}
            }
        }
        for path in paths {
            self.add(path, &mut attached).await?;
        }
        Ok(attached)
    }

    async fn path_in<'a>(&self, word: &'a str) -> Option<&'a str> {
        for path in [word, word.trim_end_matches(PUNCTUATION)] {
            let is_named = !path.chars().all(|letter| letter == '.');
            if is_named && self.environment.metadata(Path::new(path)).await.is_ok() {
                return Some(path);
            }
        }
        None
    }

    async fn add(&self, path: &str, attached: &mut Attached) -> Result<()> {
        let output = read(&*self.environment, ReadArgs { path: path.into(), offset: None, limit: None }).await?;
        let mut content = output.text.unwrap_or_default();
        if output.is_error {
            return Err(misuse(format_args!("cannot attach @{path}: {content}")));
        }
        Mask::new(&self.environment.secrets()).apply(&mut content);
        let lines = [content.trim_end_matches('\n')].into_iter().chain(output.diagnostics.iter().map(String::as_str));
        attached.add_text(path, &Vec::from_iter(lines).join("\n"));
        attached.images.extend(output.images);
        attached.notes.push(format!("Attached {path}."));
        Ok(())
    }
}

/// What the person typed of a message that may have files attached.
pub(crate) fn typed(text: &str) -> &str {
    match text.split_once(OPENING) {
        Some((typed, _)) if text.ends_with("\n</attached>") => typed,
        _ => text,
    }
}

/// What follows each `@` that begins a word, up to a space or within double quotes. Fenced code has none.
fn mentions(message: &str) -> impl Iterator<Item = &str> {
    let prose = message.split("```").step_by(2);
    prose.flat_map(|text| {
        text.match_indices('@').filter_map(move |(at, _)| {
            let begins_word = text[..at].chars().next_back().is_none_or(|before| {
                before.is_whitespace() || before == '(' || !(before.is_ascii() || before.is_lowercase())
            });
            let rest = &text[at + 1..];
            let word = match rest.strip_prefix('"') {
                Some(quoted) => quoted.split_once('"')?.0,
                None => rest.split(char::is_whitespace).next()?,
            };
            (begins_word && !word.is_empty()).then_some(word)
        })
    })
}

fn looks_like_path(word: &str) -> bool {
    word.trim_end_matches(PUNCTUATION).contains(['/', '.'])
}
