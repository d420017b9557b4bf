//! Secrets and ConfigMaps, and the checksums that roll the pods that use them.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_model::{Context, Error, Object, Result, Role, names, unknown};
use serde_json::{Map, Value, json};

use crate::{ConfigMap, Kind, Resource, Secret, Slot, Usage, Volume, native::lean};

/// How many hex digits of its digest are in a derived object's name.
const NAME_DIGITS: usize = 10;

/// What a Secret or ConfigMap holds.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Content {
    /// Text, by key.
    pub text: BTreeMap<String, String>,
    /// Base64 of bytes, by key.
    pub binary: BTreeMap<String, String>,
    /// A Secret's type.
    pub r#type: Option<String>,
    /// Whether the server refuses changes to it.
    pub immutable: Option<bool>,
}

impl Content {
    /// Content with these keys and texts.
    pub fn text<K: Into<String>, V: Into<String>>(
        entries: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        let text = entries
            .into_iter()
            .map(|(key, text)| (key.into(), text.into()))
            .collect();
        Self {
            text,
            ..Self::default()
        }
    }

    /// Sets a Secret's type, such as `kubernetes.io/tls`.
    #[must_use]
    pub fn of_type(self, r#type: &str) -> Self {
        Self {
            r#type: Some(r#type.to_owned()),
            ..self
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.text.is_empty()
            && self.binary.is_empty()
            && self.r#type.is_none()
            && self.immutable.is_none()
    }
}

impl Secret {
    /// Declares a Secret.
    pub fn declare(cx: &mut Context<'_>, slot: &Slot<'_>, content: &Content) -> Result<Self> {
        let Content {
            text,
            binary,
            r#type,
            immutable,
        } = content;
        let fields = lean(
            json!({"type": r#type, "immutable": immutable, "stringData": text, "data": binary}),
        );
        Self::new(declare(cx, slot, fields, true)?)
    }
}

impl ConfigMap {
    /// Declares a ConfigMap. Content that holds a secret is refused.
    pub fn declare(cx: &mut Context<'_>, slot: &Slot<'_>, content: &Content) -> Result<Self> {
        let Content {
            text,
            binary,
            immutable,
            ..
        } = content;
        for (field, entries) in [("data", text), ("binaryData", binary)] {
            if let Some((key, _)) = entries
                .iter()
                .find(|(key, value)| cx.is_secret_in(key, value))
            {
                let message =
                    format!("`{key}` holds a secret, and a ConfigMap is not private: use a Secret");
                return Err(Error::new(message).at(field));
            }
        }
        let fields = lean(json!({"immutable": immutable, "data": text, "binaryData": binary}));
        Self::new(declare(cx, slot, fields, false)?)
    }
}

/// Declares a Secret or ConfigMap, as `slot` says, that is a workload's own and will be
/// named by its `content`. Its checksum is that of the content as the user has `written`
/// it.
pub(crate) fn derive(
    cx: &mut Context<'_>,
    slot: &Slot<'_>,
    content: &Content,
    written: &Content,
) -> Result<Volume> {
    let is_secret = slot.resource().kind == Kind::SECRET.name;
    let [text, binary] = match is_secret {
        true => ["stringData", "data"],
        false => ["data", "binaryData"],
    };
    let fields = |content: &Content| lean(json!({text: content.text, binary: content.binary}));
    let resource = Resource {
        checksum: Some(checksum(cx, slot, &fields(written), is_secret)?),
        ..slot.declare(cx, fields(content))?
    };
    if let Some(object) = cx.objects().last_mut() {
        object.role = Some(Role::Content(resource.name().to_owned()));
    }
    if is_secret {
        Secret::new(resource).map(Volume::Secret)
    } else {
        ConfigMap::new(resource).map(Volume::ConfigMap)
    }
}

/// Names the object that was [derived](derive) as `slot` by its content, and returns that
/// name. None if there is no such object.
///
/// So a release never changes what the old pods use, and they can still start if it fails.
pub(crate) fn name_by_content(cx: &mut Context<'_>, slot: &Slot<'_>) -> Result<Option<String>> {
    let key = slot.resource().key();
    let is_it = |object: &Object| {
        matches!(&object.role, Some(Role::Content(stem)) if *stem == key.name)
            && object.body["kind"] == key.kind.as_str()
            && object.body["metadata"]["namespace"] == key.namespace.as_str()
    };
    let Some(index) = cx.objects().iter().position(is_it) else {
        return Ok(None);
    };
    let body = cx.objects()[index].body.clone();
    let is_secret = key.kind == Kind::SECRET.name;
    if is_secret && slot.cluster().offline {
        return Ok(Some(key.name));
    }
    let mut name = format!(
        "{}-{:.NAME_DIGITS$}",
        key.name,
        checksum(cx, slot, &body, is_secret)?
    );
    // The name is as unknown as the content. The placeholder for a port is valid in one.
    if unknown::within(&body["data"]) || unknown::within(&body["stringData"]) {
        name = format!("{name}-{}", unknown::PORT);
    }
    let name = Kind::SECRET.fit(&name);
    cx.objects()[index].body["metadata"]["name"] = name.as_str().into();
    Ok(Some(name))
}

/// The checksum of what other instances put into the object of `slot`, if any does.
pub(crate) fn checksum_by_name(cx: &mut Context<'_>, slot: &Slot<'_>) -> Result<Option<String>> {
    let key = slot.resource().key();
    let is_secret = key.kind == Kind::SECRET.name;
    Ok(match cx.content(&key) {
        Some(_) if is_secret && slot.cluster().offline => Some(cx.later_text().to_owned()),
        Some(digest) if is_secret && digest != unknown::TEXT => {
            Some(names::digest(&json!([salt(cx)?, digest])))
        }
        digest => digest,
    })
}

fn checksum(cx: &mut Context<'_>, slot: &Slot<'_>, fields: &Value, secret: bool) -> Result<String> {
    Ok(match slot.outcome(cx, fields) {
        // With no cluster there is no stored salt, and a fresh one would make each render differ.
        Some(object) if !(secret && slot.cluster().offline) => {
            let salt = if secret { salt(cx)? } else { String::new() };
            names::digest(&json!([salt, stored(&object)]))
        }
        _ => cx.later_text().to_owned(),
    })
}

fn declare(cx: &mut Context<'_>, slot: &Slot<'_>, fields: Value, secret: bool) -> Result<Resource> {
    let checksum = checksum(cx, slot, &fields, secret)?;
    // Another instance may be about to change the object, and its entity already says to what.
    let checksum = match &slot.resource().checksum {
        Some(theirs) if slot.usage() == Usage::Get => theirs.clone(),
        _ => checksum,
    };
    Ok(Resource {
        checksum: Some(checksum),
        ..slot.declare(cx, fields)?
    })
}

/// An object's content as the server keeps it, so that a declared one and a live one compare equal.
fn stored(object: &Value) -> Map<String, Value> {
    let entries = |field| object[field].as_object().into_iter().flatten();
    let mut content: Map<_, _> = entries("data")
        .chain(entries("binaryData"))
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect();
    for (key, text) in entries("stringData") {
        content.insert(
            key.clone(),
            STANDARD.encode(text.as_str().unwrap_or_default()).into(),
        );
    }
    content
}

/// Without a salt, whoever reads a pod could test guesses at a secret against its checksum.
fn salt(cx: &mut Context<'_>) -> Result<String> {
    cx.remember_disposable("checksum-salt", |stored| match stored {
        Some(salt) => Ok(salt),
        None => {
            let mut bytes = [0; 24];
            getrandom::fill(&mut bytes)
                .map_err(|error| Error::new(format!("no randomness: {error}")))?;
            Ok(STANDARD.encode(bytes))
        }
    })
}
