//! The write fence, which stops a run that may have lost its lease from writing.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};

use super::error::{ApiError, LOCK_LOST};

/// A lease this long always leaves a write the 34 s that the API server allows it.
const LONGEST_LEASE: Duration = Duration::from_secs(50);

/// Lets writes through only while the run is sure to hold its lease. It starts closed.
#[derive(Clone, Default)]
pub(crate) struct Fence(Arc<Mutex<Opening>>);

#[derive(Default)]
struct Opening {
    /// By [`Fence::now`].
    end: Duration,
    needed_lease: Duration,
}

impl Fence {
    /// The time since the machine started. Unlike an `Instant`, it goes on while that is suspended.
    pub(crate) fn now() -> Duration {
        #[cfg(target_os = "linux")]
        let clock = ClockId::Boottime;
        #[cfg(not(target_os = "linux"))]
        let clock = ClockId::Monotonic;
        clock_gettime(clock).try_into().unwrap_or(Duration::MAX)
    }

    /// Allows writes until `end`, unless they are allowed for longer.
    pub(crate) fn open_until(&self, end: Duration) {
        let own = &mut self.0.lock().end;
        *own = end.max(*own);
    }

    pub(crate) fn close(&self) {
        self.0.lock().end = Duration::ZERO;
    }

    /// How long the lease must be for the writes that have run out of time.
    pub(crate) fn needed_lease(&self) -> Duration {
        self.0.lock().needed_lease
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

    /// Like [`Self::guard`], for a `write` that tells the server how long it may take. A
    /// run that is frozen or cut off cancels nothing, and a slow webhook could otherwise
    /// hold its write until another run has the lease.
    pub(super) async fn guard_within<T, F: Future<Output = Result<T, ApiError>>>(
        &self,
        write: impl FnOnce(Duration) -> F,
    ) -> Result<T, ApiError> {
        let began = Self::now();
        let limit = self.time_left();
        let written = self.guard(write(limit)).await;
        if Self::now() - began > limit.mul_f64(0.9) {
            let needed = &mut self.0.lock().needed_lease;
            *needed = (limit * 4).clamp(*needed, LONGEST_LEASE);
        }
        written
    }

    async fn closed(&self) {
        while !self.time_left().is_zero() {
            tokio::time::sleep(self.time_left()).await;
        }
    }

    fn time_left(&self) -> Duration {
        self.0.lock().end.saturating_sub(Self::now())
    }
}
