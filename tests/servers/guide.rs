//! The guide's project, with only its addresses and sources changed.

use std::net::{Ipv4Addr, TcpStream};
use std::process::Command;

use lodestate_testkit::{
    BUSYBOX, TRAEFIK, eventually, free_port, image_archive, offline_args, program, run, spawn,
    third_party, tool,
};
use serde_json::json;

use crate::scene::Scene;

const GUIDE: &str = include_str!("../../docs/guides/servers.md");
const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/charts/traefik");
const GATEWAYS: &str = "raw.githubusercontent.com/kubernetes-sigs/gateway-api/v1.5.1/config/crd/experimental/gateway.networking.k8s.io_gateways.yaml";

#[test]
fn rented_servers_serve_https_after_one_apply_and_pull_from_a_mirror() {
    let (Some(registry), Some(_)) = (program("docker-registry"), third_party(GATEWAYS)) else {
        return;
    };
    let Some(scene) = Scene::new(2) else { return };
    let [one, two] = &scene.servers[..] else {
        unreachable!()
    };
    let project = &scene.project;
    let dir = project.dir();
    let [a, b, c, _] = one.address.octets();
    let mirror = format!("{}:{}", Ipv4Addr::new(a, b, c, 1), free_port());

    let web = json!({"Cmd": ["sh", "-c", "echo welcome >/tmp/index.html; trap exit TERM; httpd -f -h /tmp & wait"]});
    image_archive(
        &dir.join("web.tar"),
        "docker.io/library/nginx:1.27",
        web,
        &[],
    );
    let traefik = json!({"Entrypoint": ["/bin/traefik"]});
    image_archive(
        &dir.join("traefik.tar"),
        TRAEFIK,
        traefik,
        &[tool("traefik")],
    );
    let mut args = offline_args();
    args["images"]["archives"]
        .as_array_mut()
        .unwrap()
        .push("*.tar".into());
    args["images"]["mirrors"] = json!({"docker.io": format!("http://{mirror}")});
    let args = args.as_object().unwrap().iter();
    let args = String::from_iter(args.map(|(name, value)| format!("      {name}: {value}\n")));

    let (_, yaml) = GUIDE.split_once("```yaml\n").unwrap();
    project.set_yaml(yaml.split_once("```").unwrap().0);
    project.edit("203.0.113.11", &one.address.to_string());
    project.edit("203.0.113.12", &two.address.to_string());
    let login = format!(
        "user: root, configFile: ssh_config, identityFile: {}",
        scene.servers.key().display()
    );
    project.edit("user: root", &login);
    project.edit("      quirks:", &(args + "      quirks:"));
    project.edit(
        "external: true",
        &format!("external: true, chart: {{path: {CHART}}}"),
    );
    scene.plan().ok().says("create HTTPRoute web/web");
    scene.apply().says("https://www.shop.test\n");

    project.write(
        "ca.pem",
        &scene.run(&["output", "ca.caCertificate"]).ok().stdout,
    );
    for server in [one, two] {
        let resolve = format!("www.shop.test:443:{}", server.address);
        let mut curl = Command::new("curl");
        curl.args([
            "-q",
            "--noproxy",
            "*",
            "--cacert",
            "ca.pem",
            "--resolve",
            &resolve,
            "https://www.shop.test",
        ]);
        eventually("the site", || {
            run(curl.current_dir(&dir)).stdout == "welcome\n"
        });
    }

    let settings = json!({"version": "0.1", "storage": {"filesystem": {"rootdirectory": "blobs"}}, "http": {"addr": mirror}});
    project.write("registry.yaml", &settings.to_string());
    let _registry = spawn(
        Command::new(registry)
            .args(["serve", "registry.yaml"])
            .current_dir(&dir),
    );
    eventually("the registry", || TcpStream::connect(&mirror).is_ok());
    one.read(&format!(
        "ctr --namespace k8s.io images push --plain-http {mirror}/library/busybox:pulled {BUSYBOX}"
    ));
    project.edit(r#""nginx:1.27""#, "busybox:pulled, command: [httpd, -f]");
    scene.apply();
}
