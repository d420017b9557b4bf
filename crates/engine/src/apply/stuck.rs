//! Deleting the pods that a StatefulSet is stuck on, so that it makes them from its new template.

use std::time::Duration;

use lodestate_model::Key;

use crate::{
    kinds::{readiness::conditions::is_observed, rollout},
    kube::{Api, ApiError, Deletion, Resource},
    retry::Backoff,
};

/// How long its controller may take to see the new template.
const OBSERVED_WITHIN: Duration = Duration::from_secs(30);

/// Deletes those of the `named` pods that are still stuck. Before the controller has seen
/// the new template, it would make them from the old one again.
pub(super) async fn delete(api: &Api, key: &Key, named: &[String]) -> Result<(), ApiError> {
    let mut backoff = Backoff::within(OBSERVED_WITHIN);
    let set = loop {
        match api
            .get(&Resource::builtin("apps/v1", "StatefulSet"), key)
            .await?
        {
            Some(set) if is_observed(&set) => break set,
            Some(_) if backoff.wait().await => {}
            _ => return Ok(()),
        }
    };
    let pods = Resource::builtin("v1", "Pod");
    for name in named {
        let key = pods.key(&key.target, &key.namespace, name);
        if let Some(pod) = api.get(&pods, &key).await?
            && rollout::blocks(&set, &pod)
            && !rollout::is_updated(&set, &pod)
        {
            api.delete(&pods, &key, Deletion::of(&pod)).await?;
        }
    }
    Ok(())
}
