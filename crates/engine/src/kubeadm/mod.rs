//! What is known about a cluster that kubeadm makes of servers, and what its nodes are given.
//!
//! Nothing about it is in the project's state, which the cluster may itself hold. Each server
//! has *marks* under `/etc/lodestate` that say whose it is and how far it has come, and the
//! cluster has a *roster* that says how to reach each node. [`Sites`] reads both. The steps
//! are decided in `plan/servers/`, and taken in `apply/servers/`.

pub(crate) mod addons;
pub(crate) mod config;
mod connecting;
pub(crate) mod files;
mod inside;
mod inspection;
mod machine;
pub(crate) mod programs;
pub(crate) mod scripts;
mod site;
mod survey;
pub(crate) mod volumes;

pub(crate) use connecting::admin_kubeconfig;
pub(crate) use inside::{CORDONED, MASTER_ROLE, Record, nodes};
pub(crate) use inspection::{Inspection, Stage};
pub(crate) use machine::{Machine, Role};
pub(crate) use site::{RemovedNode, Site};
pub(crate) use survey::{Need, Sites};
