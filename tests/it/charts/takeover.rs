//! Releases that Helm installed.

use lodestate_testkit::{BUSYBOX, control_plane, node};
use serde_json::json;

use super::{data, fixture, yaml};
use crate::{
    project,
    scene::{Scene, chart, map},
};

#[test]
fn a_release_that_helm_installed_is_adopted_with_no_pod_restarted() {
    let Some(cluster) = node() else { return };
    let project = project(
        cluster,
        &yaml(
            "web",
            &format!("values: {{image: '{BUSYBOX}', replicas: 1}}"),
        ),
    );
    let namespace = &project.namespace;
    let values = format!("image={BUSYBOX},replicas=1,extra=dropped");
    cluster
        .helm(&[
            "install",
            "app",
            &fixture("web"),
            "-n",
            namespace,
            "--create-namespace",
            "--wait",
            "--set",
            &values,
        ])
        .ok();
    let pods = || {
        Vec::from_iter(
            cluster
                .list("v1", "Pod", namespace)
                .iter()
                .map(|pod| pod["metadata"]["uid"].clone()),
        )
    };
    let before = pods();

    project
        .run(&["apply", "--yes"])
        .fails()
        .snapshot("unadopted_release");
    project
        .run(&["apply", "--yes", "--adopt"])
        .ok()
        .snapshot("adopt_release");
    assert_eq!((pods(), before.len()), (before, 1));
    assert_eq!(
        data(cluster, &project, "ConfigMap", "app"),
        json!({"index.html": "hello"})
    );
    cluster
        .helm(&["uninstall", "app", "-n", namespace])
        .fails()
        .says("not found");
    project
        .run(&["secret", "list"])
        .ok()
        .says("Helm record of the release app, retired");
    project
        .run(&["plan", "--detailed-exitcode"])
        .ok()
        .snapshot("plan_after_adoption");

    project.run(&["forget", "app", "--yes"]).ok();
    cluster
        .helm(&["list", "-n", namespace])
        .ok()
        .says("deployed");
    let back = ["--server-side=true", "--force-conflicts", "--set", &values];
    cluster
        .helm(
            &[
                &["upgrade", "app", &fixture("web"), "-n", namespace],
                &back[..],
            ]
            .concat(),
        )
        .ok();
    assert_eq!(
        data(cluster, &project, "ConfigMap", "app")["extra"],
        r#""dropped""#
    );
}

#[test]
fn an_adopted_release_keeps_its_random_secrets_and_is_installed_anew_after_a_destroy() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let observer = format!(
        "  seen: {{type: k8s.helm-chart.v1, args: {{chart: {{path: '{}'}}}}}}\n",
        fixture("observer")
    );
    let project = project(cluster, &(yaml("random", "") + &observer));
    for (release, chart) in [("app", "random"), ("seen", "observer")] {
        cluster
            .helm(&[
                "install",
                release,
                &fixture(chart),
                "-n",
                &project.namespace,
                "--create-namespace",
            ])
            .ok();
    }
    let release = || data(cluster, &project, "ConfigMap", "seen")["release"].take();
    let before = data(cluster, &project, "Secret", "careless");
    project.run(&["apply", "--yes", "--adopt"]).ok();
    assert_eq!(data(cluster, &project, "Secret", "careless"), before);
    assert_eq!(release(), "install=false upgrade=true revision=1");

    project.destroy();
    project.apply();
    assert_eq!(release(), "install=true upgrade=false revision=1");
}

#[test]
fn helm_keeps_the_rest_of_a_release_of_which_one_object_is_adopted() {
    let Some(scene) = Scene::new(&[&map("ours", "")]) else {
        return;
    };
    let template =
        |name| format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}}}");
    scene.write_chart(&[&template("ours"), &template("theirs")]);
    let helm = |args: &[&str]| {
        scene
            .cluster
            .helm(&[args, &["-n", &scene.namespace]].concat())
            .ok()
    };
    helm(&[
        "install",
        "old",
        scene.dir().join("chart").to_str().unwrap(),
    ]);
    scene
        .go("apply --adopt")
        .ok()
        .snapshot("adopt_part_of_a_release");
    scene.assert_no_changes();
    helm(&["uninstall", "old"]);
    assert!(scene.has("ConfigMap", "ours") && !scene.has("ConfigMap", "theirs"));
}

#[test]
fn a_record_that_an_earlier_adoption_has_left_is_retired() {
    let Some(scene) = Scene::new(&[]) else { return };
    scene.write_chart(&["{apiVersion: v1, kind: ConfigMap, metadata: {name: app}}"]);
    scene.reach(&[&chart("")]);
    // Helm's record of the same objects, which stay the project's.
    let folder = scene.dir().join("chart");
    let helm = |args: &[&str]| {
        scene
            .cluster
            .helm(&[args, &["-n", &scene.namespace]].concat())
    };
    helm(&[
        "install",
        "app",
        folder.to_str().unwrap(),
        "--take-ownership",
    ])
    .ok();
    scene.write_chart(&["{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {a: b}}"]);
    scene.go("apply").ok();
    helm(&["uninstall", "app"]).fails();
    assert!(scene.has("ConfigMap", "app"));
}
