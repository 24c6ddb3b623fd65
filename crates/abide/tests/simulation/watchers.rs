//! Watchers that know only what their updates told them.

use std::{cell::RefCell, rc::Rc, sync::Arc, time::Duration};

use abide::{
    ConversationId, Document, Error, Harness, Watch,
    view::{Update, View, patch},
};
use serde_json::Value;
use tokio::{task::spawn_local, time::sleep};

use crate::{
    process::{Machine, equip},
    store::Store,
    tasks::Total,
    world::World,
};

/// Follows one conversation and the store's total through one machine, across its restarts.
pub(crate) struct Watcher {
    world: Arc<World>,
    machine: Rc<Machine>,
    chat: ConversationId,
    view: RefCell<Option<View>>,
    total: RefCell<Value>,
}

impl Watcher {
    pub(crate) fn start(world: &Arc<World>, machine: &Rc<Machine>, chat: ConversationId) -> Rc<Self> {
        let (view, total) = Default::default();
        let watcher = Rc::new(Self { world: world.clone(), machine: machine.clone(), chat, view, total });
        let (of_view, of_total) = (watcher.clone(), watcher.clone());
        spawn_local(async move {
            of_view.follow(|harness| harness.conversation_by_id(chat).watch(), Self::take_view).await
        });
        spawn_local(
            async move { of_total.follow(|harness| harness.watch_document(Total::doc()), Self::take_total).await },
        );
        watcher
    }

    async fn follow<W: Watch>(&self, open: impl Fn(&Harness) -> W, take: fn(&Self, Update<W::State, W::Change>)) {
        let slowness = self.world.one_of(&[0, 0, 700]);
        loop {
            let host = self.machine.host().await;
            let mut watch = open(&host.harness);
            loop {
                match host.call(watch.next()).await {
                    Ok(update) => take(self, update),
                    Err(Error::Closed) => break,
                    // The same watch must carry on, with no gap, once storage works again.
                    Err(Error::Storage(_) | Error::OutcomeUnknown(_)) => sleep(Duration::from_millis(200)).await,
                    Err(error) => panic!("a watch failed: {error}"),
                }
                if slowness > 0 {
                    self.world.pause(slowness).await;
                }
            }
            drop((watch, host));
            sleep(Duration::from_millis(200)).await;
        }
    }

    fn take_view(&self, update: Update<View, abide::view::Change>) {
        let mut view = self.view.borrow_mut();
        let view = match update {
            Update::Snapshot(snapshot) => view.insert(snapshot),
            Update::Delta(changes) => {
                let view = view.as_mut().expect("a watch starts with a snapshot");
                changes.iter().for_each(|change| view.apply(change).unwrap());
                self.world.count("a watcher gets a delta");
                view
            }
        };
        self.world.log(format_args!("a watcher of {} has {} entries", view.id, view.entries.len()));
        check_stored(&self.world.store, view);
    }

    fn take_total(&self, update: Update<Option<Arc<Total>>, patch::Operation>) {
        match update {
            Update::Snapshot(total) => *self.total.borrow_mut() = serde_json::to_value(total).unwrap(),
            Update::Delta(operations) => patch::apply(&mut self.total.borrow_mut(), operations).unwrap(),
        }
        let (seen, stored) = (self.seen_total().0, self.world.store.document::<Total>(None).0);
        assert!(seen.by_clients <= stored.by_clients && seen.by_tasks <= stored.by_tasks, "{seen:?} is not stored");
    }

    fn seen_total(&self) -> Total {
        serde_json::from_value::<Option<Total>>(self.total.borrow().clone()).unwrap().unwrap_or_default()
    }

    /// Checks that it comes to hold what a new process reads from the store, which must be at rest.
    pub(crate) async fn check_catches_up(&self) {
        let store = &self.world.store;
        let reader = equip(Harness::builder(store.memory.read_only()), &self.world).open().await.unwrap();
        let stored = reader.conversation_by_id(self.chat).view().await.unwrap();
        reader.close().await.unwrap();
        let total = store.document::<Total>(None).0;
        // How far back a view reaches depends on when it began.
        let essence =
            |view: &View| View { entries: Vec::from_iter(view.entries.last().cloned()), earlier: None, ..view.clone() };
        let seen = || (self.view.borrow().as_ref().map(essence), self.seen_total().0);
        let expected = (Some(essence(&stored)), total);
        for _ in 0..10 {
            if seen() != expected {
                sleep(Duration::from_millis(500)).await;
            }
        }
        assert_eq!(seen(), expected, "a watcher fell behind for good");
    }
}

/// Checks that a view shows nothing unstored but streamed text, and that its entries have no gap.
pub(crate) fn check_stored(store: &Store, view: &View) {
    let history = store.history(view.id);
    let stored = history.iter().skip_while(|entry| view.earlier.is_some_and(|id| entry.id.number <= id.number));
    let stored = stored.map(|entry| &**entry).take(view.entries.len());
    assert!(view.entries.iter().eq(stored), "a view's entries are not the stored ones: {:#?}", view.entries);

    let status = &view.status;
    let run = status.run.iter();
    let tasks = run.clone().map(|run| run.task).chain(status.calls.iter().map(|call| call.task));
    tasks.chain(status.compactions.iter().map(|compaction| compaction.task)).for_each(|id| drop(store.task(id)));
    status.inbox.iter().for_each(|item| drop(store.submission(item.id)));
    for id in run.flat_map(|run| &run.inputs) {
        assert_ne!(store.submission(*id).state.name(), "queued", "a view shows {id} placed before that was stored");
    }
    let spent = store.tokens_spent(view.id);
    assert!(status.usage.total().tokens() <= spent, "a view shows usage that is not stored");
}
