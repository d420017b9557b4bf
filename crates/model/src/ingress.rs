//! How the Ingress of a route is marked, for the engine.

/// The annotation that every such Ingress has.
pub const ANNOTATION: &str = "lodestate.dev/route";
/// Its value if the Ingress is ready only once it has an address.
pub const AWAITS_ADDRESS: &str = "awaits-address";
/// Its value otherwise.
pub const PLAIN: &str = "true";
