//! Objects of any kind, and the four ways to use one.

mod handle;
mod kind;
mod placement;
mod reference;
mod resource;
mod slot;

pub use handle::{ConfigMap, Handle, Marker, Namespace, NamespacedResource, Secret};
pub(crate) use handle::{NAMESPACED, RESOURCE, marker};
pub use kind::Kind;
pub(crate) use placement::ObjectInputs;
pub use placement::Placement;
pub use reference::Reference;
pub use resource::{Metadata, Resource, ResourceMetadata};
pub use slot::{Slot, Usage};
