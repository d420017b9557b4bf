//! The retry policy: how long to pause after a failure, and when to give up.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use http::{HeaderMap, header::RETRY_AFTER};
use tokio::time::{Instant, sleep};

/// Pauses double from 25 ms to 1 s, and jitter makes each up to twice as long.
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(25))
    .with_max_delay(Duration::from_secs(1))
    .with_jitter()
    .without_max_times();

/// The longest pause that a server can ask for.
pub(crate) const MAX_RETRY_AFTER: Duration = Duration::from_secs(60);

/// The pauses between the attempts at one thing.
///
/// ```text
/// let mut backoff = Backoff::within(Duration::from_secs(10));
/// while !is_done().await && backoff.wait().await {}
/// ```
pub(crate) struct Backoff {
    pauses: ExponentialBackoff,
    deadline: Option<Instant>,
}

impl Backoff {
    /// Retries until `deadline`.
    pub(crate) fn until(deadline: Instant) -> Self {
        Self {
            pauses: PAUSES.build(),
            deadline: Some(deadline),
        }
    }

    /// Retries for `duration` from now. `Duration::MAX` means for ever.
    pub(crate) fn within(duration: Duration) -> Self {
        Self {
            pauses: PAUSES.build(),
            deadline: Instant::now().checked_add(duration),
        }
    }

    /// Retries `count` times, for a service that has a quota of requests. The first pause
    /// is longer than usual, so that a few attempts span a few seconds.
    pub(crate) fn times(count: usize) -> Self {
        let pauses = PAUSES
            .with_min_delay(Duration::from_millis(200))
            .with_max_times(count);
        Self {
            pauses: pauses.build(),
            deadline: None,
        }
    }

    /// Sleeps for the next pause. Returns false, without sleeping, if it is time to give up.
    pub(crate) async fn wait(&mut self) -> bool {
        let Some(pause) = self.pause(Retry::Soon) else {
            return false;
        };
        sleep(pause).await;
        true
    }

    /// How long to pause before the next attempt; `None` if there is to be none.
    ///
    /// A `Retry-After` that ends past the deadline is cut short, which leaves one last attempt.
    pub(crate) fn pause(&mut self, retry: Retry) -> Option<Duration> {
        let left = self.deadline.map_or(Duration::MAX, |end| {
            end.saturating_duration_since(Instant::now())
        });
        let usual = self.pauses.next().filter(|pause| *pause <= left)?;
        match retry {
            Retry::Never => None,
            Retry::Soon => Some(usual),
            Retry::After(asked) => Some(asked.min(MAX_RETRY_AFTER).min(left)),
        }
    }
}

/// Whether a request that failed may be sent again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Retry {
    Never,
    /// After the usual pause.
    Soon,
    /// After the pause that the server asked for.
    After(Duration),
}

impl Retry {
    /// For a failure with no `Retry-After`.
    pub(crate) fn when(retryable: bool) -> Self {
        if retryable { Self::Soon } else { Self::Never }
    }

    /// For a retryable HTTP response. Only the form of `Retry-After` that gives seconds
    /// is understood.
    pub(crate) fn from_headers(headers: &HeaderMap) -> Self {
        match headers
            .get(RETRY_AFTER)
            .and_then(|value| value.to_str().ok()?.parse().ok())
        {
            None | Some(0) => Self::Soon,
            Some(seconds) => Self::After(Duration::from_secs(seconds)),
        }
    }
}

/// What came of sending a request once.
pub(crate) struct Attempt<T, E> {
    /// When it was sent, which is after any wait for a request limit.
    pub(crate) began: Instant,
    /// The HTTP status or DNS response code, or why there was no response. This is traced
    /// and `result` is not, since a server's error may quote the request's body.
    pub(crate) status: Result<u16, String>,
    pub(crate) result: Result<T, (E, Retry)>,
}

/// Makes attempts until one succeeds or it is time to give up, and traces each.
///
/// `backoff` is called at the first failure, so that time spent in a queue does not count
/// against it.
pub(crate) async fn request<T, E, F: Future<Output = Attempt<T, E>>>(
    backoff: impl Fn() -> Backoff,
    attempt: impl Fn() -> F,
) -> Result<T, E> {
    // Boxed, since most requests never fail and thousands of them may be waiting at once.
    let mut started: Option<Box<Backoff>> = None;
    loop {
        let pause = {
            let Attempt {
                began,
                status,
                result,
            } = attempt().await;
            let pause = match &result {
                Ok(_) => None,
                Err((_, retry)) => started
                    .get_or_insert_with(|| Box::new(backoff()))
                    .pause(*retry),
            };
            trace(began, &status, pause.is_some());
            match pause {
                Some(pause) => pause,
                None => return result.map_err(|(error, _)| error),
            }
        };
        sleep(pause).await;
    }
}

/// Emits the event of one attempt, in the current `request` span.
pub(crate) fn trace(began: Instant, status: &Result<u16, String>, retry: bool) {
    tracing::debug!(
        status = status.as_ref().ok(),
        error = status.as_ref().err(),
        ms = began.elapsed().as_millis(),
        retry,
    );
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn pauses_grow_to_a_limit() {
        let mut backoff = Backoff::within(Duration::MAX);
        let pauses: Vec<_> = (0..50)
            .map(|_| backoff.pause(Retry::Soon).unwrap())
            .collect();
        assert!(pauses[0] <= SECOND / 19, "{pauses:?}");
        assert!(
            pauses[6..]
                .iter()
                .all(|pause| (SECOND..=2 * SECOND).contains(pause)),
            "{pauses:?}"
        );
    }

    #[tokio::test]
    async fn no_pause_passes_the_deadline() {
        assert!(!Backoff::until(Instant::now()).wait().await);
        assert!(Backoff::within(60 * SECOND).wait().await);
    }

    #[test]
    fn retry_after_is_followed_as_far_as_the_deadline() {
        let asked = |value: &str| {
            Retry::from_headers(&HeaderMap::from_iter([(
                RETRY_AFTER,
                value.parse().unwrap(),
            )]))
        };
        assert_eq!(asked("0"), Retry::Soon);
        assert_eq!(asked("Fri, 31 Dec 1999 23:59:59 GMT"), Retry::Soon);
        assert_eq!(
            Backoff::within(600 * SECOND).pause(asked("32")),
            Some(32 * SECOND)
        );
        assert_eq!(
            Backoff::within(600 * SECOND).pause(asked("9999")),
            Some(MAX_RETRY_AFTER)
        );
        assert!(Backoff::within(15 * SECOND).pause(asked("32")).unwrap() <= 15 * SECOND);
        assert_eq!(Backoff::within(Duration::ZERO).pause(asked("32")), None);
    }

    #[tokio::test]
    async fn a_request_ends_at_a_success_a_terminal_failure_or_its_last_retry() {
        let at_once = Retry::After(Duration::ZERO);
        for (retry, succeeds_at, expected) in [
            (at_once, 2, Ok(2)),
            (Retry::Never, 2, Err(1)),
            (at_once, 9, Err(4)),
        ] {
            let count = Cell::new(0);
            let attempt = || async {
                count.set(count.get() + 1);
                let number = count.get();
                let result = if number == succeeds_at {
                    Ok(number)
                } else {
                    Err((number, retry))
                };
                Attempt {
                    began: Instant::now(),
                    status: Ok(0),
                    result,
                }
            };
            assert_eq!(request(|| Backoff::times(3), attempt).await, expected);
        }
    }
}
