//! Putting a call before a person.

use std::{
    io::{self, IsTerminal, Write},
    sync::atomic::Ordering,
    thread,
};

use abide::Approval;
use rustix::termios::{QueueSelector, tcflush, tcgetpgrp};
use tokio::sync::mpsc;

use super::{BOLD, MID_LINE, YELLOW, paint, tell, text};
use crate::setup::Setup;

/// The author of what is done on the command line. The server has the same name for its operator.
pub(crate) const OPERATOR: &str = "operator";

/// The call with all its arguments, exactly.
fn describe(approval: &Approval) -> String {
    let is_subagent = approval.conversation != approval.conversation.tree.root();
    let caller = if is_subagent { format!(" in subagent {}", approval.conversation) } else { String::new() };
    let heading = paint(YELLOW.bold(), format_args!("{} needs approval{caller}:", approval.tool));
    format!("{heading}\n{}", text::unambiguous(&format!("{:#}", approval.arguments)))
}

/// The call, and the command that decides it.
pub(crate) fn with_command(approval: &Approval, setup: &Setup) -> String {
    let command = paint(BOLD, setup.command(&["approve", &approval.id.to_string()]));
    format!("{}\nTo approve it (or, with --deny, deny it): {command}", describe(approval))
}

pub(crate) fn announce(approval: &Approval, setup: &Setup) {
    tell(&with_command(approval, setup));
}

/// The person at the terminal.
#[derive(Default)]
pub(crate) struct Person {
    lines: Option<mpsc::UnboundedReceiver<String>>,
}

impl Person {
    /// Whether there is one. A job in the background would be stopped for reading.
    pub(crate) fn is_present() -> bool {
        let in_background = tcgetpgrp(io::stdin()).is_ok_and(|group| group != rustix::process::getpgrp());
        io::stdin().is_terminal() && io::stderr().is_terminal() && !in_background
    }

    /// Whether they approve the call. Gives nothing once input has ended.
    pub(crate) async fn ask(&mut self, approval: &Approval) -> Option<bool> {
        // What was typed before the call was shown is no answer to it.
        let _ = tcflush(io::stdin(), QueueSelector::IFlush);
        let lines = self.lines.get_or_insert_with(read_lines);
        while lines.try_recv().is_ok() {}

        tell(&describe(approval));
        loop {
            let _ = write!(anstream::stderr(), "{} ", paint(BOLD, "Approve it? [y/n]"));
            MID_LINE.store(true, Ordering::Relaxed);
            let line = lines.recv().await?;
            MID_LINE.store(false, Ordering::Relaxed);
            if let Some(answer) = yes_or_no(&line) {
                return Some(answer);
            }
        }
    }
}

pub(crate) fn yes_or_no(line: &str) -> Option<bool> {
    match line.trim().to_lowercase().as_str() {
        "y" | "yes" => Some(true),
        "n" | "no" => Some(false),
        _ => None,
    }
}

/// A read of a terminal cannot be cancelled, so one thread does them all.
fn read_lines() -> mpsc::UnboundedReceiver<String> {
    let (send, lines) = mpsc::unbounded_channel();
    thread::spawn(move || io::stdin().lines().map_while(Result::ok).try_for_each(|line| send.send(line)));
    lines
}
