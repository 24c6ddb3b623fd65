//! A conversation's policy, as a screen shows it.

use abide_core::{ConversationId, Error};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ForgetGrants, Grant, Line, Place, Rule, Ruling, Source, authorize};
use crate::{Conversation, Settings, budget::Cap};

/// What a conversation may do now, by all the limits that hold for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Permissions {
    /// The conversation whose limits it follows, if it is a subagent, a thread or a member's fork.
    pub follows: Option<ConversationId>,
    /// Where its calls run.
    pub place: Place,
    /// The ruling on each tool of its extensions. A hook may be stricter, and an allowed command needs no approval.
    pub tools: Vec<ToolRuling>,
    /// What has been allowed for the rest of the conversation.
    pub grants: Vec<Grant>,
    /// The budgets that it spends from, nearest first.
    pub budgets: Vec<Cap>,
}

/// What becomes of a tool's calls.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ToolRuling {
    /// The tool's name.
    pub tool: String,
    /// Whether they run.
    pub rule: Rule,
    /// Who says so, unless they are allowed.
    pub because: Vec<Source>,
    /// The rule that would be left if the conversation's own `tools` and `needs_approval` were unset.
    pub floor: Rule,
    /// Who sets that, unless it allows. Here the operator stands for the settings of a conversation that it follows.
    pub floor_because: Vec<Source>,
}

impl Permissions {
    /// The rule for a tool. One that the conversation's extensions lack is denied.
    pub fn rule(&self, tool: &str) -> Rule {
        self.tools.iter().find(|ruling| ruling.tool == tool).map_or(Rule::Deny, |ruling| ruling.rule)
    }
}

impl Conversation {
    /// What it may do now, in this process.
    pub async fn permissions(&self) -> Result<Permissions, Error> {
        let line = Line::of(self).await?;
        let terms = line.terms(&self.harness().agent);
        let selection = self.harness().select(&Settings { tools: None, ..Settings::clone(&terms.settings) });
        let unlimited = Settings { tools: None, needs_approval: None, ..Settings::clone(&line.0[0].settings[0]) };
        let imposed = line.clone().supposing(&unlimited, line.0[0].sharing.as_deref()).terms(&self.harness().agent);
        let tools = selection.tools.iter().map(|tool| {
            let facts = tool.facts(&serde_json::Value::Null);
            let (Ruling { rule, because, .. }, floor) =
                (authorize(&terms.policy, &facts), authorize(&imposed.policy, &facts));
            ToolRuling { tool: tool.name().into(), rule, because, floor: floor.rule, floor_because: floor.because }
        });
        let owner = self.record().await?.owner.as_ref().map(|owner| owner.conversation);
        Ok(Permissions {
            follows: owner.or(line.0[0].stored.source),
            place: terms.policy.place.clone(),
            tools: tools.collect(),
            grants: terms.policy.grants.clone(),
            budgets: terms.caps.clone(),
        })
    }

    /// Takes back all that was [allowed for the rest of it](crate::Decision::for_conversation).
    pub async fn forget_grants(&self) -> Result<(), Error> {
        self.engine().request(self.id(), &ForgetGrants).await
    }
}
