//! `waitFor`, and the live fields of manifests. The tests play the operator.

use lodestate_testkit::{Cluster, Project, control_plane, unique, wait_for};
use serde_json::{Value, json};

use crate::{
    manifests::{HEAD, definition, instance},
    offline, project,
};

/// A project with one Widget, of a group of its own.
struct Operator<'a> {
    cluster: &'a Cluster,
    project: Project,
    api_version: String,
}

impl<'a> Operator<'a> {
    fn new(cluster: &'a Cluster, rules: &str, more: &str) -> Self {
        let group = format!("{}.test", unique("widgets"));
        let api_version = format!("{group}/v1");
        let crd = instance("crd", "", &[&definition(&group, "Widget").to_string()]);
        let widget = format!(
            "{{apiVersion: {api_version}, kind: Widget, metadata: {{name: it}}, spec: {{size: 1}}}}"
        );
        let app = instance(
            "app",
            &format!("dependsOn: crd, waitFor: [{rules}]"),
            &[&widget],
        );
        let project = project(cluster, &format!("{HEAD}{crd}{app}{more}"));
        Self {
            cluster,
            project,
            api_version,
        }
    }

    fn report(&self, status: Value) {
        let namespace = &self.project.namespace;
        wait_for("the Widget", || {
            self.cluster
                .get(&self.api_version, "Widget", namespace, "it")
        });
        self.cluster.patch(
            &self.api_version,
            "Widget",
            namespace,
            "it/status",
            &json!({"status": status}),
        );
    }
}

fn synced(generation: u32) -> Value {
    json!({"conditions": [{"type": "Synced", "status": "True", "observedGeneration": generation}]})
}

#[test]
fn a_condition_counts_only_for_the_current_generation_in_every_run() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let operator = Operator::new(cluster, "{kind: Widget, name: it, condition: Synced}", "");
    let project = &operator.project;
    let mut running = project.spawn(&["apply", "--yes"]);
    running.wait_until_says("it has no condition Synced yet");
    operator.report(synced(1));
    running.wait().ok().says("app: ready");
    project.run(&["status"]).ok();

    project.edit("size: 1", "size: 2");
    // The second has nothing to write, and is no more ready for that.
    for _ in 0..2 {
        let applied = project.run(&["apply", "--yes", "--timeout", "2s"]);
        applied
            .fails()
            .says("its condition Synced is about an earlier generation");
    }
    project
        .run(&["status"])
        .says("its condition Synced is about an earlier generation");
    project.run(&["apply", "--yes", "--no-wait"]).ok();
    operator.report(synced(2));
    project.apply();
    project.assert_no_changes();
}

#[test]
fn a_dependent_waits_for_what_an_operator_makes_and_gets_its_live_fields() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let rules = "{kind: Widget, name: it, path: /status/ready, equals: 2}, {kind: ConfigMap, name: made, path: /data/done, equals: 'yes'}";
    let client = "  client: {type: k8s.config-map.v1, args: {data: {
      at: '${{ app.objects.Widget.it.status.hosts[1] }}:${{ app.objects.Widget.it.status.port }}',
      size: '${{ app.objects.Widget.it.spec.size }}'}}}\n";
    let operator = Operator::new(cluster, rules, client);
    let project = &operator.project;
    let namespace = &project.namespace;
    project.run(&["validate"]).ok();
    project
        .run(&["plan", "--verbose"])
        .ok()
        .says("(known after apply):(known after apply)");

    let mut running = project.spawn(&["apply", "--yes"]);
    operator.report(json!({"ready": 2, "hosts": ["a", "b"], "port": 5432}));
    running.wait_until_says("made: it does not exist yet");
    assert!(
        cluster
            .get("v1", "ConfigMap", namespace, "client")
            .is_none()
    );
    let metadata = json!({"name": "made", "namespace": namespace});
    cluster.create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"done": "yes"}}));
    running.wait().ok();
    let client = cluster.get("v1", "ConfigMap", namespace, "client").unwrap();
    assert_eq!(client["data"], json!({"at": "b:5432", "size": "1"}));
    project.assert_no_changes();

    cluster.patch(
        "v1",
        "ConfigMap",
        namespace,
        "made",
        &json!({"data": {"done": "no"}}),
    );
    project
        .run(&["status"])
        .says(r#"/data/done is "no", and not yes"#);
    project
        .run(&["apply", "--yes", "--timeout", "2s"])
        .fails()
        .says("/data/done");
    project.destroy();
}

#[test]
fn a_composite_waits_once_and_its_children_do_not_wait_for_each_other() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let rules = "[{kind: ConfigMap, name: pair-late, path: /data/a, equals: b}, {kind: Secret, name: made, path: /type, equals: Opaque}]";
    let project = project(
        cluster,
        &format!("components: pair.yaml\n{HEAD}  pair: {{type: team.pair.v1, waitFor: {rules}}}\n"),
    );
    project.write(
        "pair.yaml",
        "type: team.pair.v1
inputs: {k8sCluster: {entity: k8s.cluster.v1}}
defaults: {k8sCluster: inputs.k8sCluster}
instances:
  early: {type: k8s.config-map.v1}
  late: {type: k8s.config-map.v1, dependsOn: early, args: {data: {a: b}}}",
    );
    let mut running = project.spawn(&["apply", "--yes"]);
    running.wait_until_says("pair/late: waiting for Secret");
    cluster.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "made", "namespace": project.namespace}}));
    running.wait().ok();
}

#[test]
fn a_rule_or_a_reference_that_cannot_be_meant_is_an_error() {
    let map = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}";
    let with = |rule: &str| {
        format!(
            "{HEAD}{}",
            instance("app", &format!("waitFor: [{rule}]"), &[map])
        )
    };
    for (rule, words) in [
        (
            "{kind: ConfigMap, name: settings}",
            "does not say what to wait for",
        ),
        (
            "{kind: ConfigMap, name: settings, path: /a}",
            "`path` needs `equals`",
        ),
        (
            "{kind: ConfigMap, name: settings, path: .status.phase, equals: a}",
            "not a JSON pointer",
        ),
        ("{kind: ConfigMap, condition: Ready}", "`name` is missing"),
        (
            "{kind: ConfigMap, name: setings, condition: Ready}",
            "Did you mean `settings`?",
        ),
    ] {
        offline(&with(rule))
            .run(&["validate"])
            .fails()
            .says(words)
            .says("lodestate.yaml:6");
    }
    let client = "  client: {type: k8s.config-map.v1, args: {data: {a: '${{ app.objects.ConfigMap.setings.data.a }}'}}}";
    offline(&(with("") + client))
        .run(&["validate"])
        .fails()
        .says("did you mean `settings`?");
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project(cluster, &with("{kind: Secrit, name: a, condition: Ready}"));
    project
        .run(&["plan"])
        .fails()
        .says("no such kind. Did you mean `Secret`?");
}
