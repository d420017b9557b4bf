//! A wanted object together with its cluster and its kind there.

use std::sync::Arc;

use serde_json::Value;

use crate::{
    code::Code,
    error::Error,
    evaluate::Wanted,
    kube::{ApiError, Discovery, Resource},
    owner,
    plan::{
        context::{Context, Recorded},
        decision::{Decision, ObservedFacts, field_digest, is_asked_as_in},
        observed::{DryRun, ObservedCluster, Reply},
    },
};

/// When a decision is made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Nothing has been written, and the run may be about to change the CRD of the object's kind.
    Plan { crd_changes: bool },
    /// All that the object needs has been written, so no failure can be put down to a lack.
    Apply,
}

pub(super) struct Resolved<'a> {
    pub(super) context: &'a Context,
    pub(super) phase: Phase,
    pub(super) wanted: &'a Arc<Wanted>,
    pub(super) recorded: &'a Recorded,
    pub(super) cluster: Box<dyn ObservedCluster>,
    pub(super) resource: Resource,
}

impl Resolved<'_> {
    pub(super) fn dry_run<'a>(&'a self, write: DryRun<'a>) -> Reply<'a, Value> {
        self.cluster
            .dry_run(&self.resource, self.wanted.key(), write)
    }

    /// The manifest with the project's marks on it.
    pub(super) fn marked(&self) -> Value {
        self.context.owner.marked(self.wanted.body())
    }

    /// The decision for `live` if nothing has changed since it was last found to be as wanted.
    pub(super) fn still_in_sync(&self, live: &Value) -> Option<Decision> {
        let entry = self.recorded.entry.as_ref()?;
        let facts = ObservedFacts::with_fields(self.wanted, live, entry.fields.clone());
        (entry.sync_digest == facts.sync_digest).then(|| Decision::unchanged(self.wanted, facts))
    }

    /// Whether `protect` has been set or lifted, and `live` does not say so yet.
    pub(super) fn protection_changes(&self, live: &Value) -> bool {
        let protect = owner::is_protected(self.wanted.body());
        let entry = self.recorded.entry.as_ref();
        owner::is_protected(live) != protect && entry.is_some_and(|entry| entry.protect != protect)
    }

    /// Whether state says that the project set the field at `path` last time.
    pub(super) fn has_set(&self, path: &[String]) -> bool {
        let digest = field_digest(self.wanted, path);
        let recorded = self.recorded.entry.iter().flat_map(|entry| &entry.fields);
        recorded
            .flat_map(|it| it.as_bytes().chunks(digest.len()))
            .any(|it| it == digest.as_bytes())
    }

    /// Whether the project asks for what it did when the object was last written.
    pub(super) fn is_asked_as_before(&self) -> bool {
        let entry = self.recorded.entry.as_ref();
        entry.is_some_and(|entry| is_asked_as_in(self.wanted, entry))
    }

    /// Whether a dry run may have failed for want of something that the apply will have
    /// made by then.
    pub(super) fn may_pass_later(&self, error: &ApiError) -> bool {
        let Phase::Plan { crd_changes } = self.phase else {
            return false;
        };
        let lacks_another = matches!(error.code, 403 | 404) && error.message.contains("not found");
        let rights_may_come = error.is_forbidden() && self.cluster.has_derived_credentials();
        let schema_changes = crd_changes && matches!(error.code, 400 | 422 | 500);
        self.wanted.pending
            || error.was_not_asked()
            || error.is_webhook_down()
            || lacks_another
            || rights_may_come
            || schema_changes
    }
}

/// Why the cluster cannot take `wanted`, whose kind it does not serve at that version.
pub(crate) fn unserved(discovery: &Discovery, wanted: &Wanted) -> Error {
    let key = wanted.key();
    let cluster = &wanted.target().name;
    let api_version = wanted.object.api_version();
    if discovery.unavailable.iter().any(|down| down == api_version) {
        return Error::of(
            Code::ClusterUnavailable,
            format!("the API {api_version} does not answer"),
        );
    }
    let served = discovery
        .versions(&key.group, &key.kind)
        .map(|resource| resource.api_version.as_str());
    let message = match &served.collect::<Vec<_>>()[..] {
        [] => format!(
            "the cluster `{cluster}` has no kind {} in {api_version}: check the spelling, or add its \
             CustomResourceDefinition to the project",
            key.kind
        ),
        served => {
            format!(
                "the cluster `{cluster}` serves it as {}, not as {api_version}",
                served.join(" and ")
            )
        }
    };
    Error::of(Code::KindNotServed, message)
}
