//! The release loop, on a cluster that the project itself makes.

use serde_json::json;

use crate::scene::{Scene, assert_bare, assert_serves};

#[test]
fn a_saved_plan_makes_the_cluster_and_a_rollback_leaves_its_servers() {
    let Some(scene) = Scene::new(2) else { return };
    let [one, two] = &scene.servers[..] else {
        unreachable!()
    };
    scene.set("cluster.inputs.workers", json!([]));
    scene.add_web("web", None);
    scene.expose("web");
    scene.run(&["plan", "--out", "first.plan"]).ok();
    scene.run(&["apply", "first.plan"]).ok();
    scene.project.assert_no_changes();
    assert_serves(one, "web");

    scene.set("cluster.inputs.workers", json!(["two"]));
    scene.set("web.args.files", json!({"/www/index.html": "second"}));
    scene
        .run(&["plan", "--format", "markdown"])
        .ok()
        .says("Node srv2");
    scene.apply();
    assert_serves(two, "second");

    scene
        .run(&["rollback", "--yes"])
        .ok()
        .says("leaves the servers");
    assert_serves(two, "web");
    assert_eq!(one.kubectl("get nodes -o name"), "node/srv1\nnode/srv2");
}

#[test]
fn a_network_plugin_that_cannot_start_fails_the_run_with_its_cause() {
    let Some(scene) = Scene::new(1) else { return };
    scene.set("cluster.args.networkPlugin", json!(null));
    scene.add_web("web", None);
    let applied = scene.run(&["apply", "--yes"]).fails();
    applied
        .says("kube-flannel")
        .says("lab.test/flannel-cni-plugin")
        .never_says("web: created");
    scene.run(&["status"]).fails();
    scene.run(&["destroy", "--yes"]).ok();
    assert_bare(&scene.servers[0]);
}
