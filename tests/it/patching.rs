//! Patching and reading the objects of others, and undoing a patch.

use lodestate_testkit::{Proxy, Request};
use serde_json::json;

use crate::scene::{Scene, manifests, map, with};

fn patch(instance: &str, data: &str) -> String {
    map(
        instance,
        &format!("name: theirs, mode: patch, data: {{{data}}}"),
    )
}

/// A project beside somebody's ConfigMap `theirs`.
fn beside_theirs() -> Option<Scene> {
    Scene::new(&[])
        .inspect(|scene| drop(scene.given_map("theirs", &json!({"a": "old", "b": "old"}))))
}

#[test]
fn undoing_a_patch_restores_what_it_overwrote_and_leaves_no_trace() {
    let Some(scene) = beside_theirs() else { return };
    scene
        .reach(&[&patch("patch", "a: first, b: old, c: added")])
        .snapshot("first_patch");
    scene.reach(&[&patch("patch", "a: second, b: old, c: added")]);
    assert_eq!(
        scene.data("theirs"),
        json!({"a": "second", "b": "old", "c": "added"})
    );
    scene.go("destroy").ok().snapshot("destroy_undoes_patch");
    let theirs = scene.get("ConfigMap", "theirs");
    assert_eq!(theirs["data"], json!({"a": "old", "b": "old"}));
    assert!(
        !theirs["metadata"].to_string().contains("lodestate") && !scene.has_state(),
        "{theirs}"
    );
}

#[test]
fn a_patch_that_shrinks_restores_what_it_lets_go_of() {
    let Some(scene) = beside_theirs() else { return };
    scene.reach(&[&patch("patch", "a: new, b: new, c: added")]);
    scene
        .reach(&[&patch("patch", "b: new")])
        .snapshot("shrink_patch");
    assert_eq!(scene.data("theirs"), json!({"a": "old", "b": "new"}));
    scene.reach(&[]);
    assert_eq!(scene.data("theirs"), json!({"a": "old", "b": "old"}));
}

#[test]
fn a_patch_that_moves_between_instances_stays_in_force_and_is_undone_in_the_end() {
    let Some(scene) = beside_theirs() else { return };
    scene.reach(&[&patch("one", "a: new, c: added")]);
    scene.set(&[&patch("two", "a: new, c: added")]);
    let plan = scene.go("plan --json").ok().json();
    assert!(
        plan["changes"]
            .as_array()
            .unwrap()
            .iter()
            .all(|change| change["fields"] == json!([])),
        "{plan:#}"
    );
    scene.go("apply").ok();
    assert_eq!(
        scene.data("theirs"),
        json!({"a": "new", "b": "old", "c": "added"})
    );
    scene.reach(&[&patch("three", "a: newer")]);
    scene
        .reach(&[&with("renamedFrom: three", &patch("four", "a: newer"))])
        .snapshot("rename_patch");
    assert_eq!(scene.data("theirs"), json!({"a": "newer", "b": "old"}));
    scene.reach(&[]);
    assert_eq!(scene.data("theirs"), json!({"a": "old", "b": "old"}));
}

#[test]
fn a_shared_patch_is_undone_with_the_last_instance_that_has_it() {
    let (two, Some(scene)) = (patch("two", "a: new, c: added"), beside_theirs()) else {
        return;
    };
    scene.set(&[&patch("one", "a: other"), &two]);
    scene.go("apply").fails().snapshot("conflicting_patches");
    scene.reach(&[
        &patch("one", "a: new, c: added"),
        &two,
        &patch("three", "a: new"),
    ]);
    scene.reach(&[&two, &patch("three", "a: new")]);
    assert_eq!(
        scene.data("theirs"),
        json!({"a": "new", "b": "old", "c": "added"})
    );
    scene.reach(&[]);
    assert_eq!(scene.data("theirs"), json!({"a": "old", "b": "old"}));
}

#[test]
fn a_patch_that_another_project_shares_is_undone_by_the_last_to_leave() {
    let Some(scene) = beside_theirs() else { return };
    scene.reach(&[&patch("patch", "a: new, c: added")]);
    let neighbour = scene.neighbour(&[&patch("patch", "a: other, c: added")]);
    neighbour
        .run(&["apply", "--yes"])
        .fails()
        .snapshot("conflict_with_another_project");
    neighbour.edit("a: other", "a: new");
    neighbour.apply();
    scene.go("destroy").ok();
    neighbour.assert_no_changes();
    neighbour.destroy();
    assert_eq!(scene.data("theirs"), json!({"a": "old", "b": "old"}));
}

#[test]
fn a_value_that_someone_has_changed_since_is_not_restored() {
    let Some(scene) = beside_theirs() else { return };
    scene.reach(&[&patch("patch", "a: new, b: new, c: added")]);
    scene.change(
        "ConfigMap",
        "theirs",
        &json!({"data": {"a": "edited", "c": "edited"}}),
    );
    scene.go("plan").ok().snapshot("plan_edited_patch");
    let at_undo = |request: &Request| request.is_write() && request.path.ends_with("/theirs");
    let output = scene.go_meddling("destroy", at_undo, |cluster, namespace| {
        cluster.patch(
            "v1",
            "ConfigMap",
            namespace,
            "theirs",
            &json!({"data": {"b": "just now"}}),
        );
    });
    output.ok();
    assert_eq!(
        scene.data("theirs"),
        json!({"a": "edited", "b": "just now", "c": "edited"})
    );
}

#[test]
fn what_was_overwritten_in_an_earlier_object_is_not_put_into_its_successor() {
    let Some(scene) = beside_theirs() else { return };
    scene.reach(&[&patch("patch", "a: new")]);
    scene
        .cluster
        .delete("v1", "ConfigMap", &scene.namespace, "theirs");
    scene
        .go("apply")
        .fails()
        .snapshot("patch_of_missing_object");
    scene.given_map("theirs", &json!({"z": "anew"}));
    scene.go("apply").ok();
    scene.reach(&[]);
    assert_eq!(scene.data("theirs"), json!({"z": "anew"}));
}

#[test]
fn undoing_a_patch_of_list_items_restores_the_old_ones_and_drops_the_new() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.given(
        "{apiVersion: v1, kind: Service, metadata: {name: theirs, namespace: $NS},
          spec: {ports: [{name: web, port: 80, targetPort: 8080}]}}",
    );
    let before = scene.get("Service", "theirs")["spec"].take();
    let ports = "[{name: web, port: 80, targetPort: 9090}, {name: more, port: 81}]";
    scene.reach(&[&format!(
        "theirs: {{type: k8s.service.v1, args: {{mode: patch, ports: {ports}}}}}"
    )]);
    let ports = scene.get("Service", "theirs")["spec"]["ports"].take();
    assert_eq!([&ports[0]["targetPort"], &ports[1]["port"]], [9090, 81]);
    scene.reach(&[]);
    assert_eq!(scene.get("Service", "theirs")["spec"], before);
}

#[test]
fn undoing_a_patch_of_the_projects_own_object_leaves_what_its_owner_wants_now() {
    let owner = |data: &str| map("owner", &format!("name: theirs, data: {{{data}}}"));
    let (patch, Some(scene)) = (
        with("dependsOn: [owner]", &patch("patch", "a: patched")),
        Scene::new(&[]),
    ) else {
        return;
    };
    scene.reach(&[&owner("a: first"), &patch]);
    scene.reach(&[&owner("a: second, b: more"), &patch]);
    assert_eq!(scene.data("theirs"), json!({"a": "patched", "b": "more"}));
    scene.reach(&[&owner("a: second, b: more")]);
    assert_eq!(scene.data("theirs"), json!({"a": "second", "b": "more"}));
    scene.reach(&[&owner("b: more")]);
    assert_eq!(scene.data("theirs"), json!({"b": "more"}));
}

#[test]
fn a_patched_object_can_be_adopted_in_one_apply() {
    let Some(scene) = beside_theirs() else { return };
    scene.reach(&[&patch("patch", "a: patched, c: added")]);
    scene.set(&[&map("patch", "name: theirs, data: {a: owned, c: owned}")]);
    scene
        .go("apply --adopt")
        .ok()
        .snapshot("adopt_patched_object");
    scene.assert_no_changes();
    assert_eq!(
        scene.data("theirs"),
        json!({"a": "owned", "b": "old", "c": "owned"})
    );
}

#[test]
fn a_read_object_must_exist_and_is_never_written() {
    let Some(scene) = Scene::new(&[&map("theirs", "mode: get")]) else {
        return;
    };
    scene.go("apply").fails().snapshot("read_of_missing_object");
    scene.given_map("theirs", &json!({"a": "old"}));
    let proxy = Proxy::new(scene.cluster);
    scene.use_kubeconfig(proxy.kubeconfig());
    scene.go("apply").ok();
    scene.go("destroy --delete-data").ok();
    assert!(
        proxy
            .writes()
            .iter()
            .all(|write| !write.path.contains(&scene.namespace))
    );
}

#[test]
fn an_object_is_not_pruned_while_the_project_reads_or_patches_it() {
    let lent = "{apiVersion: v1, kind: ConfigMap, metadata: {name: lent}}";
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&map("given", "data: {a: b}"), &manifests("lender", &[lent])]);
    scene
        .reach(&[
            &map("given", "mode: get"),
            &map("user", "name: lent, mode: patch, data: {a: b}"),
        ])
        .snapshot("prune_object_in_use");
    scene.go("destroy").ok();
    assert!(scene.has("ConfigMap", "given") && !scene.has("ConfigMap", "lent"));
}

#[test]
fn a_field_that_three_projects_take_from_each_other_is_restored_in_any_order() {
    for last in ["third", "second"] {
        for order in [
            [0, 1, 2],
            [0, 2, 1],
            [1, 0, 2],
            [1, 2, 0],
            [2, 0, 1],
            [2, 1, 0],
        ] {
            let Some(scene) = beside_theirs() else { return };
            let projects = ["first", "second", last].map(|value| {
                let project = scene.neighbour(&[&patch("patch", &format!("a: {value}"))]);
                project.run(&["apply", "--yes", "--adopt"]).ok();
                project
            });
            for index in order {
                projects[index].destroy();
                assert!(scene.data("theirs")["a"].is_string(), "{last} {order:?}");
            }
            let theirs = scene.get("ConfigMap", "theirs");
            assert_eq!(
                theirs["data"],
                json!({"a": "old", "b": "old"}),
                "{last} {order:?}"
            );
            assert!(
                !theirs.to_string().contains("lodestate"),
                "{last} {order:?} {theirs}"
            );
        }
    }
}
