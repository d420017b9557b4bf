//! The readiness rules as tables. Every object here is at generation 2.

use serde_json::{Value, json};

use super::assess;

/// Each row is a status and how the verdict on it starts.
#[track_caller]
fn check(api_version: &str, kind: &str, spec: Value, rows: &[(Value, &str)]) {
    for (status, expected) in rows {
        let metadata = json!({"name": "it", "namespace": "here", "generation": 2});
        let live = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec, "status": status});
        let verdict = format!("{:?}", assess(&live, &live));
        assert!(
            verdict.starts_with(expected),
            "{kind} with {status} is {verdict}, not {expected}"
        );
    }
}

fn says(name: &str, status: &str, generation: i64) -> Value {
    json!({"conditions": [{"type": name, "status": status, "reason": "Why", "observedGeneration": generation}]})
}

fn counts(generation: i64, all: i64, updated: i64, available: i64) -> Value {
    json!({"observedGeneration": generation, "replicas": all, "updatedReplicas": updated, "availableReplicas": available})
}

fn with(mut status: Value, condition: Value) -> Value {
    status["conditions"] = json!([condition]);
    status
}

#[test]
fn a_deployment_is_ready_when_only_new_pods_are_left_and_all_serve() {
    let refused = json!({"type": "ReplicaFailure", "status": "True", "message": "quota"});
    let overdue =
        json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"});
    let rows = [
        (json!({}), "Waiting"),
        (counts(1, 2, 2, 2), "Waiting(\"its controller"),
        (counts(2, 3, 1, 2), "Waiting(\"1 of 2 pods are updated"),
        (counts(2, 2, 2, 1), "Waiting(\"1 of 2 pods are available"),
        (counts(2, 3, 2, 2), "Waiting"),
        (counts(2, 2, 2, 2), "Ready"),
        (with(counts(2, 0, 0, 0), refused.clone()), "Stuck(\"quota"),
        (with(counts(1, 0, 0, 0), refused), "Waiting"),
        (with(counts(2, 2, 2, 0), overdue.clone()), "Stuck"),
        (with(counts(2, 2, 2, 2), overdue), "Ready"),
    ];
    check("apps/v1", "Deployment", json!({"replicas": 2}), &rows);
    check(
        "apps/v1",
        "Deployment",
        json!({"replicas": 0}),
        &[(counts(2, 0, 0, 0), "Ready")],
    );
    check(
        "apps/v1",
        "Deployment",
        json!({"paused": true}),
        &[(counts(2, 1, 0, 1), "Ready")],
    );
}

#[test]
fn a_set_waits_only_for_the_pods_that_its_strategy_updates() {
    let rows = [
        (counts(1, 3, 3, 3), "Waiting"),
        (counts(2, 3, 2, 3), "Waiting"),
        (counts(2, 4, 3, 3), "Waiting"),
        (counts(2, 3, 3, 3), "Ready"),
    ];
    check("apps/v1", "StatefulSet", json!({"replicas": 3}), &rows);
    let canary = json!({"replicas": 3, "updateStrategy": {"rollingUpdate": {"partition": 2}}});
    check(
        "apps/v1",
        "StatefulSet",
        canary,
        &[
            (counts(2, 3, 0, 3), "Waiting"),
            (counts(2, 3, 1, 3), "Ready"),
        ],
    );
    let by_hand = json!({"replicas": 3, "updateStrategy": {"type": "OnDelete"}});
    check(
        "apps/v1",
        "StatefulSet",
        by_hand.clone(),
        &[
            (counts(2, 3, 0, 2), "Waiting"),
            (counts(2, 3, 0, 3), "Ready"),
        ],
    );

    let nodes = |updated: i64, available: i64| json!({"observedGeneration": 2, "desiredNumberScheduled": 2, "updatedNumberScheduled": updated, "numberAvailable": available});
    let rows = [
        (json!({}), "Waiting"),
        (nodes(1, 2), "Waiting"),
        (nodes(2, 1), "Waiting"),
        (nodes(2, 2), "Ready"),
    ];
    check("apps/v1", "DaemonSet", json!({}), &rows);
    check("apps/v1", "DaemonSet", by_hand, &[(nodes(0, 2), "Ready")]);
}

#[test]
fn a_job_must_end_and_a_pod_must_serve_or_end() {
    let rows = [
        (
            json!({"startTime": "2026-01-01T00:00:00Z", "active": 1, "ready": 1}),
            "Waiting",
        ),
        (json!({"failed": 1}), "Waiting"),
        (says("Complete", "True", 2), "Ready"),
        (says("Failed", "True", 2), "Failed(\"Why"),
    ];
    check("batch/v1", "Job", json!({}), &rows);
    check(
        "batch/v1",
        "Job",
        json!({"suspend": true}),
        &[(json!({}), "Ready")],
    );
    let rows = [
        (json!({"phase": "Running"}), "Waiting"),
        (says("Ready", "True", 2), "Ready"),
        (json!({"phase": "Succeeded"}), "Ready"),
        (json!({"phase": "Failed"}), "Failed"),
    ];
    check("v1", "Pod", json!({}), &rows);
}

#[test]
fn a_load_balancer_needs_an_address_and_a_claim_a_volume() {
    let address = json!({"loadBalancer": {"ingress": [{"hostname": "lb.test"}]}});
    check(
        "v1",
        "Service",
        json!({"type": "LoadBalancer"}),
        &[(json!({"loadBalancer": {}}), "Waiting"), (address, "Ready")],
    );
    check(
        "v1",
        "Service",
        json!({"type": "NodePort"}),
        &[(json!({}), "Ready")],
    );
    let rows = [
        ("Pending", "Waiting"),
        ("Bound", "Ready"),
        ("Lost", "Failed"),
    ]
    .map(|(phase, verdict)| (json!({"phase": phase}), verdict));
    check("v1", "PersistentVolumeClaim", json!({}), &rows);
}

#[test]
fn known_custom_kinds_need_a_current_condition() {
    for (api_version, kind, name) in [
        ("cert-manager.io/v1", "Certificate", "Ready"),
        ("cert-manager.io/v1", "ClusterIssuer", "Ready"),
        ("apiregistration.k8s.io/v1", "APIService", "Available"),
        (
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "Established",
        ),
    ] {
        let rows = [
            (Value::Null, "Waiting"),
            (says(name, "True", 1), "Waiting"),
            (says(name, "False", 2), "Waiting(\"Why"),
            (says(name, "True", 2), "Ready"),
        ];
        check(api_version, kind, json!({}), &rows);
    }
}

#[test]
fn a_gateway_and_a_route_need_their_controller_s_word() {
    const GROUP: &str = "gateway.networking.k8s.io/v1";
    let gateway = |mut listener: Value| {
        listener["name"] = "web".into();
        json!({"conditions": says("Accepted", "True", 2)["conditions"], "listeners": [listener]})
    };
    let rows = [
        (Value::Null, "Waiting"),
        (says("Accepted", "False", 2), "Stuck"),
        (gateway(says("Programmed", "True", 1)), "Waiting"),
        (gateway(says("Conflicted", "True", 2)), "Stuck"),
        (gateway(says("Programmed", "True", 2)), "Ready"),
    ];
    check(
        GROUP,
        "Gateway",
        json!({"listeners": [{"name": "web"}]}),
        &rows,
    );
    let on = |name: &str, mut parent: Value| {
        parent["parentRef"] = json!({"name": name, "namespace": "here"});
        json!({"parents": [parent]})
    };
    let of_two_controllers = |former: Value, present: Value| json!({"parents": [on("edge", former)["parents"][0], on("edge", present)["parents"][0]]});
    let rows = [
        (Value::Null, "Waiting"),
        (
            of_two_controllers(says("Accepted", "True", 1), says("Accepted", "True", 2)),
            "Ready",
        ),
        (
            of_two_controllers(says("Accepted", "True", 1), says("Accepted", "False", 2)),
            "Stuck",
        ),
        (on("other", says("Accepted", "True", 2)), "Waiting"),
        (on("edge", says("Accepted", "True", 1)), "Waiting"),
        (on("edge", says("Accepted", "False", 2)), "Stuck"),
        (on("edge", says("Accepted", "True", 2)), "Ready"),
    ];
    check(
        GROUP,
        "HTTPRoute",
        json!({"parentRefs": [{"name": "edge"}]}),
        &rows,
    );
}

#[test]
fn other_kinds_follow_kstatus() {
    let rows = [
        (Value::Null, "Ready"),
        (json!({"observedGeneration": 1}), "Waiting"),
        (says("Reconciling", "True", 2), "Waiting"),
        (says("Stalled", "True", 2), "Stuck"),
        (says("Ready", "False", 2), "Waiting"),
        (says("Ready", "True", 1), "Waiting"),
        (says("Ready", "True", 2), "Ready"),
    ];
    check("example.test/v1", "Deployment", json!({}), &rows);
}

#[test]
fn a_gateway_is_not_ready_for_its_owner_until_it_has_proxies_and_an_address() {
    let with_programmed = |status: &str, reason: &str| {
        let listeners =
            [json!({"name": "web", "conditions": [{"type": "Programmed", "status": "True"}]})];
        let programmed = json!({"type": "Programmed", "status": status, "reason": reason});
        json!({"conditions": [{"type": "Accepted", "status": "True"}, programmed], "listeners": listeners})
    };
    let rows = [
        (with_programmed("Unknown", "Pending"), "Waiting"),
        (
            with_programmed("False", "AddressNotAssigned"),
            "Waiting(\"AddressNotAssigned",
        ),
        (with_programmed("False", "NoResources"), "Waiting"),
        (with_programmed("False", "AddressNotUsable"), "Stuck"),
        (with_programmed("False", "Invalid"), "Ready"),
        (with_programmed("True", "Programmed"), "Ready"),
    ];
    let mut spec = json!({"listeners": [{"name": "web"}]});
    check(
        "gateway.networking.k8s.io/v1",
        "Gateway",
        spec.clone(),
        &[(rows[1].0.clone(), "Ready")],
    );
    spec["gatewayClassName"] = "envoy".into();
    check("gateway.networking.k8s.io/v1", "Gateway", spec, &rows);
}

#[test]
fn a_certificate_is_stuck_whatever_ended_its_request() {
    let issuing = |status: &str, reason: &str| {
        let issuing = json!({"type": "Issuing", "status": status, "reason": reason});
        json!({"conditions": [{"type": "Ready", "status": "False"}, issuing]})
    };
    let rows = [
        (issuing("True", "DoesNotExist"), "Waiting"),
        (issuing("False", "Issued"), "Waiting"),
        (issuing("False", "Failed"), "Stuck"),
        (issuing("False", "InvalidCertificate"), "Stuck"),
        (issuing("False", "policy.cert-manager.io"), "Stuck(\"policy"),
    ];
    check("cert-manager.io/v1", "Certificate", json!({}), &rows);
}

#[test]
fn a_job_that_someone_else_suspended_is_waited_for() {
    let live = json!({"apiVersion": "batch/v1", "kind": "Job", "spec": {"suspend": true}});
    assert!(matches!(
        assess(&live, &json!({"spec": {}})),
        super::Readiness::Waiting(_)
    ));
}

#[test]
fn an_operators_resource_is_not_ready_before_that_has_spoken() {
    for (api_version, kind, name) in [
        ("helm.toolkit.fluxcd.io/v2", "HelmRelease", "Ready"),
        ("external-secrets.io/v1", "ExternalSecret", "Ready"),
        ("kafka.strimzi.io/v1beta2", "Kafka", "Ready"),
        ("keda.sh/v1alpha1", "ScaledObject", "Ready"),
        ("postgresql.cnpg.io/v1", "Cluster", "Ready"),
        ("monitoring.coreos.com/v1", "Prometheus", "Available"),
        (
            "rabbitmq.com/v1beta1",
            "RabbitmqCluster",
            "AllReplicasReady",
        ),
        ("bitnami.com/v1alpha1", "SealedSecret", "Synced"),
    ] {
        let rows = [
            (Value::Null, "Waiting"),
            (says(name, "True", 1), "Waiting"),
            (says(name, "True", 2), "Ready"),
        ];
        check(api_version, kind, json!({}), &rows);
    }
    let phase = |phase: &str, seen: &str| json!({"phase": phase, "observedGeneration": seen});
    let rows = [
        (phase("Healthy", "1"), "Waiting"),
        (phase("Degraded", "2"), "Stuck"),
        (phase("Healthy", "2"), "Ready"),
    ];
    check("argoproj.io/v1alpha1", "Rollout", json!({}), &rows);
    check(
        "bitnami.com/v1alpha1",
        "SealedSecret",
        json!({}),
        &[(says("Synced", "False", 2), "Stuck")],
    );
    for spec in [json!({"type": "oci"}), json!({"suspend": true})] {
        check(
            "source.toolkit.fluxcd.io/v1",
            "HelmRepository",
            spec,
            &[(Value::Null, "Ready")],
        );
    }
    check(
        "monitoring.coreos.com/v1",
        "ServiceMonitor",
        json!({}),
        &[(Value::Null, "Ready")],
    );
}
