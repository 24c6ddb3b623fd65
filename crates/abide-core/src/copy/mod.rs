//! Copying a store: backups, exports and imports, between any backends.
//!
//! The original may go on after a copy is taken, so work that the copy shows as still to do may have been done. Every
//! copy is therefore written by an [`Importer`], which marks it and holds its unfinished work back until
//! [`Engine::decide_restoration`](crate::Engine::decide_restoration) is told what became of the original.
//!
//! ```
//! use abide_core::{
//!     Clock, Engine, SystemClock,
//!     copy::{self, Importer, Original},
//!     storage::Memory,
//! };
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), abide_core::Error> {
//! let (original, new) = (Memory::new(), Memory::new());
//! let mut importer = Importer::begin(&new, SystemClock.now()).await?;
//! copy::each_item(&original, async |item| importer.add(item).await).await?;
//! importer.finish().await?;
//!
//! let engine = Engine::builder(new.connect()).open().await;
//! engine.decide_restoration(Original::Stopped).await?;
//! # Ok(())
//! # }
//! ```

mod decide;
mod import;
mod lines;
mod marks;

pub use self::{
    decide::Original,
    import::Importer,
    lines::{ExportReader, ExportWriter},
    marks::{RESTORED, Restoration, Stage, is_held},
};
pub(crate) use self::{
    decide::Settle,
    marks::{HELD, was_aborted_while_held},
};
use crate::{
    Error,
    storage::{Item, Items, Storage, StorageError},
};

/// How many numbers of each tree a copy leaves to its original, so that the two give out no id or idempotency key alike.
pub(crate) const LEAST_GAP: u64 = 1_000_000;

/// How far reading may run ahead. An item can be as large as a blob.
const ITEMS_AHEAD: usize = 32;

/// Passes everything that a store holds at one moment to `take`, while others go on writing.
pub async fn each_item<E: From<Error>>(
    storage: &dyn Storage,
    take: impl AsyncFnMut(Item) -> Result<(), E>,
) -> Result<(), E> {
    pass_on(|items| storage.dump(items), take).await
}

/// Like [`each_item`], but for a damaged store: it passes what can be read, and returns a line for each loss.
pub async fn salvage<E: From<Error>>(
    storage: &dyn Storage,
    take: impl AsyncFnMut(Item) -> Result<(), E>,
) -> Result<Vec<String>, E> {
    pass_on(|items| storage.salvage(items), take).await
}

async fn pass_on<T, E: From<Error>, F: Future<Output = Result<T, StorageError>>>(
    read: impl FnOnce(Items) -> F,
    mut take: impl AsyncFnMut(Item) -> Result<(), E>,
) -> Result<T, E> {
    let (items, mut received) = tokio::sync::mpsc::channel(ITEMS_AHEAD);
    let take_all = async move {
        while let Some(item) = received.recv().await {
            take(item).await?;
        }
        Ok::<_, E>(())
    };
    let (read, taken) = tokio::join!(read(items), take_all);
    taken.and(read.map_err(|error| Error::from(error).into()))
}
