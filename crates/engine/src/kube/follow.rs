//! Waiting for one object to change.

use std::{sync::Arc, time::Duration};

use lodestate_model::Key;
use serde_json::Value;
use tokio::{sync::watch, time::Instant};

use super::{
    cluster::Cluster,
    error::Result,
    feed::{Feed, Updates},
    resource::Resource,
};

/// How long the feed may be failing, or lack the object, before the object is read directly.
const FIRST_POLL: Duration = Duration::from_millis(500);
/// The time between further direct reads.
const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// Follows one object onward from a known state, and never goes back to an older one.
///
/// A feed may lag behind a write. If the write returned resource version 12 while the
/// feed still has 10, then 10 and 11 are passed over and 13 is the first change. An
/// object with another uid is not the same object.
pub(crate) struct Follow {
    cluster: Arc<Cluster>,
    resource: Resource,
    key: Key,
    feed: Arc<Feed>,
    news: watch::Receiver<()>,
    /// The newest known state.
    pub(crate) object: Arc<Value>,
    /// Whether the object has been deleted.
    pub(crate) gone: bool,
}

impl Follow {
    /// Starts from `object`. `ours` says whether it has the project's label.
    pub(crate) async fn start(
        cluster: &Arc<Cluster>,
        resource: &Resource,
        key: &Key,
        ours: bool,
        object: Arc<Value>,
    ) -> Self {
        let feed = cluster.feed_of(resource, key, ours, Updates::Watched).await;
        let name = (key.namespace.clone(), key.name.clone());
        let news = feed.view.borrow().follow(name);
        Self {
            cluster: cluster.clone(),
            resource: resource.clone(),
            key: key.clone(),
            feed,
            news,
            object,
            gone: false,
        }
    }

    /// Waits until the object changes or is deleted. Safe to cancel.
    pub(crate) async fn changed(&mut self) -> Result<()> {
        let name = (self.key.namespace.clone(), self.key.name.clone());
        let mut poll_at = Instant::now() + FIRST_POLL;
        loop {
            let current;
            let deleted;
            let is_trusted;
            {
                self.news.mark_unchanged();
                let view = self.feed.view.borrow();
                let is_same = |object: &&Arc<Value>| same_uid(object, &self.object);
                current = view.objects.get(&name).filter(is_same).cloned();
                deleted = view.deleted.get(&name).filter(is_same).cloned();
                is_trusted = view.error.is_none() && current.is_some();
            }
            if let Some(current) = current {
                if self.advance(current) {
                    return Ok(());
                }
            } else if let Some(deleted) = deleted
                && !self.gone
            {
                // A watch also reports an object as deleted when it stops matching the
                // label selector.
                let advanced = self.advance(deleted);
                if self.poll().await? || advanced {
                    return Ok(());
                }
            }
            tokio::select! {
                _ = self.news.changed() => {}
                () = tokio::time::sleep_until(poll_at), if !is_trusted => {
                    poll_at = Instant::now() + POLL_INTERVAL;
                    if self.poll().await? {
                        return Ok(());
                    }
                }
            }
        }
    }

    /// Reads the object directly. Returns whether it has changed or been deleted.
    async fn poll(&mut self) -> Result<bool> {
        let live = self.cluster.api.get(&self.resource, &self.key).await?;
        match live.filter(|live| same_uid(live, &self.object)) {
            Some(live) => Ok(self.advance(Arc::new(live))),
            None => Ok(!std::mem::replace(&mut self.gone, true)),
        }
    }

    /// Takes `object` as the known state if it is newer. Returns whether it was.
    fn advance(&mut self, object: Arc<Value>) -> bool {
        let newer = is_newer(&object["metadata"], &self.object["metadata"]);
        if newer {
            self.object = object;
        }
        newer
    }
}

fn same_uid(one: &Value, other: &Value) -> bool {
    one["metadata"]["uid"] == other["metadata"]["uid"]
}

/// Compares the metadata of two states of one object.
fn is_newer(seen: &Value, known: &Value) -> bool {
    let number = |metadata: &Value| metadata["resourceVersion"].as_str()?.parse::<u128>().ok();
    if let Some(seen) = number(seen)
        && let Some(known) = number(known)
    {
        return seen > known;
    }
    // An aggregated server's resource versions need not be numbers.
    seen["resourceVersion"] != known["resourceVersion"]
        && seen["generation"].as_i64() >= known["generation"].as_i64()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn resource_versions_are_ordered_as_numbers_or_else_by_generation() {
        let state = |version: &str, generation: u8| json!({"resourceVersion": version, "generation": generation});
        assert!(is_newer(&state("10", 1), &state("9", 1)));
        assert!(!is_newer(&state("9", 1), &state("10", 1)));
        assert!(is_newer(&state("a", 2), &state("b", 2)));
        assert!(!is_newer(&state("b", 1), &state("a", 2)));
        assert!(!is_newer(&state("a", 2), &state("a", 2)));
    }
}
