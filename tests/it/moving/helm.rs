//! Importing a release that Helm has installed.

use lodestate_testkit::{BUSYBOX, control_plane, node};

use crate::project;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/charts/web");

#[test]
fn the_deployed_revision_is_imported_without_its_secrets_and_adopted_with_no_restart() {
    let Some(cluster) = node() else { return };
    let project = project(cluster, "");
    let namespace = &project.namespace;
    std::fs::remove_file(project.dir().join("lodestate.yaml")).unwrap();
    let values = format!(
        "{{image: '{BUSYBOX}', replicas: 1, token: hunter22, greeting: '${{{{ 1.10 }}}}', extra: {{'on': 'no', size: 12345678, db: 'pg://a:hunter33@db'}}}}"
    );
    let values = project.write("../values.yaml", &values);
    let helm = |args: &[&str]| {
        cluster.helm(
            &[
                args,
                &[
                    "shop",
                    CHART,
                    "-n",
                    namespace,
                    "-f",
                    values.to_str().unwrap(),
                ],
            ]
            .concat(),
        )
    };
    helm(&["install", "--create-namespace", "--wait"]).ok();
    helm(&["upgrade", "--set", "replicas=-1"]).fails();
    let versions = || {
        let objects = ["Pod", "Secret"]
            .map(|kind| cluster.list("v1", kind, namespace))
            .concat();
        Vec::from_iter(
            objects
                .iter()
                .map(|it| it["metadata"]["resourceVersion"].clone()),
        )
    };
    let pod = || cluster.list("v1", "Pod", namespace).remove(0)["metadata"]["uid"].take();
    let page = || cluster.get("v1", "ConfigMap", namespace, "shop").unwrap()["data"].take();
    let before = (versions(), pod(), page());

    let release = ["import", "--helm-release", "$NS/shop"];
    project
        .run(&release)
        .fails()
        .says("the chart `web`")
        .says("--chart");
    let imported = project.run(
        &[
            &release[..],
            &["--chart", CHART, "--name", "$NAME", "-o", "lodestate.yaml"],
        ]
        .concat(),
    );
    imported
        .ok()
        .says("revision 2 is failed")
        .says("Do not run `helm uninstall shop`")
        .says("export TOKEN");
    assert!(!imported.contains("hunter") && !project.read("lodestate.yaml").contains("hunter"));
    assert_eq!(versions(), before.0);

    project.set_env("TOKEN", "hunter22");
    project.set_env("EXTRA_DB", "pg://a:hunter33@db");
    project
        .run(&["apply", "--yes", "--adopt"])
        .ok()
        .never_says("hunter");
    assert_eq!((pod(), page()), (before.1, before.2));
    project.assert_no_changes();
}

#[test]
fn flux_is_named_and_a_wrong_release_or_chart_is_refused() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project(cluster, "");
    let namespace = &project.namespace;
    project.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: tiny, version: 1.2.3}",
    );
    let labels =
        "{helm.toolkit.fluxcd.io/name: tiny, helm.toolkit.fluxcd.io/namespace: flux-system}";
    project.write(
        "chart/templates/a.yaml",
        &format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: a, labels: {labels}}}"),
    );
    let chart = project.dir().join("chart");
    cluster
        .helm(&[
            "install",
            &project.name,
            chart.to_str().unwrap(),
            "-n",
            namespace,
            "--create-namespace",
        ])
        .ok();

    let import = |release: &str, chart: &str| {
        project.run(&["import", "--helm-release", release, "--chart", chart])
    };
    import("$NS/$NAME", "oci://registry.shop.test/charts/tiny")
        .ok()
        .says("flux suspend helmrelease tiny -n flux-system")
        .says("repo: oci://registry.shop.test/charts\n")
        .says("version: 1.2.3");
    import("default/$NAME", "chart")
        .fails()
        .says(&project.expand("Did you mean $NS/$NAME?"));
    import("$NS/$NAME", CHART)
        .fails()
        .says("the release is of the chart `tiny`");
    import("$NS/$NAME", "stable/tiny")
        .fails()
        .says("there is no chart at");
    import("$NAME", "chart").fails().says("NAMESPACE/NAME");
}

#[test]
fn a_large_integer_is_printed_as_it_was_whichever_way_it_was_given() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project(cluster, "");
    project.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: tiny, version: 1.2.3}",
    );
    let map = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {a: '{{ .Values.a }} {{ .Values.b }}'}";
    project.write("chart/templates/a.yaml", map);
    let values = project.write("values.yaml", "b: 7654321");
    let chart = project.dir().join("chart");
    let [chart, values] = [&chart, &values].map(|it| it.to_str().unwrap());
    let install = [
        "install",
        "tiny",
        chart,
        "--set",
        "a=12345678",
        "-f",
        values,
    ];
    cluster
        .helm(
            &[
                &install[..],
                &["-n", &project.namespace, "--create-namespace"],
            ]
            .concat(),
        )
        .ok();
    std::fs::remove_file(project.dir().join("lodestate.yaml")).unwrap();
    let import = "import --helm-release $NS/tiny --chart chart --name $NAME -o lodestate.yaml";
    project.run(&Vec::from_iter(import.split(' '))).ok();
    project.run(&["apply", "--yes", "--adopt"]).ok();
    let map = cluster
        .get("v1", "ConfigMap", &project.namespace, "a")
        .unwrap();
    assert_eq!(map["data"]["a"], "12345678 7.654321e+06");
}
