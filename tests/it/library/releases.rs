//! A release drops no request, and a bad one leaves the old one standing.

use lodestate_testkit::{BUSYBOX, Cluster, Project, TRAEFIK, eventually, http_get, node, wait_for};

use super::{pod_of, pods_of, project_of};

/// Serves the file `/www/index.html` a second after it starts, unless that says `bad`.
fn site(cluster: &Cluster, args: &str) -> Project {
    let instance = r#"
  web:
    type: k8s.apps.workload.v1
    failAfter: 2s
    args:
      ARGS
      files: {/www/index.html: "${{ vars.word }}"}
      container:
        image: BUSYBOX
        port: 8080
        command: [sh, -c, 'trap exit TERM; grep bad /www/index.html && exit 1; sleep 1; httpd -f -p 8080 -h /www & wait']
"#;
    project_of(cluster, &instance.replace("ARGS", args))
}

fn config_maps(cluster: &Cluster, project: &Project) -> usize {
    let all = cluster.list("v1", "ConfigMap", &project.namespace);
    all.iter()
        .filter(|it| it["metadata"]["name"] != "kube-root-ca.crt")
        .count()
}

#[test]
fn no_request_fails_through_a_good_release_or_a_bad_one() {
    let Some(cluster) = node() else { return };
    let port = cluster.node_port();
    let project = site(
        cluster,
        &format!("service: {{type: NodePort, port: {{port: 8080, nodePort: {port}}}}}"),
    );
    let get = || http_get(&format!("http://{}:{port}/", cluster.node_ip()));
    let release = |word: &str| {
        let mut apply = project.spawn(&["apply", "--yes", "--var", &format!("word={word}")]);
        while !apply.has_exited() {
            assert!(get().is_some(), "a request has failed:\n{}", apply.output());
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        apply.wait()
    };
    project.apply();
    wait_for("the first answer", get);
    release("second").ok();
    eventually("the old pod to go", || {
        assert!(get().is_some());
        cluster.list("v1", "Pod", &project.namespace).len() == 1
    });
    assert_eq!(get().unwrap(), "second");

    let good = pod_of(cluster, &project, "web");
    release("bad").fails();
    // The pod that takes the place of an old one gets the old file.
    cluster.delete("v1", "Pod", &project.namespace, &good);
    eventually("the old release again", || {
        cluster
            .get("v1", "Pod", &project.namespace, &good)
            .is_none()
            && get().is_some_and(|it| it == "second")
    });
    release("third").ok();
    eventually("one pod", || {
        cluster.list("v1", "Pod", &project.namespace).len() == 1
    });
    assert_eq!(get().unwrap(), "third");
    project.edit("      files:", "      replicas: 1\n      files:");
    release("third").ok();
    assert_eq!(config_maps(cluster, &project), 1);
}

#[test]
fn a_good_version_recovers_a_stuck_stateful_set() {
    let Some(cluster) = node() else { return };
    let project = site(cluster, "kind: StatefulSet\n      spec: QUICK");
    project.apply();
    project
        .run(&["apply", "--yes", "--var", "word=bad"])
        .fails()
        .says("the old pod stops before");
    project
        .run(&["apply", "--yes", "--var", "word=good"])
        .ok()
        .says("web-0");
    cluster
        .exec(&project.namespace, "web-0", &["cat", "/www/index.html"])
        .ok()
        .says("good");
}

#[test]
fn an_image_that_cannot_be_pulled_stops_no_pod() {
    let Some(cluster) = node() else { return };
    let project = site(cluster, "spec: {strategy: {type: Recreate}}");
    project.apply();
    let pod = pod_of(cluster, &project, "web");
    project.edit(BUSYBOX, "127.0.0.1:1/missing:1");
    project.run(&["apply", "--yes"]).fails().says("missing:1");
    assert_eq!(
        pods_of(cluster, &project, "web")[0]["metadata"]["name"],
        pod
    );
    eventually("the pulling pod to go", || {
        cluster.list("v1", "Pod", &project.namespace).len() == 1
    });
}

#[test]
fn a_release_to_a_deployment_that_someone_has_paused_is_no_success() {
    let Some(cluster) = node() else { return };
    let project = site(cluster, "spec: QUICK");
    project.apply();
    cluster
        .kubectl(&[
            "rollout",
            "pause",
            "deployment/web",
            "-n",
            &project.namespace,
        ])
        .ok();
    let release = ["apply", "--yes", "--var", "word=second"];
    project.run(&release).fails().says("its rollout is paused");
    project.run(&[&release[..], &["--reset"]].concat()).ok();
}

#[test]
fn a_service_moves_to_another_port_only_once_the_pods_listen_there() {
    let Some(cluster) = node() else { return };
    let port = cluster.node_port();
    let project = site(
        cluster,
        &format!(
            "service: {{type: NodePort, port: {{port: 80, targetPort: 8080, nodePort: {port}}}}}"
        ),
    );
    let get = || http_get(&format!("http://{}:{port}/", cluster.node_ip()));
    let target = || {
        cluster
            .get("v1", "Service", &project.namespace, "web")
            .unwrap()["spec"]["ports"][0]["targetPort"]
            .take()
    };
    project.apply();
    project.edit("targetPort: 8080", "targetPort: 9090");
    project.edit("port: 8080", "port: 9090");
    project.run(&["apply", "--yes", "--timeout", "3s"]).fails();
    assert_eq!(target(), 8080);
    wait_for("the old pod's answer", get);

    project.edit("-p 8080", "-p 9090");
    let mut apply = project.spawn(&["apply", "--yes"]);
    while !apply.has_exited() {
        assert!(get().is_some(), "a request has failed:\n{}", apply.output());
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    apply.wait().ok();
    assert_eq!(target(), 9090);
    wait_for("the new pod's answer", get);
    project.assert_no_changes();
}

#[test]
fn a_worker_with_no_probe_that_soon_crashes_leaves_the_old_one_running() {
    let Some(cluster) = node() else { return };
    let worker = r#"
  worker:
    type: k8s.apps.workload.v1
    failAfter: 2s
    args: {container: {image: BUSYBOX, command: [sh, -c, 'sleep 999']}, spec: QUICK}
"#;
    let project = project_of(cluster, worker);
    project.apply();
    let good = pod_of(cluster, &project, "worker");
    project.edit("sleep 999", "sleep 1; exit 7");
    project.run(&["apply", "--yes"]).fails().says("7");
    let pods = pods_of(cluster, &project, "worker");
    assert!(pods.iter().any(|pod| pod["metadata"]["name"] == good));
}

#[test]
fn a_new_image_is_pulled_before_the_old_pod_stops() {
    let Some(cluster) = node() else { return };
    let project = site(cluster, "kind: StatefulSet\n      spec: QUICK");
    project.apply();
    cluster.load_traefik();
    project.edit(BUSYBOX, TRAEFIK);
    project.apply().never_says("not pulled ahead");
    let events = cluster.list("v1", "Event", &project.namespace);
    let version = |pod: &str, reason: &str| {
        let mut about = events.iter().filter(|it| {
            it["involvedObject"]["name"]
                .as_str()
                .unwrap()
                .starts_with(pod)
        });
        let event = about.find(|it| it["reason"] == reason).unwrap();
        event["metadata"]["resourceVersion"]
            .as_str()
            .unwrap()
            .parse::<u64>()
            .unwrap()
    };
    assert!(version("web-pull-", "Pulled") < version("web-0", "Killing"));
    assert_eq!(cluster.list("v1", "Pod", &project.namespace).len(), 1);
}
