//! What new conversations take of a policy. Preferences may come from the past, but limits never do.

use abide_core::{ConversationId, Document, Engine, Error, Reader, TreeId, Tx};
use abide_vocabulary::{Budget, Settings, Sharing};

use super::{AddDependant, Chain, HostPolicy, Layer, Rule, Source, Stored, chain::Segment};

/// Each step of a dependant reads all the trees that it follows.
const MOST_SOURCES: usize = 32;

/// A part of the commit that creates a conversation.
pub type Init = Box<dyn FnMut(&mut Tx<'_>) -> Result<(), Error> + Send>;

/// What a fork is to the conversation that it is cut from.
#[derive(Clone, Copy, Default)]
pub enum Descent {
    /// It starts with the same limits, and is then its own.
    #[default]
    Own,
    /// It is shared, and follows them.
    Dependant,
    /// It takes its place, and follows the limits of this original.
    VersionOf(ConversationId),
}

/// The start of the commit that creates a fork of `parent`.
pub async fn inherit_limits(engine: &Engine, parent: ConversationId, descent: Descent) -> Result<Init, Error> {
    let chain = Chain::of(engine, parent).await?;
    match descent {
        Descent::Own => Ok(own_limits(&*engine.service()?, &chain)),
        Descent::Dependant => {
            let payers = become_source(engine, parent, &chain).await?;
            let present = without_limits(&chain.settings());
            let of_chat = instructions_of_chat(&chain);
            Ok(Box::new(move |tx| {
                tx.edit(Settings::doc(), |settings| {
                    let Settings { model, thinking, instructions, .. } = std::mem::take(settings);
                    let instructions = instructions.or_else(|| of_chat.clone());
                    *settings = Settings { model, thinking, instructions, ..present.clone() };
                })?;
                tx.edit(Sharing::doc(), |sharing| sharing.cwd = None)?;
                Stored::change(tx, |stored| (stored.source, stored.payers) = (Some(parent), payers.clone()))
            }))
        }
        Descent::VersionOf(original) => {
            let payers = become_source(engine, original, &Chain::of(engine, original).await?).await?;
            let sharing = chain.sharing();
            let Segment { settings, stored, .. } = chain.0[0].clone();
            let stored = Stored {
                source: Some(original),
                payers,
                is_version: true,
                has_dependants: false,
                ..Stored::clone(&stored)
            };
            Ok(Box::new(move |tx| {
                tx.edit(Settings::doc(), |own| own.clone_from(&settings[0]))?;
                sharing.iter().try_for_each(|sharing| tx.edit(Sharing::doc(), |own| own.clone_from(sharing)))?;
                Stored::change(tx, |own| own.clone_from(&stored))?;
                // One may quote what was taken back, and an erasure of that would not reach it here.
                Stored::forget_granted_commands(tx)
            }))
        }
    }
}

/// Gives the trees from whose budgets a dependant of this conversation spends.
async fn become_source(engine: &Engine, source: ConversationId, chain: &Chain) -> Result<Vec<TreeId>, Error> {
    if chain.0.len() > MOST_SOURCES {
        return Err(Error::invalid(format!("forks of forks can go {MOST_SOURCES} deep; fork an earlier one of them")));
    }
    if !chain.0[0].stored.has_dependants {
        engine.request(source, &AddDependant).await?;
    }
    Ok(chain.0.iter().map(|segment| segment.tree).collect())
}

/// A thread may have none of its own in its past, but follow its chat's.
fn instructions_of_chat(chain: &Chain) -> Option<String> {
    let stored = &chain.0[0].stored;
    chain.settings().instructions.clone().filter(|_| stored.channel.is_some() && stored.source.is_some())
}

/// Gives a fork the limits that hold for its parent now, as its own.
fn own_limits(running_host: &HostPolicy, chain: &Chain) -> Init {
    let terms = chain.terms(running_host);
    let sharing = chain.sharing();
    let mut host = Layer::default();
    let mut asks: Vec<String> = Vec::new();
    // The first layer is the running host's, which holds by itself.
    for (source, layer) in terms.policy.layers.iter().skip(usize::from(running_host.required.is_some())) {
        match source {
            Source::Host => host = host.with_asks_of(layer),
            Source::Channel => {
                asks.extend(layer.tools.iter().filter(|(_, rule)| **rule == Rule::Ask).map(|(tool, _)| tool.clone()));
            }
            Source::Operator | Source::Sharing | Source::Sandbox => {}
        }
    }
    // A layer has only the denial of a tool that is also listed for approval, and the fork may come to offer it.
    let settings = chain.0.iter().flat_map(|segment| &segment.settings);
    asks.extend(settings.flat_map(|settings| settings.needs_approval.iter().flatten().cloned()));
    asks.sort();
    asks.dedup();
    let budget = terms.caps.first().map(|cap| cap.budget).unwrap_or_default();
    let of_chat = instructions_of_chat(chain);

    Box::new(move |tx| {
        let past = Settings::of(tx)?;
        let present = &terms.settings;
        let mut settings = Settings {
            needs_approval: Some(asks.clone()).filter(|asks| !asks.is_empty()),
            host_needs_approval: None,
            // They bring the tools, and the hooks that guard those.
            extensions: present.extensions.clone(),
            extra_extensions: present.extra_extensions.clone(),
            cwd: present.cwd.clone(),
            environment: present.environment.clone(),
            sandbox: present.sandbox,
            max_rounds: present.max_rounds,
            budget,
            ..Settings::clone(&past)
        };
        if let Some(allowed) = &present.tools {
            settings.tools.get_or_insert_with(|| allowed.clone()).retain(|tool| allowed.contains(tool));
        }
        settings.instructions = settings.instructions.or_else(|| of_chat.clone());
        if settings != *past {
            tx.edit(Settings::doc(), |stored| *stored = settings)?;
        }
        sharing.iter().try_for_each(|sharing| tx.edit(Sharing::doc(), |stored| stored.clone_from(sharing)))?;
        Stored::take_host(tx, &host, true)
    })
}

/// Only what a dependant takes as a copy. The rest, left unset, follows its source.
fn without_limits(settings: &Settings) -> Settings {
    Settings {
        extensions: None,
        extra_extensions: Vec::new(),
        tools: None,
        needs_approval: None,
        host_needs_approval: None,
        cwd: None,
        environment: None,
        sandbox: false,
        max_rounds: None,
        budget: Budget::default(),
        ..settings.clone()
    }
}

/// What to store for a new subagent of the conversation at hand: its preferences, and the limits that `adjust` changes.
pub fn settings_of_subagent(
    reader: &Reader<'_>,
    adjust: impl FnOnce(&mut Settings),
    usual_extensions: impl FnOnce() -> Vec<String>,
) -> Result<Settings, Error> {
    fn if_changed<T: PartialEq + Default>(new: T, old: &T) -> T {
        if new == *old { T::default() } else { new }
    }
    let old = Chain(vec![Segment::read(reader)?]).settings();
    let mut new = Settings::clone(&old);
    adjust(&mut new);

    let mut settings = Settings {
        tools: if_changed(new.tools.take(), &old.tools),
        needs_approval: if_changed(new.needs_approval.take(), &old.needs_approval),
        cwd: if_changed(new.cwd.take(), &old.cwd),
        environment: if_changed(new.environment.take(), &old.environment),
        sandbox: if_changed(new.sandbox, &old.sandbox),
        max_rounds: if_changed(new.max_rounds, &old.max_rounds),
        ..without_limits(&new)
    };
    if (&new.extensions, &new.extra_extensions) != (&old.extensions, &old.extra_extensions) {
        // With neither list, it would follow its source's after all.
        let is_blank = new.extensions.is_none() && new.extra_extensions.is_empty();
        settings.extensions = if is_blank { Some(usual_extensions()) } else { new.extensions };
        settings.extra_extensions = new.extra_extensions;
    }
    Ok(settings)
}
