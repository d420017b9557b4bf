//! What the designer says of a cluster: health, logs and terminals.

use std::net::TcpStream;

use lodestate_testkit::{Action, BUSYBOX, Proxy, Signal, control_plane, eventually, node};
use serde_json::{Value, json};
use tungstenite::WebSocket;

use super::{CLUSTER, Ui};

fn read_until(socket: &mut WebSocket<TcpStream>, end: &str) -> String {
    let mut text = String::new();
    while !text.contains(end) {
        text += &String::from_utf8_lossy(&socket.read().unwrap().into_data());
    }
    text
}

fn healths(state: &Value) -> Vec<&str> {
    let instances = state["status"]["instances"]
        .as_array()
        .into_iter()
        .flatten();
    instances.filter_map(|it| it["health"].as_str()).collect()
}

#[test]
fn health_is_unknown_while_the_cluster_cannot_be_reached() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = crate::project(
        cluster,
        &format!("{CLUSTER}  text: {{type: k8s.config-map.v1}}\n"),
    );
    let proxy = Proxy::new(cluster);
    project.use_kubeconfig(proxy.kubeconfig());
    project.apply();
    let Some(ui) = Ui::start(&project) else {
        return;
    };
    let mut events = ui.events();
    events.until(|state| healths(state) == ["healthy"; 2]);
    proxy.rule(|_| Action::Disconnect);
    proxy.disconnect();
    events.until(|state| healths(state) == ["unknown"; 2]);
    proxy.pass();
    events.until(|state| healths(state) == ["healthy"; 2]);
    // The watches stay open, and hear nothing.
    proxy.rule(|_| Action::Hang);
    events.until(|state| healths(state) == ["unknown"; 2]);
}

#[test]
fn an_instance_that_a_stopped_destroy_has_removed_is_not_healthy() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let instances = "  held: {type: k8s.config-map.v1}
  gone: {type: k8s.config-map.v1, dependsOn: [held]}\n";
    let project = crate::project(cluster, &[CLUSTER, instances].concat());
    project.apply();
    let held = json!({"metadata": {"finalizers": ["example.test/hold"]}});
    cluster.patch("v1", "ConfigMap", &project.namespace, "held", &held);
    let mut destroy = project.spawn(&["destroy", "--yes"]);
    destroy.wait_until_says("example.test/hold");
    destroy.signal(Signal::INT);
    destroy.wait();
    project.run(&["status", "gone"]).code(3).says("missing");
}

#[test]
fn an_object_that_someone_else_has_put_in_its_place_is_not_healthy() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = crate::project(
        cluster,
        &format!("{CLUSTER}  text: {{type: k8s.config-map.v1}}\n"),
    );
    project.apply();
    cluster.delete("v1", "ConfigMap", &project.namespace, "text");
    let metadata = json!({"name": "text", "namespace": project.namespace});
    cluster.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    project
        .run(&["status"])
        .code(3)
        .says("degraded")
        .says("not the project's");
}

#[test]
fn a_stream_is_of_the_chosen_container_and_a_shell_ends_with_it() {
    let Some(cluster) = node() else { return };
    let container = |name: &str| {
        format!(
            "{{name: {name}, image: '{BUSYBOX}', command: [sh, -c, 'echo I am {name}; touch /{name}; exec sleep 999']}}"
        )
    };
    let instances = format!(
        "  web: {{type: k8s.apps.workload.v1, args: {{containers: [{}, {}], spec: {{template: {{spec: {{terminationGracePeriodSeconds: 0}}}}}}}}}}
  never: {{type: k8s.apps.workload.v1, wait: false, args: {{container: {{image: absent, imagePullPolicy: Never}}}}}}\n",
        container("first"),
        container("second"),
    );
    let project = crate::project(cluster, &[CLUSTER, &instances].concat());
    project.apply();
    let Some(mut ui) = Ui::start(&project) else {
        return;
    };
    let open = |path: &str| {
        ui.socket(&format!("{path}&token={}", ui.token), &[])
            .unwrap()
    };
    assert!(read_until(&mut open("logs?instance=never"), "; waiting").contains("`never`"));
    assert_eq!(
        read_until(&mut open("logs?instance=web&container=second"), "\n"),
        "I am second\n"
    );

    let start = |seconds: u32| {
        let mut terminal = open("terminal?instance=web&container=second");
        read_until(&mut terminal, "#");
        let typed = format!("test -e /second && sleep {seconds}\n");
        terminal.send(typed.into_bytes().into()).unwrap();
        terminal
    };
    let processes = || {
        project
            .run(&["terminal", "web", "-c", "second", "--", "ps"])
            .ok()
            .stdout
    };
    let (closed, _open) = (start(777), start(888));
    eventually("both commands", || {
        ["777", "888"]
            .iter()
            .all(|it| processes().contains(&format!("sleep {it}")))
    });
    drop(closed);
    eventually("the end of the closed one", || {
        !processes().contains("sleep 777")
    });
    assert!(processes().contains("sleep 888"));
    ui.process.signal(Signal::INT);
    ui.process.wait().ok();
    eventually("the end of every shell", || {
        !processes().contains(" sh") && !processes().contains("sleep 888")
    });
}

#[test]
fn logs_and_a_terminal_hide_a_secret_that_is_made_while_they_are_open() {
    let Some(cluster) = node() else { return };
    let workload = |name: &str, line: &str| {
        format!(
            "  {name}: {{type: k8s.apps.workload.v1, args: {{spec: {{template: {{spec: {{terminationGracePeriodSeconds: 0}}}}}},
     container: {{image: '{BUSYBOX}', command: [sh, -c, 'echo {line}; exec sleep 999']}}}}}}\n"
        )
    };
    let shell = workload("shell", "idle");
    let project = crate::project(
        cluster,
        &[CLUSTER, &shell, &workload("web", "started")].concat(),
    );
    project.apply();
    let Some(ui) = Ui::start(&project) else {
        return;
    };
    let open = |path: &str| {
        ui.socket(&format!("{path}&token={}", ui.token), &[])
            .unwrap()
    };
    let mut logs = open("logs?instance=web");
    let mut terminal = open("terminal?instance=shell");
    read_until(&mut logs, "started");
    read_until(&mut terminal, "#");

    let web = workload("web", "is ${{ secrets.new }} end");
    project.set_yaml(
        &[
            CLUSTER,
            &shell,
            &web,
            "secrets: {new: {generate: password}}",
        ]
        .concat(),
    );
    project.apply();
    assert!(read_until(&mut logs, " end").contains("is (secret) end"));
    let secret = project.run(&["secret", "get", "new"]).ok().stdout;
    let typed = format!("echo {} $((6 * 7))-end\n", secret.trim());
    terminal.send(typed.into_bytes().into()).unwrap();
    let shown = read_until(&mut terminal, "42-end");
    assert!(shown.contains("(secret) 42-end"), "{shown}");
}
