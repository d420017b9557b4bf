//! The write fence, which stops a run that may have lost its lease from writing.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::error::{ApiError, LOCK_LOST};

/// Lets writes through only while the run is sure to hold its lease. It starts closed.
#[derive(Clone, Default)]
pub(crate) struct Fence(Arc<Mutex<Option<Instant>>>);

impl Fence {
    /// Allows writes until `end`. `None` closes the fence.
    pub(crate) fn open_until(&self, end: Option<Instant>) {
        *self.0.lock() = end;
    }

    /// Runs `write` if the fence is open, and gives it up when the fence closes. A server
    /// that has not carried it out by then sees it cancelled.
    pub(crate) async fn guard<T, E: From<ApiError>>(
        &self,
        write: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        tokio::select! {
            biased;
            () = self.closed() => Err(ApiError::local(LOCK_LOST).into()),
            written = write => written,
        }
    }

    async fn closed(&self) {
        while let Some(end) = self.end().filter(|end| Instant::now() < *end) {
            tokio::time::sleep_until(end).await;
        }
    }

    fn end(&self) -> Option<Instant> {
        *self.0.lock()
    }
}
