//! How many requests a run makes. Speed follows from that, and unlike speed it can be asserted.

use lodestate_testkit::{Action, Cluster, Project, Proxy, Request, control_plane};
use serde_json::json;

use crate::project;

/// The cluster's id and version, two for discovery, the nodes, and the two parts of state.
const TO_BEGIN: usize = 7;
/// Namespaces, ConfigMaps, Secrets, Services and Deployments.
const KINDS: usize = 5;
/// So many namespaces that are new or someone else's are read one by one. The rest take one list.
const LOOKS_BY_NAME: usize = 8;
/// The objects in one page of a list.
const PAGE: usize = 2000;
const APPLY: [&str; 3] = ["apply", "--yes", "--no-wait"];

const HEAD: &str = "
name: $NAME
defaults: {k8sCluster: cluster}
instances:
  cluster: {type: k8s.existing-cluster.v1}
";

const APP: &str = "
  app-#:
    type: k8s.manifests.v1
    args:
      namespace: $NS-#
      objects:
        - {apiVersion: v1, kind: ConfigMap, metadata: {name: web}, data: {edition: first-#}}
        - {apiVersion: v1, kind: Secret, metadata: {name: web}, stringData: {token: secret}}
        - {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}
        - apiVersion: apps/v1
          kind: Deployment
          metadata: {name: web}
          spec:
            replicas: 0
            selector: {matchLabels: {app: web}}
            template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}
";

const CHART: &str =
    "  app-#: {type: k8s.helm-chart.v1, args: {namespace: $NS-#, chart: {path: chart}}}\n";

fn yaml(instance: &str, count: usize) -> String {
    (0..count).fold(HEAD.to_owned(), |yaml, number| {
        yaml + &instance.replace('#', &number.to_string())
    })
}

fn watched(cluster: &Cluster, yaml: &str) -> (Project, Proxy) {
    let project = project(cluster, yaml);
    let proxy = Proxy::new(cluster);
    project.use_kubeconfig(proxy.kubeconfig());
    (project, proxy)
}

/// The requests of an apply that says `expected`.
#[track_caller]
fn apply(project: &Project, proxy: &Proxy, expected: &str) -> Vec<Request> {
    proxy.clear();
    project.run(&APPLY).ok().says(expected);
    proxy.requests()
}

/// Those that name one of the project's namespaces, or something in it.
fn about_objects<'a>(project: &Project, requests: &'a [Request]) -> Vec<&'a Request> {
    requests
        .iter()
        .filter(|request| request.path.contains(&project.namespace))
        .collect()
}

#[track_caller]
fn assert_only_reads(requests: &[Request], count: usize) {
    assert_eq!(requests.len(), count, "{requests:#?}");
    assert!(
        requests
            .iter()
            .all(|request| request.method == "GET" && !request.is_watch()),
        "{requests:#?}"
    );
}

#[test]
fn requests_follow_kinds_and_changes_and_not_objects() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let (project, proxy) = watched(cluster, &yaml(APP, 4));
    apply(&project, &proxy, "20 created");
    assert_only_reads(&apply(&project, &proxy, "No changes"), TO_BEGIN + KINDS);

    project.set_yaml(&yaml(APP, 16));
    let creation = apply(&project, &proxy, "60 created");
    let (writes, others): (Vec<&Request>, Vec<_>) = about_objects(&project, &creation)
        .into_iter()
        .partition(|request| request.is_write());
    assert_eq!(writes.len(), 60);
    // A look at the first namespaces, and a dry run for each. What goes into one cannot
    // be tried yet.
    assert_eq!(others.len(), LOOKS_BY_NAME + 12, "{others:#?}");
    assert_only_reads(&apply(&project, &proxy, "No changes"), TO_BEGIN + KINDS);

    project.edit("first-7", "second");
    let change = apply(&project, &proxy, "1 updated");
    let about = about_objects(&project, &change);
    // The plan's dry run; then, under the lock, a fresh look, another dry run and the write.
    assert_eq!(about.len(), 4, "{about:#?}");
    assert!(
        about
            .iter()
            .all(|request| request.path.ends_with("-7/configmaps/web")),
        "{about:#?}"
    );
    // The lock is taken and freed, and state and the revision are written before and after.
    assert_eq!(proxy.writes().len(), 1 + 2 + 2 * 2, "{:#?}", proxy.writes());

    let namespace = |number: usize| format!("{}-{number}", project.namespace);
    cluster.patch(
        "v1",
        "ConfigMap",
        &namespace(1),
        "web",
        &json!({"data": {"edition": "by hand"}}),
    );
    cluster.patch(
        "apps/v1",
        "Deployment",
        &namespace(2),
        "web",
        &json!({"spec": {
        "template": {"spec": {"containers": [{"name": "web", "image": "other"}]}}}}),
    );
    cluster.delete("v1", "Secret", &namespace(3), "web");
    let repair = apply(&project, &proxy, "1 created, 2 updated");
    // Four for each edit; for the deletion a look, a dry run and the write.
    assert_eq!(
        about_objects(&project, &repair).len(),
        2 * 4 + 3,
        "{repair:#?}"
    );
}

#[test]
fn other_peoples_namespaces_cost_one_list_between_them() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let (project, proxy) = watched(cluster, &yaml(APP, 14));
    for number in 0..12 {
        let name = format!("{}-{number}", project.namespace);
        cluster
            .create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    }
    // The two namespaces that are missing, and four objects in each of the fourteen.
    apply(&project, &proxy, "58 created");
    assert_only_reads(
        &apply(&project, &proxy, "No changes"),
        TO_BEGIN + KINDS + LOOKS_BY_NAME + 1,
    );

    // Whoever may not list them, or is shown only some, reads each.
    let refusals: [fn() -> Action; 2] = [
        || Action::Status(403),
        || Action::Reply(200, r#"{"items": []}"#.into()),
    ];
    for refusal in refusals {
        proxy.rule(move |request| match request.path.as_str() {
            "/api/v1/namespaces" if !request.query.contains("labelSelector") => refusal(),
            _ => Action::Pass,
        });
        assert_only_reads(
            &apply(&project, &proxy, "No changes"),
            TO_BEGIN + KINDS + 1 + 12,
        );
    }
}

#[test]
fn a_second_page_costs_one_request_and_hides_no_edit_or_deletion() {
    let Some(cluster) = Cluster::fresh() else {
        return;
    };
    let map = |number| {
        format!(
            "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: m{number:04}}}, data: {{a: ours}}}}"
        )
    };
    let maps = (0..PAGE + 2).map(map).collect::<Vec<_>>().join(", ");
    let yaml = format!(
        "{HEAD}  maps: {{type: k8s.manifests.v1, args: {{namespace: $NS, objects: [{maps}]}}}}\n"
    );
    let (project, proxy) = watched(&cluster, &yaml);
    apply(&project, &proxy, "2003 created");
    // A list of Namespaces, and two pages of ConfigMaps.
    assert_only_reads(&apply(&project, &proxy, "No changes"), TO_BEGIN + 1 + 2);

    let namespace = &project.namespace;
    let edited = format!("m{}", PAGE + 1);
    cluster.patch(
        "v1",
        "ConfigMap",
        namespace,
        &edited,
        &json!({"data": {"a": "by hand"}}),
    );
    cluster.delete("v1", "ConfigMap", namespace, &format!("m{PAGE}"));
    apply(&project, &proxy, "1 created, 1 updated");
}

#[test]
fn unchanged_charts_cost_no_request() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let (project, proxy) = watched(cluster, &yaml(CHART, 4));
    project.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: web, version: 1.0.0}",
    );
    project.write(
        "chart/templates/all.yaml",
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\n",
    );
    project.write(
        "chart/templates/service.yaml",
        "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}",
    );
    let creation = apply(&project, &proxy, "12 created");
    // The renders are stored together, and then how far their hooks have come.
    let saves_values = |request: &&Request| {
        request.is_write()
            && request.path.contains("/lodestate/secrets")
            && request.body.contains("lodestate.dev/state")
    };
    assert!(
        creation.iter().filter(saves_values).count() <= 2,
        "{creation:#?}"
    );
    // A list each of Namespaces, ConfigMaps and Services.
    assert_only_reads(&apply(&project, &proxy, "No changes"), TO_BEGIN + 3);
}

#[test]
fn status_opens_no_watch_and_a_watching_one_shares_its_connections() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let (project, proxy) = watched(cluster, &yaml(APP, 70));
    project.apply();
    proxy.clear();
    project.run(&["status"]).ok();
    let requests = proxy.requests();
    assert!(requests.iter().all(|it| !it.is_watch()));
    assert_eq!(
        requests
            .iter()
            .filter(|it| it.path.ends_with("/pods"))
            .count(),
        70
    );

    project.use_kubeconfig(cluster.kubeconfig());
    let status = project.command(&["status", "--watch"]);
    let mut limited = std::process::Command::new("/bin/sh");
    limited.args(["-c", r#"ulimit -n 64 && exec "$0" "$@""#]);
    limited.arg(status.get_program()).args(status.get_args());
    limited
        .env("KUBECONFIG", cluster.kubeconfig())
        .current_dir(project.dir());
    let mut watching = lodestate_testkit::spawn(&mut limited);
    watching.wait_until_says("app-69");
    let namespace = project.expand("$NS-69");
    cluster.delete("v1", "ConfigMap", &namespace, "web");
    watching
        .wait_until_says("missing")
        .never_says("unknown")
        .never_says("out of date");
}
