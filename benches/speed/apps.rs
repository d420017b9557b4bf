//! What is deployed, in the form that each tool takes.

use std::{fs, path::PathBuf};

use lodestate_testkit::scratch;
use serde_json::{Value, json};

const HEAD: &str = "name: bench
defaults: {k8sCluster: cluster}
instances:
  cluster: {type: k8s.existing-cluster.v1}
";

pub(crate) fn names(apps: usize) -> impl Iterator<Item = String> {
    (0..apps).map(|number| format!("app-{number}"))
}

pub(crate) fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// What an app has in its namespace.
fn content(name: &str) -> [Value; 4] {
    let metadata = json!({"name": name, "namespace": name});
    let labels = json!({"app": name});
    let container = json!({
        "name": "web", "image": "example.test/web:1", "ports": [{"containerPort": 8080}],
        "envFrom": [{"configMapRef": {"name": name}}, {"secretRef": {"name": name}}],
    });
    [
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"EDITION": "first"}}),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"TOKEN": "c2VjcmV0"}}),
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {
            "selector": labels, "ports": [{"port": 80, "targetPort": 8080}],
        }}),
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {
            "replicas": 0, "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        }}),
    ]
}

/// Five objects for each app, kind by kind. Lodestate writes them in that order too, and
/// the order decides how much of the controllers' work competes with a run.
pub(crate) fn objects(apps: usize) -> Vec<Value> {
    let contents: Vec<_> = names(apps).map(|name| content(&name)).collect();
    let by_kind = (0..4).flat_map(|kind| contents.iter().map(move |content| content[kind].clone()));
    names(apps)
        .map(|name| namespace(&name))
        .chain(by_kind)
        .collect()
}

/// Other people's ConfigMaps and Secrets, of about 1 kB each, in 100 namespaces.
pub(crate) fn strangers(count: usize) -> Vec<Value> {
    let home = |number: usize| format!("other-{}", number % 100);
    let object = |number: usize| {
        let kind = if number < count / 2 {
            "ConfigMap"
        } else {
            "Secret"
        };
        let metadata = json!({"name": format!("other-{number}"), "namespace": home(number)});
        json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "data": {"text": "YWJj".repeat(200)}})
    };
    (0..100)
        .map(|number| namespace(&home(number)))
        .chain((0..count).map(object))
        .collect()
}

pub(crate) fn documents(objects: &[Value]) -> String {
    objects
        .iter()
        .map(|object| format!("---\n{object:#}\n"))
        .collect()
}

/// The folder of a chart with these objects.
pub(crate) fn chart(objects: &[Value]) -> PathBuf {
    let dir = scratch("chart");
    fs::create_dir(dir.join("templates")).unwrap();
    fs::write(
        dir.join("Chart.yaml"),
        "apiVersion: v2\nname: bench\nversion: 1.0.0\n",
    )
    .unwrap();
    fs::write(dir.join("templates/all.yaml"), documents(objects)).unwrap();
    dir
}

/// A chart for one app, which takes the name of its release.
pub(crate) fn app_chart() -> PathBuf {
    chart(&content("{{ .Release.Name }}"))
}

pub(crate) fn project(instances: impl Iterator<Item = (String, Value)>) -> String {
    instances.fold(HEAD.to_owned(), |yaml, (name, instance)| {
        yaml + &format!("  {name}: {instance}\n")
    })
}

/// A project with the same [`objects`]: an instance for each app, which brings its namespace along.
pub(crate) fn manifests_project(apps: usize) -> String {
    let instance =
        |name: &str| json!({"type": "k8s.manifests.v1", "args": {"objects": content(name)}});
    project(names(apps).map(|name| (name.clone(), instance(&name))))
}

pub(crate) fn charts_project(apps: usize) -> String {
    let instance = json!({"type": "k8s.helm-chart.v1", "args": {"chart": {"path": app_chart()}}});
    project(names(apps).map(|name| (name, instance.clone())))
}

/// Workloads that each have a host on one access point, under one wildcard certificate.
pub(crate) fn routes_project(count: usize) -> String {
    let edge = json!({
        "crds": {"type": "k8s.gateway-api.v1"},
        "gateway": {"type": "k8s.gateway-controller.v1", "args": {"className": "traefik"}},
        "ca": {"type": "tls.local-ca.v1", "args": {"zones": ["example.test"]}},
        "wildcard": {
            "type": "tls.certificate.v1", "inputs": {"tlsIssuers": "ca"}, "args": {"dnsNames": ["*.example.test"]},
        },
        "edge": {"type": "common.access-point.v1", "inputs": {"gateway": "gateway", "certificates": "wildcard"}},
    });
    let site = |name: String| {
        let container = json!({"image": "example.test/web:1", "port": 8080});
        let args =
            json!({"container": container, "route": {"fqdn": format!("{name}.example.test")}});
        (
            name,
            json!({"type": "k8s.apps.workload.v1", "inputs": {"accessPoint": "edge"}, "args": args}),
        )
    };
    project(
        edge.as_object()
            .unwrap()
            .clone()
            .into_iter()
            .chain(names(count).map(site)),
    )
}

/// Workloads with Services. Each but the first is given the address of the one that `needed` picks.
pub(crate) fn workloads_project(count: usize, needed: fn(usize) -> usize) -> String {
    project(names(count).enumerate().map(|(number, name)| {
        let mut container = json!({"image": "example.test/web:1", "port": 8080});
        if number > 0 {
            let address = format!("http://${{{{ app-{}.service.host }}}}", needed(number));
            container["environment"] = json!({"UPSTREAM": address});
        }
        (name, json!({"type": "k8s.apps.workload.v1", "args": {"replicas": 0, "container": container}}))
    }))
}
