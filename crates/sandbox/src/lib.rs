//! Lodestate's local control plane and verified downloads.
//!
//! [`up`] runs real `etcd`, `kube-apiserver` and `kube-controller-manager` on loopback as
//! an ordinary user. [`download`] fetches files into a per-user cache and checks their
//! digests on every use.
//!
//! This crate is a part of `lodestate` and not a stable API: only what that crate exports
//! keeps working.

mod download;
mod error;
mod files;
mod launch;
mod package;
mod pki;
mod plane;
mod platforms;
mod process;
mod tools;

pub use download::{Download, Progress, download, existing, http_builder};
pub use error::{Error, Result};
pub use files::cache_dir;
pub use plane::{ControlPlane, down, list, up};
pub use tools::{helm, kustomize, sops};

/// What the test kit builds its clusters from.
#[doc(hidden)]
pub mod internal {
    pub use crate::launch::{Access, Launch, SERVICE_NETWORK};
    pub use crate::package::{ETCD, HELM, KUBERNETES_SERVER, KUSTOMIZE, Package, SOPS};
    pub use crate::pki::{Identity, certificates};
    pub use crate::process::{Process, stop_all};
}
