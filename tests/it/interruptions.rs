//! Kills, rival runs, flaky servers and stuck deletions.

use std::time::Duration;

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_testkit::{
    Action, Cluster, Moment, Project, Proxy, Request, Running, Signal, control_plane, eventually,
    spawn, unique,
};
use serde_json::{Value, json};

use crate::{project, scene::config_map};

const BASE: &str = "
name: $NAME
namespace: $NS
defaults: {k8sCluster: cluster}
instances:
  cluster: {type: k8s.existing-cluster.v1}
  first: {type: k8s.config-map.v1, args: {data: {a: one}}}
";
const SECOND: &str = "  second: {type: k8s.config-map.v1, dependsOn: [first]}\n";
/// No controller gives it an address, so an apply waits, and holds the lock, until a test does.
const BALANCER: &str =
    "  balancer: {type: k8s.service.v1, args: {type: LoadBalancer, port: {port: 80}}}\n";
const LEASE: (&str, &str) = ("coordination.k8s.io/v1", "Lease");

fn lease(cluster: &Cluster, project: &Project) -> Option<Value> {
    cluster.get(
        LEASE.0,
        LEASE.1,
        "lodestate",
        &format!("lodestate-{}", project.name),
    )
}

fn has_map(cluster: &Cluster, project: &Project, name: &str) -> bool {
    cluster
        .get("v1", "ConfigMap", &project.namespace, name)
        .is_some()
}

fn start_waiting(project: &Project) -> Running {
    let mut running = project.spawn(&["apply", "--yes"]);
    running.wait_until_says("no load balancer");
    running
}

fn give_address(cluster: &Cluster, project: &Project) {
    let path = format!(
        "/api/v1/namespaces/{}/services/balancer/status",
        project.namespace
    );
    let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}});
    assert_eq!(cluster.request("PATCH", &path, Some(&status)).0, 200);
}

#[test]
fn after_a_kill_the_next_apply_waits_out_the_lease_and_removes_what_was_made() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project(cluster, &format!("{BASE}{BALANCER}"));
    start_waiting(&project).kill();
    assert_eq!(
        lease(cluster, &project).unwrap()["spec"]["leaseDurationSeconds"],
        15
    );

    project.set_yaml(BASE);
    project.apply().says("Waiting for the project's lock");
    assert!(
        cluster
            .get("v1", "Service", &project.namespace, "balancer")
            .is_none()
    );
    assert!(lease(cluster, &project).is_none());
    project.assert_no_changes();
}

#[test]
fn ctrl_c_stops_the_run_frees_the_lock_and_reports_what_was_done() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let later = SECOND.replace("first", "balancer");
    let balancer = BALANCER.replace("args:", "dependsOn: [first], args:");
    let project = project(cluster, &format!("{BASE}{balancer}{later}"));
    let mut running = start_waiting(&project);
    running.signal(Signal::INT);
    running.wait().code(1).snapshot("interrupted");
    assert!(lease(cluster, &project).is_none());

    let mut running = project.spawn(&["apply", "--yes", "--json"]);
    running.wait_until_says("no load balancer");
    running.signal(Signal::INT);
    running.wait().code(1).snapshot("interrupted_as_json");

    give_address(cluster, &project);
    project.apply();
    project.assert_no_changes();
}

#[test]
fn a_second_apply_is_refused_by_name_or_waits_and_plans_again() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project(cluster, &format!("{BASE}{BALANCER}"));
    let holder = start_waiting(&project);

    project.set_yaml(&format!("{BASE}{SECOND}"));
    project
        .run(&["apply", "--yes", "--timeout", "1s"])
        .fails()
        .says(&format!("process {}", holder.id()))
        .snapshot("lock_is_held");
    let mut rival = project.spawn(&["apply", "--yes"]);
    rival.wait_until_says("Waiting for the project's lock");
    assert!(!has_map(cluster, &project, "second"));

    give_address(cluster, &project);
    holder.wait().ok();
    rival.wait().ok().says("made again");
    assert!(has_map(cluster, &project, "second"));
    project.assert_no_changes();
}

#[test]
fn a_run_that_loses_its_lease_stops_writing() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let proxy = Proxy::new(cluster);
    let project = project(
        cluster,
        &format!("{BASE}{BALANCER}{}", SECOND.replace("first", "balancer")),
    );
    project.use_kubeconfig(proxy.kubeconfig());
    let running = start_waiting(&project);

    let thief = json!({"spec": {"holderIdentity": "thief"}});
    cluster.patch(
        LEASE.0,
        LEASE.1,
        "lodestate",
        &format!("lodestate-{}", project.name),
        &thief,
    );
    proxy.clear();
    eventually("the run to look at its lease", || {
        proxy
            .requests()
            .iter()
            .any(|request| request.method == "GET" && request.path.contains("/leases/"))
    });
    std::thread::sleep(Duration::from_secs(2));
    give_address(cluster, &project);

    running
        .wait()
        .fails()
        .says("does not hold the project's lock");
    assert!(!has_map(cluster, &project, "second"));
    assert_eq!(
        lease(cluster, &project).unwrap()["spec"]["holderIdentity"],
        "thief"
    );
}

#[test]
fn a_run_that_changes_nothing_writes_nothing() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let workload = "  web: {type: k8s.apps.workload.v1, args: {replicas: 0, container: {image: a, port: 80}}}\n";
    let project = project(cluster, &format!("{BASE}{workload}"));
    let proxy = Proxy::new(cluster);
    project.use_kubeconfig(proxy.kubeconfig());
    project.run(&["plan"]).ok();
    assert!(proxy.writes().is_empty() && !project.dir().join("lodestate.lock").exists());
    project.apply();
    proxy.clear();
    project.apply();
    assert_eq!(
        proxy.writes().len(),
        0,
        "{:?}",
        proxy
            .writes()
            .iter()
            .map(|write| &write.path)
            .collect::<Vec<_>>()
    );
}

#[test]
fn transient_failures_are_retried_and_a_denial_is_not() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project(cluster, BASE);
    let proxy = Proxy::new(cluster);
    project.use_kubeconfig(proxy.kubeconfig());
    let webhook = json!({"kind": "Status", "code": 500, "message": "Internal error occurred: failed calling webhook \"a\": connection refused"});
    let mut faults = vec![
        Action::Reset(Moment::After),
        Action::Reply(500, webhook.to_string()),
        Action::Disconnect,
        Action::Status(503),
        Action::Status(429),
    ];
    proxy.rule(move |request| {
        if request.is_write() && request.path.ends_with("/first") {
            faults.pop().unwrap_or(Action::Pass)
        } else {
            Action::Pass
        }
    });
    project.apply().snapshot("apply_through_faults");
    assert!(has_map(cluster, &project, "first"));

    project.edit("a: one", "a: two");
    proxy.rule(|request| {
        if request.is_write() && request.path.ends_with("/first") {
            Action::Status(403)
        } else {
            Action::Pass
        }
    });
    proxy.clear();
    project
        .run(&["apply", "--yes"])
        .fails()
        .snapshot("apply_denied");
    assert_eq!(
        proxy
            .writes()
            .iter()
            .filter(|write| write.path.ends_with("/first"))
            .count(),
        1
    );
}

#[test]
fn a_wait_outlasts_an_expired_watch_and_a_cut_connection() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project(cluster, &format!("{BASE}{BALANCER}"));
    let proxy = Proxy::new(cluster);
    let mut expiries = 2;
    proxy.rule(move |request| {
        expiries -= i32::from(request.is_watch());
        if request.is_watch() && expiries >= 0 {
            Action::Status(410)
        } else {
            Action::Pass
        }
    });
    let running = spawn(
        project
            .command(&["apply", "--yes"])
            .env("KUBECONFIG", proxy.kubeconfig()),
    );
    let watches = || {
        proxy
            .requests()
            .iter()
            .filter(|request| request.is_watch())
            .count()
    };
    eventually("a watch that works", || watches() == 3);
    proxy.disconnect();
    eventually("another watch", || watches() >= 4);
    give_address(cluster, &project);
    running.wait().ok();
}

#[test]
fn a_stuck_deletion_names_its_finalizer_and_leaves_its_controller() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project(cluster, &format!("{BASE}{SECOND}"));
    project.apply();
    let finalizers = |list: Value| {
        cluster.patch(
            "v1",
            "ConfigMap",
            &project.namespace,
            "second",
            &json!({"metadata": {"finalizers": list}}),
        )
    };
    finalizers(json!(["example.com/hold"]));

    project
        .run(&["destroy", "--yes", "--timeout", "4s"])
        .fails()
        .snapshot("stuck_deletion");
    assert!(has_map(cluster, &project, "first"));

    finalizers(json!([]));
    project.destroy();
    assert!(
        cluster
            .get("v1", "Namespace", "", &project.namespace)
            .is_none()
    );
}

#[test]
fn a_dead_aggregated_api_or_a_removed_crd_blocks_nothing() {
    let Some(cluster) = Cluster::fresh() else {
        return;
    };
    cluster.apply_yaml(
        "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: things.example.com},
          spec: {group: example.com, scope: Namespaced, names: {kind: Thing, plural: things},
                 versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}",
    );
    cluster.apply_yaml(
        "{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.dead.example.com},
          spec: {group: dead.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100,
                 insecureSkipTLSVerify: true, service: {namespace: default, name: missing}}}",
    );
    let serves = |group: &str| {
        cluster
            .request("GET", "/apis", None)
            .1
            .to_string()
            .contains(&format!("\"{group}\""))
    };
    eventually("discovery to have both", || {
        serves("dead.example.com") && serves("example.com")
    });
    let thing = "  thing: {type: k8s.manifests.v1, args: {objects: [{apiVersion: example.com/v1, kind: Thing, metadata: {name: a}}]}}\n";
    let project = project(&cluster, &format!("{BASE}{thing}"));
    project.apply();

    cluster.delete(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "",
        "things.example.com",
    );
    eventually("the kind to go", || !serves("example.com"));
    project.destroy().snapshot("destroy_with_dead_api");
    assert!(!has_map(&cluster, &project, "first"));
    assert!(
        cluster
            .get("v1", "Namespace", "", &project.namespace)
            .unwrap()["metadata"]["deletionTimestamp"]
            .is_null()
    );
}

#[test]
fn a_slow_webhook_lands_no_write_of_a_frozen_run_and_fails_no_run_that_is_alive() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project(cluster, BASE);
    project.set_env("LODESTATE_LEASE_SECONDS", "4");
    cluster.create_namespace(&project.namespace);
    // It answers with an error, which the server ignores, and for `first` only after 6 s.
    let webhook = Proxy::new(cluster);
    let is_held = |request: &Request| request.body.contains(r#""name":"first""#);
    webhook.rule(move |request| match is_held(request) {
        true => Action::Hang,
        false => Action::Status(500),
    });
    let access = webhook.access();
    let kind = "ValidatingWebhookConfiguration";
    let group = "admissionregistration.k8s.io/v1";
    cluster.create(&json!({
        "apiVersion": group, "kind": kind, "metadata": {"name": project.name},
        "webhooks": [{
            "name": "slow.example.test", "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "failurePolicy": "Ignore", "timeoutSeconds": 6,
            "clientConfig": {"url": access.server, "caBundle": STANDARD.encode(&access.authority)},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": project.namespace}},
            "matchConditions": [{"name": "real", "expression": "!request.dryRun"}],
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]}],
        }],
    }));
    eventually("the webhook to be called", || {
        cluster.create(&config_map(
            &project.namespace,
            &unique("probe"),
            &json!({}),
        ));
        !webhook.requests().is_empty()
    });

    let mut frozen = project.spawn(&["apply", "--yes"]);
    eventually("the write", || webhook.requests().iter().any(is_held));
    frozen.signal(Signal::STOP);
    std::thread::sleep(Duration::from_secs(7));
    assert!(!has_map(cluster, &project, "first"));
    frozen.kill();

    project.apply();
    assert!(has_map(cluster, &project, "first"));
    cluster.delete(group, kind, "", &project.name);
}

#[test]
fn the_lease_outlasts_a_renewal_that_hangs() {
    let Some(scene) = crate::scene::Scene::new(&[&crate::scene::map("settings", "")]) else {
        return;
    };
    scene.set_env("LODESTATE_LEASE_SECONDS", "12");
    let proxy = Proxy::new(scene.cluster);
    let (mut renewals, mut since) = (0, None);
    proxy.rule(move |request| {
        let is_renewal = request.method == "PUT" && request.path.contains("/leases/");
        renewals += usize::from(is_renewal);
        let is_early = request.is_write()
            && request.path.ends_with("/settings")
            && since
                .get_or_insert_with(std::time::Instant::now)
                .elapsed()
                .as_secs()
                < 13;
        match () {
            () if is_renewal && renewals == 1 => Action::Hang,
            () if is_early => Action::Status(503),
            () => Action::Pass,
        }
    });
    scene.use_kubeconfig(proxy.kubeconfig());
    scene.go("apply").ok();
    assert!(scene.has("ConfigMap", "settings"));
}
