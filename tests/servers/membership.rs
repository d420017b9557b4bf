//! Nodes that come, go, reboot and are lost.

use lodestate_testkit::{Server, eventually};
use serde_json::{Value, json};

use crate::scene::{Scene, assert_bare, assert_serves};

fn nodes(master: &Server) -> String {
    master.kubectl("get nodes -o jsonpath='{.items[*].metadata.name}'")
}

fn etcd_members(master: &Server) -> String {
    let keys = "/etc/kubernetes/pki/etcd";
    master.kubectl(&format!(
        "--namespace kube-system exec etcd-{} -- etcdctl --cacert {keys}/ca.crt --cert {keys}/server.crt \
         --key {keys}/server.key member list | cut -d, -f3 | sort | xargs",
        master.name
    ))
}

fn taints(master: &Server) -> String {
    master.kubectl(&format!(
        "get node {} -o jsonpath='{{.spec.taints[*].key}}'",
        master.name
    ))
}

#[test]
fn workers_are_added_rebooted_and_removed_with_their_data_guarded() {
    let Some(scene) = Scene::new(3) else { return };
    let [one, two, three] = &scene.servers[..] else {
        unreachable!()
    };
    scene.set("cluster.inputs.workers", json!([]));
    scene.add_web("web", None);
    scene.expose("web");
    scene.apply();
    assert_serves(one, "web");

    scene.set("cluster.inputs.workers", json!(["two", "three"]));
    scene.add_web("store", Some("srv2"));
    scene.set("store.args.storage", json!({"/data": "1Gi"}));
    scene.apply();
    assert_eq!(nodes(one), "srv1 srv2 srv3");
    assert_eq!(taints(one), "node-role.kubernetes.io/control-plane");
    assert_serves(three, "web");
    scene
        .in_pod("store", "echo precious >/data/file; sync")
        .ok();

    for server in [one, two] {
        server.power_off();
        server.boot();
    }
    assert_serves(two, "web");
    eventually("the pod with its data", || {
        scene.in_pod("store", "cat /data/file").stdout == "precious\n"
    });
    eventually("a healthy project", || {
        scene.run(&["status"]).exit_code == Some(0)
    });
    assert_eq!(
        two.read("cat /proc/swaps /proc/sys/net/ipv4/ip_forward"),
        "Filename\n1"
    );
    scene.project.assert_no_changes();

    scene.set("cluster.inputs.workers", json!(["three"]));
    scene.set("two", Value::Null);
    (scene.run(&["apply", "--yes"]).fails())
        .says("PersistentVolumeClaim store/store-data")
        .says("--delete-data=cluster");

    // A file system that is busy, where the kubelet mounts volumes.
    let busy = "/var/lib/kubelet/plugins/busy";
    two.read(&format!(
        "mkdir {busy} /srv/share; echo shared >/srv/share/file; mount --bind /srv/share {busy}
         systemd-run --unit holder --working-directory {busy} sleep infinity"
    ));
    scene.set("store.args.spec.template.spec.nodeSelector", Value::Null);
    let removal = ["apply", "--yes", "--delete-data=cluster"];
    scene
        .run(&removal)
        .fails()
        .says("cannot be unmounted")
        .says(busy);
    two.read("systemctl stop holder");
    scene.run(&removal).ok();
    scene.project.assert_no_changes();
    assert_eq!(two.read("cat /srv/share/file"), "shared");
    assert_eq!(nodes(one), "srv1 srv3");
    assert_bare(two);

    three.install();
    scene
        .run(&["apply", "--yes", "--repin", "--delete-data=cluster"])
        .ok();
    scene.project.assert_no_changes();
    assert_serves(three, "web");
}

#[test]
fn masters_are_added_later_and_any_of_them_can_go() {
    let Some(scene) = Scene::new(3) else { return };
    let [one, two, three] = &scene.servers[..] else {
        unreachable!()
    };
    scene.add_web("web", Some("srv2"));
    scene.expose("web");
    scene.apply();

    // The worker becomes one of them.
    scene.set(
        "cluster.inputs",
        json!({"masters": ["one", "two", "three"]}),
    );
    scene.apply();
    assert_eq!(etcd_members(one), "srv1 srv2 srv3");
    assert_eq!(taints(one), "");
    assert_serves(three, "web");
    scene.set("cluster.inputs.masters", json!(["three", "one", "two"]));
    scene.apply().never_says("Node");
    scene.set("cluster.inputs.masters", json!(["one", "two", "three"]));

    one.power_off();
    scene
        .plan()
        .fails()
        .says("the server `one`")
        .says("take it out of `masters`");
    scene.run(&["status"]).fails().says("the server `one`");
    scene.set("cluster.inputs.masters", json!(["two", "three"]));
    eventually("the Node to be missed", || {
        scene.plan().exit_code == Some(0)
    });
    scene.apply().says("delete Node srv1");
    assert_eq!(etcd_members(two), "srv2 srv3");

    scene.set("cluster.inputs.masters", json!(["two"]));
    scene.apply();
    assert_eq!(etcd_members(two), "srv2");
    assert_eq!(nodes(two), "srv2");
    assert_bare(three);
    assert_serves(two, "web");

    two.install();
    for flags in [&["--repin"][..], &["--repin", "--delete-data"]] {
        scene
            .run(&[&["apply", "--yes"], flags].concat())
            .fails()
            .says("--replace");
    }
    assert_bare(two);
    scene
        .run(&["apply", "--yes", "--repin", "--replace=cluster"])
        .ok();
    assert_serves(two, "web");
}
