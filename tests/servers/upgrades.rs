//! From one minor version to the next.

use lodestate_testkit::{NEWER, OLDER, eventually, supplies};
use serde_json::json;

use crate::scene::{Scene, assert_serves};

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
