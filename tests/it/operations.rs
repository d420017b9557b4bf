//! `status`, `logs` and `terminal`, with real pods.

use lodestate_testkit::{
    BUSYBOX, Cluster, Project, Proxy, Signal, control_plane, eventually, node, run, wait_for,
};
use serde_json::json;

use crate::{project, quickstart::on_terminal};

const APP: &str = r#"
name: $NAME
namespace: $NS
vars: {word: first, replicas: 1, then: sleep 9999, shell: bash}
secrets:
  token: {generate: password}
instances:
  cluster:
    type: k8s.existing-cluster.v1
  web:
    type: k8s.apps.workload.v1
    inputs: {k8sCluster: cluster}
    args:
      replicas: ${{ vars.replicas }}
      terminal: {shell: "${{ vars.shell }}"}
      container:
        image: IMAGE
        command: [sh, -c, 'echo "${{ vars.word }} with $TOKEN"; ${{ vars.then }}']
        environment: {TOKEN: "${{ secrets.token }}"}
      spec:
        template: {spec: {terminationGracePeriodSeconds: 0}}
"#;

const BARE: &str = "
name: $NAME
namespace: $NS
defaults: {k8sCluster: cluster}
instances:
  cluster: {type: k8s.existing-cluster.v1}
";

fn app(cluster: &Cluster) -> Project {
    project(cluster, &APP.replace("IMAGE", BUSYBOX))
}

fn pods(cluster: &Cluster, project: &Project) -> Vec<String> {
    let pods = cluster.list("v1", "Pod", &project.namespace);
    pods.iter()
        .map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn a_watch_shows_a_killed_pod_and_a_deleted_deployment_across_a_lost_connection() {
    let Some(cluster) = node() else { return };
    let project = app(cluster);
    project
        .run(&["status"])
        .code(3)
        .snapshot("status_before_apply");
    project.apply();

    let readable = json!([
        "configmaps",
        "namespaces",
        "nodes",
        "pods",
        "pods/log",
        "events",
        "deployments",
        "replicasets"
    ]);
    let reader = cluster.account(
        "",
        &json!([{"apiGroups": ["", "apps"], "resources": readable, "verbs": ["get", "list", "watch"]}]),
    );
    let proxy = Proxy::new(&reader);
    let kubeconfig = proxy.kubeconfig().to_str().unwrap();
    let status = project
        .run(&["status", "web", "--json", "--kubeconfig", kubeconfig])
        .ok()
        .json();
    assert_eq!(
        status["instances"][0]["replicas"],
        json!({"ready": 1, "wanted": 1})
    );
    assert!(status["appliedBy"].as_str().unwrap().contains('@'));

    let mut watch = project.spawn(&["status", "--watch", "--kubeconfig", kubeconfig]);
    watch.wait_until_says("1/1 ready");
    let pod = &pods(cluster, &project)[0];
    cluster.delete("v1", "Pod", &project.namespace, pod);
    watch.wait_until_says(&format!("web: pod {pod} is gone"));

    proxy.disconnect();
    cluster.delete("apps/v1", "Deployment", &project.namespace, "web");
    watch.wait_until_says("web: missing");
    project.edit("instances:", "instances:\n  broken: {type: no.such.v1}");
    project.run(&["status"]).code(3).says("missing");
    watch.signal(Signal::INT);
    watch.wait().code(3);
    assert_eq!(proxy.writes().len(), 0);
}

#[test]
fn a_watch_learns_of_a_later_apply() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = app(cluster);
    project.edit("replicas: 1", "replicas: 0");
    let mut watch = project.spawn(&["status", "--watch", "--json"]);
    watch.wait_until_says(r#""health":"missing""#);
    project.apply();
    eventually("a healthy snapshot", || {
        watch.output().stdout.lines().any(|line| {
            line.starts_with(&project.expand(r#"{"project":"$NAME","health":"healthy""#))
        })
    });
    project
        .run(&["status", "wbe"])
        .code(1)
        .snapshot("status_of_unknown_instance");
    project
        .run(&["logs", "cluster"])
        .code(1)
        .snapshot("logs_without_workload");
}

#[test]
fn a_crash_loop_is_degraded_with_its_cause_and_its_previous_log() {
    let Some(cluster) = node() else { return };
    let project = app(cluster);
    project
        .run(&["apply", "--yes", "--no-wait", "--var", "then=exit 7"])
        .ok();
    let status = wait_for("the crash loop", || {
        Some(project.run(&["status"]))
            .filter(|it| it.contains("degraded") && it.contains("first with"))
    });
    status.code(3).says("code 7").says("first with (secret)");
    eventually("the previous log", || {
        project.run(&["logs", "web", "--previous"]).stdout == "first with (secret)\n"
    });
}

#[test]
fn logs_are_masked_prefixed_and_follow_a_rollout() {
    let Some(cluster) = node() else { return };
    let project = app(cluster);
    project.apply();
    eventually("the first line", || {
        project.run(&["logs", "web"]).ok().stdout == "first with (secret)\n"
    });
    project
        .run(&["logs", "web", "--container", "other"])
        .code(1)
        .snapshot("logs_of_unknown_container");
    project
        .run(&["logs", "web", "--previous"])
        .code(1)
        .snapshot("logs_without_restart");

    let proxy = Proxy::new(cluster);
    let mut logs = project.spawn(&[
        "logs",
        "web",
        "--follow",
        "--kubeconfig",
        proxy.kubeconfig().to_str().unwrap(),
    ]);
    logs.wait_until_says("first with");
    proxy.disconnect();
    project
        .run(&[
            "terminal",
            "web",
            "--",
            "sh",
            "-c",
            "echo resumed >/proc/1/fd/1",
        ])
        .ok();
    logs.wait_until_says("resumed");
    project
        .run(&[
            "apply",
            "--yes",
            "--var",
            "word=second",
            "--var",
            "replicas=2",
        ])
        .ok();
    eventually("the old pod's end", || pods(cluster, &project).len() == 2);
    eventually("both new pods", || {
        logs.output().stdout.matches("second with (secret)").count() == 2
    });
    logs.signal(Signal::INT);
    let followed = logs.wait().ok().stdout;
    let of_first_pod: Vec<_> = followed
        .lines()
        .filter(|line| !line.starts_with('['))
        .collect();
    assert_eq!(of_first_pod, ["first with (secret)", "resumed"]);

    let all = project.run(&["logs", "web"]).ok();
    for pod in pods(cluster, &project) {
        all.says(&format!("[{pod}] second with (secret)\n"));
    }
}

#[test]
fn a_terminal_passes_on_input_output_and_the_exit_code() {
    let Some(cluster) = node() else { return };
    let project = app(cluster);
    project.apply();
    let mut piped = project.spawn(&[
        "terminal",
        "web",
        "--",
        "sh",
        "-c",
        "wc -c; echo oops >&2; exit 42",
    ]);
    piped.send(vec![b'x'; 300_000]);
    let piped = piped.wait().code(42);
    assert_eq!(
        (piped.stdout.trim(), piped.stderr.trim()),
        ("300000", "oops")
    );
    project
        .run(&["terminal", "web", "--", "no-such-program"])
        .fails()
        .says("no-such-program");

    // The image has no bash.
    for (shell, used) in [("bash", "sh\n"), ("ash", "ash\n")] {
        project
            .run(&["apply", "--yes", "--var", &format!("shell={shell}")])
            .ok();
        let mut running = project.spawn(&["terminal", "web"]);
        running.send("echo $0");
        assert_eq!(running.wait().ok().stdout, used);
    }
}

#[test]
fn an_interactive_shell_is_resized_and_leaves_the_terminal_as_it_was() {
    let Some(cluster) = node() else { return };
    let project = app(cluster);
    project.run(&["apply", "--yes", "--var", "replicas=2"]).ok();
    let script = "tty >tty; stty rows 31 cols 91; stty -g >before; $LODESTATE terminal web; echo code=$?; stty -g >after";
    let Some(mut shell) = on_terminal(&project, script) else {
        return;
    };
    shell.wait_until_says("Which pod?");
    shell.send("2\n");
    shell.wait_until_says("# ");
    let mut has_size = |size: &str| {
        eventually(size, || {
            shell.send("stty size\n");
            shell.output().contains(size)
        });
    };
    has_size("31 91");
    let device = project.read("tty");
    run(std::process::Command::new("stty").args([
        "-F",
        device.trim(),
        "rows",
        "40",
        "cols",
        "120",
    ]))
    .ok();
    has_size("40 120");

    shell.send("echo $((6*7))-asleep; sleep 9999\n");
    shell.wait_until_says("42-asleep");
    eventually("Ctrl-C to reach the pod", || {
        shell.send("\u{3}echo $((6*7))-awake\n");
        shell.output().contains("42-awake")
    });
    shell.send("exit 5\n");
    shell.wait_until_says("code=5");
    shell.wait().ok();
    assert_eq!(project.read("before"), project.read("after"));
}

#[test]
fn a_clusters_terminal_has_a_private_kubeconfig_that_is_removed() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = app(cluster);
    project.set_env("KUBECTL", lodestate_testkit::tool("kubectl"));
    let script = "stat -c %a $KUBECONFIG; $KUBECTL get namespace default -o name; exit 9";
    let inside = project
        .run(&["terminal", "cluster", "--", "sh", "-c", script])
        .code(9);
    assert_eq!(inside.stdout, "600\nnamespace/default\n");

    let mut stopped = project.spawn(&[
        "terminal",
        "cluster",
        "--",
        "sh",
        "-c",
        "echo inside; exec sleep 9999",
    ]);
    stopped.wait_until_says("inside");
    stopped.signal(Signal::TERM);
    stopped.wait().code(1);
    assert_eq!(
        std::fs::read_dir(project.root().join("tmp"))
            .unwrap()
            .count(),
        0
    );
}

#[test]
fn a_chart_offers_each_of_its_workloads() {
    let Some(cluster) = node() else { return };
    let project = project(
        cluster,
        &format!("{BARE}  app: {{type: k8s.helm-chart.v1, args: {{chart: {{path: chart}}}}}}"),
    );
    project.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: app, version: 1.0.0}",
    );
    for name in ["one", "two"] {
        let container = json!({"name": "main", "image": BUSYBOX, "command": ["sleep", "9999"]});
        let spec = json!({"terminationGracePeriodSeconds": 0, "containers": [container]});
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
        project.write(&format!("chart/templates/{name}.yaml"), &format!("{pod:#}"));
    }
    project.apply();
    project
        .run(&["terminal", "app", "--", "hostname"])
        .code(1)
        .snapshot("terminal_with_several_workloads");
    assert_eq!(
        project
            .run(&["terminal", "app", "--workload", "two", "--", "hostname"])
            .ok()
            .stdout,
        "two\n"
    );
}

#[test]
fn status_warns_of_a_certificate_near_its_end() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let instances = "  ca: {type: tls.local-ca.v1, args: {zones: [shop.test], validDays: 3}}
  www: {type: tls.certificate.v1, inputs: {tlsIssuers: [ca]}, args: {dnsNames: [www.shop.test]}}";
    let project = project(cluster, &format!("{BARE}{instances}"));
    project.apply();
    project
        .run(&["status"])
        .ok()
        .snapshot("certificate_near_its_end");
}
