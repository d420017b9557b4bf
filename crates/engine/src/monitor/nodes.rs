//! The nodes of the clusters that the project makes, and what has to run in those for anything else to.

use lodestate_model::{Key, Mode, json::text, servers::NetworkPlugin};
use serde_json::Value;

use super::{
    applied::AppliedProject,
    report::{Health, NodeStatus, ObjectStatus},
};
use crate::{
    kube::Resource,
    kubeadm::{MASTER_ROLE, Site, addons, files},
    state::Entry,
};

/// The objects to watch, each as if the inventory had it. A Node counts for its server's instance too.
pub(super) fn entries(site: &Site) -> Vec<(Key, Entry)> {
    let cluster = &site.wanted.instance;
    let entry = |api_version, instances| Entry::new(api_version, Mode::Read, instances, false);
    let nodes = Resource::builtin("v1", "Node").cluster_scoped();
    let mut all = Vec::new();
    let Some(inside) = &site.inside else {
        return all;
    };
    for (node, record) in &inside.roster {
        let instances = vec![cluster.clone(), record.server.name.clone()];
        all.push((nodes.key(&site.id, "", node), entry("v1", instances)));
    }
    let has_flannel = site.wanted.settings.network_plugin == NetworkPlugin::Flannel;
    let system = [("Deployment", "coredns")].into_iter();
    for (kind, name) in system.chain(has_flannel.then_some(("DaemonSet", addons::FLANNEL))) {
        let key = Resource::builtin("apps/v1", kind).key(&site.id, "kube-system", name);
        all.push((key, entry("apps/v1", vec![cluster.clone()])));
    }
    all
}

/// For the Node `key` of `entry`. `live` is null if it is gone.
pub(super) fn status(key: &Key, entry: &Entry, live: &Value, health: Health) -> NodeStatus {
    let is_master = live["metadata"]["labels"][MASTER_ROLE].is_string();
    NodeStatus {
        name: key.name.clone(),
        cluster: entry.instances.first().cloned().unwrap_or_default(),
        server: entry.instances.last().cloned().unwrap_or_default(),
        health,
        is_master,
        is_cordoned: live["spec"]["unschedulable"] == true,
        version: text(&live["status"]["nodeInfo"]["kubeletVersion"]).to_owned(),
        address: files::address_of(live).unwrap_or_default().to_owned(),
    }
}

/// What is to be said of the server `name`, beside its Node if it `has_node`.
pub(super) fn login(project: &AppliedProject, name: &str, has_node: bool) -> Option<ObjectStatus> {
    let error = project.sites.iter().find_map(|it| it.unreachable.get(name));
    let (health, reason) = match error {
        Some(error) => (Health::Degraded, project.reporter.mask(&error.to_string())),
        None if has_node => return None,
        None => (
            Health::Stopped,
            "it is no node, and is not checked".to_owned(),
        ),
    };
    Some(ObjectStatus {
        object: "Server".to_owned(),
        health,
        reason: Some(reason),
        replicas: None,
        images: Vec::new(),
        pods: Vec::new(),
    })
}

/// One for each master whose certificates are due.
pub(super) fn warnings(site: &Site) -> Vec<String> {
    let cluster = &site.wanted.instance;
    let due = site.machines.iter().filter_map(|it| {
        let own = it
            .found
            .certificate
            .filter(|own| own.is_due(it.found.now))?;
        Some(format!(
            "{cluster}: the certificates on {} end at {}; `lodestate apply` renews them",
            it.node, own.until
        ))
    });
    due.collect()
}
