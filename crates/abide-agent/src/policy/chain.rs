//! A conversation and those that it follows, read as they are now, and what they come to.
//!
//! A subagent follows the conversation that owns it. A chat's thread and a member's fork follow one in another tree.
//! Nothing is copied, so a change to a source holds from its dependants' next step.

use std::sync::Arc;

use abide_core::{
    ConversationId, Doc, Document, DocumentScope, Engine, Error, Reader, Scratch, TreeId, Tx, is_default,
};
use abide_vocabulary::{Budget, Place, Sandbox, Settings, Sharing};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{HostPolicy, Layer, Policy, Source, Stored};

/// Reading more trees than this means that their sources go round in a circle.
const MOST_TREES: usize = 64;

/// The part of a chain that is in one tree.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Segment {
    pub(super) tree: TreeId,
    /// Of a conversation, and then of its owners up to the tree's root.
    pub(super) settings: Vec<Arc<Settings>>,
    pub(super) stored: Arc<Stored>,
    pub sharing: Option<Arc<Sharing>>,
    #[serde(skip)]
    is_erased: bool,
}

impl Segment {
    pub(super) fn read(reader: &Reader<'_>) -> Result<Self, Error> {
        // Asking for all before giving up on one lets them be loaded together.
        let stored = Stored::of(reader);
        let sharing = Sharing::of(reader);
        let mut documents = Vec::new();
        let mut next = Some(reader.conversation());
        while let Some(id) = next {
            documents.push(reader.document(Settings::doc().of(id)));
            next = reader.record(id)?.owner.as_ref().map(|owner| owner.conversation);
        }
        let settings =
            documents.into_iter().map(|found| Ok(found?.unwrap_or_default())).collect::<Result<_, Error>>()?;
        Ok(Self { tree: reader.conversation().tree, settings, stored: stored?, sharing: sharing?, is_erased: false })
    }
}

/// The limits of an erased tree, which go on holding for its dependants.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Bequest {
    limits: Option<Segment>,
}

impl Document for Bequest {
    const KIND: &str = "abide.erased_policy";
    const SCOPE: DocumentScope = DocumentScope::Store;
}

/// A conversation and those that it follows, as they were when they were read. Its own segment comes first.
#[derive(Clone)]
pub struct Chain(pub(super) Vec<Segment>);

/// The budget of a top-level conversation, from which its subagents, threads and members' forks spend too.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cap {
    /// The conversation whose settings hold it.
    pub conversation: ConversationId,
    /// Its figures.
    pub budget: Budget,
    /// Whether they are for each day, as a chat's are, and not for life.
    pub is_daily: bool,
    #[serde(skip)]
    pub(crate) has_dependants: bool,
    #[serde(skip)]
    pub(crate) is_erased: bool,
}

/// What a chain comes to.
#[derive(Clone)]
pub(crate) struct Terms {
    /// The conversation's own, filled in and narrowed by its sources'.
    pub(crate) settings: Arc<Settings>,
    pub(crate) policy: Arc<Policy>,
    /// The budgets that it spends from, nearest first.
    pub(crate) caps: Vec<Cap>,
    /// Whether it follows a conversation in another tree.
    pub(crate) spans_trees: bool,
}

/// The terms of a conversation's latest step, and what they were worked out from. Most steps find that unchanged.
#[derive(Default)]
struct LatestTerms(Mutex<Option<(Segment, Arc<Terms>)>>);

impl Scratch for LatestTerms {}

impl Terms {
    /// Those of a conversation now.
    pub(crate) async fn of(
        engine: &Engine,
        conversation: ConversationId,
        host: &HostPolicy,
    ) -> Result<Arc<Self>, Error> {
        let read = |reader: &Reader<'_>| Ok((Segment::read(reader)?, reader.scratch::<LatestTerms>()?));
        let (own, latest) = engine.read(conversation, read).await?;
        if own.stored.source.is_some() {
            // Boxing the rare path keeps small the future that every step holds.
            let chain = Box::pin(Chain::starting_with(engine, conversation, own)).await?;
            return Ok(Arc::new(chain.terms(host)));
        }
        let mut latest = latest.0.lock();
        if let Some((_, terms)) = latest.as_ref().filter(|(segment, _)| segment.is_same_as(&own)) {
            return Ok(terms.clone());
        }
        let terms = Arc::new(Chain(vec![own.clone()]).terms(host));
        *latest = Some((own, terms.clone()));
        Ok(terms)
    }
}

impl Chain {
    /// Reads that of a conversation.
    pub async fn of(engine: &Engine, conversation: ConversationId) -> Result<Self, Error> {
        let own = engine.read(conversation, Segment::read).await?;
        Self::starting_with(engine, conversation, own).await
    }

    async fn starting_with(engine: &Engine, conversation: ConversationId, own: Segment) -> Result<Self, Error> {
        let mut segments = vec![own];
        while let Some(source) = segments.last().and_then(|segment| segment.stored.source) {
            if segments.len() == MOST_TREES {
                return Err(Error::invalid(format!("conversation {conversation} follows itself")));
            }
            segments.push(segment_of_source(engine, source).await?);
        }
        Ok(Self(segments))
    }

    /// The chain as it would be if the conversation had these settings and this sharing.
    pub fn supposing(mut self, settings: &Settings, sharing: Option<&Sharing>) -> Self {
        self.0[0].settings[0] = Arc::new(settings.clone());
        self.0[0].sharing = sharing.cloned().map(Arc::new);
        self
    }

    /// Keeps the limits of a top-level conversation for its dependants, before it is erased. No text is kept.
    pub async fn bequeath(engine: &Engine, conversation: ConversationId) -> Result<(), Error> {
        let Segment { tree, settings, stored, .. } = engine.read(conversation, Segment::read).await?;
        if !stored.has_dependants && (stored.channel.is_none() || stored.source.is_some()) {
            return Ok(());
        }
        let limits = |settings: &Arc<Settings>| {
            let Settings { tools, extensions, needs_approval, host_needs_approval, environment, .. } =
                (**settings).clone();
            let max_rounds = settings.max_rounds;
            let budget = settings.budget;
            let lists = Settings { tools, extensions, needs_approval, host_needs_approval, ..Settings::default() };
            Arc::new(Settings {
                environment,
                sandbox: settings.sandbox,
                max_rounds,
                budget,
                extra_extensions: settings.extra_extensions.clone(),
                ..lists
            })
        };
        let stored = Arc::new(Stored { grants: Vec::new(), ..Stored::clone(&stored) });
        let segment =
            Segment { tree, settings: settings.iter().map(limits).collect(), stored, sharing: None, is_erased: true };
        let keep = |bequest: &mut Bequest| bequest.limits = Some(segment.clone());
        engine.commit(TreeId::STORE.root(), |tx| tx.edit(Bequest::of(tree.root()), keep)).await
    }

    /// Where its calls would run.
    pub fn place(&self, host: &HostPolicy) -> Place {
        let mut place = Place::of(&self.settings());
        if let Some(sharing) = self.sharing() {
            place = Place { cwd: sharing.cwd, shared: true, ..place };
        }
        let mut hosts = self.0.iter().filter_map(|segment| segment.stored.host.as_ref()).chain(&host.required);
        let is_confined =
            place.sandbox.is_some() || (place.shared && host.sandboxing.shared) || hosts.any(|host| host.sandbox);
        Place { sandbox: is_confined.then_some(Sandbox { network: host.sandboxing.network }), ..place }
    }

    pub(crate) fn terms(&self, host: &HostPolicy) -> Terms {
        let mut layers = Vec::from_iter(host.required.clone().map(|host| (Source::Host, host)));
        // A thread has options of its own in the configuration, which stand in for its chat's.
        let channel = self.0.iter().find_map(|segment| segment.stored.channel.clone());
        layers.extend(channel.map(|channel| (Source::Channel, channel)));
        for segment in &self.0 {
            layers.extend(segment.stored.host.clone().map(|host| (Source::Host, host)));
            for settings in &segment.settings {
                let copied = settings.host_needs_approval.as_ref();
                layers.extend(copied.map(|tools| (Source::Host, Layer::new(None, tools).into())));
                let own = Layer::new(settings.tools.as_deref(), settings.needs_approval.iter().flatten());
                layers.extend((!is_default(&own)).then(|| (Source::Operator, own.into())));
            }
        }

        let mut settings = self.settings();
        let place = self.place(host);
        if place.shared {
            layers.push((Source::Sharing, host.when_shared.clone()));
        }
        let grants = self.0[0].stored.grants.clone();
        let policy = Policy { layers, grants, place, trusts_sandbox: host.sandboxing.shared };
        if let Some(offered) = policy.offered() {
            Arc::make_mut(&mut settings).tools = Some(offered);
        }
        let mut caps = Vec::new();
        for cap in self.0.iter().filter_map(Segment::cap) {
            // Nobody can raise an erased conversation's budget, so a nearer one takes its place.
            caps.extend(Some(cap).filter(|cap| !cap.is_erased || caps.is_empty()));
        }
        Terms { settings, policy: Arc::new(policy), caps, spans_trees: self.0.len() > 1 }
    }

    /// A dependant works in its source's directory for sharing, unless it was given one.
    pub fn sharing(&self) -> Option<Sharing> {
        let mut all = self.0.iter().filter_map(|segment| segment.sharing.as_ref()).peekable();
        all.peek()?;
        Some(Sharing { cwd: all.find_map(|sharing| sharing.cwd.clone()) })
    }

    /// The conversation's settings, with those of its sources in place of what it leaves unset.
    pub fn settings(&self) -> Arc<Settings> {
        let mut so_far: Option<Arc<Settings>> = None;
        for segment in self.0.iter().rev() {
            for (depth, own) in segment.settings.iter().rev().enumerate() {
                let is_thread = depth == 0 && segment.stored.channel.is_some();
                so_far = Some(so_far.map_or_else(|| own.clone(), |source| following(&source, own, is_thread).into()));
            }
        }
        so_far.unwrap_or_default()
    }
}

impl Segment {
    fn is_same_as(&self, other: &Self) -> bool {
        fn same<T: PartialEq>(one: &Arc<T>, other: &Arc<T>) -> bool {
            Arc::ptr_eq(one, other) || one == other
        }
        self.settings.len() == other.settings.len()
            && self.settings.iter().zip(&other.settings).all(|(one, other)| same(one, other))
            && same(&self.stored, &other.stored)
            && self.sharing == other.sharing
    }

    fn cap(&self) -> Option<Cap> {
        let budget = self
            .settings
            .last()
            .map(|root| root.budget)
            .filter(|budget| !is_default(budget) && !self.stored.is_version)?;
        let is_daily = self.stored.channel.is_some();
        let has_dependants = self.stored.has_dependants;
        Some(Cap { conversation: self.tree.root(), budget, is_daily, has_dependants, is_erased: self.is_erased })
    }
}

async fn segment_of_source(engine: &Engine, source: ConversationId) -> Result<Segment, Error> {
    match engine.read(source, Segment::read).await {
        Err(Error::NotFound(_)) => {}
        found => return found,
    }
    let bequest = engine.read(TreeId::STORE.root(), |reader| reader.document(Bequest::of(source))).await?;
    Ok(Bequest::segment(source, bequest))
}

impl Bequest {
    fn of(source: ConversationId) -> Doc<Self> {
        Self::doc().key(source.tree.root().to_string())
    }

    fn segment(source: ConversationId, found: Option<Arc<Self>>) -> Segment {
        let unknown = || {
            let settings = vec![Arc::new(Settings { tools: Some(Vec::new()), ..Settings::default() })];
            Segment { tree: source.tree, settings, stored: Arc::default(), sharing: None, is_erased: true }
        };
        Segment { is_erased: true, ..found.and_then(|bequest| bequest.limits.clone()).unwrap_or_else(unknown) }
    }
}

/// Makes the limits of an erased source the conversation's own, before it follows the one that has taken its place.
pub(super) fn keep_bequest(tx: &mut Tx<'_>, source: ConversationId) -> Result<(), Error> {
    let erased = Bequest::segment(source, tx.document(Bequest::of(source))?);
    let Some(left) = erased.settings.last() else { return Ok(()) };
    tx.edit(Settings::doc(), |own| {
        *own = following(left, own, false);
        if let Some(allowed) = &left.tools {
            own.tools.get_or_insert_with(|| allowed.clone()).retain(|tool| allowed.contains(tool));
        }
        for tool in left.needs_approval.iter().flatten() {
            let asks = own.needs_approval.get_or_insert_default();
            asks.extend((!asks.contains(tool)).then(|| tool.clone()));
        }
    })
}

/// A dependant's settings, with its source's in place of those that it leaves unset or may not choose.
fn following(source: &Settings, own: &Settings, is_thread: bool) -> Settings {
    let mut settings = own.clone();
    if own.extensions.is_none() {
        settings.extensions.clone_from(&source.extensions);
        if own.extra_extensions.is_empty() {
            settings.extra_extensions.clone_from(&source.extra_extensions);
        }
    }
    // Any other dependant has a copy, like its other preferences.
    if is_thread && own.instructions.is_none() {
        settings.instructions.clone_from(&source.instructions);
    }
    settings.max_rounds = own.max_rounds.into_iter().chain(source.max_rounds).min();
    settings.sandbox |= source.sandbox;

    let is_elsewhere = own.environment.is_some() && Place::of(own).environment != Place::of(source).environment;
    // A tool may be allowed only because the source's environment contains it.
    let must_stay = Place::of(source).environment.is_some();
    if !is_elsewhere || must_stay {
        settings.environment.clone_from(&source.environment);
        settings.cwd = own.cwd.clone().filter(|_| !is_elsewhere).or_else(|| source.cwd.clone());
    }
    settings
}
