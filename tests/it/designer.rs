//! `lodestate ui`: its guards over plain HTTP, and its page in a real browser.

use std::{
    io::{Read, Write},
    net::TcpStream,
    path::Path,
    process::Command,
};

use lodestate_testkit::{
    BUSYBOX, Project, Running, Signal, control_plane, eventually, node, program, run, skip, wait_for,
};
use serde_json::{Value, json};

const CLUSTER: &str = "
name: $NAME
namespace: $NS
defaults: {k8sCluster: cluster}
instances:
  cluster: {type: k8s.existing-cluster.v1}
";

const SOCKET: &str = "Connection: Upgrade\r\nUpgrade: websocket\r\n\
                      Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n";

struct Ui {
    process: Running,
    url: String,
    host: String,
    token: String,
}

impl Ui {
    fn start(project: &Project) -> Option<Self> {
        let mut process = project.spawn(&["ui", "--no-open", "--port", "0"]);
        eventually("the designer's address", || process.has_exited() || process.output().contains("Ctrl-C"));
        let output = process.output();
        if output.contains("built without the designer") {
            return skip("the binary was built without the web app");
        }
        let url = output.says("http://127.0.0.1:").stdout.trim().to_owned();
        let (host, token) = url["http://".len()..].split_once("/#token=").unwrap();
        Some(Self { process, host: host.to_owned(), token: token.to_owned(), url })
    }

    /// Sends a request with exactly these headers, and reads the reply up to its body.
    fn send(&self, line: &str, headers: &str, body: &str) -> (String, TcpStream) {
        let mut stream = TcpStream::connect(&self.host).unwrap();
        stream.set_read_timeout(Some(std::time::Duration::from_secs(180))).unwrap();
        let length = body.len();
        write!(stream, "{line} HTTP/1.1\r\n{headers}Content-Length: {length}\r\n\r\n{body}").unwrap();
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") {
            head.extend(read::<1>(&mut stream));
        }
        (String::from_utf8(head).unwrap(), stream)
    }

    fn status(&self, line: &str, headers: &str) -> u16 {
        self.send(line, headers, "").0[9..12].parse().unwrap()
    }

    fn post(&self, path: &str, body: Value) -> (u16, Value) {
        let Self { host, token, .. } = self;
        let headers = format!(
            "Host: {host}\r\nAuthorization: Bearer {token}\r\nContent-Type: application/json\r\nConnection: close\r\n"
        );
        let (head, stream) = self.send(&format!("POST /api/{path}"), &headers, &body.to_string());
        (head[9..12].parse().unwrap(), serde_json::from_reader(stream).unwrap_or_default())
    }

    #[track_caller]
    fn ask(&self, path: &str, body: Value) -> Value {
        let (status, reply) = self.post(path, body);
        assert_eq!(status, 200, "{path}: {reply}");
        reply
    }

    fn events(&self) -> Events {
        let line = format!("GET /api/events?token={}", self.token);
        let (head, stream) = self.send(&line, &format!("Host: {}\r\n{SOCKET}", self.host), "");
        assert!(head.contains(" 101 "), "{head}");
        Events { stream, state: json!({}), heard: String::new() }
    }
}

fn read<const COUNT: usize>(stream: &mut TcpStream) -> [u8; COUNT] {
    let mut bytes = [0; COUNT];
    stream.read_exact(&mut bytes).unwrap();
    bytes
}

/// What a page would know.
struct Events {
    stream: TcpStream,
    state: Value,
    heard: String,
}

impl Events {
    fn until(&mut self, done: impl Fn(&Value) -> bool) -> Value {
        while !done(&self.state) {
            assert_ne!(self.state["run"]["phase"], "failed", "{}", self.state["run"]);
            let length = match read::<2>(&mut self.stream)[1] {
                126 => u16::from_be_bytes(read(&mut self.stream)).into(),
                127 => u64::from_be_bytes(read(&mut self.stream)),
                short => short.into(),
            };
            let message: Value = serde_json::from_reader((&self.stream).take(length)).unwrap();
            self.heard += &message.to_string();
            self.state.as_object_mut().unwrap().extend(message.as_object().unwrap().clone());
        }
        self.state.clone()
    }

    fn plan(&mut self, ui: &Ui) -> Value {
        let last = self.state["plan"]["id"].as_u64();
        ui.ask("plan", json!({"destroy": false}));
        self.until(|state| state["plan"]["id"].as_u64() > last && state["run"]["phase"] == "planned")["plan"]
            .take()
    }
}

#[test]
fn only_its_own_page_with_this_runs_token_is_served() {
    let project = crate::offline(CLUSTER);
    let (Some(mut ui), Some(other)) = (Ui::start(&project), Ui::start(&project)) else { return };
    let (host, token) = (format!("Host: {}\r\n", ui.host), format!("Authorization: Bearer {}\r\n", ui.token));
    let own = format!("{host}Origin: http://{}\r\n", ui.host);
    assert_eq!(ui.status("POST /api/project", &format!("{own}{token}")), 200);

    for path in ["project", "edit", "source", "schema", "plan", "apply", "stop", "outputs"] {
        assert_eq!(ui.status(&format!("POST /api/{path}"), &own), 403, "{path}");
    }
    for path in ["events", "logs", "terminal"] {
        assert_eq!(ui.status(&format!("GET /api/{path}?token="), &format!("{own}{SOCKET}")), 403, "{path}");
    }
    let refused = [
        format!("{own}Authorization: Bearer {}\r\n", other.token),
        format!("{own}Authorization: Bearer {}\r\n", &ui.token[..63]),
        format!("Host: {}\r\n{token}", ui.host.replace("127.0.0.1", "rebound.test")),
        format!("{host}Origin: http://{}\r\n{token}", other.host),
        format!("{host}Origin: null\r\n{token}"),
    ];
    for headers in refused {
        assert_eq!(ui.status("POST /api/project", &headers), 403, "{headers}");
        assert_eq!(ui.status("GET /api/events", &format!("{headers}{SOCKET}")), 403, "{headers}");
    }
    assert_eq!(ui.status("GET /", "Host: rebound.test\r\n"), 403);
    assert_eq!(ui.status("GET /lodestate.yaml", &host), 404);
    assert!(ui.send("GET /", &host, "").0.contains("content-security-policy: default-src 'self';"));

    let port = ui.host.rsplit(':').next().unwrap();
    project.run(&["ui", "--no-open", "--port", port]).fails().says("choose another with --port");
    ui.process.signal(Signal::INT);
    ui.process.wait().ok();
}

#[test]
fn a_change_made_in_an_editor_shows_up_and_is_never_overwritten() {
    let project = crate::offline(CLUSTER);
    let Some(ui) = Ui::start(&project) else { return };
    let mut events = ui.events();
    let seen = events.until(|state| state["project"].is_object())["project"]["revision"].take();
    let add =
        |revision| json!({"revision": revision, "op": "add", "name": "team", "type": "k8s.namespace.v1"});

    let theirs = project.expand(CLUSTER) + "  # Mine.\n  mine: {type: k8s.namespace.v1}\n";
    project.set_yaml(&theirs);
    assert_eq!(ui.post("edit", add(seen)).0, 409);
    assert_eq!(project.read("lodestate.yaml"), theirs);

    let latest = events.until(|state| state["project"]["instances"][1]["name"] == "mine");
    ui.ask("edit", add(latest["project"]["revision"].clone()));
    assert_eq!(project.read("lodestate.yaml"), theirs + "  team:\n    type: k8s.namespace.v1\n");

    project.set_yaml("name: [broken\n");
    let broken = events.until(|state| state["project"]["diagnostics"][0]["location"].is_object());
    assert_ne!(ui.post("edit", add(broken["project"]["revision"].clone())).0, 200);
    assert_eq!(project.read("lodestate.yaml"), "name: [broken\n");
}

#[test]
fn only_the_confirmed_plan_is_applied_and_no_reply_holds_a_secret() {
    let Some(cluster) = control_plane() else { return };
    let yaml = format!(
        r#"{CLUSTER}
  keys:
    type: k8s.secret.v1
    args:
      stringData: {{a: "${{{{ secrets.made }}}}", b: "${{{{ secrets.given }}}}", c: written-in-the-file}}
secrets: {{made: {{generate: password}}, given: {{env: GIVEN}}}}
"#
    );
    let project = crate::project(cluster, &yaml);
    project.set_env("GIVEN", "from-the-environment");
    let Some(ui) = Ui::start(&project) else { return };
    let mut events = ui.events();
    let secret = || cluster.get("v1", "Secret", &project.namespace, "keys");

    let outdated = events.plan(&ui)["id"].take();
    project.edit("c: written", "d: written");
    assert_eq!(ui.post("apply", json!({"plan": outdated})).0, 409);
    let confirmed = events.plan(&ui)["id"].take();
    assert_eq!(ui.post("apply", json!({"plan": outdated})).0, 409);
    assert!(secret().is_none());
    ui.ask("apply", json!({"plan": confirmed}));
    events.until(|state| state["run"]["phase"] == "succeeded" && state["status"]["instances"][0].is_object());
    assert_eq!(ui.post("apply", json!({"plan": confirmed})).0, 409);
    project.assert_no_changes();

    let stored = wait_for("the Secret", secret)["data"].take();
    let replies = [
        ui.ask("outputs", json!("cluster")),
        ui.ask("outputs", json!("keys")),
        ui.ask("source", json!({"path": []})),
        ui.ask("source", json!({"instance": "keys", "path": ["args", "stringData", "d"]})),
    ];
    assert!(replies[1]["secret"].is_object(), "{}", replies[1]);
    let sent = events.heard + &json!(replies).to_string();
    for encoded in ["a", "b", "d"].map(|key| stored[key].as_str().unwrap()) {
        let plain = base64::Engine::decode(&base64::prelude::BASE64_STANDARD, encoded).unwrap();
        assert!(!sent.contains(encoded) && !sent.contains(str::from_utf8(&plain).unwrap()), "{encoded}");
    }
    let kubeconfig = std::fs::read_to_string(cluster.kubeconfig()).unwrap();
    let mut credentials =
        kubeconfig.split([' ', '\n', '"']).filter(|word| word.len() >= 32 && !word.contains("://"));
    assert!(credentials.all(|word| !sent.contains(word)));
}

/// Runs one of the scripts in `crates/designer/web/e2e` against the project's designer.
fn browse(project: &Project, script: &str) -> Option<()> {
    let web = Path::new(env!("CARGO_MANIFEST_DIR")).join("crates/designer/web");
    let (node, chromium) = (program("node")?, program("chromium")?);
    if !web.join("node_modules/playwright-core").exists() {
        return skip("`npm ci` has not been run in crates/designer/web");
    }
    let ui = Ui::start(project)?;
    let mut command = Command::new(node);
    command.arg(web.join("e2e").join(script)).current_dir(project.dir());
    command.env("DESIGNER", &ui.url).env("CHROMIUM", chromium).env("IMAGE", BUSYBOX);
    run(command.env("TMPDIR", project.root().join("tmp"))).ok();
    Some(())
}

#[test]
fn a_project_is_built_by_mouse_and_turns_healthy() {
    let Some(cluster) = node() else { return };
    let project = crate::project(cluster, "# Our first project.\nname: $NAME\nnamespace: $NS\n");
    let Some(()) = browse(&project, "deploy.js") else { return };
    let written = format!(
        "# Our first project.
name: $NAME
namespace: $NS
instances:
  cluster:
    type: k8s.existing-cluster.v1
  web:
    type: k8s.apps.workload.v1
    inputs:
      k8sCluster: cluster
    args:
      container:
        image: {BUSYBOX}
        port: 8080
        command: [sh, -c, echo serving $TOKEN; exec httpd -f -p 8080]
        environment:
          TOKEN: ${{{{ secrets.token }}}}
secrets:
  token: {{generate: password}} # for web
"
    );
    assert_eq!(project.read("lodestate.yaml"), project.expand(&written));
    let deployment = cluster.get("apps/v1", "Deployment", &project.namespace, "web").unwrap();
    assert_eq!(deployment["status"]["readyReplicas"], 1);
    project.assert_no_changes();
}

#[test]
fn the_page_edits_follows_the_file_and_shows_markup_as_text() {
    let project = crate::offline(CLUSTER);
    let Some(()) = browse(&project, "edit.js") else { return };
    project.run(&["validate"]).ok();
}
