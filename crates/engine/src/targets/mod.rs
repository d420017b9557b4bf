//! The clusters and providers that a run talks to, and what each of them can do.

mod access;
mod clusters;
mod kubeconfigs;
mod registry;

pub(crate) use access::{Access, Capabilities};
pub(crate) use registry::Targets;
