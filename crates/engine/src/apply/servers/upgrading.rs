//! New versions, settings and certificates for a node that runs.

use lodestate_model::servers::Version;
use serde_json::Value;

use super::{
    crew::{Crew, architecture},
    joining, leaving, readiness,
};
use crate::{
    error::Result,
    kubeadm::{Machine, config, programs::Program, scripts},
};

async fn upload(crew: &Crew<'_>, machine: &Machine, names: &[&str]) -> Result<()> {
    for name in names {
        let program = Program::kubernetes(name, crew.settings(), architecture(machine));
        crew.upload(machine, &program).await?;
    }
    Ok(())
}

/// The one that the cluster had when it was planned.
fn running_version(crew: &Crew<'_>, machine: &Machine) -> Version {
    let recorded = crew.site.inside.as_ref().and_then(|it| it.version);
    let own = || machine.found.control_plane_versions().min();
    recorded.or_else(own).unwrap_or(crew.settings().version)
}

pub(super) async fn control_plane(
    crew: &Crew<'_>,
    machine: &Machine,
    from: &Value,
    to: &Value,
    is_first: bool,
) -> Result<()> {
    let settings = crew.settings();
    if from["version"] != to["version"] {
        upload(crew, machine, &["kubeadm"]).await?;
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
            config::init(crew.wanted(), machine, settings.version),
        )
        .with(
            "running_config",
            config::init(crew.wanted(), machine, running_version(crew, machine)),
        )
        .with("settings", to);
    crew.run(machine, &script).await?;
    readiness::control_plane(crew, machine).await
}

pub(super) async fn kubelet(
    crew: &Crew<'_>,
    machine: &Machine,
    from: &Value,
    to: &Value,
    drains: bool,
) -> Result<()> {
    if drains {
        leaving::drain(crew, &machine.node, &machine.server.name).await?;
    }
    if from["version"] != to["version"] {
        upload(crew, machine, &["kubeadm", "kubelet", "kubectl"]).await?;
        // The new kubeadm may ask for another image of the pods' sandbox.
        joining::configure(crew, machine).await?;
    }
    if from["kubeadm"] != to["kubeadm"] {
        let (leader, begun) = (crew.leader()?, config::unfinished(from));
        crew.mark(machine, "kubelet", &begun.to_string()).await?;
        let config = config::init(crew.wanted(), &leader, crew.settings().version);
        let script = scripts::step(scripts::SHARE_KUBELET_CONFIG).with("config", config);
        crew.run(&leader, &script).await?;
    }
    let script = scripts::step(scripts::UPGRADE_KUBELET).with("settings", to);
    crew.run(machine, &script).await?;
    readiness::node(crew, machine).await?;
    if machine.has_control_plane() {
        readiness::control_plane(crew, machine).await?;
    }
    leaving::uncordon(crew, &machine.node).await
}

pub(super) async fn renew(crew: &Crew<'_>, machine: &Machine) -> Result<()> {
    let config = config::init(crew.wanted(), machine, running_version(crew, machine));
    crew.run(
        machine,
        &scripts::step(scripts::RENEW).with("config", config),
    )
    .await?;
    readiness::control_plane(crew, machine).await
}

pub(super) async fn renew_kubelet(crew: &Crew<'_>, machine: &Machine) -> Result<()> {
    let leader = crew.leader()?;
    let script = scripts::step(scripts::NODE_KUBECONFIG)
        .with(
            "config",
            config::init(crew.wanted(), &leader, running_version(crew, &leader)),
        )
        .with("node", &machine.node);
    let kubeconfig = crew.run(&leader, &script).await?;
    let keys = kubeconfig
        .lines()
        .filter_map(|it| it.trim().strip_prefix("client-key-data: "));
    keys.for_each(|it| crew.conceal(it));
    let script = scripts::step(scripts::RENEW_KUBELET).with("kubeconfig", kubeconfig);
    crew.run(machine, &script).await.map(drop)
}
