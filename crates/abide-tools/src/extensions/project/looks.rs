//! Letting requests that are prepared at the same moment, in the same place, share one look at its files.

use std::{collections::BTreeMap, sync::Arc};

use abide_harness::{CommonFiles, Invocation, Result};
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;

use crate::local::in_one_trip;

/// It gives nothing if it fails.
type Look = Shared<BoxFuture<'static, Option<Option<String>>>>;

/// The looks that have not begun. Only those can be joined, so whatever was edited before a request counts for it.
#[derive(Clone, Default)]
pub(super) struct Looks(Arc<Mutex<BTreeMap<CommonFiles, Look>>>);

impl Looks {
    /// What `look` finds, which must depend on nothing of the conversation but its files.
    pub(super) async fn share<F: Future<Output = Result<Option<String>>> + Send + 'static>(
        &self,
        invocation: Invocation,
        look: impl Fn(Invocation) -> F,
    ) -> Result<Option<String>> {
        if let Some(files) = invocation.common_files()
            && let Some(found) = self.join(files, || look(invocation.clone())).await
        {
            return Ok(found);
        }
        // A look that failed may have been another's, whose step has ended.
        in_one_trip(look(invocation)).await?
    }

    fn join<F: Future<Output = Result<Option<String>>> + Send + 'static>(
        &self,
        files: CommonFiles,
        look: impl FnOnce() -> F,
    ) -> Look {
        let mut open = self.0.lock();
        if let Some(joined) = open.get(&files) {
            return joined.clone();
        }
        let (looks, own_files, look) = (self.clone(), files.clone(), look());
        let begin = async move {
            looks.0.lock().remove(&own_files);
            look.await
        };
        let task = tokio::spawn(async move {
            // The others that one flush has woken get here meanwhile.
            tokio::task::yield_now().await;
            in_one_trip(begin).await.ok()?.ok()
        });
        open.entry(files).or_insert(task.map(|found| found.ok().flatten()).boxed().shared()).clone()
    }
}
