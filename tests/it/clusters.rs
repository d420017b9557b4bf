//! The lock file's pins, and projects with several clusters.

use lodestate_testkit::{Action, Cluster, Proxy, snapshot_runs};
use serde_json::json;

use crate::scene::{LOGIN, Scene, map};

const FAR: &str = "far: {type: k8s.existing-cluster.v1, args: {kubeconfig: '${{ secrets.far }}'}}";
const THERE: &str = "there: {type: k8s.config-map.v1, inputs: {k8sCluster: far}, args: {name: same, data: {at: far}}}";
const HERE: &str = "here: {type: k8s.config-map.v1, args: {name: same, data: {at: home}}}";

/// Gives the project these instances, and the secret `far` from the file of that name.
fn set_with_far(scene: &Scene, instances: &[&str]) {
    scene.set(instances);
    scene.edit(
        "secrets: {",
        "state: {cluster: cluster}\nsecrets: {far: {file: far}, ",
    );
}

fn point_far_at(scene: &Scene, kubeconfig: &std::path::Path) {
    std::fs::copy(kubeconfig, scene.dir().join("far")).unwrap();
}

#[test]
fn a_new_url_or_credential_for_the_same_cluster_changes_nothing() {
    let Some(scene) = Scene::new(&[&map("text", "")]) else {
        return;
    };
    scene.go("plan").ok();
    assert!(!scene.dir().join("lodestate.lock").exists());
    scene.go("apply").ok();
    let lock = scene.read("lodestate.lock");
    assert!(
        lock.contains(scene.uid("Namespace", "kube-system").as_str().unwrap()),
        "{lock}"
    );

    let admin = scene.cluster.account(
        "",
        &json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]),
    );
    let proxy = Proxy::new(&admin);
    scene.use_kubeconfig(proxy.kubeconfig());
    scene.assert_no_changes();
    scene.go("apply").ok();
    assert_eq!(scene.read("lodestate.lock"), lock);
    assert!(
        proxy
            .writes()
            .iter()
            .all(|write| !write.path.contains(&scene.namespace))
    );
}

#[test]
fn a_broken_or_newer_lock_file_is_refused_and_left_as_it_is() {
    let Some(scene) = Scene::new(&[&map("text", "")]) else {
        return;
    };
    for (text, name) in [
        ("projects: [", "broken_lock_file"),
        ("format: 99", "newer_lock_file"),
    ] {
        scene.write("lodestate.lock", text);
        scene.go("apply").fails().snapshot(name);
        assert_eq!(scene.read("lodestate.lock"), text);
    }
}

#[test]
fn state_moves_to_another_namespace_only_by_export_and_import() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.given_map("theirs", &json!({"a": "old"}));
    scene.reach(&[LOGIN, &map("theirs", "mode: patch, data: {a: new}")]);
    let before = scene.get("Secret", "login")["data"].take();
    scene.go("state export backup.json").ok();
    scene.edit("instances:", "state: {namespace: $NS}\ninstances:");
    scene
        .go("apply")
        .fails()
        .snapshot("state_in_another_namespace");
    scene.go("state import backup.json --repin").ok();
    scene.assert_no_changes();
    assert_eq!(scene.get("Secret", "login")["data"], before);
    scene.go("destroy").ok();
    assert!(!scene.has("Secret", "login"));
    assert_eq!(scene.data("theirs"), json!({"a": "old"}));
}

/// One test, because a second control plane is dear.
#[test]
fn a_project_never_mistakes_one_cluster_for_another() {
    let Some(far) = Cluster::fresh() else { return };
    std::thread::scope(|scope| {
        scope.spawn(|| another_cluster_is_refused_until_repin(&far));
        scope.spawn(|| an_export_restores_a_project_into_a_rebuilt_cluster(&far));
        scope.spawn(|| objects_of_one_name_are_apart_in_two_clusters(&far));
        scope.spawn(|| a_cluster_with_objects_leaves_only_by_forget(&far));
    });
}

fn another_cluster_is_refused_until_repin(far: &Cluster) {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&map("text", "")]);
    let lock = scene.read("lodestate.lock");
    scene.use_kubeconfig(far.kubeconfig());
    let lines = ["plan", "apply", "destroy", "forget text", "state export"];
    snapshot_runs("another_cluster", &lines.map(|line| scene.go(line).fails()));
    scene.go("plan --repin").ok();
    assert_eq!(scene.read("lodestate.lock"), lock);
    assert!(far.get("v1", "Namespace", "", &scene.namespace).is_none());

    scene.go("apply --repin").ok();
    scene.assert_no_changes();
    assert!(
        far.get("v1", "ConfigMap", &scene.namespace, "text")
            .is_some()
            && scene.has("ConfigMap", "text")
    );
    scene.use_kubeconfig(scene.cluster.kubeconfig());
    scene
        .go("plan")
        .fails()
        .snapshot("plan_back_on_first_cluster");
}

fn an_export_restores_a_project_into_a_rebuilt_cluster(far: &Cluster) {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[LOGIN]);
    scene.go("state export backup.json").ok();
    scene.use_kubeconfig(far.kubeconfig());
    scene
        .go("state import backup.json")
        .fails()
        .snapshot("import_into_another_cluster");
    scene.go("state import backup.json --repin").ok();
    scene.reach(&[LOGIN]);
    let restored = far.get("v1", "Secret", &scene.namespace, "login").unwrap();
    assert_eq!(restored["data"], scene.get("Secret", "login")["data"]);
}

fn objects_of_one_name_are_apart_in_two_clusters(far: &Cluster) {
    let Some(scene) = Scene::new(&[]) else { return };
    let there = || {
        far.get("v1", "ConfigMap", &scene.namespace, "same")
            .map(|mut it| it["data"].take())
    };
    far.create_namespace(&scene.namespace);
    point_far_at(&scene, far.kubeconfig());
    set_with_far(&scene, &[FAR, HERE, THERE]);
    scene.go("apply").ok();
    scene.assert_no_changes();
    assert_eq!(
        (scene.data("same"), there()),
        (json!({"at": "home"}), Some(json!({"at": "far"})))
    );

    point_far_at(&scene, scene.cluster.kubeconfig());
    scene
        .go("apply")
        .fails()
        .snapshot("second_cluster_is_another");
    point_far_at(&scene, far.kubeconfig());

    set_with_far(
        &scene,
        &[
            FAR,
            &THERE.replace("k8sCluster: far", "k8sCluster: cluster"),
        ],
    );
    scene.go("apply").ok();
    assert_eq!((scene.data("same"), there()), (json!({"at": "far"}), None));
    scene.reach(&[HERE]);
}

fn a_cluster_with_objects_leaves_only_by_forget(far: &Cluster) {
    let (proxy, Some(scene)) = (Proxy::new(far), Scene::new(&[])) else {
        return;
    };
    point_far_at(&scene, proxy.kubeconfig());
    set_with_far(&scene, &[FAR, HERE, THERE]);
    scene.go("apply").ok();

    proxy.rule(|_| Action::Disconnect);
    set_with_far(&scene, &[FAR, HERE]);
    scene
        .go("apply")
        .fails()
        .says("no answer from the cluster")
        .says("lodestate forget");
    scene.set(&[HERE]);
    for line in ["apply", "destroy"] {
        scene
            .go(line)
            .fails()
            .snapshot(&format!("{line}_with_disconnected_cluster"));
    }
    scene.go("forget there").ok();
    scene.reach(&[HERE]);
    scene.go("destroy").ok();
    assert!(
        far.get("v1", "ConfigMap", &scene.namespace, "same")
            .is_some()
            && !scene.has_state()
    );
}

#[test]
fn in_the_sandbox_each_cluster_is_a_control_plane_of_its_own() {
    let Some(scene) = Scene::bare(&[]) else {
        return;
    };
    let far = "far: {type: k8s.existing-cluster.v1, args: {context: elsewhere}}";
    scene.set(&[far, HERE, THERE]);
    scene.edit("instances:", "state: {cluster: cluster}\ninstances:");
    scene
        .go("apply --sandbox")
        .ok()
        .snapshot("two_clusters_in_the_sandbox");
    scene.go("plan --sandbox --detailed-exitcode").ok();
    assert!(
        !scene.dir().join("lodestate.lock").exists()
            && !scene.has("Namespace", "$NS")
            && !scene.has_state()
    );
}

#[test]
fn a_watch_reaches_a_cluster_that_was_down_when_it_began() {
    let Some((scene, far)) = Scene::new(&[]).zip(Cluster::fresh()) else {
        return;
    };
    let proxy = lodestate_testkit::Proxy::new(&far);
    set_with_far(&scene, &[FAR, THERE]);
    point_far_at(&scene, proxy.kubeconfig());
    scene.go("apply").ok();
    proxy.rule(|_| lodestate_testkit::Action::Status(503));
    let mut watch = scene.spawn(&["status", "--watch", "--json"]);
    watch.wait_until_says(r#""health":"unknown""#);
    proxy.pass();
    watch.wait_until_says(&scene.expand(r#"{"project":"$NAME","health":"healthy""#));
}
