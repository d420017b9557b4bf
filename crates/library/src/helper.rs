//! The containers that the library writes itself, each of which runs one of its shell scripts.

use serde_json::{Value, json};

use crate::Secret;

/// An `emptyDir` that each such pod has, at `/tmp`.
pub(crate) const SCRATCH: &str = "scratch";

/// A container that runs `script`, whose arguments are its `args`.
pub(crate) fn container(name: &str, image: &str, script: &str, user: u32) -> Value {
    // So that no pod restarts for a comment.
    let lines = script
        .lines()
        .filter(|it| !it.is_empty() && !it.trim_start().starts_with('#'));
    let script = Vec::from_iter(lines).join("\n").replace("$$", "$$$$");
    let mut security = json!({
        "runAsUser": user, "runAsGroup": user, "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true, "seccompProfile": {"type": "RuntimeDefault"},
    });
    if user != 0 {
        security["runAsNonRoot"] = true.into();
        security["capabilities"] = json!({"drop": ["ALL"]});
    }
    json!({
        "name": name, "image": image, "command": ["sh", "-c", script, name], "securityContext": security,
        "env": [variable("HOME", "/tmp")], "volumeMounts": [{"name": SCRATCH, "mountPath": "/tmp"}],
    })
}

/// The spec of a Job that makes one attempt with `container`.
pub(crate) fn job(labels: Value, container: Value, seconds: i64) -> Value {
    let pod = json!({
        "restartPolicy": "Never", "automountServiceAccountToken": false, "enableServiceLinks": false,
        "containers": [container], "volumes": [{"name": SCRATCH, "emptyDir": {}}],
    });
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    json!({"backoffLimit": 0, "activeDeadlineSeconds": seconds, "template": template})
}

/// `text` such that the kubelet expands nothing in it.
pub(crate) fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

pub(crate) fn variable(name: &str, value: &str) -> Value {
    json!({"name": name, "value": literal(value)})
}

pub(crate) fn secret_variable(name: &str, secret: &str, key: &str) -> Value {
    json!({"name": name, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}})
}

/// Has the Job with this `spec` run again when `secret` changes.
pub(crate) fn follow(spec: &mut Value, secret: &Secret) {
    spec["template"]["metadata"]["annotations"] =
        json!({"lodestate.dev/checksum": secret.checksum});
}
