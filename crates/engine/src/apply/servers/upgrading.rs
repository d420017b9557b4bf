//! New versions, settings and certificates for a node that runs.

use lodestate_model::servers::Version;
use serde_json::Value;

use super::{
    context::{StepContext, architecture},
    joining, leaving, readiness,
};
use crate::{
    error::Result,
    kubeadm::{Machine, config, programs::Program, scripts},
};

async fn upload(context: &StepContext<'_>, machine: &Machine, names: &[&str]) -> Result<()> {
    for name in names {
        let program = Program::kubernetes(name, context.settings(), architecture(machine));
        context.upload(machine, &program).await?;
    }
    Ok(())
}

/// The one that the cluster had when it was planned.
fn running_version(context: &StepContext<'_>, machine: &Machine) -> Version {
    let recorded = context.site.inside.as_ref().and_then(|it| it.version);
    let own = || machine.found.control_plane_versions().min();
    recorded.or_else(own).unwrap_or(context.settings().version)
}

pub(super) async fn control_plane(
    context: &StepContext<'_>,
    machine: &Machine,
    from: &Value,
    to: &Value,
    is_first: bool,
) -> Result<()> {
    let settings = context.settings();
    if from["version"] != to["version"] {
        upload(context, machine, &["kubeadm"]).await?;
    }
    let script = scripts::step(scripts::UPGRADE_CONTROL_PLANE)
        .with("version", settings.version)
        .with("is_first", is_first)
        .with("begun", config::unfinished(from))
        .with("reconfigures", from["kubeadm"] != to["kubeadm"])
        .with(
            "ignored",
            settings.kubeadm.ignore_preflight_errors.join(","),
        )
        .with(
            "config",
            config::init(context.wanted(), machine, settings.version),
        )
        .with(
            "running_config",
            config::init(context.wanted(), machine, running_version(context, machine)),
        )
        .with("settings", to);
    context.run(machine, &script).await?;
    readiness::control_plane(context, machine).await
}

pub(super) async fn kubelet(
    context: &StepContext<'_>,
    machine: &Machine,
    from: &Value,
    to: &Value,
    drains: bool,
) -> Result<()> {
    if drains {
        leaving::drain(context, &machine.node, &machine.server.name).await?;
    }
    if from["version"] != to["version"] {
        upload(context, machine, &["kubeadm", "kubelet", "kubectl"]).await?;
        // The new kubeadm may ask for another image of the pods' sandbox.
        joining::configure(context, machine).await?;
    }
    if from["kubeadm"] != to["kubeadm"] {
        let (leader, begun) = (context.leader()?, config::unfinished(from));
        context.mark(machine, "kubelet", &begun.to_string()).await?;
        let config = config::init(context.wanted(), &leader, context.settings().version);
        let script = scripts::step(scripts::SHARE_KUBELET_CONFIG).with("config", config);
        context.run(&leader, &script).await?;
    }
    let script = scripts::step(scripts::UPGRADE_KUBELET).with("settings", to);
    context.run(machine, &script).await?;
    readiness::node(context, machine).await?;
    if machine.has_control_plane() {
        readiness::control_plane(context, machine).await?;
    }
    leaving::uncordon(context, &machine.node).await
}

pub(super) async fn renew(context: &StepContext<'_>, machine: &Machine) -> Result<()> {
    let config = config::init(context.wanted(), machine, running_version(context, machine));
    context
        .run(
            machine,
            &scripts::step(scripts::RENEW).with("config", config),
        )
        .await?;
    readiness::control_plane(context, machine).await
}

pub(super) async fn renew_kubelet(context: &StepContext<'_>, machine: &Machine) -> Result<()> {
    let leader = context.leader()?;
    let script = scripts::step(scripts::NODE_KUBECONFIG)
        .with(
            "config",
            config::init(context.wanted(), &leader, running_version(context, &leader)),
        )
        .with("node", &machine.node);
    let kubeconfig = context.run(&leader, &script).await?;
    let keys = kubeconfig
        .lines()
        .filter_map(|it| it.trim().strip_prefix("client-key-data: "));
    keys.for_each(|it| context.conceal(it));
    let script = scripts::step(scripts::RENEW_KUBELET).with("kubeconfig", kubeconfig);
    context.run(machine, &script).await.map(drop)
}
