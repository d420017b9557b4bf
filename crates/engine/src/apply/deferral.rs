//! When to wait for an object, given that some become ready only through pods that wait for them.

use serde_json::Value;

use crate::{
    Result,
    evaluate::Wanted,
    kinds::{self, items},
    plan::Work,
};

pub(super) enum Patience {
    /// It is not waited for.
    None,
    /// The instance is not done until it is ready.
    Now,
    /// The instance's dependents go ahead, and the run is not done until it is ready.
    AfterDependents,
}

/// How the instance with this index waits for `wanted`, which is not ready.
pub(super) async fn patience(work: &Work, index: usize, wanted: &Wanted) -> Result<Patience> {
    let (run, key, body) = (&work.run, wanted.key(), wanted.body());
    // The control plane fills a token by itself, at once, and dependents are of no use without it.
    if kinds::is_secret(key) {
        return Ok(Patience::Now);
    }
    if run.options.sandbox || run.options.no_wait || run.project.instances[index].settings.no_wait {
        return Ok(Patience::None);
    }
    // Whether the instance's `own` pods, or else those of others, pass the test.
    let any_pods = |own: bool, test: &dyn Fn(&Value) -> bool| {
        let neighbours = work.claims.slots.values().map(|claim| &claim.wanted).filter(|other| {
            (other.instance == index) == own
                && other.key().namespace == key.namespace
                && other.key().target == key.target
        });
        neighbours
            .filter_map(|other| other.body().pointer(kinds::pod_template_pointer(other.key())?))
            .any(test)
    };
    let needs_pods = if kinds::is_claim(key) {
        if binds_late(work, wanted).await? {
            // It binds when a pod comes, if one ever does, and that pod's own wait covers it.
            return Ok(Patience::None);
        }
        let is_it = |volume: &Value| volume["persistentVolumeClaim"]["claimName"] == key.name.as_str();
        any_pods(false, &|pod| items(&pod["spec"]["volumes"]).iter().any(is_it))
    } else if let Some(selector) = body["spec"]["selector"].as_object().filter(|_| key.is("", "Service")) {
        let selects =
            |pod: &Value| selector.iter().all(|(name, value)| pod["metadata"]["labels"][name] == *value);
        !any_pods(true, &selects) && any_pods(false, &selects)
    } else {
        false
    };
    Ok(if needs_pods { Patience::AfterDependents } else { Patience::Now })
}

async fn binds_late(work: &Work, claim: &Wanted) -> Result<bool> {
    let (cluster, key) = (work.run.cluster(&claim.object.target)?, claim.key());
    let discovery = cluster.discovery();
    let (Some(claims), Some(classes)) =
        (discovery.exact("v1", &key.kind), discovery.exact("storage.k8s.io/v1", "StorageClass"))
    else {
        return Ok(false);
    };
    let live = cluster.live(claims, key).await?.unwrap_or_default();
    let Some(class) = live["spec"]["storageClassName"].as_str().filter(|class| !class.is_empty()) else {
        return Ok(false);
    };
    let class = classes.key(&key.target, "", class);
    let is_late = |class: &Value| class["volumeBindingMode"] == "WaitForFirstConsumer";
    // Another instance may be about to write it.
    if let Some(planned) = work.claims.owner(&class) {
        return Ok(is_late(planned.wanted.body()));
    }
    match cluster.fresh(classes, &class).await {
        // Someone with rights in one namespace cannot tell, and most classes bind late.
        Err(error) if error.is_forbidden() => Ok(true),
        class => Ok(class?.as_ref().is_some_and(is_late)),
    }
}
