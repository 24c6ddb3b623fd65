//! A store that outlives the processes that tests start and kill on it.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use abide::{
    Conversation, EntryRange, Harness, HarnessBuilder,
    copy::{self, Importer},
    core::Clock,
    operations::Report,
    storage::{Faults, Faulty, Memory},
    testing::{ManualClock, ScriptedModel},
};
use parking_lot::Mutex;

pub(crate) struct World {
    pub(crate) clock: ManualClock,
    store: Memory,
    has_leases: bool,
    reports: Arc<Mutex<Vec<Report>>>,
    processes: AtomicU64,
}

pub(crate) struct Process {
    pub(crate) harness: Harness,
    pub(crate) faults: Faults,
}

impl World {
    pub(crate) fn new() -> Self {
        Self {
            clock: ManualClock::default(),
            store: Memory::new(),
            reports: Arc::default(),
            has_leases: false,
            processes: 0.into(),
        }
    }

    /// One whose processes hold their trees under leases, as on PostgreSQL.
    pub(crate) fn with_leases() -> Self {
        Self { has_leases: true, ..Self::new() }
    }

    /// Starts a process on the store. It has not resumed.
    pub(crate) async fn start(
        &self,
        model: &ScriptedModel,
        configure: impl FnOnce(HarnessBuilder) -> HarnessBuilder,
    ) -> Process {
        let (storage, reports) = (Faulty::new(self.store.connect()), self.reports.clone());
        let faults = storage.faults();
        if self.has_leases {
            faults.new_lease();
        }
        let builder = Harness::builder(storage)
            .scripted(model.clone())
            .clock(self.clock.clone())
            .seed(self.processes.fetch_add(1, Ordering::Relaxed))
            .on_report(move |report| reports.lock().push(report.clone()));
        Process { harness: configure(builder).open().await.unwrap(), faults }
    }

    /// A world whose store is a backup of this one's, as it stands.
    pub(crate) async fn backup(&self) -> Self {
        let backup = Self { clock: self.clock.clone(), ..Self::new() };
        let mut importer = Importer::begin(&backup.store, self.clock.now()).await.unwrap();
        copy::each_item(&self.store, async |item| importer.add(item).await).await.unwrap();
        importer.finish().await.unwrap();
        backup
    }

    /// What all processes have passed to their error callbacks.
    pub(crate) fn reports(&self) -> Vec<String> {
        self.reports.lock().iter().map(Report::to_string).collect()
    }
}

impl Process {
    /// The conversation that most tests use.
    pub(crate) async fn chat(&self) -> Conversation {
        self.harness.conversation("chat").await.unwrap()
    }

    /// Stores nothing more, as if killed. Its code stops once its other handles are dropped too.
    pub(crate) async fn kill(self) {
        self.faults.crash().await;
    }
}

/// The entries as `kind: text`.
pub(crate) async fn transcript(conversation: &Conversation) -> Vec<String> {
    let entries = conversation.entries(EntryRange::ALL).await.unwrap();
    entries.iter().map(|entry| format!("{}: {}", entry.kind, entry.text())).collect()
}
