//! The test kit itself: the other tests mean little unless these hold.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use lodestate_testkit::{
    Action, BUSYBOX, Cluster, Moment, Project, Proxy, TRAEFIK, control_plane, eventually, http_get,
    node, run, scratch, spawn, tool, unique, wait_for,
};
use serde_json::{Value, json};

use crate::{offline, project};

const INNER: &str = "LODESTATE_TEST_INNER";

/// Runs one test in a process of its own, with [`INNER`] set.
fn again(test: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", test, "--nocapture"])
        .env(INNER, "1");
    command
}

fn pod(namespace: &str, name: &str, container: Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, "labels": {"app": name}},
        "spec": {"terminationGracePeriodSeconds": 0, "restartPolicy": "Never", "containers": [container]},
    })
}

fn start_web_server(cluster: &Cluster, namespace: &str) -> u16 {
    let script = "echo hello >/tmp/index.html; echo serving; exec httpd -f -p 8080 -h /tmp";
    let port = cluster.node_port();
    cluster.create_namespace(namespace);
    cluster.create(&json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"name": "web", "namespace": namespace},
        "spec": {"type": "NodePort", "selector": {"app": "web"}, "ports": [{"port": 8080, "nodePort": port}]},
    }));
    cluster.create(&pod(
        namespace,
        "web",
        json!({"name": "web", "image": BUSYBOX, "command": ["sh", "-c", script]}),
    ));
    port
}

#[test]
fn a_pod_serves_by_node_port_pod_address_and_name() {
    let Some(cluster) = node() else { return };
    let project = project(cluster, "");
    let namespace = &project.namespace;
    let url = format!(
        "http://{}:{}/",
        cluster.node_ip(),
        start_web_server(cluster, namespace)
    );
    assert_eq!(wait_for("the node port", || http_get(&url)), "hello\n");

    let address = cluster.get("v1", "Pod", namespace, "web").unwrap()["status"]["podIP"].take();
    assert_eq!(
        http_get(&format!("http://{}:8080/", address.as_str().unwrap())).unwrap(),
        "hello\n"
    );
    assert_eq!(cluster.logs(namespace, "web"), "serving\n");
    cluster
        .exec(namespace, "web", &["wget", "-qO-", "http://web:8080/"])
        .ok()
        .says("hello");
}

#[test]
fn traefik_runs_with_a_bound_volume() {
    let Some(cluster) = node() else { return };
    let project = project(cluster, "");
    let namespace = &project.namespace;
    cluster.load_traefik();
    cluster.create_namespace(namespace);
    let folder = cluster.volume(namespace);
    cluster.apply_yaml(&project.expand(
        "---\n{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, namespace: $NS},
          spec: {storageClassName: $NS, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}",
    ));
    let container = json!({
        "name": "main", "image": TRAEFIK, "command": ["sh", "-c", "traefik version >/data/version"],
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    });
    let mut pod = pod(namespace, "traefik", container);
    pod["spec"]["volumes"] =
        json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    cluster.create(&pod);
    eventually("the version", || {
        std::fs::read_to_string(folder.join("version")).is_ok_and(|it| it.contains("3.7.1"))
    });
}

#[test]
fn an_account_has_only_its_rights() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let namespace = unique("rights");
    cluster.create_namespace(&namespace);
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps"], "verbs": ["list"]}]);
    for (scope, elsewhere) in [(namespace.as_str(), 403), ("", 200)] {
        let account = cluster.account(scope, &rules);
        let status = |path: &str| {
            account
                .request("GET", &format!("/api/v1/namespaces/{path}"), None)
                .0
        };
        assert_eq!(status(&format!("{namespace}/configmaps")), 200);
        assert_eq!(status(&format!("{namespace}/secrets")), 403);
        assert_eq!(status("default/configmaps"), elsewhere);
    }
}

#[test]
fn the_proxy_logs_streams_and_injects() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let proxy = Proxy::with_prefix(cluster, "/behind/here");
    let kubectl = Project::new(tool("kubectl"), None, "");
    kubectl.use_kubeconfig(proxy.kubeconfig());
    let namespace = &kubectl.namespace;
    cluster.create_namespace(namespace);
    let create = |name| ["create", "configmap", name, "-n", "$NS"];
    let exists = |name| cluster.get("v1", "ConfigMap", namespace, name).is_some();

    let mut watch = kubectl.spawn(&["get", "configmaps", "-n", "$NS", "--watch"]);
    eventually("the watch", || {
        proxy.requests().iter().any(|request| request.is_watch())
    });
    kubectl
        .run(&[
            "create",
            "configmap",
            "rehearsed",
            "-n",
            "$NS",
            "--dry-run=server",
        ])
        .ok();
    kubectl.run(&create("passed")).ok();
    assert_eq!(proxy.writes().len(), 1);
    watch.wait_until_says("passed");
    proxy.disconnect();
    watch.wait();

    proxy.rule(|request| {
        if request.is_write() {
            Action::Status(403)
        } else {
            Action::Pass
        }
    });
    kubectl.run(&create("refused")).fails().says("injected 403");
    assert!(!exists("refused"));

    for (moment, reset, killed) in [(Moment::Before, "a", "b"), (Moment::After, "c", "d")] {
        proxy.rule(move |request| {
            if request.is_write() {
                Action::Reset(moment)
            } else {
                Action::Pass
            }
        });
        kubectl.run(&create(reset)).fails();
        assert!(kubectl.kill_at_write(&proxy, 1, moment, &create(killed)));
        assert_eq!(
            [exists(reset), exists(killed)],
            [moment == Moment::After; 2]
        );
    }
    assert!(!kubectl.kill_at_write(&proxy, 2, Moment::Before, &create("spared")));

    proxy.rule(|request| {
        if request.is_write() {
            Action::Disconnect
        } else {
            Action::Pass
        }
    });
    kubectl.run(&create("dropped")).fails();
    assert!(!exists("dropped"));

    proxy.fail_randomly(1, 1.0);
    kubectl.run(&["version", "--request-timeout=2s"]).fails();
    proxy.fail_randomly(1, 0.0);
    kubectl.run(&["version"]).ok().says("Server Version");

    kubectl.set_env("DISABLE_HTTP2", "true");
    kubectl
        .run(&["get", "configmaps", "-n", "$NS"])
        .ok()
        .says("spared");
}

#[test]
fn a_project_gets_its_own_names_and_none_of_the_users_settings() {
    let project = offline("$NAME $NS-b $NAMESPACE ${{ vars.a }}");
    let expected = format!(
        "{} {}-b $NAMESPACE ${{{{ vars.a }}}}",
        project.name, project.namespace
    );
    assert_eq!(project.read("lodestate.yaml"), expected);
    let command = project.command(&[]);
    for name in ["HOME", "KUBECONFIG"] {
        let (_, value) = command
            .get_envs()
            .find(|(variable, _)| *variable == name)
            .unwrap();
        assert!(Path::new(value.unwrap()).starts_with(project.root()));
    }
}

/// Three of the parameters that every kubelet sets, as a process with this root folder sees them.
fn kernel_parameters(root: &Path) -> [String; 3] {
    [
        "vm/overcommit_memory",
        "kernel/panic",
        "kernel/panic_on_oops",
    ]
    .map(|name| {
        std::fs::read_to_string(root.join("proc/sys").join(name))
            .unwrap()
            .trim()
            .to_owned()
    })
}

#[test]
fn a_snapshot_hides_what_differs_between_runs_and_nothing_else() {
    let project = Project::new("sh", None, "");
    let stdout = "\
$NAME in $NS beside OTHER, uid 0b5c2f0e-8f5a-4c57-9d0e-3a1f6b7c8d9e
pod web-7d9f8c6b5d-x2x4z, pod job-q8w7z and pod db-0 at 10.232.3.17, 10.96.4.2 and 10.231.3.2:30007
https://127.0.0.1:41234 is not 192.0.2.1:443
sha256 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08 on 2031-05-06T07:08:09Z
Applying $NAME failed after 1m 3s: timed out after 5s
";
    let stderr = "\
Downloading Helm (17 MiB)
  web: created Service $NS/web
  web: waiting for Deployment $NS/web: 0 of 1 ready
! web: a pod cannot start yet
    | its last line
  db: created Secret $NS/db
  web: created Deployment $NS/web
✗ web: failed (12s)
✓ db: ready (0.3s)
error: these lines keep their order
  web: second letter
  db: first letter
";
    project.write("stdout", &stdout.replace("OTHER", &unique("project")));
    project.write("stderr", stderr);
    project.write(
        "print.sh",
        "cat stdout; cat stderr >&2; echo $HOME by me@$(uname -n); exit 3",
    );
    project.run(&["print.sh"]).snapshot("placeholders");
}

/// Runs twice: as the test, and as the victim that the test starts and kills.
#[test]
fn a_killed_test_run_leaves_nothing_behind() {
    let Some(cluster) = node() else { return };
    if std::env::var_os(INNER).is_some() {
        start_web_server(cluster, "victim");
        eventually("the pod", || !cluster.logs("victim", "web").is_empty());
        println!("<{}> is running", cluster.kubeconfig().display());
        std::io::read_to_string(std::io::stdin()).unwrap();
        return;
    }

    let parameters = kernel_parameters(Path::new("/"));
    let mut victim = spawn(&mut again("kit::a_killed_test_run_leaves_nothing_behind"));
    let said = victim.wait_until_says(" is running").stdout;
    let folder = Path::new(said.split(['<', '>']).nth(1).unwrap())
        .parent()
        .unwrap();
    let holder = std::fs::read_to_string(folder.join("namespaces.pid")).unwrap();
    let network = std::fs::read_link(format!(
        "/proc/{}/ns/net",
        holder.split(' ').next().unwrap()
    ))
    .unwrap();
    let is_inside = |link: &PathBuf| link.read_link().is_ok_and(|target| target == network);
    let inside: Vec<_> = std::fs::read_dir("/proc")
        .unwrap()
        .map(|process| process.unwrap().path().join("ns/net"))
        .filter(is_inside)
        .collect();
    assert!(inside.len() > 8, "{inside:?}");
    let in_node = inside.iter().find_map(|link| {
        let process = link.ancestors().nth(2)?;
        let is_kubelet = std::fs::read_to_string(process.join("comm")).ok()? == "kubelet\n";
        is_kubelet.then(|| kernel_parameters(&process.join("root")))
    });
    assert_eq!(
        in_node.unwrap(),
        ["1", "10", "1"],
        "the kubelet has set its own copies"
    );
    assert_eq!(kernel_parameters(Path::new("/")), parameters);

    victim.kill();
    eventually("the processes to end", || !inside.iter().any(is_inside));
    eventually("the folder to go", || !folder.parent().unwrap().exists());
    assert!(
        !std::fs::read_to_string("/proc/mounts")
            .unwrap()
            .contains(folder.to_str().unwrap())
    );
}

/// Runs twice, because only a new process can be given its own `LODESTATE_SANDBOX_DIR`.
#[test]
fn sandboxes_start_once_run_side_by_side_and_stop_together() {
    use lodestate_download::Progress;
    use lodestate_sandbox::{down, list, up};
    if std::env::var_os(INNER).is_none() {
        let Some(_) = control_plane() else { return };
        let mut test = again("kit::sandboxes_start_once_run_side_by_side_and_stop_together");
        run(test.env("LODESTATE_SANDBOX_DIR", scratch("sandbox")))
            .ok()
            .says("1 passed");
        return;
    }

    let quiet: Progress = Arc::new(|_, _, _| ());
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let start = async {
        tokio::try_join!(
            up("default", &quiet),
            up("default", &quiet),
            up("a/b", &quiet)
        )
    };
    let (first, same, other) = runtime.block_on(start).unwrap();
    assert_eq!(
        list()
            .unwrap()
            .iter()
            .map(|plane| plane.name())
            .collect::<Vec<_>>(),
        ["default", "a/b"]
    );

    let kubectl = Project::new(tool("kubectl"), None, "");
    let create_namespace = |plane: &lodestate_sandbox::ControlPlane| {
        kubectl.use_kubeconfig(&plane.kubeconfig());
        kubectl.run(&["create", "namespace", "once"])
    };
    create_namespace(&first).ok();
    create_namespace(&same).fails().says("already exists");
    create_namespace(&other).ok();
    assert_eq!(
        std::fs::metadata(first.kubeconfig().with_file_name(""))
            .unwrap()
            .mode()
            & 0o777,
        0o700
    );

    assert_eq!(runtime.block_on(down()).unwrap(), 2);
    assert!(list().unwrap().is_empty() && !first.kubeconfig().exists());
}
