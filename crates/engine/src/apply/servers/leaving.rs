//! Taking pods, volumes and Kubernetes itself off a server.

use lodestate_model::json::text;
use serde_json::{Value, json};

use super::context::{POLL, StepContext, reference};
use crate::{
    code::Code,
    error::{Error, Result},
    kinds::pods,
    kube::{Api, Resource, Selection},
    kubeadm::{CORDONED, Machine, Record, scripts, volumes::Volume},
    plan::steps::{Disks, Leaving, Step, Task},
};

pub(super) async fn leave(context: &StepContext<'_>, step: &Step, how: &Leaving) -> Result<()> {
    let node = &step.node;
    context.masters.lock().retain(|it| it.node != *node);
    if how.drains {
        drain(context, node, &step.instance).await?;
    }
    require_no_new_data(context, step, how).await?;
    // From here on it is no longer taken for a member, even if the run is cut off.
    if let Some(machine) = step.machine.as_ref().filter(|_| how.disks.is_some()) {
        context.mark(machine, "stage", "leaving").await?;
    }
    // kubeadm would do this too, but would go on to stop etcd if it failed, and so could cost the quorum.
    if let Some(address) = how.member {
        let leader = context.leader()?;
        let script = scripts::step(scripts::REMOVE_MEMBER)
            .with("node", &leader.node)
            .with("address", address);
        context.run(&leader, &script).await?;
    }
    if let Some((machine, disks)) = step.machine.as_ref().zip(how.disks) {
        reset(context, machine, disks).await?;
    }
    context.delete(&reference("v1", "Node", None, node)).await?;
    let all = context
        .ask(|api| async move { Volume::all(&api).await })
        .await?;
    let spares = all
        .iter()
        .filter(|it| how.drops_spares && it.is_spare() && it.is_on(node));
    for volume in spares.chain(&how.lost) {
        delete_volume(context, volume, &step.instance).await?;
    }
    context.delete(&Record::reference(node)).await
}

/// A claim may have been bound to one of its spare volumes since the plan.
async fn require_no_new_data(context: &StepContext<'_>, step: &Step, how: &Leaving) -> Result<()> {
    let all = context
        .ask(|api| async move { Volume::all(&api).await })
        .await?;
    let known = context.site.inside.iter().flat_map(|it| &it.volumes);
    let is_new = |it: &&Volume| {
        known
            .clone()
            .all(|old| old.name != it.name || old.claim != it.claim)
    };
    let mut bound = all
        .iter()
        .filter(|it| it.is_on(&step.node) && it.claim.is_some());
    match bound
        .find(is_new)
        .filter(|_| how.disks != Some(Disks::Keep))
    {
        Some(volume) => {
            let message = format!(
                "{} has got a volume there since the plan: plan again",
                volume.title()
            );
            Err(Error::of(Code::HoldsData, message))
        }
        None => Ok(()),
    }
}

/// Deletes a volume's objects, and waits until its claim can be made anew.
async fn delete_volume(context: &StepContext<'_>, volume: &Volume, instance: &str) -> Result<()> {
    if let Some((namespace, name)) = &volume.claim {
        let claim = reference("v1", "PersistentVolumeClaim", Some(namespace), name);
        let is_there = async || {
            let live = context.get(&claim).await?;
            Result::<_>::Ok(live.is_some_and(|it| it["spec"]["volumeName"] == *volume.name))
        };
        let progress = context.progress(instance);
        let deleting = async {
            while is_there().await? {
                context.delete(&claim).await?;
                progress.waiting(None, format!("{}: a pod still has it", volume.title()));
                tokio::time::sleep(POLL).await;
            }
            Ok(())
        };
        progress.within_deadline(deleting).await?;
    }
    context
        .delete(&reference("v1", "PersistentVolume", None, &volume.name))
        .await
}

pub(super) async fn reset(
    context: &StepContext<'_>,
    machine: &Machine,
    disks: Disks,
) -> Result<()> {
    let script = scripts::step(scripts::RESET).with("disks", text(&json!(disks)));
    context.run(machine, &script).await.map(drop)
}

/// Marks every server that `steps` reset, before the first is. The cluster may lose its quorum on the
/// way, and the next destroy must not then take it for one that is merely down.
pub(super) async fn give_up<'a>(
    context: &StepContext<'_>,
    steps: impl Iterator<Item = &'a Step>,
) -> Result<()> {
    let resets = steps.filter(|it| matches!(it.task, Task::Reset { .. }));
    for machine in Vec::from_iter(resets.filter_map(|it| it.machine.clone())) {
        context.mark(&machine, "stage", "leaving").await?;
    }
    Ok(())
}

/// Erases those of `volumes` whose claims are gone by now.
pub(super) async fn erase_volumes(
    context: &StepContext<'_>,
    machine: &Machine,
    volumes: &[Volume],
) -> Result<()> {
    for volume in volumes {
        let Some((namespace, name)) = &volume.claim else {
            continue;
        };
        let claim = context
            .get(&reference(
                "v1",
                "PersistentVolumeClaim",
                Some(namespace),
                name,
            ))
            .await?;
        let own = reference("v1", "PersistentVolume", None, &volume.name);
        let live = context.get(&own).await?.unwrap_or_default();
        let holder = &live["spec"]["claimRef"];
        let is_rebound = holder["namespace"] != **namespace || holder["name"] != **name;
        if is_rebound || claim.is_some_and(|it| it["spec"]["volumeName"] == *volume.name) {
            continue;
        }
        let script = scripts::step(scripts::VOLUMES)
            .with_list("made", [""; 0])
            .with_list("erased", [&volume.name]);
        context.run(machine, &script).await?;
        context.delete(&own).await?;
    }
    Ok(())
}

/// Evicts a node's pods. If that does not end in time, the node is given back as it was.
pub(super) async fn drain(context: &StepContext<'_>, node: &str, instance: &str) -> Result<()> {
    let live = context
        .get(&reference("v1", "Node", None, node))
        .await?
        .unwrap_or_default();
    // A cordon that someone else has set is theirs to lift.
    if live["spec"]["unschedulable"] != true {
        context
            .kubectl(&[
                "annotate",
                "node",
                node,
                &format!("{CORDONED}=true"),
                "--overwrite",
            ])
            .await?;
    }
    let progress = context.progress(instance);
    progress.waiting(None, format!("the pods of Node {node} to leave"));
    let timeout = format!("--timeout={}s", progress.timeout.as_secs().max(1));
    let flags = [
        "drain",
        node,
        "--ignore-daemonsets",
        "--delete-emptydir-data",
        &timeout,
    ];
    let Err(error) = context.kubectl(&flags).await else {
        return Ok(());
    };
    let budgets = blocking_budgets(&*context.api().await?, node).await;
    uncordon(context, node).await?;
    let message = match budgets.unwrap_or_default().as_slice() {
        [] => format!("it cannot be drained, and takes pods again:\n{error}"),
        budgets => format!(
            "it cannot be drained, and takes pods again: {} allows no disruption. Give its pods more replicas or \
             another node to run on, or loosen it",
            budgets.join(", ")
        ),
    };
    Err(Error::of(Code::NotReady, message))
}

/// Lifts a cordon that a run has set.
pub(super) async fn uncordon(context: &StepContext<'_>, node: &str) -> Result<()> {
    let live = context
        .get(&reference("v1", "Node", None, node))
        .await?
        .unwrap_or_default();
    if live["metadata"]["annotations"][CORDONED].is_null() {
        return Ok(());
    }
    let patch =
        json!({"metadata": {"annotations": {CORDONED: null}}, "spec": {"unschedulable": null}});
    context
        .kubectl(&[
            "patch",
            "node",
            node,
            "--type=merge",
            "--patch",
            &patch.to_string(),
        ])
        .await
}

async fn blocking_budgets(api: &Api, node: &str) -> Result<Vec<String>> {
    let budgets = Resource::builtin("policy/v1", "PodDisruptionBudget");
    let is_spent = |it: &Value| it["status"]["disruptionsAllowed"] == 0;
    let mut names = Vec::new();
    for budget in api
        .list(&budgets, &Selection::default())
        .await?
        .into_iter()
        .filter(is_spent)
    {
        let namespace = text(&budget["metadata"]["namespace"]);
        let selection = Selection {
            labels: pods::selector(&budget),
            fields: format!("spec.nodeName={node}"),
            metadata_only: true,
            ..Selection::within(namespace)
        };
        if !api
            .list(&Resource::builtin("v1", "Pod"), &selection)
            .await?
            .is_empty()
        {
            names.push(format!(
                "PodDisruptionBudget {namespace}/{}",
                text(&budget["metadata"]["name"])
            ));
        }
    }
    Ok(names)
}
