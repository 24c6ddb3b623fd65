//! What a command changes about a conversation as its run starts.

use std::path::{Path, PathBuf};

use abide::{Budget, Conversation, Document, Error, Settings, Tx, tools::remote::LOCAL};
use anyhow::Result;

use crate::{
    args::{Tuning, Workplace},
    exit::misuse,
    setup::{Setup, absolute, agent::Toolbox},
};

/// The flags that were given. All else stays as the conversation has it.
#[derive(Clone, Default)]
pub(crate) struct Changes {
    pub(crate) tuning: Tuning,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) environment: Option<String>,
    pub(crate) tools: Option<Vec<String>>,
}

impl From<Tuning> for Changes {
    fn from(tuning: Tuning) -> Self {
        Self { tuning, ..Self::default() }
    }
}

impl Changes {
    /// The directory of a new conversation, and what the flags change.
    pub(crate) async fn from_flags(setup: &Setup, tuning: Tuning, workplace: Workplace) -> Result<(PathBuf, Self)> {
        let toolbox = setup.check_agent().await?;
        let tools = workplace.tools.map(|list| tools(&list, &toolbox)).transpose()?;
        let (environment, named) = (workplace.environment, workplace.cwd.as_deref().unwrap_or(Path::new(".")));
        environment.iter().try_for_each(|name| setup.check_environment(name))?;
        let is_remote = environment.as_ref().is_some_and(|name| name != LOCAL);
        let directory = if is_remote { named.into() } else { working_directory(named)? };
        let cwd = workplace.cwd.map(|_| directory.clone());
        Ok((directory, Self { tuning, cwd, environment, tools }))
    }

    pub(crate) fn applied_to(&self, old: &Settings) -> Settings {
        let (Self { tuning, cwd, environment, tools }, old) = (self.clone(), old.clone());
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
            budget,
            ..old
        }
    }

    /// Only the flags that would change these settings.
    pub(crate) fn differing_from(&self, settings: &Settings) -> Self {
        fn unless<T>(flag: Option<T>, is_same: bool) -> Option<T> {
            flag.filter(|_| !is_same)
        }
        let (Self { tuning, cwd, environment, tools }, new) = (self.clone(), self.applied_to(settings));
        Self {
            tuning: Tuning {
                model: unless(tuning.model, new.model == settings.model),
                thinking: unless(tuning.thinking, new.thinking == settings.thinking),
                budget_tokens: unless(tuning.budget_tokens, new.budget.tokens == settings.budget.tokens),
                budget_dollars: unless(tuning.budget_dollars, new.budget.dollars == settings.budget.dollars),
            },
            cwd: unless(cwd, new.cwd == settings.cwd),
            environment: unless(environment, new.environment == settings.environment),
            tools: unless(tools, new.tools == settings.tools),
        }
    }

    /// The settings of a new conversation. Fails if it could not use its model.
    pub(crate) fn first_settings(&self, setup: &Setup, directory: &Path) -> Result<Settings> {
        let model = self.tuning.model.clone().map_or_else(|| setup.default_model(), Ok)?;
        setup.check_model(&model)?;
        let tuning = Tuning { model: Some(model), ..setup.tuning() };
        let defaults = Self { tuning, cwd: Some(directory.into()), ..Self::default() };
        Ok(self.applied_to(&defaults.applied_to(&Settings::default())))
    }

    /// The changes for this conversation. A directory belongs to one machine, so it is left behind.
    pub(crate) async fn suited_to(&self, conversation: &Conversation, directory: &Path) -> Result<Self> {
        if self.cwd.is_some() && conversation.sharing().await?.is_some_and(|sharing| sharing.cwd != self.cwd) {
            return Err(misuse(
                "this conversation is shared, so --cwd cannot move it; pick its directory under Settings in the inspector",
            ));
        }
        let settings = conversation.settings().await?;
        let now = settings.environment.as_deref().unwrap_or(LOCAL);
        match self.environment.as_deref() {
            Some(new) if new != now => Ok(Self { cwd: Some(directory.into()), ..self.clone() }),
            None if now != LOCAL && self.cwd.is_some() => {
                Err(misuse(format_args!("this conversation works in the environment {now}; give --env with --cwd")))
            }
            _ => Ok(self.clone()),
        }
    }

    /// The settings for an input to carry.
    pub(crate) fn for_input(&self) -> Settings {
        self.applied_to(&Settings::default())
    }

    /// The settings to send to a server. It replaces a budget whole, so a figure that stays is taken from `now`.
    pub(crate) fn for_patch(&self, now: &Settings) -> Settings {
        let changes_budget = self.tuning.budget_tokens.is_some() || self.tuning.budget_dollars.is_some();
        let budget = if changes_budget { now.budget } else { Budget::default() };
        self.applied_to(&Settings { budget, ..Settings::default() })
    }

    pub(crate) fn apply(&self, tx: &mut Tx<'_>) -> Result<(), Error> {
        tx.edit(Settings::doc(), |settings| *settings = self.applied_to(settings))
    }
}

fn tools(list: &str, toolbox: &Toolbox) -> Result<Vec<String>> {
    let mut names: Vec<_> = list.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
    names.iter().try_for_each(|name| toolbox.check(name)).map_err(|why| misuse(format_args!("--tools: {why}")))?;
    names.sort_unstable();
    names.dedup();
    Ok(names.into_iter().map(Into::into).collect())
}

pub(crate) fn working_directory(path: &Path) -> Result<PathBuf> {
    let why = match absolute(path)?.canonicalize() {
        Ok(found) if !found.is_dir() => "it is not a directory".into(),
        Ok(found) if found.to_str().is_none() => "its name is not UTF-8".into(),
        Ok(found) => return Ok(found),
        Err(error) => error.to_string(),
    };
    Err(misuse(format_args!("cannot work in {}: {why}; name another directory with --cwd", path.display())))
}
