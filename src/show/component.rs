//! The catalog of components, for the terminal.

use std::collections::BTreeMap;

use lodestate_model::{
    Port,
    project::{Catalog, Description},
};

use super::{
    args::{self, Row},
    example::Example,
};
use crate::text::{self, Text};

const WIDTH: usize = 100;

pub(crate) fn categories(catalog: &Catalog) -> BTreeMap<&str, Vec<&Description>> {
    let mut categories = BTreeMap::<_, Vec<_>>::new();
    for component in &catalog.components {
        categories
            .entry(component.category.as_str())
            .or_default()
            .push(component);
    }
    categories
}

pub(crate) fn list(catalog: &Catalog) -> Text {
    let mut text = Text::default();
    let width = text::widest(catalog.components.iter().map(|component| &component.id));
    for (category, components) in categories(catalog) {
        text.line(text::BOLD, category);
        for component in components {
            text.indent(2)
                .add(text::CYAN, format!("{:width$}  ", component.id))
                .line(text::PLAIN, &component.title);
        }
        text.end();
    }
    text.line(text::DIM, "`lodestate components TYPE` describes one.");
    text
}

pub(crate) fn describe(component: &Description) -> Text {
    let mut text = Text::default();
    text.add(text::BOLD, &component.id)
        .line(text::PLAIN, format!(": {}", component.title));
    if let Some(file) = &component.file {
        text.line(
            text::DIM,
            format!("Defined in {}", crate::files::shown(file).display()),
        );
    }
    for paragraph in component
        .description
        .split("\n\n")
        .filter(|paragraph| !paragraph.trim().is_empty())
    {
        text.end().line(
            text::PLAIN,
            text::wrap(&paragraph.replace('\n', " "), 0, 0, WIDTH),
        );
    }
    let [(_, args), inputs, outputs] = sections(component);
    let example = Example::of(component, &args);
    text.end().line(text::BOLD, "Example");
    text.line(text::PLAIN, &example.yaml);
    let (common, more): (Vec<_>, _) = args.into_iter().partition(|row| example.sets(row));
    let (first, more) = match common.is_empty() {
        true => (("Args", more), common),
        false => (("Common args", common), more),
    };
    let sections = [first, inputs, outputs, ("More args", more)];
    for (heading, rows) in sections.into_iter().filter(|(_, rows)| !rows.is_empty()) {
        text.end().line(text::BOLD, heading);
        for row in rows {
            text.indent(2)
                .add(text::CYAN, &row.path)
                .line(text::DIM, format!("  {}", row.shape));
            if !row.description.is_empty() {
                text.indent(6)
                    .line(text::PLAIN, text::wrap(&row.description, 6, 6, WIDTH));
            }
        }
    }
    text
}

/// The args, inputs and outputs that a component has.
pub(crate) fn sections(component: &Description) -> [(&'static str, Vec<Row>); 3] {
    let ports = |ports: &[Port], required| ports.iter().map(|port| row(port, required)).collect();
    [
        ("Args", args::rows(component.resolved_args())),
        ("Inputs", ports(&component.inputs, ", required")),
        ("Outputs", ports(&component.outputs, "")),
    ]
}

fn row(port: &Port, required: &str) -> Row {
    let entity = port.entity.as_ref().map_or("value", |entity| &entity.id);
    let list = if port.multiple { "list of " } else { "" };
    Row {
        path: port.name.clone(),
        shape: format!(
            "{list}{entity}{}",
            if port.required { required } else { "" }
        ),
        is_required: port.required,
        description: args::one_line(&port.description),
    }
}
