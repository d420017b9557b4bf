//! The health of a project, kept current by watches on its state and its objects.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::{future::join_all, stream::BoxStream};
use indexmap::IndexSet;
use jiff::{SignedDuration, Timestamp};
use lodestate_model::{Expiry, Mode};
use serde_json::Value;
use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    applied::AppliedProject,
    external::Polled,
    heartbeat::{self, SILENT},
    judge::{RECHECK, Watched},
    nodes,
    report::{Health, InstanceStatus, Kept, ObjectStatus, Replicas, Status},
    streams,
};
use crate::{
    error::Result,
    kube::{Feed, Resource, Selection, View},
    options::is_within,
    revision::{Command, RunOutcome},
    state::InstanceRecord,
};

/// cert-manager renews a month ahead, so less than this means that renewal is failing.
const NEAR_EXPIRY: SignedDuration = SignedDuration::from_hours(14 * 24);
/// The unit that is meant to have nothing but a namespace.
const NAMESPACE: &str = "k8s.namespace.v1";
/// Changes come in bursts, and one snapshot serves for each.
const DEBOUNCE: Duration = Duration::from_millis(100);

/// The health of the project, or of `only` one instance and its children, now and
/// whenever it changes.
pub(crate) async fn watch(
    applied: AppliedProject,
    only: Option<&str>,
) -> Result<BoxStream<'static, Status>> {
    let monitor = Monitor::start(applied, only).await?;
    Ok(streams::produce(|snapshots| {
        monitor.keep_sending(snapshots)
    }))
}

/// The same, only now.
pub(crate) async fn once(applied: AppliedProject, only: Option<&str>) -> Result<Status> {
    let clusters = applied.clusters.iter();
    let clusters = clusters.filter_map(|it| applied.targets.clusters.get(it).ok());
    clusters.for_each(|it| it.stop_watching());
    let mut monitor = Monitor::start(applied, only).await?;
    Ok(monitor.snapshot(&BTreeSet::new()).await)
}

struct Monitor {
    applied: AppliedProject,
    only: Option<String>,
    /// The instances that this name stands for.
    members: Vec<String>,
    state: Arc<Feed>,
    /// The resource versions of the state's ConfigMaps when they were last read.
    state_versions: Option<HashMap<String, Value>>,
    watched: Vec<Watched>,
    polled: Vec<Polled>,
}

impl Monitor {
    async fn start(applied: AppliedProject, only: Option<&str>) -> Result<Self> {
        only.map(|name| applied.selection(name)).transpose()?;
        let place = &applied.place;
        let selection = Selection {
            labels: place.selector(),
            ..Selection::within(&place.namespace)
        };
        let state = place
            .cluster
            .feed(&Resource::builtin("v1", "ConfigMap"), &selection)
            .await;
        let mut monitor = Self {
            applied,
            only: only.map(str::to_owned),
            members: Vec::new(),
            state,
            state_versions: None,
            watched: Vec::new(),
            polled: Vec::new(),
        };
        monitor.read_state().await?;
        Ok(monitor)
    }

    async fn keep_sending(mut self, snapshots: mpsc::Sender<Status>) {
        let mut last = None;
        let mut reconnecting = JoinSet::new();
        let (silence, mut silent) = watch::channel(BTreeSet::new());
        let AppliedProject {
            targets, clusters, ..
        } = &self.applied;
        let heartbeat = heartbeat::watch(targets.clone(), clusters.clone(), silence.clone());
        let _heartbeat = AbortOnDropHandle::new(tokio::spawn(heartbeat));
        loop {
            if reconnecting.try_join_next().is_some() {
                self.state_versions = None;
            }
            if reconnecting.is_empty() {
                let targets = self.applied.targets.clone();
                reconnecting.spawn(async move { targets.clusters.reconnect().await });
            }
            let mut views = self.views();
            let now_silent = silent.borrow_and_update().clone();
            let look = async {
                let unread = match now_silent.is_empty() {
                    true => self.read_state().await.err(),
                    false => None,
                };
                views.extend(self.views());
                (self.snapshot(&now_silent).await, unread)
            };
            // A look may be waiting for the very cluster that has fallen silent.
            let (mut status, unread) = tokio::select! {
                seen = look => seen,
                _ = silent.changed() => continue,
            };
            status
                .warnings
                .extend(unread.map(|error| self.applied.reporter.mask(&error.to_string())));
            if last.as_ref() != Some(&status) {
                let _ = snapshots.send(status.clone()).await;
                last = Some(status);
            }
            let _ = tokio::time::timeout(RECHECK, streams::any_change(&mut views)).await;
            tokio::time::sleep(DEBOUNCE).await;
        }
    }

    /// Each feed once, with what it has now marked as seen.
    fn views(&self) -> Vec<watch::Receiver<View>> {
        let mut seen = HashSet::new();
        let feeds = self
            .watched
            .iter()
            .flat_map(Watched::feeds)
            .chain([&self.state]);
        let feeds = feeds.filter(|feed| seen.insert(Arc::as_ptr(feed)));
        let mut views = Vec::from_iter(feeds.map(|feed| feed.view.clone()));
        views.iter_mut().for_each(watch::Receiver::mark_unchanged);
        views
    }

    fn includes(&self, instance: &str) -> bool {
        self.only.is_none() || self.members.iter().any(|it| is_within(instance, it))
    }

    /// Follows the objects that state has now, if it has changed.
    async fn read_state(&mut self) -> Result<()> {
        let version = |((_, name), it): (&(String, String), &Arc<Value>)| {
            (name.clone(), it["metadata"]["resourceVersion"].clone())
        };
        let versions = Some(
            self.state
                .view
                .borrow()
                .objects
                .iter()
                .map(version)
                .collect(),
        );
        if versions == self.state_versions {
            return Ok(());
        }
        self.applied.reload().await?;
        let AppliedProject {
            instances, state, ..
        } = &self.applied;
        self.members = instances.members(&state.inventory, self.only.as_slice());
        let mut follows = Vec::new();
        self.polled.clear();
        for (entry_id, entry) in &self.applied.state.inventory.entries {
            if entry.instances.iter().any(|name| self.includes(name)) {
                self.polled
                    .extend(Polled::follow(&self.applied, &entry_id.key, entry));
                follows.push(Watched::follow(
                    &self.applied,
                    entry_id.key.clone(),
                    entry.clone(),
                ));
            }
        }
        let awaited = state
            .inventory
            .instances
            .values()
            .flat_map(|it| it.awaited.clone());
        let nodes = self.applied.sites.iter().flat_map(|it| nodes::entries(it));
        for (key, entry) in awaited.chain(nodes) {
            if entry.instances.iter().any(|name| self.includes(name)) {
                follows.push(Watched::follow(&self.applied, key, entry));
            }
        }
        // The old ones hold their feeds open until the new ones have taken them over.
        self.watched = join_all(follows).await.into_iter().flatten().collect();
        self.state_versions = versions;
        Ok(())
    }

    fn kept(&self) -> Vec<Kept> {
        let AppliedProject {
            state, reporter, ..
        } = &self.applied;
        let kept = state
            .inventory
            .entries
            .iter()
            .filter_map(|(entry_id, entry)| {
                Some(Kept {
                    reason: reporter.mask(entry.kept.as_ref()?),
                    instance: entry.instances.iter().find(|it| self.includes(it))?.clone(),
                    object: reporter.mask(&entry_id.key.to_string()),
                })
            });
        kept.collect()
    }

    /// `silent` has the ids of the clusters that give no answer.
    async fn snapshot(&mut self, silent: &BTreeSet<String>) -> Status {
        let applied = &self.applied;
        let statuses = join_all(
            self.watched
                .iter_mut()
                .map(|watched| watched.status(applied, silent)),
        )
        .await;
        let mut objects = HashMap::<&str, (Vec<ObjectStatus>, Vec<Expiry>)>::new();
        let mut nodes = Vec::new();
        let entries = applied.state.inventory.entries.iter();
        let more =
            entries.filter(|(id, it)| it.mode != Mode::Ensure || !id.key.is("", "Namespace"));
        let with_more =
            HashSet::<&str>::from_iter(more.flat_map(|(_, it)| &it.instances).map(String::as_str));
        let mut backups = HashMap::new();
        for (watched, status) in self.watched.iter().zip(statuses) {
            nodes.extend(status.as_ref().and_then(|it| watched.node(it.health)));
            for instance in &watched.entry.instances {
                let (statuses, expiries) = objects.entry(instance).or_default();
                statuses.extend(status.clone());
                expiries.extend(watched.expiry());
                backups.extend(watched.backup.map(|it| (instance, it)));
            }
        }
        let statuses = join_all(self.polled.iter_mut().map(|it| it.status(applied))).await;
        for (polled, status) in self.polled.iter().zip(statuses) {
            for instance in &polled.entry.instances {
                objects.entry(instance).or_default().0.push(status.clone());
            }
        }
        let inventory = &applied.state.inventory;
        let declared = applied
            .instances
            .iter()
            .map(|instance| (&instance.name, instance.component));
        let recorded = inventory
            .instances
            .iter()
            .map(|(name, record)| (name, record.component.as_str()));
        let known: indexmap::IndexMap<_, _> = declared
            .chain(recorded)
            .filter(|(name, _)| self.includes(name))
            .collect();

        let mut warnings: IndexSet<_> = self.views().iter().filter_map(staleness).collect();
        warnings.extend(applied.sites.iter().flat_map(|it| nodes::warnings(it)));
        let kept = self.kept();
        let outdated = staleness(&self.state.view).map(|it| applied.reporter.mask(&it));
        let outdated = outdated.or_else(|| silent.first().map(|_| SILENT.to_owned()));
        let run = inventory.applied.iter().flat_map(|it| &it.run).next();
        let is_cut_short = run
            .is_some_and(|it| !matches!(it.outcome, RunOutcome::Succeeded | RunOutcome::Recovered));
        let is_destroyed = run.is_some_and(|it| it.command == Command::Destroy)
            && inventory.entries.values().all(|it| it.kept.is_some());
        let mut instances = Vec::new();
        for (name, component) in known {
            let record = inventory.instances.get(name);
            let (mut objects, mut expiries) = objects.remove(name.as_str()).unwrap_or_default();
            // All that is left of it is among the kept objects.
            if objects.is_empty()
                && applied.instances.get(name).is_none()
                && kept.iter().any(|it| it.instance == *name)
            {
                continue;
            }
            let declared = applied.instances.get(name);
            if declared.is_some_and(|it| it.server_output.is_some()) {
                objects.extend(nodes::login(applied, name, !objects.is_empty()));
            }
            let mut status = instance(name, component, record, objects);
            if is_destroyed && status.objects.is_empty() && status.health == Health::Missing {
                status.reason = Some("destroyed".to_owned());
            }
            // A namespace goes last and comes first, so it may be all that is there.
            let has_only_namespace =
                is_cut_short && component != NAMESPACE && !with_more.contains(name.as_str());
            if has_only_namespace && !status.objects.is_empty() && status.health == Health::Healthy
            {
                let reason = "the last run has left nothing of it but its namespace";
                (status.health, status.reason) = (Health::Missing, Some(reason.to_owned()));
            }
            // Only state speaks for an instance that has no objects.
            if outdated.is_some() && status.objects.is_empty() {
                (status.health, status.reason) = (Health::Unknown, outdated.clone());
            }
            status.backup = backups.remove(name);
            expiries.extend(
                record
                    .iter()
                    .flat_map(|record| record.surface.expiries.clone()),
            );
            for (expired, warning) in expiries
                .iter()
                .filter_map(|expiry| near(expiry, Timestamp::now()))
            {
                if expired && status.health < Health::Degraded {
                    status.health = Health::Degraded;
                    status.reason = Some(applied.reporter.mask(&warning));
                }
                warnings.insert(format!("{name}: {warning}"));
            }
            instances.push(status);
        }
        Status {
            project: applied.id.clone(),
            health: instances
                .iter()
                .map(|it| {
                    if it.health == Health::Stopped {
                        Health::Healthy
                    } else {
                        it.health
                    }
                })
                .max()
                .unwrap_or(Health::Missing),
            applied_by: inventory.applied.as_ref().map(|applied| applied.by.clone()),
            applied_at: inventory.applied.as_ref().map(|applied| applied.at),
            is_destroyed,
            instances,
            nodes,
            kept,
            warnings: warnings
                .iter()
                .map(|warning| applied.reporter.mask(warning))
                .collect(),
        }
    }
}

fn instance(
    name: &str,
    component: &str,
    record: Option<&InstanceRecord>,
    mut objects: Vec<ObjectStatus>,
) -> InstanceStatus {
    objects.sort_by_key(|object| Reverse(object.health));
    // A chart may have a workload that it does not use.
    let is_running = objects
        .iter()
        .any(|it| it.replicas.is_some_and(|it| it.wanted > 0));
    let (health, reason) = match objects
        .first()
        .filter(|worst| worst.health != Health::Stopped || !is_running)
        .and_then(|worst| Some((worst, worst.reason.as_ref()?)))
    {
        Some((worst, reason)) => (
            worst.health,
            Some(format!(
                "{}: {}",
                worst.object,
                reason.lines().next().unwrap_or_default()
            )),
        ),
        None if objects.is_empty() && record.is_none_or(|it| it.outputs.is_none()) => {
            (Health::Missing, Some("not applied yet".to_owned()))
        }
        None => (Health::Healthy, None),
    };
    let sum = |one: Replicas, other: Replicas| Replicas {
        ready: one.ready + other.ready,
        wanted: one.wanted + other.wanted,
    };
    InstanceStatus {
        name: name.to_owned(),
        component: component.to_owned(),
        health,
        reason,
        replicas: objects
            .iter()
            .filter_map(|object| object.replicas)
            .reduce(sum),
        images: Vec::from_iter(IndexSet::<_>::from_iter(
            objects.iter().flat_map(|it| it.images.clone()),
        )),
        backup: None,
        urls: record
            .map(|record| record.surface.urls.clone())
            .unwrap_or_default(),
        objects,
    }
}

fn staleness(view: &watch::Receiver<View>) -> Option<String> {
    let view = view.borrow();
    view.error
        .as_ref()
        .filter(|_| view.synced)
        .map(|error| format!("this may be out of date: {error}"))
}

/// Whether it has run out, and what to say, unless it has long to go.
fn near(expiry: &Expiry, now: Timestamp) -> Option<(bool, String)> {
    let left = Some(expiry.at.duration_since(now)).filter(|left| *left < NEAR_EXPIRY)?;
    let verb = if left.is_negative() {
        "expired"
    } else {
        "expires"
    };
    Some((
        left.is_negative(),
        format!(
            "the {} {verb} on {}",
            expiry.what,
            expiry.at.strftime("%F at %R UTC")
        ),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_certificate_is_mentioned_from_two_weeks_before_its_end() {
        let expiry = Expiry::new("certificate", "2030-01-20T00:00Z".parse().unwrap());
        let on = |day: u8| near(&expiry, format!("2030-01-{day:02}T12:00Z").parse().unwrap());
        assert_eq!(on(5), None);
        assert_eq!(
            on(6),
            Some((
                false,
                "the certificate expires on 2030-01-20 at 00:00 UTC".into()
            ))
        );
        assert!(on(20).unwrap().0);
    }
}
