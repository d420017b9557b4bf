//! Credentials that stand in a kubeconfig, or in the files that it names.

use std::path::Path;

use base64::{Engine, engine::general_purpose::STANDARD};
use jiff::{SignedDuration, Timestamp};
use lodestate_model::{json::text, project::Files};
use serde_json::Value;

use super::credential::{Credential, authorization};
use crate::disk::Disk;

/// Others replace such files, as the kubelet does a pod's token.
const READ_EVERY: SignedDuration = SignedDuration::from_mins(1);

/// A file that is being replaced may be missing or empty for a moment. The `previous`
/// credential serves meanwhile.
pub(super) fn read(user: &Value, previous: Option<&Credential>) -> Result<Credential, String> {
    read_anew(user).or_else(|error| {
        Ok(Credential {
            expires: Some(Timestamp::now() + SignedDuration::from_secs(1)),
            ..previous.ok_or(error)?.clone()
        })
    })
}

fn read_anew(user: &Value) -> Result<Credential, String> {
    let token = match (file(user, "tokenFile"), user["token"].as_str()) {
        (Ok(Some(content)), _) => Some(String::from_utf8_lossy(&content).into_owned()),
        (Err(error), None) => return Err(error),
        (_, written) => written.map(str::to_owned),
    };
    let basic = user["username"].as_str().map(|name| {
        let pair = format!("{name}:{}", text(&user["password"]));
        authorization("Basic", &STANDARD.encode(pair))
    });
    let bearer = token.map(|token| authorization("Bearer", &token));
    let identity = match (data(user, "client-certificate")?, data(user, "client-key")?) {
        (Some(chain), Some(key)) => Some([chain, key].join(&b'\n')),
        (Some(_), None) => return Err("its client certificate has no `client-key`".to_owned()),
        (None, _) => None,
    };
    Ok(Credential {
        authorization: bearer.or(basic).transpose()?,
        identity,
        expires: Some(Timestamp::now() + READ_EVERY),
    })
}

/// What is written out as `FIELD-data`, or else is in the file that `FIELD` names.
pub(super) fn data(settings: &Value, field: &str) -> Result<Option<Vec<u8>>, String> {
    let Some(encoded) = settings[format!("{field}-data")]
        .as_str()
        .filter(|it| !it.is_empty())
    else {
        return file(settings, field);
    };
    let decoded = STANDARD.decode(encoded.replace(['\r', '\n'], ""));
    decoded
        .map(Some)
        .map_err(|_| format!("its `{field}-data` is not base64"))
}

fn file(settings: &Value, field: &str) -> Result<Option<Vec<u8>>, String> {
    let read = |path| match Disk.read(Path::new(path)) {
        Ok(content) if content.trim_ascii().is_empty() => {
            Err(format!("its `{field}`, {path}, is empty"))
        }
        content => content.map_err(|error| format!("cannot read its `{field}`, {path}: {error}")),
    };
    settings[field]
        .as_str()
        .filter(|it| !it.is_empty())
        .map(read)
        .transpose()
}
