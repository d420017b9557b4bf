//! Network policies: args are normalised once, then translated for the cluster.

mod args;
mod cilium;
mod native;
mod nodes;
mod normal;
mod peers;
mod port;
mod services;
mod unit;

pub use args::{EgressRule, IngressRule, PolicyArgs};
use lodestate_model::{Registry, Result};
pub use normal::{NetworkPolicy, Peer, Rule};
pub use port::{PolicyPort, PortRange};
use serde_json::Value;
pub(crate) use unit::PolicyUnit;

use crate::Kind;

pub(crate) const CILIUM: &str = "cilium";
const NATIVE: &str = "native";

/// The capability that a cluster's `networkPolicyImplRef` names.
pub trait PolicyTranslator: Send + Sync {
    /// The kind and the top-level fields of the object that enforces `policy`, given the
    /// reference's `data`. It must never allow more than the policy does: what it cannot
    /// express is an error.
    fn translate(&self, policy: &NetworkPolicy, data: &Value) -> Result<(Kind, Value)>;
}

pub(crate) fn register(registry: &mut Registry) {
    registry.implement::<dyn PolicyTranslator>(NATIVE, Box::new(native::Native));
    registry.implement::<dyn PolicyTranslator>(CILIUM, Box::new(cilium::Cilium));
}
