mod backends;
mod certificates;
mod guards;
mod records;
mod sharing;

use lodestate_model::{Rehearsal, Rehearsed, Result, SecretText, question::Versions};
use serde_json::{Value, json};

use crate::{Cluster, merge, registry};

/// A project with a gateway, a local CA for `shop.test`, and an access point of both.
struct Site {
    rehearsal: Rehearsal,
    cluster: Value,
    gateway: Value,
    issuer: Value,
    point: Value,
}

impl Site {
    fn new(class: &str) -> Self {
        let cluster = json!(Cluster::new("one", "main", SecretText::default()));
        let null = || Value::Null;
        let rehearsal = Rehearsal::new(registry());
        let mut site = Self {
            rehearsal,
            cluster,
            gateway: null(),
            issuer: null(),
            point: null(),
        };
        let args = json!({
            "className": class, "httpsPort": 8443, "publicHttpsPort": 30443, "endpoints": ["203.0.113.7"],
            "ports": [{"port": 5353, "protocol": "UDP", "name": "dns", "publicPort": 53}],
        });
        site.gateway = site.output(
            "edge",
            "k8s.gateway-controller.v1",
            args,
            json!({}),
            "gateway",
        );
        site.issuer = site.output(
            "ca",
            "tls.local-ca.v1",
            json!({"zones": ["shop.test"]}),
            json!({}),
            "tlsIssuer",
        );
        site.rewire(json!({}), json!({}));
        site
    }

    /// Makes the access point again, with these args and further inputs.
    fn rewire(&mut self, args: Value, more: Value) {
        let mut inputs = json!({"gateway": self.gateway, "tlsIssuers": [self.issuer]});
        merge(&mut inputs, more);
        self.point = self.output(
            "point",
            "common.access-point.v1",
            args,
            inputs,
            "accessPoint",
        );
    }

    fn run(
        &mut self,
        name: &str,
        component: &str,
        args: Value,
        mut inputs: Value,
    ) -> Result<Rehearsed> {
        if inputs["k8sCluster"].is_null() {
            inputs["k8sCluster"] = self.cluster.clone();
        }
        self.rehearsal.run(name, component, args, inputs)
    }

    fn output(
        &mut self,
        name: &str,
        component: &str,
        args: Value,
        inputs: Value,
        output: &str,
    ) -> Value {
        self.run(name, component, args, inputs).unwrap().outputs[output].clone()
    }

    /// A route to `10.0.0.1:80`, unless `args` say otherwise.
    fn route(&mut self, name: &str, mut args: Value) -> Result<Rehearsed> {
        if args["endpoints"].is_null() {
            args["endpoints"] = json!(["10.0.0.1:80"]);
        }
        self.run(
            name,
            "common.route.v1",
            args,
            json!({"accessPoint": self.point}),
        )
    }

    fn refusal(&mut self, name: &str, args: Value) -> String {
        self.route(name, args).unwrap_err().to_string()
    }
}

fn all<'a>(rehearsed: &'a Rehearsed, kind: &str) -> Vec<&'a Value> {
    rehearsed
        .objects
        .iter()
        .map(|object| &object.body)
        .filter(|body| body["kind"] == kind)
        .collect()
}

fn listeners(rehearsed: &Rehearsed) -> Vec<&Value> {
    all(rehearsed, "Gateway")
        .into_iter()
        .flat_map(|patch| crate::native::items(&patch["spec"]["listeners"]))
        .collect()
}

#[test]
fn one_line_gives_a_workload_its_listener_certificate_route_and_redirect() {
    let mut site = Site::new("envoy");
    let args =
        json!({"container": {"image": "web", "port": 8080}, "route": {"fqdn": "www.shop.test"}});
    let mut web = site
        .run(
            "web",
            "k8s.apps.workload.v1",
            args,
            json!({"accessPoint": site.point}),
        )
        .unwrap();
    assert_eq!(web.surface.urls, ["https://www.shop.test:30443"]);
    assert_eq!(all(&web, "Secret").len(), 1);
    web.objects
        .retain(|object| object.api_version().starts_with("gateway."));
    insta::assert_snapshot!(web.yaml());
}

#[test]
fn route_args_that_do_not_fit_together_are_refused_at_their_line() {
    let mut site = Site::new("envoy");
    let tcp = |more: Value| {
        let mut args = json!({"type": "tcp"});
        merge(&mut args, more);
        args
    };
    for (args, at, says) in [
        (json!({}), "", "needs `fqdn`"),
        (
            json!({"fqdn": "a.shop.test", "paths": ["/", "api"]}),
            "paths.1",
            "not a path prefix",
        ),
        (
            json!({"fqdn": "a.shop.test", "path": "/api/*"}),
            "path",
            "not a path prefix",
        ),
        (
            json!({"fqdn": "a.shop.test", "endpoints": []}),
            "",
            "leads nowhere",
        ),
        (
            json!({"fqdn": "a.workshop.test"}),
            "",
            "no issuer certifies a.workshop.test (`ca` has shop.test)",
        ),
        (tcp(json!({"path": "/"})), "path", "only an `http` route"),
        (tcp(json!({"port": 0})), "port", "from 1 to 65535"),
        (
            tcp(json!({"port": 80})),
            "",
            "its listener `http` has HTTP on port 80",
        ),
    ] {
        let error = site.route("bad", args).unwrap_err();
        assert!(error.to_string().contains(says), "{error}");
        assert_eq!(error.path().join("."), at, "{error}");
    }
}

#[test]
fn a_workload_with_a_route_needs_an_access_point_and_a_port() {
    let mut site = Site::new("envoy");
    let mut refusal = |port: Value, inputs| {
        let args =
            json!({"container": {"image": "web", "port": port}, "route": {"fqdn": "a.shop.test"}});
        site.run("web", "k8s.apps.workload.v1", args, inputs)
            .unwrap_err()
            .to_string()
    };
    assert!(refusal(json!(80), json!({})).contains("`accessPoint`"));
    assert!(
        refusal(
            Value::Null,
            json!({"accessPoint": Site::new("envoy").point})
        )
        .contains("a `port`")
    );
}

#[test]
fn the_newest_served_version_is_used_and_a_missing_kind_names_its_component() {
    let mut site = Site::new("envoy");
    site.rehearsal
        .answer_with::<Versions>(|question| match question["kind"].as_str() {
            Some("TCPRoute") => json!(["v1alpha2"]),
            Some("UDPRoute") => json!([]),
            _ => json!(["v1alpha2", "v1", "v1alpha3"]),
        });
    let tcp = site
        .route("raw", json!({"type": "tcp", "port": 9000}))
        .unwrap();
    assert_eq!(
        tcp.manifest("TCPRoute", "raw")["apiVersion"],
        "gateway.networking.k8s.io/v1alpha2"
    );
    assert_eq!(listeners(&tcp)[0]["name"], "tcp-9000");
    assert_eq!(tcp.surface.urls, ["tcp://203.0.113.7:9000"]);
    let tls = site
        .route(
            "sni",
            json!({"type": "tls", "fqdn": "db.shop.test", "port": 8443}),
        )
        .unwrap();
    assert_eq!(
        tls.manifest("TLSRoute", "sni")["apiVersion"],
        "gateway.networking.k8s.io/v1"
    );
    let missing = site.refusal(
        "dns",
        json!({"type": "udp", "endpoints": ["udp://10.0.0.1:53"]}),
    );
    assert!(
        missing.contains("UDPRoute") && missing.contains("k8s.gateway-api.v1"),
        "{missing}"
    );
}

#[test]
fn a_gateway_may_name_its_router() {
    let mut site = Site::new("envoy");
    let mut gateway = |router| {
        site.run(
            "gw",
            "k8s.gateway-controller.v1",
            json!({"className": "traefik", "router": router}),
            json!({}),
        )
    };
    assert_eq!(
        gateway("gateway-api").unwrap().outputs["gateway"]["implRef"]["name"],
        "gateway-api"
    );
    assert!(
        gateway("envoy")
            .unwrap_err()
            .to_string()
            .contains("no Router implementation named `envoy`")
    );
}

#[test]
fn a_gateway_with_no_given_endpoints_has_those_of_its_status() {
    let mut site = Site::new("envoy");
    let args = json!({"className": "envoy"});
    assert!(
        site.run("gw", "k8s.gateway-controller.v1", args.clone(), json!({}))
            .unwrap()
            .provisional
    );
    site.rehearsal.live(json!({
        "kind": "Gateway", "metadata": {"name": "gw", "namespace": "gw"},
        "spec": {"gatewayClassName": "envoy", "listeners": [{"name": "plain", "port": 8080, "protocol": "HTTP"}]},
        "status": {"addresses": [{"type": "Hostname", "value": "lb.example.com"}]},
    }));
    assert_eq!(
        site.output(
            "gw",
            "k8s.gateway-controller.v1",
            args,
            json!({}),
            "endpoints"
        )[0]["host"],
        "lb.example.com"
    );
    let shared = site.output(
        "gw",
        "k8s.gateway-controller.v1",
        json!({"mode": "get"}),
        json!({}),
        "gateway",
    );
    assert_eq!(
        (&shared["httpListener"], &shared["http"]["port"]),
        (&json!("plain"), &json!(8080))
    );
}

#[test]
fn an_address_is_still_to_come_until_the_gateway_is_programmed() {
    for (programmed, to_come) in [("Unknown", true), ("False", true), ("True", false)] {
        let mut site = Site::new("envoy");
        let conditions = json!([{"type": "Accepted", "status": "True"}, {"type": "Programmed", "status": programmed}]);
        site.rehearsal.live(json!({
            "kind": "Gateway", "metadata": {"name": "gw", "namespace": "gw"}, "status": {"conditions": conditions},
        }));
        let gateway = site.run(
            "gw",
            "k8s.gateway-controller.v1",
            json!({"className": "envoy"}),
            json!({}),
        );
        assert_eq!(gateway.unwrap().provisional, to_come, "{programmed}");
    }
}
