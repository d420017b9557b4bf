//! A control plane with the CRDs of the Gateway API and of Traefik, and no controller.

use std::sync::LazyLock;

use lodestate_testkit::{Cluster, Output, Project, eventually};
use serde_json::Value;

use super::{can_fetch_gateway_api, install_traefik_crds};

pub(super) const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";
const HEAD: &str = "name: $NAME
namespace: $NS
vars: {on: true}
defaults: {k8sCluster: cluster}
instances:
  cluster: {type: k8s.existing-cluster.v1, args: {externalIps: [192.0.2.1]}}
";
/// The access point `edge`, on the instance `gateway`.
pub(super) const EDGE: &str = "  ca: {type: tls.local-ca.v1}
  edge: {type: common.access-point.v1, inputs: {gateway: gateway, tlsIssuers: [ca]}}
";

pub(super) fn plane() -> Option<&'static Cluster> {
    static PLANE: LazyLock<Option<Cluster>> = LazyLock::new(|| {
        let cluster = Cluster::fresh()?;
        install_traefik_crds(&cluster)?;
        apply(&project(&cluster, "  crds: {type: k8s.gateway-api.v1}\n")).ok();
        eventually("discovery to have the routes", || {
            let kinds = cluster.kubectl(&["api-resources"]).stdout;
            ["HTTP", "TLS", "TCP", "UDP"]
                .iter()
                .all(|it| kinds.contains(&format!("{it}Route")))
        });
        Some(cluster)
    });
    can_fetch_gateway_api().and(lodestate_testkit::control_plane())?;
    PLANE.as_ref()
}

pub(super) fn project(cluster: &Cluster, instances: &str) -> Project {
    crate::project(cluster, &format!("{HEAD}{instances}"))
}

pub(super) fn set(project: &Project, instances: &str) {
    project.set_yaml(&format!("{HEAD}{instances}"));
}

/// A project with these `instances`, and an access point on the Gateway `gateway` of `platform`.
pub(super) fn tenant(cluster: &Cluster, platform: &Project, instances: &str) -> Project {
    let gateway = format!(
        "  gateway: {{type: k8s.gateway-controller.v1, args: {{mode: get, name: gateway, namespace: {}}}}}\n",
        platform.namespace
    );
    project(cluster, &format!("{gateway}{EDGE}{instances}"))
}

/// An instance that is a route to an address, with these args.
pub(super) fn route(name: &str, args: &str) -> String {
    let endpoints = if args.contains("endpoints") {
        ""
    } else {
        ", endpoints: ['10.0.0.1:80']"
    };
    format!(
        "  {name}: {{type: common.route.v1, inputs: {{accessPoint: edge}}, args: {{{args}{endpoints}}}}}\n"
    )
}

pub(super) fn apply(project: &Project) -> Output {
    project.run(&["apply", "--yes", "--no-wait"])
}

pub(super) fn destroy(project: &Project) -> Output {
    project.run(&["destroy", "--yes", "--no-wait"])
}

/// The listeners of the Gateway `gateway` of `platform`, but the one for plain HTTP.
pub(super) fn listeners(cluster: &Cluster, platform: &Project) -> Vec<Value> {
    let gateway = cluster.get(GATEWAY_API, "Gateway", &platform.namespace, "gateway");
    let mut all = gateway.unwrap()["spec"]["listeners"]
        .as_array()
        .unwrap()
        .clone();
    all.retain(|listener| listener["name"] != "http");
    all
}
