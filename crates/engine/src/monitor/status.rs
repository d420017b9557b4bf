//! The health of a project, kept current by watches on its state and its objects.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::{future::join_all, stream::BoxStream};
use indexmap::{IndexMap, IndexSet};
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
    instances::{self, Assessment, Findings},
    judge::{RECHECK, Watched},
    nodes,
    report::{Kept, Status},
    streams,
};
use crate::{
    error::Result,
    kube::{Feed, Resource, Selection, Updates, View},
    options::is_within,
};

/// Changes come in bursts, and one snapshot serves for each.
const DEBOUNCE: Duration = Duration::from_millis(100);

/// The health of the project, or of `only` one instance and its children, now and
/// whenever it changes.
pub(crate) async fn watch(
    applied: AppliedProject,
    only: Option<&str>,
) -> Result<BoxStream<'static, Status>> {
    let monitor = Monitor::start(applied, only, Updates::Watched).await?;
    Ok(streams::produce(|snapshots| {
        monitor.keep_sending(snapshots)
    }))
}

/// The same, only now.
pub(crate) async fn once(applied: AppliedProject, only: Option<&str>) -> Result<Status> {
    let mut monitor = Monitor::start(applied, only, Updates::None).await?;
    Ok(monitor.snapshot(&BTreeSet::new()).await)
}

struct Monitor {
    applied: AppliedProject,
    only: Option<String>,
    updates: Updates,
    /// The instances that this name stands for.
    members: Vec<String>,
    state: Arc<Feed>,
    /// The resource versions of the state's ConfigMaps when they were last read.
    state_versions: Option<HashMap<String, Value>>,
    watched: Vec<Watched>,
    polled: Vec<Polled>,
}

impl Monitor {
    async fn start(applied: AppliedProject, only: Option<&str>, updates: Updates) -> Result<Self> {
        only.map(|name| applied.selection(name)).transpose()?;
        let place = &applied.place;
        let selection = Selection {
            labels: place.selector(),
            ..Selection::within(&place.namespace)
        };
        let state = place
            .cluster
            .feed(&Resource::builtin("v1", "ConfigMap"), &selection, updates)
            .await;
        let mut monitor = Self {
            applied,
            only: only.map(str::to_owned),
            updates,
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
                    self.updates,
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
                follows.push(Watched::follow(&self.applied, key, entry, self.updates));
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
        let mut findings = HashMap::<&str, Findings>::new();
        let mut nodes = Vec::new();
        for (watched, status) in self.watched.iter().zip(statuses) {
            nodes.extend(status.as_ref().and_then(|it| watched.node(it.health)));
            for instance in &watched.entry.instances {
                let found = findings.entry(instance).or_default();
                found.objects.extend(status.clone());
                found.expiries.extend(watched.expiry());
                found.backup = watched.backup.or(found.backup);
            }
        }
        let statuses = join_all(self.polled.iter_mut().map(|it| it.status(applied))).await;
        for (polled, status) in self.polled.iter().zip(statuses) {
            for instance in &polled.entry.instances {
                let found = findings.entry(instance).or_default();
                found.objects.push(status.clone());
            }
        }

        let mut warnings: IndexSet<_> = self.views().iter().filter_map(staleness).collect();
        warnings.extend(applied.sites.iter().flat_map(|it| nodes::warnings(it)));
        let outdated = staleness(&self.state.view).map(|it| applied.reporter.mask(&it));
        let outdated = outdated.or_else(|| silent.first().map(|_| SILENT.to_owned()));
        let assessment = Assessment::new(applied, outdated);
        let kept = self.kept();
        let mut instances = Vec::new();
        for (name, component) in self.components() {
            let found = findings.remove(name).unwrap_or_default();
            let is_only_kept = found.objects.is_empty()
                && applied.instances.get(name).is_none()
                && kept.iter().any(|it| it.instance == name);
            if !is_only_kept {
                instances.push(assessment.of(name, component, found, &mut warnings));
            }
        }
        let last = applied.state.inventory.applied.as_ref();
        Status {
            project: applied.id.clone(),
            health: instances::overall(&instances),
            applied_by: last.map(|it| it.by.clone()),
            applied_at: last.map(|it| it.at),
            is_destroyed: assessment.is_destroyed,
            instances,
            nodes,
            kept,
            warnings: warnings
                .iter()
                .map(|it| applied.reporter.mask(it))
                .collect(),
        }
    }

    /// The component of each instance that is declared or was applied, by its name.
    fn components(&self) -> IndexMap<&str, &str> {
        let declared = self.applied.instances.iter();
        let declared = declared.map(|it| (it.name.as_str(), it.component));
        let recorded = self.applied.state.inventory.instances.iter();
        let recorded = recorded.map(|(name, it)| (name.as_str(), it.component.as_str()));
        let all = declared.chain(recorded);
        all.filter(|(name, _)| self.includes(name)).collect()
    }
}

fn staleness(view: &watch::Receiver<View>) -> Option<String> {
    let view = view.borrow();
    view.error
        .as_ref()
        .filter(|_| view.synced)
        .map(|error| format!("this may be out of date: {error}"))
}
