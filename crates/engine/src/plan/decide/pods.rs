//! What a workload's write means for its pods.

use std::sync::Arc;

use lodestate_model::json::text;
use serde_json::Value;

use super::resolved::Resolved;
use crate::{
    error::Result,
    kinds::{self, Readiness, ReadyBy, assess, rollout},
    kube::{Resource, Selection},
    plan::decision::{Decision, KubernetesWrite, Writes},
    report::Action,
};

/// Adds that to the `decision` about `live`.
pub(super) async fn consider(
    resolved: &Resolved<'_>,
    live: &Arc<Value>,
    decision: &mut Decision,
) -> Result<()> {
    let wanted = resolved.wanted;
    let key = wanted.key();
    let is_replaced = decision.action == Some(Action::Replace);
    let rolls = decision
        .fields
        .iter()
        .any(|it| it.path.starts_with("spec.template"));
    let has_pods = [&**live, wanted.body()]
        .iter()
        .all(|it| it["spec"]["replicas"] != 0);
    decision.stops_first = kinds::of(key).ready_by == ReadyBy::Rollout
        && has_pods
        && (is_replaced || (rolls && rollout::stops_first(key, wanted.body())));
    if decision.stops_first {
        decision
            .notes
            .push("the old pod stops before the new one starts".to_owned());
    }
    let mut changed = decision.fields.iter().map(|it| &it.path);
    if is_replaced && changed.any(|path| path.starts_with("spec.volumeClaimTemplates")) {
        let note = "its claims keep their class, and do not shrink: only new ones are as the template says";
        decision.notes.push(note.to_owned());
    }
    if !key.is("apps", "StatefulSet") || is_replaced || assess(live, live) == Readiness::Ready {
        return Ok(());
    }
    let selection = Selection {
        labels: kinds::pods::selector(live),
        ..Selection::within(&key.namespace)
    };
    let pods = match resolved
        .cluster
        .list(&Resource::builtin("v1", "Pod"), &selection)
        .await
    {
        Err(error) if error.is_forbidden() => return Ok(()),
        pods => pods?,
    };
    let is_stuck =
        |pod: &&Value| rollout::blocks(live, pod) && (rolls || !rollout::is_updated(live, pod));
    let names = pods
        .iter()
        .filter(is_stuck)
        .map(|pod| text(&pod["metadata"]["name"]));
    decision.stuck_pods = names.map(str::to_owned).collect();
    for name in &decision.stuck_pods {
        decision.notes.push(format!(
            "its pod {name} is not ready, and is deleted to get this version"
        ));
    }
    if decision.action.is_none() && !decision.stuck_pods.is_empty() {
        decision.action = Some(Action::Update);
        decision.writes = Writes::Kubernetes(KubernetesWrite::Nothing { live: live.clone() });
    }
    Ok(())
}
