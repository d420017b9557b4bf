//! Access points, with real CRDs and real traffic through a real Traefik.

mod crds;
pub(crate) mod edge;
mod guards;
mod ingress;
mod issuing;
mod plane;
mod sharing;
mod traefik;
mod traffic;

use std::path::PathBuf;

use lodestate_testkit::{Cluster, third_party};

const TRAEFIK_CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/charts/traefik");

/// Installs files of another project that are in one folder on GitHub.
fn install(cluster: &Cluster, folder: &str, files: &[impl AsRef<str>]) -> Option<()> {
    let fetch =
        |file: &str| third_party(&format!("raw.githubusercontent.com/{folder}/{file}.yaml"));
    let paths: Vec<PathBuf> = files
        .iter()
        .map(|file| fetch(file.as_ref()))
        .collect::<Option<_>>()?;
    let together = lodestate_testkit::scratch("definitions");
    for (index, path) in paths.iter().enumerate() {
        std::fs::copy(path, together.join(format!("{index}.yaml"))).unwrap();
    }
    cluster.apply_file(&together);
    Some(())
}

fn install_traefik_crds(cluster: &Cluster) -> Option<()> {
    let kinds = [
        "ingressroutes",
        "ingressroutetcps",
        "ingressrouteudps",
        "middlewares",
        "middlewaretcps",
        "serverstransports",
        "serverstransporttcps",
        "tlsoptions",
        "tlsstores",
        "traefikservices",
    ];
    let files = kinds.map(|kind| format!("traefik.io_{kind}"));
    install(
        cluster,
        "traefik/traefik-helm-chart/v40.2.0/traefik/crds",
        &files,
    )
}

fn install_cert_manager_crds(cluster: &Cluster) -> Option<()> {
    let files = [
        "cert-manager.io_certificates",
        "cert-manager.io_clusterissuers",
    ];
    install(
        cluster,
        "cert-manager/cert-manager/v1.21.1/deploy/crds",
        &files,
    )
}

/// Whether the binary under test will be able to get the Gateway API's files.
pub(crate) fn can_fetch_gateway_api() -> Option<()> {
    let folder =
        "raw.githubusercontent.com/kubernetes-sigs/gateway-api/v1.5.1/config/crd/experimental";
    third_party(&format!("{folder}/gateway.networking.k8s.io_gateways.yaml")).map(drop)
}
