//! Addresses and endpoints: how they are written, how visible they are, and how lists of
//! them combine.

mod address;
mod endpoint;
mod level;
mod select;
mod text;

pub use address::{Host, HostType, Subnet, is_private};
pub use endpoint::{Endpoint, Protocol, Visibility};
pub use level::{L4Endpoint, L7Endpoint};
pub use select::{PatchMode, distinct, filter};

/// The entity type of [`Endpoint`].
pub const L3: &str = "network.l3-endpoint.v1";
/// The entity type of [`L4Endpoint`].
pub const L4: &str = "network.l4-endpoint.v1";
/// The entity type of [`L7Endpoint`].
pub const L7: &str = "network.l7-endpoint.v1";
