use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_model::{SecretText, unknown};
use serde_json::{Value, json};

use super::{Site, all, listeners};
use crate::Cluster;

#[test]
fn a_local_certificate_is_kept_until_its_last_third_and_the_authority_keeps_its_key() {
    let mut site = Site::new("envoy");
    let mut on = |date: &str| {
        site.rehearsal
            .at(format!("{date}T00:00:00Z").parse().unwrap());
        let ca = site.output(
            "ca",
            "tls.local-ca.v1",
            json!({"zones": ["shop.test"]}),
            json!({}),
            "caCertificate",
        );
        let route = site.route("web", json!({"fqdn": "a.shop.test"})).unwrap();
        (
            ca,
            all(&route, "Secret")[0].clone(),
            route.surface.expiries[0].at.to_string(),
        )
    };
    let first = on("2030-01-01");
    assert_eq!(first.2, "2031-01-01T00:00:00Z");
    assert_eq!(on("2030-08-31"), first);
    let renewed = on("2030-09-03");
    assert_eq!(
        (&renewed.0, renewed.2.as_str()),
        (&first.0, "2031-09-03T00:00:00Z")
    );
    assert_ne!(
        renewed.1["stringData"]["tls.key"],
        first.1["stringData"]["tls.key"]
    );

    let identity = |ca: &Value| {
        let (_, pem) = x509_parser::pem::parse_x509_pem(ca.as_str().unwrap().as_bytes()).unwrap();
        let root = pem.parse_x509().unwrap();
        (root.subject().to_string(), root.public_key().raw.to_vec())
    };
    let later = on("2038-01-01").0;
    assert_ne!(later, first.0);
    assert_eq!(identity(&later), identity(&first.0));
}

#[test]
fn the_issuer_with_the_longest_zone_wins_and_http01_gets_no_wildcard() {
    let mut site = Site::new("envoy");
    let acme = site.output(
        "acme",
        "k8s.http01-issuer.v1",
        json!({}),
        json!({"gateway": site.gateway}),
        "tlsIssuer",
    );
    site.rewire(json!({}), json!({"tlsIssuers": [acme, site.issuer]}));
    assert_eq!(
        all(
            &site.route("web", json!({"fqdn": "a.shop.test"})).unwrap(),
            "Secret"
        )
        .len(),
        1
    );
    let public = site.route("web", json!({"fqdn": "shop.example"})).unwrap();
    let certificate = all(&public, "Certificate")[0];
    assert_eq!(certificate["metadata"]["namespace"], "web");
    assert_eq!(certificate["spec"]["issuerRef"]["name"], "acme");
    assert_eq!(
        listeners(&public)[0]["tls"]["certificateRefs"][0]["name"],
        certificate["spec"]["secretName"]
    );
    assert!(
        site.refusal("web", json!({"fqdn": "*.shop.example"}))
            .contains("but no wildcards")
    );
}

#[test]
fn a_certificate_from_another_cluster_is_copied_once_it_is_issued() {
    let mut site = Site::new("envoy");
    let far = json!({"k8sCluster": Cluster::new("two", "far", SecretText::default())});
    let issuer = site.output(
        "vault",
        "k8s.cluster-issuer.v1",
        json!({}),
        far,
        "tlsIssuer",
    );
    site.rewire(json!({}), json!({"tlsIssuers": [issuer]}));
    let planned = site.route("web", json!({"fqdn": "a.shop.test"})).unwrap();
    let place = |kind| {
        planned
            .objects
            .iter()
            .find(|object| object.body["kind"] == kind)
            .unwrap()
            .key()
    };
    assert_eq!(
        (place("Certificate").target, place("Secret").target),
        ("two".into(), "one".into())
    );
    assert!(unknown::within(all(&planned, "Secret")[0]));

    site.rehearsal.live(json!({
        "kind": "Secret", "metadata": {"namespace": "web", "name": place("Certificate").name},
        "data": {"tls.crt": STANDARD.encode("chain"), "tls.key": STANDARD.encode("private")},
    }));
    let issued = site.route("web", json!({"fqdn": "a.shop.test"})).unwrap();
    assert_eq!(
        all(&issued, "Secret")[0]["stringData"],
        json!({"tls.crt": "chain", "tls.key": "private"})
    );
    assert_eq!(
        listeners(&issued)[0]["tls"]["certificateRefs"][0]["name"],
        place("Secret").name
    );
}
