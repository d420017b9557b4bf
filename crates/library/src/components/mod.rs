//! The components that are small enough for one file.

mod claim;
mod config_map;
mod endpoint;
mod endpoint_filter;
mod kustomize;
mod live_fields;
mod manifests;
mod namespace;
mod plain;
mod secret;
mod server;

pub(crate) use claim::ClaimUnit;
pub(crate) use config_map::ConfigMapUnit;
pub(crate) use endpoint::EndpointUnit;
pub(crate) use endpoint_filter::EndpointFilter;
pub(crate) use kustomize::Kustomization;
pub(crate) use manifests::Manifests;
pub(crate) use namespace::NamespaceUnit;
pub(crate) use secret::SecretUnit;
pub(crate) use server::ExistingServer;
