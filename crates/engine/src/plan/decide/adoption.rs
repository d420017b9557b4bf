//! Taking over the fields of kubectl, Helm, Flux and Argo CD along with their object, so that a dropped
//! field goes.

use std::collections::BTreeSet;

use serde_json::Value;

use super::resolved::Resolved;
use crate::{
    kube::{
        ApiError,
        fields::{self, MANAGER, NOBODY, Path},
    },
    object::LAST_APPLIED,
    plan::observed::DryRun,
};

/// The annotations that Helm and a client-side apply write along with a manifest.
const SIGNATURES: [&str; 2] = ["meta.helm.sh/release-name", LAST_APPLIED];

/// Tells the managers of `live` whose fields become ours when it is adopted.
///
/// Helm's code writes under the name of whatever program holds it, such as `helm3`,
/// Flux's `helm-controller` or a Terraform provider, so those are known by what they
/// sign.
pub(super) fn inherited(live: &Value) -> impl Fn(&str) -> bool + Copy {
    move |manager: &str| {
        let signs = |entry: &Value| {
            let annotations = &entry["fieldsV1"]["f:metadata"]["f:annotations"];
            fields::manager(entry) == manager
                && SIGNATURES
                    .iter()
                    .any(|name| annotations.get(format!("f:{name}")).is_some())
        };
        matches!(manager, MANAGER | NOBODY | "helm" | "kustomize-controller" | "argocd-controller")
            // The mark of `kubectl rollout restart` is left alone: dropping it would
            // restart the pods.
            || (manager.starts_with("kubectl") && manager != "kubectl-rollout")
            || fields::entries(live).any(signs)
    }
}

/// The merge patch that makes the inherited fields of `live` ours.
pub(crate) fn inheritance(live: &Value) -> Value {
    fields::reassignment(
        live,
        inherited(live),
        MANAGER,
        &fields::owned(live, inherited(live)),
    )
}

/// What an adoption leads to, given the dry run `merged` in which the old managers still
/// have their fields.
pub(super) async fn without_dropped_fields(
    resolved: &Resolved<'_>,
    live: &Value,
    merged: &Value,
) -> Result<Value, ApiError> {
    let is_inherited = inherited(live);
    let staying = fields::owned(merged, |manager| {
        manager == MANAGER || !is_inherited(manager)
    });
    without(
        resolved,
        live,
        merged,
        &outermost(&fields::owned(live, is_inherited), &staying),
    )
    .await
}

/// The largest parts of an object that have fields which are `leaving`, and none that is `staying`.
pub(super) fn outermost(leaving: &BTreeSet<Path>, staying: &BTreeSet<Path>) -> BTreeSet<Path> {
    let leads_on = |prefix: &[String]| {
        staying
            .range(prefix.to_vec()..)
            .next()
            .is_some_and(|path| path.starts_with(prefix))
    };
    // The server adds labels and annotations that nobody owns, so those maps go key by key.
    let is_shared = |prefix: &[String]| {
        prefix.last().is_some_and(|step| {
            matches!(
                step.as_str(),
                "f:metadata" | "f:labels" | "f:annotations" | "f:spec" | "f:data"
            )
        })
    };
    let outermost = |path: &Path| {
        (1..=path.len())
            .map(|length| &path[..length])
            .find(|prefix| !leads_on(prefix) && !is_shared(prefix))
            .map(<[String]>::to_vec)
    };
    leaving.iter().filter_map(outermost).collect()
}

/// What the server makes of the dry run `merged` without the `dropped` fields.
pub(super) async fn without(
    resolved: &Resolved<'_>,
    live: &Value,
    merged: &Value,
    dropped: &BTreeSet<Path>,
) -> Result<Value, ApiError> {
    if dropped.is_empty() {
        return Ok(merged.clone());
    }
    // Some of those were defaults, which only the server can put back. What the dry run has
    // made up, such as an address, it has to make up again.
    let mut unset = fields::unowned(merged);
    unset.retain(|path| fields::get(live, path).is_none());
    let edited = fields::without(merged, &(dropped | &unset));
    resolved.dry_run(DryRun::Edit(live, &edited)).await
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn helm_is_known_under_any_name_and_controllers_keep_their_fields() {
        let entry = |manager, annotation: &str| json!({"manager": manager, "fieldsV1": {"f:metadata": {"f:annotations": {format!("f:{annotation}"): {}}}}});
        let live = json!({"metadata": {"managedFields": [
            entry("terraform-provider-helm_v2.17.0_x5", "meta.helm.sh/release-name"),
            entry("argocd-controller", LAST_APPLIED),
            entry("kustomize-controller", "team"),
            entry("kube-controller-manager", "deployment.kubernetes.io/revision"),
            entry("kubectl-rollout", "kubectl.kubernetes.io/restartedAt"),
        ]}});
        let patch = inheritance(&live);
        let managers: Vec<_> = fields::entries(&patch).map(fields::manager).collect();
        assert_eq!(
            managers,
            ["kube-controller-manager", "kubectl-rollout", MANAGER]
        );
    }
}
