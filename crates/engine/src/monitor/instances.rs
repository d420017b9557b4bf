//! From the health of objects to that of their instances.

use std::{cmp::Reverse, collections::HashSet};

use indexmap::IndexSet;
use jiff::{SignedDuration, Timestamp};
use lodestate_model::{Expiry, Mode};

use super::{
    applied::AppliedProject,
    nodes,
    report::{BackupStatus, Health, InstanceStatus, ObjectStatus, Replicas},
};
use crate::{
    revision::{Command, RunOutcome},
    state::InstanceRecord,
};

/// cert-manager renews a month ahead, so less than this means that renewal is failing.
const NEAR_EXPIRY: SignedDuration = SignedDuration::from_hours(14 * 24);
/// The unit that is meant to have nothing but a namespace.
const NAMESPACE: &str = "k8s.namespace.v1";

/// What one look has found of an instance.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) objects: Vec<ObjectStatus>,
    pub(super) expiries: Vec<Expiry>,
    pub(super) backup: Option<BackupStatus>,
}

/// What is known of the whole project, and bears on the health of each instance.
pub(super) struct Assessment<'a> {
    applied: &'a AppliedProject,
    /// Why the state may have changed unseen, if so.
    outdated: Option<String>,
    /// Whether the last run did not succeed.
    is_cut_short: bool,
    pub(super) is_destroyed: bool,
    /// The instances that have more than their namespace.
    with_objects: HashSet<&'a str>,
}

impl<'a> Assessment<'a> {
    pub(super) fn new(applied: &'a AppliedProject, outdated: Option<String>) -> Self {
        let inventory = &applied.state.inventory;
        let run = inventory.applied.as_ref().and_then(|it| it.run.as_ref());
        let entries = inventory.entries.iter();
        let objects =
            entries.filter(|(id, it)| it.mode != Mode::Ensure || !id.key.is("", "Namespace"));
        let with_objects = objects.flat_map(|(_, it)| &it.instances);
        Self {
            applied,
            outdated,
            is_cut_short: run.is_some_and(|it| {
                !matches!(it.outcome, RunOutcome::Succeeded | RunOutcome::Recovered)
            }),
            is_destroyed: run.is_some_and(|it| it.command == Command::Destroy)
                && inventory.entries.values().all(|it| it.kept.is_some()),
            with_objects: with_objects.map(String::as_str).collect(),
        }
    }

    /// The status of the instance `name`. What is near its expiry is added to `warnings`.
    pub(super) fn of(
        &self,
        name: &str,
        component: &str,
        mut findings: Findings,
        warnings: &mut IndexSet<String>,
    ) -> InstanceStatus {
        let applied = self.applied;
        let record = applied.state.inventory.instances.get(name);
        let declared = applied.instances.get(name);
        if declared.is_some_and(|it| it.server_output.is_some()) {
            let login = nodes::login(applied, name, !findings.objects.is_empty());
            findings.objects.extend(login);
        }
        let mut status = by_objects(name, component, record, findings.objects);
        status.backup = findings.backup;
        if let Some((health, reason)) = self.correction(&status) {
            status.health = health;
            status.reason = Some(reason.to_owned());
        }
        let recorded = record.iter().flat_map(|it| &it.surface.expiries);
        let expiries = findings.expiries.iter().chain(recorded);
        for (has_expired, warning) in expiries.filter_map(|it| near(it, Timestamp::now())) {
            if has_expired && status.health < Health::Degraded {
                status.health = Health::Degraded;
                status.reason = Some(applied.reporter.mask(&warning));
            }
            warnings.insert(format!("{name}: {warning}"));
        }
        status
    }

    /// The health of an instance whose objects do not tell it, and why.
    fn correction(&self, status: &InstanceStatus) -> Option<(Health, &str)> {
        if status.objects.is_empty() {
            // Only state speaks for it.
            let is_gone = self.is_destroyed && status.health == Health::Missing;
            let unknown = self.outdated.as_deref().map(|it| (Health::Unknown, it));
            return unknown.or(is_gone.then_some((Health::Missing, "destroyed")));
        }
        // A namespace goes last and comes first, so it may be all that is there.
        let has_only_namespace = self.is_cut_short
            && status.component != NAMESPACE
            && !self.with_objects.contains(status.name.as_str());
        let reason = "the last run has left nothing of it but its namespace";
        (has_only_namespace && status.health == Health::Healthy)
            .then_some((Health::Missing, reason))
    }
}

/// The health of a project that has these instances. One that is stopped is as it should be.
pub(super) fn overall(instances: &[InstanceStatus]) -> Health {
    let all = instances.iter().map(|it| match it.health {
        Health::Stopped => Health::Healthy,
        health => health,
    });
    all.max().unwrap_or(Health::Missing)
}

fn by_objects(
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
