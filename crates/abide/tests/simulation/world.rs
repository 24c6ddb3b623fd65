//! Everything outside the processes: time, chance, the store, and what clients and tools have done.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use abide::{ConversationId, Limits, SubmissionId, Timestamp, core::Clock, policy::Allowance, record::TreeId};
use fastrand::Rng;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    causes::{Causes, small_allowances},
    journal::Journal,
    model::Temper,
    policy::History,
    store::Store,
};

pub(crate) struct World {
    pub(crate) clock: SimulatedClock,
    pub(crate) store: Store,
    pub(crate) ledger: Mutex<Ledger>,
    pub(crate) policy: Mutex<History>,
    pub(crate) causes: Mutex<Causes>,
    /// Hooks wait at the gate, which would hide a missing gate elsewhere, so only some seeds have them.
    pub(crate) has_hooks: bool,
    pub(crate) has_fallback: bool,
    pub(crate) has_leases: bool,
    /// Whether hosts, channels and operators set limits, and conversations are shared.
    pub(crate) has_policy: bool,
    pub(crate) temper: Temper,
    /// The operator's, and a guest's.
    pub(crate) allowances: [Allowance; 2],
    /// A search for refused content starts over with each input, so it never ends within a handful of requests.
    pub(crate) bans_content: bool,
    journal: Journal,
    rng: Mutex<Rng>,
    serial: AtomicU64,
    is_calm: AtomicBool,
}

/// What the outside world has seen, to be compared with the store at the end.
#[derive(Default)]
pub(crate) struct Ledger {
    pub(crate) sent: Vec<Sent>,
    /// Clients' increments of each conversation's counter, and under `None` of the store's.
    pub(crate) increments: BTreeMap<Option<ConversationId>, Increments>,
    /// How often each effect has happened.
    pub(crate) effects: BTreeMap<String, u32>,
    /// The live process of each piece of code that is running now.
    pub(crate) running: Vec<(TreeId, u64)>,
    /// Whether anyone has tried to withdraw or abort anything.
    pub(crate) has_aborted: bool,
    /// Whether anyone has set a budget.
    pub(crate) has_budgeted: bool,
    pub(crate) tool_calls: usize,
    /// Whether the model has stopped calling tools, so that the last greetings end.
    pub(crate) is_winding_up: bool,
    /// How many more requests are refused whatever they hold. A seed has one such spell at most.
    pub(crate) spell: Option<u64>,
    /// The conversations that have had a request refused as invalid.
    pub(crate) refused: BTreeSet<ConversationId>,
    /// The tokens that the provider has charged each conversation.
    pub(crate) charged: BTreeMap<ConversationId, u64>,
}

/// An input or a write. The first line of its text is unique, and is its request id too.
pub(crate) struct Sent {
    pub(crate) conversation: ConversationId,
    pub(crate) text: String,
    pub(crate) fate: Receipt,
}

pub(crate) enum Receipt {
    Acknowledged(SubmissionId),
    Rejected,
    /// It was rejected, but an earlier attempt may still land.
    Unknown,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Increments {
    pub(crate) acknowledged: u64,
    pub(crate) unknown: u64,
}

impl World {
    pub(crate) fn new(seed: u64, journal: Journal) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (temper, usual) = (Temper::draw(&mut rng), Limits::default());
        let has_small_allowances = match temper {
            Temper::Usual => rng.u8(..8) == 0,
            Temper::Stubborn => rng.bool(),
            // Nothing else ends their work.
            Temper::Restless | Temper::Prolific => true,
        };
        let allowances =
            if has_small_allowances { small_allowances(&mut rng) } else { [usual.allowance, usual.guest_allowance] };
        Self {
            clock: SimulatedClock { start: Instant::now(), readings: Arc::default() },
            store: Store::default(),
            ledger: Mutex::default(),
            policy: Mutex::default(),
            causes: Mutex::default(),
            has_hooks: rng.u8(..3) == 0,
            has_fallback: rng.bool(),
            has_leases: rng.u8(..3) == 0,
            has_policy: rng.u8(..3) == 0,
            temper,
            allowances,
            bans_content: allowances[0].requests == usual.allowance.requests,
            journal,
            rng: Mutex::new(rng),
            serial: AtomicU64::new(1),
            is_calm: AtomicBool::new(false),
        }
    }

    pub(crate) fn log(&self, line: impl Display) {
        let millis = self.clock.start.elapsed().as_millis();
        self.journal.log(format!("{:>3}.{:03} {line}", millis / 1000, millis % 1000));
    }

    /// Notes that a kind of work or fault really occurred.
    pub(crate) fn count(&self, what: &str) {
        self.journal.count(what);
    }

    pub(crate) fn number(&self, range: Range<u64>) -> u64 {
        self.rng.lock().u64(range)
    }

    pub(crate) fn chance(&self, percent: u64) -> bool {
        self.number(0..100) < percent
    }

    pub(crate) fn pick<T>(&self, items: impl IntoIterator<Item = T>) -> Option<T> {
        let items: Vec<_> = items.into_iter().collect();
        self.rng.lock().choice(items)
    }

    pub(crate) fn one_of<T: Copy>(&self, items: &[T]) -> T {
        items[self.rng.lock().usize(..items.len())]
    }

    /// A time of up to `millis`. Short ones are likelier, so that things often happen at the same instant.
    pub(crate) fn span(&self, millis: u64) -> Duration {
        let most = self.one_of(&[0, millis.min(5), millis / 4, millis, millis]);
        Duration::from_millis(self.number(0..most + 1))
    }

    pub(crate) async fn pause(&self, millis: u64) {
        tokio::time::sleep(self.span(millis)).await;
    }

    /// A number that nothing else in this run has.
    pub(crate) fn serial(&self) -> u64 {
        self.serial.fetch_add(1, Ordering::Relaxed)
    }

    /// Whether faults have stopped.
    pub(crate) fn is_calm(&self) -> bool {
        self.is_calm.load(Ordering::Relaxed)
    }

    pub(crate) fn calm_down(&self) {
        self.log("faults stop");
        self.is_calm.store(true, Ordering::Relaxed);
    }
}

/// Follows Tokio's paused time. Every read and commit of a tree looks at it, so it can tell when time is stuck.
#[derive(Clone)]
pub(crate) struct SimulatedClock {
    start: Instant,
    /// The latest time that was read, and how often.
    readings: Arc<Mutex<(Timestamp, u32)>>,
}

impl Clock for SimulatedClock {
    fn now(&self) -> Timestamp {
        const MOST_READINGS: u32 = 20_000;
        let now = Timestamp(1_800_000_000_000) + self.start.elapsed();
        let mut readings = self.readings.lock();
        *readings = (now, if readings.0 == now { readings.1 + 1 } else { 1 });
        assert!(readings.1 < MOST_READINGS, "a livelock: work goes on, but time does not");
        now
    }
}
