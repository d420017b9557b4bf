//! What stops a run before any server is changed.

use serde_json::{Value, json};

use crate::scene::{Scene, assert_bare};

#[track_caller]
fn assert_refused(scene: &Scene, words: &[&str]) {
    for args in [&["plan"][..], &["apply", "--yes"]] {
        let output = scene.run(args).fails();
        words.iter().for_each(|it| drop(output.says(it)));
    }
    assert_bare(&scene.servers[0]);
    scene.servers[0].sh("command -v containerd").fails();
}

#[test]
fn a_server_that_is_unfit_stops_the_run() {
    let Some(scene) = Scene::new(2) else { return };
    let two = &scene.servers[1];
    two.read("mkdir /etc/kubernetes; touch /etc/kubernetes/kubelet.conf");
    assert_refused(
        &scene,
        &[
            "the server `two`",
            "part of another cluster",
            "kubeadm reset",
        ],
    );
    scene.run(&["destroy", "--yes", "--delete-data"]).fails();
    two.read("rm /etc/kubernetes/kubelet.conf");

    two.read("mkdir -p /etc/lodestate/marks; printf other/cluster >/etc/lodestate/marks/owner");
    assert_refused(&scene, &["part of another cluster, `other/cluster`"]);
    two.read("rm -r /etc/lodestate");

    two.read("cp /etc/os-release /tmp; printf 'ID=fedora\nPRETTY_NAME=Fedora\n' >/etc/os-release");
    assert_refused(&scene, &["the server `two`", "Fedora", "Debian and Ubuntu"]);
    two.read("printf 'ID=ubuntu\nID_LIKE=debian\n' >/etc/os-release");
    scene.plan().ok();

    two.read("hostname srv1");
    assert_refused(&scene, &["it is named srv1", "`hostname`"]);
    scene.set("two.args.hostname", json!("second"));
    scene.plan().ok().says("create Node second");

    two.read("systemctl stop ssh");
    assert_refused(&scene, &["the server `two`", "Connection refused"]);
}

#[test]
fn settings_that_cannot_work_stop_the_run() {
    let Some(scene) = Scene::new(2) else { return };
    let yaml = scene.project.read("lodestate.yaml");
    for (path, value, words) in [
        (
            "two.args.address",
            json!("192.168.77.99"),
            "one of its own IPv4 addresses",
        ),
        (
            "cluster.args.podSubnet",
            json!("10.231.0.0/16"),
            "inside the `podSubnet`",
        ),
        ("cluster.args.version", json!("1.30.0"), "1.31"),
        (
            "cluster.args.programs.kubernetes",
            json!("nowhere"),
            "there is no file",
        ),
        (
            "cluster.args.images.archives",
            json!(["none/*.tar"]),
            "there is no file",
        ),
        ("cluster.inputs.masters", json!([]), "masters"),
        ("cluster.inputs.workers", json!(["one"]), "`one`"),
        (
            "one.args.ssh.identityFile",
            json!("lost"),
            "ssh.identityFile",
        ),
    ] {
        scene.set(path, value);
        assert_refused(&scene, &[words]);
        scene.project.set_yaml(&yaml);
    }
}

#[test]
fn a_policy_that_nothing_would_enforce_has_to_be_accepted() {
    let Some(scene) = Scene::new(1) else { return };
    let policy = json!({
        "apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy",
        "metadata": {"name": "closed", "namespace": "default"}, "spec": {"podSelector": {}},
    });
    scene.set(
        "policy",
        json!({"type": "k8s.manifests.v1", "args": {"objects": [policy]}}),
    );
    assert_refused(
        &scene,
        &["NetworkPolicy default/closed", "acceptUnenforcedPolicies"],
    );
    scene.set("cluster.args.acceptUnenforcedPolicies", json!(true));
    scene.plan().ok();
    scene.set("cluster.args.acceptUnenforcedPolicies", Value::Null);
    scene.set("cluster.args.networkPlugin", Value::Null);
    scene.plan().ok().says("flannel");
}

#[test]
fn a_plan_downloads_nothing_and_a_failed_download_changes_nothing() {
    let Some(scene) = Scene::new(1) else { return };
    let site = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    site.set_nonblocking(true).unwrap();
    let url = format!("http://{}/v{{version}}", site.local_addr().unwrap());
    scene.set("cluster.args.programs.kubernetes", json!(url));
    scene.plan().ok();
    assert!(site.accept().is_err());
    drop(site);
    scene
        .run(&["apply", "--yes"])
        .fails()
        .says("/v1.34.3/kubeadm");
    assert_bare(&scene.servers[0]);
}
