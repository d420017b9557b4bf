//! What tests need from outside the repository, and the rule for when it is missing.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use lodestate_download::{HELM, KUSTOMIZE, Package, Progress, SOPS};
use lodestate_sandbox::internal::KUBERNETES_SERVER;

use crate::wait::RUNTIME;

pub(crate) const KUBERNETES_CLIENT: Package = Package {
    file: "kubernetes-client-1.34.3-h6950dcc_0.conda",
    sha256: "1d64241b9bc5bd6513094543b98e19ce80918b9df392cee6e001aebaafadcc8e",
    programs: &["bin/kubectl"],
};
pub(crate) const KUBERNETES_NODE: Package = Package {
    file: "kubernetes-node-1.34.3-h6950dcc_0.conda",
    sha256: "d1f62e267993e810823d9feecd9937b0295115d285a703e345630a9df4131c16",
    programs: &["bin/kubeadm", "bin/kubelet", "bin/kube-proxy"],
};

const PACKAGES: [Package; 13] = [
    HELM,
    KUSTOMIZE,
    SOPS,
    Package {
        programs: &["bin/kube-scheduler"],
        ..KUBERNETES_SERVER
    },
    KUBERNETES_CLIENT,
    KUBERNETES_NODE,
    Package {
        file: "cni-plugins-1.3.0-ha8f183a_0.conda",
        sha256: "0bc7985c802700112d0e6de90bebf300518a7bf68d2767b5654ce7f90bc98245",
        programs: &[
            "lib/cni/bridge",
            "lib/cni/host-local",
            "lib/cni/loopback",
            "lib/cni/portmap",
        ],
    },
    Package {
        file: "coredns-1.8.4-ha8f183a_0.tar.bz2",
        sha256: "c08a38880c25d4e5ac2be81f308530d3be55a25b7ee6cbeea67552a449273c7e",
        programs: &["bin/coredns"],
    },
    Package {
        file: "helmfile-1.5.2-hfc2019e_0.conda",
        sha256: "4af62a6f581b3c221948ad513ac23d125853b5c64799b98239596853d49493ea",
        programs: &["bin/helmfile"],
    },
    Package {
        file: "traefik-3.7.1-h1266ff2_0.conda",
        sha256: "3b807f754028a8c3df7e3f3abc88c441b33dc6d85601ec14faaca91b106a448a",
        programs: &["bin/traefik"],
    },
    Package {
        file: "restic-0.18.1-ha8f183a_0.conda",
        sha256: "1e2d4fe6361205cc1e40282284fe616f504999368f5bed1a5791b670a63f451c",
        programs: &["bin/restic"],
    },
    Package {
        file: "valkey-server-9.1.0-h519b1b1_0.conda",
        sha256: "0246587170f378baf8f72175e680b049abe39cf5ce412b6f1635fa12f93a1806",
        programs: &["bin/valkey-server", "bin/valkey-cli"],
    },
    Package {
        file: "rclone-1.73.3-h519d9b9_0.conda",
        sha256: "62d4238a154f04d6c925a80912dc4c7622e7366c8395f6ed819466c99c778dd1",
        programs: &["bin/rclone"],
    },
];

/// Says that the running test is skipped, and gives `None`. With `CI=true` it fails the
/// test instead.
///
/// It also adds a line to the file that `LODESTATE_TEST_SKIPS` names, from which
/// `scripts/test` counts.
#[track_caller]
pub fn skip<T>(reason: impl Display) -> Option<T> {
    let in_ci = std::env::var("CI").is_ok_and(|value| value == "true" || value == "1");
    assert!(!in_ci, "this test cannot be skipped in CI: {reason}");
    let thread = std::thread::current();
    let reason = reason.to_string().replace('\n', " ");
    let line = format!(
        "{}: {}\n",
        thread.name().unwrap_or("unnamed"),
        reason.trim()
    );
    // Unlike `eprintln!`, this is not swallowed when the test passes.
    let _ = write!(std::io::stderr(), "SKIPPED {line}");
    if let Some(path) = std::env::var_os("LODESTATE_TEST_SKIPS") {
        // One write, so that the lines of concurrent tests do not mix.
        File::options()
            .create(true)
            .append(true)
            .open(path)
            .unwrap()
            .write_all(line.as_bytes())
            .unwrap();
    }
    None
}

/// The path of a pinned program, fetched on first use, such as `helm`, `kubectl`, `sops` or `traefik`.
#[track_caller]
pub fn tool(name: &str) -> PathBuf {
    fetch_tool(name).unwrap_or_else(|error| panic!("{error}"))
}

pub(crate) fn fetch_tool(name: &str) -> Result<PathBuf, String> {
    static INSTALLED: [OnceLock<Result<PathBuf, String>>; PACKAGES.len()] =
        [const { OnceLock::new() }; PACKAGES.len()];
    for (package, installed) in PACKAGES.iter().zip(&INSTALLED) {
        if let Some(path) = package
            .programs
            .iter()
            .find(|path| path.rsplit('/').next() == Some(name))
        {
            return installed
                .get_or_init(|| install(*package))
                .clone()
                .map(|dir| dir.join(path));
        }
    }
    panic!("no pinned package has a program called {name}")
}

pub(crate) fn install(package: Package) -> Result<PathBuf, String> {
    let installed = RUNTIME.block_on(package.install(&silent()));
    installed.map_err(|error| error.to_string())
}

/// The path of a program that `scripts/test` installs from the distribution, such as `knotd`.
#[track_caller]
pub fn program(name: &str) -> Option<PathBuf> {
    find_program(name).map_or_else(skip, Some)
}

pub(crate) fn find_program(name: &str) -> Result<PathBuf, String> {
    which::which(name)
        .or_else(|_| which::which_in(name, Some("/usr/sbin:/sbin"), "/"))
        .map_err(|_| format!("{name} is not installed; scripts/test installs it"))
}

/// A file of another project, given as `host/path`: from `LODESTATE_MIRROR`, or else
/// downloaded over HTTPS.
///
/// With a mirror, a folder can be named too.
#[track_caller]
pub fn third_party(location: &str) -> Option<PathBuf> {
    static FETCHED: Mutex<BTreeMap<String, Result<PathBuf, String>>> = Mutex::new(BTreeMap::new());
    if let Some(path) = in_folder("LODESTATE_MIRROR", location) {
        return Some(path);
    }
    let download = || {
        let download = RUNTIME.block_on(lodestate_download::download(
            &format!("https://{location}"),
            None,
            &silent(),
        ));
        download
            .map(|download| download.path)
            .map_err(|error| error.to_string())
    };
    let outcome = FETCHED
        .lock()
        .unwrap()
        .entry(location.to_owned())
        .or_insert_with(download)
        .clone();
    outcome.map_or_else(skip, Some)
}

/// The folder that `LODESTATE_TEST_CRDS` names, which holds `ciliumnetworkpolicies.yaml`.
#[track_caller]
pub fn crds() -> Option<PathBuf> {
    match in_folder("LODESTATE_TEST_CRDS", "ciliumnetworkpolicies.yaml") {
        Some(file) => file.parent().map(PathBuf::from),
        None => skip("LODESTATE_TEST_CRDS does not name a folder with ciliumnetworkpolicies.yaml"),
    }
}

fn in_folder(variable: &str, path: &str) -> Option<PathBuf> {
    PathBuf::from(std::env::var_os(variable)?)
        .join(path)
        .canonicalize()
        .ok()
}

pub(crate) fn silent() -> Progress {
    Arc::new(|_, _, _| ())
}
