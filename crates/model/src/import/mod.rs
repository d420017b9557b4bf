//! Turning what other tools have into a project file.

pub mod compose;
pub mod helm_release;
pub mod highstate;

use std::fmt;

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::{json::entries, names, yaml};

/// A converted project.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Conversion {
    /// The project file, which starts with the notes as comments.
    pub yaml: String,
    /// How many instances were carried over.
    pub instances: usize,
    /// Everything that was left out, works differently, or is still to be done.
    pub notes: Vec<Note>,
}

/// Something that did not come through as it was.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Note {
    /// What it is about, as the other tool calls that.
    pub instance: Option<String>,
    /// What happened, and what to do about it.
    pub message: String,
}

impl fmt::Display for Note {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.instance
            .iter()
            .try_for_each(|id| write!(formatter, "{id}: "))?;
        formatter.write_str(&self.message)
    }
}

#[derive(Default)]
struct Notes(Vec<Note>);

impl Notes {
    fn add(&mut self, instance: Option<&str>, message: impl Into<String>) {
        self.0.push(Note {
            instance: instance.map(str::to_owned),
            message: message.into(),
        });
    }
}

impl Conversion {
    /// `origin` says what the `project` was made from.
    fn new(origin: &str, project: &Value, Notes(notes): Notes) -> Self {
        let comment = |text: String| format!("# {}\n", text.replace(char::is_control, " "));
        let mut yaml = comment(format!("Converted from {origin}."));
        yaml.extend(notes.iter().map(|note| comment(format!("- {note}"))));
        let mut head = project.as_object().cloned().unwrap_or_default();
        let instances = head.shift_remove("instances").unwrap_or_default();
        yaml += &yaml::for_people(&head.into(), 0);
        let each = entries(&instances).map(|(name, it)| yaml::for_people(&json!({name: it}), 2));
        let each = Vec::from_iter(each);
        yaml += &match each.is_empty() {
            true => "instances: {}\n".to_owned(),
            false => format!("instances:\n{}", each.join("\n")),
        };
        Self {
            yaml,
            instances: each.len(),
            notes,
        }
    }
}

/// A project of this name, in a namespace of that name, whose `instances` are all in one cluster.
fn project(
    name: &str,
    namespace: &str,
    vars: Map<String, Value>,
    secrets: Map<String, Value>,
    instances: Map<String, Value>,
) -> Value {
    let mut project = json!({"name": label(name), "namespace": namespace});
    for (section, fields) in [("vars", vars), ("secrets", secrets)] {
        if !fields.is_empty() {
            project[section] = fields.into();
        }
    }
    project["defaults"] = json!({"k8sCluster": CLUSTER});
    project["instances"] = json!({CLUSTER: {"type": "k8s.existing-cluster.v1"}});
    for (name, instance) in instances {
        project["instances"][name] = instance;
    }
    project
}

/// The name of the cluster's instance.
const CLUSTER: &str = "cluster";

/// `text` as it has to be written to hold no reference.
fn literal(text: &str) -> String {
    text.replace("${{", "$${{")
}

/// The nearest DNS label.
fn label(name: &str) -> String {
    let dashed = name
        .to_ascii_lowercase()
        .replace(|character: char| !character.is_ascii_alphanumeric(), "-");
    let trimmed = Some(dashed.trim_matches('-')).filter(|name| !name.is_empty());
    names::shorten(trimmed.unwrap_or("imported"), names::LABEL_LIMIT)
}
