//! What is done to servers, as data.

use std::sync::Arc;

use jiff::Timestamp;
use lodestate_model::servers::Version;
use serde::Serialize;
use serde_json::Value;

use crate::{
    error::Error,
    hint::Hint,
    kubeadm::{Machine, Role, Site, programs::Archive, volumes::Volume},
};

/// All that a plan does to one cluster's servers.
pub(crate) struct Procedure {
    pub(crate) site: Arc<Site>,
    /// The steps before any object is written. Those of one stage are taken together.
    pub(crate) before: Vec<Vec<Step>>,
    /// Those after every object has been written or removed.
    pub(crate) after: Vec<Vec<Step>>,
    pub(crate) warnings: Vec<String>,
    pub(crate) refusals: Vec<Error>,
}

#[derive(Clone, Serialize)]
pub(crate) struct Step {
    /// The instance that it is shown under: the server's, or else the cluster's.
    pub(crate) instance: String,
    /// The id of the cluster.
    pub(crate) cluster: String,
    /// The node's name, or else the cluster's.
    pub(crate) node: String,
    /// None if it is about the whole cluster, or about a server that is gone.
    #[serde(skip)]
    pub(crate) machine: Option<Arc<Machine>>,
    pub(crate) task: Task,
}

#[derive(Clone, Serialize)]
pub(crate) enum Task {
    /// containerd, Kubernetes' programs, and their files.
    Install(Version),
    LoadImages(Vec<Archive>),
    Init(Version),
    Join(Role, Version),
    InstallAddons(Vec<String>),
    /// Write the node's files. It is empty for a node that is yet to learn of the others.
    Configure(Vec<String>),
    /// Whether the master is to run pods.
    Schedule(bool),
    Uncordon,
    RenewCertificates(Timestamp),
    RenewKubeletCertificate,
    UpgradeControlPlane {
        from: Value,
        to: Value,
        /// Whether it also writes what all the nodes share.
        is_first: bool,
    },
    UpgradeKubelet {
        from: Value,
        to: Value,
        drains: bool,
    },
    MakeVolumes(usize),
    EraseVolumes(Vec<Volume>),
    Leave(Leaving),
    /// Take Kubernetes off a server, and tell no cluster of that.
    Reset {
        disks: Disks,
        /// The data that this erases.
        lost: Vec<Volume>,
    },
    /// Nothing: a destroy leaves the cluster, for this reason.
    Keep(String, #[serde(skip)] Option<Hint>),
}

/// How a node is taken out of its cluster.
#[derive(Clone, Serialize)]
pub(crate) struct Leaving {
    /// The address of its etcd member, if it may have one.
    pub(crate) member: Option<std::net::Ipv4Addr>,
    pub(crate) drains: bool,
    /// None if its server is not reset.
    pub(crate) disks: Option<Disks>,
    /// The volumes that are deleted, with their claims.
    pub(crate) lost: Vec<Volume>,
    /// Whether its spare volumes are.
    pub(crate) drops_spares: bool,
    /// Why it goes, if it is to come back.
    pub(crate) cause: Option<&'static str>,
}

/// What a reset does to the folders of a node's volumes.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Disks {
    Keep,
    /// Those that are empty go.
    Prune,
    Erase,
}

impl Step {
    pub(in crate::plan) fn on(site: &Site, machine: &Arc<Machine>, task: Task) -> Self {
        Self {
            instance: machine.server.name.clone(),
            cluster: site.id.clone(),
            node: machine.node.clone(),
            machine: Some(machine.clone()),
            task,
        }
    }

    pub(in crate::plan) fn of_cluster(site: &Site, task: Task) -> Self {
        Self {
            instance: site.wanted.instance.clone(),
            cluster: site.id.clone(),
            node: site.wanted.instance.clone(),
            machine: None,
            task,
        }
    }

    pub(crate) fn is_change(&self) -> bool {
        !matches!(self.task, Task::Keep(..))
    }
}

impl Procedure {
    pub(in crate::plan) fn new(site: &Arc<Site>) -> Self {
        Self {
            site: site.clone(),
            before: Vec::new(),
            after: Vec::new(),
            warnings: Vec::new(),
            refusals: Vec::new(),
        }
    }

    pub(crate) fn steps(&self) -> impl Iterator<Item = &Step> {
        self.before.iter().chain(&self.after).flatten()
    }

    /// Adds `steps` that are taken together, before any object is written.
    pub(in crate::plan) fn together(&mut self, steps: impl IntoIterator<Item = Step>) {
        let stage = Vec::from_iter(steps);
        self.before.extend((!stage.is_empty()).then_some(stage));
    }

    /// The same for `steps` that are taken one after another.
    pub(in crate::plan) fn in_turn(&mut self, steps: impl IntoIterator<Item = Step>) {
        self.before.extend(steps.into_iter().map(|it| vec![it]));
    }

    /// Adds `steps` that are taken together, after all objects.
    pub(in crate::plan) fn at_the_end(&mut self, steps: impl IntoIterator<Item = Step>) {
        let stage = Vec::from_iter(steps);
        self.after.extend((!stage.is_empty()).then_some(stage));
    }
}
