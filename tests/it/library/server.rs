//! What needs an API server, and no pods.

use lodestate_testkit::{Cluster, Project, control_plane, crds};
use serde_json::json;

/// The control plane listens on loopback, where no pod would find it.
fn project_of(cluster: &Cluster, instances: &str) -> Project {
    let project = super::project_of(cluster, instances);
    let quirks = "quirks: {fallbackKubeApiAccess: {serverIp: 10.9.0.1, serverPort: 6443}}, internalIpsPolicy";
    project.edit("internalIpsPolicy", quirks);
    project
}

const POLICY: &str = "
  policy:
    type: k8s.network-policy.v1
    args:
      selector: {app: web}
      description: Every kind of rule
      allowKubeDns: true
      allowKubeApiServer: true
      allowFqdnFallback: true
      ingressRules:
        - {fromNamespace: edge, fromSelector: {matchExpressions: [{key: tier, operator: Exists}]}, toPort: http}
        - {fromCidr: 10.0.0.0/8, toPorts: [80, 8000-8099]}
      egressRules:
        - {toFqdns: [a.test, '*.b.test'], toPort: 443}
        - {toAll: true, toPort: {range: [1000, 2000], protocol: UDP}}
        - {toSelector: {}}
        - toService: ${{ dns.service }}
  closed: {type: k8s.network-policy.v1, args: {isolateIngress: true, isolateEgress: true}}
  dns:
    type: k8s.service.v1
    args:
      external: true
      selector: {app: dns}
      ports: [{port: 53, targetPort: 5353}, {port: 53, targetPort: 5354, protocol: UDP}]
";

const OTHERS: &str = r#"
  host: {type: network.l3-endpoint.v1, args: {endpoint: 192.0.2.1}}
  port: {type: network.l4-endpoint.v1, args: {endpoint: "udp://10.0.0.1:53"}}
  url: {type: network.l7-endpoint.v1, args: {endpoint: "https://[2001:db8::1]/x"}}
  public: {type: network.endpoint-filter.v1, inputs: {endpoints: [host, port, url]}}
  patched: {type: k8s.cluster-patch.v1, inputs: {endpoints: [public]}, args: {endpoints: [edge.test]}}
  space: {type: k8s.namespace.v1, args: {name: $NS, privileged: true}}
  config: {type: k8s.config-map.v1, inputs: {namespace: space}, args: {data: {version: 1.10}}}
  keys: {type: k8s.secret.v1, args: {stringData: {token: "${{ secrets.token }}"}}}
  more-keys: {type: k8s.secret.v1, inputs: {existing: keys}, args: {stringData: {more: x}}}
  seen: {type: k8s.service.v1, inputs: {existing: dns}, args: {mode: get}}
  data: {type: k8s.persistent-volume-claim.v1, wait: false, args: {size: 1024Mi}}
  headless: {type: k8s.service.v1, args: {clusterIP: None, selector: {app: dns}}}
  alias: {type: k8s.service.v1, args: {externalName: far.test, port: 443}}
  outer: {type: k8s.service.v1, inputs: {k8sCluster: patched}, args: {external: true, port: 80}}
  raw:
    type: k8s.manifests.v1
    args: {sources: [raw.yaml], objects: [{apiVersion: v1, kind: ServiceAccount, metadata: {name: inline}}]}
  web:
    type: k8s.apps.workload.v1
    wait: false
    args:
      storage: {/data: {claim: "${{ data.persistentVolumeClaim }}"}, /cache: 1Gi}
      files: {/etc/token: "${{ secrets.token }}", /etc/plain: text}
      networkPolicy: {ingressRule: {fromService: "${{ seen.service }}"}}
      container:
        image: web
        ports: [53, {containerPort: 53, protocol: UDP}]
        args: ["--token=${{ secrets.token }}"]
        resources: {limits: {cpu: 1000m}}
        enableTun: true
        environment:
          PORT: ${{ dns.service.port }}
          VERSION: {configMap: "${{ config.configMap }}", key: version}
          POD: {valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        environmentSource: ${{ more-keys.secret }}
        volumeMount: {volume: "${{ config.configMap }}", mountPath: /config}
        allowedEndpoints: ${{ public.endpoints }}
  db:
    type: k8s.apps.workload.v1
    wait: false
    args: {kind: StatefulSet, container: {image: db, port: 5432}, storage: {/data: 1Gi}}
  agent: {type: k8s.apps.workload.v1, wait: false, args: {kind: DaemonSet, container: {image: agent}}}
  once: {type: k8s.script.v1, wait: false, args: {main: date, packages: [curl]}}
  nightly: {type: k8s.script.v1, args: {main: date, schedule: 0 3 * * *}}
"#;

#[test]
fn the_server_accepts_every_component_and_a_second_plan_is_empty() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project_of(cluster, &format!("{POLICY}{OTHERS}"));
    project.write(
        "raw.yaml",
        "kind: List\nitems: [{apiVersion: v1, kind: ConfigMap, metadata: {name: listed}}]",
    );
    project.apply();
    project.assert_no_changes();

    let get = |version, kind, name| {
        cluster
            .get(version, kind, &project.namespace, name)
            .unwrap()
    };
    assert_eq!(get("v1", "ConfigMap", "config")["data"]["version"], "1.10");
    assert_eq!(
        get("v1", "Secret", "keys")["data"]
            .as_object()
            .unwrap()
            .len(),
        2
    );
    get("v1", "ConfigMap", "listed");
    let node_port = get("v1", "Service", "outer")["spec"]["ports"][0]["nodePort"].take();
    let endpoints = project.run(&["output", "outer.endpoints"]).ok().json();
    assert_eq!(
        [&endpoints[2]["host"], &endpoints[2]["port"]],
        [&json!("edge.test"), &node_port]
    );
    assert_eq!(
        endpoints[1]["host"],
        get("v1", "Service", "outer")["spec"]["clusterIP"]
    );

    let template = get("apps/v1", "Deployment", "web")["spec"]["template"].take();
    assert_eq!(
        template["spec"]["containers"][0]["args"],
        json!(["$(LODESTATE_SECRET_1)"])
    );
}

#[test]
fn cilium_is_detected_and_its_schema_accepts_the_translation() {
    let (Some(crds), Some(cluster)) = (crds(), Cluster::fresh()) else {
        return;
    };
    cluster.apply_file(&crds.join("ciliumnetworkpolicies.yaml"));
    let project = project_of(&cluster, POLICY);
    project.apply();
    project.assert_no_changes();
    let spec = |name| {
        cluster
            .get(
                "cilium.io/v2",
                "CiliumNetworkPolicy",
                &project.namespace,
                name,
            )
            .unwrap()["spec"]
            .take()
    };
    assert_eq!(
        spec("policy")["egress"][0]["toFQDNs"],
        json!([{"matchName": "a.test"}])
    );
    assert_eq!(
        spec("closed"),
        json!({"endpointSelector": {}, "ingress": [{}], "egress": [{}]})
    );
    assert!(
        cluster
            .list("networking.k8s.io/v1", "NetworkPolicy", &project.namespace)
            .is_empty()
    );
}

#[test]
fn reduced_access_can_do_what_was_granted_and_nothing_else() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = project_of(
        cluster,
        r#"
  shown: {type: k8s.secret.v1, args: {stringData: {a: b}}}
  ci:
    type: k8s.reduced-access-cluster.v1
    inputs: {resources: [shown]}
    args:
      extraNamespaces: [$NS-extra]
      rules: [{apiGroups: [""], resources: [configmaps], verbs: ["*"]}]
  handed: {type: k8s.secret.v1, args: {stringData: {kubeconfig: "${{ ci.k8sCluster.kubeconfig }}"}}}
  space: {type: k8s.namespace.v1, args: {name: $NS}}
  through: {type: k8s.config-map.v1, inputs: {k8sCluster: ci, namespace: space}, args: {data: {a: b}}}
"#,
    );
    project.apply();
    project.assert_no_changes();
    assert!(
        cluster
            .get("v1", "ConfigMap", &project.namespace, "through")
            .is_some()
    );

    let template = "go-template={{.data.kubeconfig | base64decode}}";
    let kubeconfig = cluster
        .kubectl(&[
            "get",
            "secret",
            "handed",
            "-n",
            &project.namespace,
            "-o",
            template,
        ])
        .ok();
    let kubectl = lodestate_testkit::Project::new(lodestate_testkit::tool("kubectl"), None, "");
    kubectl.use_kubeconfig(&kubectl.write("kubeconfig", &kubeconfig.stdout));
    kubectl.run(&["get", "secret", "shown"]).ok();
    kubectl
        .run(&[
            "create",
            "configmap",
            "mine",
            "-n",
            &project.expand("$NS-extra"),
        ])
        .ok();
    for refused in [
        "get secret handed",
        "get secrets",
        "delete secret shown",
        "get configmaps -n default",
        "get nodes",
    ] {
        kubectl
            .run(&refused.split(' ').collect::<Vec<_>>())
            .fails()
            .says("Forbidden");
    }

    project.edit("  through:", "  beyond: {type: k8s.service.v1, inputs: {k8sCluster: ci, namespace: space}, args: {port: 80}}\n  through:");
    project.run(&["apply", "--yes"]).fails().says("forbidden");
    assert!(
        cluster
            .get("v1", "Service", &project.namespace, "beyond")
            .is_none()
    );

    project.edit(
        "resources: [configmaps]",
        "resources: [configmaps, services]",
    );
    project.apply();
    project.assert_no_changes();
    assert!(
        cluster
            .get("v1", "Service", &project.namespace, "beyond")
            .is_some()
    );
    let handed = cluster
        .kubectl(&[
            "get",
            "secret",
            "handed",
            "-n",
            &project.namespace,
            "-o",
            template,
        ])
        .ok();
    assert_eq!(handed.stdout, kubeconfig.stdout);
}
