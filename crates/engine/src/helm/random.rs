//! The values that a chart makes at random. They are found by rendering it twice, and
//! kept from changing.

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_model::{
    Key, MASK,
    chart::{Manifest, Release},
    json::entries,
};
use serde_json::Value;

/// Shorter values would be found in text that has nothing to do with them.
const SHORTEST: usize = 8;

/// Whether `fresh` differs from `before` only where it also differs from its `twin`.
pub(super) fn explains(fresh: &Release, twin: &Release, before: &Release) -> bool {
    let fresh = &fresh.manifests;
    let twin = &twin.manifests;
    let before = &before.manifests;
    fresh.len() == before.len()
        && fresh.len() == twin.len()
        && (0..fresh.len()).all(|at| alike(&fresh[at].body, &twin[at].body, &before[at].body))
}

fn alike(fresh: &Value, twin: &Value, before: &Value) -> bool {
    match (fresh, before) {
        _ if fresh == before => true,
        (Value::Object(fields), Value::Object(others)) if fields.len() == others.len() => fields
            .iter()
            .all(|(name, field)| alike(field, &twin[name], &before[name])),
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => items
            .iter()
            .enumerate()
            .all(|(at, item)| alike(item, &twin[at], &before[at])),
        (Value::Object(_) | Value::Array(_), _) => false,
        _ => fresh != twin,
    }
}

/// The same object in another render.
pub(super) fn counterpart<'a>(release: &'a Release, manifest: &Manifest) -> Option<&'a Value> {
    let key = Key::of("", &manifest.body);
    let same =
        |other: &&Manifest| other.source == manifest.source && Key::of("", &other.body) == key;
    let moved = || {
        release
            .manifests
            .iter()
            .find(|other| Key::of("", &other.body) == key)
    };
    release
        .manifests
        .iter()
        .find(same)
        .or_else(moved)
        .map(|other| &other.body)
}

/// Gives what is random in `fresh` the values that it has in `current`: for each
/// manifest, the object as it is in the cluster or else in the last render.
///
/// That is done for Secrets' keys, for their copies elsewhere, for `caBundle`s, and for
/// pods' checksums. Any other text that holds something random may hold a new setting
/// too, and so is left to change.
pub(super) fn keep_random_values(fresh: &mut Release, twin: &Release, current: &[Option<Value>]) {
    let mut swaps = Vec::new();
    for (manifest, current) in fresh.manifests.iter_mut().zip(current) {
        if let (Some(twin), Some(current)) = (counterpart(twin, manifest), current)
            && is_secret(&manifest.body)
        {
            let kept = keep_keys(&mut manifest.body, twin, current, &mut swaps);
            if !kept.is_empty() {
                let name = Key::of("", &manifest.body);
                let keys = kept.join(", ");
                fresh.warnings.push(format!(
                    "{name} keeps its value of {keys}, which the chart makes at random"
                ));
            }
        }
    }
    fresh
        .manifests
        .iter_mut()
        .for_each(|manifest| swap(&mut manifest.body, &swaps));
    let content_changed = changes_content(fresh, current);
    for (manifest, current) in fresh.manifests.iter_mut().zip(current) {
        if let (Some(twin), Some(current)) = (counterpart(twin, manifest), current) {
            keep_bundles(&mut manifest.body, twin, current);
            if !content_changed {
                keep_annotations(&mut manifest.body, current, |pointer, value| {
                    twin.pointer(pointer) != Some(value)
                });
            }
        }
    }
}

/// Masks the values of the release's Secrets in its notes, which are printed and stored
/// in the open.
pub(super) fn mask_notes(release: &mut Release) {
    let Some(notes) = &mut release.notes else {
        return;
    };
    for secret in release
        .manifests
        .iter()
        .map(|manifest| &manifest.body)
        .filter(|body| is_secret(body))
    {
        for value in
            keys(secret).filter_map(|(_, key)| String::from_utf8(content(secret, key)?).ok())
        {
            if value.trim().len() >= SHORTEST {
                *notes = notes
                    .replace(value.trim(), MASK)
                    .replace(&STANDARD.encode(&value), MASK);
            }
        }
    }
}

/// Whether a Secret or ConfigMap has every key of `wanted`, with the same value. True of
/// other kinds.
pub(super) fn holds(current: &Value, wanted: &Value) -> bool {
    if is_secret(wanted) {
        return keys(wanted).all(|(_, key)| content(current, key) == content(wanted, key));
    }
    wanted["kind"] != "ConfigMap"
        || keys(wanted).all(|(field, key)| current[field][key] == wanted[field][key])
}

pub(super) fn is_secret(body: &Value) -> bool {
    body["kind"] == "Secret" && body["apiVersion"] == "v1"
}

fn keys(body: &Value) -> impl Iterator<Item = (&'static str, &str)> {
    ["data", "stringData", "binaryData"]
        .into_iter()
        .flat_map(|field| entries(&body[field]).map(move |(key, _)| (field, key.as_str())))
}

fn content(secret: &Value, key: &str) -> Option<Vec<u8>> {
    match secret["stringData"][key].as_str() {
        Some(text) => Some(text.into()),
        None => STANDARD
            .decode(secret["data"][key].as_str()?.replace(['\n', '\r'], ""))
            .ok(),
    }
}

/// Returns the keys that were kept, and notes each exchange in `swaps`.
fn keep_keys(
    secret: &mut Value,
    twin: &Value,
    current: &Value,
    swaps: &mut Vec<(String, String)>,
) -> Vec<String> {
    let mut kept = Vec::new();
    let fresh = secret.clone();
    for (field, key) in keys(&fresh).filter(|(_, key)| content(&fresh, key) != content(twin, key)) {
        let (Some(new), Some(old)) = (content(&fresh, key), content(current, key)) else {
            continue;
        };
        let encoded = STANDARD.encode(&old);
        let plain = String::from_utf8_lossy(&old).into_owned();
        secret[field][key] = if field == "data" {
            encoded.clone()
        } else {
            plain.clone()
        }
        .into();
        if new.len() >= SHORTEST {
            swaps.push((STANDARD.encode(&new), encoded));
            swaps.extend(String::from_utf8(new).ok().map(|new| (new, plain)));
        }
        kept.push(format!("`{key}`"));
    }
    kept
}

fn swap(value: &mut Value, swaps: &[(String, String)]) {
    match value {
        Value::String(text) => {
            for (new, old) in swaps {
                if text.contains(new) {
                    *text = text.replace(new, old);
                }
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| swap(item, swaps)),
        Value::Object(fields) => fields.values_mut().for_each(|field| swap(field, swaps)),
        _ => {}
    }
}

/// A kept certificate goes with the authority that signed it, which is often in no Secret.
fn keep_bundles(fresh: &mut Value, twin: &Value, current: &Value) {
    match fresh {
        Value::Array(items) => {
            for (at, item) in items.iter_mut().enumerate() {
                // A webhook that is new trusts the same authority as the first one.
                keep_bundles(item, &twin[at], current.get(at).unwrap_or(&current[0]));
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields
                .iter_mut()
                .filter(|(name, field)| **field != twin[name.as_str()])
            {
                match &current[name] {
                    kept @ Value::String(_) if name == "caBundle" => *field = kept.clone(),
                    current => keep_bundles(field, &twin[name], current),
                }
            }
        }
        _ => {}
    }
}

/// Gives pods the checksums that they have in `current`, provided that no Secret or
/// ConfigMap changes.
///
/// A chart that makes a password at random and later looks it up changes its checksum
/// once, for no reason.
pub(super) fn hold_checksums(fresh: &mut Release, current: &[Option<Value>]) {
    let is_digest = |value: &Value| {
        value
            .as_str()
            .is_some_and(|text| text.len() >= 32 && hex::decode(text).is_ok())
    };
    if !changes_content(fresh, current) {
        for (manifest, current) in fresh.manifests.iter_mut().zip(current) {
            keep_annotations(
                &mut manifest.body,
                current.as_ref().unwrap_or(&Value::Null),
                |_, value| is_digest(value),
            );
        }
    }
}

fn changes_content(fresh: &Release, current: &[Option<Value>]) -> bool {
    let mut ordinary = fresh
        .manifests
        .iter()
        .zip(current)
        .filter(|(manifest, _)| manifest.hook().is_none());
    ordinary
        .any(|(manifest, current)| !holds(current.as_ref().unwrap_or(&Value::Null), &manifest.body))
}

/// Keeps those annotations of an object's pods that `keeps` picks by their JSON pointer
/// and new value.
fn keep_annotations(fresh: &mut Value, current: &Value, keeps: impl Fn(&str, &Value) -> bool) {
    for place in [
        "/spec/template/metadata/annotations",
        "/spec/jobTemplate/spec/template/metadata/annotations",
    ] {
        let Some(current) = current.pointer(place) else {
            continue;
        };
        for (name, value) in fresh
            .pointer_mut(place)
            .and_then(Value::as_object_mut)
            .into_iter()
            .flatten()
        {
            let pointer = format!("{place}/{}", name.replace('/', "~1"));
            if keeps(&pointer, value) && current[name].is_string() {
                *value = current[name].clone();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn render(random: &str, setting: &str) -> Release {
        let object = |kind: &str, rest: Value| {
            let mut body = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": "web"}});
            body.as_object_mut()
                .unwrap()
                .extend(rest.as_object().unwrap().clone());
            Manifest::new(kind, body)
        };
        let mut release = Release::default();
        release.manifests = vec![
            object(
                "Secret",
                json!({"data": {"password": STANDARD.encode(random)}, "stringData": {"mode": setting}}),
            ),
            object(
                "Hook",
                json!({"webhooks": [{"clientConfig": {"caBundle": random.to_uppercase()}}]}),
            ),
            object(
                "Deployment",
                json!({"spec": {"url": format!("db://{random}/{setting}"),
                "template": {"metadata": {"annotations": {"checksum": random.to_uppercase()}}}}}),
            ),
        ];
        release
    }

    fn kept(setting: &str) -> Vec<Manifest> {
        let current: Vec<_> = render("original", "a")
            .manifests
            .into_iter()
            .map(|manifest| Some(manifest.body))
            .collect();
        let mut fresh = render("second-try", setting);
        keep_random_values(&mut fresh, &render("third-try", setting), &current);
        fresh.manifests
    }

    #[test]
    fn what_is_random_keeps_its_value_wherever_it_appears() {
        assert_eq!(kept("a"), render("original", "a").manifests);
    }

    #[test]
    fn a_new_setting_still_gets_through_and_restarts_the_pods() {
        let mut expected = render("original", "b").manifests;
        expected[2].body["spec"]["template"]["metadata"]["annotations"]["checksum"] =
            "SECOND-TRY".into();
        assert_eq!(kept("b"), expected);
    }

    #[test]
    fn a_checksum_is_held_only_while_the_content_is_the_same() {
        const CHECKSUM: &str = "/spec/template/metadata/annotations/checksum";
        let with = |setting: &str, digit: &str| {
            let mut release = render("original", setting);
            *release.manifests[2].body.pointer_mut(CHECKSUM).unwrap() = digit.repeat(64).into();
            release
        };
        let current: Vec<_> = with("a", "0")
            .manifests
            .into_iter()
            .map(|manifest| Some(manifest.body))
            .collect();
        for (setting, digit) in [("a", "0"), ("b", "1")] {
            let mut fresh = with(setting, "1");
            hold_checksums(&mut fresh, &current);
            assert_eq!(fresh, with(setting, digit));
        }
    }

    #[test]
    fn randomness_does_not_explain_a_new_setting() {
        assert!(explains(
            &render("two", "a"),
            &render("three", "a"),
            &render("one", "a")
        ));
        assert!(!explains(
            &render("two", "b"),
            &render("three", "b"),
            &render("one", "a")
        ));
    }
}
