//! Black-box tests of the `lodestate` binary. They are one program, so that they share
//! their clusters.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a panic is how a test fails"
)]

mod access;
mod approval;
mod bookkeeping;
mod charts;
mod checks;
mod cli;
mod cli_secrets;
mod clusters;
mod connections;
mod convergence;
mod credentials;
mod data;
mod defaults;
mod designer;
mod diffs;
mod dns;
mod environments;
mod examples;
mod handovers;
mod histories;
mod identity;
mod input;
mod installing;
mod interruptions;
mod kit;
mod layers;
mod library;
mod log_masking;
mod manifests;
mod masking;
mod moving;
mod operations;
mod orphans;
mod ownership;
mod passwords;
mod patching;
mod pipelines;
mod policies;
mod project_file;
mod pruning;
mod quickstart;
mod releasing;
mod renames;
mod replacing;
mod requests;
mod sandbox;
mod scene;
mod scoping;
mod secrecy;
mod shapes;
mod slips;
mod state;
mod stored_values;
mod teams;
mod tracing;
mod vars;
mod volumes;
mod waiting;

use lodestate_testkit::{Cluster, Project};

const BINARY: &str = env!("CARGO_BIN_EXE_lodestate");

/// A project whose kubeconfig leads to `cluster`.
fn project(cluster: &Cluster, yaml: &str) -> Project {
    Project::new(BINARY, Some(cluster), yaml)
}

/// A project with no kubeconfig, for commands that need no cluster and for `--sandbox`.
fn offline(yaml: &str) -> Project {
    Project::new(BINARY, None, yaml)
}
