//! What Traefik is set up to serve, and how its pods are replaced.

use std::{net::TcpStream, thread::sleep, time::Duration};

use lodestate_testkit::{Cluster, Project, eventually};
use serde_json::Value;

use super::{
    TRAEFIK_CHART,
    edge::edge,
    plane::{EDGE, apply, destroy, plane, project, route, set, tenant},
};

fn traefik(args: &str) -> String {
    format!(
        "  gateway: {{type: k8s.apps.traefik.v1, args: {{className: $NAME, chart: {{path: {TRAEFIK_CHART}}}, {args}}}}}\n"
    )
}

fn flag(cluster: &Cluster, project: &Project, name: &str) -> Option<String> {
    let deployment = cluster
        .get("apps/v1", "Deployment", &project.namespace, "gateway")
        .unwrap();
    let args = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
        .as_array()
        .unwrap();
    let mut flags = args.iter().filter_map(Value::as_str);
    flags.find_map(|it| {
        Some(
            it.strip_prefix("--providers.")?
                .strip_prefix(name)?
                .trim_start_matches('=')
                .to_owned(),
        )
    })
}

#[test]
fn external_names_are_followed_for_as_long_as_a_route_needs_them() {
    let Some(cluster) = plane() else { return };
    let by_name = route("old", "fqdn: old.test, endpoints: ['old.example:80']");
    let platform = project(cluster, &traefik(""));
    let follows = || {
        flag(
            cluster,
            &platform,
            "kubernetescrd.allowExternalNameServices",
        )
        .unwrap()
    };
    apply(&platform).ok();
    assert_eq!(follows(), "false");
    let shop = tenant(
        cluster,
        &platform,
        &by_name.replace("old.test", "shop.test"),
    );
    shop.run(&["plan"]).fails().says("`externalNames: true`");

    set(&platform, &format!("{}{EDGE}{by_name}", traefik("")));
    apply(&platform).ok();
    assert_eq!(follows(), "true");
    platform.assert_no_changes();
    apply(&shop).ok();
    set(&platform, &traefik(""));
    platform
        .run(&["plan"])
        .fails()
        .says("Set `externalNames: true`")
        .says(&shop.namespace);
    destroy(&shop).ok();
    apply(&platform).ok();
    assert_eq!(follows(), "false");
}

#[test]
fn it_does_not_stop_serving_an_ingress_or_another_projects_port_unasked() {
    let Some(cluster) = plane() else { return };
    let port = "ports: [{port: 9000}]";
    let platform = project(cluster, &traefik(&format!("ingresses: true, {port}")));
    apply(&platform).ok();
    assert!(flag(cluster, &platform, "kubernetesingress").is_some());
    cluster
        .kubectl(&[
            "create",
            "ingress",
            "theirs",
            "--rule=a.test/*=web:80",
            "-n",
            &platform.namespace,
        ])
        .ok();
    apply(&tenant(
        cluster,
        &platform,
        &route("raw", "type: tcp, port: 9000"),
    ))
    .ok();

    set(&platform, &traefik(port));
    platform
        .run(&["plan"])
        .fails()
        .says("Ingress")
        .says("Set `ingresses: true`");
    set(&platform, &traefik("ingresses: false"));
    platform
        .run(&["plan"])
        .fails()
        .says("on port 9000. Leave `ports`");
    set(&platform, &traefik(&format!("ingresses: false, {port}")));
    apply(&platform).ok();
    assert!(flag(cluster, &platform, "kubernetesingress").is_none());
}

#[test]
fn each_traefik_selects_its_own_routes_and_those_written_by_hand() {
    let Some(cluster) = plane() else { return };
    let dns = route(
        "dns",
        "type: udp, port: 5353, endpoints: ['udp://10.0.0.1:53']",
    );
    let instances = format!(
        "{}{EDGE}{dns}",
        traefik("ports: [{port: 5353, protocol: UDP}]")
    );
    let both = [(); 2].map(|()| project(cluster, &instances));
    both.iter().for_each(|it| drop(apply(it).ok()));
    cluster.apply_yaml(&both[0].expand("{apiVersion: traefik.io/v1alpha1, kind: IngressRouteUDP, metadata: {name: by-hand, namespace: $NS}, spec: {routes: []}}"));
    let selected = both.each_ref().map(|traefik| {
        let selector = flag(cluster, traefik, "kubernetescrd.labelSelector").unwrap();
        let get = [
            "get",
            "ingressrouteudps",
            "-n",
            &both[0].namespace,
            "-l",
            &selector,
            "-o",
            "jsonpath={..metadata.name}",
        ];
        cluster.kubectl(&get).ok().stdout
    });
    assert_eq!(selected, ["by-hand dns", "by-hand"]);
}

#[test]
fn it_sees_its_clients_wherever_every_address_still_answers() {
    let Some(cluster) = plane() else { return };
    let guarded = route("web", "fqdn: shop.test, allowFrom: [192.0.2.0/24]");
    let balancer = "external: true, replicas: 2, values: {service: {spec: {type: LoadBalancer}}}";
    for (args, kind) in [("external: true", "DaemonSet"), (balancer, "Deployment")] {
        let site = project(cluster, &format!("{}{EDGE}{guarded}", traefik(args)));
        site.run(&["render"])
            .ok()
            .says(&format!("kind: {kind}"))
            .says("externalTrafficPolicy: Local");
    }
    let site = project(
        cluster,
        &format!("{}{EDGE}{guarded}", traefik("external: true, replicas: 2")),
    );
    site.run(&["plan"])
        .fails()
        .says("does not see its clients' addresses");
}

#[test]
fn no_connection_fails_while_it_rolls_or_becomes_a_daemon_set() {
    // It needs only the CRDs and the image of the shared one.
    let Some(cluster) = edge().map(|(edge, _)| edge.cluster) else {
        return;
    };
    let with = |args: &str| {
        let values = "{deployment: {terminationGracePeriodSeconds: 10}}";
        traefik(&format!("external: true, values: {values}, {args}"))
    };
    let site = project(cluster, &with("replicas: 1"));
    site.apply();
    let service = cluster
        .get("v1", "Service", &site.namespace, "gateway")
        .unwrap();
    let port = service["spec"]["ports"][0]["nodePort"].as_u64().unwrap();
    let address = (cluster.node_ip(), u16::try_from(port).unwrap()).into();
    let connect = || TcpStream::connect_timeout(&address, Duration::from_secs(10));
    eventually("the first connection", || connect().is_ok());

    let release = |args: &str| {
        set(&site, &with(args));
        let mut apply = site.spawn(&["apply", "--yes"]);
        while !apply.has_exited() || cluster.list("v1", "Pod", &site.namespace).len() > 1 {
            assert!(connect().is_ok(), "{}", apply.output());
            sleep(Duration::from_millis(50));
        }
        apply.wait().ok()
    };
    release("replicas: 1, trustedProxies: [10.0.0.0/8]").says("updated Deployment");
    // Old pods that had no sleep would rely on this order.
    let steps = release("").stderr;
    let steps = ["created DaemonSet", "updated Service", "deleted Deployment"]
        .map(|it| steps.find(it).unwrap());
    assert!(steps.is_sorted());
    site.assert_no_changes();
    site.destroy();
}
