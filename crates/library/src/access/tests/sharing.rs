use serde_json::{Value, json};

use super::{Site, all, listeners};

/// The Gateway with these listeners, and the marks of the route's patches as those of `project`.
fn gateway(listeners: &[&Value], marks: &[(&lodestate_model::Rehearsed, &str)]) -> Value {
    let mut annotations = json!({});
    for (route, project) in marks {
        let patches = all(route, "Gateway").into_iter();
        for (key, mark) in patches
            .filter_map(|patch| patch["metadata"]["annotations"].as_object())
            .flatten()
        {
            let mark = mark
                .as_str()
                .unwrap()
                .replace(r#""project":"test""#, &format!(r#""project":"{project}""#));
            annotations[format!("{key}{project}")] = mark.into();
        }
    }
    json!({
        "kind": "Gateway",
        "metadata": {"name": "edge", "namespace": "edge", "annotations": annotations},
        "spec": {"listeners": listeners},
    })
}

#[test]
fn routes_on_one_host_share_a_certificate_that_stays_where_it_is() {
    let mut site = Site::new("envoy");
    let web = json!({"fqdn": "a.shop.test"});
    let api = json!({"fqdn": "a.shop.test", "path": "/api"});
    let first = site.route("web", web.clone()).unwrap();
    site.rehearsal
        .live(gateway(&listeners(&first), &[(&first, "test")]));
    let second = site.route("api", api).unwrap();
    assert_eq!(listeners(&first)[0]["tls"], listeners(&second)[0]["tls"]);
    assert_eq!(all(&first, "Secret"), all(&second, "Secret"));
    assert!(
        site.refusal("again", web)
            .contains("the route `web` of instance `web` serves a.shop.test/ too")
    );
}

#[test]
fn an_instance_declares_what_its_routes_share_once() {
    let mut site = Site::new("envoy");
    let routes = json!([{"fqdn": "a.shop.test"}, {"fqdn": "a.shop.test", "path": "/admin", "targetPort": 9090}]);
    let args = json!({"container": {"image": "web", "ports": [8080, 9090]}, "routes": routes});
    let web = site
        .run(
            "web",
            "k8s.apps.workload.v1",
            args,
            json!({"accessPoint": site.point}),
        )
        .unwrap();
    assert_eq!(
        (
            listeners(&web).len(),
            all(&web, "Secret").len(),
            all(&web, "HTTPRoute").len()
        ),
        (1, 1, 4)
    );
    assert_eq!(
        web.manifest("HTTPRoute", "web-2")["spec"]["rules"][0]["backendRefs"][0]["port"],
        9090
    );
}

#[test]
fn a_taken_port_is_refused_with_its_holder() {
    let mut site = Site::new("envoy");
    let tcp = json!({"type": "tcp", "port": 9000});
    let first = site.route("one", tcp.clone()).unwrap();
    assert!(
        site.refusal("two", tcp.clone())
            .contains("the route `one` of instance `one` has TCP on port 9000")
    );
    site.route(
        "udp",
        json!({"type": "udp", "port": 9000, "endpoints": ["udp://10.0.0.1:53"]}),
    )
    .unwrap();
    site.route("web", json!({"fqdn": "a.shop.test"})).unwrap();
    let passthrough = |host| json!({"type": "tls", "fqdn": host, "port": 8443});
    assert!(
        site.refusal("sni", passthrough("a.shop.test"))
            .contains("has HTTPS on port 8443 for a.shop.test")
    );
    site.route("sni", passthrough("b.shop.test")).unwrap();

    let mut other = Site::new("envoy");
    other
        .rehearsal
        .live(gateway(&listeners(&first), &[(&first, "blog")]));
    assert!(
        other
            .refusal("one", tcp)
            .contains("the project `blog` has TCP on port 9000")
    );
}

#[test]
fn a_listener_that_someone_made_by_hand_is_not_taken_over() {
    let mut site = Site::new("envoy");
    let theirs = json!({"name": "https-a.shop.test", "port": 8443, "protocol": "HTTPS", "hostname": "a.shop.test"});
    site.rehearsal.live(gateway(&[&theirs], &[]));
    assert!(
        site.refusal("web", json!({"fqdn": "a.shop.test"}))
            .contains("its listener `https-a.shop.test`")
    );
}

#[test]
fn the_65th_listener_is_refused_and_a_wildcard_serves_many() {
    let mut site = Site::new("envoy");
    for number in 10..73 {
        site.route(
            &format!("h{number}"),
            json!({"fqdn": format!("h{number}.shop.test")}),
        )
        .unwrap();
    }
    let last = json!({"fqdns": ["last.shop.test", "very-last.shop.test"]});
    let refusal = site.refusal("last", last.clone());
    assert!(
        refusal.contains("no room for HTTPS on port 8443 for last.shop.test"),
        "{refusal}"
    );

    let mut site = Site::new("envoy");
    let args = json!({"dnsNames": ["*.shop.test"]});
    let inputs = json!({"tlsIssuers": [site.issuer]});
    let certificate = site.output("star", "tls.certificate.v1", args, inputs, "certificate");
    site.rewire(json!({}), json!({"certificates": [certificate]}));
    let both = site.route("last", last).unwrap();
    let [listener] = listeners(&both)[..] else {
        panic!("{}", both.yaml())
    };
    assert_eq!(listener["hostname"], "*.shop.test");
    assert_eq!(
        all(&both, "ReferenceGrant")[0]["metadata"]["namespace"],
        "star"
    );
    assert!(all(&both, "Secret").is_empty());
}
