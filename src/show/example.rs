//! An instance of a component, to copy into a project.

use lodestate_model::{project::Description, yaml};
use serde_json::Value;

use super::args::Row;

const EXAMPLES: &str = include_str!("examples.yaml");

pub(super) struct Example {
    /// As it stands under `instances`.
    pub(super) yaml: String,
    args: Value,
}

impl Example {
    /// The example of a standard component, or else the least that one takes. `args` are its rows.
    pub(super) fn of(component: &Description, args: &[Row]) -> Self {
        let declaration = format!("    type: {}", component.id);
        let (_, instances) = EXAMPLES.split_once("instances:\n").unwrap_or_default();
        let mut blocks = instances.split("\n\n");
        let written = blocks.find(|block| block.lines().any(|line| line == declaration));
        let yaml = written.map_or_else(|| skeleton(component, args), |it| it.trim_end().to_owned());
        let documents = yaml::documents("", yaml.as_bytes()).unwrap_or_default();
        let instance = documents
            .iter()
            .filter_map(Value::as_object)
            .flatten()
            .next();
        let args = instance
            .map(|(_, it)| it["args"].clone())
            .unwrap_or_default();
        Self { yaml, args }
    }

    /// Whether it sets the arg of this row.
    pub(super) fn sets(&self, row: &Row) -> bool {
        let pointer = row.path.replace("[]", ".0").replace('.', "/");
        self.args.pointer(&format!("/{pointer}")).is_some()
    }
}

/// The required inputs and args, each with its type in place of a value.
fn skeleton(component: &Description, args: &[Row]) -> String {
    let mut yaml = format!("  my-instance:\n    type: {}", component.id);
    let inputs = component.inputs.iter().filter(|it| it.required);
    let inputs = inputs.map(|it| (&it.name, "instance"));
    let args = args
        .iter()
        .filter(|it| it.is_required && !it.path.contains('.'));
    let args = args.map(|it| (&it.path, it.shape.split(',').next().unwrap_or_default()));
    for (heading, fields) in [("inputs", Vec::from_iter(inputs)), ("args", args.collect())] {
        if !fields.is_empty() {
            yaml += &format!("\n    {heading}:");
        }
        for (name, shape) in fields {
            yaml += &format!("\n      {name}: <{shape}>");
        }
    }
    yaml
}
