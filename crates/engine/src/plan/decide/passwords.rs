//! Credentials that are written out in a project's files, in a rollback. The server that
//! checks one has today's, so the old manifest gets that.

use std::collections::BTreeSet;

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_model::{
    Key, credentials,
    json::{items, text},
};
use serde_json::Value;

use crate::{kinds, object::decode};

/// The keys that Kubernetes and Ingress controllers give to credentials in a Secret.
const STANDARD_KEYS: &[&str] = &[".dockercfg", ".dockerconfigjson", "auth", "users"];
/// These belong together.
const TLS_KEYS: &[&str] = &["ca.crt", "tls.crt", "tls.key"];

/// Gives each credential in `body` the value that it has in `live`. Returns the names of
/// the fields and variables that this changes. `is_todays` tells a text that is made from the
/// project's secrets, and so is not out of date.
pub(crate) fn keep(
    key: &Key,
    live: &Value,
    body: &mut Value,
    is_todays: &dyn Fn(&str) -> bool,
) -> BTreeSet<String> {
    let mut kept = BTreeSet::new();
    if !kinds::of(key).is_secret {
        for field in ["data", "spec"] {
            if let Some(part) = body.get_mut(field) {
                walk(field, &live[field], part, &mut kept);
            }
        }
        return kept;
    }
    let tls_key = body["data"].get("tls.key");
    let has_old_certificate = tls_key.is_some_and(|it| !is_todays(&decode(it)));
    let is_credential = |name: &str| match TLS_KEYS.contains(&name) {
        true => has_old_certificate,
        false => {
            credentials::is_name(name)
                || STANDARD_KEYS.contains(&name)
                || name.to_lowercase().ends_with("key")
        }
    };
    let data = body.get_mut("data").and_then(Value::as_object_mut);
    for (name, value) in data.into_iter().flatten() {
        let Some(now) = live["data"].get(name).filter(|now| *now != value) else {
            continue;
        };
        let merged = match is_credential(name) {
            true => Some(now.clone()),
            false => within(&decode(now), &decode(value)).map(|it| STANDARD.encode(it).into()),
        };
        if let Some(merged) = merged {
            *value = merged;
            kept.insert(name.clone());
        }
    }
    kept
}

/// `name` is that of the field or variable that has `old`.
fn walk(name: &str, live: &Value, old: &mut Value, kept: &mut BTreeSet<String>) {
    match old {
        Value::String(value) if live.is_string() && live != value => {
            // In a manifest, a field that is just called `secret` names one.
            let merged =
                match credentials::is_name(name) && !name.ends_with("Secret") && name != "secret" {
                    true => Some(text(live).to_owned()),
                    false => within(text(live), value),
                };
            if let Some(merged) = merged {
                *value = merged;
                kept.insert(name.to_owned());
            }
        }
        Value::Array(old) => {
            for (index, item) in old.iter_mut().enumerate() {
                let same = match item.get("name") {
                    Some(own) => items(live).iter().find(|it| it["name"] == *own),
                    None => items(live).get(index),
                };
                same.into_iter()
                    .for_each(|same| walk(name, same, item, kept));
            }
        }
        Value::Object(fields) => {
            let variable = fields.get("name").map(|it| text(it).to_owned());
            for (field, value) in fields {
                let name = variable.as_deref().filter(|_| field == "value");
                walk(name.unwrap_or(field), &live[field], value, kept);
            }
        }
        _ => {}
    }
}

/// The text `old` with the credentials of `live`; none if that changes nothing. Two are the
/// same one if their lines begin alike, and a URL's password must be for the same server.
fn within(live: &str, old: &str) -> Option<String> {
    fn places(text: &str) -> Vec<((&str, &str), std::ops::Range<usize>)> {
        let place = |span: std::ops::Range<usize>| {
            let before = text[..span.start].rsplit('\n').next().unwrap_or_default();
            let after = text[span.end..].strip_prefix('@').unwrap_or_default();
            let server = after.split(['/', '\n', ' ', '"', '\'']).next();
            ((before, server.unwrap_or_default()), span)
        };
        credentials::within(text).into_iter().map(place).collect()
    }
    let mut current = places(live);
    let mut merged = old.to_owned();
    for (place, span) in places(old).into_iter().rev() {
        if let Some(index) = current.iter().rposition(|(other, _)| *other == place) {
            merged.replace_range(span, &live[current.remove(index).1]);
        }
    }
    (merged != old).then_some(merged)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn credentials_keep_their_live_values_and_everything_else_goes_back() {
        let pod = |word: &str, server: &str| {
            json!({"kind": "Pod", "spec": {"containers": [{"name": "app", "env": [
                {"name": "DB_PASSWORD", "value": word},
                {"name": "MODE", "value": server},
                {"name": "URL", "value": format!("pg://app:{word}@db/{server}")},
                {"name": "OTHER", "value": format!("pg://app:{server}@{server}/app")},
            ]}]}})
        };
        let mut body = pod("old", "one");
        let kept = keep(&Key::of("", &body), &pod("new", "two"), &mut body, &|_| {
            false
        });
        assert_eq!(body, pod("new", "one"));
        assert_eq!(Vec::from_iter(kept), ["DB_PASSWORD", "URL"]);
    }
}
