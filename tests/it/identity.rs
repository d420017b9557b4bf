//! Telling a project's own state from another's, and from none.

use lodestate_testkit::Cluster;
use serde_json::json;

use crate::scene::{LOGIN, Scene, VOLUME, map};

const ALL: &[&str] = &["ConfigMap", "Secret"];

fn remove_lock_file(scene: &Scene) {
    std::fs::remove_file(scene.dir().join("lodestate.lock")).unwrap();
}

#[test]
fn the_lineage_stays_and_the_serial_grows() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&map("text", "data: {a: one}")]);
    let first = scene.state();
    scene.reach(&[&map("text", "data: {a: two}")]);
    let second = scene.state();
    assert_eq!(first["lineage"], second["lineage"]);
    assert!(second["serial"].as_u64() > first["serial"].as_u64());
    assert!(
        scene
            .read("lodestate.lock")
            .contains(first["lineage"].as_str().unwrap())
    );

    // The project's other checkouts must still know it.
    scene.go("destroy").ok();
    scene.go("apply").ok();
    assert_eq!(scene.state()["lineage"], first["lineage"]);
}

#[test]
fn a_state_of_another_lineage_is_refused_until_it_is_pinned() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&map("text", "")]);
    let old_lock_file = scene.read("lodestate.lock");
    scene.go("destroy").ok();
    remove_lock_file(&scene);
    scene.go("apply").ok();

    scene.write("lodestate.lock", &old_lock_file);
    scene
        .go_without_writing("apply")
        .fails()
        .snapshot("another_lineage");
    assert_eq!(
        scene.go_without_writing("destroy --json").fails().json()["error"]["code"],
        "pin-mismatch"
    );
    scene.go("apply --repin").ok();
    scene.assert_no_changes();
}

#[test]
fn another_project_of_the_same_name_prunes_nothing() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&map("first", "")]);
    remove_lock_file(&scene);
    scene.set(&[&map("second", "")]);
    scene
        .go_without_writing("apply")
        .fails()
        .snapshot("same_name");
    scene.go_without_writing("apply --target second").fails();
    scene.go_without_writing("destroy").fails().says("--repin");

    // A checkout with no lock file that wants some of the objects is the same project.
    scene.reach(&[&map("first", ""), &map("second", "")]);
}

#[test]
fn lost_state_makes_no_new_passwords_until_that_is_accepted() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[LOGIN]);
    let password = || scene.get("Secret", "login")["data"].take();
    let first = password();
    scene.write("backup.json", &scene.state().to_string());

    scene.lose_state(ALL);
    scene
        .go_without_writing("apply")
        .fails()
        .snapshot("lost_state");
    remove_lock_file(&scene);
    assert_eq!(
        scene.go("plan --json").fails().json()["refusalCodes"][0],
        "state-lost"
    );
    scene.go("state import backup.json").ok();
    scene.assert_no_changes();
    assert_eq!(password(), first);

    scene.lose_state(ALL);
    scene.go("apply --replace").ok();
    assert_ne!(password(), first);
}

#[test]
fn lost_state_with_nothing_generated_is_rebuilt() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&map("text", "")]);
    scene.lose_state(ALL);
    scene.reach(&[&map("text", "")]).snapshot("rebuilt");
}

#[test]
fn lost_state_is_still_noticed_after_a_run_with_a_target() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[LOGIN, &map("text", "")]);
    scene.lose_state(ALL);
    scene.go("apply --target text").ok();
    scene
        .go_without_writing("apply")
        .fails()
        .snapshot("lost_state_after_target");
}

#[test]
fn a_destroy_needs_no_lock_file_and_no_secret() {
    let Some(scene) = Scene::new(&[]) else { return };
    let login = LOGIN.replace("secrets.password", "secrets.given");
    scene.set_with_secrets("given: {env: GIVEN}", &[&login, VOLUME]);
    scene.set_env("GIVEN", "a password");
    scene.go("apply").ok();
    remove_lock_file(&scene);
    scene.set_env("GIVEN", "");
    scene.set_with_secrets("given: {env: GIVEN}", &[&login]);
    scene.go("destroy").ok();
    assert!(!scene.has("Secret", "login"));

    // What was kept is not another project's to delete either.
    scene.set(&[&map("other", "")]);
    scene.go_without_writing("destroy --delete-data").fails();
    scene.set(&[]);
    scene.go("destroy --delete-data").ok();
    assert!(!scene.has_state());
}

#[test]
fn the_pin_holds_with_an_id_that_is_set_by_hand_whatever_the_users_rights() {
    let Some(scene) = Scene::new(&[&map("text", "")]) else {
        return;
    };
    let Some(other) = Cluster::fresh() else {
        return;
    };
    scene.edit("args: {externalIps", "args: {id: production, externalIps");
    scene.edit("secrets: {}", "state: {namespace: $NS}");
    other.create_namespace(&scene.namespace);
    let rules = json!([{"apiGroups": ["", "coordination.k8s.io"], "resources": ["configmaps", "secrets", "leases"], "verbs": ["*"]}]);
    let [here, there] = [scene.cluster, &other].map(|it| it.account(&scene.namespace, &rules));
    let apply = |cluster: &Cluster| {
        scene.go(&format!(
            "apply --kubeconfig {}",
            cluster.kubeconfig().display()
        ))
    };

    apply(&here).ok();
    apply(scene.cluster).ok().says("No changes");
    for wrong in [&there, &other] {
        apply(wrong).fails().says("fingerprint");
    }
    // A lock file of format 1 has no fingerprint.
    let lock_file = scene.read("lodestate.lock");
    scene.write(
        "lodestate.lock",
        lock_file.split("    fingerprints:").next().unwrap(),
    );
    apply(&other).fails().says("has no state for it");
    assert!(
        other
            .get("v1", "ConfigMap", &scene.namespace, "text")
            .is_none()
    );
}
