//! The components that are small enough for one file.

mod claim;
mod config_map;
mod endpoint;
mod endpoint_filter;
mod manifests;
mod namespace;
mod secret;
mod server;

pub(crate) use claim::ClaimUnit;
pub(crate) use config_map::ConfigMapUnit;
pub(crate) use endpoint::EndpointUnit;
pub(crate) use endpoint_filter::EndpointFilter;
pub(crate) use manifests::Manifests;
pub(crate) use namespace::NamespaceUnit;
pub(crate) use secret::SecretUnit;
pub(crate) use server::ExistingServer;
