//! New versions, new settings and new certificates for the nodes that stay.

use std::sync::Arc;

use lodestate_model::servers::Version;
use serde_json::Value;

use crate::{
    code::Code,
    error::Error,
    kubeadm::{Machine, Role, Site, config},
    plan::steps::{Procedure, Step, Task},
};

/// Kubernetes 1.34 brings etcd 3.6. Before this release of 3.5, removed members can come back in that upgrade.
const SAFE_ETCD: (u32, u32) = (5, 26);
const FIRST_WITH_ETCD_3_6: u32 = 34;

/// Adds the renewal of the certificates that are due.
pub(super) fn renew(procedure: &mut Procedure) {
    let site = &procedure.site.clone();
    let renewal = |machine: &Arc<Machine>| {
        let found = &machine.found;
        let due = found
            .certificate
            .filter(|it| it.is_due(found.now) || found.mark("renewal").is_some())?;
        Some(Step::on(site, machine, Task::RenewCertificates(due.until)))
    };
    let renewals = site.control_plane().into_iter().filter_map(renewal);
    // While the cluster is down, no master comes up without the others' etcd.
    match site.inside {
        Some(_) => procedure.in_turn(renewals),
        None => return procedure.together(renewals),
    }
    let has_expired = |it: &&Arc<Machine>| {
        site.has_node(it)
            && it
                .found
                .kubelet_certificate
                .is_none_or(|own| own.until < it.found.now)
    };
    let expired = site.machines.iter().filter(has_expired);
    procedure.together(expired.map(|it| Step::on(site, it, Task::RenewKubeletCertificate)));
}

/// The settings that a master runs with. Its mark is written last, so that says too little if an upgrade was cut off.
fn control_plane_of(machine: &Machine) -> Value {
    let mut settings = machine.found.settings("control-plane");
    let marked = version_in(&settings);
    if let Some(running) = machine.found.control_plane_versions().chain(marked).min() {
        settings["version"] = running.to_string().into();
    }
    settings
}

fn kubelet_of(site: &Site, machine: &Machine) -> Value {
    let mut settings = machine.found.settings("kubelet");
    let reported = site
        .inside
        .as_ref()
        .and_then(|it| it.kubelet_version(&machine.node));
    if let Some(running) = reported.filter(|it| *it != site.wanted.settings.version) {
        settings["version"] = running.to_string().into();
    }
    settings
}

fn version_in(settings: &Value) -> Option<Version> {
    settings["version"].as_str()?.parse().ok()
}

fn steps(site: &Site, members: &[&Arc<Machine>]) -> Vec<Step> {
    let settings = &site.wanted.settings;
    let mut steps = Vec::new();
    for machine in members.iter().filter(|it| it.role == Role::Master) {
        let from = control_plane_of(machine);
        let to = config::of_control_plane(settings);
        let is_ahead = machine
            .found
            .control_plane_versions()
            .any(|it| it != settings.version);
        if from != to || is_ahead {
            let is_first = steps.is_empty();
            steps.push(Step::on(
                site,
                machine,
                Task::UpgradeControlPlane { from, to, is_first },
            ));
        }
    }
    for machine in members {
        let from = kubelet_of(site, machine);
        let to = config::of_kubelet(settings);
        // Pods outlast a kubelet of another patch release, but not of another minor one.
        let drains = version_in(&from).is_some_and(|it| it.minor != settings.version.minor);
        if from != to {
            steps.push(Step::on(
                site,
                machine,
                Task::UpgradeKubelet { from, to, drains },
            ));
        }
    }
    steps
}

pub(super) fn are_due(site: &Site, members: &[&Arc<Machine>]) -> bool {
    !steps(site, members).is_empty()
}

/// Adds the upgrades of the `members`: the control planes one by one, and then the kubelets.
pub(super) fn upgrade(procedure: &mut Procedure, members: &[&Arc<Machine>]) {
    let site = &procedure.site.clone();
    let steps = steps(site, members);
    if !steps.is_empty() {
        procedure.refusals.extend(refusal(site, members));
    }
    procedure.in_turn(steps);
}

/// Where etcd has its data, if the project wants that elsewhere.
fn moved_etcd(site: &Site, members: &[&Arc<Machine>]) -> Option<String> {
    let place = |settings: &Value| {
        let etcd = &settings["kubeadm"]["clusterConfiguration"]["etcd"];
        let folder = etcd["local"]["dataDir"].as_str().unwrap_or("/var/lib/etcd");
        match etcd["external"] {
            Value::Null => format!("in {}", folder.trim_end_matches('/')),
            _ => "outside its servers".to_owned(),
        }
    };
    let wanted = place(&config::of_control_plane(&site.wanted.settings));
    let masters = members.iter().filter(|it| it.role == Role::Master);
    masters
        .map(|it| place(&control_plane_of(it)))
        .find(|it| *it != wanted)
}

fn refusal(site: &Site, members: &[&Arc<Machine>]) -> Option<Error> {
    let settings = &site.wanted.settings;
    let wanted = settings.version;
    let name = &site.wanted.instance;
    let masters = site.control_plane();
    let control_plane = masters
        .iter()
        .flat_map(|it| it.found.control_plane_versions());
    let kubelets = members
        .iter()
        .filter_map(|it| version_in(&kubelet_of(site, it)));
    let running = Vec::from_iter(control_plane.chain(kubelets));
    let oldest = running.iter().min()?;
    let newest = running.iter().max()?;
    let message = if wanted.minor < newest.minor {
        format!(
            "`{name}` runs Kubernetes {newest}, and cannot go back to {wanted}: set `version: {newest}`"
        )
    } else if wanted.minor > oldest.minor + 1 {
        format!(
            "`{name}` runs Kubernetes {oldest}, and cannot skip to {wanted}: first apply a release of 1.{}",
            oldest.minor + 1
        )
    } else if let Some(store) = moved_etcd(site, members) {
        format!(
            "`{name}` has its etcd {store}, and kubeadm would move no data from there: set `kubeadm.clusterConfiguration.etcd` back"
        )
    } else if site
        .formers
        .iter()
        .any(|it| it.machine.as_ref().is_ok_and(|own| own.has_control_plane()))
    {
        format!(
            "a master of `{name}` is to leave, and would be left behind by the upgrade: apply one change after the other"
        )
    } else {
        let etcd = settings.kubeadm.cluster_configuration.get("etcd");
        let chosen = etcd.and_then(|it| it["local"]["imageTag"].as_str());
        let reaches_3_6 = chosen.map_or(wanted.minor >= FIRST_WITH_ETCD_3_6, |it| {
            etcd_version(it) >= Some((6, 0))
        });
        let mut tags = masters.iter().filter_map(|it| it.found.tag_of("etcd"));
        let old =
            tags.find(|it| reaches_3_6 && etcd_version(it).is_some_and(|it| it < SAFE_ETCD))?;
        format!(
            "`{name}` has etcd {old}, which must reach 3.5.26 before 3.6, or removed members can come back. First \
             apply {oldest} with `kubeadm: {{clusterConfiguration: {{etcd: {{local: {{imageTag: 3.5.26-0}}}}}}}}`, \
             and take that out when you upgrade"
        )
    };
    Some(Error::of(Code::InvalidProject, message))
}

/// The last two numbers of a tag such as `3.5.21-0`.
fn etcd_version(tag: &str) -> Option<(u32, u32)> {
    let rest = tag.trim_start_matches('v').strip_prefix("3.")?;
    let (minor, patch) = rest.split('-').next()?.split_once('.')?;
    Some((minor.parse().ok()?, patch.parse().ok()?))
}
