//! Changes that need a new object, and real values that ask for more than the approved plan.

use lodestate_testkit::{Action, Proxy, eventually};
use serde_json::json;

use crate::scene::{CRD, PVC, SET, Scene, VOLUME, WIDGETS, manifests, map, with};

fn frozen(name: &str, value: &str) -> String {
    map(name, &format!("immutable: true, data: {{a: {value}}}"))
}

#[test]
fn an_immutable_field_is_named_and_needs_replace() {
    let service =
        |address: &str| format!("port: {{type: k8s.service.v1, args: {{port: 80{address}}}}}");
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&frozen("text", "old"), &service("")]);
    let uid = scene.uid("ConfigMap", "text");
    scene.set(&[&frozen("text", "new"), &service(", clusterIP: None")]);
    scene.go("apply").fails().snapshot("immutable_fields");
    scene
        .go("apply --replace=text")
        .fails()
        .snapshot("replace_one_of_two");
    assert_eq!(scene.uid("ConfigMap", "text"), uid);

    scene.go("apply --replace").ok().snapshot("replace");
    scene.assert_no_changes();
    assert_eq!(scene.data("text"), json!({"a": "new"}));
    assert_eq!(scene.get("Service", "port")["spec"]["clusterIP"], "None");
}

#[test]
fn a_job_is_replaced_without_a_flag() {
    let job = "{apiVersion: batch/v1, kind: Job, metadata: {name: once},
        spec: {template: {spec: {restartPolicy: Never, containers: [{name: once, image: old}]}}}}";
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&manifests("once", &[job])]);
    let uid = scene.uid("Job", "once");
    scene
        .reach(&[&manifests("once", &[&job.replace("old", "new")])])
        .snapshot("replace_job");
    assert_ne!(scene.uid("Job", "once"), uid);
}

#[test]
fn replacing_a_pvc_also_needs_delete_data() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[VOLUME]);
    let uid = scene.uid(PVC, "volume");
    scene.edit("size: 1Gi", "size: 1Gi, accessModes: [ReadWriteMany]");
    for (flags, name) in [
        ("--replace", "replace_alone"),
        ("--delete-data", "delete_data_alone"),
        ("--replace --delete-data=cluster", "delete_data_of_another"),
    ] {
        scene
            .go(&format!("apply {flags}"))
            .fails()
            .snapshot(&format!("claim_with_{name}"));
    }
    assert_eq!(scene.uid(PVC, "volume"), uid);
    scene
        .go("apply --replace=volume --delete-data=volume")
        .ok()
        .snapshot("replace_claim");
    assert_eq!(
        scene.get(PVC, "volume")["spec"]["accessModes"],
        json!(["ReadWriteMany"])
    );
}

#[test]
fn replacing_a_stateful_set_keeps_its_pvcs_or_needs_delete_data() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&manifests("db", &[SET])]);
    eventually("the set's claim", || scene.has(PVC, "data-db-0"));
    let uid = scene.uid(PVC, "data-db-0");
    scene.edit(
        "serviceName: db",
        "serviceName: two, persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}",
    );
    scene
        .go("apply --replace")
        .ok()
        .snapshot("replace_stateful_set");

    eventually("the claim to follow the set", || {
        scene.get(PVC, "data-db-0")["metadata"]["ownerReferences"].is_array()
    });
    scene.edit("serviceName: two", "serviceName: three");
    scene
        .go("apply --replace")
        .fails()
        .snapshot("replace_set_that_owns_claims");
    assert_eq!(scene.uid(PVC, "data-db-0"), uid);
}

#[test]
fn no_flag_replaces_what_is_protected_or_a_crd_with_protected_objects() {
    let widget = manifests(
        "things",
        &["{apiVersion: $NS.test/v1, kind: Widget, metadata: {name: vital}}"],
    );
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[
        &manifests("kinds", &[WIDGETS]),
        &with("protect: true", &widget),
        &frozen("text", "old"),
    ]);
    let uid = scene.uid(CRD, "widgets.$NS.test");
    let kinds = manifests("kinds", &[&WIDGETS.replace("Namespaced", "Cluster")]);
    scene.set(&[&kinds, &with("protect: true", &frozen("text", "new"))]);
    scene
        .go("apply --replace --delete-data")
        .fails()
        .snapshot("replace_protected");
    assert_eq!(
        (scene.uid(CRD, "widgets.$NS.test"), scene.data("text")),
        (uid, json!({"a": "old"}))
    );
}

#[test]
fn an_invalid_value_is_never_read_as_immutability() {
    let Some(scene) = Scene::new(&[]) else { return };
    let object = |labels: &str, value: &str| {
        let rest = format!(
            "metadata: {{name: text, labels: {{{labels}}}}}, immutable: true, data: {{a: {value}}}"
        );
        manifests(
            "text",
            &[&format!("{{apiVersion: v1, kind: ConfigMap, {rest}}}")],
        )
    };
    scene.reach(&[&object("", "old")]);
    let before = scene.get("ConfigMap", "text");
    for value in ["old", "new"] {
        scene.set(&[&object("a: field is immutable", value)]);
        scene
            .go("apply --replace")
            .fails()
            .snapshot(&format!("invalid_label_with_{value}_data"));
    }
    assert_eq!(scene.get("ConfigMap", "text"), before);
}

#[test]
fn an_object_is_not_deleted_for_one_that_may_not_be_created() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&frozen("text", "old")]);
    let proxy = Proxy::new(scene.cluster);
    let maps = format!("{}/configmaps", scene.namespace);
    proxy.rule(move |request| {
        if request.method == "POST" && request.path.ends_with(&maps) {
            Action::Status(403)
        } else {
            Action::Pass
        }
    });
    scene.use_kubeconfig(proxy.kubeconfig());
    scene.set(&[&frozen("text", "new")]);
    scene
        .go("apply --replace")
        .fails()
        .snapshot("replacement_may_not_be_created");
    assert_eq!(scene.data("text"), json!({"a": "old"}));
}
