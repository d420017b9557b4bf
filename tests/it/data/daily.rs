//! `restart`, `run`, `port-forward` and `logs`.

use lodestate_testkit::{Cluster, Project, Signal, eventually, http_get, node};
use serde_json::Value;

use super::with_data;

const WEB: &str = "  web:
    type: k8s.apps.workload.v1
    args:
      files: {/etc/greeting: hello}
      disruptionBudget: {maxUnavailable: 1}
      autoscale: {max: 3}
      container:
        image: 'BUSYBOX'
        command: [sh, -c, 'echo web is up; hostname >/tmp/index.html; exec httpd -f -p 8080 -h /tmp']
        ports: [{name: http, containerPort: 8080}]
        environment: {KEY: '${{ secrets.key }}'}
        resources: {requests: {cpu: 1m}}
      service: {port: {port: 80, targetPort: http}}
      spec: QUICK
  worker:
    type: k8s.apps.workload.v1
    args: {container: {image: 'BUSYBOX', command: [sh, -c, 'echo worker is up; sleep 9999']}, spec: QUICK}
";

fn pods(cluster: &Cluster, project: &Project) -> Vec<Value> {
    cluster.list("v1", "Pod", &project.namespace)
}

#[test]
fn a_forwarded_port_lasts_through_a_restart_that_leaves_no_drift() {
    let Some(cluster) = node() else { return };
    let project = with_data(cluster, WEB);
    project.apply();
    for instances in [&[][..], &["web", "worker"]] {
        let logs = project.run(&[&["logs"], instances].concat());
        logs.ok().says("] web is up").says("] worker is up");
    }
    project
        .run(&["logs", "web", "wroker"])
        .fails()
        .says("did you mean `worker`");

    let mut forward = project.spawn(&["port-forward", "web", ":80"]);
    let said = forward.wait_until_says("to web:80").stdout;
    let address = said.split(' ').nth(1).unwrap();
    assert!(address.starts_with("127.0.0.1:"));
    let page = || http_get(&format!("http://{address}/"));
    let first = page().unwrap();
    let taken = format!("{}:80", &address["127.0.0.1:".len()..]);
    project
        .run(&["port-forward", "web", &taken])
        .fails()
        .says("cannot listen on port");
    project
        .run(&["port-forward", "worker"])
        .fails()
        .says("name a port of its pods");

    project
        .run(&["restart", "web"])
        .ok()
        .says("Restarted Deployment");
    eventually("the new pod's page", || {
        page().is_some_and(|it| it != first)
    });
    project.assert_no_changes();
    project
        .run(&["restart", "cluster"])
        .fails()
        .says("has no Deployment");
    forward.signal(Signal::INT);
    forward.wait().ok();
    let budget = cluster.get(
        "policy/v1",
        "PodDisruptionBudget",
        &project.namespace,
        "web",
    );
    assert_eq!(budget.unwrap()["status"]["expectedPods"], 1);
}

#[test]
fn a_one_off_pod_passes_its_streams_on_takes_no_traffic_and_goes() {
    let Some(cluster) = node() else { return };
    let project = with_data(cluster, WEB);
    project.apply();
    let is_clean = || pods(cluster, &project).len() == 2;
    let script = r#"cat /etc/greeting; echo " $KEY $0"; cat; echo trouble >&2; exit 7"#;
    let mut running = project.spawn(&["run", "web", "--", "sh", "-c", script, "$(KEY) $$"]);
    running.send("typed\n");
    let output = running.wait().code(7).says("trouble");
    assert_eq!(output.stdout, "hello hush-backups $(KEY) $$\ntyped\n");
    project
        .run(&["run", "web", "--", "missing"])
        .fails()
        .says("missing");
    project
        .run(&["run", "web", "-c", "other", "--", "true"])
        .fails()
        .says("only `web`");
    eventually("the pods to go", is_clean);

    let serve = "echo serving; exec httpd -f -p 8080";
    let mut running = project.spawn(&["run", "web", "--", "sh", "-c", serve]);
    running.wait_until_says("serving");
    let slices = cluster.list("discovery.k8s.io/v1", "EndpointSlice", &project.namespace);
    assert!(!format!("{slices:?}").contains("web-run-"));
    project.assert_no_changes();
    running.kill();
    eventually("the pod of the killed command to go", is_clean);

    // With no shell to be found, the command is the container's own.
    let without_shell = "environment: {PATH: /nowhere}, command: [/bin/sleep, '9999']}";
    project.edit(
        "command: [sh, -c, 'echo worker is up; sleep 9999']}",
        without_shell,
    );
    project.apply();
    let mut running = project.spawn(&[
        "run",
        "worker",
        "--",
        "/bin/sh",
        "-c",
        r#"read a; echo "$0 $a"; exit 3"#,
        "$(PATH)",
    ]);
    running.send("typed\n");
    assert_eq!(running.wait().code(3).stdout, "$(PATH) typed\n");
    project
        .run(&["run", "worker", "--", "/bin/echo", "quick"])
        .ok()
        .says("quick");
}
