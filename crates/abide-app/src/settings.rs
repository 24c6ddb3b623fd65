//! Who may change which settings, and to what.

use std::path::{Path, PathBuf};

use abide_harness::{Budget, Conversation, Error, Harness, Settings, SettingsPatch, Sharing};

use crate::{refusal::Refusal, user::User};

/// All other settings, present and future, are the operator's.
const ANYONE_MAY_CHANGE: [&str; 2] = ["model", "thinking"];

impl User {
    /// The settings of a conversation that they start: the application's defaults, with this patch.
    pub async fn first_settings(&self, patch: &SettingsPatch) -> Result<Settings, Refusal> {
        let mut defaults = self.application.0.defaults.clone();
        if !self.is_operator() {
            defaults.cwd = None;
        }
        let named = self.check_patch(patch, &defaults)?;
        let whole = patch.applied_to(&defaults)?;
        if moves(&named) {
            self.harness().check_environment(&whole).await.map_err(unusable_place)?;
        }
        Ok(whole)
    }

    /// Changes a conversation's settings, from the next turn on.
    pub async fn change_settings(&self, conversation: &Conversation, patch: SettingsPatch) -> Result<(), Refusal> {
        self.check_change(conversation, &patch, &*conversation.settings().await?).await?;
        Ok(conversation.patch_settings(patch).await?)
    }

    /// Like [`change_settings`](Self::change_settings), but only if they are all still as they were `read`.
    pub async fn change_settings_from(
        &self,
        conversation: &Conversation,
        read: Settings,
        patch: &SettingsPatch,
    ) -> Result<(), Refusal> {
        if read != *conversation.settings().await? {
            return Err(Refusal::Changed);
        }
        self.check_change(conversation, patch, &read).await?;
        let new = patch.applied_to(&read)?;
        if !conversation.replace_settings(read, new).await? {
            return Err(Refusal::Changed);
        }
        Ok(())
    }

    /// Makes a conversation's tree shared, for good, and chooses its directory.
    pub async fn share(&self, conversation: &Conversation, cwd: Option<PathBuf>) -> Result<(), Refusal> {
        if !self.is_operator() {
            return Err(Refusal::forbidden("only an operator can share a conversation"));
        }
        check_directory(cwd.as_deref())?;
        if cwd.is_some() {
            let settings = conversation.settings().await?;
            let sharing = Sharing { cwd: cwd.clone() };
            conversation.check_environment(&settings, Some(&sharing)).await.map_err(unusable_place)?;
        }
        if let Some(original) = conversation.stands_for().await? {
            original.share_in(cwd.clone()).await?;
        }
        Ok(conversation.share_in(cwd).await?)
    }

    async fn check_change(
        &self,
        conversation: &Conversation,
        patch: &SettingsPatch,
        old: &Settings,
    ) -> Result<(), Refusal> {
        let named = self.check_patch(patch, old)?;
        self.check_may_act_in(conversation).await?;
        if named.budget != Budget::default() && conversation.id() != conversation.id().tree.root() {
            return Err(Refusal::invalid("a subagent spends from its top-level conversation's budget; set it there"));
        }
        if !moves(&named) {
            return Ok(());
        }
        let sharing = conversation.sharing().await?;
        if sharing.is_some() && named.cwd.is_some() && named.cwd != old.cwd {
            return Err(Refusal::invalid("this conversation is shared, so its directory is chosen with its sharing"));
        }
        // The environment is asked, since it may be on another machine.
        conversation.check_environment(&patch.applied_to(old)?, sharing.as_deref()).await.map_err(unusable_place)
    }

    /// Refuses what they may not set, and what the harness lacks. It gives the settings that the patch names.
    fn check_patch(&self, patch: &SettingsPatch, old: &Settings) -> Result<Settings, Refusal> {
        if !self.is_operator()
            && let Some(name) = patch.names().find(|name| !ANYONE_MAY_CHANGE.contains(name))
        {
            return Err(Refusal::forbidden(format_args!("only an operator can change `{name}`")));
        }
        let named = patch.values()?;
        check_installed(self.harness(), &named, old, &patch.applied_to(old)?)?;
        if named.budget.dollars.is_some_and(|dollars| dollars < 0.0) {
            return Err(Refusal::invalid("a budget cannot be below 0"));
        }
        check_directory(named.cwd.as_deref())?;

        // A provider takes any name, and a model whose price is not known would pass a budget in dollars by.
        let offered = self.application.offered_models();
        if let Some(model) = named.model.as_ref().filter(|model| !self.is_operator() && !offered.contains(model)) {
            let offered = listed(offered.iter().map(ToString::to_string).collect());
            return Err(Refusal::forbidden(format_args!("only an operator can choose {model}; on offer: {offered}")));
        }
        Ok(named)
    }
}

fn moves(named: &Settings) -> bool {
    named.cwd.is_some() || named.environment.is_some()
}

fn unusable_place(why: impl std::fmt::Display) -> Refusal {
    Refusal::invalid(format_args!("{why:#}"))
}

fn check_directory(cwd: Option<&Path>) -> Result<(), Error> {
    if cwd.is_some_and(Path::is_relative) { Err(Error::invalid("cwd must be an absolute path")) } else { Ok(()) }
}

/// `whole` is what the conversation would have. A tool that its `old` settings list may stay, so that its limits still
/// hold when it is installed again.
fn check_installed(harness: &Harness, named: &Settings, old: &Settings, whole: &Settings) -> Result<(), Error> {
    let models = named.model.iter().chain(named.fallback_models.iter().flatten());
    let providers = harness.models().providers().map(String::from).collect();
    check_known("provider", models.map(|model| &model.provider), providers)?;

    let mut tools = [&Settings::default(), whole].map(|settings| available_tools(harness, settings)).concat();
    tools.sort();
    tools.dedup();
    let is_added = |tool: &&String| old.tools.iter().chain(&old.needs_approval).all(|list| !list.contains(tool));
    check_known("tool", named.tools.iter().chain(&named.needs_approval).flatten().filter(is_added), tools)?;

    check_known("extension", named.extensions.iter().flatten().chain(&named.extra_extensions), harness.extensions())
}

/// The tools of a conversation's extensions, whether or not it offers them.
fn available_tools(harness: &Harness, settings: &Settings) -> Vec<String> {
    harness.tools(&Settings { tools: None, ..settings.clone() }).into_iter().map(|tool| tool.name).collect()
}

fn check_known<'a>(noun: &str, mut names: impl Iterator<Item = &'a String>, known: Vec<String>) -> Result<(), Error> {
    match names.find(|name| !known.contains(name)) {
        Some(unknown) => {
            Err(Error::invalid(format!("there is no {noun} {unknown}; this server has {}", listed(known))))
        }
        None => Ok(()),
    }
}

fn listed(names: Vec<String>) -> String {
    if names.is_empty() { "none".into() } else { names.join(", ") }
}
