//! An apply ends when things work, or as soon as it knows why they will not.

use lodestate_testkit::{
    BUSYBOX, Cluster, Output, Project, control_plane, eventually, node, unique, wait_for,
};
use serde_json::{Value, json};

use crate::manifests::{self, HEAD, definition, instance, workload};
use crate::project;

const APPLY: &[&str] = &["apply", "--yes"];
const SLEEP: &str = "command: [sleep, '9999']";
/// The probe keeps it from looking ready in the moment before it exits.
const CRASH: &str =
    "command: [sh, -c, 'echo no database; exit 3'], readinessProbe: {tcpSocket: {port: 1}}";
const MAP: &str = "{apiVersion: v1, kind: ConfigMap, metadata: {name: NAME}}";

fn job(name: &str, limit: u8) -> String {
    format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: {name}}}, spec: {{backoffLimit: {limit}, template: {{spec: {{restartPolicy: Never, containers: [{{name: main, image: '{BUSYBOX}', {CRASH}}}]}}}}}}}}"
    )
}

fn with_pod(workload: String, field: &str) -> String {
    workload.replace("containers:", &format!("{field}, containers:"))
}

fn of(cluster: &Cluster, instances: &[String]) -> Project {
    project(cluster, &format!("{HEAD}{}", instances.concat()))
}

/// Asserts the instance's outcome in a run with `--json`, and that its reason has these words.
#[track_caller]
fn assert_ends(output: &Output, name: &str, outcome: &str, words: &[&str]) {
    let instances = output.json()["report"]["instances"].take();
    let found = instances
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["name"] == name)
        .unwrap();
    let reason = found["reason"].as_str().unwrap_or_default();
    assert!(
        found["outcome"] == outcome && words.iter().all(|word| reason.contains(word)),
        "{found:#}\n{}",
        output.stderr
    );
    assert_eq!(
        reason.contains("timed out"),
        words.iter().any(|word| word.contains("timed out")),
        "{reason}"
    );
}

#[test]
fn a_lasting_cause_is_named_and_fails_its_instance_before_the_timeout() {
    let Some(cluster) = node() else { return };
    let broken = |name, objects: &[&str]| instance(name, "failAfter: 2s, timeout: 150s", objects);
    let reads = format!("{SLEEP}, envFrom: [{{secretRef: {{name: absent}}}}]");
    let mounts = workload(
        "Deployment",
        "mount",
        "",
        &format!("{SLEEP}, volumeMounts: [{{name: v, mountPath: /v}}]"),
    );
    let project = of(
        cluster,
        &[
            broken(
                "crash",
                &[&workload("Deployment", "crash", "replicas: 2", CRASH)],
            ),
            broken(
                "image",
                &[
                    &workload("DaemonSet", "image", "", "imagePullPolicy: Never")
                        .replace(BUSYBOX, "absent.test/none:1"),
                ],
            ),
            broken("secret", &[&workload("StatefulSet", "secret", "", &reads)]),
            broken(
                "mount",
                &[&with_pod(
                    mounts,
                    "volumes: [{name: v, secret: {secretName: absent}}]",
                )],
            ),
            broken("job", &[&job("job", 0)]),
            broken("retries", &[&job("retries", 6)]),
        ],
    );
    let output = project.run(&["apply", "--yes", "--json"]).fails();
    assert_ends(
        &output,
        "crash",
        "failed",
        &[
            "pod crash-",
            "container main",
            "exit code 3",
            "| no database",
        ],
    );
    assert_ends(
        &output,
        "image",
        "failed",
        &["pod image-", "ErrImageNeverPull", "absent.test/none:1"],
    );
    assert_ends(
        &output,
        "secret",
        "failed",
        &["pod secret-0", "secret \"absent\" not found"],
    );
    assert_ends(
        &output,
        "mount",
        "failed",
        &["pod mount-", "secret \"absent\" not found"],
    );
    assert_ends(
        &output,
        "job",
        "failed",
        &["BackoffLimitExceeded", "exit code 3", "| no database"],
    );
    assert_ends(
        &output,
        "retries",
        "failed",
        &["pod retries-", "exit code 3"],
    );
}

#[test]
fn a_full_quota_fails_a_rollout_that_has_some_of_its_pods() {
    let Some(cluster) = node() else { return };
    let set = |kind| workload(kind, "web", "replicas: 2", SLEEP);
    let projects = ["Deployment", "StatefulSet"]
        .map(|kind| manifests::of(cluster, "failAfter: 2s", &[&set(kind)]));
    let runs = projects.each_ref().map(|project| {
        let metadata = json!({"name": "small", "namespace": project.namespace});
        cluster.create_namespace(&project.namespace);
        cluster.create(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": {"hard": {"pods": "1"}}}));
        eventually("the quota", || cluster.get("v1", "ResourceQuota", &project.namespace, "small").unwrap()["status"]["used"].is_object());
        project.spawn(APPLY)
    });
    for run in runs {
        run.wait()
            .fails()
            .says("exceeded quota: small")
            .never_says("timed out");
    }
}

#[test]
fn a_crash_is_told_at_once_and_only_for_the_current_revision() {
    let Some(cluster) = node() else { return };
    let project = manifests::of(
        cluster,
        "failAfter: 1h",
        &[&workload("Deployment", "web", "", SLEEP)],
    );
    project.apply();
    // The old pod stays available, and the old status says that all is well.
    project.edit(SLEEP, CRASH);
    let mut run = project.spawn(APPLY);
    run.wait_until_says("| no database");
    assert!(!run.has_exited());
    run.signal(lodestate_testkit::Signal::INT);
    assert_eq!(run.wait().fails().stderr.matches("exit code 3").count(), 1);

    project.edit("failAfter: 1h", "failAfter: 1s");
    project.edit(CRASH, &format!("{SLEEP}, readinessProbe: {{initialDelaySeconds: 4, periodSeconds: 1, exec: {{command: ['true']}}}}"));
    project.apply().says("app: ready").never_says("exit code");
}

#[test]
fn a_container_with_no_probe_that_dies_fails_the_run_even_beside_a_probed_one() {
    let Some(cluster) = node() else { return };
    let serves =
        "command: [httpd, -f, -p, '80'], readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1}";
    let yaml = |name: &str, script: &str| {
        let main = format!("command: [sh, -c, '{script}']");
        let beside = format!("containers: [{{name: web, image: '{BUSYBOX}', {serves}}}, ");
        let deployment = workload("Deployment", name, "", &main);
        let deployment = match name {
            "beside" => deployment.replace("containers: [", &beside),
            _ => deployment,
        };
        instance(name, "failAfter: 2s", &[&deployment])
    };
    let all = |script| ["alone", "beside"].map(|name| yaml(name, script));
    let project = of(cluster, &all("sleep 9999"));
    project.apply();
    project.set_yaml(&format!("{HEAD}{}", all("sleep 0.3; exit 3").concat()));
    let output = project.run(&["apply", "--yes", "--json"]).fails();
    for name in ["alone", "beside"] {
        assert_ends(&output, name, "failed", &["exit code 3"]);
    }
}

#[test]
fn a_job_with_one_attempt_reaches_the_new_server_that_it_depends_on() {
    let Some(cluster) = node() else { return };
    let serves =
        "command: [httpd, -f, -p, '80'], readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1}";
    let service = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}";
    let client = job("client", 0).replace(
        CRASH,
        "command: [sh, -c, 'nc $WEB_SERVICE_HOST 80 </dev/null']",
    );
    let instances = [
        instance(
            "web",
            "",
            &[&workload("Deployment", "web", "", serves), service],
        ),
        instance("client", "dependsOn: [web]", &[&client]),
    ];
    of(cluster, &instances).apply();
}

#[test]
fn an_unschedulable_pod_waits_for_its_node() {
    let Some(cluster) = node() else { return };
    let pod = with_pod(
        workload("Deployment", "web", "", SLEEP),
        "nodeSelector: {$NS: here}",
    );
    let project = manifests::of(cluster, "failAfter: 1s", &[&pod]);
    let mut run = project.spawn(APPLY);
    run.wait_until_says("cannot be scheduled");
    cluster.patch(
        "v1",
        "Node",
        "",
        "node",
        &json!({"metadata": {"labels": {&project.namespace: "here"}}}),
    );
    run.wait().ok().says("app: ready");
}

#[test]
fn a_job_is_waited_for_until_it_has_finished() {
    let Some(cluster) = node() else { return };
    let project = manifests::of(
        cluster,
        "",
        &[&job("slow", 0).replace(CRASH, "command: [sleep, '3']")],
    );
    project.apply();
    assert_eq!(
        cluster
            .get("batch/v1", "Job", &project.namespace, "slow")
            .unwrap()["status"]["succeeded"],
        1
    );
}

#[test]
fn after_a_timeout_independent_instances_finish_and_dependents_are_skipped() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let balancer = "{apiVersion: v1, kind: Service, metadata: {name: door}, spec: {type: LoadBalancer, ports: [{port: 80}]}}";
    let map = |name, settings| instance(name, settings, &[&MAP.replace("NAME", name)]);
    let project = of(
        cluster,
        &[
            instance("door", "timeout: 5s", &[balancer]),
            map("child", "dependsOn: [door]"),
            map("grandchild", "dependsOn: [child]"),
            instance(
                "hasty",
                "wait: false",
                &[&workload("Deployment", "web", "", SLEEP)],
            ),
            map("follower", "dependsOn: [hasty]"),
        ],
    );
    let output = project.run(&["apply", "--yes", "--json"]).fails();
    assert_ends(
        &output,
        "door",
        "failed",
        &[
            "timed out after 5s",
            "no load balancer has given it an address",
        ],
    );
    assert_ends(&output, "child", "skipped", &["`door` failed"]);
    assert_ends(&output, "grandchild", "skipped", &["`door` failed"]);
    assert_ends(&output, "hasty", "applied", &[]);
    assert_ends(&output, "follower", "ready", &[]);
    let exists = |name| {
        cluster
            .get("v1", "ConfigMap", &project.namespace, name)
            .is_some()
    };
    assert_eq!(
        ["child", "grandchild", "follower"].map(exists),
        [false, false, true]
    );

    // What is unchanged and still not ready is waited for again.
    project.edit("timeout: 5s", "timeout: 5m");
    let mut run = project.spawn(APPLY);
    run.wait_until_says("no load balancer");
    let address = json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}});
    cluster.patch("v1", "Service", &project.namespace, "door/status", &address);
    run.wait().ok();
    assert!(exists("grandchild"));
}

#[test]
fn certificates_gateways_and_routes_wait_for_a_current_word_from_their_controller() {
    const GATEWAYS: &str = "gateway.networking.k8s.io";
    // Other tests install the real definitions of these kinds.
    let Some(cluster) = Cluster::fresh() else {
        return;
    };
    for (group, kind) in [
        ("cert-manager.io", "Certificate"),
        (GATEWAYS, "Gateway"),
        (GATEWAYS, "HTTPRoute"),
    ] {
        let mut definition = definition(group, kind);
        definition["metadata"]["annotations"] =
            json!({"api-approved.kubernetes.io": "unapproved, for a test"});
        cluster.apply_yaml(&definition.to_string());
    }
    let object = |name, group, kind, spec| {
        instance(
            name,
            "failAfter: 1s",
            &[&format!(
                "{{apiVersion: {group}/v1, kind: {kind}, metadata: {{name: it}}, spec: {spec}}}"
            )],
        )
    };
    let project = of(
        &cluster,
        &[
            object(
                "tls",
                "cert-manager.io",
                "Certificate",
                "{dnsNames: [old.test]}",
            ),
            object("edge", GATEWAYS, "Gateway", "{listeners: [{name: web}]}"),
            object(
                "route",
                GATEWAYS,
                "HTTPRoute",
                "{parentRefs: [{name: edge}]}",
            ),
        ],
    );
    let report = |group: &str, kind, status: Value| {
        cluster.patch(
            &format!("{group}/v1"),
            kind,
            &project.namespace,
            "it/status",
            &json!({"status": status}),
        );
    };
    let says = |name, status, generation| json!([{"type": name, "status": status, "reason": "NotAllowedByListeners", "observedGeneration": generation}]);
    let mut run = project.spawn(&["apply", "--yes", "--json"]);
    for kind in ["Certificate", "Gateway", "HTTPRoute"] {
        run.wait_until_says(&format!(
            "waiting for {kind} {}/it: its controller has not reported",
            project.namespace
        ));
    }
    report(
        "cert-manager.io",
        "Certificate",
        json!({"conditions": says("Ready", "True", 1)}),
    );
    report(
        GATEWAYS,
        "Gateway",
        json!({"conditions": says("Accepted", "True", 1), "listeners": [{"name": "web", "conditions": says("Programmed", "True", 1)}]}),
    );
    // A warning about the route must not hide that it is rejected.
    let route = cluster
        .get(
            &format!("{GATEWAYS}/v1"),
            "HTTPRoute",
            &project.namespace,
            "it",
        )
        .unwrap();
    cluster.create(&json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"name": "note", "namespace": project.namespace},
        "type": "Warning", "reason": "Noticed", "involvedObject": {"namespace": project.namespace, "uid": route["metadata"]["uid"]},
    }));
    report(
        GATEWAYS,
        "HTTPRoute",
        json!({"parents": [{"parentRef": {"name": "edge"}, "conditions": says("Accepted", "False", 1)}]}),
    );
    let output = run.wait().fails();
    assert_ends(&output, "tls", "ready", &[]);
    assert_ends(&output, "edge", "ready", &[]);
    assert_ends(
        &output,
        "route",
        "failed",
        &["on Gateway edge", "NotAllowedByListeners"],
    );

    project.edit("old.test", "new.test");
    let mut run = project.spawn(&["apply", "--yes", "--target", "tls"]);
    run.wait_until_says("its controller has not reported");
    report(
        "cert-manager.io",
        "Certificate",
        json!({"conditions": says("Ready", "True", 2)}),
    );
    run.wait().ok();
}

#[test]
fn a_wait_that_is_over_in_a_moment_is_not_announced() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let kind = definition(&format!("{}.example.test", unique("brief")), "Thing").to_string();
    let project = manifests::of(cluster, "", &[&kind]);
    let started = std::time::Instant::now();
    let output = project.apply();
    assert!(
        !output.contains("waiting for") || started.elapsed().as_secs() >= 1,
        "{output}"
    );
}

#[test]
fn a_pvc_and_a_service_that_need_pods_do_not_hold_those_pods_back() {
    let Some(cluster) = node() else { return };
    let claim = "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data}, spec: {storageClassName: $NS, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";
    let class = "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer}";
    let balancer = "{apiVersion: v1, kind: Service, metadata: {name: door}, spec: {type: LoadBalancer, selector: {app: web}, ports: [{port: 80}]}}";
    let pods = with_pod(
        workload("Deployment", "web", "", SLEEP),
        "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]",
    );
    let project = of(
        cluster,
        &[
            instance("unused", "", &[&claim.replace("name: data", "name: spare")]),
            instance("class", "dependsOn: [unused]", &[class]),
            instance("data", "dependsOn: [class]", &[claim]),
            instance("door", "", &[balancer]),
            instance("web", "dependsOn: [data, door]", &[&pods]),
        ],
    );
    let mut run = project.spawn(APPLY);
    wait_for("the class", || {
        cluster.get("storage.k8s.io/v1", "StorageClass", "", &project.namespace)
    });
    cluster.volume(&project.namespace);
    // Some load balancers give an address only to a Service that has pods.
    run.wait_until_says("web: ready").never_says("door: ready");
    let address = json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.2"}]}}});
    cluster.patch("v1", "Service", &project.namespace, "door/status", &address);
    run.wait().ok().says("door: ready");
}

#[test]
fn a_service_is_not_waited_for_once_its_pods_have_failed() {
    let Some(cluster) = node() else { return };
    let balancer = "{apiVersion: v1, kind: Service, metadata: {name: door}, spec: {type: LoadBalancer, selector: {app: web}, ports: [{port: 80}]}}";
    let project = of(
        cluster,
        &[
            instance("door", "timeout: 100s", &[balancer]),
            instance(
                "web",
                "dependsOn: [door], failAfter: 1s",
                &[&workload("Deployment", "web", "", CRASH)],
            ),
        ],
    );
    project
        .run(APPLY)
        .fails()
        .says("exit code 3")
        .says("door: applied")
        .never_says("timed out");
}
