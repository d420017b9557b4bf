//! Waiting: for conditions, and for the async code beneath the kit.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tokio::runtime::{Builder, Runtime};

/// Generous, because a busy machine must not fail a test. Only a failing test waits it out.
pub(crate) const DEADLINE: Duration = Duration::from_secs(180);

pub(crate) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .unwrap()
});

/// Waits until `condition` holds. `what` completes "gave up waiting for".
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Waits until `probe` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    let Some(value) = poll(DEADLINE, probe) else {
        panic!("gave up waiting for {what}")
    };
    value
}

/// Probes often at first, and then at leisure.
pub(crate) fn poll<T>(limit: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        let value = probe();
        if value.is_some() || started.elapsed() > limit {
            return value;
        }
        std::thread::sleep(
            (started.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(250)),
        );
    }
}

/// The body of one GET, or `None` unless it is answered with success.
pub fn http_get(url: &str) -> Option<String> {
    static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
        let builder = lodestate_download::http_builder()
            .no_proxy()
            .pool_max_idle_per_host(0);
        builder.timeout(Duration::from_secs(10)).build().unwrap()
    });
    RUNTIME.block_on(async {
        CLIENT
            .get(url)
            .send()
            .await
            .ok()?
            .error_for_status()
            .ok()?
            .text()
            .await
            .ok()
    })
}
