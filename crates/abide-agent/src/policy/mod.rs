//! What a conversation may do, as opposed to what it prefers.
//!
//! People set limits in a few places: the harness's builder, a channel's rules, a conversation's settings and its
//! sharing. `chain` gathers those of a conversation and of its sources, as they are now, into one `Policy`, and
//! `authorize` alone judges a call by it.

mod attachments;
mod chain;
mod forks;
mod permissions;
mod stored;
mod version;

use std::{borrow::Cow, collections::BTreeMap, fmt, sync::Arc};

use abide_core::is_default;
use abide_vocabulary::{CommandPattern, Place, Sandboxing};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    attachments::{Attach, Folder, Folders},
    chain::{Cap, Chain},
    forks::{Descent, Init, inherit_limits, settings_of_subagent},
    permissions::{Permissions, ToolRuling},
    stored::{ForgetGrants, set_channel_rules},
    version::Version,
};
pub(crate) use self::{
    chain::Terms,
    stored::{AddDependant, Stored},
};
use crate::context::READ_REST;

/// What is done with a call. Of several, the strictest wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Rule {
    /// It runs.
    #[default]
    Allow,
    /// It waits for a person.
    Ask,
    /// The tool is not offered, and the call is refused.
    Deny,
}

/// Who set a limit. Each changes only their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The program or its configuration.
    Host,
    /// The rules of a chat's channel.
    Channel,
    /// The settings of the conversation, or of one that it follows.
    Operator,
    /// Others can write to the conversation.
    Sharing,
    /// The call would run outside the conversation's sandbox.
    Sandbox,
}

/// What the running host requires of all conversations.
#[derive(Clone)]
pub struct HostPolicy {
    /// Unless it has said nothing.
    pub(crate) required: Option<Arc<Layer>>,
    when_shared: Arc<Layer>,
    sandboxing: Sandboxing,
}

impl HostPolicy {
    /// Calls of the tools in `needs_approval` wait for a person. In shared conversations so do all others, unless they
    /// are harmless or `allowed_when_shared`. Neither holds for the `commands`.
    pub fn new(
        needs_approval: Option<&[String]>,
        allowed_when_shared: &[String],
        commands: &[CommandPattern],
        sandboxing: Sandboxing,
    ) -> Self {
        let required = |tools| Layer { sandbox: sandboxing.own, ..Layer::new(None, tools).except_for(commands) }.into();
        Self {
            required: needs_approval.or(sandboxing.own.then_some(&[])).map(required),
            when_shared: Layer::of_sharing(allowed_when_shared).except_for(commands).into(),
            sandboxing,
        }
    }
}

/// The rules of one source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Layer {
    #[serde(skip_serializing_if = "is_default")]
    default: Rule,
    #[serde(skip_serializing_if = "is_default")]
    tools: BTreeMap<String, Rule>,
    /// The commands for which this layer does not ask.
    #[serde(skip_serializing_if = "is_default")]
    commands: Vec<CommandPattern>,
    /// Whether it confines all calls.
    #[serde(skip_serializing_if = "is_default")]
    sandbox: bool,
}

impl Layer {
    /// One that denies all but the tools in `only`, if that is given, and asks about those in `asks`.
    pub(crate) fn new<'a>(only: Option<&[String]>, asks: impl IntoIterator<Item = &'a String>) -> Self {
        let mut layer = Self::default();
        if let Some(only) = only {
            // Without it, a model could not read what was cut from its own context.
            let names = only.iter().cloned().chain([READ_REST.into()]);
            layer.default = Rule::Deny;
            layer.tools = names.map(|name| (name, Rule::Allow)).collect();
        }
        for name in asks {
            layer.tools.insert(name.clone(), layer.rule(name).max(Rule::Ask));
        }
        layer
    }

    /// That of shared conversations, which asks about all but these tools and the harmless ones.
    pub(crate) fn of_sharing(allowed: &[String]) -> Self {
        let tools = allowed.iter().map(|name| (name.clone(), Rule::Allow)).collect();
        Self { default: Rule::Ask, tools, ..Self::default() }
    }

    pub(crate) fn except_for(self, commands: &[CommandPattern]) -> Self {
        Self { commands: commands.to_vec(), ..self }
    }

    fn rule(&self, tool: &str) -> Rule {
        self.tools.get(tool).copied().unwrap_or(self.default)
    }

    fn judge(&self, call: &CallFacts<'_>) -> Rule {
        let is_excepted = |command| self.commands.iter().any(|pattern| pattern.matches(command));
        match self.rule(call.tool) {
            Rule::Ask if call.command.is_some_and(is_excepted) => Rule::Allow,
            rule => rule,
        }
    }

    /// One that asks whenever either of two does. Neither may deny.
    fn with_asks_of(&self, other: &Self) -> Self {
        let mut both = self.clone();
        both.tools.extend(other.tools.clone());
        both.sandbox |= other.sandbox;
        if !other.tools.is_empty() {
            both.commands = other.commands.clone();
            both.commands.retain(|command| self.tools.is_empty() || self.commands.contains(command));
        }
        both
    }
}

/// What a person has allowed for the rest of a conversation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Grant {
    /// The tool.
    pub tool: String,
    /// The one command that it covers, if the tool runs commands. Otherwise it covers any arguments.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "Option<String>")]
    pub command: Option<CommandPattern>,
    /// Where.
    pub place: Place,
    /// Who asked for approval then. Anyone who has begun to since is still obeyed.
    lifts: Vec<Source>,
}

/// Words that can follow "allow".
impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.command {
            Some(_) => f.write_str("this command"),
            None => write!(f, "all calls of {}", self.tool),
        }
    }
}

impl Grant {
    fn lifts(&self, source: Source, call: &CallFacts<'_>, place: &Place) -> bool {
        let covers_command = match (&self.command, call.command) {
            (Some(allowed), Some(command)) => allowed.matches(command),
            (allowed, command) => allowed.is_none() && command.is_none(),
        };
        self.tool == call.tool && covers_command && self.place == *place && self.lifts.contains(&source)
    }
}

/// All the limits on a conversation's calls, at one moment.
#[derive(Clone, Default)]
pub(crate) struct Policy {
    layers: Vec<(Source, Arc<Layer>)>,
    grants: Vec<Grant>,
    pub(crate) place: Place,
    /// Whether the sandbox makes what stays inside it harmless.
    trusts_sandbox: bool,
}

/// What a call is judged by.
#[derive(Clone, Copy)]
pub(crate) struct CallFacts<'a> {
    pub(crate) tool: &'a str,
    pub(crate) harmless: bool,
    /// Whether its tool says that this one call could do harm.
    pub(crate) doubted: bool,
    /// The shell command that it runs, if that is what its tool does.
    pub(crate) command: Option<&'a str>,
    pub(crate) reach: Reach,
}

/// How a call stands to a sandbox.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    /// Its tool may have effects that no sandbox covers.
    Any,
    /// It has none outside.
    Inside,
    /// It would have none, but asks to be let out, or the sandbox cannot be enforced.
    Outside,
}

/// Whether a call runs, where, and because of whom.
pub(crate) struct Ruling<'a> {
    pub(crate) rule: Rule,
    /// Those whose rule it is, unless the call is allowed.
    pub(crate) because: Vec<Source>,
    pub(crate) place: Cow<'a, Place>,
}

/// The only code that says whether a call runs. It is asked when tools are offered, when a call is checked, and again
/// just before the call starts. Hooks come after it, and can only tighten.
pub(crate) fn authorize<'a>(policy: &'a Policy, call: &CallFacts<'_>) -> Ruling<'a> {
    let is_sandboxed = policy.place.sandbox.is_some();
    let leaves_sandbox = is_sandboxed && call.reach == Reach::Outside;
    let is_contained = is_sandboxed && policy.trusts_sandbox && call.reach == Reach::Inside;
    let is_harmless = (call.harmless || is_contained) && !call.doubted;
    let sandbox_asks = leaves_sandbox || (call.doubted && policy.place.is_offline());
    let place = match leaves_sandbox {
        true => Cow::Owned(Place { sandbox: None, ..policy.place.clone() }),
        false => Cow::Borrowed(&policy.place),
    };
    let of_layers = policy.layers.iter().map(|(source, layer)| (*source, layer.judge(call)));
    let mut ruling = Ruling { rule: Rule::Allow, because: Vec::new(), place };
    for (source, rule) in sandbox_asks.then_some((Source::Sandbox, Rule::Ask)).into_iter().chain(of_layers) {
        let is_granted = || policy.grants.iter().any(|grant| grant.lifts(source, call, &ruling.place));
        let rule = match rule {
            Rule::Ask if (source == Source::Sharing && is_harmless) || is_granted() => Rule::Allow,
            rule => rule,
        };
        if rule > ruling.rule {
            ruling.rule = rule;
            ruling.because = Vec::new();
        }
        if rule == ruling.rule && rule != Rule::Allow && !ruling.because.contains(&source) {
            ruling.because.push(source);
        }
    }
    ruling
}

impl Policy {
    /// The tools that may be offered, unless all may.
    fn offered(&self) -> Option<Vec<String>> {
        let (_, closed) = self.layers.iter().find(|(_, layer)| layer.default == Rule::Deny)?;
        let may_run = |tool: &&String| {
            authorize(self, &CallFacts { tool, harmless: true, doubted: false, command: None, reach: Reach::Any }).rule
                != Rule::Deny
        };
        Some(closed.tools.keys().filter(|tool| *tool != READ_REST).filter(may_run).cloned().collect())
    }
}

impl Ruling<'_> {
    /// Why a person is asked, if one is.
    pub(crate) fn question(&self) -> Option<&'static str> {
        self.because.first().filter(|_| self.rule == Rule::Ask).map(|source| match source {
            Source::Host => "the configuration requires approval for this tool",
            Source::Channel => "the channel requires approval for this tool",
            Source::Operator => "this tool always needs approval here",
            Source::Sharing => "the conversation is shared, and this tool is not harmless",
            Source::Sandbox => "it would run outside the sandbox",
        })
    }

    /// What would spare a person the same question in future. A command that is not plain has no such thing.
    pub(crate) fn grant(&self, call: &CallFacts<'_>) -> Option<Grant> {
        let command = match call.command {
            Some(command) => Some(CommandPattern::exactly(command)?),
            None => None,
        };
        Some(Grant { tool: call.tool.into(), command, place: Place::clone(&self.place), lifts: self.because.clone() })
    }
}
