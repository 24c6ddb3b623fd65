//! Holding a reply in mid-stream.

use tokio::{sync::watch, time::timeout};

use super::PATIENCE;

/// A point at which [`Script::pause`](super::Script::pause) holds replies. Clones are the same gate.
#[derive(Clone, Debug, Default)]
pub struct Gate(watch::Sender<State>);

#[derive(Debug, Default)]
struct State {
    reached: bool,
    released: bool,
}

impl Gate {
    /// A closed gate.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets waiting replies go on, and all later ones pass.
    pub fn release(&self) {
        self.0.send_modify(|state| state.released = true);
    }

    /// Waits until a reply has come to the gate. The client may not have read what came before it yet.
    ///
    /// # Panics
    ///
    /// If none does within a minute.
    pub async fn reached(&self) {
        let reached = timeout(PATIENCE, self.0.subscribe().wait_for(|state| state.reached)).await.is_ok();
        assert!(reached, "no reply reached the gate");
    }

    pub(super) async fn pass(&self) {
        self.0.send_modify(|state| state.reached = true);
        // `self` is a sender, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(|state| state.released).await;
    }
}
