//! Servers, and a project that makes a cluster of them.

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use lodestate_testkit::{
    NEWER, Output, Project, Running, Server, Servers, eventually, http_get, offline_args, supplies,
};
use serde_json::{Value, json};

/// The instances of the servers, in their order.
const NAMES: [&str; 4] = ["one", "two", "three", "four"];
/// For a run that makes or upgrades a cluster.
const PATIENCE: Duration = Duration::from_secs(1200);

pub(crate) struct Scene {
    pub(crate) project: Project,
    pub(crate) servers: Servers,
    _turn: MutexGuard<'static, ()>,
}

impl Scene {
    /// The first of `count` servers is the master, and the second, if any, a worker.
    pub(crate) fn new(count: u8) -> Option<Self> {
        // A second control plane on the same cores would miss kubeadm's deadlines.
        static TURN: Mutex<()> = Mutex::new(());
        let turn = TURN.lock().unwrap_or_else(|it| it.into_inner());
        let servers = lodestate_testkit::servers(count)?;
        supplies(NEWER)?;
        let project = Project::new(env!("CARGO_BIN_EXE_lodestate"), None, "");
        // ssh finds the user's own files whatever HOME says.
        let config = format!(
            "UserKnownHostsFile {}/known_hosts\nGlobalKnownHostsFile /dev/null\nIdentitiesOnly yes\n",
            project.dir().display()
        );
        project.write("ssh_config", &config);
        let mut cluster = offline_args();
        cluster["version"] = NEWER.into();
        cluster["podSubnet"] = "10.233.0.0/16".into();
        cluster["serviceSubnet"] = "10.234.0.0/16".into();
        let inputs = json!({"masters": ["one"], "workers": NAMES[1..servers.len().min(2)]});
        let mut file = json!({
            "name": "metal",
            "defaults": {"k8sCluster": "cluster"},
            "instances": {"cluster": {"type": "k8s.kubeadm-cluster.v1", "inputs": inputs, "args": cluster}},
        });
        for (name, server) in NAMES.iter().zip(servers.iter()) {
            let ssh =
                json!({"user": "admin", "identityFile": servers.key(), "configFile": "ssh_config"});
            let args = json!({"endpoint": server.address, "ssh": ssh});
            file["instances"][name] = json!({"type": "common.existing-server.v1", "args": args});
        }
        project.set_yaml(&format!("{file:#}"));
        Some(Self {
            project,
            servers,
            _turn: turn,
        })
    }

    /// Sets what is at a `path` below `instances`, such as `one.args.hostname`. Null removes it.
    pub(crate) fn set(&self, path: &str, value: Value) {
        let mut file: Value = serde_json::from_str(&self.project.read("lodestate.yaml")).unwrap();
        let mut names = Vec::from_iter(path.split('.'));
        let last = names.pop().unwrap();
        let parent = names
            .iter()
            .fold(&mut file["instances"], |it, name| &mut it[name]);
        match value {
            Value::Null => drop(parent.as_object_mut().unwrap().shift_remove(last)),
            value => parent[last] = value,
        }
        self.project.set_yaml(&format!("{file:#}"));
    }

    /// Adds a web server `name`, which has its name at `/index.html`, on the node `node` if one is given.
    pub(crate) fn add_web(&self, name: &str, node: Option<&str>) {
        let mut pod = json!({"terminationGracePeriodSeconds": 1});
        if let Some(node) = node {
            pod["nodeSelector"] = json!({"kubernetes.io/hostname": node});
        }
        let args = json!({
            "files": {"/www/index.html": name},
            "container": {"image": lodestate_testkit::BUSYBOX, "command": ["httpd", "-f", "-p", "8080", "-h", "/www"], "port": 8080},
            "spec": {"template": {"spec": pod}},
        });
        self.set(name, json!({"type": "k8s.apps.workload.v1", "args": args}));
    }

    /// Offers the web server `name` at the node port 30080.
    pub(crate) fn expose(&self, name: &str) {
        let port = json!({"port": 80, "targetPort": 8080, "nodePort": 30080});
        self.set(
            &format!("{name}.args.service"),
            json!({"external": true, "port": port}),
        );
    }

    #[track_caller]
    pub(crate) fn run(&self, args: &[&str]) -> Output {
        finish(self.project.spawn(args))
    }

    #[track_caller]
    pub(crate) fn plan(&self) -> Output {
        self.run(&["plan"])
    }

    /// Asserts that it succeeds, and that the next plan is empty.
    #[track_caller]
    pub(crate) fn apply(&self) -> Output {
        let output = self.run(&["apply", "--yes"]).ok();
        self.project.assert_no_changes();
        output
    }

    /// What `script` prints in a pod of `instance`.
    #[track_caller]
    pub(crate) fn in_pod(&self, instance: &str, script: &str) -> Output {
        self.run(&["terminal", instance, "--", "sh", "-c", script])
    }
}

#[track_caller]
pub(crate) fn finish(running: Running) -> Output {
    running.wait_up_to(PATIENCE)
}

/// Waits until the web server `name` answers at the node port of `server`.
#[track_caller]
pub(crate) fn assert_serves(server: &Server, name: &str) {
    let url = format!("http://{}:30080/", server.address);
    eventually(&format!("{name} at {url}"), || {
        http_get(&url).as_deref() == Some(name)
    });
}

/// Asserts that it has no trace of a cluster, and that no pod runs.
#[track_caller]
pub(crate) fn assert_bare(server: &Server) {
    let traces = server.read(
        "ls -d /etc/lodestate /etc/kubernetes/{*.conf,manifests/*,pki/*} /var/lib/etcd/* /usr/local/bin/kube* \
           /sys/class/net/cni0 2>/dev/null || true
         pgrep -l 'kube|etcd|containerd-shim' || true
         ip route show proto 149
         grep lodestate /etc/hosts || true",
    );
    assert_eq!(traces, "", "on {}", server.name);
}
