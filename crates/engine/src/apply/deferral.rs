//! When to wait for an object, given that some become ready only through pods that wait for them.

use lodestate_model::json::items;
use serde_json::Value;

use crate::{
    error::Result,
    evaluate::{Desired, Wanted},
    kinds::{self, ReadyBy},
    targets::Targets,
};

pub(super) enum WaitMode {
    Never,
    /// The wait for the instance's own pods covers it.
    WithItsPods,
    /// The instance is not done until it is ready.
    Now,
    /// The instance's dependents go ahead, and the run is not done until it is ready.
    AfterDependents,
}

/// How its instance waits for `wanted`, which is not ready.
pub(super) async fn wait_mode(
    desired: &Desired,
    targets: &Targets,
    wanted: &Wanted,
    no_wait: bool,
) -> Result<WaitMode> {
    let key = wanted.key();
    let ready_by = kinds::of(key).ready_by;
    let has_rules = !wanted.wait_for.is_empty();
    if ready_by == ReadyBy::ControlPlane && !has_rules {
        return Ok(WaitMode::Now);
    }
    if no_wait || !targets.access.of(wanted.target()).has_nodes {
        return Ok(WaitMode::Never);
    }
    if has_rules {
        return Ok(WaitMode::Now);
    }
    // Whether the instance's `own` pods, or else those of others, pass the test.
    let any_pods = |own: bool, test: &dyn Fn(&Value) -> bool| {
        let neighbours = desired
            .objects
            .values()
            .map(|declared| &declared.wanted)
            .filter(|other| {
                (other.instance == wanted.instance) == own
                    && other.key().namespace == key.namespace
                    && other.key().target == key.target
            });
        neighbours
            .filter_map(|other| other.body().pointer(kinds::of(other.key()).pod_template?))
            .any(test)
    };
    let mounts_it = |pod: &Value| {
        let mut volumes = items(&pod["spec"]["volumes"]).iter();
        volumes.any(|it| it["persistentVolumeClaim"]["claimName"] == key.name.as_str())
    };
    let needs_later_pods = match (ready_by, wanted.body()["spec"]["selector"].as_object()) {
        // It binds when a pod comes, if one ever does, and that pod's own wait covers it.
        (ReadyBy::MountingPod, _) if binds_late(desired, targets, wanted).await? => {
            return Ok(match any_pods(true, &mounts_it) {
                true => WaitMode::WithItsPods,
                false => WaitMode::Never,
            });
        }
        (ReadyBy::MountingPod, _) => any_pods(false, &mounts_it),
        (ReadyBy::SelectedPods, Some(selector)) => {
            let selects = |pod: &Value| {
                selector
                    .iter()
                    .all(|(name, value)| pod["metadata"]["labels"][name] == *value)
            };
            !any_pods(true, &selects) && any_pods(false, &selects)
        }
        _ => false,
    };
    Ok(if needs_later_pods {
        WaitMode::AfterDependents
    } else {
        WaitMode::Now
    })
}

async fn binds_late(desired: &Desired, targets: &Targets, pvc: &Wanted) -> Result<bool> {
    let cluster = targets.clusters.get(pvc.target())?;
    let key = pvc.key();
    let discovery = cluster.discovery();
    let (Some(pvcs), Some(classes)) = (
        discovery.exact("v1", &key.kind),
        discovery.exact("storage.k8s.io/v1", "StorageClass"),
    ) else {
        return Ok(false);
    };
    let live = cluster.live(pvcs, key).await?.unwrap_or_default();
    let Some(class) = live["spec"]["storageClassName"]
        .as_str()
        .filter(|class| !class.is_empty())
    else {
        return Ok(false);
    };
    let class = classes.key(&key.target, "", class);
    let is_late = |class: &Value| class["volumeBindingMode"] == "WaitForFirstConsumer";
    // Another instance may be about to write it.
    if let Some(planned) = desired.owner(&class) {
        return Ok(is_late(planned.wanted.body()));
    }
    match cluster.fresh(classes, &class).await {
        // Someone with rights in one namespace cannot tell, and most classes bind late.
        Err(error) if error.is_forbidden() => Ok(true),
        class => Ok(class?.as_ref().is_some_and(is_late)),
    }
}
