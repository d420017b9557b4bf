//! One Traefik on the node, which the tests share as other projects would.

use std::{
    net::Ipv4Addr,
    path::{Path, PathBuf},
    process::Command,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
};

use lodestate_testkit::{Cluster, Output, Project, eventually, node, program, run};
use serde_json::Value;

use super::{TRAEFIK_CHART, can_fetch_gateway_api, install_traefik_crds};

const PLATFORM: &str = r#"
name: $NAME
defaults: {k8sCluster: cluster}
instances:
  cluster:
    type: k8s.existing-cluster.v1
    args: {internalIpsPolicy: always}
  crds: {type: k8s.gateway-api.v1}
  traefik:
    type: k8s.apps.traefik.v1
    dependsOn: [crds]
    args:
      namespace: $NS
      external: true
      externalNames: true
      trustedProxies: [10.0.0.0/8]
      chart: {path: CHART}
      ports: [{port: 9000}, {port: 9001}, {port: 5353}, {port: 5353, protocol: UDP}]
  ca:
    type: tls.local-ca.v1
    args: {zones: [shop.test]}
  edge:
    type: common.access-point.v1
    inputs: {gateway: traefik, tlsIssuers: [ca]}
"#;

const TENANT: &str = r#"
name: $NAME
namespace: $NS
state: {cluster: cluster}
defaults: {k8sCluster: cluster}
instances:
  cluster: {type: k8s.existing-cluster.v1}
  gateway:
    type: k8s.gateway-controller.v1
    args: {mode: get, name: traefik, namespace: PLATFORM}
  ca: {type: tls.local-ca.v1}
  edge:
    type: common.access-point.v1
    inputs: {gateway: gateway, tlsIssuers: [ca]}
"#;

/// A workload that answers with its name under `/` and `/api/`, and has these further args.
pub(crate) fn site(name: &str, args: &str) -> String {
    format!(
        "  {name}:
    type: k8s.apps.workload.v1
    inputs: {{accessPoint: edge}}
    args:
      files: {{/www/index.html: {name}, /www/api/index.html: {name}}}
      container: {{image: 'lab.test/busybox:1', command: [httpd, -f, -p, '8080', -h, /www], port: 8080}}
      spec: {{template: {{spec: {{terminationGracePeriodSeconds: 0}}}}}}
      {args}
"
    )
}

pub(crate) struct Edge {
    pub(crate) cluster: &'static Cluster,
    /// Owns the gateway, and serves `a.shop.test` and `b.shop.test` from two namespaces.
    pub(crate) platform: Project,
    /// What the platform's first plan and first apply printed.
    pub(super) first: (Output, Output),
    pub(super) address: Ipv4Addr,
    service: Value,
}

/// The gateway, for one test at a time: another's listeners would show up between a
/// plan's two reads.
pub(crate) fn edge() -> Option<(&'static Edge, MutexGuard<'static, ()>)> {
    static TURN: Mutex<()> = Mutex::new(());
    static EDGE: LazyLock<Option<Edge>> = LazyLock::new(Edge::start);
    node().and(program("curl")).and(can_fetch_gateway_api())?;
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    Some((EDGE.as_ref()?, turn))
}

impl Edge {
    fn start() -> Option<Self> {
        let cluster = node()?;
        cluster.load_traefik();
        install_traefik_crds(cluster)?;
        let sites = ["a", "b"].map(|name| {
            site(
                name,
                &format!("namespace: $NS-{name}\n      route: {{fqdn: {name}.shop.test}}"),
            )
        });
        let platform = crate::project(
            cluster,
            &(PLATFORM.replace("CHART", TRAEFIK_CHART) + &sites.concat()),
        );
        let first = (platform.run(&["plan", "-v"]), platform.apply());
        let service = cluster.get("v1", "Service", &platform.namespace, "traefik")?;
        Some(Self {
            cluster,
            platform,
            first,
            address: cluster.node_ip(),
            service,
        })
    }

    /// Another project, with a local CA and the access point `edge` on this gateway, and
    /// these instances.
    pub(crate) fn tenant(&self, instances: &str) -> Project {
        crate::project(
            self.cluster,
            &(TENANT.replace("PLATFORM", &self.platform.namespace) + instances),
        )
    }

    /// The node port of one of Traefik's entry points.
    pub(super) fn port(&self, name: &str) -> u16 {
        let ports = self.service["spec"]["ports"].as_array().unwrap();
        let port = ports.iter().find(|port| port["name"] == name).unwrap();
        port["nodePort"].as_u64().unwrap().try_into().unwrap()
    }

    pub(super) fn listeners(&self) -> Vec<String> {
        let gateway = self.cluster.get(
            "gateway.networking.k8s.io/v1",
            "Gateway",
            &self.platform.namespace,
            "traefik",
        );
        let listeners = gateway.unwrap()["spec"]["listeners"].take();
        let mut names: Vec<_> = listeners
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["name"].as_str().unwrap().to_owned())
            .collect();
        names.sort();
        names
    }

    /// Runs curl against one of Traefik's entry points, whatever the URL's host and port.
    pub(super) fn curl(&self, entry_point: &str, args: &[&str]) -> Output {
        let through = format!("::{}:{}", self.address, self.port(entry_point));
        let fixed = [
            "--disable",
            "--silent",
            "--show-error",
            "--noproxy",
            "*",
            "--max-time",
            "10",
            "--connect-to",
            &through,
        ];
        run(Command::new("curl").args(fixed).args(args))
    }

    /// Waits until `url` gives `body`, over a connection that verifies against the
    /// authority in `ca`.
    #[track_caller]
    pub(crate) fn assert_serves(&self, ca: &Path, url: &str, body: &str) {
        let args = ["--fail", "--cacert", ca.to_str().unwrap(), url];
        eventually(&format!("{url} to answer {body}"), || {
            self.curl("websecure", &args).stdout == body
        });
    }
}

/// Saves the certificate of one of the project's local authorities.
pub(crate) fn authority(project: &Project, instance: &str) -> PathBuf {
    let pem = project
        .run(&["output", &format!("{instance}.caCertificate")])
        .ok()
        .stdout;
    project.write(&format!("{instance}.pem"), &pem)
}
