//! Talking to Kubernetes: connections, retries, discovery, cached reads and watches.

mod api;
mod cluster;
pub(crate) mod config;
mod discovery;
mod error;
mod feed;
pub(crate) mod fields;
mod seen;
mod transport;

pub(crate) use api::{Api, Fence, Selection, Write, with_deadline};
pub(crate) use cluster::Cluster;
pub(crate) use discovery::Resource;
pub(crate) use error::ApiError;
pub(crate) use feed::{Feed, Follow, View};
