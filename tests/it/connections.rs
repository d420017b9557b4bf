//! A kubeconfig means what it means to kubectl.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{fs, thread};

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_testkit::{
    Access, Action, Cluster, Project, Proxy, Request, control_plane, eventually, free_port, run,
    skip,
};
use serde_json::{Value, json};

use crate::manifests::{self, workload};

pub(crate) fn simple(cluster: &Cluster) -> Project {
    // A token Secret is waited for, so that applying it takes a watch as well as plain requests.
    manifests::of(
        cluster,
        "",
        &[
            "{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}",
            "{apiVersion: v1, kind: Secret, type: kubernetes.io/service-account-token, metadata: {name: robot, annotations: {kubernetes.io/service-account.name: robot}}}",
        ],
    )
}

/// Points the project at a kubeconfig for `access`, with more fields in its cluster, and this user.
pub(crate) fn connect(project: &Project, access: &Access, more: Value, user: Option<Value>) {
    let mut cluster = json!({"server": access.server, "certificate-authority-data": STANDARD.encode(&access.authority)});
    cluster
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    let config = json!({
        "current-context": "it", "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "clusters": [{"name": "it", "cluster": cluster}],
        "users": [{"name": "it", "user": user.unwrap_or(json!({"token": access.token}))}],
    });
    project.use_kubeconfig(&project.write("kube/config", &config.to_string()));
}

#[test]
fn a_list_of_kubeconfigs_is_merged_and_each_has_its_own_relative_files() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = simple(cluster);
    let access = cluster.access();
    project.write("one/token", &format!("{}\n", access.token));
    project.write("two/pki/ca.pem", &access.authority);
    let one = project.write(
        "one/config",
        "current-context: it\nclusters: null\nusers: [{name: me, user: {tokenFile: token, client-key: ''}}]",
    );
    let two = project.write("two/config", &format!(
        "current-context: other\ncontexts: [{{name: it, context: {{cluster: it, user: me}}}}]\nusers: [{{name: me, user: {{token: loses}}}}]\nclusters: [{{name: it, cluster: {{server: '{}/', certificate-authority: pki/ca.pem}}}}]",
        access.server
    ));
    project.set_env(
        "KUBECONFIG",
        std::env::join_paths([
            project.dir().join("absent"),
            project.write("empty", ""),
            one,
            two,
        ])
        .unwrap(),
    );
    project.apply();
    project
        .run(&["plan", "--context", "nope"])
        .fails()
        .says("no context `nope` (it has it)");
}

#[test]
fn an_exec_plugin_is_run_sparingly_and_what_it_prints_stays_private() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = simple(cluster);
    let access = cluster.access();
    let plugin = project.write("kube/bin/login", "");
    fs::set_permissions(&plugin, fs::Permissions::from_mode(0o755)).unwrap();
    let credential = r#"{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "%s"}}"#;
    project.write(
        "kube/bin/login",
        &format!("#!/bin/sh\necho run >>\"$1\"\nprintf '{credential}' \"$KEY\"\n"),
    );
    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1", "command": "bin/login", "interactiveMode": "Never",
        "args": [project.dir().join("runs")], "env": [{"name": "KEY", "value": access.token}],
    });
    connect(&project, access, json!({}), Some(json!({"exec": exec})));
    project.apply();
    assert_eq!(project.read("runs").lines().count(), 1);

    for (script, message) in [
        ("echo log in again >&2; exit 1", "log in again"),
        ("echo '{'", "printed no ExecCredential"),
    ] {
        project.write(
            "kube/bin/login",
            &format!("#!/bin/sh\necho \"$KEY\"; {script}\n"),
        );
        project
            .run(&["plan"])
            .fails()
            .says("bin/login")
            .says(message)
            .never_says(&access.token);
    }
}

#[test]
fn what_an_exec_plugin_prints_stays_private_when_it_fails_to_renew_a_token() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = simple(cluster);
    let token = &cluster.access().token;
    let api_version = "client.authentication.k8s.io/v1";
    let status = json!({"token": token, "expirationTimestamp": "2000-01-01T00:00:00Z"});
    let credential = json!({"apiVersion": api_version, "kind": "ExecCredential", "status": status});
    let expired = project.write("expired.json", &credential.to_string());
    let script = r#"cat "$0"; mkdir "$0.used" 2>/dev/null || { echo log in again >&2; exit 1; }"#;
    let exec = json!({
        "apiVersion": api_version, "command": "sh", "args": ["-c", script, expired], "interactiveMode": "Never",
    });
    connect(
        &project,
        cluster.access(),
        json!({}),
        Some(json!({"exec": exec})),
    );
    project
        .run(&["plan"])
        .fails()
        .says("cannot renew")
        .says("log in again")
        .never_says(token);
}

#[test]
fn a_watch_resumes_without_a_list_unless_its_version_has_expired() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let balancer = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: LoadBalancer, ports: [{port: 80}]}}";
    let project = manifests::of(cluster, "", &[balancer]);
    let proxy = Proxy::new(cluster);
    project.use_kubeconfig(proxy.kubeconfig());
    let verbs = || -> Vec<&str> {
        let verb = |request: &Request| if request.is_watch() { "watch" } else { "list" };
        proxy
            .requests()
            .iter()
            .filter(|request| request.path.ends_with("/services"))
            .map(verb)
            .collect()
    };
    let running = project.spawn(&["apply", "--yes"]);
    eventually("a watch", || verbs().contains(&"watch"));

    let mut faults = vec![Action::Status(410), Action::Status(429)];
    proxy.rule(move |request| {
        faults
            .pop_if(|_| request.is_watch())
            .unwrap_or(Action::Pass)
    });
    proxy.clear();
    proxy.disconnect();
    eventually("a watch that works", || verbs().len() >= 4);
    assert_eq!(verbs()[..4], ["watch", "watch", "list", "watch"]);

    let path = format!(
        "/api/v1/namespaces/{}/services/web/status",
        project.namespace
    );
    let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}});
    assert_eq!(cluster.request("PATCH", &path, Some(&status)).0, 200);
    running.wait().ok();
}

#[test]
fn the_server_may_have_a_path_and_a_tls_name_of_its_own() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = simple(cluster);
    let proxy = Proxy::with_prefix(cluster, "/k8s/clusters/one");
    connect(
        &project,
        proxy.access(),
        json!({"tls-server-name": "wrong.test"}),
        None,
    );
    project.run(&["plan"]).fails().says("certificate");
    connect(
        &project,
        proxy.access(),
        json!({"tls-server-name": "proxy.test"}),
        None,
    );
    project.apply();
    assert!(!proxy.writes().is_empty());
}

/// Starts an HTTP proxy whose every tunnel leads to `server`. Gives its URL and a count
/// of the tunnels.
fn tunnel(server: &str) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let count = Arc::new(AtomicUsize::new(0));
    let url = format!("http://{}", listener.local_addr().unwrap());
    let counter = count.clone();
    let server = server.trim_start_matches("https://").to_owned();
    thread::spawn(move || {
        for mut near in listener.incoming().flatten() {
            BufReader::new(&near)
                .lines()
                .map_while(Result::ok)
                .find(String::is_empty);
            counter.fetch_add(1, Ordering::SeqCst);
            let far = TcpStream::connect(&server).unwrap();
            near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            for (mut from, mut to) in [
                (near.try_clone().unwrap(), far.try_clone().unwrap()),
                (far, near),
            ] {
                thread::spawn(move || {
                    io::copy(&mut from, &mut to).and(to.shutdown(std::net::Shutdown::Both))
                });
            }
        }
    });
    (url, count)
}

#[test]
fn proxy_url_is_always_used_and_the_environment_s_proxy_never_for_this_machine() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = simple(cluster);
    let access = cluster.access();
    let (url, tunnels) = tunnel(&access.server);
    connect(&project, access, json!({"proxy-url": url}), None);
    project.set_env("NO_PROXY", "127.0.0.1");
    project.apply();
    assert!(tunnels.load(Ordering::SeqCst) > 0);

    connect(
        &project,
        access,
        json!({"server": access.server.trim_start_matches("https://")}),
        None,
    );
    project.set_env("NO_PROXY", "");
    project.set_env("HTTPS_PROXY", format!("http://127.0.0.1:{}", free_port()));
    project.assert_no_changes();

    // Only the tunnel leads to the server under this name.
    let far = json!({"server": "https://cluster.invalid", "tls-server-name": "127.0.0.1"});
    connect(&project, access, far, None);
    project.set_env("HTTPS_PROXY", url.trim_start_matches("http://"));
    project.assert_no_changes();

    // Only the resolver takes this name for loopback.
    let near = json!({"server": access.server.replace("127.0.0.1", "127.1"), "tls-server-name": "127.0.0.1"});
    connect(&project, access, near, None);
    project.set_env("NO_PROXY", "*");
    tunnels.store(0, Ordering::SeqCst);
    project.assert_no_changes();
    assert_eq!(tunnels.load(Ordering::SeqCst), 0);
}

#[test]
fn in_a_pod_the_service_account_is_used() {
    let Some(cluster) = control_plane() else {
        return;
    };
    if !Command::new("unshare")
        .args(["--mount", "true"])
        .output()
        .is_ok_and(|it| it.status.success())
    {
        return skip("a private /var/run needs root").unwrap_or_default();
    }
    let project = simple(cluster);
    let access = cluster.access();
    project.write("account/token", &access.token);
    project.write("account/ca.crt", &access.authority);
    let (host, port) = access
        .server
        .trim_start_matches("https://")
        .split_once(':')
        .unwrap();
    project.set_env("KUBERNETES_SERVICE_HOST", host);
    project.set_env("KUBERNETES_SERVICE_PORT", port);
    project.use_kubeconfig(&project.write("blank", "kind: Config"));
    let script = r#"mount -t tmpfs none /var/run && mkdir -p "$0" && cp -r account "$0/serviceaccount" && exec "$@""#;
    let apply = project.command(&["apply", "--yes"]);
    let mut pod = Command::new("unshare");
    pod.args([
        "--mount",
        "sh",
        "-c",
        script,
        "/var/run/secrets/kubernetes.io",
    ])
    .arg(apply.get_program())
    .args(apply.get_args());
    pod.current_dir(project.dir()).env_clear().envs(
        apply
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    run(&mut pod).ok().says("on in-cluster");
    assert!(
        cluster
            .get("v1", "ServiceAccount", &project.namespace, "robot")
            .is_some()
    );
}

#[test]
fn rights_in_one_namespace_are_enough() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = manifests::of(
        cluster,
        "",
        &[
            &workload("Deployment", "web", "replicas: 0", "args: [old]"),
            "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: 80}]}}",
            "{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {key: '${{ secrets.key }}'}}",
        ],
    );
    project.edit(
        "instances:",
        "secrets: {key: {generate: password}}\ninstances:",
    );
    cluster.create_namespace(&project.namespace);
    let rules = json!([{"apiGroups": ["", "apps", "coordination.k8s.io"], "verbs": ["*"], "resources": ["configmaps", "secrets", "services", "deployments", "leases"]}]);
    project.use_kubeconfig(cluster.account(&project.namespace, &rules).kubeconfig());
    project.run(&["plan"]).fails().says("`id`");
    project.edit("internalIpsPolicy: always", "id: shared, externalIps: []");
    project.run(&["plan"]).fails().says("state.namespace");
    project.edit("instances:", "state: {namespace: $NS}\ninstances:");
    project.apply();
    project.edit("[old]", "[new]");
    project.apply();
    project.assert_no_changes();
    project.run(&["destroy", "--yes", "--delete-data"]).ok();
    assert!(cluster.list("v1", "Secret", &project.namespace).is_empty());
    assert!(
        cluster
            .list("apps/v1", "Deployment", &project.namespace)
            .is_empty()
    );
}

#[test]
fn a_server_without_aggregated_discovery_is_asked_group_by_group() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = simple(cluster);
    let proxy = Proxy::new(cluster);
    let older =
        ["/api", "/apis"].map(|path| (path, cluster.request("GET", path, None).1.to_string()));
    proxy.rule(
        move |request| match older.iter().find(|(path, _)| *path == request.path) {
            Some((_, answer)) => Action::Reply(200, answer.clone()),
            None if request.path == "/apis/node.k8s.io/v1" => Action::Status(503),
            None => Action::Pass,
        },
    );
    project.use_kubeconfig(proxy.kubeconfig());
    project.apply();
    project.assert_no_changes();
    assert!(proxy.requests().iter().any(|it| it.path == "/apis/apps/v1"));
}
