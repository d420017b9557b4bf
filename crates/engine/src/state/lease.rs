//! The Lease that keeps two runs of one project apart.
//!
//! Clocks are never compared: a lease has expired when a waiter has itself seen it go
//! unrenewed for its whole duration, and the holder stops writing before anybody can have
//! seen that.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use jiff::Timestamp;
use lodestate_model::Key;
use serde_json::{Value, json};
use tokio::{
    task::AbortHandle,
    time::{Instant, MissedTickBehavior, interval_at},
};

use super::place::Place;
use crate::{
    code::Code,
    error::{Error, Result},
    kube::{ApiError, Deletion, Fence, Resource, Write, with_deadline},
    origin,
};

const DEFAULT_SECONDS: u64 = 15;
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// A lease that this run holds and renews.
pub(crate) struct Lease {
    candidate: Arc<Candidate>,
    renewal: AbortHandle,
}

/// This run, as one that holds the lease or wants to.
struct Candidate {
    place: Arc<Place>,
    resource: Resource,
    key: Key,
    holder: String,
    duration: Duration,
    fence: Fence,
}

impl Lease {
    /// Takes the lease, waiting up to `limit` for its holder, whose name goes to `waiting`.
    pub(crate) async fn acquire(
        place: &Arc<Place>,
        fence: &Fence,
        limit: Duration,
        waiting: impl Fn(&str),
    ) -> Result<Self> {
        let seconds = std::env::var("LODESTATE_LEASE_SECONDS")
            .ok()
            .and_then(|text| text.parse().ok());
        let resource = Resource::builtin("coordination.k8s.io/v1", "Lease");
        let candidate = Arc::new(Candidate {
            key: resource.key(&place.cluster.id, &place.namespace, &place.name()),
            resource,
            place: place.clone(),
            holder: format!(
                "{} (process {}, run {})",
                origin::account(),
                std::process::id(),
                place.run
            ),
            duration: Duration::from_secs(seconds.unwrap_or(DEFAULT_SECONDS).clamp(1, 3600)),
            fence: fence.clone(),
        });
        let held = candidate.take(Instant::now() + limit, waiting).await?;
        let renewal = tokio::spawn(candidate.clone().renew(held)).abort_handle();
        Ok(Self { candidate, renewal })
    }

    /// Frees the lease. If that fails it expires by itself.
    pub(crate) async fn release(self) {
        self.renewal.abort();
        let Candidate {
            place,
            resource,
            key,
            fence,
            ..
        } = &*self.candidate;
        fence.close();
        let free = async {
            // A renewal that was under way may still land, so the version can change once.
            for _ in 0..3 {
                let Ok(Some(lease)) = self.candidate.read().await else {
                    return;
                };
                if !self.candidate.is_ours(&lease)
                    || place
                        .cluster
                        .api
                        .delete(resource, key, Deletion::of_unchanged(&lease).unfenced())
                        .await
                        .is_ok()
                {
                    return;
                }
            }
        };
        let _ = tokio::time::timeout(Duration::from_secs(5), free).await;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.renewal.abort();
    }
}

impl Candidate {
    async fn take(&self, give_up: Instant, waiting: impl Fn(&str)) -> Result<Value> {
        let (mut current, mut since, mut told): (Option<Value>, _, _) =
            (None, Instant::now(), String::new());
        loop {
            let holder = current
                .as_ref()
                .and_then(|lease| lease["spec"]["holderIdentity"].as_str())
                .unwrap_or_default();
            let seconds = current
                .as_ref()
                .and_then(|lease| lease["spec"]["leaseDurationSeconds"].as_u64());
            if holder.is_empty()
                || holder == self.holder
                || since.elapsed().as_secs() >= seconds.unwrap_or(DEFAULT_SECONDS)
            {
                match self.write(current.as_ref()).await {
                    Ok(lease) => return Ok(lease),
                    Err(error) if error.is_not_found() && current.is_none() => {
                        self.place.make_namespace().await?
                    }
                    Err(error) if error.is_conflict() || error.is_not_found() => {}
                    Err(error) => return Err(self.place.denied(error)),
                }
            } else if Instant::now() >= give_up {
                return Err(Error::of(
                    Code::Locked,
                    format!(
                        "the project is locked by {holder}, which is still running: try again when it is done"
                    ),
                ));
            } else {
                if told != holder {
                    told = holder.to_owned();
                    waiting(holder);
                }
                tokio::time::sleep(LOOK_EVERY).await;
            }
            let seen = self
                .read()
                .await
                .map_err(|error| self.place.denied(error))?;
            if seen != current {
                (current, since) = (seen, Instant::now());
            }
        }
    }

    /// No renewal waits for the one before it, which may hang.
    async fn renew(self: Arc<Self>, mut lease: Value) {
        let period = self.duration / 5;
        let mut ticks = interval_at(Instant::now() + period, period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut renewals = FuturesUnordered::new();
        loop {
            tokio::select! {
                _ = ticks.tick() => {
                    let (this, known) = (&self, lease.clone());
                    let renewal = async move { this.renew_once(&known).await };
                    renewals.push(with_deadline(Instant::now() + period, renewal));
                }
                Some(renewed) = renewals.next() => match renewed {
                    Ok(Some(renewed)) => lease = renewed,
                    Ok(None) => return self.fence.close(),
                    Err(_) => {}
                },
            }
        }
    }

    /// None if the lease is no longer ours.
    async fn renew_once(&self, lease: &Value) -> Result<Option<Value>, ApiError> {
        match self.write(Some(lease)).await {
            // Either the answer to a renewal was lost, or the lease was.
            Err(error) if error.is_conflict() || error.is_not_found() => match self.read().await? {
                Some(seen) if self.is_ours(&seen) => self.write(Some(&seen)).await.map(Some),
                _ => Ok(None),
            },
            written => written.map(Some),
        }
    }

    /// Takes the lease over its `current` version, and opens the fence for as long as that is safe.
    async fn write(&self, current: Option<&Value>) -> Result<Value, ApiError> {
        let began = Fence::now();
        let seconds = self.duration.max(self.fence.needed_lease()).as_secs();
        let known = |field: &str| current.map(|lease| &lease["metadata"][field]);
        let body = json!({
            "apiVersion": self.resource.api_version, "kind": "Lease",
            // With the uid, a lease that was deleted is not made again by the update.
            "metadata": {"name": self.key.name, "namespace": self.key.namespace, "resourceVersion": known("resourceVersion"), "uid": known("uid")},
            "spec": {
                "holderIdentity": self.holder,
                "leaseDurationSeconds": seconds,
                "renewTime": format!("{:.6}", Timestamp::now()),
            },
        });
        let lease = self
            .place
            .cluster
            .api
            .put(&self.resource, &self.key, &body, Write::Unfenced)
            .await?;
        self.fence
            .open_until(began + Duration::from_secs(seconds).mul_f64(0.9));
        Ok(lease)
    }

    async fn read(&self) -> Result<Option<Value>, ApiError> {
        self.place
            .cluster
            .api
            .get_at_once(&self.resource, &self.key)
            .await
    }

    fn is_ours(&self, lease: &Value) -> bool {
        lease["spec"]["holderIdentity"] == self.holder.as_str()
    }
}
