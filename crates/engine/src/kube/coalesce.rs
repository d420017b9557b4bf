//! Letting one read answer everybody who has asked before it began.

use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::Mutex;

/// The reads of one object.
#[derive(Default)]
pub(super) struct Reads {
    begun: AtomicU64,
    /// The number of the last that has succeeded. It is locked during one.
    succeeded: Mutex<u64>,
}

impl Reads {
    /// What `read` gives; none if another that began after this call has succeeded.
    pub(super) async fn unless_overtaken<T, E>(
        &self,
        read: impl Future<Output = Result<T, E>>,
    ) -> Result<Option<T>, E> {
        let too_early = self.begun.load(Ordering::SeqCst);
        let mut succeeded = self.succeeded.lock().await;
        if *succeeded > too_early {
            return Ok(None);
        }
        let number = self.begun.fetch_add(1, Ordering::SeqCst) + 1;
        let found = read.await?;
        *succeeded = number;
        Ok(Some(found))
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;

    use super::*;

    #[tokio::test]
    async fn those_who_ask_during_a_read_share_the_next_that_succeeds() {
        let reads = Reads::default();
        let ask = |number| {
            reads.unless_overtaken(async move {
                tokio::task::yield_now().await;
                if number == 1 { Err(()) } else { Ok(number) }
            })
        };
        assert_eq!(
            join_all((0..5).map(ask)).await,
            [Ok(Some(0)), Err(()), Ok(Some(2)), Ok(None), Ok(None)]
        );
        assert_eq!(ask(5).await, Ok(Some(5)));
    }
}
