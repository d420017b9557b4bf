//! cert-manager's controller cannot run here, so the test plays it, against its real CRDs.

use lodestate_testkit::{Cluster, control_plane, wait_for};
use serde_json::{Value, json};

use super::{
    edge::{authority, edge, site},
    install_cert_manager_crds,
};

const CERT_MANAGER: &str = "cert-manager.io/v1";

fn mark_ready(cluster: &Cluster, object: &Value) {
    let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
    let ready = json!({"type": "Ready", "status": "True", "observedGeneration": object["metadata"]["generation"]});
    let kind = object["kind"].as_str().unwrap();
    let name = format!("{}/status", text("name"));
    cluster.patch(
        CERT_MANAGER,
        kind,
        text("namespace"),
        &name,
        &json!({"status": {"conditions": [ready]}}),
    );
}

/// Gives a Certificate the content of `source`, a Secret.
fn issue(cluster: &Cluster, certificate: &Value, source: &Value) {
    let metadata = json!({"name": certificate["spec"]["secretName"], "namespace": certificate["metadata"]["namespace"]});
    cluster.apply(&json!({
        "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": source["type"], "data": source["data"],
    }));
    mark_ready(cluster, certificate);
}

#[test]
fn a_route_waits_for_cert_manager_here_or_in_another_cluster_and_a_copy_is_kept_fresh() {
    let (Some((edge, _turn)), Some(far)) = (edge(), control_plane()) else {
        return;
    };
    let signer = |ca: &str| {
        format!(
            "  {ca}: {{type: tls.local-ca.v1}}
  {ca}-signed:
    type: tls.certificate.v1
    inputs: {{tlsIssuers: [{ca}]}}
    args: {{dnsNames: [near.shop.test, far.shop.test]}}
"
        )
    };
    let signers = edge.tenant(&(signer("old") + &signer("new")));
    signers.apply();
    let signed = |ca: &str| {
        edge.cluster
            .get("v1", "Secret", &signers.namespace, &format!("{ca}-signed"))
            .unwrap()
    };

    let issuers = "  elsewhere:
    type: k8s.existing-cluster.v1
    args: {kubeconfig: '${{ secrets.far }}'}
  near-issuer:
    type: k8s.cluster-issuer.v1
    args: {name: $NAME, zones: [near.shop.test]}
  far-issuer:
    type: k8s.cluster-issuer.v1
    inputs: {k8sCluster: elsewhere}
    args: {name: $NAME, zones: [far.shop.test]}
";
    let sites = ["near", "far"].map(|name| {
        site(name, &format!("route: {{fqdn: {name}.shop.test}}")) + "    failAfter: 2s\n"
    });
    let secrets = format!(
        "secrets:\n  far: {{file: {}}}\n",
        far.kubeconfig().display()
    );
    let project = edge.tenant(&[issuers, &sites.concat(), &secrets].concat());
    project.edit("tlsIssuers: [ca]", "tlsIssuers: [near-issuer, far-issuer]");
    for cluster in [edge.cluster, far] {
        let Some(()) = install_cert_manager_crds(cluster) else {
            return;
        };
        let issuer = json!({
            "apiVersion": CERT_MANAGER, "kind": "ClusterIssuer",
            "metadata": {"name": project.name}, "spec": {"selfSigned": {}},
        });
        mark_ready(cluster, &cluster.create(&issuer));
    }

    let mut apply = project.spawn(&["apply", "--yes"]);
    let mut ordered = |cluster: &Cluster| {
        wait_for("a Certificate", || {
            assert!(!apply.has_exited(), "{:?}", apply.output());
            cluster
                .list(CERT_MANAGER, "Certificate", &project.namespace)
                .pop()
        })
    };
    let near_certificate = ordered(edge.cluster);
    let far_certificate = ordered(far);
    // Longer than `failAfter`: a listener that lacks a certificate which is on its way
    // has not failed.
    std::thread::sleep(std::time::Duration::from_secs(6));
    issue(edge.cluster, &near_certificate, &signed("old"));
    issue(far, &far_certificate, &signed("old"));
    apply.wait().ok();
    let old = authority(&signers, "old");
    edge.assert_serves(&old, "https://near.shop.test/", "near");
    edge.assert_serves(&old, "https://far.shop.test/", "far");
    project.assert_no_changes();

    issue(far, &far_certificate, &signed("new"));
    project
        .apply()
        .never_says(signed("new")["data"]["tls.key"].as_str().unwrap());
    edge.assert_serves(&authority(&signers, "new"), "https://far.shop.test/", "far");
    project.destroy();
}
