//! A workload never leaves its data behind unasked, and a PersistentVolumeClaim outlives
//! every delete.

use lodestate_testkit::{BUSYBOX, eventually, node, snapshot_runs};
use serde_json::{Value, json};

use crate::scene::{PVC, Scene, VOLUME, WIDGETS, manifests, map, with};

fn workload(name: &str, image: &str, args: &str) -> String {
    crate::scene::workload(name, &format!("container: {{image: '{image}'}}, {args}"))
}

fn db(args: &str) -> String {
    workload("db", "db:1", args)
}

#[test]
fn each_way_to_an_empty_claim_is_refused_with_a_way_that_keeps_the_data() {
    let Some(scene) = Scene::new(&[]) else { return };
    let first = db("storage: {/data: 1Gi}");
    scene.reach(&[&first]);
    let uid = scene.uid(PVC, "db-data");
    let renamed = workload("store", "db:2", "storage: {/data: 1Gi}");
    let cases = [
        (
            db("storage: {/var/lib: 1Gi}"),
            db("storage: {/var/lib: {size: 1Gi, name: data}}"),
        ),
        (
            db("kind: StatefulSet, storage: {/data: 1Gi}"),
            db("kind: StatefulSet, storage: {/data: {claim: db-data}}"),
        ),
        (
            db("namespace: $NS-other, storage: {/data: 1Gi}"),
            first.clone(),
        ),
        (renamed.clone(), with("renamedFrom: db", &renamed)),
    ];
    let mut refusals = Vec::new();
    for (emptying, keeping) in &cases {
        scene.set(&[emptying]);
        refusals.push(scene.go("plan").fails());
        scene.set(&[keeping]);
        scene.go("apply --delete-data").ok();
        assert_eq!(scene.uid(PVC, "db-data"), uid, "{keeping}");
        assert_eq!(
            scene.cluster.list("v1", PVC, &scene.namespace).len(),
            1,
            "{keeping}"
        );
        scene.reach(&[&first]);
    }
    snapshot_runs("ways_to_keep_the_data", &refusals);

    scene.set(&[&renamed]);
    scene.go_without_writing("apply --target store").fails();
    scene.go("apply --replace=store").ok();
    assert!(scene.has(PVC, "store-data") && scene.has(PVC, "db-data"));
}

#[test]
fn a_claim_of_its_own_and_one_that_a_destroy_has_kept_are_not_left_behind_either() {
    let Some(scene) = Scene::new(&[]) else { return };
    let with_claim = |name: &str| {
        [
            format!("{name}: {{type: k8s.persistent-volume-claim.v1, args: {{size: 1Gi}}}}"),
            db(&format!(
                "storage: {{/data: {{claim: '${{{{ {name}.persistentVolumeClaim }}}}'}}, /logs: 1Gi}}"
            )),
        ]
    };
    let [claim, user] = with_claim("one");
    scene.reach(&[&claim, &user]);
    let [other_claim, other_user] = with_claim("two");
    scene.set(&[&other_claim, &other_user]);
    let renamed = scene.go("plan --json").fails().json()["refusals"].take();
    assert!(
        renamed
            .to_string()
            .contains("set `renamedFrom: one` on `two`"),
        "{renamed}"
    );

    scene.set(&[&claim, &user]);
    scene.go("destroy").ok();
    scene.set(&[&claim, &user.replace("/logs", "/journal")]);
    scene.go_without_writing("apply").fails().says("name: logs");
}

#[test]
fn ordinary_edits_to_storage_are_not_refused() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&db("storage: {/data: 1Gi}")]);
    scene.reach(&[&db("storage: {/data: 1Gi, /more: 1Gi}")]);
    scene.reach(&[&db("storage: {/more: 1Gi}")]);
    scene.reach(&[&db("storage: {/more: 1Gi, /third: 1Gi}")]);
    scene.reach(&[&workload("queue", "broker", "storage: {/data: 1Gi}")]);
}

#[test]
fn data_is_still_there_after_its_path_has_changed() {
    let Some(cluster) = node() else { return };
    let yaml = |path: &str, name: &str| {
        format!(
            "name: $NAME\nnamespace: $NS\ndefaults: {{k8sCluster: cluster}}\ninstances:
  cluster: {{type: k8s.existing-cluster.v1}}
  db:
    type: k8s.apps.workload.v1
    args:
      storage: {{{path}: {{size: 1Gi, class: $NS{name}}}}}
      container: {{image: '{BUSYBOX}', command: [sh, -c, 'echo {path} >>{path}/seen; exec sleep 999']}}
      spec: {{template: {{spec: {{terminationGracePeriodSeconds: 0}}}}}}\n"
        )
    };
    let project = crate::project(cluster, &yaml("/data", ""));
    let folder = cluster.volume(&project.namespace);
    project.apply();
    project.set_yaml(&yaml("/srv", ", name: data"));
    project.apply();
    eventually("both pods to have written", || {
        std::fs::read_to_string(folder.join("seen")).is_ok_and(|it| it == "/data\n/srv\n")
    });
}

fn owned_by(scene: &Scene, kind: &str, name: &str) -> Value {
    let owner = scene.get(kind, name);
    json!([{"apiVersion": owner["apiVersion"], "kind": kind, "name": name, "uid": owner["metadata"]["uid"], "controller": true}])
}

fn claim(scene: &Scene, name: &str, owners: &Value) {
    scene.cluster.create(&json!({
        "apiVersion": "v1", "kind": PVC,
        "metadata": {"name": name, "namespace": scene.namespace, "ownerReferences": owners},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }));
}

#[test]
fn an_object_is_kept_if_a_claim_hangs_on_it_by_any_chain_of_owners() {
    let Some(scene) = Scene::new(&[]) else { return };
    let crd = manifests("crd", &[WIDGETS]);
    let widget = manifests(
        "db",
        &["{apiVersion: $NS.test/v1, kind: Widget, metadata: {name: db}}"],
    );
    scene.reach(&[&crd, &widget, &map("anchor", ""), &map("plain", "")]);
    let mut owners = owned_by(&scene, "Widget", "db");
    for name in ["one", "two"] {
        let metadata =
            json!({"name": name, "namespace": scene.namespace, "ownerReferences": owners});
        scene
            .cluster
            .create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
        owners = owned_by(&scene, "ConfigMap", name);
    }
    claim(&scene, "deep", &owners);
    claim(&scene, "anchored", &owned_by(&scene, "ConfigMap", "anchor"));

    let kept = scene.reach(&[&crd]);
    assert!(scene.has("Widget", "db") && scene.has("ConfigMap", "anchor"));
    assert!(!scene.has("ConfigMap", "plain"));
    let deleted = scene.go("apply --delete-data=db").ok();
    snapshot_runs("owner_chain", &[kept, deleted]);
    assert!(!scene.has("Widget", "db") && scene.has(PVC, "anchored"));
}

#[test]
fn an_ephemeral_volume_keeps_neither_its_workload_nor_its_namespace() {
    let volume = "{name: tmp, ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}}";
    let pod = format!(
        "{{apiVersion: v1, kind: Pod, metadata: {{name: job}}, spec: {{containers: [{{name: c, image: c}}], volumes: [{volume}]}}}}"
    );
    let Some(scene) = Scene::bare(&[&manifests("job", &[&pod])]) else {
        return;
    };
    scene.go("apply").ok();
    if !scene.has(PVC, "job-tmp") {
        let owners = owned_by(&scene, "Pod", "job");
        let body = json!({
            "apiVersion": "v1", "kind": PVC,
            "metadata": {"name": "job-tmp", "namespace": scene.namespace, "ownerReferences": owners},
            "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
        });
        // The controller may be quicker.
        let path = format!(
            "/api/v1/namespaces/{}/persistentvolumeclaims",
            scene.namespace
        );
        scene.cluster.request("POST", &path, Some(&body));
    }
    assert!(scene.has(PVC, "job-tmp"));
    scene.go("destroy --no-wait").ok().never_says("kept");
    assert!(!scene.has_state());
}

#[test]
fn a_claim_that_was_bound_and_grown_is_no_change_also_after_an_adoption() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.given(
        "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: none.test/none, allowVolumeExpansion: true}
---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: $NS}, spec: {storageClassName: $NS, capacity: {storage: 1Gi},
  accessModes: [ReadWriteOnce], csi: {driver: none.test, volumeHandle: $NS}}}",
    );
    let by_hand = scene.cluster.as_manager("kubectl-edit");
    by_hand.create(&json!({
        "apiVersion": "v1", "kind": PVC, "metadata": {"name": "data", "namespace": scene.namespace},
        "spec": {"storageClassName": scene.namespace, "volumeName": scene.namespace,
            "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    }));
    eventually("the binding", || {
        scene.get(PVC, "data")["status"]["phase"] == "Bound"
    });
    let grow = |size| {
        let patch = json!({"spec": {"resources": {"requests": {"storage": size}}}});
        by_hand.patch("v1", PVC, &scene.namespace, "data", &patch);
    };
    grow("2Gi");
    let data = |size: &str, label: &str| {
        let spec = format!(
            "{{volumeName: '', accessModes: [ReadWriteOnce], resources: {{requests: {{storage: {size}}}}}}}"
        );
        manifests(
            "data",
            &[&format!(
                "{{apiVersion: v1, kind: {PVC}, metadata: {{name: data, labels: {{a: {label}}}}}, spec: {spec}}}"
            )],
        )
    };
    let size = || scene.get(PVC, "data")["spec"]["resources"]["requests"]["storage"].take();
    scene.set(&[&data("1Gi", "x")]);
    scene.go("apply --adopt").ok();
    scene.reach(&[&data("1Gi", "other")]);
    assert_eq!(size(), "2Gi");
    grow("3Gi");
    scene
        .go_without_writing("apply --replace --delete-data")
        .ok()
        .says("No changes");
    scene.reach(&[&data("4Gi", "other")]);
    assert_eq!(size(), "4Gi");

    // The project's own wish to shrink it is not passed over in silence.
    scene.set(&[&data("500Mi", "other")]);
    scene
        .go_without_writing("apply")
        .fails()
        .says("--delete-data=data");
}

#[test]
fn a_claim_does_not_silently_become_an_empty_dir() {
    let set = |volume: &str| {
        let pod = format!(
            "{{containers: [{{name: db, image: db}}], volumes: [{{name: data, {volume}}}]}}"
        );
        let deployment = format!(
            "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: db}}, spec: {{selector: {{matchLabels: {{a: b}}}},
              template: {{metadata: {{labels: {{a: b}}}}, spec: {pod}}}}}}}"
        );
        manifests("db", &[&deployment])
    };
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[VOLUME, &set("persistentVolumeClaim: {claimName: volume}")]);
    scene.set(&[&set("emptyDir: {}")]);
    scene
        .go_without_writing("apply")
        .fails()
        .says("would start on an emptyDir");
}

#[test]
fn the_advice_for_a_renamed_for_each_works() {
    let group = |name| {
        with(
            "forEach: [acme, bob]",
            &workload(name, "db:1", "storage: {/data: 1Gi}"),
        )
    };
    let Some(scene) = Scene::new(&[]) else { return };
    scene.reach(&[&group("old")]);
    scene.set(&[&group("new")]);
    scene
        .go("plan")
        .fails()
        .says("set `renamedFrom: old` on `new`")
        .never_says("{claim:");
    scene.reach(&[&with("renamedFrom: old", &group("new"))]);
    assert_eq!(scene.cluster.list("v1", PVC, &scene.namespace).len(), 2);
}

#[test]
fn a_workload_stops_before_another_mounts_its_claim() {
    let Some(cluster) = node() else { return };
    let yaml = |args: &str| {
        let script = "trap \"until [ -e /data/go ]; do sleep 0.2; done; echo stopped >>/data/log; exit\" TERM; echo started >>/data/log; sleep 999 & wait";
        let container = format!("container: {{image: '{BUSYBOX}', command: [sh, -c, '{script}']}}");
        let db = crate::scene::workload(
            "db",
            &format!(
                "{args}, {container}, spec: {{minReadySeconds: 0, template: {{spec: {{terminationGracePeriodSeconds: 600}}}}}}"
            ),
        );
        format!("{}  {db}\n", crate::manifests::HEAD)
    };
    let project = crate::project(cluster, &yaml("storage: {/data: {size: 1Gi, class: $NS}}"));
    let log = cluster.volume(&project.namespace).join("log");
    let logged = |text: &str| {
        eventually(text, || {
            std::fs::read_to_string(&log).is_ok_and(|it| it == text)
        })
    };
    project.apply();
    logged("started\n");
    project.set_yaml(&yaml(
        "kind: StatefulSet, storage: {/data: {claim: db-data}}",
    ));
    // The second run finds the old workload being deleted.
    for _ in 0..2 {
        project
            .run(&["apply", "--yes", "--timeout", "1s"])
            .fails()
            .says("it stops first");
        assert_eq!(
            cluster
                .list("apps/v1", "StatefulSet", &project.namespace)
                .len(),
            0
        );
    }
    std::fs::write(log.with_file_name("go"), "").unwrap();
    project.apply();
    logged("started\nstopped\nstarted\n");
    project.assert_no_changes();
}
