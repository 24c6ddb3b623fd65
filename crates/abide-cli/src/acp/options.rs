//! The settings that the editor lets a person choose: the model, and how hard it thinks.

use std::collections::BTreeSet;

use abide::{Conversation, Settings, SettingsPatch, models::Thinking};
use agent_client_protocol::v1::schema::{
    SessionConfigOption, SessionConfigOptionCategory, SessionConfigOptionValue, SessionConfigSelectOption,
    SetSessionConfigOptionRequest,
};
use anyhow::Result;

use crate::{exit::misuse, session::Session};

const MODEL: &str = "model";
const THINKING: &str = "thinking";

/// The thinking level that is left to the provider.
const DEFAULT: &str = "default";

pub(super) fn of(session: &Session, settings: &Settings) -> Vec<SessionConfigOption> {
    let setup = &session.setup;
    let choice = |value: &str| SessionConfigSelectOption::new(value.to_owned(), value);
    let mut options = Vec::new();
    if let Some(current) = settings.model.clone().or_else(|| setup.default_model().ok()) {
        let usable = setup.named_models().filter(|model| setup.check_model(model).is_ok());
        let models = BTreeSet::from_iter(usable.chain([current.clone()]));
        let models = Vec::from_iter(models.iter().map(|model| choice(&model.to_string())));
        let option = SessionConfigOption::select(MODEL, "Model", current.to_string(), models);
        options.push(option.category(SessionConfigOptionCategory::Model));
    }
    let levels = Vec::from_iter([DEFAULT].into_iter().chain(Thinking::ALL.map(Thinking::name)).map(choice));
    let option =
        SessionConfigOption::select(THINKING, "Thinking", settings.thinking.map_or(DEFAULT, Thinking::name), levels);
    options.push(option.category(SessionConfigOptionCategory::ThoughtLevel));
    options
}

/// Changes one, unless the conversation could then not use its model.
pub(super) async fn set(
    session: &Session,
    conversation: &Conversation,
    request: &SetSessionConfigOptionRequest,
) -> Result<()> {
    let SessionConfigOptionValue::ValueId { value } = &request.value else {
        return Err(misuse("the value of an option must be one of its choices"));
    };
    let old = conversation.settings().await?;
    let mut new = Settings::clone(&old);
    match (&*request.config_id.0, &*value.0) {
        (MODEL, model) => new.model = Some(model.parse().map_err(misuse)?),
        (THINKING, DEFAULT) => new.thinking = None,
        (THINKING, name) => {
            let level = Thinking::ALL.into_iter().find(|level| level.name() == name);
            new.thinking = Some(level.ok_or_else(|| misuse(format_args!("there is no thinking level {name:?}")))?);
        }
        (other, _) => return Err(misuse(format_args!("there is no option {other:?}, only {MODEL} and {THINKING}"))),
    }
    session.check(&new)?;
    Ok(session.operator.change_settings(conversation, SettingsPatch::between(&old, &new)?).await?)
}
