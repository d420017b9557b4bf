//! Highstate's project file.

use std::path::Path;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::Notes;
use crate::{
    project::Diagnostic,
    yaml::{self, Dialect, Kind, Node, Scalar},
};

const SIZE_LIMIT_MIB: usize = 16;
/// The key that marks an arg as `{KEY: true, value: <YAML text>}`.
const YAML_TEXT: &str = "c857cac5-caa6-4421-b82c-e561fbce6367";
/// The keys that mark a value as an artifact or a secret, which live in Highstate's database.
const STORED: [&str; 2] = [
    "d55c63ac-3174-4756-808f-f778e99af0d1",
    "240e5789-6ae4-4b22-b9d8-87169e8b4bab",
];

#[derive(Deserialize)]
pub(super) struct Project {
    /// By their ids, `type:name`.
    pub instances: IndexMap<String, Instance>,
    #[serde(default)]
    pub hubs: IndexMap<String, Hub>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Instance {
    #[serde(rename = "type")]
    pub type_id: String,
    pub name: String,
    pub args: Map<String, Value>,
    pub inputs: IndexMap<String, Vec<Link>>,
    /// Hubs whose outputs go to one input, if they are of its type.
    pub hub_inputs: IndexMap<String, Vec<HubLink>>,
    /// Hubs whose outputs go to every input of their type.
    pub injection_inputs: Vec<HubLink>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

/// A bundle of outputs.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Hub {
    pub inputs: Vec<Link>,
    pub injection_inputs: Vec<HubLink>,
}

#[derive(Deserialize, PartialEq, Eq, Hash)]
#[serde(rename_all = "camelCase")]
pub(super) struct Link {
    pub instance_id: String,
    pub output: String,
    /// The dotted way to an entity that the output includes.
    pub path: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct HubLink {
    pub hub_id: String,
}

impl Project {
    pub(super) fn read(origin: &str, bytes: &[u8], notes: &mut Notes) -> Result<Self, Diagnostic> {
        let refuse = |reason: String| {
            let help =
                "name a file such as `projects/shop.yaml`, whose `instances` are keyed `type:name`";
            Diagnostic::new(format!("{origin} is not a Highstate project: {reason}")).help(help)
        };
        let mut project: Self = serde_path_to_error::deserialize(parse(origin, bytes)?)
            .map_err(|error| refuse(error.to_string()))?;
        for field in project.others.keys() {
            notes.add(
                None,
                format!(
                    "`{field}` is left out: it is not part of a Highstate project as known here"
                ),
            );
        }
        if project
            .instances
            .values()
            .any(|instance| instance.others.contains_key("position"))
        {
            notes.add(
                None,
                "positions are left out: the designer lays the graph out by itself",
            );
        }
        for (id, instance) in &mut project.instances {
            let (type_id, name) = id
                .split_once(':')
                .ok_or_else(|| refuse(format!("`{id}` is not an instance id")))?;
            for (field, from_id) in [(&mut instance.type_id, type_id), (&mut instance.name, name)] {
                if field.is_empty() {
                    from_id.clone_into(field);
                }
            }
            for field in instance
                .others
                .keys()
                .filter(|field| !matches!(field.as_str(), "id" | "kind" | "position"))
            {
                notes.add(
                    Some(id),
                    format!("`{field}` is left out: it has no counterpart"),
                );
            }
            instance.args.retain(|name, value| {
                let unpacked = unpack(name, value);
                unpacked
                    .map_err(|reason| {
                        notes.add(Some(id), format!("the arg `{name}` is left out: {reason}"))
                    })
                    .is_ok()
            });
        }
        Ok(project)
    }
}

/// Replaces an arg that holds YAML text by what the text says.
fn unpack(name: &str, value: &mut Value) -> Result<(), String> {
    if value[YAML_TEXT] == true
        && let Some(text) = value["value"].as_str()
    {
        *value = parse(name, text.as_bytes()).map_err(|problem| problem.to_string())?;
    }
    if STORED.iter().any(|key| value.get(key).is_some()) {
        return Err("its content is in Highstate's database, not in this file".to_owned());
    }
    Ok(())
}

fn parse(origin: &str, bytes: &[u8]) -> Result<Value, Diagnostic> {
    let source = yaml::read(origin, Path::new(""), bytes, SIZE_LIMIT_MIB)?;
    let mut roots = Vec::new();
    let flaws = yaml::parse(&source, Dialect::Project, &mut |root| roots.push(root))?;
    let extra = roots
        .get(1)
        .map(|root| Diagnostic::new("only one YAML document is expected").at(&root.span));
    flaws
        .into_iter()
        .next()
        .or(extra)
        .map_or_else(|| Ok(roots.first().map(value).unwrap_or_default()), Err)
}

/// Highstate writes YAML 1.2, in which `NO` and `on` are text and `010` is ten.
fn value(node: &Node) -> Value {
    match &node.kind {
        Kind::List(items) => items.iter().map(value).collect(),
        Kind::Map(entries) => entries
            .iter()
            .map(|entry| (entry.key.text.to_string(), value(&entry.value)))
            .collect(),
        Kind::Scalar(scalar @ Scalar { text, .. }) => match scalar.to_value() {
            Value::Bool(_) if !["true", "false"].contains(&&*text.to_lowercase()) => {
                Value::from(&**text)
            }
            Value::Number(_) if text.contains(['_', 'b']) && !text.starts_with("0x") => {
                Value::from(&**text)
            }
            number @ Value::Number(_) => text.parse::<i64>().map_or(number, Value::from),
            other => other,
        },
    }
}
