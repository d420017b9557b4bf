//! Stopping work when the user asks for that.

use tokio_util::sync::CancellationToken;

use crate::error::{Error, Result};

/// Runs `work` until it ends or is interrupted. The caller goes on, and so can clean up.
pub(crate) async fn unless_interrupted<T>(
    interrupt: &CancellationToken,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let ended = interrupt.run_until_cancelled(work).await;
    ended.unwrap_or_else(|| Err(Error::interrupted()))
}
