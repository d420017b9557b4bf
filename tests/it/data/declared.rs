//! What the components declare and refuse, which takes no pod.

use lodestate_testkit::{Project, control_plane};
use serde_json::{Value, json};

use crate::{manifests::HEAD, offline, project};

fn rendered(project: &Project, kind: &str, name: &str) -> Value {
    let all = project.run(&["render", "--json"]).ok().json();
    let mut manifests = all.as_array().unwrap().iter().map(|it| &it["manifest"]);
    manifests
        .find(|it| it["kind"] == kind && it["metadata"]["name"] == name)
        .unwrap()
        .clone()
}

fn app(name: &str, container: &str) -> String {
    format!(
        "  {name}: {{type: k8s.apps.workload.v1, args: {{container: {{image: app, port: 80, {container}}}}}}}\n"
    )
}

#[test]
fn a_server_admits_its_clients_and_no_other_pod() {
    let yaml = [
        HEAD,
        "  postgres: {type: k8s.apps.postgresql.v1}
  other-postgres: {type: k8s.apps.postgresql.v1}
  db: {type: postgresql.database.v1, inputs: {connection: postgres}}
  settings: {type: k8s.secret.v1, args: {stringData: {url: '${{ db.connection.url }}'}}}
",
        &app("by-url", "environment: {URL: '${{ db.connection.url }}'}"),
        &app(
            "by-password",
            "environment: {HOST: postgres, WORD: '${{ db.connection.password }}'}",
        ),
        &app(
            "by-policy",
            "allowedEndpoints: '${{ postgres.connection }}'",
        ),
        &app(
            "by-secret",
            "environment: {URL: {secret: settings, key: url}}",
        ),
        &app("front", "environment: {API: '${{ by-url.service.host }}'}"),
        &app(
            "elsewhere",
            "environment: {URL: '${{ other-postgres.connection.url }}'}",
        ),
    ];
    let policy = rendered(&offline(&yaml.concat()), "NetworkPolicy", "postgres");
    let rules = policy["spec"]["ingress"].as_array().unwrap();
    assert!(
        rules
            .iter()
            .all(|it| it["ports"] == json!([{"port": 5432, "protocol": "TCP"}]))
    );
    let peers = rules.iter().flat_map(|it| it["from"].as_array().unwrap());
    let names =
        peers.filter_map(|it| it["podSelector"]["matchLabels"]["app.kubernetes.io/name"].as_str());
    assert_eq!(
        Vec::from_iter(names),
        [
            "by-password",
            "by-policy",
            "by-secret",
            "by-url",
            "postgres"
        ]
    );
}

#[test]
fn a_client_whose_pods_have_no_label_gets_one_that_the_server_admits() {
    let pod = "{spec: {containers: [{name: a, image: a, env: [{name: U, value: '${{ cache.connection.host }}'}]}]}}";
    let job = format!(
        "{{apiVersion: batch/v1, kind: CronJob, metadata: {{name: sweep}}, spec: {{schedule: '@daily', jobTemplate: {{spec: {{template: {pod}}}}}}}}}"
    );
    let sweep = crate::manifests::instance("sweep", "", &[&job]);
    let project = offline(&format!(
        "{HEAD}  cache: {{type: k8s.apps.valkey.v1}}\n{sweep}"
    ));
    let job = rendered(&project, "CronJob", "sweep");
    let labels = &job["spec"]["jobTemplate"]["spec"]["template"]["metadata"]["labels"];
    let policy = rendered(&project, "NetworkPolicy", "cache");
    assert!(
        labels.is_object() && policy.to_string().contains(&labels.to_string()),
        "{policy}"
    );
}

#[test]
fn replicas_are_spread_and_scaling_restarts_no_pod() {
    let project = offline(&format!(
        "{HEAD}{}",
        app("web", "resources: {limits: {cpu: 1}}")
    ));
    let template = || rendered(&project, "Deployment", "web")["spec"]["template"].take();
    let single = template();
    assert_eq!(
        single["spec"]["topologySpreadConstraints"][0]["topologyKey"],
        "kubernetes.io/hostname"
    );
    project.edit(
        "args: {container",
        "args: {autoscale: {min: 2, max: 5, cpu: 70}, container",
    );
    assert_eq!(template(), single);
    let spec = &rendered(&project, "HorizontalPodAutoscaler", "web")["spec"];
    assert_eq!(
        [
            &spec["minReplicas"],
            &spec["maxReplicas"],
            &spec["metrics"][0]["resource"]["target"]["averageUtilization"]
        ],
        [2, 5, 70]
    );
}

#[test]
fn what_could_not_work_is_an_error_at_its_line() {
    let repository =
        "  repo: {type: restic.repository.v1, args: {storage: 1Gi, password: a-long-password}}\n";
    let mut runs = Vec::new();
    for (component, rest) in [
        (
            "k8s.apps.workload.v1",
            "args: {container: {image: a}, autoscale: {max: 3}}",
        ),
        (
            "k8s.apps.workload.v1",
            "args: {container: {image: a}, replicas: 2, autoscale: {max: 3}}",
        ),
        (
            "k8s.apps.workload.v1",
            "args: {container: {image: a}, disruptionBudget: {minAvailable: half}}",
        ),
        (
            "k8s.apps.workload.v1",
            "inputs: {resticRepo: repo}, args: {kind: StatefulSet, replicas: 2, container: {image: a}, storage: {/a: 1Gi}}",
        ),
        ("k8s.apps.postgresql.v1", "args: {backupSchedule: '@daily'}"),
        (
            "k8s.apps.postgresql.v1",
            "inputs: {resticRepo: repo}, args: {namespace: other}",
        ),
        (
            "k8s.apps.postgresql.v1",
            "args: {service: {external: true}}",
        ),
        ("k8s.apps.postgresql.v1", "args: {settings: {port: 1}}"),
        ("k8s.apps.postgresql.v1", "args: {storage: {emptyDir: {}}}"),
        ("k8s.apps.valkey.v1", "args: {appendOnly: true}"),
        ("restic.repository.v1", "args: {password: a-long-password}"),
        (
            "restic.repository.v1",
            "args: {password: a-long-password, storage: 1Gi, retention: {daily: 0}}",
        ),
    ] {
        let project = offline(&format!(
            "{HEAD}{repository}  it: {{type: {component}, {rest}}}\n"
        ));
        runs.push(project.run(&["validate"]).fails().says("lodestate.yaml:7"));
    }
    lodestate_testkit::snapshot_runs("errors", &runs);
}

#[test]
fn a_rotated_secret_keeps_its_old_value_and_locks_no_database_out() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let workload = |name: &str, args: &str| {
        format!(
            "  {name}: {{type: k8s.apps.workload.v1, wait: false, args: {{{args} container: {{image: '{name}:8', environment: {{A: '${{{{ secrets.{name} }}}}'}}}}}}}}\n"
        )
    };
    let secrets =
        "secrets: {web: {generate: hex}, mysql: {generate: password}, given: {env: HOME}}\n";
    let project = project(
        cluster,
        &[
            secrets,
            HEAD,
            &workload("web", ""),
            &workload("mysql", "storage: {/data: 1Gi},"),
        ]
        .concat(),
    );
    project.apply();
    let value = |name| project.run(&["secret", "get", name]).ok().stdout;
    let rotate = |name| project.run(&["secret", "rotate", name, "--yes"]);
    let old = value("web");
    project
        .run(&["secret", "rotate", "web"])
        .fails()
        .says("pass --yes");
    assert_eq!(value("web"), old);
    rotate("web")
        .ok()
        .never_says(old.trim())
        .snapshot("rotation");
    assert_ne!(value("web"), old);
    assert_eq!(value("web~1"), old);
    project.assert_no_changes();
    rotate("mysql")
        .fails()
        .says("mysql:8 may keep the password");
    project
        .run(&["secret", "rotate", "mysql", "--yes", "--replace=mysql"])
        .ok();
    rotate("given").fails().says("is not generated");
    rotate("wbe").fails().says("did you mean `web`");
}
