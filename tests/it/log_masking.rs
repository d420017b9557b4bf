//! What real pods print is masked, or not shown.

use lodestate_testkit::{BUSYBOX, Cluster, Project, Signal, node, program};
use serde_json::json;

use crate::{project, quickstart::on_terminal};

const APP: &str = r#"
name: $NAME
namespace: $NS
secrets:
  token: {generate: password}
  conf: {file: app.conf}
defaults: {k8sCluster: cluster}
instances:
  cluster: {type: k8s.existing-cluster.v1}
  web:
    type: k8s.apps.workload.v1
    failAfter: 1s
    args:
      container:
        image: IMAGE
        command: [sh, -c, 'echo "token=$TOKEN theirs=$THEIRS user=$NAME_OF_USER"; echo "$CONF"; exec sleep 999']
        environment:
          TOKEN: ${{ secrets.token }}
          CONF: ${{ secrets.conf }}
          THEIRS: {secret: theirs, key: pin}
          NAME_OF_USER: {secret: theirs, key: username}
      spec: {template: {spec: {terminationGracePeriodSeconds: 0}}}
"#;
const MASKED: &str = "token=(secret) theirs=(secret) user=postgres";

fn app(cluster: &Cluster) -> Project {
    let project = project(cluster, &APP.replace("IMAGE", BUSYBOX));
    project.write("app.conf", "id=7\npin 4711\n");
    cluster.create_namespace(&project.namespace);
    cluster.apply_yaml(&project.expand(
        "{apiVersion: v1, kind: Secret, metadata: {name: theirs, namespace: $NS},
          stringData: {pin: made-by-an-operator, username: postgres}}",
    ));
    project
}

#[test]
fn logs_hide_all_that_a_pod_was_given_also_while_they_are_followed() {
    let Some(cluster) = node() else { return };
    let project = app(cluster);
    project.apply();
    let logs = project.run(&["logs", "web"]).ok().stdout;
    assert_eq!(logs, format!("{MASKED}\n(secret)\n(secret)\n\n"));

    let mut follow = project.spawn(&["logs", "web", "--follow"]);
    follow.wait_until_says(MASKED);
    project.edit("  conf:", "  later: {generate: password}\n  conf:");
    project.edit("echo \"$CONF\"", "echo later ${{ secrets.later }} end");
    project.apply();
    follow.wait_until_says(" end").says("later (secret) end");
    follow.signal(Signal::INT);
    follow.wait().ok();

    project.edit("exec sleep 999", "exit 3");
    project.run(&["apply", "--yes"]).fails().says(MASKED);
    project
        .run(&["status"])
        .code(3)
        .never_says("made-by-an-operator");
}

#[test]
fn logs_that_cannot_be_masked_stop_unless_a_person_merely_lacks_a_right_or_a_key() {
    let (Some(cluster), Some(_)) = (node(), program("script")) else {
        return;
    };
    let project = app(cluster);
    project.apply();
    let at_terminal = |args: &str| {
        let shell = on_terminal(&project, &format!("exec $LODESTATE {args}"));
        shell.expect("`script` was found above").wait()
    };
    let stops = |args: &[&str]| {
        let output = project.run(args).fails().says("--show-secrets");
        assert_eq!(output.stdout, "");
    };

    let readable = ["configmaps", "namespaces", "nodes", "pods", "pods/log"];
    let reader = cluster.account(
        "",
        &json!([{"apiGroups": [""], "resources": readable, "verbs": ["get", "list", "watch"]}]),
    );
    let kubeconfig = reader.kubeconfig().to_str().unwrap();
    stops(&["logs", "web", "--kubeconfig", kubeconfig]);
    at_terminal(&format!("logs web --kubeconfig {kubeconfig}"))
        .ok()
        .says("Secrets may show")
        .says("token=");

    std::fs::remove_file(project.dir().join("app.conf")).unwrap();
    stops(&["logs", "web"]);
    at_terminal("logs web")
        .ok()
        .says("the secret `conf` has no value")
        .says(MASKED);

    let state = format!("lodestate-{}", project.name);
    cluster.patch(
        "v1",
        "Secret",
        "lodestate",
        &state,
        &json!({"data": {"state.json.gz": "AAAA"}}),
    );
    stops(&["logs", "web"]);
    at_terminal("logs web").fails().never_says("token=");
    project
        .run(&["logs", "web", "--show-secrets"])
        .ok()
        .says("made-by-an-operator");
}

#[test]
fn logs_hide_a_live_secret_whose_source_has_changed_since() {
    let Some(cluster) = node() else { return };
    let yaml = "name: $NAME
namespace: $NS
secrets: {word: {env: WORD}}
defaults: {k8sCluster: cluster}
instances:
  cluster: {type: k8s.existing-cluster.v1}
  once:
    type: k8s.manifests.v1
    args:
      objects:
        - {apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {template: {spec: {restartPolicy: Never,
            containers: [{name: main, image: IMAGE, command: [echo, 'it is ${{ secrets.word }}']}]}}}}";
    let project = project(cluster, &yaml.replace("IMAGE", BUSYBOX));
    project.set_env("WORD", "Zebra7Quux77x");
    project.apply();
    project.set_env("WORD", "Another99word");
    assert_eq!(
        project.run(&["logs", "once"]).ok().stdout,
        "it is (secret)\n"
    );
}
