//! A conversation as Markdown, for people to read.
//!
//! The model's answers are Markdown already. All else stays text: inputs are quoted with their marks escaped, and what
//! tools took and gave is in code blocks.

use std::fmt::Write;

use abide_harness::{Block, Content, Conversation, Entry, EntryRange, Error, Reply, Stop, ToolResult, kind};
use pulldown_cmark::{Event, Parser, Tag};

use crate::{authors::is_automatic, user::User};

/// How many entries are read at once.
const PAGE: usize = 200;

impl User {
    /// A conversation's inputs, answers and calls, without its prompt, its reasoning or its inputs' metadata.
    pub async fn markdown(&self, conversation: &Conversation) -> Result<String, Error> {
        let title = self.title(conversation).await?;
        let mut page = format!("# {}\n", escaped(if title.is_empty() { "Conversation" } else { &title }));
        let Some(newest) = conversation.entries(EntryRange::ALL.last(1)).await?.pop() else { return Ok(page) };
        let mut range = EntryRange::ALL.through(newest.id).first(PAGE);
        let mut is_answering = false;
        while let entries = conversation.entries(range).await?
            && let Some(last) = entries.last()
        {
            range = range.after(last.id);
            entries.iter().for_each(|entry| add_entry(&mut page, entry, &mut is_answering));
        }
        Ok(page)
    }
}

fn add_entry(page: &mut String, entry: &Entry, is_answering: &mut bool) {
    let mut add = |block: String| _ = writeln!(page, "\n{block}");
    if let Some(reply) = entry.reply() {
        if !std::mem::replace(is_answering, true) {
            add("## Assistant".into());
        }
        blocks_of(reply).into_iter().for_each(add);
    } else if let Some(result) = entry.result().cloned().or_else(|| entry.late_result()) {
        add(result_block(&result));
    } else if entry.kind == kind::USER {
        *is_answering = false;
        let author = entry.author.as_deref().unwrap_or("operator");
        add(format!("## {}", if is_automatic(author) { "Abide".into() } else { escaped(author) }));
        let parts = entry.messages.iter().flat_map(|message| message.content());
        parts
            .map(|part| if let Content::Text(text) = part { quoted(text) } else { "*An image.*".into() })
            .for_each(add);
    } else if entry.kind == kind::APPROVAL {
        let [tool, outcome] = ["tool", "outcome"].map(|key| escaped(entry.data[key].as_str().unwrap_or("erased")));
        let by = entry.author.as_deref().map(|by| format!(" by {}", escaped(by))).unwrap_or_default();
        add(format!("*A call of {tool}: {outcome}{by}.*"));
    } else if entry.kind == kind::RESET {
        add("*The context starts afresh here.*".into());
    }
}

fn blocks_of(reply: &Reply) -> Vec<String> {
    let text = reply.text();
    let mut blocks = Vec::from_iter((!text.trim().is_empty()).then(|| contained(text.trim_end())));
    for block in &reply.blocks {
        if let Block::Call(call) = block {
            blocks.push(format!("**Call of {}**\n\n{}", escaped(&call.name), fenced("json", &call.arguments)));
        }
    }
    match reply.stop {
        Stop::Aborted => blocks.push("*This reply was interrupted.*".into()),
        Stop::Error(_) => blocks.push("*This reply failed.*".into()),
        Stop::Length => blocks.push("*The output limit cut this reply.*".into()),
        Stop::End | Stop::ToolUse => {}
    }
    blocks
}

fn result_block(result: &ToolResult) -> String {
    let word = if result.error.is_some() { "Error" } else { "Result" };
    format!("**{word} of {}**\n\n{}", escaped(&result.tool), fenced("text", &result.text()))
}

/// A model's Markdown, unless it could run or fetch something where the page is shown, or swallow what follows it.
fn contained(markdown: &str) -> String {
    const NEXT: &str = "\n\n---";
    let followed = format!("{markdown}{NEXT}");
    let is_web = |url: &str| ["http://", "https://", "mailto:", "#"].iter().any(|start| url.starts_with(start));
    let mut last = None;
    for event in Parser::new(&followed) {
        match &event {
            Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Image { .. }) => {
                return fenced("markdown", markdown);
            }
            Event::Start(Tag::Link { dest_url, .. }) if dest_url.contains(':') && !is_web(dest_url) => {
                return fenced("markdown", markdown);
            }
            _ => last = Some(event),
        }
    }
    if last == Some(Event::Rule) { markdown.into() } else { fenced("markdown", markdown) }
}

fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}

fn quoted(text: &str) -> String {
    let lines = text.trim_end().lines().flat_map(|line| line.split('\r'));
    Vec::from_iter(lines.map(|line| format!("> {}", escaped(line)))).join("  \n")
}

/// One line, which Markdown shows as it is.
fn escaped(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for letter in text.chars() {
        let starts_block = "-+=".contains(letter) && escaped.trim_start().is_empty();
        if starts_block || "\\`*_[]<>#|~&".contains(letter) {
            escaped.push('\\');
        }
        escaped.push(if letter.is_control() { ' ' } else { letter });
    }
    escaped
}
