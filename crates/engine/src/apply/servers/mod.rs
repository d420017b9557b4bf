//! Taking a plan's steps on servers.
//!
//! The Lease cannot fence them: the cluster may not exist yet, and an upgrade restarts its API
//! server. A lock on each master does, for as long as the connection to it lasts.

mod context;
mod joining;
mod leaving;
mod lock;
mod readiness;
mod stages;
mod upgrading;

pub(crate) use lock::ServerLock;
pub(crate) use stages::{When, take_steps};
