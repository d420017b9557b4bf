//! What prune and destroy delete, and what they keep.

use lodestate_testkit::{Action, Proxy, eventually};
use serde_json::json;

use crate::scene::{
    CRD, LOGIN, PVC, SET, Scene, VOLUME, WIDGETS, after_the_plan, config_map, manifests, map, with,
};

#[test]
fn a_pvc_is_kept_with_its_namespace_and_passwords_and_taken_back() {
    let Some(scene) = Scene::bare(&[]) else {
        return;
    };
    scene.reach(&[VOLUME, LOGIN]);
    let uid = scene.uid(PVC, "volume");
    let password = scene.get("Secret", "login")["data"].take();
    scene.go("destroy").ok().snapshot("destroy_keeps_claim");
    assert!(!scene.has("Secret", "login") && scene.has("Namespace", "$NS"));

    // Not even a project that has stopped declaring the secret drops it.
    scene.set(&[]);
    scene.go("apply").ok();
    scene.reach(&[VOLUME, LOGIN]).snapshot("take_back_claim");
    assert_eq!(
        (
            scene.uid(PVC, "volume"),
            scene.get("Secret", "login")["data"].take()
        ),
        (uid, password)
    );

    scene
        .go("destroy --delete-data --no-wait")
        .ok()
        .snapshot("destroy_with_data");
    assert!(!scene.has(PVC, "volume") && !scene.has("Namespace", "$NS") && !scene.has_state());
}

#[test]
fn delete_data_can_be_narrowed_to_one_instance() {
    let disk = "{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS}, spec: {storageClassName: $NS,
        capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /none}}}";
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[VOLUME, &manifests("disk", &[disk])]);
    scene.set(&[]);
    scene
        .go("apply --delete-data=volume")
        .ok()
        .snapshot("delete_data_of_one_instance");
    assert!(!scene.has(PVC, "volume") && scene.has("PersistentVolume", "$NS"));
    scene.assert_no_changes();
    scene.go("apply --delete-data").ok();
    assert!(!scene.has("PersistentVolume", "$NS"));
}

#[test]
fn the_pvcs_of_a_stateful_set_are_kept_with_its_passwords_in_anybodys_namespace() {
    let (db, Some(scene)) = (manifests("db", &[SET]), Scene::new(&[])) else {
        return;
    };
    scene.given(
        "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-db-7, namespace: $NS},
          spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}",
    );
    scene.reach(&[&db, LOGIN]);
    eventually("the set's claim", || scene.has(PVC, "data-db-0"));
    let uid = scene.uid(PVC, "data-db-0");
    let password = scene.get("Secret", "login")["data"].take();
    scene
        .go("destroy")
        .ok()
        .snapshot("destroy_keeps_claims_of_set");
    assert!(!scene.has("StatefulSet", "db"));

    scene
        .go("apply --delete-data")
        .ok()
        .snapshot("take_back_claims_of_set");
    scene.assert_no_changes();
    assert_eq!(
        (
            scene.uid(PVC, "data-db-0"),
            scene.get("Secret", "login")["data"].take()
        ),
        (uid, password)
    );

    scene.go("destroy --delete-data").ok();
    assert!(!scene.has(PVC, "data-db-0") && scene.has(PVC, "data-db-7") && !scene.has_state());
}

#[test]
fn an_object_whose_pvcs_would_go_with_it_is_kept() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.given(WIDGETS);
    scene.reach(&[&manifests(
        "db",
        &["{apiVersion: $NS.test/v1, kind: Widget, metadata: {name: db}}"],
    )]);
    scene.given(&format!(
        "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: made, namespace: $NS,
          ownerReferences: [{{apiVersion: $NS.test/v1, kind: Widget, name: db, uid: {}}}]}},
          spec: {{accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}}}}}",
        scene.uid("Widget", "db")
    ));
    scene.reach(&[]).snapshot("prune_owner_of_claim");
    assert!(scene.has("Widget", "db"));
    scene.go("apply --delete-data=db").ok();
    assert!(!scene.has("Widget", "db"));
}

#[test]
fn a_crd_is_kept_while_others_have_objects_of_it() {
    let ours = "{apiVersion: $NS.test/v1, kind: Widget, metadata: {name: ours}}";
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[
        &manifests("kinds", &[WIDGETS]),
        &manifests("things", &[ours]),
    ]);
    scene
        .go("destroy --target kinds --delete-data")
        .ok()
        .snapshot("destroy_crd_in_use");
    scene
        .given("{apiVersion: $NS.test/v1, kind: Widget, metadata: {name: theirs, namespace: $NS}}");
    scene.reach(&[]).snapshot("prune_crd_with_foreign_objects");
    assert!(scene.has("Widget", "theirs") && !scene.has("Widget", "ours"));
    scene.go("destroy --delete-data").ok();
    assert!(!scene.has(CRD, "widgets.$NS.test") && !scene.has_state());
}

#[test]
fn a_namespace_goes_with_what_derives_from_our_objects() {
    let web = "web: {type: k8s.apps.workload.v1, args: {container: {image: web, port: 80}}}";
    let Some(scene) = Scene::bare(&[]) else {
        return;
    };
    scene.reach(&[web]);
    eventually("a pod", || {
        !scene.cluster.list("v1", "Pod", &scene.namespace).is_empty()
    });
    scene
        .go("destroy --no-wait")
        .ok()
        .snapshot("destroy_namespace_with_pods");
    assert!(!scene.has("Namespace", "$NS") && !scene.has_state());
}

#[test]
fn a_namespace_is_kept_for_a_foreign_object_even_one_that_comes_after_the_plan() {
    let Some(scene) = Scene::bare(&[]) else {
        return;
    };
    scene.reach(&[&map("ours", "")]);
    let output = scene.go_meddling("destroy", after_the_plan, |cluster, namespace| {
        cluster.create(&config_map(namespace, "theirs", &json!({})));
    });
    output.ok().snapshot("foreign_object_after_plan");
    assert!(scene.has("ConfigMap", "theirs") && scene.has("Namespace", "$NS"));
    scene.go("destroy --delete-data --no-wait").ok();
    assert!(!scene.has("Namespace", "$NS") && !scene.has_state());
}

#[test]
fn among_many_namespaces_only_those_with_foreign_objects_are_kept() {
    // The server lists `a-b/` before `a/`, which is not the order of the names.
    let suffixes = ["a", "a-b", "a-b-c", "b", "c"];
    let instances = suffixes.map(|suffix| map(suffix, &format!("namespace: $NS-{suffix}")));
    let Some(scene) = Scene::bare(&[]) else {
        return;
    };
    scene.reach(&instances.each_ref().map(String::as_str));
    let namespace = |suffix: &str| format!("{}-{suffix}", scene.namespace);
    for suffix in ["a", "a-b-c", "c"] {
        scene
            .cluster
            .create(&config_map(&namespace(suffix), "theirs", &json!({})));
    }
    scene.go("destroy --no-wait").ok();
    let kept: Vec<_> = suffixes
        .into_iter()
        .filter(|suffix| scene.has("Namespace", &namespace(suffix)))
        .collect();
    assert_eq!(kept, ["a", "a-b-c", "c"]);
}

#[test]
fn delete_data_never_reaches_the_objects_or_the_state_of_another_project() {
    let Some(scene) = Scene::bare(&[]) else {
        return;
    };
    scene.reach(&[&map("ours", "")]);
    let neighbour = scene.neighbour(&[&map("theirs", "")]);
    neighbour.apply();
    scene
        .go("destroy --delete-data")
        .ok()
        .snapshot("namespace_with_another_project");
    neighbour.assert_no_changes();
    neighbour.destroy();

    let lodger = scene.neighbour(&[]);
    lodger.edit(
        "instances:",
        &scene.expand("state: {namespace: $NS}\ninstances:"),
    );
    lodger.apply();
    scene
        .go("destroy --delete-data")
        .ok()
        .snapshot("namespace_with_another_state");
    assert!(scene.has("Namespace", "$NS"));
}

#[test]
fn the_keep_policy_holds_against_delete_data_even_when_set_after_the_plan() {
    let keep = json!({"metadata": {"annotations": {"helm.sh/resource-policy": "keep"}}});
    let Some(scene) = Scene::bare(&[]) else {
        return;
    };
    scene.reach(&[&map("early", ""), &map("late", "")]);
    scene.change("ConfigMap", "early", &keep);
    let output = scene.go_meddling(
        "destroy --delete-data",
        after_the_plan,
        move |cluster, namespace| {
            cluster.patch("v1", "ConfigMap", namespace, "late", &keep);
        },
    );
    output.ok().snapshot("keep_policy");
    assert!(
        scene.has("ConfigMap", "early")
            && scene.has("ConfigMap", "late")
            && scene.has("Namespace", "$NS")
    );
}

#[test]
fn protect_holds_until_an_apply_lifts_it() {
    let (plain, Some(scene)) = (map("vital", ""), Scene::new(&[])) else {
        return;
    };
    scene.reach(&[&with("protect: true", &plain)]);
    scene
        .go("destroy --delete-data")
        .ok()
        .snapshot("destroy_protected");
    scene.reach(&[]).snapshot("prune_protected");
    scene.set(&[&plain]);
    scene
        .go("destroy --delete-data")
        .ok()
        .snapshot("destroy_once_protected");
    assert!(scene.has("ConfigMap", "vital"));

    scene.reach(&[&with("protect: true", &map("vital", "name: second"))]);
    assert!(scene.has("ConfigMap", "vital"));
    scene
        .reach(&[&map("vital", "name: second")])
        .snapshot("lift_protection");
    assert!(!scene.has("ConfigMap", "vital"));
    scene.go("destroy").ok();
    assert!(!scene.has("ConfigMap", "second") && !scene.has_state());
}

#[test]
fn a_namespace_stays_for_a_protected_object_only_until_that_is_forgotten() {
    let Some(scene) = Scene::bare(&[]) else {
        return;
    };
    scene.reach(&[&with("protect: true", &map("vital", "")), &map("plain", "")]);
    let output = scene.go("destroy --delete-data").ok();
    output.snapshot("namespace_with_protected_object");
    scene.go("forget vital").ok();
    scene
        .go("destroy")
        .ok()
        .snapshot("namespace_with_forgotten_object");
    assert!(scene.has("ConfigMap", "vital"));
}

#[test]
fn nothing_is_pruned_when_a_glob_matches_nothing_or_a_render_fails() {
    let files = "files: {type: k8s.manifests.v1, args: {sources: [objects/*.yaml]}}";
    let chart = "chart: {type: k8s.helm-chart.v1, args: {chart: {path: chart}}}";
    let object =
        |name: &str| format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\n");
    let Some(scene) = Scene::new(&[]) else { return };
    let file = scene.write("objects/one.yaml", &object("filed"));
    scene.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: chart, version: 1.0.0}",
    );
    scene.write("chart/templates/one.yaml", &object("rendered"));
    scene.reach(&[files, chart, &map("plain", "")]);

    std::fs::remove_file(file).unwrap();
    scene.write("chart/templates/one.yaml", "{{ fail \"out of order\" }}");
    scene.set(&[files, chart, &map("plain", "name: moved")]);
    scene
        .go("apply")
        .fails()
        .snapshot("empty_glob_and_failed_render");
    scene
        .go("apply --target plain")
        .ok()
        .snapshot("target_beside_failures");
    assert!(
        ["filed", "rendered", "plain", "moved"]
            .iter()
            .all(|name| scene.has("ConfigMap", name))
    );
}

#[test]
fn an_apply_with_a_target_touches_only_it_and_its_dependencies() {
    let web = |args| with("dependsOn: [db]", &map("web", args));
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[
        &map("db", ""),
        &web(""),
        &map("side", ""),
        &map("gone", ""),
        &map("giver", ""),
    ]);
    let change = "data: {a: b}";
    let db = map("db", change);
    let side = map("side", change);
    scene.set(&[
        &db,
        &web("name: site"),
        &side,
        &map("giver", "name: new"),
        &map("taker", "name: giver"),
    ]);
    scene
        .go("apply --target web,giver")
        .ok()
        .snapshot("apply_targets");
    let left = ["web", "site", "gone", "giver"].map(|name| scene.has("ConfigMap", name));
    assert_eq!(left, [false, true, true, true]);
    assert_eq!(
        [scene.data("db"), scene.data("side")],
        [json!({"a": "b"}), json!(null)]
    );

    scene.go("apply --target gone").ok();
    assert!(!scene.has("ConfigMap", "gone"));
    scene
        .go("apply --target wbe")
        .fails()
        .snapshot("unknown_target");
    scene.go("apply").ok().snapshot("apply_after_targets");
    scene.assert_no_changes();
}

#[test]
fn a_destroy_with_a_target_removes_it_and_its_dependents() {
    let web = with("dependsOn: [db]", &map("web", ""));
    let side = map("side", "");
    let Some(scene) = Scene::bare(&[]) else {
        return;
    };
    scene.reach(&[&map("db", ""), &web, &side]);
    scene
        .go("destroy --target db")
        .ok()
        .snapshot("destroy_target");
    assert_eq!(
        ["db", "web", "side"].map(|name| scene.has("ConfigMap", name)),
        [false, false, true]
    );
    scene.set(&[&with("renamedFrom: side", &map("aside", ""))]);
    scene.go("destroy --target aside --no-wait").ok();
    assert!(!scene.has("Namespace", "$NS"));
}

#[test]
fn only_not_found_means_that_an_object_is_gone() {
    let Some(scene) = Scene::bare(&[]) else {
        return;
    };
    scene.reach(&[&map("hidden", "")]);
    let proxy = Proxy::new(scene.cluster);
    let kubeconfig = scene.cluster.kubeconfig();
    let deny = |answer: fn() -> Action| {
        let namespace = scene.namespace.clone();
        proxy.rule(move |request| {
            if request.path.contains(&format!("{namespace}/configmaps")) {
                answer()
            } else {
                Action::Pass
            }
        });
        scene.use_kubeconfig(proxy.kubeconfig());
    };
    scene.set(&[]);
    let answers: [fn() -> Action; 3] = [
        || Action::Status(403),
        || Action::Status(503),
        || Action::Reply(404, "<h1>No such site</h1>".into()),
    ];
    for (answer, name) in answers
        .into_iter()
        .zip(["forbidden", "unavailable", "wrong_site"])
    {
        deny(answer);
        scene
            .go("apply")
            .fails()
            .snapshot(&format!("unreadable_{name}"));
    }
    scene.use_kubeconfig(kubeconfig);
    scene.go("plan").ok().snapshot("plan_once_readable");
}

#[test]
fn a_namespace_that_may_not_be_read_stays_in_state() {
    let Some(scene) = Scene::bare(&[]) else {
        return;
    };
    scene.reach(&[&map("inside", "")]);
    let proxy = Proxy::new(scene.cluster);
    let ours = format!("/api/v1/namespaces/{}", scene.namespace);
    proxy.rule(move |request| {
        let denied = request.method == "GET"
            && (request.path == ours || request.path == "/api/v1/namespaces");
        if denied {
            Action::Status(403)
        } else {
            Action::Pass
        }
    });
    scene.set(&[&map("inside", "data: {a: b}")]);
    scene
        .go(&format!(
            "apply --kubeconfig {}",
            proxy.kubeconfig().display()
        ))
        .ok();
    scene.go("destroy --no-wait").ok();
    assert!(!scene.has("Namespace", "$NS"));
}
