//! Helm charts: rendering, planning and taking over, with the charts in `tests/fixtures/charts`.

mod as_helm;
mod hooks;
mod random;
mod sources;
mod takeover;

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_testkit::{
    BUSYBOX, Cluster, Project, Proxy, control_plane, http_get, node, tool, wait_for,
};
use serde_json::{Value, json};

use crate::{offline, project};

const HEAD: &str = "name: $NAME\nnamespace: $NS\ndefaults: {k8sCluster: cluster}\ninstances:
  cluster: {type: k8s.existing-cluster.v1, args: {internalIpsPolicy: always}}\n";

fn fixture(chart: &str) -> String {
    format!(
        "{}/tests/fixtures/charts/{chart}",
        env!("CARGO_MANIFEST_DIR")
    )
}

/// A project whose instance `app` is a fixture chart, with these further args in flow style.
fn yaml(chart: &str, args: &str) -> String {
    format!(
        "{HEAD}  app: {{type: k8s.helm-chart.v1, args: {{chart: {{path: '{}'}}, {args}}}}}\n",
        fixture(chart)
    )
}

/// Puts a `helm` on the project's `PATH` that notes its arguments. The closure takes the notes.
fn watch_helm(project: &Project) -> impl Fn() -> String + use<> {
    let script = project.root().join("bin/helm");
    let log = project.root().join("helm-calls");
    fs::create_dir(project.root().join("bin")).unwrap();
    let text = format!(
        "#!/bin/sh\necho \"$@\" >>'{}'\nexec '{}' \"$@\"\n",
        log.display(),
        tool("helm").display()
    );
    fs::write(&script, text).unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    project.set_env(
        "PATH",
        format!("{}/bin:/usr/bin:/bin", project.root().display()),
    );
    move || {
        let calls = fs::read_to_string(&log).unwrap_or_default();
        fs::write(&log, "").unwrap();
        calls
    }
}

/// Copies a fixture chart into the project's folder, for a test to change.
fn copy_chart(project: &Project, chart: &str) {
    lodestate_testkit::run(
        std::process::Command::new("cp")
            .arg("-r")
            .arg(fixture(chart))
            .arg(project.dir()),
    )
    .ok();
    project.edit(&fixture(chart), chart);
}

fn data(cluster: &Cluster, project: &Project, kind: &str, name: &str) -> Value {
    cluster.get("v1", kind, &project.namespace, name).unwrap()["data"].take()
}

fn config_map(project: &Project, name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": project.namespace}, "data": data})
}

fn any_file_holds(folder: &Path, text: &str) -> bool {
    fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .any(|path| match fs::read(&path) {
            Ok(bytes) => String::from_utf8_lossy(&bytes).contains(text),
            Err(_) => any_file_holds(&path, text),
        })
}

#[test]
fn a_chart_serves_and_its_services_can_be_wired_to() {
    let Some(cluster) = node() else { return };
    let args = format!(
        "values: {{image: '{BUSYBOX}', replicas: 1}}, valuesFiles: [v.yaml], service: {{external: true}}"
    );
    let user = "  user: {type: k8s.config-map.v1, args: {data: {metrics: '${{ app.services.app-metrics.host }}'}}}\n";
    let project = project(cluster, &(yaml("web", &args) + user));
    project.write("v.yaml", "greeting: ahoy\nreplicas: 9\n");
    project.run(&["validate"]).ok();
    project.apply().says("app says ahoy.");

    let port = project
        .run(&["output", "app.service.ports[0].nodePort"])
        .ok()
        .json();
    assert_eq!(
        wait_for("the page", || http_get(&format!(
            "http://{}:{port}/",
            cluster.node_ip()
        ))),
        "ahoy"
    );
    assert_eq!(
        data(cluster, &project, "ConfigMap", "user")["metrics"],
        project.expand("app-metrics.$NS.svc.cluster.local")
    );
    assert_eq!(
        project
            .run(&["output", "app.workloads.app.kind"])
            .ok()
            .stdout
            .trim(),
        "Deployment"
    );
    project.assert_no_changes();
    project.destroy();
    assert!(
        cluster
            .get("apps/v1", "Deployment", &project.namespace, "app")
            .is_none()
    );
}

#[test]
fn render_needs_no_cluster_and_validate_needs_no_helm() {
    let project = offline(&yaml(
        "web",
        r#"values: {extra: {text: "a\x85\u2028b\n---\n{{ . }}", number: 0644}}"#,
    ));
    let calls = watch_helm(&project);
    project.run(&["validate"]).ok();
    assert_eq!(calls(), "");
    project.run(&["render"]).ok().snapshot("render");
}

#[test]
fn a_template_error_names_the_instance_and_the_line() {
    let project = offline(&yaml("web", "values: {greeting: null}"));
    copy_chart(&project, "web");
    project.run(&["render"]).fails().snapshot("template_error");
    project.edit("null", "hi");
    project.write("web/templates/NOTES.txt", "fine\n{{ .Values.a.b }}\n");
    project.run(&["render"]).fails().snapshot("notes_error");
}

#[test]
fn a_secret_in_values_reaches_no_output_argument_or_file() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let secrets = "secrets: {token: {env: TOKEN}}\n";
    let project = project(
        cluster,
        &(yaml("web", "values: {token: '${{ secrets.token }}'}") + secrets),
    );
    copy_chart(&project, "web");
    let calls = watch_helm(&project);
    for (token, works) in [
        ("first-s3cr3t", true),
        ("second-s3cr3t", true),
        ("third s3cr3t", false),
    ] {
        project.set_env("TOKEN", token);
        for command in [&["render"][..], &["plan", "--json"], &["apply", "--yes"]] {
            let output = project
                .run(command)
                .never_says("s3cr3t")
                .never_says(&STANDARD.encode(token));
            if works {
                output.ok()
            } else {
                output
                    .fails()
                    .snapshot(&format!("secret_in_template_error_of_{}", command[0]))
            };
        }
        assert!(!any_file_holds(project.root(), "s3cr3t"));
        assert!(calls().contains("--values=-"));
    }
    assert_eq!(
        data(cluster, &project, "Secret", "app")["token"],
        STANDARD.encode("second-s3cr3t")
    );
    assert_eq!(fs::read_dir(project.root().join("tmp")).unwrap().count(), 0);
}

/// Writes the CRD of `Gadget` to `gadgets.yaml`, and makes a copy of the chart `observer`
/// ask for it.
///
/// The group is the project's own. The cluster is shared, so a kind in the group that the
/// fixture asks for would change the chart's render in every other test, between its
/// apply and its next plan.
fn observe_own_gadgets(project: &Project) {
    let group = "$NS.example.com";
    copy_chart(project, "observer");
    let template = project.read("observer/templates/seen.yaml");
    project.write(
        "observer/templates/seen.yaml",
        &template.replace("observed.example.com", group),
    );
    let widgets = fs::read_to_string(fixture("untidy/crds/widgets.yaml")).unwrap();
    let gadgets = widgets
        .replace("untidy.example.com", group)
        .replace("Wid", "Gad")
        .replace("wid", "gad");
    project.write("gadgets.yaml", &gadgets);
}

#[test]
fn a_kind_that_someone_else_defines_changes_a_chart_that_asks_for_it() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project(cluster, &yaml("observer", ""));
    observe_own_gadgets(&project);
    project.apply();
    project.assert_no_changes();
    cluster.apply_file(&project.dir().join("gadgets.yaml"));
    let changed =
        || Some(project.run(&["plan", "--detailed-exitcode"])).filter(|it| it.exit_code != Some(0));
    wait_for("discovery to have the kind", changed)
        .code(2)
        .snapshot("plan_after_a_kind_appears");
}

#[test]
fn a_chart_sees_its_cluster_and_the_kinds_about_to_be_defined() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let definitions = "  kinds: {type: k8s.manifests.v1, args: {sources: [gadgets.yaml]}}\n";
    let project = project(
        cluster,
        &(yaml("observer", "values: {setting: a}") + definitions),
    );
    observe_own_gadgets(&project);
    cluster.create_namespace(&project.namespace);
    cluster.apply(&config_map(&project, "neighbour", json!({"word": "hello"})));

    project
        .run(&["plan"])
        .ok()
        .snapshot("plan_with_kinds_to_come");
    project.apply();
    let version = cluster.request("GET", "/version", None).1["gitVersion"].take();
    let mut seen = json!({"setting": "a", "release": "install=true upgrade=false revision=1", "version": version,
        "removedApi": "false", "neighbour": "hello", "gadgets": "true"});
    assert_eq!(data(cluster, &project, "ConfigMap", "app"), seen);
    project.assert_no_changes();

    cluster.apply(&config_map(
        &project,
        "neighbour",
        json!({"word": "changed"}),
    ));
    project.apply();
    (seen["neighbour"], seen["release"]) = (
        "changed".into(),
        "install=false upgrade=true revision=2".into(),
    );
    assert_eq!(data(cluster, &project, "ConfigMap", "app"), seen);
    project.assert_no_changes();
}

#[test]
fn a_lookup_finds_what_a_dependency_has_just_made() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let neighbour = "  neighbour: {type: k8s.config-map.v1, args: {data: {word: early}}}\n";
    let project = project(cluster, &(yaml("observer", "") + neighbour));
    project.edit("app: {", "app: {dependsOn: [neighbour], ");
    project.apply();
    assert_eq!(
        data(cluster, &project, "ConfigMap", "app")["neighbour"],
        "early"
    );
    project.assert_no_changes();
}

#[test]
fn random_secrets_are_made_once_and_outlast_upgrades() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project(cluster, &yaml("random", "values: {setting: a}"));
    let calls = watch_helm(&project);
    let secrets = || ["careless", "careful"].map(|name| data(cluster, &project, "Secret", name));
    let text = |value: &Value| {
        String::from_utf8(STANDARD.decode(value.as_str().unwrap()).unwrap()).unwrap()
    };

    project.run(&["plan"]).ok();
    let renders = calls().matches("template").count();
    let applied = project.apply().says("Log in with (secret).");
    let first = secrets();
    applied.never_says(&text(&first[0]["password"]));
    assert_eq!(
        calls().matches("template").count(),
        renders,
        "an apply renders no more than its plan"
    );
    project.assert_no_changes();
    cluster.delete("v1", "Secret", &project.namespace, "careful");
    project.apply();
    assert_eq!((secrets(), calls()), (first.clone(), String::new()));

    let rotated = json!({"data": {"password": STANDARD.encode("rotated by hand")}});
    let careless =
        cluster.patch("v1", "Secret", &project.namespace, "careless", &rotated)["data"].take();
    // The instance's name changes too, but not the release's.
    project.edit("app: {", "renamed: {");
    project.edit(
        "values: {setting: a",
        "releaseName: app, values: {setting: b",
    );
    project
        .apply()
        .says("keeps what the chart has made at random");
    assert_eq!(secrets(), [careless, first[1].clone()]);
    assert_eq!(
        data(cluster, &project, "ConfigMap", "settings"),
        json!({"setting": "b", "ca.crt": text(&first[0]["ca.crt"])})
    );
    project.assert_no_changes();
}

#[test]
fn what_helm_lets_pass_is_applied_and_changed_crds_are_upgraded_first() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project(cluster, &yaml("untidy", "values: {}"));
    copy_chart(&project, "untidy");
    let get = |api_version, kind, name| {
        cluster
            .get(api_version, kind, &project.namespace, name)
            .unwrap()
    };
    project.apply();
    project.assert_no_changes();
    let pod = get("apps/v1", "Deployment", "repeats")["spec"]["template"]["spec"].take();
    assert_eq!(
        pod["containers"][0]["env"],
        json!([{"name": "MODE", "value": "last"}])
    );
    assert_eq!(pod["volumes"][0]["configMap"]["defaultMode"], 0o644);
    assert_eq!(
        get("v1", "ConfigMap", "listed")["metadata"]["labels"]["twice"],
        "second"
    );
    get("untidy.example.com/v1", "Sprocket", "sprocket");

    let definition = project.read("untidy/crds/widgets.yaml");
    project.write(
        "untidy/crds/widgets.yaml",
        &format!("{definition}                colour: {{type: string}}\n"),
    );
    project.edit("values: {}", "values: {widget: {colour: red}}");
    project.run(&["plan"]).ok().snapshot("plan_changed_crd");
    project.apply();
    assert_eq!(
        get("untidy.example.com/v1", "Widget", "widget")["spec"],
        json!({"size": 1, "colour": "red"})
    );
    project.assert_no_changes();

    project.edit("values: {widget", "skipCrds: true, values: {widget");
    project
        .run(&["render"])
        .ok()
        .snapshot("render_without_crds");
}

#[test]
fn unchanged_charts_are_planned_without_helm_and_in_as_many_requests_as_one() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project(cluster, &yaml("web", ""));
    let proxy = Proxy::new(cluster);
    let calls = watch_helm(&project);
    project.use_kubeconfig(proxy.kubeconfig());
    let requests = || {
        project.apply();
        calls();
        proxy.clear();
        project.assert_no_changes();
        let count = proxy.requests().len();
        project.apply();
        assert_eq!((calls().as_str(), proxy.writes().len()), ("", 0));
        count
    };
    let for_one = requests();
    let more = |n| {
        format!(
            "  app{n}: {{type: k8s.helm-chart.v1, args: {{chart: {{path: '{}'}}}}}}\n",
            fixture("web")
        )
    };
    project.set_yaml(&(yaml("web", "") + &String::from_iter((0..4).map(more))));
    assert_eq!(requests(), for_one);
}

#[test]
fn a_rendered_chart_is_text_and_nothing_is_applied() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project(
        cluster,
        &yaml("random", "").replace("helm-chart", "rendered-chart"),
    );
    project.apply();
    let manifest = project.run(&["output", "app.manifest"]).ok();
    manifest
        .says("# Source: random/templates/secrets.yaml")
        .says("user: admin")
        .says("password: (secret)");
    assert!(
        cluster
            .get("v1", "Namespace", "", &project.namespace)
            .is_none()
    );
    project.assert_no_changes();
}
