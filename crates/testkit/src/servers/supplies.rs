//! The programs and images that a cluster with no internet is made from.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex};

use lodestate_download::Package;
use lodestate_sandbox::internal::{ETCD, KUBERNETES_SERVER};
use serde_json::{Value, json};

use crate::image::{self, BUSYBOX};
use crate::needs::{KUBERNETES_CLIENT, KUBERNETES_NODE, fetch_tool, find_program, install, skip};
use crate::scratch::scratch;

/// A version of Kubernetes that [`supplies`] has.
pub const NEWER: &str = "1.34.3";
/// The minor version before it.
pub const OLDER: &str = "1.33.4";

const SERVER: &[&str] = &[
    "bin/kube-apiserver",
    "bin/kube-controller-manager",
    "bin/kube-scheduler",
];
const NEWER_PACKAGES: [Package; 3] = [
    Package {
        programs: SERVER,
        ..KUBERNETES_SERVER
    },
    KUBERNETES_NODE,
    KUBERNETES_CLIENT,
];
const OLDER_PACKAGES: [Package; 3] = [
    Package {
        file: "kubernetes-server-1.33.4-hc050d84_0.conda",
        sha256: "a961963d4f91b4763933e3ca79fe67572a9a3a3826b1dfea4e159d0aca2f4cb9",
        programs: SERVER,
    },
    Package {
        file: "kubernetes-node-1.33.4-hc050d84_0.conda",
        sha256: "9b18045f00f969cfd1691a7744bdd536e531c80b01178b73fadfc3fc181cb8aa",
        ..KUBERNETES_NODE
    },
    Package {
        file: "kubernetes-client-1.33.4-hc050d84_0.conda",
        sha256: "70e226ee1a834aa3d9d7010cdeebc5f51f52b0c370fb34e62a8ff1c8b4af32a1",
        ..KUBERNETES_CLIENT
    },
];

/// An upgrade runs the pause image with `-v`, and waits for its end.
const PAUSE: &str = r#"trap exit TERM; [ "$1" = -v ] || { sleep 999999 & wait; }"#;
/// This CoreDNS is older than the `disable` in kubeadm's Corefile, and cannot `reload` its input.
const COREDNS: &str = "exec coredns -conf stdin <<END\n$(grep -v -e disable -e reload \"$2\")\nEND";

static DIR: LazyLock<PathBuf> = LazyLock::new(|| scratch("supplies"));

/// A folder with the programs and the image archives of `version`. Its sibling `common` has those
/// of no one version.
#[track_caller]
pub fn supplies(version: &str) -> Option<PathBuf> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let packages = match version {
        NEWER => NEWER_PACKAGES,
        OLDER => OLDER_PACKAGES,
        _ => panic!("no pinned packages have the version {version}"),
    };
    let made = make("common", common)
        .and_then(|_| make(version, |dir| versioned(dir, version, &packages)));
    made.map_or_else(skip, Some)
}

/// The args of a `k8s.kubeadm-cluster.v1` that is made from the [`supplies`], on test servers.
pub fn offline_args() -> Value {
    let dir = DIR.display();
    // This etcd is older than `/livez` and `/readyz`.
    let probe = json!({"httpGet": {"path": "/health"}});
    let etcd = json!({"name": "etcd", "livenessProbe": probe, "readinessProbe": probe, "startupProbe": probe});
    json!({
        "networkPlugin": "bridge",
        "programs": {"kubernetes": format!("{dir}/{{version}}"), "cni": format!("{dir}/common")},
        "images": {
            "repository": "lab.test",
            "archives": [format!("{dir}/{{version}}/*.tar"), format!("{dir}/common/*.tar")],
        },
        "containerd": {"plugins": {"io.containerd.grpc.v1.cri": {"restrict_oom_score_adj": true}}},
        "kubeadm": {
            "clusterConfiguration": {"etcd": {"local": {"imageTag": "3.4.16"}}, "dns": {"imageTag": "v1.8.4"}},
            // The disk is the host's, however full that is.
            "kubeletConfiguration": {
                "imageGCHighThresholdPercent": 100,
                "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
            },
            "kubeProxyConfiguration": {"mode": "nftables", "conntrack": {"maxPerCore": 0}},
            "patches": {"etcd": {"spec": {"containers": [etcd]}}},
            "ignorePreflightErrors": ["CoreDNSUnsupportedPlugins"],
        },
    })
}

fn make(name: &str, fill: impl Fn(&Path) -> Result<(), String>) -> Result<PathBuf, String> {
    let dir = DIR.join(name);
    if !dir.exists() {
        let partial = scratch("partial");
        fill(&partial)?;
        fs::rename(partial, &dir).unwrap();
    }
    Ok(dir)
}

fn common(dir: &Path) -> Result<(), String> {
    for name in ["bridge", "host-local", "loopback", "portmap"] {
        symlink(fetch_tool(name)?, dir.join(name)).unwrap();
    }
    let etcd = install(Package {
        programs: &["bin/etcd", "bin/etcdctl"],
        ..ETCD
    })?;
    let etcd = ["bin/etcd", "bin/etcdctl"].map(|it| etcd.join(it));
    let script = |text| json!({"Entrypoint": ["/bin/sh", "-c", text, "sh"]});
    for (name, config, programs) in [
        ("lab.test/etcd:3.4.16", json!({}), &etcd[..]),
        (
            "lab.test/coredns:v1.8.4",
            script(COREDNS),
            &[fetch_tool("coredns")?],
        ),
        ("lab.test/pause:3.10", script(PAUSE), &[]),
        ("lab.test/pause:3.10.1", script(PAUSE), &[]),
        (BUSYBOX, json!({"Cmd": ["/bin/sh"]}), &[]),
    ] {
        archive(dir, name, config, programs);
    }
    Ok(())
}

fn versioned(dir: &Path, version: &str, packages: &[Package]) -> Result<(), String> {
    for package in packages {
        let unpacked = install(*package)?;
        for path in package.programs {
            let (name, program) = (path.trim_start_matches("bin/"), unpacked.join(path));
            let programs = match name {
                "kube-proxy" => vec![program, find_program("nft")?],
                _ if name.starts_with("kube-") => vec![program],
                _ => {
                    symlink(program, dir.join(name)).unwrap();
                    continue;
                }
            };
            archive(
                dir,
                &format!("lab.test/{name}:v{version}"),
                json!({}),
                &programs,
            );
        }
    }
    Ok(())
}

fn archive(dir: &Path, name: &str, config: Value, programs: &[PathBuf]) {
    let file = format!("{}.tar", name.replace(['/', ':'], "_"));
    image::archive(&dir.join(file), name, config, programs);
}
