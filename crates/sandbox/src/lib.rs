//! Lodestate's local control plane and verified downloads.
//!
//! [`up`] runs real `etcd`, `kube-apiserver` and `kube-controller-manager` on loopback as an ordinary user.
//! [`download`] fetches files into a per-user cache and checks their digests on every use.

mod download;
mod error;
mod files;
mod helm;
mod launch;
mod package;
mod pki;
mod plane;
mod process;

pub use download::{Download, Progress, download, http_client};
pub use error::{Error, Result};
pub use files::cache_dir;
pub use helm::helm;
pub use plane::{ControlPlane, down, list, up};

/// What the test kit builds its clusters from. Not a stable interface.
#[doc(hidden)]
pub mod internal {
    pub use crate::download::http_builder;
    pub use crate::launch::{Access, Launch, SERVICE_NETWORK};
    pub use crate::package::{HELM, KUBERNETES_SERVER, Package};
    pub use crate::pki::{Identity, certificates};
    pub use crate::process::{Process, stop_all};
}
