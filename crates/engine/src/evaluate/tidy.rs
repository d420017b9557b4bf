//! Turning a manifest that kubectl or Helm would accept into one that server-side apply
//! takes the same way.

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_model::{
    Key,
    json::{drop_nulls, entries, items, text},
    unknown,
};
use serde_json::{Map, Value};

use crate::{
    error::{Error, Result},
    kinds,
    object::LAST_APPLIED,
};

/// Checks what the engine itself relies on.
pub(super) fn check_shape(body: &Value) -> Result<()> {
    let metadata = &body["metadata"];
    let kind = body["kind"].as_str().unwrap_or("an object");
    for (field, value) in [
        ("apiVersion", &body["apiVersion"]),
        ("kind", &body["kind"]),
        ("metadata.name", &metadata["name"]),
    ] {
        if text(value).is_empty() {
            return Err(Error::new(format!("{kind} needs `{field}`, as text")));
        }
    }
    let name = text(&metadata["name"]);
    if matches!(name, "." | "..") || name.contains(['/', '%']) {
        return Err(Error::new(format!("{kind} cannot be named `{name}`")));
    }
    if !(metadata["namespace"].is_null() || metadata["namespace"].is_string()) {
        return Err(Error::new(format!(
            "{kind} {name}: `metadata.namespace` must be text: put it in quotes"
        )));
    }
    match ["labels", "annotations"]
        .into_iter()
        .find(|field| !(metadata[field].is_null() || metadata[field].is_object()))
    {
        Some(field) => Err(Error::new(format!(
            "{kind} {name}: `metadata.{field}` must be a map"
        ))),
        None => Ok(()),
    }
}

/// The server cannot check an object whose namespace is still to come, and by then others
/// have been written.
pub(super) fn check_name(key: &Key) -> Result<()> {
    let Key { name, kind, .. } = key;
    let Some(limit) = kinds::of(key).name_limit else {
        return Ok(());
    };
    if name.len() > limit {
        let length = name.len();
        return Err(Error::new(format!(
            "the name has {length} characters, and a {kind} may have {limit}"
        )));
    }
    let is_word = |word: &str| {
        !word.is_empty()
            && word.trim_matches('-') == word
            && word
                .bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    if !name.split('.').all(is_word) && !unknown::within(&name.as_str().into()) {
        return Err(Error::new(
            "a name is made of lower-case letters and digits, with `-` or `.` between them",
        ));
    }
    Ok(())
}

pub(super) fn tidy(key: &Key, body: &mut Value) -> Result<()> {
    if let Some(fields) = body.as_object_mut() {
        fields.shift_remove("status");
    }
    if let Some(metadata) = body["metadata"].as_object_mut() {
        let assigned = [
            "creationTimestamp",
            "generation",
            "managedFields",
            "resourceVersion",
            "selfLink",
            "uid",
        ];
        metadata.retain(|field, _| !assigned.contains(&field.as_str()));
        metadata
            .get_mut("annotations")
            .and_then(Value::as_object_mut)
            .map(|all| all.shift_remove(LAST_APPLIED));
    }
    let text_maps: &[&str] = if key.group.is_empty() {
        &["/data", "/stringData"]
    } else {
        &[]
    };
    for pointer in ["/metadata/labels", "/metadata/annotations"]
        .iter()
        .chain(text_maps)
    {
        // In a map of text, `key:` with nothing after it is an empty text.
        let values = body
            .pointer_mut(pointer)
            .and_then(Value::as_object_mut)
            .into_iter()
            .flat_map(Map::values_mut);
        values
            .filter(|value| value.is_null())
            .for_each(|value| *value = "".into());
    }
    drop_nulls(body);
    if kinds::of(key).is_secret {
        encode_string_data(body)?;
        // The server would quote the value.
        if let Some((name, _)) = entries(&body["data"]).find(|(_, it)| !it.is_string()) {
            return Err(Error::new(format!("`data.{name}` must be base64 text")));
        }
    }
    let mut pod = kinds::of(key)
        .pod_template
        .and_then(|pointer| body.pointer_mut(pointer)?.get_mut("spec")?.as_object_mut());
    join_aliases(pod.as_mut().and_then(|pod| pod.get_mut("hostAliases")));
    keep_last(
        pod.as_mut().and_then(|pod| pod.get_mut("imagePullSecrets")),
        |secret| secret["name"].to_string(),
    );
    for (_, containers) in pod
        .into_iter()
        .flatten()
        .filter(|(field, _)| matches!(field.as_str(), "containers" | "initContainers"))
    {
        for container in containers.as_array_mut().into_iter().flatten() {
            keep_last(container.get_mut("env"), |variable| {
                variable["name"].to_string()
            });
            keep_last(container.get_mut("ports"), |port| {
                format!(
                    "{}/{}",
                    port["containerPort"],
                    port["protocol"].as_str().unwrap_or("TCP")
                )
            });
        }
    }
    Ok(())
}

/// The server moves `stringData` into `data` without telling the field manager, so a key
/// that left `stringData` would stay for ever.
fn encode_string_data(body: &mut Value) -> Result<()> {
    let Some(plain) = body
        .as_object_mut()
        .and_then(|fields| fields.shift_remove("stringData"))
    else {
        return Ok(());
    };
    let (Value::Object(plain), None | Some(Value::Object(_))) = (plain, body.get("data")) else {
        return Err(Error::new("`data` and `stringData` must be maps"));
    };
    for (name, value) in plain {
        let text = value.as_str().ok_or_else(|| {
            Error::new(format!(
                "`stringData.{name}` must be text: put it in quotes"
            ))
        })?;
        body["data"][name] = STANDARD.encode(text).into();
    }
    Ok(())
}

/// Server-side apply refuses repeated keys in a list. For the kubelet the last one
/// counts, and it takes the first one's place so that variables in between can still
/// refer to it.
fn keep_last(list: Option<&mut Value>, identity: impl Fn(&Value) -> String) {
    if let Some(Value::Array(items)) = list {
        let unique: indexmap::IndexMap<_, _> = items
            .drain(..)
            .map(|item| (identity(&item), item))
            .collect();
        items.extend(unique.into_values());
    }
}

/// An address may be repeated in a hosts file, where all its names count, but not in an
/// applied list.
fn join_aliases(list: Option<&mut Value>) {
    let Some(Value::Array(aliases)) = list else {
        return;
    };
    for alias in std::mem::take(aliases) {
        let first = aliases.iter_mut().find(|first| first["ip"] == alias["ip"]);
        match first.and_then(|first| first.get_mut("hostnames")?.as_array_mut()) {
            Some(names) => names.extend_from_slice(items(&alias["hostnames"])),
            None => aliases.push(alias),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_names_of_a_repeated_host_alias_are_joined() {
        let alias = |ip, names: &[&str]| json!({"ip": ip, "hostnames": names});
        let aliases = [
            alias("10.0.0.1", &["a"]),
            alias("10.0.0.2", &["b"]),
            alias("10.0.0.1", &["c"]),
        ];
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {"hostAliases": aliases}});
        tidy(&Key::of("", &pod), &mut pod).unwrap();
        assert_eq!(
            pod["spec"]["hostAliases"],
            json!([alias("10.0.0.1", &["a", "c"]), alias("10.0.0.2", &["b"])])
        );
    }
}
