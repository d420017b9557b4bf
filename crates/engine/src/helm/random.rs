//! The values that a chart makes at random. They are found by rendering it twice, and
//! kept from changing.

use std::collections::BTreeSet;

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_model::{
    Key, MASK,
    chart::{Manifest, Release},
    credentials,
    json::{self, entries},
};
use serde_json::Value;

use super::{
    generated::{Generated, Kept, Text},
    leaves::{self, is_secret},
    splice,
};
use crate::kube::fields::Path;

/// Shorter values would be found in text that has nothing to do with them.
pub(super) const SHORTEST: usize = 8;

const SHORTEST_HASH: usize = 20;

/// The other renders of a chart with the same values.
pub(super) struct Renders<'a> {
    pub twin: &'a Release,
    pub probe: Option<&'a Release>,
    /// The chart's digest.
    pub chart: &'a str,
}

/// What a release was before this render.
pub(super) struct Before<'a> {
    /// For each manifest, the object as it is in the cluster or else in the last render.
    pub objects: &'a [Option<Value>],
    /// What the last render had generated.
    pub generated: &'a [Generated],
    /// The content that a place had before the chart stopped rendering it.
    pub retired: &'a Retired<'a>,
}

type Retired<'a> = dyn Fn(&Key, &[String]) -> Option<Vec<u8>> + Sync + 'a;

/// What [`keep_random_values`] has found.
#[derive(Default)]
pub(super) struct Randomness {
    pub generated: Vec<Generated>,
    /// The random texts, as they are now.
    pub texts: BTreeSet<String>,
    /// The places whose old random content cannot be kept.
    pub lost: Vec<String>,
}

/// A place whose content differs between a render and its twin.
struct Place {
    manifest: usize,
    path: Path,
    fresh: Vec<u8>,
    twin: Vec<u8>,
}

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

/// Whether `fresh` has a password or key that its `twin` has otherwise.
pub(super) fn has_random_values(fresh: &Release, twin: &Release) -> bool {
    !random_places(fresh, twin).is_empty()
}

/// Takes out of `release` the passwords and keys that its `twin` has otherwise.
pub(super) fn drop_random_values(release: &mut Release, twin: &Release) {
    for place in random_places(release, twin) {
        leaves::remove(&mut release.manifests[place.manifest].body, &place.path);
    }
}

/// The random keys of Secrets, the random credentials in other objects, and what may be
/// their hashes in ConfigMaps. Any other random text, such as an annotation that restarts
/// pods, is nobody's password.
fn random_places(fresh: &Release, twin: &Release) -> Vec<Place> {
    let mut places = Vec::new();
    let mut hashes = Vec::new();
    for (index, manifest) in fresh.manifests.iter().enumerate() {
        let body = &manifest.body;
        let Some(twin) = counterpart(twin, manifest).filter(|twin| *twin != body) else {
            continue;
        };
        let mut random = credentials::all(body);
        let stable = credentials::all(twin);
        random.retain(|credential| !stable.contains(credential));
        for path in leaves::paths(body) {
            let (Some(fresh), Some(twin)) = (leaves::read(body, &path), leaves::read(twin, &path))
            else {
                continue;
            };
            let is_annotation = path.iter().any(|step| step == "f:annotations");
            let has = |credential: &String| String::from_utf8_lossy(&fresh).contains(credential);
            let is_password = is_secret(body) || (!is_annotation && random.iter().any(has));
            let may_be_hash = body["kind"] == "ConfigMap" && path[0] == "f:data";
            let place = Place {
                manifest: index,
                path,
                fresh,
                twin,
            };
            if place.fresh != place.twin && is_password {
                places.push(place);
            } else if may_be_hash && has_long_part(&place) {
                hashes.push(place);
            }
        }
    }
    if !places.is_empty() {
        places.append(&mut hashes);
    }
    places
}

/// Whether a word in `place` is random, and too long to be part of a time.
fn has_long_part(place: &Place) -> bool {
    text_of(place, None).is_some_and(|text| {
        let parts = text.parts.iter().map(|part| &text.fresh[part.clone()]);
        let mut words = parts.flat_map(|part| part.split(|it: char| !it.is_alphanumeric()));
        words.any(|word| word.len() >= SHORTEST_HASH)
    })
}

/// Gives what is random in `fresh` the values that it had `before`, while the settings
/// beside it take effect.
///
/// That is done for passwords and keys, for their copies elsewhere, for `caBundle`s, and
/// for pods' checksums.
pub(super) fn keep_random_values(
    fresh: &mut Release,
    renders: &Renders<'_>,
    before: &Before<'_>,
) -> Randomness {
    let twin = renders.twin;
    let places = random_places(fresh, twin);
    let old_of = |place: &Place| {
        let current = before.objects[place.manifest].as_ref();
        let object = Key::of("", &fresh.manifests[place.manifest].body);
        current
            .and_then(|current| leaves::read(current, &place.path))
            .or_else(|| (before.retired)(&object, &place.path))
            .filter(|old| !old.is_empty())
    };
    let olds: Vec<_> = places.iter().map(old_of).collect();
    let probes: Vec<_> = places
        .iter()
        .map(|place| {
            let probe = counterpart(renders.probe?, &fresh.manifests[place.manifest])?;
            leaves::read_text(probe, &place.path)
        })
        .collect();
    let texts: Vec<_> = places
        .iter()
        .zip(&probes)
        .map(|(it, probe)| text_of(it, probe.as_deref()))
        .collect();
    // A new certificate needs its new key and its new authority, wherever those are.
    let renews_pem = texts.iter().zip(&olds).any(|pair| match pair {
        (Some(text), Some(old)) => text.certifies_otherwise(&String::from_utf8_lossy(old)),
        _ => false,
    });

    let mut found = Randomness::default();
    let mut swaps = Vec::new();
    for ((place, text), old) in places.iter().zip(texts).zip(olds) {
        let body = &mut fresh.manifests[place.manifest].body;
        let mut generated = Generated::at(Key::of("", body), place.path.clone());
        if let Some(text) = &text {
            generated.parts = text.parts.len();
            generated.recipe = text.recipe(renders.chart);
            found.texts.extend(
                text.parts
                    .iter()
                    .map(|part| text.fresh[part.clone()].to_owned()),
            );
        }
        let mut earlier = before.generated.iter();
        let earlier = earlier.find(|it| it.object == generated.object && it.path == place.path);
        let content = match (text, old.map(String::from_utf8)) {
            (_, None) => None,
            (Some(text), Some(Ok(old))) => {
                let Kept {
                    text,
                    swaps: more,
                    is_lost,
                } = text.keep(&old, earlier, renders.chart, renews_pem);
                swaps.extend(more);
                found.lost.extend(is_lost.then(|| generated.title()));
                Some(text.into_bytes())
            }
            (_, Some(old)) => {
                Some(old.map_or_else(|binary| binary.into_bytes(), String::into_bytes))
            }
        };
        if let Some(content) = content.filter(|content| *content != place.fresh) {
            leaves::write(body, &place.path, &content);
            let title = generated.title();
            fresh
                .warnings
                .push(format!("{title} keeps what the chart has made at random"));
        }
        found.generated.push(generated);
    }
    for (new, old) in &swaps {
        if found.texts.remove(new) {
            found.texts.insert(old.clone());
        }
    }
    mask_random_notes(fresh, twin);
    swaps.retain(|(new, _)| new.len() >= SHORTEST);
    for manifest in fresh.manifests.iter_mut().filter(|_| !swaps.is_empty()) {
        swap(&mut manifest.body, &swaps);
    }
    let content_changed = changes_content(fresh, before.objects);
    for (manifest, current) in fresh.manifests.iter_mut().zip(before.objects) {
        if let (Some(twin), Some(current)) = (counterpart(twin, manifest), current) {
            if !renews_pem {
                keep_bundles(&mut manifest.body, twin, current);
            }
            if !content_changed {
                keep_annotations(&mut manifest.body, current, |pointer, value| {
                    twin.pointer(pointer) != Some(value)
                });
            }
        }
    }
    found
}

/// None for content that is binary. That is kept whole.
fn text_of<'a>(place: &'a Place, probe: Option<&'a str>) -> Option<Text<'a>> {
    let fresh = str::from_utf8(&place.fresh).ok()?;
    let twin = str::from_utf8(&place.twin).ok()?;
    Some(Text {
        fresh,
        parts: splice::random_parts(fresh, twin),
        probe,
    })
}

/// What is random in the notes is a password, and may well be one that was discarded.
fn mask_random_notes(fresh: &mut Release, twin: &Release) {
    if let (Some(notes), Some(other)) = (&mut fresh.notes, &twin.notes) {
        for part in splice::random_parts(notes, other).into_iter().rev() {
            notes.replace_range(part, MASK);
        }
    }
}

/// Masks the values of the release's Secrets in its notes, which are printed and stored
/// in the open.
pub(super) fn mask_notes(release: &mut Release) {
    let Some(notes) = &mut release.notes else {
        return;
    };
    let bodies = release.manifests.iter().map(|manifest| &manifest.body);
    for secret in bodies.filter(|body| is_secret(body)) {
        for path in leaves::paths(secret) {
            let value = leaves::read_text(secret, &path).unwrap_or_default();
            let is_credential = credentials::is_name(&leaves::name(&path));
            if value.trim().len() >= if is_credential { 1 } else { SHORTEST } {
                *notes = notes
                    .replace(&STANDARD.encode(&value), MASK)
                    .replace(value.trim(), MASK);
            }
        }
    }
}

/// Whether a Secret or ConfigMap has every key of `wanted`, with the same value. True of
/// other kinds.
pub(super) fn holds(current: &Value, wanted: &Value) -> bool {
    if is_secret(wanted) {
        let is_same = |path: &Path| leaves::read(current, path) == leaves::read(wanted, path);
        return leaves::paths(wanted).iter().all(is_same);
    }
    let has_all =
        |field: &&str| entries(&wanted[field]).all(|(key, it)| current[field][key] == *it);
    wanted["kind"] != "ConfigMap" || ["data", "binaryData"].iter().all(has_all)
}

/// Puts the old random parts in place of all copies of the new ones.
fn swap(body: &mut Value, swaps: &[(String, String)]) {
    let swapped = |text: &str| {
        swaps.iter().fold(text.to_owned(), |text, (new, old)| {
            text.replace(new, old)
                .replace(&STANDARD.encode(new), &STANDARD.encode(old))
        })
    };
    if !is_secret(body) {
        return json::for_each_text(body, &mut |text| *text = swapped(text));
    }
    for path in leaves::paths(body) {
        if let Some(text) = leaves::read_text(body, &path).filter(|text| swapped(text) != *text) {
            leaves::write(body, &path, swapped(&text).as_bytes());
        }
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
            let pointer = format!("{place}{}", lodestate_model::json::pointer([name.as_str()]));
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
        let mut fresh = render("K3xq9aB4", setting);
        let renders = Renders {
            twin: &render("p0Zt7Lm2", setting),
            probe: None,
            chart: "",
        };
        let before = Before {
            objects: &current,
            generated: &[],
            retired: &|_, _| None,
        };
        keep_random_values(&mut fresh, &renders, &before);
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
            "K3XQ9AB4".into();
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
