//! Lodestate's standard components and Kubernetes builders.
//!
//! A builder takes a [`Slot`], which says which object is meant and whether it is created, patched,
//! read or wrapped. It declares what is needed and returns the object's entity.

mod cluster;
mod data;
mod helm;
mod native;
mod object;
mod service;

pub use cluster::{ApiAccess, Cluster, ExternalServiceType, Quirks, TunDevicePolicy};
pub use data::Content;
pub use helm::{ChartArgs, ChartObjects, ChartRelease, Patch, PatchTarget};
use lodestate_model::Registry;
pub use native::{Fields, NameOrNumber, Port, merge};
pub use object::{
    Claim, ConfigMap, Handle, Kind, Marker, Metadata, Namespace, NamespacedResource, Placement, Resource,
    ResourceMetadata, Secret, Slot, Usage, marker,
};
pub use service::{Service, ServiceArgs, ServiceOrigin, ServicePort};

/// The standard components and implementations.
pub fn registry() -> Registry {
    let mut registry = Registry::default();
    registry.add::<service::ServiceUnit>();
    registry.add::<helm::HelmChartUnit>();
    registry.add::<helm::RenderedChartUnit>();
    registry
}
