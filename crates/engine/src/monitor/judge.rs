//! The health of one object, by the rules and the diagnosis that an apply uses.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use jiff::Timestamp;
use lodestate_model::{
    Expiry, Key, Mode,
    backups::STOPPED_FROM,
    json::{items, text},
};
use serde_json::Value;
use tokio::time::Instant;

use super::{
    applied::{AppliedProject, NO_NODE},
    backups,
    heartbeat::SILENT,
    nodes,
    report::{BackupStatus, Health, NodeStatus, ObjectStatus, Replicas},
    schedule,
    workload::Workload,
};
use crate::{
    diagnose::{Audience, diagnose},
    error::Result,
    kinds::{self, Readiness, ReadyBy, assess_by, jobs},
    kube::{Cluster, Feed, Resource, Updates},
    log_mask::Gap,
    owner,
    state::Entry,
};

/// Events and logs change without the object changing, so a verdict with a cause lasts no longer.
pub(super) const RECHECK: Duration = Duration::from_secs(5);

/// An object of the inventory, and the watches that tell about it.
pub(super) struct Watched {
    key: Key,
    pub(super) entry: Entry,
    /// None if its cluster does not serve its kind.
    watches: Result<Option<Watches>>,
    /// The last verdict, the resource versions that it rests on, and its time.
    last: Option<(Verdict, Vec<Value>, Instant)>,
    /// If it is the CronJob of some backups, how they were doing then.
    pub(super) backup: Option<BackupStatus>,
}

struct Watches {
    cluster: Arc<Cluster>,
    resource: Resource,
    feed: Arc<Feed>,
    workload: Option<Workload>,
}

type Verdict = (Health, Option<String>);

impl Watched {
    /// `None` for an object that is not in a cluster, or no longer wanted.
    pub(super) async fn follow(
        applied: &AppliedProject,
        key: Key,
        entry: Entry,
        updates: Updates,
    ) -> Option<Self> {
        if applied.is_outside_clusters(&key) || entry.kept.is_some() {
            return None;
        }
        let watch = async {
            let cluster = applied.cluster_of(&key)?;
            // An apply may have defined the kind since this connection was made.
            cluster
                .discover(&entry.api_version, &key.kind, Duration::from_millis(50))
                .await?;
            let Some(resource) = cluster.discovery().nearest(&key, &entry.api_version)? else {
                return Ok(None);
            };
            let (feed, workload) = tokio::join!(
                cluster.feed_of(
                    &resource,
                    &key,
                    matches!(entry.mode, Mode::Own | Mode::Ensure),
                    updates
                ),
                Workload::follow(&cluster, &key, updates)
            );
            Ok(Some(Watches {
                cluster,
                resource,
                feed,
                workload,
            }))
        };
        Some(Self {
            watches: watch.await,
            key,
            entry,
            last: None,
            backup: None,
        })
    }

    pub(super) fn feeds(&self) -> impl Iterator<Item = &Arc<Feed>> {
        let watches = self.watches.iter().flatten();
        watches.flat_map(|it| it.workload.iter().map(|it| &it.feed).chain([&it.feed]))
    }

    fn live(&self) -> Option<Arc<Value>> {
        let view = self.watches.as_ref().ok()?.as_ref()?.feed.view.borrow();
        view.objects
            .get(&(self.key.namespace.clone(), self.key.name.clone()))
            .cloned()
    }

    /// What there is to say about it, if it is a Node that has this `health`.
    pub(super) fn node(&self, health: Health) -> Option<NodeStatus> {
        let live = self.live().unwrap_or_default();
        let is_node = self.key.is("", "Node") && self.entry.mode == Mode::Read;
        is_node.then(|| nodes::status(&self.key, &self.entry, &live, health))
    }

    /// When it runs out, if it is a certificate that a controller should be renewing.
    pub(super) fn expiry(&self) -> Option<Expiry> {
        let live = self
            .live()
            .filter(|_| kinds::of(&self.key).ready_by == ReadyBy::Issuer)?;
        Some(Expiry::new(
            &self.key.to_string(),
            text(&live["status"]["notAfter"]).parse().ok()?,
        ))
    }

    /// `None` if there is nothing to say: for a Secret that the user may not read, or
    /// finished work that is gone.
    pub(super) async fn status(
        &mut self,
        applied: &AppliedProject,
        silent: &BTreeSet<String>,
    ) -> Option<ObjectStatus> {
        let live = self.live();
        let replicas = live.as_deref().and_then(replicas);
        let containers = live
            .iter()
            .filter(|it| !backups::is_for_backups(it))
            .flat_map(|it| items(&kinds::pods::spec(&self.key, it)["containers"]));
        let images = containers
            .map(|it| applied.reporter.mask(text(&it["image"])))
            .collect();
        let mut pods = Vec::new();
        let (health, reason) = match &self.watches {
            _ if silent.contains(&self.key.target) => (Health::Unknown, Some(SILENT.to_owned())),
            Err(error) => (Health::Unknown, Some(error.to_string())),
            Ok(None) => (
                Health::Missing,
                Some("the cluster does not serve its kind".to_owned()),
            ),
            Ok(Some(watches)) => {
                let (is_synced, unread) = {
                    let view = watches.feed.view.borrow();
                    (view.synced, view.error.clone())
                };
                let members = watches.workload.iter().flat_map(|workload| {
                    workload.pods().into_iter().map(move |pod| (workload, pod))
                });
                let members: Vec<_> = members.collect();
                pods = members
                    .iter()
                    .map(|(workload, pod)| workload.describe(pod))
                    .collect();
                let evidence = live.iter().chain(members.iter().map(|(_, pod)| pod));
                let versions: Vec<_> = evidence
                    .map(|it| it["metadata"]["resourceVersion"].clone())
                    .collect();
                match (unread, &self.last) {
                    // What was last heard says nothing about now.
                    (Some(error), _) if is_synced || !error.is_forbidden() => {
                        (Health::Unknown, Some(error.to_string()))
                    }
                    (Some(_), _) if kinds::of(&self.key).is_secret => return None,
                    (_, Some((verdict, seen, time)))
                        if *seen == versions && time.elapsed() < RECHECK =>
                    {
                        verdict.clone()
                    }
                    _ if live.is_none() && self.entry.done_digest.is_some() => {
                        (Health::Degraded, Some(self.last_failure(watches).await?))
                    }
                    _ => {
                        let restarted = pods.iter().any(|pod| pod.restarts > 0);
                        let (verdict, backup) = match live
                            .clone()
                            .filter(|_| self.key.is("batch", "CronJob"))
                        {
                            Some(live) => Box::pin(self.judge_runs(applied, watches, &live)).await,
                            None => (self.judge(applied, watches, live, restarted).await, None),
                        };
                        self.backup = backup;
                        self.last = Some((verdict.clone(), versions, Instant::now()));
                        verdict
                    }
                }
            }
        };
        let reason = reason.map(|reason| applied.reporter.mask(&reason));
        Some(ObjectStatus {
            object: applied.reporter.mask(&self.key.to_string()),
            health,
            reason,
            replicas,
            images,
            pods,
        })
    }

    /// Why a Job that has vanished has failed, if it has.
    async fn last_failure(&self, watches: &Watches) -> Option<String> {
        if !self.key.is("batch", "Job") {
            return None;
        }
        let (events, selection) = jobs::warnings(&self.key.namespace);
        let events = watches.cluster.api.list(&events, &selection).await.ok()?;
        jobs::failure_of(self.entry.uid.as_deref(), &events)
    }

    fn gap(&self, applied: &AppliedProject) -> Option<Gap> {
        self.entry.instances.iter().find_map(|it| applied.gap(it))
    }

    /// A claim that a StatefulSet has made again has no marks, and is the project's all the same.
    fn is_someone_elses(&self, applied: &AppliedProject, live: &Value) -> bool {
        self.entry.mode == Mode::Own
            && !self.key.is("", "PersistentVolumeClaim")
            && live["metadata"]["uid"].as_str() != self.entry.uid.as_deref()
            && owner::project_of(live).map(owner::id_in) != Some(&applied.id)
    }

    /// For the CronJob `live`.
    async fn judge_runs(
        &self,
        applied: &AppliedProject,
        watches: &Watches,
        live: &Value,
    ) -> (Verdict, Option<BackupStatus>) {
        let api = &watches.cluster.api;
        let gap = self.gap(applied);
        let audience = Audience {
            reporter: &applied.reporter,
            gap: gap.as_ref(),
        };
        let runs = schedule::runs(api, live).await.unwrap_or_default();
        let backup = backups::is_for_backups(live).then(|| BackupStatus {
            last_success: schedule::last_success(live, &runs).parse().ok(),
        });
        let overdue = || {
            backups::overdue(
                live,
                backup.filter(|_| applied.has_nodes())?.last_success,
                Timestamp::now(),
            )
        };
        let verdict = match schedule::trouble(api, live, &runs, audience)
            .await
            .or_else(overdue)
        {
            Some(trouble) => (Health::Degraded, Some(trouble)),
            None if live["spec"]["suspend"] == true => {
                (Health::Stopped, Some("it is suspended".to_owned()))
            }
            None => (Health::Healthy, None),
        };
        (verdict, backup)
    }

    async fn judge(
        &self,
        applied: &AppliedProject,
        watches: &Watches,
        live: Option<Arc<Value>>,
        restarted: bool,
    ) -> Verdict {
        let api = &watches.cluster.api;
        // A watch goes by labels, and so misses an object that has lost them.
        let live = match live {
            Some(live) => live,
            None => match api.get(&watches.resource, &self.key).await {
                Ok(Some(live)) => Arc::new(live),
                Ok(None) => return (Health::Missing, Some("it does not exist".to_owned())),
                Err(error) => return (Health::Unknown, Some(error.to_string())),
            },
        };
        if self.is_someone_elses(applied, &live) {
            let reason = "an object that is not the project's has taken its place";
            return (Health::Degraded, Some(reason.to_owned()));
        }
        // What others added to a patched object is its owner's concern.
        let ours = if self.entry.mode == Mode::Patch {
            &Value::Null
        } else {
            &live
        };
        if self.key.is("batch", "CronJob") {
            return Box::pin(self.judge_runs(applied, watches, &live)).await.0;
        }
        if live["spec"]["replicas"] == 0
            && live["metadata"]["annotations"][STOPPED_FROM].is_string()
        {
            let instance = self.entry.instances.first().map_or("", String::as_str);
            let reason = format!(
                "a restore has stopped it. If none is running, run `lodestate restore {instance}` again"
            );
            return (Health::Degraded, Some(reason));
        }
        for named in kinds::routes::named_by_filters(&self.key, &live) {
            let discovery = watches.cluster.discovery();
            let is_missing = match discovery.versions(&named.group, &named.kind).next() {
                Some(resource) => matches!(api.get(resource, &named).await, Ok(None)),
                None => false,
            };
            if is_missing {
                return (
                    Health::Degraded,
                    Some(format!("a filter names {named}, which does not exist")),
                );
            }
        }
        let (health, reason) = match assess_by(&live, ours, &self.entry.wait_for) {
            Readiness::Ready if live["spec"]["replicas"] == 0 && replicas(&live).is_some() => {
                return (Health::Stopped, Some("it is scaled to 0".to_owned()));
            }
            Readiness::Ready if !restarted => return (Health::Healthy, None),
            Readiness::Ready => (Health::Healthy, None),
            Readiness::Waiting(_) if !applied.has_nodes() => {
                return (Health::Progressing, Some(NO_NODE.to_owned()));
            }
            Readiness::Waiting(reason) => (Health::Progressing, Some(reason)),
            Readiness::Stuck(reason) | Readiness::Failed(reason) => {
                (Health::Degraded, Some(reason))
            }
        };
        let gap = self.gap(applied);
        let audience = Audience {
            reporter: &applied.reporter,
            gap: gap.as_ref(),
        };
        match diagnose(api, &live, audience).await {
            Some(trouble) if trouble.terminal || trouble.crash => {
                (Health::Degraded, Some(trouble.to_string()))
            }
            Some(trouble) if health == Health::Progressing => (health, Some(trouble.to_string())),
            _ => (health, reason),
        }
    }
}

fn replicas(live: &Value) -> Option<Replicas> {
    let status = &live["status"];
    let number = |value: &Value| value.as_u64().unwrap_or_default();
    let (ready, wanted) = match (text(&live["apiVersion"]), text(&live["kind"])) {
        ("apps/v1", "DaemonSet") => (&status["numberReady"], &status["desiredNumberScheduled"]),
        ("apps/v1", "Deployment" | "StatefulSet" | "ReplicaSet") => {
            (&status["readyReplicas"], &live["spec"]["replicas"])
        }
        _ => return None,
    };
    Some(Replicas {
        ready: number(ready),
        wanted: number(wanted),
    })
}
