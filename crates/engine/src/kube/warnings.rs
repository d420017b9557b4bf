//! What the server warns of when it takes a write, such as a deprecated API.

use std::sync::Arc;

use http::{HeaderMap, header::WARNING};
use indexmap::IndexSet;
use parking_lot::Mutex;

tokio::task_local!(static HEARD: Arc<Mutex<IndexSet<String>>>);

/// Runs `work`, and gives the warnings about its writes and dry runs.
pub(crate) async fn with_warnings<T>(work: impl Future<Output = T>) -> (T, Vec<String>) {
    let heard = Arc::<Mutex<_>>::default();
    let result = HEARD.scope(heard.clone(), work).await;
    let warnings = heard.lock().drain(..).collect();
    (result, warnings)
}

/// Each header is `299 - "text"`, with backslashes before the quotes in it.
pub(super) fn note(headers: &HeaderMap) {
    for header in headers.get_all(WARNING) {
        let header = String::from_utf8_lossy(header.as_bytes());
        if let Some(Ok(text)) = header.strip_prefix("299 - ").map(serde_json::from_str) {
            let _ = HEARD.try_with(|heard| heard.lock().insert(text));
        }
    }
}
