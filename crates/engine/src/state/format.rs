//! The versions of what is stored, and the migrations from each to the next.

use lodestate_model::{
    MASK,
    json::{self, entries, items, text},
};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{inventory::Inventory, values::Values};
use crate::{
    code::Code,
    error::{Error, Result},
};

/// The version of everything in state. A change to what is stored needs a new one, and a migration.
pub(crate) const FORMAT: u64 = 2;

/// One of the two documents of state. A killed run can leave them in different formats.
pub(super) trait Versioned: DeserializeOwned {
    /// At index N, what turns format N + 1 into the next.
    const MIGRATIONS: [fn(Value) -> Value; FORMAT as usize - 1];

    /// Reads JSON text of this `format`.
    fn parse(format: u64, text: &[u8]) -> serde_json::Result<Self> {
        if format == FORMAT {
            return serde_json::from_slice(text);
        }
        Self::migrate(format, serde_json::from_slice(text)?)
    }

    fn migrate(format: u64, document: Map<String, Value>) -> serde_json::Result<Self> {
        let mut document = Value::Object(document);
        for (_, migrate) in (1..)
            .zip(Self::MIGRATIONS)
            .filter(|(from, _)| *from >= format)
        {
            document = migrate(document);
        }
        serde_json::from_value(document)
    }
}

impl Versioned for Inventory {
    const MIGRATIONS: [fn(Value) -> Value; 1] = [inventory_1_to_2];
}

impl Versioned for Values {
    const MIGRATIONS: [fn(Value) -> Value; 1] = [values_1_to_2];
}

/// The format that a document names. Refuses one that this version cannot know.
pub(super) fn check(format: Option<u64>) -> Result<u64> {
    match format.unwrap_or(1) {
        format if format > FORMAT => Err(Error::of(
            Code::NewerFormat,
            format!(
                "this state has format {format}, written by a newer Lodestate; this one reads up to {FORMAT}. \
                 Upgrade Lodestate"
            ),
        )),
        format => Ok(format),
    }
}

/// Format 1 told the sorts of stored value apart by a prefix of their names.
fn section_1(name: &str) -> (&'static str, &str) {
    match name.split_once(':') {
        Some(("secret", name)) => ("secrets", name),
        Some(("instance", name)) => ("instances", name),
        Some(("chart", name)) => ("charts", name),
        Some(("hooks", name)) => ("hooks", name.strip_prefix("chart:").unwrap_or(name)),
        Some(("patch", name)) => ("overwritten", name),
        _ => ("shared", name.strip_prefix("shared:").unwrap_or(name)),
    }
}

fn inventory_1_to_2(mut inventory: Value) -> Value {
    let pairs = inventory
        .get_mut("entries")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten();
    for entry in pairs.filter_map(|pair| pair.get_mut(1)) {
        rename(entry, "seal", "syncDigest");
        rename(entry, "done", "doneDigest");
    }
    let instances = inventory
        .get_mut("instances")
        .and_then(Value::as_object_mut);
    for record in instances
        .into_iter()
        .flat_map(Map::values_mut)
        .filter(|record| record.is_object())
    {
        let mut values = Vec::new();
        let mut releases = Vec::new();
        for name in items(&record["values"]) {
            match section_1(text(name)) {
                ("hooks", release) => releases.push(json!(release)),
                (section, name) => values.push(json!({"section": section, "name": name})),
            }
        }
        record["values"] = values.into();
        record["releases"] = releases.into();
        let mut outputs = record["outputs"].take();
        if !outputs.is_null() {
            let mut redacted = Map::new();
            omit_masked(&mut String::new(), &mut outputs, &mut redacted);
            let secret_paths = Vec::from_iter(redacted.keys().cloned());
            redacted.retain(|_, value| value != MASK);
            record["outputs"] =
                json!({"values": outputs, "secretPaths": secret_paths, "redacted": redacted});
        }
    }
    inventory
}

/// Format 1 kept outputs with the mask in place of each secret.
fn omit_masked(pointer: &mut String, value: &mut Value, omitted: &mut Map<String, Value>) {
    if text(value).contains(MASK) || entries(value).any(|(key, _)| key.contains(MASK)) {
        omitted.insert(pointer.clone(), value.take());
        return;
    }
    json::for_each_child(pointer, value, |pointer, child| {
        omit_masked(pointer, child, omitted)
    });
}

fn values_1_to_2(old: Value) -> Value {
    let mut values = json!({});
    let Value::Object(old) = old else {
        return values;
    };
    for (name, mut value) in old {
        match section_1(&name) {
            (section @ ("hooks" | "overwritten"), name) => {
                rename(&mut value, "farewell", "deleteHooks");
                values[section][name] = value;
            }
            (section, name) => {
                let is_secret = |manifest: &Value| manifest["body"]["kind"] == "Secret";
                // These are the library's salt, and its leaf certificates:
                // `local-ca/CA/SECRET/DIGEST`.
                let is_leaf = name.starts_with("local-ca/") && name.split('/').count() == 4;
                let disposable = match section {
                    "charts" => !items(&value["release"]["manifests"]).iter().any(is_secret),
                    "shared" => name == "checksum-salt" || is_leaf,
                    _ => false,
                };
                values["stored"][section][name] = json!({"value": value, "disposable": disposable});
            }
        }
    }
    values
}

fn rename(object: &mut Value, old: &str, new: &str) {
    if let Some(value) = object
        .as_object_mut()
        .and_then(|fields| fields.shift_remove(old))
    {
        object[new] = value;
    }
}
