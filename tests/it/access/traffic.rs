use std::process::Command;

use lodestate_testkit::{eventually, http_get, program, run};

use super::edge::{authority, edge, site};
use crate::dns::knot::Knot;

#[test]
fn one_apply_from_no_crds_puts_two_sites_on_https() {
    let Some((edge, _turn)) = edge() else { return };
    let https = edge.port("websecure");
    let ca = authority(&edge.platform, "ca");
    edge.first
        .0
        .ok()
        .says("HTTPRoute")
        .says("(known after apply)")
        .never_says("PRIVATE KEY");
    for name in ["a", "b"] {
        edge.first
            .1
            .says(&format!("https://{name}.shop.test:{https}"));
        edge.assert_serves(&ca, &format!("https://{name}.shop.test/"), name);
    }
    let redirect = [
        "--output",
        "/dev/null",
        "--write-out",
        "%{http_code} %{redirect_url}",
        "http://a.shop.test/cart?x=1",
    ];
    let expected = format!("301 https://a.shop.test:{https}/cart?x=1");
    eventually("the redirect", || {
        edge.curl("web", &redirect).stdout == expected
    });
    edge.platform.assert_no_changes();
}

#[test]
fn routes_on_one_host_share_its_certificate_and_record_until_the_last_goes() {
    let (Some((edge, _turn)), Some(knot)) = (edge(), Knot::start()) else {
        return;
    };
    let api = site(
        "api",
        "namespace: $NS-api\n      route: {fqdn: paths.shop.test, path: /api}",
    );
    let routes = "routes:
        - {fqdn: paths.shop.test}
        - fqdn: rules.shop.test
          insecure: true
          rules:
            - matches: [{headers: [{name: x-canary, value: 'yes'}]}]
              backends: [{weight: 0}, {service: '${{ canary.service }}', weight: 1}]
            - {}";
    let project = edge.tenant(
        &[
            api.clone(),
            site("web", routes),
            site("canary", "namespace: $NS-canary"),
        ]
        .concat(),
    );
    project.edit("instances:\n", &format!("instances:\n{}", knot.provider()));
    project.edit("tlsIssuers: [ca]", "tlsIssuers: [ca], dnsProviders: [dns]");
    project.apply();
    let ca = authority(&project, "ca");
    edge.assert_serves(&ca, "https://paths.shop.test/", "web");
    edge.assert_serves(&ca, "https://paths.shop.test/api/", "api");
    eventually("plain HTTP", || {
        edge.curl("web", &["http://rules.shop.test/"]).stdout == "web"
    });
    assert_eq!(
        edge.curl(
            "web",
            &["--header", "x-canary: yes", "http://rules.shop.test/"]
        )
        .stdout,
        "canary"
    );
    project.assert_no_changes();

    // The certificate is in the namespace of `api`, which goes with it.
    project.edit(&project.expand(&api), "");
    project.apply();
    edge.assert_serves(&ca, "https://paths.shop.test/api/", "web");
    assert_eq!(knot.dig("paths", "A"), edge.address.to_string());
    project.destroy();
    assert_eq!(knot.dig("paths", "A"), "");
    assert!(
        !edge
            .listeners()
            .contains(&"https-paths.shop.test".to_owned())
    );
}

#[test]
fn a_project_that_goes_leaves_the_others_serving_even_on_its_own_host() {
    let Some((edge, _turn)) = edge() else { return };
    let before = edge.listeners();
    let first = edge.tenant(&site("first", "route: {fqdn: both.shop.test}"));
    let second = edge.tenant(&site(
        "second",
        "route: {fqdns: [both.shop.test, own.shop.test], path: /api}",
    ));
    first.apply();
    second.apply();
    let first_ca = authority(&first, "ca");
    let second_ca = authority(&second, "ca");
    edge.assert_serves(&first_ca, "https://both.shop.test/", "first");
    edge.assert_serves(&first_ca, "https://both.shop.test/api/", "second");
    edge.assert_serves(&second_ca, "https://own.shop.test/api/", "second");
    first.apply();
    [&first, &second, &edge.platform]
        .into_iter()
        .for_each(|project| project.assert_no_changes());

    second.destroy();
    edge.assert_serves(&first_ca, "https://both.shop.test/api/", "first");

    second.apply();
    first.destroy();
    edge.assert_serves(
        &authority(&second, "ca"),
        "https://both.shop.test/api/",
        "second",
    );
    second.destroy();
    assert_eq!(edge.listeners(), before);
    edge.assert_serves(
        &authority(&edge.platform, "ca"),
        "https://a.shop.test/",
        "a",
    );
}

/// A second Traefik, as a backend that ends TLS itself with a certificate from another authority.
const TLS_BACKEND: &str = r#"
  inner: {type: tls.local-ca.v1}
  identity:
    type: tls.certificate.v1
    inputs: {tlsIssuers: [inner]}
    args: {commonName: vault.shop.test}
  vault:
    type: k8s.apps.workload.v1
    inputs: {accessPoint: edge}
    args:
      files:
        /config/tls.yaml: "tls: {certificates: [{certFile: /tls/tls.crt, keyFile: /tls/tls.key}]}"
      container:
        image: lab.test/traefik:v3.7.1
        args:
          - --entryPoints.tls.address=:7443
          - --entryPoints.tls.http.tls=true
          - --ping.entryPoint=tls
          - --providers.file.filename=/config/tls.yaml
          - --global.checkNewVersion=false
        port: 7443
        volumeMount: {volume: "${{ identity.secret }}", mountPath: /tls}
      spec: {template: {spec: {terminationGracePeriodSeconds: 0}}}
      service: {ports: [7443, {port: 7444, targetPort: 7443}, {port: 7445, targetPort: 7443}]}
      routes:
        - {type: tls, fqdn: vault.shop.test}
        - {fqdn: trusted.shop.test, backendTls: {ca: "${{ inner.caCertificate }}", serverName: vault.shop.test}}
        - fqdn: mistrusted.shop.test
          targetPort: 7444
          backendTls: {ca: "${{ ca.caCertificate }}", serverName: vault.shop.test}
        - {fqdn: unchecked.shop.test, targetPort: 7445, backendTls: {insecureSkipVerify: true}}
"#;

#[test]
fn tls_is_passed_through_or_spoken_to_the_backend() {
    let Some((edge, _turn)) = edge() else { return };
    let project = edge.tenant(TLS_BACKEND);
    project.apply();
    let ca = authority(&project, "ca");
    edge.assert_serves(
        &authority(&project, "inner"),
        "https://vault.shop.test/ping",
        "OK",
    );
    edge.assert_serves(&ca, "https://trusted.shop.test/ping", "OK");
    edge.assert_serves(&ca, "https://unchecked.shop.test/ping", "OK");
    let mistrusted = [
        "--fail",
        "--cacert",
        ca.to_str().unwrap(),
        "https://mistrusted.shop.test/ping",
    ];
    edge.curl("websecure", &mistrusted)
        .fails()
        .says("error: 50");
    project.assert_no_changes();
    project.destroy();
}

#[test]
fn tcp_udp_and_bare_endpoints_carry_traffic() {
    let (Some((edge, _turn)), Some(kdig)) = (edge(), program("kdig")) else {
        return;
    };
    let outside = format!("{}-a", edge.platform.namespace);
    let pod = edge.cluster.list("v1", "Pod", &outside)[0]["status"]["podIP"]
        .as_str()
        .unwrap()
        .to_owned();
    let by_name = format!("b.{}-b.svc.cluster.local:8080", edge.platform.namespace);
    let route = |name, args: String| {
        format!(
            "  {name}:\n    type: common.route.v1\n    inputs: {{accessPoint: edge}}\n    args: {{{args}}}\n"
        )
    };
    let instances = [
        site(
            "own",
            "routes: [{type: tcp, port: 9000}, {type: tcp, port: 5353}]",
        ),
        route(
            "address",
            format!("fqdn: address.shop.test, endpoints: ['{pod}:8080']"),
        ),
        route(
            "name",
            format!("fqdn: name.shop.test, endpoints: ['http://{by_name}']"),
        ),
        route(
            "raw-name",
            format!("type: tcp, port: 9001, endpoints: ['{by_name}']"),
        ),
        // The cluster's name server runs on the node, outside every Service.
        route(
            "dns",
            format!(
                "type: udp, port: 5353, endpoints: ['udp://{}:53']",
                edge.address
            ),
        ),
    ];
    let project = edge.tenant(&instances.concat());
    let address = edge.address;
    let udp = edge.port("udp-5353");
    project.apply().says(&format!("udp://{address}:{udp}"));

    let ca = authority(&project, "ca");
    edge.assert_serves(&ca, "https://address.shop.test/", "a");
    edge.assert_serves(&ca, "https://name.shop.test/", "b");
    for (entry_point, body) in [("tcp-9000", "own"), ("tcp-5353", "own"), ("tcp-9001", "b")] {
        let url = format!("http://{address}:{}/", edge.port(entry_point));
        eventually(entry_point, || http_get(&url).as_deref() == Some(body));
    }
    let api = edge
        .cluster
        .get("v1", "Service", "default", "kubernetes")
        .unwrap()["spec"]["clusterIP"]
        .take();
    let query = [
        &format!("@{address}"),
        "-p",
        &udp.to_string(),
        "+notcp",
        "+short",
        "kubernetes.default.svc.cluster.local",
    ];
    eventually("an answer over UDP", || {
        run(Command::new(&kdig).args(query)).stdout.trim() == api
    });
    project.assert_no_changes();

    let rival = edge.tenant(&route(
        "rival",
        format!("type: udp, port: 5353, endpoints: ['udp://{pod}:53']"),
    ));
    rival
        .run(&["plan"])
        .fails()
        .snapshot("port_taken_by_another_project");
    rival.edit("port: 5353", "port: 5454");
    rival.run(&["plan"]).fails().snapshot("port_not_given");
    project.destroy();
}

#[test]
fn a_route_that_the_controller_rejects_fails_with_its_reason() {
    let Some((edge, _turn)) = edge() else { return };
    let project = edge.tenant(
        "  broken:
    type: common.route.v1
    inputs: {accessPoint: edge}
    failAfter: 2s
    args: {fqdn: broken.shop.test, insecure: true, rules: [{backendRefs: [{name: nobody, port: 80}]}]}
",
    );
    project
        .run(&["apply", "--yes"])
        .fails()
        .says("BackendNotFound")
        .says(r#"service "nobody" not found"#);
    project.destroy();
}
