//! A real node: containerd, the kubelet, kube-proxy and CoreDNS, beside a control plane
//! with a scheduler.

mod isolation;

use std::collections::HashSet;
use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use lodestate_sandbox::internal::{Launch, Process};
use serde_json::{Value, json};

use self::isolation::Isolation;
pub(crate) use self::isolation::KUBELET_PARAMETERS;
use crate::cluster::Cluster;
use crate::image::{self, BUSYBOX, PAUSE, TRAEFIK};
use crate::needs::{fetch_tool, find_program, tool};
use crate::objects::items;
use crate::scratch::scratch;
use crate::wait::{eventually, http_get};

pub(crate) struct Node {
    address: Ipv4Addr,
    socket: PathBuf,
    /// The names of the images that tests have asked for.
    images: Mutex<HashSet<String>>,
}

impl Cluster {
    /// The address at which the host reaches node ports. Pod addresses are reachable too.
    #[track_caller]
    pub fn node_ip(&self) -> Ipv4Addr {
        self.node().address
    }

    /// Puts [`TRAEFIK`] on the node, once.
    #[track_caller]
    pub fn load_traefik(&self) {
        let config = json!({"Entrypoint": ["/bin/traefik"]});
        self.node().load(TRAEFIK, config, &[tool("traefik")]);
    }

    /// Puts [`BUSYBOX`] on the node under another `name`, once.
    #[track_caller]
    pub fn load_busybox_as(&self, name: &str) {
        self.node().load(name, json!({"Cmd": ["/bin/sh"]}), &[]);
    }

    /// Puts an image of busybox and these `programs` on the node, once.
    #[track_caller]
    pub(crate) fn load(&self, name: &str, programs: &[PathBuf]) {
        self.node()
            .load(name, json!({"Cmd": ["/bin/sh"]}), programs);
    }

    #[track_caller]
    fn node(&self) -> &Node {
        self.shared
            .node
            .as_ref()
            .expect("this cluster has no node; use `node()`")
    }
}

impl Node {
    fn load(&self, name: &str, config: Value, programs: &[PathBuf]) {
        let mut images = self.images.lock().unwrap();
        if images.insert(name.to_owned()) {
            image::import(&self.socket, name, config, programs);
        }
    }

    /// An error is a reason to skip.
    pub(crate) fn start() -> Result<Cluster, String> {
        if !rustix::process::geteuid().is_root() {
            return Err("a node needs root".into());
        }
        for name in [
            "ctr", "runc", "busybox", "nft", "iptables", "ip", "nsenter", "unshare",
        ] {
            find_program(name)?;
        }
        let containerd = find_program("containerd")?;
        for name in ["kubelet", "kube-scheduler", "bridge", "coredns"] {
            fetch_tool(name)?;
        }

        let dir = scratch("node");
        let Isolation {
            address,
            pod_network,
            wrapper,
        } = Isolation::create(&dir)?;
        configure(&dir, address, &pod_network);
        let socket = dir.join("containerd.sock");
        let launch = Launch {
            dir,
            context: "test".into(),
            address,
            wrapper,
        };
        let mut processes = vec![launch.run(&containerd, "--config=containerd.toml").unwrap()];
        let node = Self {
            address,
            socket: socket.clone(),
            images: Mutex::default(),
        };
        let cluster = Cluster::start(&launch, Some(node))?;

        wait_while_running(&processes, "containerd", || socket.exists());
        let pause = json!({"Entrypoint": ["/bin/sh", "-c", "trap exit TERM; sleep 999999 & wait"]});
        image::import(&socket, PAUSE, pause, &[]);
        image::import(&socket, BUSYBOX, json!({"Cmd": ["/bin/sh"]}), &[]);

        let as_node = "--kubeconfig=kubeconfig --hostname-override=node";
        let kubelet = format!("{as_node} --config=kubelet.json --cert-dir=pki --node-ip={address}");
        let proxy = format!(
            "{as_node} --proxy-mode=nftables --cluster-cidr={pod_network} --conntrack-max-per-core=0"
        );
        let start = |name, flags| launch.run(&tool(name), flags).unwrap();
        processes.push(start("kubelet", &kubelet));
        processes.push(start(
            "kube-scheduler",
            "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0",
        ));
        processes.push(start("coredns", "-conf=Corefile"));
        wait_while_running(&processes, "the node", || is_schedulable(&cluster));
        // Started before its node exists, kube-proxy backs off for seconds.
        processes.push(start("kube-proxy", &proxy));
        let proxy_health = format!("http://{address}:10256/healthz");
        wait_while_running(&processes, "kube-proxy", || {
            http_get(&proxy_health).is_some()
        });
        Ok(cluster)
    }
}

fn is_schedulable(cluster: &Cluster) -> bool {
    cluster.get("v1", "Node", "", "node").is_some_and(|node| {
        items(&node["spec"]["taints"]).next().is_none()
            && items(&node["status"]["conditions"])
                .any(|it| it["type"] == "Ready" && it["status"] == "True")
    })
}

fn wait_while_running(processes: &[Process], what: &str, mut ready: impl FnMut() -> bool) {
    eventually(what, || {
        for process in processes {
            assert!(
                process.id().is_some(),
                "{} ends:\n{}",
                process.log().display(),
                process.tail()
            );
        }
        ready()
    });
}

fn configure(dir: &Path, address: Ipv4Addr, pod_network: &str) {
    let network = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [{
        "type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
        "ipam": {"type": "host-local", "subnet": pod_network},
    }]});
    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{}/containerd.sock", dir.display()),
        // The kubelet asks for no credentials. A rule in the node's firewall keeps the
        // host away from it.
        "address": address,
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "failSwapOn": false,
        "resolvConf": "",
        "clusterDNS": [address],
        "clusterDomain": "cluster.local",
        "maxPods": 250,
        "nodeStatusUpdateFrequency": "2s",
        "podLogsDir": dir.join("pod-logs"),
        // Images cannot be pulled again, and the host's disk is not the node's to judge.
        "imageGCHighThresholdPercent": 100,
        "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
    });
    let plugins = tool("bridge").with_file_name("");
    let at = dir.display();
    let plugins = plugins.display();
    let containerd = format!(
        r#"version = 2
        root = "{at}/containerd/root"
        state = "{at}/containerd/state"
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [grpc]
        address = "{at}/containerd.sock"
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{PAUSE}"
        restrict_oom_score_adj = true
        disable_hugetlb_controller = true
        netns_mounts_under_state_dir = true
        [plugins."io.containerd.grpc.v1.cri".cni]
        bin_dir = "{plugins}"
        conf_dir = "{at}/cni"
        "#
    );
    let dns = format!(
        "cluster.local {{\nbind {address}\nkubernetes {{\nkubeconfig kubeconfig test\n}}\n}}\n"
    );
    fs::create_dir(dir.join("cni")).unwrap();
    fs::write(dir.join("cni/pods.conflist"), network.to_string()).unwrap();
    fs::write(dir.join("kubelet.json"), kubelet.to_string()).unwrap();
    fs::write(dir.join("containerd.toml"), containerd).unwrap();
    fs::write(dir.join("Corefile"), dns).unwrap();
}
