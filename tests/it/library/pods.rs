//! Workloads with real pods.

use lodestate_testkit::{BUSYBOX, eventually, node};
use serde_json::json;

use super::{pod_of, pods_of, project_of};

#[test]
fn each_kind_runs_and_wiring_gives_an_address_that_answers() {
    let Some(cluster) = node() else { return };
    let project = project_of(
        cluster,
        r#"
  api:
    type: k8s.apps.workload.v1
    args:
      kind: StatefulSet
      storage: {/www: {size: 1Gi, class: $NS}}
      initContainer: {image: "BUSYBOX", command: [sh, -c, "echo stored >/www/index.html"]}
      container:
        image: BUSYBOX
        command: [httpd, -f, -p, "8080", -h, /www]
        port: 8080
        readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1}
      service: {port: {port: 80, targetPort: 8080}}
      spec: QUICK
  client:
    type: k8s.apps.workload.v1
    args:
      container:
        image: BUSYBOX
        command: [sleep, "9999"]
        environment: {API: "http://${{ api.service.host }}:${{ api.service.port }}"}
        allowedEndpoints: ${{ api.endpoints }}
      spec: QUICK
  agent:
    type: k8s.apps.workload.v1
    args: {kind: DaemonSet, container: {image: "BUSYBOX", command: [sleep, "9999"]}, spec: QUICK}
  once:
    type: k8s.apps.workload.v1
    args: {kind: Job, container: {image: "BUSYBOX", command: [echo, "ran ${{ secrets.token }}"]}}
  nightly:
    type: k8s.apps.workload.v1
    args: {kind: CronJob, schedule: 0 3 1 1 *, container: {image: "BUSYBOX", command: [echo, scheduled]}}
"#,
    );
    let namespace = &project.namespace;
    let folder = cluster.volume(namespace);
    project.apply();
    project.assert_no_changes();

    assert_eq!(
        std::fs::read_to_string(folder.join("index.html")).unwrap(),
        "stored\n"
    );
    let client = pod_of(cluster, &project, "client");
    let inside = |script| cluster.exec(namespace, &client, &["sh", "-c", script]);
    eventually("the API to answer", || {
        inside("wget -qO- $API").contains("stored")
    });
    eventually("the pod's own name", || {
        inside("wget -qO- api-0.api-headless:8080").contains("stored")
    });
    inside("ls /var/run/secrets/kubernetes.io").fails();
    let policy = cluster
        .get("networking.k8s.io/v1", "NetworkPolicy", namespace, "client")
        .unwrap();
    let rules = policy["spec"]["egress"].as_array().unwrap();
    assert_eq!(
        (rules.len(), &rules[0]["ports"]),
        (2, &json!([{"port": 8080, "protocol": "TCP"}]))
    );

    assert_eq!(
        pods_of(cluster, &project, "agent")[0]["status"]["phase"],
        "Running"
    );
    let said = cluster.logs(namespace, &pod_of(cluster, &project, "once"));
    let token = said.trim().strip_prefix("ran ").unwrap();
    assert!(
        !token.contains('$')
            && !pods_of(cluster, &project, "once")[0]
                .to_string()
                .contains(token)
    );

    cluster
        .kubectl(&[
            "create",
            "job",
            "now",
            "--from=cronjob/nightly",
            "-n",
            namespace,
        ])
        .ok();
    let scheduled = pod_of(cluster, &project, "nightly");
    eventually("the CronJob's pod", || {
        cluster.logs(namespace, &scheduled) == "scheduled\n"
    });
}

#[test]
fn a_changed_secret_rolls_its_pods_in_place() {
    let Some(cluster) = node() else { return };
    let project = project_of(
        cluster,
        r#"
  keys: {type: k8s.secret.v1, args: {stringData: {word: "${{ vars.word }}"}}}
  web:
    type: k8s.apps.workload.v1
    args:
      container:
        image: BUSYBOX
        command: [sleep, "9999"]
        environment: {WORD: {secret: "${{ keys.secret }}", key: word}}
      spec: QUICK
"#,
    );
    let observe = || {
        let uid = cluster
            .get("apps/v1", "Deployment", &project.namespace, "web")
            .unwrap()["metadata"]["uid"]
            .take();
        let pod = pod_of(cluster, &project, "web");
        (
            uid,
            cluster
                .exec(&project.namespace, &pod, &["sh", "-c", "echo $WORD"])
                .ok()
                .stdout,
        )
    };
    project.apply();
    let (uid, word) = observe();
    assert_eq!(word, "first\n");
    project.edit("word: first", "word: second");
    project.apply();
    assert_eq!(observe(), (uid, "second\n".to_owned()));
    project.assert_no_changes();
}

#[test]
fn a_tun_container_sees_the_device_and_may_use_it() {
    let Some(cluster) = node() else { return };
    if !std::path::Path::new("/dev/net/tun").exists() {
        lodestate_testkit::skip::<()>("this machine has no /dev/net/tun");
        return;
    }
    let project = project_of(
        cluster,
        r#"
  vpn:
    type: k8s.apps.workload.v1
    args:
      kind: Job
      container:
        image: BUSYBOX
        enableTun: true
        command: [sh, -c, "test -c /dev/net/tun && exec 3<>/dev/net/tun && ip link set lo mtu 1400 && echo usable"]
      spec: {backoffLimit: 0}
"#,
    );
    project.apply();
    assert_eq!(
        cluster.logs(&project.namespace, &pod_of(cluster, &project, "vpn")),
        "usable\n"
    );
}

#[test]
fn a_patch_on_someone_elses_deployment_is_undone_on_removal() {
    let Some(cluster) = node() else { return };
    let patch = r#"
  extra:
    type: k8s.apps.workload.v1
    args:
      mode: patch
      name: theirs
      files: {/etc/added: from the patch}
      container: {environment: {LEVEL: debug, ADDED: "${{ secrets.token }}"}}
"#;
    let project = project_of(cluster, patch);
    let namespace = &project.namespace;
    cluster.create_namespace(namespace);
    let labels = json!({"app.kubernetes.io/name": "theirs"});
    let container = json!({"name": "main", "image": BUSYBOX, "command": ["sleep", "9999"], "env": [{"name": "LEVEL", "value": "info"}]});
    let before = cluster.apply(&json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "theirs", "namespace": namespace},
        "spec": {
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"terminationGracePeriodSeconds": 0, "containers": [container]}},
        },
    }));

    project.apply();
    project.assert_no_changes();
    let pod = pod_of(cluster, &project, "theirs");
    cluster
        .exec(
            namespace,
            &pod,
            &["sh", "-c", "echo $LEVEL; cat /etc/added"],
        )
        .ok()
        .says("debug\nfrom the patch");

    project.edit(patch, "");
    project.apply();
    let after = cluster
        .get("apps/v1", "Deployment", namespace, "theirs")
        .unwrap();
    assert_eq!(
        [&after["spec"], &after["metadata"]["uid"]],
        [&before["spec"], &before["metadata"]["uid"]]
    );
    assert!(
        cluster
            .get("v1", "ConfigMap", namespace, "theirs-extra-files")
            .is_none()
    );
}
