//! A script's text, and the places in it.

use std::{fmt, path::Path};

use serde::Serialize;

use crate::quickjs::Bytecode;

/// What went wrong in a script.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ScriptError {
    /// The script's path.
    pub file: String,
    /// The line, counted from 1, if one is to blame.
    pub line: Option<u32>,
    /// The cause.
    pub message: String,
}

impl ScriptError {
    /// The same, with the whole path for the operator.
    pub(super) fn within(self, folder: &Path) -> Self {
        Self { file: folder.join(&self.file).display().to_string(), ..self }
    }
}

impl fmt::Display for ScriptError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.message),
            None => write!(f, "{}: {}", self.file, self.message),
        }
    }
}

impl std::error::Error for ScriptError {}

/// One version of one script.
pub(super) struct Source {
    /// The extension's name.
    pub(super) name: String,
    /// `NAME.js`. Models are told this, and not where the operator keeps it.
    pub(super) file: String,
    pub(super) text: String,
    pub(super) bytecode: Bytecode,
}

impl Source {
    pub(super) fn new(name: &str, text: String) -> Self {
        Self { name: name.into(), file: file_name(name), text, bytecode: Bytecode::default() }
    }

    pub(super) fn error(&self, line: Option<u32>, message: impl Into<String>) -> ScriptError {
        ScriptError { file: self.file.clone(), line, message: message.into() }
    }

    pub(super) fn line_in_stack(&self, stack: &str) -> Option<u32> {
        crate::quickjs::line_in_stack(stack, &self.file)
    }

    /// The first line of code that holds `word`.
    pub(super) fn line_with(&self, word: &str) -> Option<u32> {
        let is_comment = |line: &str| line.trim_start().starts_with(['/', '*']);
        (1..).zip(self.text.lines()).find(|(_, line)| line.contains(word) && !is_comment(line)).map(|(at, _)| at)
    }
}

pub(super) fn file_name(name: &str) -> String {
    format!("{name}.js")
}
