//! Releases that Helm installed.

use lodestate_testkit::{BUSYBOX, control_plane, node};
use serde_json::json;

use super::{data, fixture, yaml};
use crate::project;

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
    assert!(
        cluster
            .get("v1", "Secret", namespace, "sh.helm.release.v1.app.v1")
            .is_some()
    );
    project
        .run(&["plan", "--detailed-exitcode"])
        .ok()
        .snapshot("plan_after_adoption");

    project.run(&["forget", "app", "--yes"]).ok();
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
fn an_adopted_release_keeps_its_random_secrets_and_a_stale_record_means_nothing() {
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
