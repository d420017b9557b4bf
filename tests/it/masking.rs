//! A secret reaches the cluster, and nothing that people or programs read.

use std::fs;
use std::path::Path;

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use lodestate_testkit::{Cluster, Output, Project, control_plane, node, snapshot_runs};
use serde_json::json;

use crate::manifests::{HEAD, instance, workload};
use crate::project;

const OLD: &str = "zebra<&>quartz";
const NEW: &str = "walrus<&>pixel";
const TOKEN: &str = "${{ secrets.token }}";

fn with_token(cluster: &Cluster, instances: &str) -> Project {
    let yaml =
        format!("{HEAD}{instances}secrets: {{token: {{env: TOKEN}}}}\n").replace("<token>", TOKEN);
    let project = project(cluster, &yaml);
    project.set_env("TOKEN", OLD);
    project
}

/// Looks for the words of the secrets, so that no way of quoting what is between them gets past.
#[track_caller]
fn assert_clean(text: &str) {
    let encoded = [OLD, NEW].map(|secret| STANDARD_NO_PAD.encode(&secret[..9]));
    for form in [
        "zebra",
        "quartz",
        "walrus",
        "pixel",
        &encoded[0],
        &encoded[1],
    ] {
        assert!(!text.contains(form), "{form} is in\n{text}");
    }
}

/// Runs the command for people and for programs.
#[track_caller]
fn run_clean(project: &Project, args: &[&str]) -> Output {
    let output = project.run(args);
    assert_clean(&output.to_string());
    assert_clean(&project.run(&[args, &["--json"]].concat()).to_string());
    output
}

fn assert_files_clean(dir: &Path) {
    for path in fs::read_dir(dir)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        match fs::read(&path) {
            Ok(bytes) => assert_clean(&String::from_utf8_lossy(&bytes)),
            Err(_) => assert_files_clean(&path),
        }
    }
}

#[test]
fn a_secret_is_in_no_output_state_or_file_and_neither_is_its_old_value() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let app = instance(
        "app",
        "",
        &[
            "{apiVersion: v1, kind: Secret, metadata: {name: keys, annotations: {hint: 'is <token>'}}, stringData: {token: '<token>', same: quiet}}",
            r#"{apiVersion: v1, kind: ConfigMap, metadata: {name: plain}, data: {url: 'db://me:<token>@host', file: "size: 1\npassword: <token>\n", dropped: '<token>'}}"#,
        ],
    );
    let rest = "  link: {type: network.l7-endpoint.v1, args: {endpoint: 'https://example.test/<token>'}}
  web: {type: k8s.apps.workload.v1, wait: false, args: {container: {image: 'a:1', args: ['<token>'], environment: {VIA: '${{ link.endpoint.path }}'}}}}
";
    let project = with_token(cluster, &format!("{app}{rest}"));
    for command in [
        &["render"][..],
        &["plan", "-v"],
        &["apply", "--yes", "-v"],
        &["output"],
    ] {
        run_clean(&project, command)
            .ok()
            .snapshot(&format!("first_{}", command[0]));
    }
    project
        .run(&["output", "link", "--show-secrets"])
        .ok()
        .says("zebra");
    let data = || {
        cluster
            .get("v1", "ConfigMap", &project.namespace, "plain")
            .unwrap()["data"]
            .take()
    };
    assert_eq!(data()["dropped"], OLD);

    project.set_env("TOKEN", NEW);
    project.edit(&format!(", dropped: '{TOKEN}'"), "");
    project.edit("size: 1", "size: 2");
    run_clean(&project, &["plan"])
        .ok()
        .snapshot("plan_changed_secret");
    project
        .run(&["plan", "--show-secrets"])
        .ok()
        .says(OLD)
        .says(NEW);
    run_clean(&project, &["apply", "--yes"]).ok();
    assert_eq!(data()["url"], format!("db://me:{NEW}@host"));

    // The secret leaves the project, so that only the cluster knows it.
    project.edit(TOKEN, "public");
    project.edit("secrets: {token: {env: TOKEN}}", "");
    run_clean(&project, &["plan"])
        .ok()
        .snapshot("plan_secret_leaves_project");

    assert_files_clean(project.root());
    let state = cluster.list("v1", "ConfigMap", "lodestate");
    let own: Vec<_> = state
        .iter()
        .filter(|it| it["metadata"].to_string().contains(&project.name))
        .collect();
    assert!(!own.is_empty());
    own.iter().for_each(|it| assert_clean(&it.to_string()));
    let inventory = project.run(&["state", "export"]).ok().json()["inventory"].to_string();
    assert!(inventory.contains("example.test"));
    assert_clean(&inventory);
}

#[test]
fn the_old_value_of_a_secret_is_hidden_in_patches_and_in_adopted_objects() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let app = instance(
        "app",
        "",
        &["{apiVersion: v1, kind: ConfigMap, metadata: {name: adopted}, data: {key: '<token>'}}"],
    );
    let patch = "  patch: {type: k8s.config-map.v1, args: {name: theirs, mode: patch, metadata: {annotations: {key: '<token>'}}}}\n";
    let project = with_token(cluster, &format!("{app}{patch}"));
    cluster.create_namespace(&project.namespace);
    for name in ["adopted", "theirs"] {
        let metadata = json!({"name": name, "namespace": project.namespace});
        cluster.create(
            &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"key": NEW}}),
        );
    }
    run_clean(&project, &["apply", "--yes", "--adopt"]).ok();
    project.set_env("TOKEN", "something else");
    run_clean(&project, &["plan"]).ok().snapshot("plan_patch");
    run_clean(&project, &["destroy", "--yes"])
        .ok()
        .snapshot("destroy_patch");
    assert!(
        cluster
            .get("v1", "ConfigMap", &project.namespace, "theirs")
            .unwrap()["metadata"]["annotations"]
            .is_null()
    );
}

#[test]
fn a_secret_is_in_no_error_from_the_server_the_engine_or_a_component() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let objects = [
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {key: '<token>'}}}",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: '<token>'}}",
        "{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{port: '<token>'}]}}",
        "{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: [{port: 80}], clusterIPs: ['<token>']}}",
    ];
    let args = [
        "  app: {type: k8s.manifests.v1, args: {sources: ['<token>.yaml']}}\n",
        "  app: {type: network.l4-endpoint.v1, args: {endpoint: '<token>'}}\n",
        "  app: {type: k8s.apps.workload.v1, args: {replicas: '<token>', container: {image: a}}}\n",
    ];
    let mut runs = Vec::new();
    for instances in objects
        .map(|object| instance("app", "", &[object]))
        .into_iter()
        .chain(args.map(String::from))
    {
        let project = with_token(cluster, &instances);
        // Without its namespace, the server sees an object only during the apply.
        runs.push(run_clean(&project, &["apply", "--yes"]).fails());
    }
    snapshot_runs("errors", &runs);
}

#[test]
fn a_secret_is_hidden_as_a_key_of_a_map() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = with_token(
        cluster,
        "  app: {type: k8s.helm-chart.v1, args: {chart: {path: chart}, values: {key: '<token>'}}}\n",
    );
    project.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: keys, version: 1.0.0}",
    );
    project.write(
        "chart/templates/map.yaml",
        "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: users\ndata:\n  {{ .Values.key }}: admin\n",
    );
    project.set_env("TOKEN", "zebra-quartz");
    for command in [&["render"][..], &["plan", "-v"], &["apply", "--yes", "-v"]] {
        run_clean(&project, command)
            .ok()
            .snapshot(&format!("key_in_{}", command[0]));
    }
    project.set_env("TOKEN", "walrus-pixel");
    run_clean(&project, &["plan"])
        .ok()
        .snapshot("plan_changed_key");

    project.write(
        "chart/templates/map.yaml",
        "{{ fail (printf \"bad key %q\" .Values.key) }}",
    );
    run_clean(&project, &["plan"])
        .fails()
        .snapshot("template_fails_with_secret");
    assert_files_clean(project.root());
}

#[test]
fn a_secret_that_a_crashing_pod_prints_is_hidden_line_by_line() {
    let Some(cluster) = node() else { return };
    let container = r#"readinessProbe: {tcpSocket: {port: 1}}, envFrom: [{secretRef: {name: keys}}], command: [sh, -c, 'echo "bad key $KEY"; exit 1']"#;
    let project = with_token(
        cluster,
        &instance(
            "app",
            "failAfter: 3s",
            &[
                "{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {KEY: '<token>'}}",
                &workload("Deployment", "web", "", container),
            ],
        ),
    );
    project.set_env("TOKEN", "zebra\nquartz");
    assert_clean(
        &project
            .run(&["apply", "--yes"])
            .fails()
            .says("| bad key (secret)")
            .to_string(),
    );
}
