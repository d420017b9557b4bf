//! Talking to Kubernetes: connections, retries, discovery, cached reads and watches.
//!
//! From the bottom up: [`Api`] sends requests with one set of credentials. [`Discovery`]
//! and [`Feed`] are built on it. [`Cluster`] caches what they read during a run, and
//! [`Follow`] waits on one of its objects.

mod absent;
mod api;
mod cached;
mod call;
mod cluster;
mod coalesce;
pub(crate) mod config;
mod connector;
mod credentials;
mod deletion;
mod discovery;
mod error;
mod feed;
mod fence;
pub(crate) mod fields;
mod fingerprint;
mod follow;
mod resource;
pub(crate) mod schema;
mod tls;
mod transport;
mod warnings;
mod watch;
mod watch_pool;

pub(crate) use api::{Api, with_deadline};
pub(crate) use call::Write;
pub(crate) use cluster::Cluster;
pub(crate) use deletion::Deletion;
pub(crate) use discovery::Discovery;
pub(crate) use error::ApiError;
pub(crate) use feed::{Feed, Updates};
pub(crate) use fence::Fence;
pub(crate) use fingerprint::Fingerprint;
pub(crate) use follow::Follow;
pub(crate) use resource::{Resource, Selection};
pub(crate) use warnings::with_warnings;
pub(crate) use watch::View;
