//! Taking over the fields of kubectl and Helm along with their object, so that a dropped field goes.

use std::collections::BTreeSet;

use serde_json::Value;

use super::step::Subject;
use crate::{
    kube::{
        ApiError, Write,
        fields::{self, Path},
    },
    owner::MANAGER,
};

/// The mark of `kubectl rollout restart` is left alone: dropping it would restart the pods.
fn is_inherited(manager: &str) -> bool {
    matches!(manager, MANAGER | "helm" | "before-first-apply")
        || (manager.starts_with("kubectl") && manager != "kubectl-rollout")
}

/// The merge patch that makes the inherited fields of `live` ours.
pub(crate) fn inheritance(live: &Value) -> Value {
    fields::reassignment(live, is_inherited, MANAGER, &fields::owned(live, is_inherited))
}

/// What an adoption leads to, given the dry run `merged` in which the old managers still have their fields.
pub(super) async fn without_dropped_fields(
    subject: &Subject<'_>,
    live: &Value,
    merged: &Value,
) -> Result<Value, ApiError> {
    let staying = fields::owned(merged, |manager| manager == MANAGER || !is_inherited(manager));
    let leads_on = |prefix: &[String]| {
        staying.range(prefix.to_vec()..).next().is_some_and(|path| path.starts_with(prefix))
    };
    // The server adds labels and annotations that nobody owns, so those maps go key by key.
    let is_shared = |prefix: &[String]| {
        prefix.last().is_some_and(|step| {
            matches!(step.as_str(), "f:metadata" | "f:labels" | "f:annotations" | "f:spec")
        })
    };
    let outermost = |path: &Path| {
        (1..=path.len())
            .map(|length| &path[..length])
            .find(|prefix| !leads_on(prefix) && !is_shared(prefix))
            .map(<[String]>::to_vec)
    };
    let dropped: BTreeSet<_> = fields::owned(live, is_inherited).iter().filter_map(outermost).collect();
    if dropped.is_empty() {
        return Ok(merged.clone());
    }
    let mut after = merged.clone();
    dropped.iter().for_each(|path| fields::remove(&mut after, path));
    // Some of those were defaults, which only the server can put back.
    match subject.api.put(&subject.resource, subject.wanted.key(), &after, Write::DryRun).await {
        Err(error) if error.is_conflict() || error.is_forbidden() => Ok(after),
        answer => answer,
    }
}
