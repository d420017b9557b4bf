//! The guards of the designer's server, its edits and its plans.

use std::{fs::Permissions, os::unix::fs::PermissionsExt, path::Path};

use lodestate_testkit::{Signal, control_plane, eventually, skip, wait_for};
use serde_json::{Value, json};

use super::{CLUSTER, Headers, Ui};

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
        "project",
        "edit",
        "source",
        "schema",
        "plan",
        "apply",
        "stop",
        "outputs",
        "environment",
        "history",
        "revision",
        "snapshots",
        "operate",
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
fn nothing_is_done_to_an_environment_but_the_one_that_was_seen() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = crate::project(
        cluster,
        &format!("{CLUSTER}environments: {{dev: {{}}, prod: {{}}}}\ndefaultEnvironment: dev\n"),
    );
    let Some(ui) = Ui::start(&project) else {
        return;
    };
    let mut events = ui.events();
    let plan = events.plan(&ui);
    assert_eq!(plan["project"], format!("{}.dev", project.name));
    assert_eq!(ui.ask("environment", json!("prod"))["environment"], "prod");
    assert_eq!(ui.post("apply", json!({"plan": plan["id"]})).0, 409);
    let restart = json!({"environment": "dev", "kind": "restart", "instance": "web"});
    assert_eq!(ui.post("operate", restart).0, 409);
    assert_eq!(
        events.plan(&ui)["project"],
        format!("{}.prod", project.name)
    );
}
