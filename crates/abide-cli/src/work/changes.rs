//! What a command changes about a conversation as its run starts.

use std::path::PathBuf;

use abide::{Budget, Document, Error, Settings, Tx};

use crate::args::Tuning;

/// The flags that were given, and the configuration's guard. All else stays as the conversation has it.
#[derive(Clone, Default)]
pub(crate) struct Changes {
    pub(crate) tuning: Tuning,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) environment: Option<String>,
    pub(crate) tools: Option<Vec<String>>,
    pub(crate) guarded: Option<Vec<String>>,
}

impl From<Tuning> for Changes {
    fn from(tuning: Tuning) -> Self {
        Self { tuning, ..Self::default() }
    }
}

impl Changes {
    pub(crate) fn applied_to(&self, old: &Settings) -> Settings {
        let (Self { tuning, cwd, environment, tools, guarded }, old) = (self.clone(), old.clone());
        let budget = Budget {
            tokens: tuning.budget_tokens.map(Into::into).or(old.budget.tokens),
            dollars: tuning.budget_dollars.map(|dollars| dollars.0).or(old.budget.dollars),
        };
        Settings {
            model: tuning.model.or(old.model),
            thinking: tuning.thinking.or(old.thinking),
            cwd: cwd.or(old.cwd),
            environment: environment.or(old.environment),
            tools: tools.or(old.tools),
            needs_approval: guarded.or(old.needs_approval),
            budget,
            ..old
        }
    }

    /// The settings for an input to carry. A budget is replaced whole, so a figure that stays is taken from `now`.
    pub(crate) fn for_input(&self, now: &Settings) -> Settings {
        let changes_budget = self.tuning.budget_tokens.is_some() || self.tuning.budget_dollars.is_some();
        let budget = if changes_budget { now.budget } else { Budget::default() };
        self.applied_to(&Settings { budget, ..Settings::default() })
    }

    pub(crate) fn apply(&self, tx: &mut Tx<'_>) -> Result<(), Error> {
        tx.edit(Settings::doc(), |settings| *settings = self.applied_to(settings))
    }
}
