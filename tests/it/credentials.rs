//! Credentials are taken and renewed as kubectl takes and renews them.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    process::Command,
    sync::{Arc, Mutex},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_testkit::{control_plane, program, run};
use serde_json::{Value, json};

use crate::connections::{connect, simple};

const PLUGIN_API: &str = "client.authentication.k8s.io/v1";

#[test]
fn an_exec_plugin_runs_again_when_its_token_is_refused() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = simple(cluster);
    let answer = |token: &str| {
        json!({"apiVersion": PLUGIN_API, "kind": "ExecCredential", "status": {"token": token}})
            .to_string()
    };
    project.write("1", &answer("revoked"));
    project.write("2", &answer(&cluster.access().token));
    let script = r#"cd "$0"; echo "$KUBERNETES_EXEC_INFO" >>runs; cat "$(wc -l <runs)""#;
    let mut exec = json!({"apiVersion": PLUGIN_API, "command": "sh", "args": ["-c", script, project.dir()], "provideClusterInfo": true});
    connect(
        &project,
        cluster.access(),
        json!({}),
        Some(json!({"exec": exec})),
    );
    project.apply();
    let runs = project.read("runs");
    let asked: Value = serde_json::from_str(runs.lines().nth(1).unwrap()).unwrap();
    assert_eq!(asked["spec"]["interactive"], false);
    assert_eq!(asked["spec"]["cluster"]["server"], *cluster.access().server);

    exec["command"] = "no-such-plugin".into();
    exec["installHint"] = "Get it from the wiki".into();
    connect(
        &project,
        cluster.access(),
        json!({}),
        Some(json!({"exec": exec})),
    );
    project.run(&["plan"]).fails().says("Get it from the wiki");
}

#[test]
fn a_token_file_wins_and_a_client_certificate_may_be_of_version_1() {
    let Some((cluster, openssl)) = control_plane().zip(program("openssl")) else {
        return;
    };
    let project = simple(cluster);
    project.write("kube/token", &format!("{}\n", cluster.access().token));
    for line in [
        "req -newkey rsa:2048 -nodes -keyout key -subj /CN=me -out request",
        "x509 -req -in request -signkey key -out certificate",
    ] {
        run(Command::new(&openssl)
            .args(line.split(' '))
            .current_dir(project.dir().join("kube")))
        .ok();
    }
    let user = json!({"token": "outdated", "tokenFile": "token", "client-certificate": "certificate", "client-key": "key"});
    connect(&project, cluster.access(), json!({}), Some(user));
    project.apply();

    // The first of the certificates that the server shows is its own.
    let server = cluster.access().server.trim_start_matches("https://");
    let shown = run(Command::new(&openssl).args(["s_client", "-connect", server])).stdout;
    let own =
        &shown[shown.find("-----BEGIN").unwrap()..shown.find("END CERTIFICATE-----").unwrap() + 20];
    connect(
        &project,
        cluster.access(),
        json!({"certificate-authority-data": STANDARD.encode(own)}),
        None,
    );
    project.assert_no_changes();
}

/// Starts an OIDC provider that gives `id_token` for the refresh token `first`, once. Gives its URL and the forms that it got.
fn provider(id_token: String) -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let forms = Arc::new(Mutex::new(Vec::new()));
    let (endpoint, seen) = (format!("{url}/token"), forms.clone());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            let head = Vec::from_iter(
                reader
                    .by_ref()
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|it| !it.is_empty()),
            );
            let length = head
                .iter()
                .find_map(|it| it.strip_prefix("content-length: ")?.parse().ok());
            let mut form = String::new();
            reader
                .take(length.unwrap_or(0))
                .read_to_string(&mut form)
                .unwrap();
            let mut seen = seen.lock().unwrap();
            let (status, answer) = match form.as_str() {
                "" => (200, json!({"token_endpoint": endpoint})),
                form if form.contains("refresh_token=first") && seen.is_empty() => (
                    200,
                    json!({"id_token": id_token, "refresh_token": "second"}),
                ),
                _ => (400, json!({"error": "invalid_grant"})),
            };
            seen.extend(Some(form).filter(|it| !it.is_empty()));
            write!(
                stream,
                "HTTP/1.1 {status} -\r\nConnection: close\r\n\r\n{answer}"
            )
            .unwrap();
        }
    });
    (url, forms)
}

#[test]
fn a_rotated_refresh_token_is_spent_once_and_saved_for_kubectl() {
    let Some(cluster) = control_plane() else {
        return;
    };
    let project = simple(cluster);
    // An account's token is a JWT, as an id token is.
    let account = cluster.account(
        "",
        &json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]),
    );
    let (issuer, forms) = provider(account.access().token.clone());
    let config =
        json!({"idp-issuer-url": issuer, "client-id": "kubectl", "refresh-token": "first"});
    let log_in = || {
        connect(
            &project,
            cluster.access(),
            json!({}),
            Some(json!({"auth-provider": {"name": "oidc", "config": config}})),
        )
    };
    log_in();
    project.apply();
    project.assert_no_changes();
    assert_eq!(forms.lock().unwrap().len(), 1);
    let saved: Value = serde_json::from_str(&project.read("kube/config")).unwrap();
    let mut expected = config.clone();
    expected["refresh-token"] = "second".into();
    expected["id-token"] = account.access().token.as_str().into();
    assert_eq!(
        saved["users"][0]["user"]["auth-provider"]["config"],
        expected
    );

    log_in();
    project.run(&["plan"]).fails().says("log in again");
}
