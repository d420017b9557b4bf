//! The write fence, which stops a run that may have lost its lease from writing.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::error::{ApiError, LOCK_LOST, Result};

/// Lets writes through only while the run is sure to hold its lease. It starts closed.
#[derive(Clone, Default)]
pub(crate) struct Fence(Arc<Mutex<Option<Instant>>>);

impl Fence {
    /// Allows writes until `end`. `None` closes the fence.
    pub(crate) fn open_until(&self, end: Option<Instant>) {
        *self.0.lock() = end;
    }

    pub(crate) fn check(&self) -> Result<()> {
        match *self.0.lock() {
            Some(end) if Instant::now() < end => Ok(()),
            _ => Err(ApiError::local(LOCK_LOST)),
        }
    }
}
