//! Nothing is orphaned, and nothing is pruned on doubtful evidence.

use lodestate_testkit::{eventually, snapshot_runs};
use serde_json::json;

use crate::scene::{CRD, LOGIN, PVC, Scene, VOLUME, WIDGETS, chart, manifests, map, with};

const MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: app}}";

#[test]
fn an_empty_file_prunes_nothing() {
    let Some(scene) = Scene::new(&[]) else { return };
    let instance = "app: {type: k8s.manifests.v1, args: {sources: [built]}}";
    scene.write("built/app.yaml", MAP);
    scene.write("built/placeholder.yaml", "");
    scene.reach(&[instance]);
    std::fs::remove_file(scene.dir().join("built/placeholder.yaml")).unwrap();
    for content in [
        "",
        "# nothing\n---\n",
        "{apiVersion: v1, kind: List, items: []}",
    ] {
        scene.write("built/app.yaml", content);
        scene
            .go_without_writing("apply")
            .fails()
            .snapshot("empty_manifest");
    }
    scene.reach(&[]);
    assert!(!scene.has("ConfigMap", "app"));

    scene.write("more.yaml", &format!("instances: {{{}}}", map("more", "")));
    scene.edit("secrets: {}", "include: more.yaml");
    scene.go("apply").ok();
    scene.write("more.yaml", "");
    scene
        .go_without_writing("apply")
        .fails()
        .says("more.yaml is empty");
    scene.go("destroy").ok();
}

#[test]
fn an_empty_template_or_values_file_prunes_nothing_and_a_switch_does() {
    let Some(scene) = Scene::new(&[]) else { return };
    let template = format!("{{{{ if .Values.enabled }}}}{MAP}{{{{ end }}}}");
    scene.write_chart(&[&template]);
    scene.write("values.yaml", "enabled: true");
    scene.reach(&[&chart("").replace("values: {}", "valuesFiles: [values.yaml]")]);
    scene.write("values.yaml", "");
    scene
        .go_without_writing("apply")
        .fails()
        .says("values.yaml is empty");
    scene.write("values.yaml", "enabled: true");
    scene.write_chart(&[]);
    scene
        .go_without_writing("apply")
        .fails()
        .says("app/templates/all.yaml is empty");
    scene.write_chart(&[&template]);
    scene.reach(&[&chart("enabled: false")]);
    assert!(!scene.has("ConfigMap", "app"));
}

#[test]
fn an_object_whose_kind_is_not_served_for_a_while_is_pruned_afterwards() {
    let Some(scene) = Scene::new(&[]) else { return };
    let crd = manifests("crd", &[WIDGETS]);
    let widget = manifests(
        "widget",
        &["{apiVersion: $NS.test/v1, kind: Widget, metadata: {name: w}}"],
    );
    let serve = |served: bool| {
        let mut versions = scene.get(CRD, "widgets.$NS.test")["spec"]["versions"].take();
        versions[0]["served"] = served.into();
        scene.change(
            CRD,
            &scene.expand("widgets.$NS.test"),
            &json!({"spec": {"versions": versions}}),
        );
        let discovery = || scene.cluster.kubectl(&["api-resources", "-o", "name"]);
        eventually("discovery", || {
            discovery().contains(&scene.expand("widgets.$NS.test")) == served
        });
    };
    scene.reach(&[&crd, &widget]);
    serve(false);
    scene.set(&[]);
    scene
        .go("apply --delete-data")
        .ok()
        .says("does not serve its kind now");
    serve(true);
    assert!(scene.has("Widget", "w"));
    scene.go("apply").ok();
    assert!(!scene.has_state() || !scene.state().to_string().contains("Widget"));
    assert!(!scene.has(CRD, "widgets.$NS.test"));
}

#[test]
fn a_lost_inventory_is_rebuilt_and_what_was_protected_or_forgotten_stays() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.given_map("theirs", &json!({"a": "old"}));
    let patch = map("patch", "mode: patch, name: theirs, data: {a: new}");
    let protected = with("protect: true", &map("protected", ""));
    scene.reach(&[
        LOGIN,
        VOLUME,
        &patch,
        &map("protected", ""),
        &map("plain", ""),
        &map("forgotten", ""),
    ]);
    scene.reach(&[
        LOGIN,
        VOLUME,
        &patch,
        &protected,
        &map("plain", ""),
        &map("forgotten", ""),
    ]);
    scene.go("forget forgotten").ok();
    let password = scene.get("Secret", "login")["data"].take();

    scene.lose_state(&["ConfigMap"]);
    let rebuilt = scene.reach(&[LOGIN]);
    snapshot_runs("rebuilt_inventory", &[rebuilt]);
    assert!(!scene.has("ConfigMap", "plain"));
    assert!(
        scene.has("ConfigMap", "protected")
            && scene.has("ConfigMap", "forgotten")
            && scene.has(PVC, "volume")
    );
    assert_eq!(scene.data("theirs"), json!({"a": "old"}));
    assert_eq!(scene.get("Secret", "login")["data"], password);
}

#[test]
fn a_destroy_finds_the_objects_of_a_state_that_is_all_lost() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&map("wanted", ""), &map("unwanted", "")]);
    scene.lose_state(&["ConfigMap"]);
    std::fs::remove_file(scene.dir().join("lodestate.lock")).unwrap();
    scene.set(&[&map("wanted", "")]);
    scene.go("destroy").ok();
    assert!(
        !scene.has("ConfigMap", "wanted")
            && !scene.has("ConfigMap", "unwanted")
            && !scene.has_state()
    );
}

#[test]
fn a_patch_is_undone_in_whichever_order_projects_leave() {
    let Some(scene) = Scene::new(&[]) else { return };
    for (kind, component, field) in [
        ("ConfigMap", "config-map", "data"),
        ("Secret", "secret", "stringData"),
    ] {
        for (name, second_value, order) in [
            ("a", "one", [0, 1]),
            ("b", "one", [1, 0]),
            ("c", "two", [0, 1]),
            ("d", "two", [1, 0]),
        ] {
            scene.given(&format!("{{apiVersion: v1, kind: {kind}, metadata: {{name: {name}, namespace: $NS}}, {field}: {{level: first}}}}"));
            let before = scene.get(kind, name);
            let projects = ["one", second_value].map(|value| {
                let args = format!("mode: patch, name: {name}, {field}: {{level: {value}}}");
                let project = scene.neighbour(&[&format!(
                    "patch: {{type: k8s.{component}.v1, args: {{{args}}}}}"
                )]);
                project.run(&["apply", "--yes", "--adopt"]).ok();
                project
            });
            projects[order[0]].destroy();
            assert_ne!(
                scene.get(kind, name)["data"]["level"],
                before["data"]["level"],
                "{kind} {name}"
            );
            projects[order[1]].destroy();
            let after = scene.get(kind, name);
            assert_eq!(after["data"], before["data"], "{kind} {name}");
            assert_eq!(
                after["metadata"]["annotations"],
                before["metadata"]["annotations"]
            );
        }
    }
}
