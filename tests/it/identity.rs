//! Telling a project's own state from another's, and from none.

use crate::scene::{LOGIN, Scene, map};

fn lose_state(scene: &Scene) {
    for kind in ["ConfigMap", "Secret"] {
        scene.cluster.delete(
            "v1",
            kind,
            "lodestate",
            &format!("lodestate-{}", scene.name),
        );
    }
}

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

    lose_state(&scene);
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

    lose_state(&scene);
    scene.go("apply --replace").ok();
    assert_ne!(password(), first);
}

#[test]
fn lost_state_with_nothing_generated_is_rebuilt() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&map("text", "")]);
    lose_state(&scene);
    scene.reach(&[&map("text", "")]).snapshot("rebuilt");
}

#[test]
fn lost_state_is_still_noticed_after_a_run_with_a_target() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[LOGIN, &map("text", "")]);
    lose_state(&scene);
    scene.go("apply --target text").ok();
    scene
        .go_without_writing("apply")
        .fails()
        .snapshot("lost_state_after_target");
}
