//! The pinned builds of the control plane's programs.

use lodestate_download::Package;

/// The API server and the controller manager.
pub const KUBERNETES_SERVER: Package = Package {
    file: "kubernetes-server-1.34.3-h6950dcc_0.conda",
    sha256: "631a0431adb3dde7c9599b4dc0f8b8b2c53d2c7bb3b1dc558f66adef0024c907",
    programs: &["bin/kube-apiserver", "bin/kube-controller-manager"],
};

/// The API server's store.
pub const ETCD: Package = Package {
    file: "etcd-3.4.16-ha8f183a_0.tar.bz2",
    sha256: "0ecaf7feef2caa0eb0d9f7fb5054c40a54d269167020ec870f8697617361e8a4",
    programs: &["bin/etcd"],
};
