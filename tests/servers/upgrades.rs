//! From one minor version to the next, and from one setting to another.

use lodestate_testkit::{NEWER, OLDER, eventually, supplies};
use serde_json::json;

use crate::scene::{Scene, assert_bare, assert_serves};

#[test]
fn an_upgrade_that_is_killed_and_then_blocked_by_a_budget_is_finished_later() {
    let Some(scene) = Scene::new(2) else { return };
    let Some(_) = supplies(OLDER) else { return };
    let [one, two] = &scene.servers[..] else {
        unreachable!()
    };
    scene.set("cluster.args.version", json!(OLDER));
    scene.add_web("web", None);
    scene.expose("web");
    scene.apply();

    for (version, words) in [
        ("1.35.0", "cannot skip to 1.35.0"),
        ("1.32.9", "cannot go back to 1.32.9"),
    ] {
        scene.set("cluster.args.version", json!(version));
        scene.plan().fails().says(words);
    }
    scene.set("cluster.args.version", json!(NEWER));
    let plan = scene.plan().ok().stdout;
    assert!(plan.find("control plane on srv1").unwrap() < plan.find("kubelet on srv1").unwrap());

    let running = scene.project.spawn(&["apply", "--yes"]);
    let manifest = format!("grep -q v{NEWER} /etc/kubernetes/manifests/kube-apiserver.yaml");
    eventually("the new API server", || {
        one.sh(&manifest).exit_code == Some(0)
    });
    running.kill();
    let kubelets =
        || one.kubectl("get nodes -o jsonpath='{.items[*].status.nodeInfo.kubeletVersion}'");

    let budget = "kubectl --namespace web create poddisruptionbudget whole --min-available 1 --selector '!none'";
    eventually("the API server", || one.sh(budget).exit_code == Some(0));
    scene.set("cluster.timeout", json!("40s"));
    scene
        .run(&["apply", "--yes"])
        .fails()
        .says("PodDisruptionBudget web/whole");
    assert_eq!(kubelets(), format!("v{NEWER} v{OLDER}"));
    assert_eq!(
        one.kubectl("get nodes -o jsonpath='{.items[*].spec.unschedulable}'"),
        ""
    );
    assert_serves(two, "web");

    one.kubectl("--namespace web delete poddisruptionbudget whole");
    scene.set("cluster.timeout", json!(null));
    scene.apply().never_says("control plane");
    assert_eq!(kubelets(), format!("v{NEWER} v{NEWER}"));
    one.sh("kubectl get pods --all-namespaces -o jsonpath='{..spec.containers[*].image}'")
        .says(&format!("kube-proxy:v{NEWER}"))
        .never_says(OLDER);
    assert_serves(one, "web");
}

#[test]
fn settings_that_do_harm_stop_at_the_first_node_and_are_mended_by_their_undoing() {
    let Some(scene) = Scene::new(2) else { return };
    let [one, two] = &scene.servers[..] else {
        unreachable!()
    };
    scene.apply();
    let yaml = scene.project.read("lodestate.yaml");
    let api_server = "cluster.args.kubeadm.clusterConfiguration.apiServer";
    let names = "openssl x509 -in /etc/kubernetes/pki/apiserver.crt -noout -ext subjectAltName";

    scene.set(api_server, json!({"extraArgs": {"as": "before v1beta4"}}));
    scene.run(&["apply", "--yes"]).fails().says("extraArgs");
    one.sh(names).ok();
    scene.project.set_yaml(&yaml);
    scene.project.assert_no_changes();

    scene.set(
        "cluster.args.kubeadm.kubeletConfiguration.maxPods",
        json!(-1),
    );
    scene
        .run(&["apply", "--yes"])
        .fails()
        .says("does not keep running")
        .says("maxPods");
    two.sh("cat /var/lib/kubelet/config.yaml")
        .never_says("maxPods");
    scene.project.set_yaml(&yaml);
    scene.apply().never_says("control plane");
    one.sh("kubectl get configmaps --namespace kube-system -o yaml")
        .never_says("maxPods");

    scene.set(api_server, json!({"certSANs": ["api.shop.test"]}));
    scene.apply();
    one.sh(names).says("api.shop.test");
    scene.run(&["status"]).ok();

    let etcd = "cluster.args.kubeadm.clusterConfiguration.etcd.local.dataDir";
    scene.set(etcd, json!("/srv/etcd"));
    scene.plan().fails().says("has its etcd in /var/lib/etcd");
    scene.set(etcd, json!(null));

    scene.set("one.args.address", json!(one.private_address));
    scene.plan().fails().says("the only master");
    scene.set("one.args.address", json!(null));

    two.read("cp /etc/kubernetes/pki/ca.crt /tmp; echo >>/etc/kubernetes/pki/ca.crt");
    for args in [
        &["apply", "--yes"][..],
        &["destroy", "--yes", "--delete-data"],
    ] {
        scene
            .run(args)
            .fails()
            .says("`two` is part of another cluster");
    }
    two.read("cp /tmp/ca.crt /etc/kubernetes/pki");

    // With no API server, nothing tells what the cluster holds.
    one.read("systemctl stop kubelet; pkill -KILL kube-apiserver");
    scene.set("cluster.protect", json!(true));
    scene
        .run(&["destroy", "--yes", "--delete-data"])
        .fails()
        .says("`cluster` is protected");
    scene.set("cluster.protect", json!(null));
    scene.run(&["destroy", "--yes"]).fails();
    scene.run(&["destroy", "--yes", "--delete-data"]).ok();
    assert_bare(one);
    assert_bare(two);
}
