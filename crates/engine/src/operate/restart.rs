//! Rolling an instance's pods.

use futures::future::join_all;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::context::CommandContext;
use crate::{
    code::Code,
    error::{Error, Result},
    kinds::{self, ReadyBy},
    kube::Resource,
};

/// Under kubectl's own name, whose mark a plan leaves alone.
const MANAGER: &str = "kubectl-rollout";

/// Returns the workloads, once they are ready again. It takes the lease.
pub(crate) async fn restart(context: &CommandContext, instances: &[String]) -> Result<Vec<String>> {
    let applied = &context.applied;
    applied.require_nodes()?;
    let mut workloads = indexmap::IndexMap::new();
    for instance in instances {
        let rolls =
            |key: &_| kinds::of(key).ready_by == ReadyBy::Rollout && key.kind != "ReplicaSet";
        let found = applied.live_objects(instance, rolls).await?;
        if found.is_empty() {
            let message =
                format!("`{instance}` has no Deployment, StatefulSet or DaemonSet to restart");
            return Err(Error::of(Code::NotFound, message));
        }
        for (instance, key, live) in found {
            refuse_held(&live).map_err(|error| error.about(&key))?;
            workloads.insert(key, (instance, live));
        }
    }
    let mark = json!({"annotations": {"kubectl.kubernetes.io/restartedAt": Timestamp::now()}});
    let patch = &json!({"spec": {"template": {"metadata": mark}}});
    let mut rolling = Vec::new();
    for (key, (instance, live)) in &workloads {
        rolling.push(async move {
            let patched = applied
                .cluster_of(key)?
                .api
                .merge(&Resource::of(live), key, patch, MANAGER)
                .await;
            let patched = patched.map_err(|error| Error::from(error).about(key))?;
            context.until_ready(instance, key, &patched).await
        });
    }
    Error::join(join_all(rolling).await.into_iter().filter_map(Result::err))?;
    Ok(workloads.keys().map(ToString::to_string).collect())
}

/// It would take the mark, and look ready with its old pods.
fn refuse_held(live: &Value) -> Result<()> {
    let strategy = &live["spec"]["updateStrategy"];
    let reason = if live["spec"]["paused"] == true {
        "it is paused"
    } else if strategy["type"] == "OnDelete" {
        "its strategy is OnDelete"
    } else if strategy["rollingUpdate"]["partition"].as_u64() > Some(0) {
        "it has a partition"
    } else {
        return Ok(());
    };
    Err(Error::of(
        Code::NotReady,
        format!("{reason}, so its pods do not roll: delete them yourself"),
    ))
}
