//! Kustomize's patches, for what a chart's values do not reach.

use lodestate_model::{Error, Key, Result, chart::Manifest, yaml};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::merge;

const DIRECTIVE: &str = "$patch";

/// A change to some of a chart's objects.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Patch {
    /// The objects to change. Default: the one with the `kind` and `metadata.name` of the patch.
    pub target: Option<PatchTarget>,
    /// A strategic merge patch (a map) or a JSON patch (a list), as data or as YAML text.
    pub patch: Value,
}

/// The objects that have all of the given fields.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct PatchTarget {
    /// Their kind.
    pub kind: Option<String>,
    /// Their name.
    pub name: Option<String>,
    /// Their namespace.
    pub namespace: Option<String>,
    /// Their API group.
    pub group: Option<String>,
    /// Their API version, without the group.
    pub version: Option<String>,
}

impl PatchTarget {
    fn of(patch: &Value) -> Result<Self> {
        let text = |value: &Value| value.as_str().map(str::to_owned);
        match (text(&patch["kind"]), text(&patch["metadata"]["name"])) {
            (kind @ Some(_), name @ Some(_)) => Ok(Self {
                kind,
                name,
                ..Self::default()
            }),
            _ => Err(Error::new("say what to patch, with `target: {kind, name}`")),
        }
    }

    fn selects(&self, body: &Value, default_namespace: &str) -> bool {
        let key = Key::of("", body);
        let namespace = if key.namespace.is_empty() {
            default_namespace
        } else {
            &key.namespace
        };
        let version = body["apiVersion"]
            .as_str()
            .and_then(|text| text.rsplit('/').next())
            .unwrap_or_default();
        let pairs = [
            (&self.kind, key.kind.as_str()),
            (&self.name, &key.name),
            (&self.namespace, namespace),
            (&self.group, &key.group),
            (&self.version, version),
        ];
        pairs
            .iter()
            .all(|(wanted, found)| wanted.as_deref().is_none_or(|wanted| wanted == *found))
    }

    fn missing(&self, manifests: &[Manifest]) -> Error {
        let keys: Vec<_> = manifests
            .iter()
            .map(|manifest| Key::of("", &manifest.body))
            .collect();
        let of_kind = |key: &&Key| self.kind.as_ref() == Some(&key.kind);
        let any_of_kind = keys.iter().any(|key| of_kind(&key));
        let near: Vec<_> = keys
            .iter()
            .filter(|key| !any_of_kind || of_kind(key))
            .map(Key::to_string)
            .collect();
        Error::new(format!(
            "this patch matches no object of the chart, which has {}",
            near.join(", ")
        ))
        .at("target")
    }
}

impl Patch {
    /// A patch of the object with this kind and name.
    pub fn new(kind: &str, name: &str, patch: Value) -> Self {
        let target = PatchTarget {
            kind: Some(kind.into()),
            name: Some(name.into()),
            ..PatchTarget::default()
        };
        Self {
            target: Some(target),
            patch,
        }
    }

    pub(super) fn apply(&self, manifests: &mut Vec<Manifest>, namespace: &str) -> Result<()> {
        let patch = self.parsed().map_err(|error| error.at("patch"))?;
        let target = self
            .target
            .clone()
            .map_or_else(|| PatchTarget::of(&patch), Ok)?;
        let selected = |manifest: &Manifest| target.selects(&manifest.body, namespace);
        if !manifests.iter().any(selected) {
            return Err(target.missing(manifests));
        }
        if patch[DIRECTIVE] == "delete" {
            manifests.retain(|manifest| !selected(manifest));
            return Ok(());
        }
        for manifest in manifests.iter_mut().filter(|manifest| selected(manifest)) {
            let key = Key::of("", &manifest.body);
            let failed = |error| Error::new(format!("cannot patch {key}: {error}")).at("patch");
            change(&mut manifest.body, patch.clone()).map_err(failed)?;
        }
        Ok(())
    }

    fn parsed(&self) -> Result<Value> {
        let patch = match &self.patch {
            Value::String(text) => {
                let documents = yaml::documents("patch", text.as_bytes())
                    .map_err(|error| Error::new(error.message))?;
                <[Value; 1]>::try_from(documents).map_or(Value::Null, |[only]| only)
            }
            patch => patch.clone(),
        };
        match patch {
            Value::Object(_) | Value::Array(_) => Ok(patch),
            _ => Err(Error::new(
                "a patch is a map of fields, or a list of JSON patch operations",
            )),
        }
    }
}

fn change(body: &mut Value, mut patch: Value) -> Result<()> {
    if let Value::Object(fields) = &mut patch {
        // These say which object the patch was written for. They rename nothing.
        fields.retain(|name, _| name != "apiVersion" && name != "kind");
        fields
            .get_mut("metadata")
            .and_then(Value::as_object_mut)
            .map(|metadata| metadata.shift_remove("name"));
        follow_directives(body, &mut patch)?;
        merge(body, patch);
    } else {
        json_patch::patch(body, &json_patch::Patch::deserialize(&patch)?).map_err(Error::new)?;
    }
    if !["/apiVersion", "/kind", "/metadata/name"]
        .iter()
        .all(|path| body.pointer(path).is_some_and(Value::is_string))
    {
        return Err(Error::new("it would lose its `apiVersion`, `kind` or name"));
    }
    Ok(())
}

/// Carries out `$patch: delete` and `$patch: replace` on `base`, and leaves a plain merge
/// in `patch`.
fn follow_directives(base: &mut Value, patch: &mut Value) -> Result<()> {
    match patch {
        Value::Object(fields) => match fields.shift_remove(DIRECTIVE) {
            Some(word) if word == "delete" => *patch = Value::Null,
            Some(word) if word == "replace" => *base = Value::Null,
            Some(word) if word != "merge" => {
                return Err(Error::new(format!(
                    "`$patch` is `merge`, `replace` or `delete`, not {word}"
                )));
            }
            _ => {
                for (name, field) in fields {
                    follow_directives(base.get_mut(name).unwrap_or(&mut Value::Null), field)?;
                }
            }
        },
        Value::Array(items) => {
            let mut absent = Vec::new();
            let present = base.as_array_mut().unwrap_or(&mut absent);
            let mut rest = Vec::new();
            for mut item in std::mem::take(items) {
                let fields = item.as_object().cloned().unwrap_or_default();
                if item[DIRECTIVE] == "delete" {
                    present.retain(|other| !has_all(other, &fields));
                } else if item[DIRECTIVE] == "replace" && fields.len() == 1 {
                    present.clear();
                } else {
                    let named = present
                        .iter_mut()
                        .find(|other| other.get("name").is_some_and(|name| *name == item["name"]));
                    match named {
                        Some(named) if item[DIRECTIVE] == "replace" => {
                            follow_directives(&mut Value::Null, &mut item)?;
                            named.clone_from(&item);
                        }
                        named => follow_directives(named.unwrap_or(&mut Value::Null), &mut item)?,
                    }
                    rest.push(item);
                }
            }
            *items = rest;
        }
        _ => {}
    }
    Ok(())
}

fn has_all(item: &Value, fields: &Map<String, Value>) -> bool {
    fields
        .iter()
        .all(|(name, value)| name == DIRECTIVE || item[name] == *value)
}
