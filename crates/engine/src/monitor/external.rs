//! The health of an object of an outside provider, such as a DNS record.

use std::time::Duration;

use lodestate_model::{
    Key,
    json::{items, text},
    names,
};
use serde_json::json;
use tokio::time::Instant;

use super::{
    applied::AppliedProject,
    report::{Health, ObjectStatus},
};
use crate::{error::Result, state::Entry};

/// Providers cannot be watched, and some limit requests.
const READ_EVERY: Duration = Duration::from_secs(60);

pub(super) struct Polled {
    key: Key,
    pub(super) entry: Entry,
    last: Option<(ObjectStatus, Instant)>,
}

impl Polled {
    /// None for an object in a cluster, one that is no longer wanted, and one that was only planned.
    pub(super) fn follow(applied: &AppliedProject, key: &Key, entry: &Entry) -> Option<Self> {
        let is_real = applied.targets.access.providers().reachable;
        (applied.is_outside_clusters(key) && is_real && entry.kept.is_none()).then(|| Self {
            key: key.clone(),
            entry: entry.clone(),
            last: None,
        })
    }

    pub(super) async fn status(&mut self, applied: &AppliedProject) -> ObjectStatus {
        if let Some((status, _)) = self
            .last
            .as_ref()
            .filter(|(_, time)| time.elapsed() < READ_EVERY)
        {
            return status.clone();
        }
        let verdict = self.judge(applied).await;
        let (health, reason) =
            verdict.unwrap_or_else(|error| (Health::Unknown, Some(error.to_string())));
        let status = ObjectStatus {
            object: applied.reporter.mask(&self.key.to_string()),
            health,
            reason: reason.map(|reason| applied.reporter.mask(&reason)),
            replicas: None,
            images: Vec::new(),
            pods: Vec::new(),
        };
        self.last = Some((status.clone(), Instant::now()));
        status
    }

    async fn judge(&self, applied: &AppliedProject) -> Result<(Health, Option<String>)> {
        let Self { key, entry, .. } = self;
        let found = applied.targets.read(applied.provider_of(key)?, key).await?;
        // The marks of a record set can outlast its records.
        let Some(found) = found.filter(|it| it.spec["values"] != json!([])) else {
            return Ok((Health::Missing, Some("it does not exist".to_owned())));
        };
        let mut metadata = json!({"name": key.name});
        if !key.namespace.is_empty() {
            metadata["namespace"] = key.namespace.as_str().into();
        }
        let body = json!({"apiVersion": entry.api_version, "kind": key.kind, "metadata": metadata, "spec": found.spec});
        // Another provider's manifests may have more than it stores, and one that holds a
        // secret has a keyed digest.
        let digest = names::digest(&body);
        let keyed = applied
            .state
            .values
            .digest_key
            .as_ref()
            .map(|it| names::digest(&json!([it, digest])));
        let is_as_written =
            entry.done_digest == Some(digest) || (keyed.is_some() && entry.done_digest == keyed);
        if is_as_written || key.group != lodestate_model::Object::DNS_GROUP {
            return Ok((Health::Healthy, None));
        }
        let values = Vec::from_iter(items(&found.spec["values"]).iter().map(text)).join(", ");
        Ok((
            Health::Degraded,
            Some(format!(
                "it is not as it was applied, and leads to {values}"
            )),
        ))
    }
}
