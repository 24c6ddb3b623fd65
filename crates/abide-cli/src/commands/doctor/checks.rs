//! What the doctor finds, printed as it goes.

use std::{fmt::Display, process::ExitCode};

use anstyle::Style;
use anyhow::Result;
use serde::Serialize;

use crate::terminal::{self, BOLD, DIM, RED, YELLOW, paint};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    Note,
    Problem,
}

#[derive(Serialize)]
pub(crate) struct Check {
    status: Status,
    subject: String,
    message: String,
    remedy: Option<String>,
}

impl Check {
    pub(crate) fn ok(subject: impl Display, message: impl Display) -> Self {
        Self { status: Status::Ok, subject: subject.to_string(), message: message.to_string(), remedy: None }
    }

    /// Something worth knowing, that is not wrong.
    pub(crate) fn note(subject: impl Display, message: impl Display, remedy: impl Into<Option<String>>) -> Self {
        Self { status: Status::Note, remedy: remedy.into(), ..Self::ok(subject, message) }
    }

    pub(crate) fn problem(subject: impl Display, message: impl Display, remedy: impl Display) -> Self {
        Self { status: Status::Problem, remedy: Some(remedy.to_string()), ..Self::ok(subject, message) }
    }

    /// A problem whose error says what to do.
    pub(crate) fn failed(subject: impl Display, error: impl Display) -> Self {
        Self { status: Status::Problem, ..Self::ok(subject, format_args!("{error:#}")) }
    }

    fn painted(&self) -> String {
        let status = match self.status {
            Status::Ok => paint(DIM, "ok     "),
            Status::Note => paint(YELLOW, "note   "),
            Status::Problem => paint(RED, "problem"),
        };
        let remedy = self.remedy.iter().map(|remedy| format!("\n{}", paint(Style::new(), remedy)));
        let line = format!("{status} {}: {}", paint(BOLD, &self.subject), paint(Style::new(), &self.message));
        (line + &remedy.collect::<String>()).replace('\n', "\n        ")
    }
}

pub(crate) struct Checks {
    json: bool,
    has_problem: bool,
    /// The first failure to print.
    printed: Result<()>,
}

impl Checks {
    pub(super) fn new(json: bool) -> Self {
        Self { json, has_problem: false, printed: Ok(()) }
    }

    pub(crate) fn add(&mut self, check: Check) {
        self.has_problem |= check.status == Status::Problem;
        if self.printed.is_ok() {
            let printed = if self.json { terminal::print_json(&check) } else { terminal::print_line(&check.painted()) };
            self.printed = printed.map(drop);
        }
    }

    pub(crate) fn extend(&mut self, checks: impl IntoIterator<Item = Check>) {
        checks.into_iter().for_each(|check| self.add(check));
    }

    pub(super) fn conclude(self) -> Result<ExitCode> {
        self.printed.map(|()| if self.has_problem { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}
