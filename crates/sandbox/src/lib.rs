//! Lodestate's local control plane.
//!
//! [`up`] runs real `etcd`, `kube-apiserver` and `kube-controller-manager` on loopback as
//! an ordinary user.
//!
//! This crate is a part of `lodestate` and not a stable API: only what that crate exports
//! keeps working.

mod error;
mod launch;
mod packages;
mod pki;
mod plane;
mod process;

pub use error::{Error, Result};
pub use plane::{ControlPlane, down, list, up};

/// What the test kit builds its clusters from.
#[doc(hidden)]
pub mod internal {
    pub use crate::launch::{Access, Launch, SERVICE_NETWORK};
    pub use crate::packages::{ETCD, KUBERNETES_SERVER};
    pub use crate::pki::{Identity, certificates};
    pub use crate::process::{Process, stop_all};
}
