//! A network policy allows what was meant, and nothing else.

use lodestate_testkit::{Cluster, Project, Proxy, node, program, run};
use serde_json::{Value, json};

use crate::scene::{Scene, chart, with, workload};

const POLICIES: (&str, &str) = ("networking.k8s.io/v1", "NetworkPolicy");

fn spec(cluster: &Cluster, project: &Project, name: &str) -> Value {
    let policy = cluster.get(POLICIES.0, POLICIES.1, &project.namespace, name);
    policy.unwrap()["spec"].take()
}

#[test]
fn no_missing_value_opens_a_direction() {
    let Some(scene) = Scene::new(&[]) else { return };
    let off = with(
        "when: false",
        &workload("off", "container: {image: off, port: 80}"),
    );
    let portless = workload("portless", "container: {image: portless}");
    let set = |container: &str, args: &str| {
        let app = workload(
            "app",
            &format!("{args} container: {{image: app, {container}}}"),
        );
        scene.set_with_head("vars: {none: null}", &[&off, &portless, &app]);
    };
    for (container, args, direction) in [
        ("allowedEndpoints: '${{ off.endpoints }}'", "", "Egress"),
        ("allowedEndpoints: ['${{ off.endpoints }}']", "", "Egress"),
        (
            "allowedEndpoints: '${{ portless.workload.endpoints }}'",
            "",
            "Egress",
        ),
        (
            "",
            "networkPolicy: {ingressRules: '${{ off.rules }}'},",
            "Ingress",
        ),
    ] {
        set(container, args);
        scene.go("apply").ok();
        assert_eq!(
            spec(scene.cluster, &scene, "app")["policyTypes"],
            json!([direction])
        );
    }
    for policy in [
        "'${{ off.policy }}'",
        "{isolateEgress: true, ingressRule: '${{ off.rule }}'}",
        "{egressRule: {toAll: true, toPort: '${{ off.service.port }}'}}",
        "{egressRule: {toAll: true, toPorts: '${{ off.ports }}'}}",
        "{egressRule: {toAll: true, toPorts: ['${{ off.service.port }}']}}",
        "{ingressRule: {fromNamespace: default, fromSelector: '${{ off.workload.selector }}'}}",
        "{ingressRule: {fromNamespace: default, fromSelector: {app: '${{ off.workload.name }}'}}}",
        "{ingressRule: {fromSelector: {matchLabels: {app: '${{ portless.service.name }}'}}}}",
        "{ingressRule: {fromSelector: {matchExpressions: [{key: app, operator: NotIn, values: [a, '${{ off.workload.name }}']}]}}}",
        "{ingressRule: {fromService: '${{ portless.service }}'}}",
    ] {
        set("", &format!("networkPolicy: {policy},"));
        scene.go_without_writing("apply").fails();
    }
    // A null that someone has written says that there is to be none.
    set("allowedEndpoints: '${{ vars.none }}'", "");
    scene.go("plan").ok().says("delete NetworkPolicy");
}

const CLIENT: &str = "name: $NAME
namespace: $NS
defaults: {k8sCluster: cluster}
instances:
  cluster: {type: k8s.existing-cluster.v1, args: {externalIps: [], quirks: {}}}
  client: {type: k8s.network-policy.v1, args: {allowKubeDns: true}}
";

/// Each rule for outgoing connections, as its peer and its first port.
fn egress(cluster: &Cluster, project: &Project, name: &str) -> Vec<String> {
    project.run(&["apply", "--yes", "--no-wait"]).ok();
    let describe = |rule: &Value| {
        let peer = &rule["to"][0];
        let namespace = &peer["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"];
        let place = peer["ipBlock"]["cidr"].as_str().or(namespace.as_str());
        format!("{} {}", place.unwrap(), rule["ports"][0]["port"])
    };
    spec(cluster, project, name)["egress"]
        .as_array()
        .unwrap()
        .iter()
        .map(describe)
        .collect()
}

#[test]
fn dns_is_found_in_the_cluster_unless_a_quirk_names_it() {
    let Some(cluster) = Cluster::fresh() else {
        return;
    };
    let project = crate::project(&cluster, CLIENT);
    let dns = || egress(&cluster, &project, "client");
    assert_eq!(dns(), ["kube-system 53"]);

    cluster.create_namespace("openshift-dns");
    cluster.apply_yaml(
        "{apiVersion: v1, kind: Service, metadata: {name: dns-default, namespace: openshift-dns},
          spec: {selector: {dns: default}, ports: [{port: 53, targetPort: 5353, protocol: UDP}]}}
---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: node-local-dns, namespace: kube-system},
  spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {hostNetwork: true,
    containers: [{name: cache, image: cache, args: [-localip, '169.254.20.10,10.96.0.10', -conf, /etc/Corefile]}]}}}}",
    );
    assert_eq!(
        dns(),
        [
            "openshift-dns 5353",
            "169.254.20.10/32 53",
            "10.96.0.10/32 53"
        ]
    );

    let own = [
        "configmaps",
        "secrets",
        "leases",
        "namespaces",
        "networkpolicies",
    ];
    let rules = json!([{"apiGroups": ["*"], "resources": own, "verbs": ["*"]}]);
    project.use_kubeconfig(cluster.account("", &rules).kubeconfig());
    assert_eq!(dns(), ["kube-system 53"]);
    project.edit(
        "quirks: {}",
        "quirks: {dnsServers: [{address: 169.254.169.254}, {namespace: dns, port: 1053}]}",
    );
    assert_eq!(dns(), ["169.254.169.254/32 53", "dns 1053"]);
}

#[test]
fn the_api_server_and_host_network_pods_are_allowed_at_their_nodes_addresses() {
    let Some(cluster) = node() else { return };
    let project = crate::project(
        cluster,
        &CLIENT.replace("allowKubeDns", "allowKubeApiServer"),
    );
    let slice = cluster.get(
        "discovery.k8s.io/v1",
        "EndpointSlice",
        "default",
        "kubernetes",
    );
    let node = cluster.node_ip();
    assert_eq!(
        egress(cluster, &project, "client"),
        [format!("{node}/32 {}", slice.unwrap()["ports"][0]["port"])]
    );

    let agent = workload(
        "agent",
        "replicas: 0, container: {image: agent, port: 9100}, spec: {template: {spec: {hostNetwork: true}}}",
    );
    project.edit("  client:", &format!("  {agent}\n  client:"));
    project.edit(
        "allowKubeApiServer: true",
        "egressRule: {toSelector: {app.kubernetes.io/name: agent}}",
    );
    project.run(&["apply", "--yes"]).ok();
    let rule = spec(cluster, &project, "client")["egress"][1].take();
    assert_eq!(
        rule,
        json!({"to": [{"ipBlock": {"cidr": format!("{node}/32")}}], "ports": [{"port": 9100, "protocol": "TCP"}]})
    );

    project.edit("egressRule: {toSelector", "ingressRule: {fromSelector");
    project
        .run(&["plan"])
        .fails()
        .says("host network")
        .says("`fromCidr`");
    project.edit(
        "ingressRule: {fromSelector: {app.kubernetes.io/name: agent}}",
        "isolateEgress: true",
    );
    project.edit(
        "replicas: 0,",
        "replicas: 0, networkPolicy: {isolateIngress: true},",
    );
    project
        .run(&["plan"])
        .fails()
        .says("no network policy governs them");
}

#[test]
fn a_services_host_name_is_no_peer() {
    let Some(scene) = Scene::new(&[]) else { return };
    for name in [
        "api",
        "api.$NS",
        "api.other.svc",
        "api.other.svc.cluster.local",
        "kubernetes.default",
    ] {
        let args = format!(
            "networkPolicy: {{allowFqdnFallback: true}}, container: {{image: web, allowedEndpoints: ['{name}:80']}}"
        );
        scene.set(&[&workload("web", &args)]);
        scene
            .go("plan")
            .fails()
            .says("is a name inside the cluster");
    }
    scene.edit("kubernetes.default", "example.com");
    scene.go("plan").ok();
}

#[test]
fn every_pod_of_a_chart_is_governed_before_it_starts() {
    let Some(scene) = Scene::new(&[]) else { return };
    let pod = "spec: {restartPolicy: Never, containers: [{name: a, image: a}]}";
    let hook = format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{name: migrate, annotations: {{helm.sh/hook: pre-install}}}}, spec: {{template: {{{pod}}}}}}}"
    );
    let bare =
        format!("{{apiVersion: v1, kind: Pod, metadata: {{name: bare, labels: {{a: b}}}}, {pod}}}");
    scene.write_chart(&[&hook, &bare]);
    scene.set(&[&chart("").replace("values:", "networkPolicy: {isolateEgress: true}, values:")]);
    let proxy = Proxy::new(scene.cluster);
    scene.use_kubeconfig(proxy.kubeconfig());
    let running = scene.spawn(&["apply", "--yes"]);
    let position = |part: &str| proxy.writes().iter().position(|it| it.path.contains(part));
    let hook = lodestate_testkit::wait_for("the hook", || position("/jobs/"));
    running.kill();
    assert!(position("/networkpolicies/migrate").is_some_and(|policy| policy < hook));
    let selects = |name| spec(scene.cluster, &scene, name)["podSelector"]["matchLabels"].take();
    assert_eq!(
        selects("migrate-job-policy-1"),
        json!({"batch.kubernetes.io/job-name": "migrate"})
    );
    assert_eq!(selects("bare-pod-policy-1"), json!({"a": "b"}));
}

const SHOP: &str = "name: shop
namespace: shop
defaults: {k8sCluster: cluster}
instances:
  cluster: {type: k8s.existing-cluster.v1, args: {quirks: {fallbackKubeApiAccess: {serverIp: 10.9.0.1, serverPort: 6443}}}}
  dns:
    type: k8s.manifests.v1
    args: {objects: [{apiVersion: v1, kind: Pod, metadata: {name: dns, namespace: kube-system, labels: {k8s-app: kube-dns}},
      spec: {containers: [{name: dns, image: dns}]}}]}
  db:
    type: k8s.apps.workload.v1
    args:
      namespace: data
      container: {image: db, ports: [5432, 9187], allowedEndpoints: []}
      networkPolicy: {ingressRule: {fromNamespace: shop, fromSelector: {app.kubernetes.io/name: api}, toPort: 5432}}
  api:
    type: k8s.apps.workload.v1
    args:
      container: {image: api, port: 8080, allowedEndpoints: ['${{ db.endpoints }}', '192.0.2.7:443']}
      service: {port: {port: 80, targetPort: 8080}}
      networkPolicy: {allowKubeApiServer: true}
  off: {type: k8s.apps.workload.v1, when: false, args: {container: {image: off, port: 80}}}
  web: {type: k8s.apps.workload.v1, args: {container: {image: web, allowedEndpoints: '${{ api.endpoints }}'}}}
  worker: {type: k8s.apps.workload.v1, args: {container: {image: worker, allowedEndpoints: '${{ off.endpoints }}'}}}
";

#[test]
fn an_independent_evaluator_finds_the_connections_that_were_meant() {
    let Some(nca) = program("nca") else { return };
    let project = crate::offline(SHOP);
    let rendered = project.write("all.yaml", &project.run(&["render"]).ok().stdout);
    let rendered = rendered.to_str().unwrap();
    let query = [
        "--connectivity",
        "-r",
        rendered,
        "--output_format",
        "txt_no_fw_rules",
    ];
    let found = run(std::process::Command::new(nca).args(query)).ok().stdout;
    let is_governed = |line: &&str| {
        line.starts_with("shop/") || line.starts_with("data/") || line.contains("=> data/")
    };
    let mut connections = Vec::from_iter(found.lines().filter(is_governed));
    connections.sort_unstable();
    let dns = "kube-system/dns[Pod] : {protocols:TCP, UDP,dst_ports:53}";
    let tcp = |port: u16| format!("{{protocols:TCP,dst_ports:{port}}}");
    assert_eq!(
        connections,
        [
            format!("data/db[Deployment] => {dns}"),
            format!("shop/api[Deployment] => 10.9.0.1 : {}", tcp(6443)),
            format!("shop/api[Deployment] => 192.0.2.7 : {}", tcp(443)),
            format!(
                "shop/api[Deployment] => data/db[Deployment] : {}",
                tcp(5432)
            ),
            format!("shop/api[Deployment] => {dns}"),
            format!("shop/web[Deployment] => {dns}"),
            format!(
                "shop/web[Deployment] => shop/api[Deployment] : {}",
                tcp(8080)
            ),
            format!("shop/worker[Deployment] => {dns}"),
        ]
    );
}
