//! Running a kubeconfig's exec plugin.

use std::{
    io::{IsTerminal, stdin},
    process::Stdio,
};

use lodestate_model::{
    json::{items, text},
    yaml,
};
use serde_json::{Value, json};
use tokio::process::Command;

use super::credential::{Credential, authorization};

pub(super) async fn run(plugin: &Value, cluster: &Value) -> Result<Credential, String> {
    let program = text(&plugin["command"]);
    let fail = |cause: &str| {
        format!("its exec plugin {program} {cause}")
            .trim_end()
            .to_owned()
    };
    let mode = text(&plugin["interactiveMode"]);
    let is_interactive = mode != "Never" && stdin().is_terminal();
    if mode == "Always" && !is_interactive {
        return Err(fail("needs a terminal"));
    }
    let mut spec = json!({"interactive": is_interactive});
    if plugin["provideClusterInfo"] == true {
        spec["cluster"] = cluster.clone();
    }
    let question =
        json!({"apiVersion": plugin["apiVersion"], "kind": "ExecCredential", "spec": spec});
    let variables = items(&plugin["env"]).iter();
    let running = Command::new(program)
        .args(items(&plugin["args"]).iter().map(text))
        .envs(variables.map(|it| (text(&it["name"]), text(&it["value"]))))
        .env("KUBERNETES_EXEC_INFO", question.to_string())
        .stdin(if is_interactive {
            Stdio::inherit()
        } else {
            Stdio::null()
        })
        .stdout(Stdio::piped())
        // Even with no terminal it may print a link to log in by.
        .stderr(Stdio::inherit())
        .kill_on_drop(true)
        .spawn();
    let unrun = |error| {
        fail(&format!(
            "cannot be run: {error}\n{}",
            text(&plugin["installHint"])
        ))
    };
    let output = running
        .map_err(unrun)?
        .wait_with_output()
        .await
        .map_err(unrun)?;
    if !output.status.success() {
        return Err(fail(&format!("failed ({})", output.status)));
    }
    let answers = yaml::documents("", &output.stdout).unwrap_or_default();
    let status = answers.first().map_or(&Value::Null, |it| &it["status"]);
    let given = |field: &str| status[field].as_str().filter(|it| !it.is_empty());
    let identity = given("clientCertificateData").zip(given("clientKeyData"));
    if given("token").is_none() && identity.is_none() {
        return Err(fail("printed no ExecCredential"));
    }
    Ok(Credential {
        authorization: given("token")
            .map(|it| authorization("Bearer", it))
            .transpose()?,
        identity: identity.map(|(chain, key)| format!("{chain}\n{key}").into_bytes()),
        expires: given("expirationTimestamp").and_then(|it| it.parse().ok()),
    })
}
