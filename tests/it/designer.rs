//! `lodestate ui`: its guards over plain HTTP, and its page in a real browser.

use std::{
    fs::Permissions,
    io::{Read, Write},
    net::TcpStream,
    os::unix::fs::PermissionsExt,
    path::Path,
    process::Command,
    time::Duration,
};

use lodestate_testkit::{
    BUSYBOX, Project, Running, Signal, control_plane, eventually, node, program, run, skip,
    wait_for,
};
use serde_json::{Value, json};
use tungstenite::{HandshakeError, WebSocket, client::IntoClientRequest, http::HeaderName};

const CLUSTER: &str = "
name: $NAME
namespace: $NS
defaults: {k8sCluster: cluster}
instances:
  cluster: {type: k8s.existing-cluster.v1}
";

type Headers<'a> = [(&'a str, &'a str)];

struct Ui {
    process: Running,
    url: String,
    host: String,
    token: String,
}

impl Ui {
    fn start(project: &Project) -> Option<Self> {
        let mut process = project.spawn(&["ui", "--no-open", "--port", "0"]);
        eventually("the designer's address", || {
            process.has_exited() || process.output().contains("Ctrl-C")
        });
        let output = process.output();
        if output.contains("built without the designer") {
            return skip("the binary was built without the web app");
        }
        let url = output.says("http://127.0.0.1:").stdout.trim().to_owned();
        let (host, token) = url["http://".len()..].split_once("/#token=").unwrap();
        Some(Self {
            process,
            host: host.to_owned(),
            token: token.to_owned(),
            url,
        })
    }

    fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(&self.host).unwrap();
        stream
            .set_read_timeout(Some(Duration::from_secs(180)))
            .unwrap();
        stream
    }

    /// Sends a request with no `Host` or `Origin` but those in `headers`, which a client
    /// library would not.
    fn send(&self, line: &str, headers: &Headers<'_>, body: &str) -> Reply {
        let headers: String = headers
            .iter()
            .map(|(name, value)| format!("{name}: {value}\r\n"))
            .collect();
        let framing = format!("Connection: close\r\nContent-Length: {}\r\n", body.len());
        let mut stream = self.connect();
        stream
            .write_all(format!("{line} HTTP/1.1\r\n{headers}{framing}\r\n{body}").as_bytes())
            .unwrap();
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Reply {
            status: head[9..12].parse().unwrap(),
            head: head.to_owned(),
            body: body.to_owned(),
        }
    }

    fn status(&self, line: &str, headers: &Headers<'_>) -> u16 {
        self.send(line, headers, "").status
    }

    /// Opens a WebSocket, or returns the status of the refusal. `headers` replace the client's own.
    fn socket(&self, path: &str, headers: &Headers<'_>) -> Result<WebSocket<TcpStream>, u16> {
        let mut request = format!("ws://{}/api/{path}", self.host)
            .into_client_request()
            .unwrap();
        for (name, value) in headers {
            request
                .headers_mut()
                .insert(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        }
        match tungstenite::client(request, self.connect()) {
            Ok((socket, _)) => Ok(socket),
            Err(HandshakeError::Failure(tungstenite::Error::Http(reply))) => {
                Err(reply.status().as_u16())
            }
            Err(error) => panic!("{path}: {error}"),
        }
    }

    fn post(&self, path: &str, body: Value) -> (u16, Value) {
        let bearer = format!("Bearer {}", self.token);
        let headers = [
            ("Host", &*self.host),
            ("Authorization", &bearer),
            ("Content-Type", "application/json"),
        ];
        let reply = self.send(&format!("POST /api/{path}"), &headers, &body.to_string());
        (
            reply.status,
            serde_json::from_str(&reply.body).unwrap_or_default(),
        )
    }

    #[track_caller]
    fn ask(&self, path: &str, body: Value) -> Value {
        let (status, reply) = self.post(path, body);
        assert_eq!(status, 200, "{path}: {reply}");
        reply
    }

    fn events(&self) -> Events {
        let socket = self
            .socket(&format!("events?token={}", self.token), &[])
            .unwrap();
        Events {
            socket,
            state: json!({}),
            received: String::new(),
        }
    }
}

struct Reply {
    status: u16,
    head: String,
    body: String,
}

/// The state that a page would hold, made of the messages so far.
struct Events {
    socket: WebSocket<TcpStream>,
    state: Value,
    received: String,
}

impl Events {
    fn until(&mut self, done: impl Fn(&Value) -> bool) -> Value {
        while !done(&self.state) {
            assert_ne!(
                self.state["run"]["phase"], "failed",
                "{}",
                self.state["run"]
            );
            let message: Value =
                serde_json::from_slice(&self.socket.read().unwrap().into_data()).unwrap();
            self.received += &message.to_string();
            self.state
                .as_object_mut()
                .unwrap()
                .extend(message.as_object().unwrap().clone());
        }
        self.state.clone()
    }

    fn plan(&mut self, ui: &Ui) -> Value {
        let last = self.state["plan"]["id"].as_u64();
        ui.ask("plan", json!({"destroy": false}));
        self.until(|state| {
            state["plan"]["id"].as_u64() > last && state["run"]["phase"] == "planned"
        })["plan"]
            .take()
    }
}

#[test]
fn only_its_own_page_with_this_runs_token_is_served() {
    let project = crate::offline(CLUSTER);
    let (Some(mut ui), Some(other)) = (Ui::start(&project), Ui::start(&project)) else {
        return;
    };
    let address = ui.host.clone();
    let own_origin = format!("http://{address}");
    let bearer = format!("Bearer {}", ui.token);
    let host = ("Host", &*address);
    let origin = ("Origin", &*own_origin);
    let token = ("Authorization", &*bearer);
    assert_eq!(ui.status("POST /api/project", &[host, origin, token]), 200);
    assert_eq!(ui.socket("events", &[host, origin, token]).err(), None);

    for path in [
        "project", "edit", "source", "schema", "plan", "apply", "stop", "outputs",
    ] {
        assert_eq!(
            ui.status(&format!("POST /api/{path}"), &[host, origin]),
            403,
            "{path}"
        );
    }
    for path in ["events", "logs", "terminal"] {
        assert_eq!(
            ui.socket(&format!("{path}?token="), &[host, origin]).err(),
            Some(403),
            "{path}"
        );
    }
    let refused: [&Headers<'_>; 5] = [
        &[
            host,
            origin,
            ("Authorization", &format!("Bearer {}", other.token)),
        ],
        &[host, origin, ("Authorization", &bearer[..bearer.len() - 1])],
        &[
            ("Host", &address.replace("127.0.0.1", "rebound.test")),
            token,
        ],
        &[host, ("Origin", &format!("http://{}", other.host)), token],
        &[host, ("Origin", "null"), token],
    ];
    for headers in refused {
        assert_eq!(ui.status("POST /api/project", headers), 403, "{headers:?}");
        assert_eq!(ui.socket("events", headers).err(), Some(403), "{headers:?}");
    }
    assert_eq!(ui.status("GET /", &[("Host", "rebound.test")]), 403);
    assert_eq!(ui.status("GET /lodestate.yaml", &[host]), 404);
    assert!(
        ui.send("GET /", &[host], "")
            .head
            .contains("content-security-policy: default-src 'self';")
    );

    let port = ui.host.rsplit(':').next().unwrap();
    project
        .run(&["ui", "--no-open", "--port", port])
        .fails()
        .says("choose another with --port");
    ui.process.signal(Signal::INT);
    ui.process.wait().ok();
}

#[test]
fn each_file_of_the_page_has_its_media_type() {
    let project = crate::offline(CLUSTER);
    let Some(ui) = Ui::start(&project) else {
        return;
    };
    let get = |path: &str, media_type: &str| {
        let reply = ui.send(&format!("GET {path}"), &[("Host", &ui.host)], "");
        assert!(
            reply
                .head
                .contains(&format!("content-type: {media_type}\r\n")),
            "{path}: {}",
            reply.head
        );
        reply.body
    };
    let link = |text: &str, extension: &str| {
        text.split(['"', '(', ')'])
            .find(|word| word.ends_with(extension))
            .unwrap()
            .to_owned()
    };
    let page = get("/", "text/html; charset=utf-8");
    get(&link(&page, ".js"), "text/javascript; charset=utf-8");
    let styles = get(&link(&page, ".css"), "text/css; charset=utf-8");
    get(&link(&styles, ".woff2"), "font/woff2");
    get("/licenses.txt", "text/plain; charset=utf-8");
}

#[test]
fn a_change_made_in_an_editor_shows_up_and_is_never_overwritten() {
    let project = crate::offline(CLUSTER);
    let Some(ui) = Ui::start(&project) else {
        return;
    };
    let mut events = ui.events();
    let seen = events.until(|state| state["project"].is_object())["project"]["revision"].take();
    let add = |revision| json!({"revision": revision, "op": "add", "name": "team", "type": "k8s.namespace.v1"});

    let theirs = project.expand(CLUSTER) + "  # Mine.\n  mine: {type: k8s.namespace.v1}\n";
    project.set_yaml(&theirs);
    assert_eq!(ui.post("edit", add(seen)).0, 409);
    assert_eq!(project.read("lodestate.yaml"), theirs);

    let latest = events.until(|state| state["project"]["instances"][1]["name"] == "mine");
    ui.ask("edit", add(latest["project"]["revision"].clone()));
    assert_eq!(
        project.read("lodestate.yaml"),
        theirs + "  team:\n    type: k8s.namespace.v1\n"
    );

    project.set_yaml("name: [broken\n");
    let broken = events.until(|state| state["project"]["diagnostics"][0]["location"].is_object());
    assert_ne!(
        ui.post("edit", add(broken["project"]["revision"].clone()))
            .0,
        200
    );
    assert_eq!(project.read("lodestate.yaml"), "name: [broken\n");
}

#[test]
fn only_the_confirmed_plan_is_applied_and_no_reply_holds_a_secret() {
    let Some(cluster) = control_plane() else {
        return;
    };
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
    let Some(ui) = Ui::start(&project) else {
        return;
    };
    let mut events = ui.events();
    let secret = || cluster.get("v1", "Secret", &project.namespace, "keys");

    let outdated = events.plan(&ui)["id"].take();
    project.edit("c: written", "d: written");
    assert_eq!(ui.post("apply", json!({"plan": outdated})).0, 409);
    let confirmed = events.plan(&ui)["id"].take();
    assert_eq!(ui.post("apply", json!({"plan": outdated})).0, 409);
    assert!(secret().is_none());
    ui.ask("apply", json!({"plan": confirmed}));
    events.until(|state| {
        state["run"]["phase"] == "succeeded" && state["status"]["instances"][0].is_object()
    });
    assert_eq!(ui.post("apply", json!({"plan": confirmed})).0, 409);
    project.assert_no_changes();

    let stored = wait_for("the Secret", secret)["data"].take();
    let replies = [
        ui.ask("outputs", json!("cluster")),
        ui.ask("outputs", json!("keys")),
        ui.ask("source", json!({"path": []})),
        ui.ask(
            "source",
            json!({"instance": "keys", "path": ["args", "stringData", "d"]}),
        ),
    ];
    assert!(replies[1]["secret"].is_object(), "{}", replies[1]);
    let sent = events.received + &json!(replies).to_string();
    for encoded in ["a", "b", "d"].map(|key| stored[key].as_str().unwrap()) {
        let plain = base64::Engine::decode(&base64::prelude::BASE64_STANDARD, encoded).unwrap();
        assert!(
            !sent.contains(encoded) && !sent.contains(str::from_utf8(&plain).unwrap()),
            "{encoded}"
        );
    }
    let kubeconfig = std::fs::read_to_string(cluster.kubeconfig()).unwrap();
    let mut credentials = kubeconfig
        .split([' ', '\n', '"'])
        .filter(|word| word.len() >= 32 && !word.contains("://"));
    assert!(credentials.all(|word| !sent.contains(word)));
}

#[test]
fn a_confirmed_plan_is_refused_once_a_hand_edit_would_take_it_further() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let text = "  text: {type: k8s.config-map.v1, args: {data: {a: old, b: same}}}\n";
    let project = crate::project(cluster, &format!("{CLUSTER}\n{text}"));
    project.apply();
    let Some(ui) = Ui::start(&project) else {
        return;
    };
    let mut events = ui.events();
    let data = || {
        cluster
            .get("v1", "ConfigMap", &project.namespace, "text")
            .unwrap()["data"]
            .take()
    };

    // First with a plan that has no changes, and then with one that has.
    for (wanted, by_hand) in [("a: old", "once"), ("a: new", "twice")] {
        project.edit("a: old", wanted);
        events.state["run"] = Value::Null;
        let confirmed = events.plan(&ui)["id"].take();
        cluster.patch(
            "v1",
            "ConfigMap",
            &project.namespace,
            "text",
            &json!({"data": {"b": by_hand}}),
        );
        ui.ask("apply", json!({"plan": confirmed}));
        let error = events.until(|state| state["run"]["phase"] == "failed")["run"]["error"].take();
        assert!(error.as_str().unwrap().contains("Plan again"), "{error}");
        assert_eq!(data(), json!({"a": "old", "b": by_hand}));
    }
}

#[test]
fn the_browser_gets_a_private_file_and_no_token() {
    let project = crate::offline(CLUSTER);
    let opener = project.write(
        "bin/xdg-open",
        "#!/bin/sh\necho \"$@\" >arguments.new; mv arguments.new arguments\n",
    );
    std::fs::set_permissions(&opener, Permissions::from_mode(0o755)).unwrap();
    project.set_env(
        "PATH",
        format!("{}/bin:/usr/bin:/bin", project.dir().display()),
    );
    let mut process = project.spawn(&["ui"]);
    let arguments = project.dir().join("arguments");
    eventually("the browser", || process.has_exited() || arguments.exists());
    if process.output().contains("built without the designer") {
        return skip("the binary was built without the web app").unwrap_or(());
    }
    let page = project.read("arguments");
    let page = Path::new(page.trim());
    let url = process.wait_until_says("Ctrl-C").stdout;
    assert!(std::fs::read_to_string(page).unwrap().contains(url.trim()));
    assert_eq!(page.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    process.signal(Signal::INT);
    process.wait().ok();
    assert!(!page.exists());
}

#[test]
fn logs_and_a_terminal_hide_a_secret_that_is_made_while_they_are_open() {
    let Some(cluster) = node() else { return };
    let workload = |name: &str, line: &str| {
        format!(
            "  {name}: {{type: k8s.apps.workload.v1, args: {{spec: {{template: {{spec: {{terminationGracePeriodSeconds: 0}}}}}},
     container: {{image: '{BUSYBOX}', command: [sh, -c, 'echo {line}; exec sleep 999']}}}}}}\n"
        )
    };
    let shell = workload("shell", "idle");
    let project = crate::project(
        cluster,
        &[CLUSTER, &shell, &workload("web", "started")].concat(),
    );
    project.apply();
    let Some(ui) = Ui::start(&project) else {
        return;
    };
    let open = |path: &str| {
        ui.socket(&format!("{path}&token={}", ui.token), &[])
            .unwrap()
    };
    let read_until = |socket: &mut WebSocket<TcpStream>, end: &str| {
        let mut text = String::new();
        while !text.contains(end) {
            text += &String::from_utf8_lossy(&socket.read().unwrap().into_data());
        }
        text
    };
    let mut logs = open("logs?instance=web");
    let mut terminal = open("terminal?instance=shell");
    read_until(&mut logs, "started");
    read_until(&mut terminal, "#");

    let web = workload("web", "is ${{ secrets.new }} end");
    project.set_yaml(
        &[
            CLUSTER,
            &shell,
            &web,
            "secrets: {new: {generate: password}}",
        ]
        .concat(),
    );
    project.apply();
    assert!(read_until(&mut logs, " end").contains("is (secret) end"));
    let secret = project.run(&["secret", "get", "new"]).ok().stdout;
    let typed = format!("echo {} $((6 * 7))-end\n", secret.trim());
    terminal.send(typed.into_bytes().into()).unwrap();
    let shown = read_until(&mut terminal, "42-end");
    assert!(shown.contains("(secret) 42-end"), "{shown}");
}

/// Runs one of the scripts in `crates/designer/web/e2e` against the project's designer.
fn browse(project: &Project, script: &str) -> Option<()> {
    let web = Path::new(env!("CARGO_MANIFEST_DIR")).join("crates/designer/web");
    let node = program("node")?;
    let chromium = program("chromium")?;
    if !web.join("node_modules/playwright-core").exists() {
        return skip("`npm ci` has not been run in crates/designer/web");
    }
    let ui = Ui::start(project)?;
    let mut command = Command::new(node);
    command
        .arg(web.join("e2e").join(script))
        .current_dir(project.dir());
    command
        .env("DESIGNER", &ui.url)
        .env("CHROMIUM", chromium)
        .env("IMAGE", BUSYBOX);
    run(command.env("TMPDIR", project.root().join("tmp"))).ok();
    Some(())
}

#[test]
fn a_project_is_built_by_mouse_and_turns_healthy() {
    let Some(cluster) = node() else { return };
    let project = crate::project(
        cluster,
        "# Our first project.\nname: $NAME\nnamespace: $NS\n",
    );
    let Some(()) = browse(&project, "deploy.js") else {
        return;
    };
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
    let deployment = cluster
        .get("apps/v1", "Deployment", &project.namespace, "web")
        .unwrap();
    assert_eq!(deployment["status"]["readyReplicas"], 1);
    project.assert_no_changes();
}

#[test]
fn the_page_edits_follows_the_file_and_shows_markup_as_text() {
    let project = crate::offline(CLUSTER);
    let Some(()) = browse(&project, "edit.js") else {
        return;
    };
    project.run(&["validate"]).ok();
}
