//! Volumes on the nodes' disks. Each node has spare ones, which are folders, and the scheduler
//! binds a claim to one on the node that it chooses for the pod. No provisioner has to run.

use lodestate_model::json::{items, text};
use serde::Serialize;
use serde_json::{Value, json};

use super::machine::Machine;
use crate::{
    error::Result,
    kube::{Api, Resource, Selection},
};

pub(crate) const CLASS: &str = "local";
const FOLDER: &str = "/var/lib/lodestate/volumes";
const NODE_LABEL: &str = "kubernetes.io/hostname";

/// A PersistentVolume.
#[derive(Clone, PartialEq, Serialize)]
pub(crate) struct Volume {
    pub(crate) name: String,
    /// The one node that it is on, if it is local.
    pub(crate) node: Option<String>,
    /// The namespace and name of the claim that has it, or had it.
    pub(crate) claim: Option<(String, String)>,
    /// Whether that claim is gone.
    #[serde(skip)]
    pub(crate) is_released: bool,
    /// Whether it is one of the folders that Lodestate makes.
    pub(crate) is_ours: bool,
}

impl Volume {
    pub(crate) fn resource() -> Resource {
        Resource::builtin("v1", "PersistentVolume").cluster_scoped()
    }

    pub(crate) async fn all(api: &Api) -> Result<Vec<Self>> {
        let all = api.list(&Self::resource(), &Selection::default()).await?;
        Ok(all.iter().map(Self::of).collect())
    }

    fn of(live: &Value) -> Self {
        let spec = &live["spec"];
        let name = text(&live["metadata"]["name"]).to_owned();
        let terms = items(&spec["nodeAffinity"]["required"]["nodeSelectorTerms"]).iter();
        let rules = terms.flat_map(|it| items(&it["matchExpressions"]));
        let rules = rules.filter(|it| it["operator"] == "In" && names_a_node(text(&it["key"])));
        let nodes = Vec::from_iter(rules.flat_map(|it| items(&it["values"])).map(text));
        let claim = &spec["claimRef"];
        let named = |field| text(&claim[field]).to_owned();
        Self {
            node: nodes
                .first()
                .filter(|_| nodes.len() == 1)
                .map(|it| (*it).to_owned()),
            claim: claim
                .is_object()
                .then(|| (named("namespace"), named("name"))),
            is_released: live["status"]["phase"] == "Released",
            is_ours: spec["local"]["path"] == format!("{FOLDER}/{name}"),
            name,
        }
    }

    pub(crate) fn is_on(&self, node: &str) -> bool {
        self.node.as_deref() == Some(node)
    }

    pub(crate) fn is_spare(&self) -> bool {
        self.is_ours && self.claim.is_none()
    }

    /// What a message calls it.
    pub(crate) fn title(&self) -> String {
        match &self.claim {
            Some((namespace, name)) => format!("PersistentVolumeClaim {namespace}/{name}"),
            None => format!("PersistentVolume {}", self.name),
        }
    }
}

/// Storage drivers have labels of their own for that, such as `openebs.io/nodename`.
fn names_a_node(label: &str) -> bool {
    ["/hostname", "/node", "/nodename"]
        .iter()
        .any(|it| label.ends_with(it))
}

/// A new spare one. Nothing limits it but the disk, so it has that size.
pub(crate) fn spare(machine: &Machine) -> Value {
    let name = format!("local-{}-{:08x}", machine.node, fastrand::u32(..));
    let own_node = json!({"key": NODE_LABEL, "operator": "In", "values": [machine.node]});
    json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
        "spec": {
            "storageClassName": CLASS,
            "capacity": {"storage": format!("{}Mi", machine.found.disk >> 20)},
            "accessModes": ["ReadWriteOnce"],
            "persistentVolumeReclaimPolicy": "Retain",
            "local": {"path": format!("{FOLDER}/{name}")},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [own_node]}]}},
        },
    })
}
