//! All that a run has found out about one cluster and its servers.

use std::{collections::BTreeMap, sync::Arc};

use lodestate_model::servers::Provision;

use super::{
    inside::{LiveCluster, Record},
    inspection::Stage,
    machine::Machine,
    programs::Archive,
};
use crate::error::{Error, Result};

pub(crate) struct Site {
    pub(crate) wanted: Provision,
    /// The id of the cluster.
    pub(crate) id: String,
    /// Whether the lock file says that the cluster has been made.
    pub(crate) is_pinned: bool,
    /// The project's servers that have been looked at, masters first. None is under a sandbox.
    pub(crate) machines: Vec<Arc<Machine>>,
    /// Why the others could not be, by their instance.
    pub(crate) unreachable: BTreeMap<String, Error>,
    /// None unless an API server has answered.
    pub(crate) inside: Option<LiveCluster>,
    /// The nodes of the roster that none of the `machines` is as it stands.
    pub(crate) formers: Vec<RemovedNode>,
    /// By architecture.
    pub(crate) archives: BTreeMap<&'static str, Result<Vec<Archive>>>,
}

pub(crate) struct RemovedNode {
    pub(crate) node: String,
    pub(crate) record: Record,
    /// The server that it was on, which may be one of the project's.
    pub(crate) machine: Result<Arc<Machine>>,
}

impl Site {
    /// One whose servers are not contacted.
    pub(super) fn unseen(wanted: Provision, id: String) -> Self {
        Self {
            wanted,
            id,
            is_pinned: false,
            machines: Vec::new(),
            unreachable: BTreeMap::new(),
            inside: None,
            formers: Vec::new(),
            archives: BTreeMap::new(),
        }
    }

    /// The servers that have the control plane now, first those whose API server is ready.
    pub(crate) fn control_plane(&self) -> Vec<&Arc<Machine>> {
        let mut masters = Vec::from_iter(self.machines.iter().filter(|it| it.has_control_plane()));
        masters.sort_by_key(|it| !it.found.is_serving);
        masters
    }

    pub(crate) fn exists(&self) -> bool {
        !self.control_plane().is_empty()
    }

    /// Whether a plan has to do without its API server, as before the cluster is made.
    pub(crate) fn is_absent(&self) -> bool {
        !self.machines.is_empty() && self.inside.is_none()
    }

    /// Whether `machine` is a node of this very cluster, with the name, address and role that it is to have.
    pub(crate) fn has_node(&self, machine: &Machine) -> bool {
        let found = &machine.found;
        let authority = self.control_plane().first().map(|it| &it.found.authority);
        found.stage() == Stage::Member
            && authority == Some(&found.authority)
            && found.mark("role") == Some(machine.role.word())
            && found.mark("node") == Some(&machine.node)
            && found.mark("address") == Some(&machine.address.to_string())
    }

    pub(crate) fn archives_for(&self, machine: &Machine) -> &[Archive] {
        let architecture = machine.found.architecture().unwrap_or_default();
        let found = self
            .archives
            .get(architecture)
            .and_then(|it| it.as_deref().ok());
        found.unwrap_or_default()
    }
}
