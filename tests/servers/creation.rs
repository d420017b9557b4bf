//! From bare servers to a workload that answers, and back.

use std::process::Command;

use lodestate_testkit::{NEWER, run, supplies};
use serde_json::json;

use crate::scene::{Scene, assert_bare, assert_serves};

/// Has the programs come from their usual URLs, by way of a mirror that is laid out as those sites are.
fn publish_programs(scene: &Scene) {
    const LAY_OUT: &str = r#"
        kubernetes=mirror/dl.k8s.io/release/v$2/bin/linux/amd64
        cni=mirror/github.com/containernetworking/plugins/releases/download/v1.7.1
        mkdir -p $kubernetes $cni
        for name in kubeadm kubectl kubelet; do
          cp "$1/$name" $kubernetes
          printf %.64s "$(sha256sum <"$1/$name")" >$kubernetes/$name.sha256
        done
        cd $cni
        archive=cni-plugins-linux-amd64-v1.7.1.tgz
        tar -chzf $archive -C "$1/../common" ./bridge ./host-local ./loopback ./portmap
        sha256sum $archive >$archive.sha256"#;
    let root = scene.project.root();
    let mut command = Command::new("sh");
    command.args(["-ec", LAY_OUT, "sh"]).current_dir(root);
    run(command.arg(supplies(NEWER).unwrap()).arg(NEWER)).ok();
    scene
        .project
        .set_env("LODESTATE_MIRROR", root.join("mirror"));
    scene.project.set_env("LODESTATE_CACHE", root.join("cache"));
    scene.set("cluster.args.programs", json!(null));
}

#[test]
fn one_apply_takes_two_bare_servers_to_workloads_that_answer_across_nodes() {
    let Some(scene) = Scene::new(2) else { return };
    let [one, two] = &scene.servers[..] else {
        unreachable!()
    };
    publish_programs(&scene);
    // The default route is on the other network.
    scene.set("one.args.address", json!(one.private_address));
    scene.set("two.args.address", json!(two.private_address));
    scene.set("two.args.ssh.user", json!("root"));
    scene.set("cluster.args.scheduleOnMastersPolicy", json!("always"));
    scene.add_web("front", Some("srv1"));
    scene.add_web("back", Some("srv2"));
    scene.expose("front");
    scene.set("back.args.storage", json!({"/data": "1Gi"}));
    // It needs what only comes with the cluster.
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "own", "namespace": "kube-system"}});
    scene.set(
        "extra",
        json!({"type": "k8s.manifests.v1", "args": {"objects": [account]}}),
    );

    let disks = || {
        scene.servers.iter().map(|it| {
            it.read("find /etc /usr /opt /var/lib/dpkg -type f -printf '%p %T@\n' | sha256sum")
        })
    };
    let before = Vec::from_iter(disks());
    (scene.plan().ok())
        .says("create Node srv1")
        .says("create Node srv2")
        .says("create Deployment front/front")
        .says("create PersistentVolumeClaim back/back-data");
    assert_eq!(Vec::from_iter(disks()), before);
    assert!(!scene.project.dir().join("lodestate.lock").exists());

    let applied = scene.run(&["apply", "--yes", "--debug"]).ok();
    applied.says("back: ready");
    applied.says(&format!("http://{}:30080", two.address));
    scene.apply().says("No changes");
    let pins = scene.project.read("lodestate.lock");
    assert!(pins.contains(&two.read("sha256sum /usr/local/bin/kubelet | cut -c-64")));
    assert_serves(one, "front");
    assert_serves(two, "front");
    for (from, to) in [("front", "back"), ("back", "front")] {
        let namespace = format!("--namespace {to}");
        let port = one.kubectl(&format!(
            "{namespace} get service {to} -o jsonpath='{{.spec.ports[0].port}}'"
        ));
        let url = format!("http://{to}.{to}.svc.cluster.local:{port}");
        let script = format!(
            "for _ in $(seq 60); do timeout 3 wget -qO- {url} && exit; sleep 1; done; exit 1"
        );
        assert_eq!(scene.in_pod(from, &script).ok().stdout, to);
    }

    // The kubelet, etcd and the pods' routes all use the declared addresses.
    let status = scene.run(&["status", "--json"]).ok().json();
    let nodes = status["nodes"].as_array().unwrap().iter();
    let nodes = nodes.map(|it| json!([it["name"], it["health"], it["address"]]));
    let expected = [one, two].map(|it| json!([it.name, "healthy", it.private_address]));
    assert_eq!(Vec::from_iter(nodes), expected);
    one.sh("cat /etc/kubernetes/manifests/etcd.yaml")
        .never_says(&one.address.to_string());
    one.sh("ip route show proto 149")
        .says(&format!("via {} dev eth1", two.private_address));

    // sudo logs every command line that it is given.
    // The token has been revoked, by its id. It was that, a dot and its secret.
    let (_, revoked) = applied.stderr.split_once("/bootstrap-token-").unwrap();
    let token = format!("{}.", &revoked[..6]);
    let key =
        one.read("sed -n 's/.*client-key-data: //p' /etc/kubernetes/admin.conf | cut -c100-140");
    for secret in [token, key] {
        applied.never_says(&secret);
        for server in [one, two] {
            server
                .sh("journalctl --no-pager; cat /var/log/lodestate.log")
                .says("sshd")
                .never_says(&secret);
        }
    }

    let shell = scene.run(&[
        "terminal",
        "two",
        "--",
        "printf",
        "%s,",
        "$(hostname)",
        "a b",
    ]);
    assert_eq!(shell.ok().stdout, "$(hostname),a b,");
    scene.run(&["history"]).ok().says("succeeded");

    scene.in_pod("back", "echo precious >/data/file").ok();
    let data = "cat /var/lib/lodestate/volumes/*/file";
    (scene.run(&["destroy", "--yes"]).ok())
        .says("PersistentVolumeClaim back/back-data is kept")
        .says("--delete-data");
    assert_eq!(two.read(data), "precious");
    assert_eq!(one.kubectl("get nodes -o name"), "node/srv1\nnode/srv2");

    scene.run(&["destroy", "--yes", "--delete-data"]).ok();
    two.sh(data).fails();
    assert_bare(one);
    assert_bare(two);
    scene.run(&["destroy", "--yes"]).ok();
    scene.plan().ok().says("create Node srv1");
}

#[test]
fn a_rehearsal_contacts_no_server() {
    let Some(scene) = Scene::new(1) else { return };
    scene.add_web("web", None);
    let connections = || scene.servers[0].read("awk '/^Tcp: [0-9]/ {print $7}' /proc/net/snmp");
    assert_eq!(connections(), "0");
    scene
        .run(&["apply", "--yes", "--sandbox"])
        .ok()
        .says("create Deployment web/web");
    scene
        .run(&["plan", "--sandbox", "--detailed-exitcode"])
        .ok();
    scene.run(&["status", "--sandbox"]).says("web");
    scene.run(&["terminal", "--sandbox", "one"]).fails();
    scene.run(&["destroy", "--yes", "--sandbox"]).ok();
    assert_eq!(connections(), "0");
    scene.plan().ok();
    assert_eq!(connections(), "1", "a run shares one connection");
}
