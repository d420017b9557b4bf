use std::collections::HashMap;

use lodestate_model::project::{EdgeSort, Outline, OutlineInstance};
use serde_json::json;

use crate::{
    app::App,
    failure::{Exit, Result},
    text::{PLAIN, Text},
};

/// Print the graph of instances as Mermaid or DOT
///
/// An arrow leads from an instance to one that needs it: solid for an input, dotted for a
/// reference or dependsOn.
#[derive(clap::Args)]
pub(crate) struct Graph {
    /// The language to print it in
    #[arg(long, value_enum, default_value = "mermaid")]
    format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Mermaid,
    Dot,
}

impl Graph {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        let loaded = app.load()?;
        if !loaded.diagnostics.is_empty() {
            return Err(loaded.diagnostics.into());
        }
        let outline = &loaded.outline;
        let graph = json!({"instances": outline.instances, "edges": outline.edges()});
        app.output.result(graph, || draw(outline, self.format));
        Ok(Exit::Done)
    }
}

/// Nodes are numbered, since a name such as `end` or `graph` is a keyword in these languages.
fn draw(outline: &Outline, format: Format) -> Text {
    let nodes: Vec<_> = outline
        .instances
        .iter()
        .filter(|instance| instance.enabled)
        .enumerate()
        .collect();
    let ids: HashMap<_, _> = nodes
        .iter()
        .map(|(id, instance)| (instance.name.as_str(), *id))
        .collect();
    let mut text = match format {
        Format::Mermaid => Text::of(PLAIN, "flowchart LR"),
        Format::Dot => Text::of(PLAIN, "digraph {\n  rankdir=LR\n  node [shape=box]"),
    };
    children(&mut text, &nodes, None, format, 2);
    for edge in outline.edges() {
        let (Some(from), Some(to)) = (ids.get(edge.from.as_str()), ids.get(edge.to.as_str()))
        else {
            continue;
        };
        let solid = matches!(edge.sort, EdgeSort::Input | EdgeSort::Default);
        let label = quoted(
            edge.input
                .as_ref()
                .or(edge.output.as_ref())
                .map_or("after", String::as_str),
        );
        let line = match (format, solid) {
            (Format::Mermaid, true) => format!("n{from} -->|{label}| n{to}"),
            (Format::Mermaid, false) => format!("n{from} -.->|{label}| n{to}"),
            (Format::Dot, true) => format!("n{from} -> n{to} [label={label}]"),
            (Format::Dot, false) => format!("n{from} -> n{to} [label={label} style=dotted]"),
        };
        text.indent(2).line(PLAIN, line);
    }
    if let Format::Dot = format {
        text.line(PLAIN, "}");
    }
    text
}

fn children(
    text: &mut Text,
    nodes: &[(usize, &OutlineInstance)],
    parent: Option<&str>,
    format: Format,
    indent: usize,
) {
    for (id, instance) in nodes
        .iter()
        .filter(|(_, instance)| instance.parent.as_deref() == parent)
    {
        let label = quoted(&format!("{}: {}", instance.name, instance.type_id));
        let (open, close) = match (format, instance.composite) {
            (Format::Mermaid, false) => (format!("n{id}[{label}]"), None),
            (Format::Mermaid, true) => (format!("subgraph n{id}[{label}]"), Some("end")),
            (Format::Dot, false) => (format!("n{id} [label={label}]"), None),
            // In DOT only a node can have edges.
            (Format::Dot, true) => (
                format!("subgraph cluster{id} {{ n{id} [label={label} shape=tab]"),
                Some("}"),
            ),
        };
        text.indent(indent).line(PLAIN, open);
        if let Some(close) = close {
            children(text, nodes, Some(&instance.name), format, indent + 2);
            text.indent(indent).line(PLAIN, close);
        }
    }
}

/// A label without the characters that either language would act on.
fn quoted(label: &str) -> String {
    format!(
        "\"{}\"",
        label.replace(['"', '\\', '<', '>', '`', '\n'], "_")
    )
}
