//! Real clusters, servers, images and a fault-injecting proxy for Lodestate's tests.
//!
//! Everything blocks, panics when it fails, and is removed when the test process ends,
//! however it ends. What may be missing on a machine comes as an `Option`: return from
//! the test on `None`, which has been reported as a skip. With `CI=true` it panics
//! instead.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a panic is how a test fails"
)]

mod cluster;
mod command;
mod databases;
mod fixtures;
mod image;
mod link;
mod names;
mod needs;
mod node;
mod objects;
mod project;
mod proxy;
mod scratch;
mod servers;
mod snapshot;
mod wait;

pub use cluster::{Cluster, control_plane, node};
pub use command::{Output, Running, Signal, run, spawn};
pub use image::{BUSYBOX, TRAEFIK, archive as image_archive};
pub use lodestate_sandbox::internal::Access;
pub use names::{free_port, unique};
pub use needs::{crds, program, skip, third_party, tool};
pub use project::Project;
pub use proxy::{Action, Moment, Proxy, Request};
pub use scratch::scratch;
pub use servers::{NEWER, OLDER, Server, Servers, offline_args, servers, supplies};
pub use snapshot::snapshot_runs;
pub use wait::{eventually, http_get, wait_for};
