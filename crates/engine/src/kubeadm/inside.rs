//! What the API server says about a cluster's nodes, and the roster that is kept there.

use std::{collections::BTreeMap, net::Ipv4Addr};

use lodestate_model::{
    Key,
    json::text,
    servers::{Server, Version},
    yaml,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    addons,
    machine::{Machine, Role},
    volumes::Volume,
};
use crate::{
    error::Result,
    kube::{Api, Resource, Selection},
};

/// The label, and the taint, of a master's Node.
pub(crate) const MASTER_ROLE: &str = "node-role.kubernetes.io/control-plane";
/// Annotates a Node that a run has cordoned, so that the next undoes that if this one cannot.
pub(crate) const CORDONED: &str = "lodestate.dev/cordoned";
const ROSTER: &str = "lodestate.dev/roster";
const NAMESPACE: &str = "kube-system";
const RECORD_PREFIX: &str = "lodestate-node-";

pub(crate) struct LiveCluster {
    /// By name.
    pub(crate) nodes: BTreeMap<String, Value>,
    /// By node. A node that is not in it has been joined by hand, and is left alone.
    pub(crate) roster: BTreeMap<String, Record>,
    pub(crate) volumes: Vec<Volume>,
    /// The version in kubeadm's own record.
    pub(crate) version: Option<Version>,
    /// The digest that each object of the add-ons has been written with, by its key.
    pub(crate) addons: BTreeMap<Key, String>,
}

/// How to reach a node once it has left the project. It is written before the node joins,
/// and deleted after it has been reset.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) role: Role,
    pub(crate) address: Ipv4Addr,
    /// It has no private key.
    pub(crate) server: Server,
}

impl Record {
    /// The ConfigMap that has the record of `machine`.
    pub(crate) fn object(machine: &Machine) -> Value {
        let mut server = machine.server.clone();
        server.ssh.private_key = None;
        let record = Self {
            role: machine.role,
            address: machine.address,
            server,
        };
        let mut object = Self::reference(&machine.node);
        object["metadata"]["labels"] = json!({ROSTER: "node"});
        object["data"] = json!({"record": json!(record).to_string()});
        object
    }

    /// The same for the node of this name, with no content.
    pub(crate) fn reference(node: &str) -> Value {
        let name = format!("{RECORD_PREFIX}{node}");
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": NAMESPACE}})
    }
}

pub(crate) async fn nodes(api: &Api) -> Result<BTreeMap<String, Value>> {
    let resource = Resource::builtin("v1", "Node").cluster_scoped();
    let all = api.list_stripped(&resource, &Selection::default()).await?;
    let named = |it: Value| (text(&it["metadata"]["name"]).to_owned(), it);
    Ok(all.into_iter().map(named).collect())
}

impl LiveCluster {
    /// `addons` are the objects that those are to have.
    pub(super) async fn read(api: &Api, addons: &[Value]) -> Result<Self> {
        let (nodes, roster, volumes, version, addons) = tokio::try_join!(
            nodes(api),
            roster(api),
            Volume::all(api),
            recorded_version(api),
            addons::digests(api, addons)
        )?;
        Ok(Self {
            nodes,
            roster,
            volumes,
            version,
            addons,
        })
    }

    pub(crate) fn kubelet_version(&self, node: &str) -> Option<Version> {
        let reported = text(&self.nodes.get(node)?["status"]["nodeInfo"]["kubeletVersion"]);
        reported.split(['-', '+']).next()?.parse().ok()
    }
}

async fn roster(api: &Api) -> Result<BTreeMap<String, Record>> {
    let selection = Selection {
        labels: ROSTER.to_owned(),
        ..Selection::within(NAMESPACE)
    };
    let all = api
        .list(&Resource::builtin("v1", "ConfigMap"), &selection)
        .await?;
    let record = |object: &Value| {
        let node = text(&object["metadata"]["name"]).strip_prefix(RECORD_PREFIX)?;
        let record = serde_json::from_str(text(&object["data"]["record"])).ok()?;
        Some((node.to_owned(), record))
    };
    Ok(all.iter().filter_map(record).collect())
}

async fn recorded_version(api: &Api) -> Result<Option<Version>> {
    let maps = Resource::builtin("v1", "ConfigMap");
    let own = api
        .get(&maps, &maps.key("", NAMESPACE, "kubeadm-config"))
        .await?;
    Ok(own.and_then(|map| {
        let settings = text(&map["data"]["ClusterConfiguration"]).as_bytes();
        let settings = yaml::documents("kubeadm-config", settings).ok()?.pop()?;
        text(&settings["kubernetesVersion"]).parse().ok()
    }))
}
