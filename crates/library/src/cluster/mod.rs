//! Clusters: the entity, and the components that make one.

mod entity;

pub use entity::{ApiAccess, Cluster, ExternalServiceType, Quirks, TunDevicePolicy};
