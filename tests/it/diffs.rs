//! A plan shows what would change, and nothing else.

use lodestate_testkit::{BUSYBOX, Cluster, Project, control_plane, eventually, node, wait_for};
use serde_json::{Value, json};

use crate::manifests::{self, HEAD, workload};
use crate::project;

const NO_WAIT: &str = "wait: false";
const SLEEP: &str = "command: [sleep, '9999']";
const AUTOSCALER: &str = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {maxReplicas: 9, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}";

fn deployment(cluster: &Cluster, project: &Project) -> Value {
    cluster
        .get("apps/v1", "Deployment", &project.namespace, "web")
        .unwrap()
}

/// Another's label makes the engine ask the server again, instead of trusting what it saw
/// last time.
fn assert_no_changes_on_a_second_look(
    cluster: &Cluster,
    project: &Project,
    kinds: &[(&str, &str)],
) {
    project.assert_no_changes();
    for (api_version, kind) in kinds {
        let objects = cluster.list(api_version, kind, &project.namespace);
        assert!(!objects.is_empty(), "no {kind}");
        for object in objects {
            let name = object["metadata"]["name"].as_str().unwrap();
            let label = json!({"metadata": {"labels": {"seen": "yes"}}});
            cluster.patch(api_version, kind, &project.namespace, name, &label);
        }
    }
    project.assert_no_changes();
}

#[test]
fn what_the_server_normalises_or_defaults_is_no_change() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let container = "args: [], env: [{name: A, value: ''}], ports: [{containerPort: 80}], securityContext: {}, resources: {limits: {cpu: 1000m, memory: 1024Mi}, requests: {cpu: 0.5}}";
    let claims = "volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}}]";
    let project = manifests::of(
        cluster,
        NO_WAIT,
        &[
            &workload("Deployment", "web", "strategy: {}", container),
            &workload("StatefulSet", "db", claims, container),
            "{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: all}, spec: {podSelector: {}, ingress: [], egress: [{}]}}",
            "{apiVersion: v1, kind: Service, metadata: {name: web, annotations: {}, creationTimestamp: null}, spec: {type: NodePort, clusterIP: '', externalIPs: [], ports: [{port: 80, nodePort: null}]}, status: {}}",
            "{apiVersion: v1, kind: Secret, metadata: {name: blank}, data: {}, stringData: {empty: ''}}",
            "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: 'no:rights'}, rules: []}",
        ],
    );
    project.apply();
    let kinds = [
        ("apps/v1", "Deployment"),
        ("apps/v1", "StatefulSet"),
        ("networking.k8s.io/v1", "NetworkPolicy"),
        ("v1", "Service"),
        ("v1", "Secret"),
        ("rbac.authorization.k8s.io/v1", "Role"),
    ];
    assert_no_changes_on_a_second_look(cluster, &project, &kinds);
    project.edit("1000m", "1");
    project.edit("1024Mi", "1Gi");
    project.assert_no_changes();
}

#[test]
fn the_second_plan_is_empty_for_the_standard_components() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let container = format!(
        "container: {{image: '{BUSYBOX}', port: 80, environment: {{KEY: '${{{{ secrets.key }}}}'}}, resources: {{limits: {{cpu: 1000m}}}}}}"
    );
    let kinds = ["Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob"];
    let workloads = kinds.map(|kind| {
        let more = if kind == "CronJob" {
            "schedule: '@yearly'"
        } else {
            "files: {/etc/a: text}"
        };
        format!(
            "  {}: {{type: k8s.apps.workload.v1, args: {{kind: {kind}, {more}, {container}}}}}\n",
            kind.to_lowercase()
        )
    });
    let rest = "  settings: {type: k8s.config-map.v1}
  claim: {type: k8s.persistent-volume-claim.v1, args: {size: 1024Mi}}
  door: {type: k8s.service.v1, args: {external: true, selector: {app: a}, ports: [{port: 80}]}}
  policy: {type: k8s.network-policy.v1, args: {isolateIngress: true, allowKubeDns: true}}
  script: {type: k8s.script.v1, args: {main: 'true'}}
secrets: {key: {generate: password}}
";
    let project = project(cluster, &format!("{HEAD}{}{rest}", workloads.concat()));
    project.run(&["apply", "--yes", "--no-wait"]).ok();
    let kinds = [
        ("apps/v1", "Deployment"),
        ("apps/v1", "StatefulSet"),
        ("apps/v1", "DaemonSet"),
        ("batch/v1", "Job"),
        ("batch/v1", "CronJob"),
        ("networking.k8s.io/v1", "NetworkPolicy"),
        ("v1", "Service"),
        ("v1", "Secret"),
        ("v1", "ConfigMap"),
        ("v1", "PersistentVolumeClaim"),
    ];
    assert_no_changes_on_a_second_look(cluster, &project, &kinds);
}

#[test]
fn changes_by_hand_are_shown_with_their_author_and_repaired() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let names = ["edited", "trimmed", "deleted", "extended"];
    let maps = names.map(|name| {
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: {name}}}, data: {{a: one, b: two}}}}")
    });
    let project = manifests::of(cluster, "", &maps.each_ref().map(String::as_str));
    let namespace = &project.namespace;
    let hand = cluster.as_manager("kubectl-edit");
    project.apply();
    hand.patch(
        "v1",
        "ConfigMap",
        namespace,
        "edited",
        &json!({"data": {"a": "other"}}),
    );
    hand.patch(
        "v1",
        "ConfigMap",
        namespace,
        "trimmed",
        &json!({"data": {"b": null}}),
    );
    hand.patch(
        "v1",
        "ConfigMap",
        namespace,
        "extended",
        &json!({"data": {"c": "theirs"}}),
    );
    hand.delete("v1", "ConfigMap", namespace, "deleted");

    project
        .run(&["plan", "--detailed-exitcode"])
        .code(2)
        .snapshot("plan_changes_by_hand");
    project.apply();
    let data = |name| cluster.get("v1", "ConfigMap", namespace, name).unwrap()["data"].take();
    names[..3]
        .iter()
        .for_each(|name| assert_eq!(data(name), json!({"a": "one", "b": "two"})));

    project.edit("b: two", "b: three");
    project.apply().snapshot("apply_after_repair");
    assert_eq!(
        data("extended"),
        json!({"a": "one", "b": "three", "c": "theirs"})
    );
}

#[test]
fn ignored_fields_are_left_to_others_even_when_the_object_changes() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let settings = "ignoreFields: [{kind: ConfigMap, name: loose, paths: [/data/a, /data/gone]}, {kind: Secret, paths: [/stringData/a]}]";
    let project = manifests::of(
        cluster,
        settings,
        &[
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: loose}, data: {a: first, gone: x, b: old}}",
            "{apiVersion: v1, kind: ConfigMap, metadata: {name: strict}, data: {a: first, b: old}}",
            "{apiVersion: v1, kind: Secret, metadata: {name: loose}, stringData: {a: first, b: old}}",
        ],
    );
    let namespace = &project.namespace;
    project.apply();
    cluster.patch(
        "v1",
        "ConfigMap",
        namespace,
        "loose",
        &json!({"data": {"a": "theirs", "gone": null}}),
    );
    cluster.patch(
        "v1",
        "Secret",
        namespace,
        "loose",
        &json!({"data": {"a": "eA=="}}),
    );
    project.assert_no_changes();

    cluster.patch(
        "v1",
        "ConfigMap",
        namespace,
        "strict",
        &json!({"data": {"a": "theirs"}}),
    );
    project.edit("b: old", "b: new");
    project.apply();
    let data = |kind, name| cluster.get("v1", kind, namespace, name).unwrap()["data"].take();
    assert_eq!(
        data("ConfigMap", "loose"),
        json!({"a": "theirs", "b": "new"})
    );
    assert_eq!(
        data("ConfigMap", "strict"),
        json!({"a": "first", "b": "new"})
    );
    assert_eq!(data("Secret", "loose"), json!({"a": "eA==", "b": "bmV3"}));
}

#[test]
fn replicas_are_left_to_an_autoscaler_for_as_long_as_it_scales() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = manifests::of(
        cluster,
        NO_WAIT,
        &[
            &workload("Deployment", "web", "replicas: 3", SLEEP),
            AUTOSCALER,
        ],
    );
    let replicas = || deployment(cluster, &project)["spec"]["replicas"].take();
    let change = |old: &str, new: &str| {
        project.edit(old, new);
        project.apply();
        replicas()
    };
    project.apply();
    assert_eq!(
        change("replicas: 3", "minReadySeconds: 1"),
        3,
        "dropping the count must not scale down"
    );

    let scaler = cluster.as_manager("kube-controller-manager");
    let five = json!({"spec": {"replicas": 5}});
    scaler.patch(
        "apps/v1",
        "Deployment",
        &project.namespace,
        "web/scale",
        &five,
    );
    project.assert_no_changes();
    assert_eq!(change("minReadySeconds: 1", "replicas: 2"), 5);

    // At zero the autoscaler rests, so stopping and starting are up to the project.
    assert_eq!(change("replicas: 2", "replicas: 0"), 0);
    assert_eq!(change("replicas: 0", "replicas: 2"), 2);

    scaler.patch(
        "apps/v1",
        "Deployment",
        &project.namespace,
        "web/scale",
        &five,
    );
    assert_eq!(change("'9999'", "'999'"), 5);
    assert_eq!(change(&format!(", {AUTOSCALER}"), ""), 2);
    project.assert_no_changes();
}

#[test]
fn what_controllers_fill_in_is_not_fought_over() {
    const HOOKS: &str = "admissionregistration.k8s.io/v1";
    const RBAC: &str = "rbac.authorization.k8s.io/v1";
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = manifests::of(
        cluster,
        "",
        &[
            "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NAME, labels: {round: one}}, webhooks: [{name: idle.example.test, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {caBundle: Cg==, service: {name: none, namespace: $NS}}}]}",
            "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NAME, labels: {round: one}}, rules: [], aggregationRule: {clusterRoleSelectors: [{matchLabels: {part: $NAME}}]}}",
            "{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NAME-part, labels: {part: $NAME}}, rules: [{apiGroups: [''], resources: [pods], verbs: [get]}]}",
        ],
    );
    let hook = || {
        cluster
            .get(HOOKS, "ValidatingWebhookConfiguration", "", &project.name)
            .unwrap()["webhooks"]
            .take()
    };
    let verb = || {
        cluster.get(RBAC, "ClusterRole", "", &project.name).unwrap()["rules"][0]["verbs"][0].clone()
    };
    project.apply();
    let mut filled = hook();
    filled[0]["clientConfig"]["caBundle"] = "Y2E=".into();
    cluster.as_manager("injector").patch(
        HOOKS,
        "ValidatingWebhookConfiguration",
        "",
        &project.name,
        &json!({"webhooks": filled}),
    );
    eventually("the aggregated rules", || verb() == "get");
    project.assert_no_changes();

    project.edit("round: one", "round: two");
    project.apply().snapshot("update_beside_controllers");
    assert_eq!((hook(), verb()), (filled, json!("get")));
    project.destroy();
}

#[test]
fn a_key_that_leaves_string_data_leaves_the_secret() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = manifests::of(
        cluster,
        "",
        &[
            "{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {stays: x, goes: z}}",
        ],
    );
    project.apply();
    project.edit(", goes: z", "");
    project.apply().snapshot("key_leaves_string_data");
    assert_eq!(
        cluster
            .get("v1", "Secret", &project.namespace, "keys")
            .unwrap()["data"],
        json!({"stays": "eA=="})
    );
}

#[test]
fn a_job_that_has_expired_runs_again_only_when_its_spec_changes() {
    let Some(cluster) = node() else { return };
    let job = format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: once, labels: {{round: one}}}}, spec: {{ttlSecondsAfterFinished: 0, backoffLimit: 0, template: {{spec: {{restartPolicy: Never, containers: [{{name: main, image: '{BUSYBOX}', command: [sh, -c, exit 0]}}]}}}}}}}}"
    );
    let project = manifests::of(cluster, "", &[&job]);
    let expire = || {
        eventually("the Job to expire", || {
            cluster
                .get("batch/v1", "Job", &project.namespace, "once")
                .is_none()
        })
    };
    project.apply();
    expire();
    project.edit("round: one", "round: two");
    project.assert_no_changes();

    project.edit("exit 0", "exit 1");
    project
        .run(&["apply", "--yes"])
        .fails()
        .says("create Job")
        .says("BackoffLimitExceeded");
    expire();
    project
        .run(&["plan", "--detailed-exitcode"])
        .code(2)
        .snapshot("plan_expired_job");
}

#[test]
fn a_deployment_switches_to_recreate_and_back_in_place() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = manifests::of(
        cluster,
        NO_WAIT,
        &[&workload("Deployment", "web", "replicas: 1", SLEEP)],
    );
    project.apply();
    let uid = deployment(cluster, &project)["metadata"]["uid"].take();
    for (old, new, strategy) in [
        ("replicas: 1", "strategy: {type: Recreate}", "Recreate"),
        ("strategy: {type: Recreate}", "replicas: 1", "RollingUpdate"),
    ] {
        project.edit(old, new);
        project
            .apply()
            .snapshot(&format!("switch_to_{}", strategy.to_lowercase()));
        let live = deployment(cluster, &project);
        assert_eq!(
            (&live["metadata"]["uid"], &live["spec"]["strategy"]["type"]),
            (&uid, &json!(strategy))
        );
        assert_no_changes_on_a_second_look(cluster, &project, &[("apps/v1", "Deployment")]);
    }
}

#[test]
fn one_port_number_serves_tcp_and_udp() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = manifests::of(
        cluster,
        NO_WAIT,
        &[
            &workload("Deployment", "web", "", "ports: [{containerPort: 53}]"),
            "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: NodePort, ports: [{name: tcp, port: 53}]}}",
        ],
    );
    let protocols = || {
        let service = cluster
            .get("v1", "Service", &project.namespace, "web")
            .unwrap();
        let pod = deployment(cluster, &project)["spec"]["template"]["spec"].take();
        [&service["spec"]["ports"], &pod["containers"][0]["ports"]].map(|ports| {
            ports
                .as_array()
                .unwrap()
                .iter()
                .map(|port| port["protocol"].as_str().unwrap())
                .collect::<String>()
        })
    };
    project.apply();
    project.edit(
        "{containerPort: 53}",
        "{containerPort: 53}, {containerPort: 53, protocol: UDP}",
    );
    project.edit(
        "{name: tcp, port: 53}",
        "{name: tcp, port: 53}, {name: udp, port: 53, protocol: UDP}",
    );
    project.apply();
    assert_eq!(protocols(), ["TCPUDP"; 2]);
    project.edit("{containerPort: 53}, ", "");
    project.edit("{name: tcp, port: 53}, ", "");
    project.apply();
    assert_eq!(protocols(), ["UDP"; 2]);
    project.assert_no_changes();
}

#[test]
fn a_stateful_set_s_pvcs_grow_while_its_pods_keep_running() {
    let Some(cluster) = node() else { return };
    let claims = "minReadySeconds: 1, volumeClaimTemplates: [{metadata: {name: data}, spec: {storageClassName: $NS, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]";
    let project = manifests::of(
        cluster,
        "",
        &[&workload("StatefulSet", "db", claims, SLEEP)],
    );
    let namespace = &project.namespace;
    cluster.create(&json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": namespace},
        "provisioner": "example.test/none", "allowVolumeExpansion": true,
    }));
    (0..2).for_each(|_| drop(cluster.volume(namespace)));
    project.apply();
    cluster.patch(
        "apps/v1",
        "StatefulSet",
        namespace,
        "db",
        &json!({"spec": {"replicas": 2}}),
    );
    let pods = || {
        ["db-0", "db-1"]
            .iter()
            .map(|name| {
                let pod = cluster
                    .get("v1", "Pod", namespace, name)
                    .filter(|pod| pod["status"]["phase"] == "Running")?;
                Some(pod["metadata"]["uid"].clone())
            })
            .collect::<Option<Vec<_>>>()
    };
    let before = wait_for("both pods", pods);

    project.edit("1Gi", "2Gi");
    project.edit("minReadySeconds: 1, ", "");
    project.apply().snapshot("grow_claims");
    for name in ["data-db-0", "data-db-1"] {
        let claim = cluster
            .get("v1", "PersistentVolumeClaim", namespace, name)
            .unwrap();
        assert_eq!(claim["spec"]["resources"]["requests"]["storage"], "2Gi");
    }
    assert_eq!(pods(), Some(before));
    let spec = cluster
        .get("apps/v1", "StatefulSet", namespace, "db")
        .unwrap()["spec"]
        .take();
    assert_eq!(
        (&spec["replicas"], &spec["minReadySeconds"]),
        (&json!(2), &Value::Null)
    );
    assert_no_changes_on_a_second_look(cluster, &project, &[("apps/v1", "StatefulSet")]);
}
