//! Text that is still encrypted. Deployed, it would become the password.

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_model::json::{entries, items, text};
use serde_json::Value;

use crate::{
    code::Code,
    error::{Error, Result},
};

pub(crate) const SOPS_VALUE: &str = "ENC[AES256_GCM,data:";
/// How each tool's ciphertext starts.
const STARTS: &[(&str, &str)] = &[
    (SOPS_VALUE, "SOPS"),
    ("$ANSIBLE_VAULT;", "Ansible Vault"),
    ("-----BEGIN AGE ENCRYPTED FILE-----", "age"),
    ("-----BEGIN PGP MESSAGE-----", "PGP"),
    // The base64 of age's header, as `lodestate secret set` writes it.
    ("YWdlLWVuY3J5cHRpb24ub3JnL3Yx", "age"),
];

/// Checks a secret's value. That may be a whole file of which SOPS has encrypted parts.
pub(crate) fn refuse_secret(value: &str) -> Result<()> {
    let tool = tool_of(value).or(value.contains(SOPS_VALUE).then_some("SOPS"));
    tool.map_or(Ok(()), |tool| Err(refusal("its value", tool)))
}

/// Checks each text in a manifest, in values or in args. A whole SOPS file inside one
/// text passes, since a pod may be meant to decrypt it.
pub(crate) fn refuse_within(value: &Value) -> Result<()> {
    match find(value) {
        Some((path, tool)) if path.is_empty() => Err(refusal("it", tool)),
        Some((path, tool)) => Err(refusal(&format!("`{path}`"), tool)),
        None => Ok(()),
    }
}

fn tool_of(value: &str) -> Option<&'static str> {
    let value = value.trim_start();
    let (_, tool) = STARTS.iter().find(|(start, _)| value.starts_with(start))?;
    Some(tool)
}

/// The dotted path of the first ciphertext, and its tool.
fn find(value: &Value) -> Option<(String, &'static str)> {
    let under = |step: &dyn std::fmt::Display, (path, tool): (String, _)| {
        let joint = if path.is_empty() { "" } else { "." };
        (format!("{step}{joint}{path}"), tool)
    };
    let decoded = |data: &Value| String::from_utf8(STANDARD.decode(text(data)).ok()?).ok();
    // Most maps are small, and quicker to go through than to hash a key for.
    let kind = entries(value).find(|(key, _)| *key == "kind");
    match (value, kind.map_or("", |(_, it)| text(it))) {
        (Value::String(text), _) => Some((String::new(), tool_of(text)?)),
        // Its operator decrypts it in the cluster.
        (_, "SopsSecret") => None,
        (_, "Secret")
            if let Some(found) = entries(&value["data"]).find_map(|(key, data)| {
                Some((format!("data.{key}"), tool_of(&decoded(data)?)?))
            }) =>
        {
            Some(found)
        }
        _ => entries(value)
            .find_map(|(key, field)| Some(under(key, find(field)?)))
            .or_else(|| {
                let mut items = items(value).iter().enumerate();
                items.find_map(|(index, item)| Some(under(&index, find(item)?)))
            }),
    }
}

fn refusal(subject: &str, tool: &str) -> Error {
    let way_on = match tool {
        "SOPS" => {
            "name the whole file as sops has written it, for a secret with `{sops: FILE, key: PATH}`"
        }
        _ => "decrypt it first, or keep the value with `lodestate secret set`",
    };
    Error::of(
        Code::SecretUnavailable,
        format!(
            "{subject} is encrypted with {tool}, and would be deployed as ciphertext: {way_on}"
        ),
    )
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn ciphertext_is_refused_unless_something_in_the_cluster_decrypts_it() {
        let value = "ENC[AES256_GCM,data:AAAA,iv:AAAA,tag:AAAA,type:str]";
        let file = format!("password: {value}\n");
        let path = |value| find(&value).map(|(path, _)| path);
        assert_eq!(path(json!({"a": [1, {"b": value}]})).unwrap(), "a.1.b");
        let secret = json!({"kind": "Secret", "data": {"key": STANDARD.encode(value)}});
        assert_eq!(path(secret).unwrap(), "data.key");
        assert_eq!(path(json!({"kind": "SopsSecret", "spec": value})), None);
        assert_eq!(path(json!({"data": {"app.enc.yaml": file}})), None);
        assert!(refuse_secret(&file).is_err() && refuse_secret("ENC").is_ok());
    }
}
