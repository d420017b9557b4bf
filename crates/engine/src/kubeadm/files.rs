//! The files that a node is given.

use std::{collections::BTreeMap, net::Ipv4Addr};

use lodestate_model::{
    json::{items, text},
    names,
    servers::{Kubeadm, NetworkPlugin},
};
use serde_json::{Value, json};

use super::{
    config::{self, CONTROL_PLANE, KUBELET_PATCH, PATCHES},
    machine::{Machine, Role},
    scripts,
};
use crate::{
    code::Code,
    error::{Error, Result},
};

const UNITS: &str = "/etc/systemd/system";
const KUBELET_UNIT: &str = "[Unit]
Description=The Kubernetes node agent
Wants=network-online.target
After=network-online.target containerd.service swap.target
StartLimitIntervalSec=0

[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
ExecStartPre=/bin/sh /etc/lodestate/boot
ExecStart=/usr/local/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \\
  --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml $KUBELET_KUBEADM_ARGS
Restart=always
RestartSec=3

[Install]
WantedBy=multi-user.target
";
const NODE_UNIT: &str = "[Unit]
Description=Keeps up what Kubernetes needs of this server

[Service]
Type=oneshot
ExecStart=/bin/sh /etc/lodestate/boot
LogLevelMax=notice
";
const NODE_TIMER: &str = "[Timer]
OnActiveSec=1min
OnUnitActiveSec=1min

[Install]
WantedBy=timers.target
";

/// What a node has to know of the others.
#[derive(Default)]
pub(crate) struct Peers {
    /// The addresses of the masters.
    pub(crate) masters: Vec<Ipv4Addr>,
    /// The Nodes, by name.
    pub(crate) nodes: BTreeMap<String, Value>,
}

/// Each content by its path.
pub(crate) struct Files(pub(crate) BTreeMap<String, String>);

impl Files {
    pub(crate) fn of(settings: &Kubeadm, machine: &Machine, peers: &Peers) -> Result<Self> {
        let mut files = Self(BTreeMap::new());
        files.add(format!("{UNITS}/kubelet.service"), KUBELET_UNIT);
        files.add(format!("{UNITS}/lodestate-node.service"), NODE_UNIT);
        files.add(format!("{UNITS}/lodestate-node.timer"), NODE_TIMER);
        files.add("/etc/lodestate/boot", scripts::BOOT);
        files.add("/etc/lodestate/hosts", hosts(settings, machine, peers));
        let patches = settings.kubeadm.patches.iter();
        for (name, patch) in patches
            .filter(|(name, _)| machine.role == Role::Master || name.starts_with(KUBELET_PATCH))
        {
            files.add(format!("{PATCHES}/{name}.json"), patch);
        }
        files.add_runtime(settings)?;
        match settings.network_plugin {
            NetworkPlugin::Bridge => files.add_bridge(settings, machine, peers),
            NetworkPlugin::Flannel => {
                let delegate = json!({"hairpinMode": true, "isDefaultGateway": true});
                files.add_network(&json!({"type": "flannel", "delegate": delegate}));
            }
            NetworkPlugin::Custom => {}
        }
        Ok(files)
    }

    /// By path, as an inspection has them.
    pub(crate) fn digests(&self) -> BTreeMap<String, String> {
        let digest =
            |(path, content): (&String, &String)| (path.clone(), names::digest(&json!(content)));
        self.0.iter().map(digest).collect()
    }

    fn add(&mut self, path: impl Into<String>, content: impl ToString) {
        self.0.insert(path.into(), content.to_string());
    }

    fn add_runtime(&mut self, settings: &Kubeadm) -> Result<()> {
        const MIRRORS: &str = "/etc/containerd/certs.d";
        // kubeadm gives the kubelet the same cgroup driver. The server fills in the image that it asks for.
        let runtime =
            json!({"runtime_type": "io.containerd.runc.v2", "options": {"SystemdCgroup": true}});
        let base = json!({"version": 2, "plugins": {"io.containerd.grpc.v1.cri": {
            "sandbox_image": "@PAUSE@",
            "cni": {"bin_dir": "/opt/cni/bin"},
            "registry": {"config_path": MIRRORS},
            "containerd": {"runtimes": {"runc": runtime}},
        }}});
        let own = as_toml(&config::merged(base, &settings.containerd))?;
        self.add("/etc/containerd/config.toml", own);
        for (registry, url) in &settings.images.mirrors {
            let hosts =
                json!({"server": url, "host": {url: {"capabilities": ["pull", "resolve"]}}});
            self.add(format!("{MIRRORS}/{registry}/hosts.toml"), as_toml(&hosts)?);
        }
        Ok(())
    }

    /// A node learns its subnet only once it has joined.
    fn add_bridge(&mut self, settings: &Kubeadm, machine: &Machine, peers: &Peers) {
        let Some(own) = peers.nodes.get(&machine.node).and_then(subnet_of) else {
            return;
        };
        self.add_network(&json!({
            "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
            "ipam": {"type": "host-local", "subnet": own},
        }));
        let others = peers
            .nodes
            .iter()
            .filter(|(name, _)| **name != machine.node);
        let route = |(_, node)| Some(format!("{} {}\n", subnet_of(node)?, address_of(node)?));
        self.add(
            "/etc/lodestate/routes",
            String::from_iter(others.filter_map(route)),
        );
        // The plugin's own masquerading would also hide one pod's address from another.
        let pods = settings.pod_subnet;
        let rules = format!(
            "add table ip lodestate\nflush table ip lodestate\n\
             add chain ip lodestate postrouting {{ type nat hook postrouting priority srcnat; }}\n\
             add rule ip lodestate postrouting ip saddr {pods} ip daddr != {pods} masquerade\n"
        );
        self.add("/etc/lodestate/nftables", rules);
    }

    fn add_network(&mut self, plugin: &Value) {
        let ports = json!({"type": "portmap", "capabilities": {"portMappings": true}});
        let list = json!({"cniVersion": "0.3.1", "name": "pods", "plugins": [plugin, ports]});
        self.add(
            "/etc/cni/net.d/10-lodestate.conflist",
            format!("{list:#}\n"),
        );
    }
}

/// A master asks its own API server first.
fn hosts(settings: &Kubeadm, machine: &Machine, peers: &Peers) -> String {
    let mut masters = peers.masters.clone();
    masters.retain(|_| settings.control_plane_endpoint.is_none());
    masters.sort_by_key(|it| (*it != machine.address, *it));
    let line = |address| format!("{address} {CONTROL_PLANE} # lodestate\n");
    masters.iter().map(line).collect()
}

pub(crate) fn subnet_of(node: &Value) -> Option<&str> {
    node["spec"]["podCIDR"].as_str()
}

pub(crate) fn address_of(node: &Value) -> Option<&str> {
    let mut all = items(&node["status"]["addresses"]).iter();
    all.find(|it| it["type"] == "InternalIP")
        .map(|it| text(&it["address"]))
}

fn as_toml(settings: &Value) -> Result<String> {
    toml::to_string(settings).map_err(|error| {
        Error::of(
            Code::InvalidProject,
            format!("`containerd` cannot be written as TOML: {error}"),
        )
    })
}
