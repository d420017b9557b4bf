//! `forget`, and backing up and restoring state.

use serde_json::json;

use crate::scene::{LOGIN, Scene, map, with};

#[test]
fn forget_leaves_objects_and_patches_as_they_are() {
    let Some(scene) = Scene::bare(&[]) else {
        return;
    };
    scene.reach(&[&map("left", ""), &map("stays", "")]);
    scene.given_map("theirs", &json!({"a": "old"}));
    scene.reach(&[
        &map("left", ""),
        &map("stays", ""),
        &map("theirs", "mode: patch, data: {a: new}"),
    ]);
    scene
        .go("forget lfet")
        .fails()
        .snapshot("forget_unknown_instance");
    scene.go("forget left theirs").ok().snapshot("forget");
    scene.set(&[&map("stays", "")]);
    scene.assert_no_changes();
    scene.go("destroy").ok();
    assert!(scene.has("ConfigMap", "left") && !scene.has("ConfigMap", "stays"));
    assert_eq!(scene.data("theirs"), json!({"a": "new"}));
}

#[test]
fn a_forgotten_instance_that_is_still_in_the_project_takes_its_objects_back() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&map("old", ""), LOGIN]);
    scene.reach(&[&with("renamedFrom: old", &map("new", "")), LOGIN]);
    let objects = || {
        let uids = [scene.uid("ConfigMap", "old"), scene.uid("Secret", "login")];
        (uids, scene.get("Secret", "login")["data"].take())
    };
    let before = objects();
    scene.go("forget new login cluster").ok();
    scene.go("apply").ok().snapshot("take_back_forgotten");
    assert_eq!(objects(), before);
}

#[test]
fn the_delete_hooks_of_a_forgotten_chart_never_run() {
    let Some(scene) = Scene::new(&[]) else { return };
    let object = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n";
    scene.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: chart, version: 1.0.0}",
    );
    scene.write(
        "chart/templates/plain.yaml",
        &format!("{object}  name: plain\n"),
    );
    let hook = format!("{object}  name: hook\n  annotations: {{helm.sh/hook: pre-delete}}\n");
    scene.write("chart/templates/hook.yaml", &hook);
    scene.reach(&["chart: {type: k8s.helm-chart.v1, args: {chart: {path: chart}}}"]);
    scene.go("forget chart").ok();
    scene.reach(&[]).snapshot("apply_after_forgetting_chart");
    assert!(scene.has("ConfigMap", "plain") && !scene.has("ConfigMap", "hook"));
}

#[test]
fn an_export_restores_lost_state_with_its_passwords_and_what_patches_overwrote() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene
        .go("state export backup.json")
        .fails()
        .snapshot("export_without_state");
    scene.given_map("theirs", &json!({"a": "old"}));
    scene.reach(&[LOGIN, &map("theirs", "mode: patch, data: {a: new}")]);
    scene.go("state export backup.json").ok();
    scene
        .go("state export lodestate.yaml")
        .fails()
        .says("is not overwritten");
    scene
        .go("state import backup.json")
        .fails()
        .snapshot("import_over_state");

    let state = format!("lodestate-{}", scene.name);
    scene.cluster.delete("v1", "Secret", "lodestate", &state);
    scene.go("apply").fails().snapshot("apply_with_lost_values");
    scene.go("state import backup.json --replace --yes").ok();
    scene.assert_no_changes();

    for kind in ["Secret", "ConfigMap"] {
        scene.cluster.delete("v1", kind, "lodestate", &state);
    }
    scene.go("state import backup.json").ok();
    scene.assert_no_changes();
    scene.go("destroy").ok();
    assert!(!scene.has("Secret", "login"));
    assert_eq!(scene.data("theirs"), json!({"a": "old"}));
}

#[test]
fn an_import_of_anything_but_this_projects_state_changes_nothing() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[LOGIN]);
    let export = scene.go("state export").ok().json();
    let altered = |field: &str, value| {
        let mut export = export.clone();
        export[field] = value;
        export.to_string()
    };
    for (text, name) in [
        ("{".to_owned(), "import_of_broken_json"),
        ("[]".to_owned(), "import_of_a_list"),
        (altered("values", json!(7)), "import_of_wrong_values"),
        (
            altered("project", json!("another")),
            "import_of_another_project",
        ),
        (altered("format", json!(999)), "import_of_a_newer_format"),
    ] {
        scene.write("backup.json", &text);
        scene
            .go("state import backup.json --replace --yes")
            .fails()
            .snapshot(name);
    }
    assert_eq!(scene.go("state export").ok().json(), export);
}
