//! A snapshot as the page gets it. The page's TypeScript types are generated from these.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use lodestate_model::{
    Masker, Port,
    json::entries,
    project::{Description, Diagnostic, Edge, OutlineInstance, SYNTAX},
    shape::{ResolvedSchema, ShapeId},
    yaml::Document,
};
use serde::Serialize;
use serde_json::{Value, json};
use ts_rs::TS;

use super::{Snapshot, positions::Point};
use crate::numbers;

/// The project as it is on disk.
#[derive(Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "Project")]
pub(crate) struct View<'a> {
    /// Counts the changes to the project's files.
    revision: u64,
    name: &'a str,
    environment: Option<&'a str>,
    /// Those that it declares, with the patterns of previews.
    environments: &'a [String],
    sandbox: bool,
    files: Vec<&'a str>,
    /// What the project's files say, but for the instances.
    settings: Value,
    syntax: SyntaxView,
    components: Vec<ComponentView<'a>>,
    instances: Vec<InstanceView<'a>>,
    /// All that are taken, also by a `forEach` and by an instance that `when` leaves out.
    names: BTreeSet<&'a str>,
    wires: Vec<Edge>,
    diagnostics: Vec<Diagnostic>,
    #[serde(flatten)]
    edit_state: EditState,
}

#[derive(Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(super) struct EditState {
    /// Counts every update, those of positions and history too.
    pub(super) serial: u64,
    pub(super) positions: BTreeMap<String, Point>,
    pub(super) can_undo: bool,
    pub(super) can_redo: bool,
}

/// The shapes of a project file, for the forms of what is not a component's args.
#[derive(Serialize, TS)]
#[ts(rename = "Syntax")]
struct SyntaxView {
    schema: &'static ResolvedSchema,
    instance: ShapeId,
    /// The fields of an instance that say how the engine treats it.
    settings: &'static [String],
}

/// A unit or a composite, without its schema, which is large and is fetched when a form needs it.
#[derive(Serialize, TS)]
#[ts(rename = "Component")]
struct ComponentView<'a> {
    id: &'a str,
    title: &'a str,
    category: &'a str,
    icon: &'a str,
    description: &'a str,
    composite: bool,
    inputs: Vec<PortView<'a>>,
    outputs: Vec<PortView<'a>>,
}

/// An input or an output.
#[derive(Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[ts(rename = "Port")]
struct PortView<'a> {
    #[serde(flatten)]
    port: &'a Port,
    /// The type ids of the inputs that its entity can be wired to.
    accepted_as: Vec<&'a str>,
}

#[derive(Serialize, TS)]
#[ts(rename = "Instance")]
struct InstanceView<'a> {
    name: &'a str,
    r#type: &'a str,
    parent: Option<&'a str>,
    /// What it is written under: for the members of a `forEach`, the name that they share.
    key: &'a str,
    /// What its file says under its name. For the child of a composite, that is the
    /// composite's file.
    written: &'a Value,
}

/// The [`View`] as JSON, with credentials masked.
pub(super) fn of(
    snapshot: &Snapshot,
    findings: &[Diagnostic],
    edit_state: EditState,
    masker: &Masker,
) -> Value {
    let shown = |file| {
        snapshot
            .shown(file)
            .map(Document::value)
            .unwrap_or_default()
    };
    let roots: Vec<_> = (0..snapshot.sources.len()).map(shown).collect();
    let enabled = snapshot
        .outline
        .instances
        .iter()
        .filter(|instance| instance.enabled);
    let own = snapshot
        .outline
        .instances
        .iter()
        .filter(|it| it.parent.is_none());
    let mut view = json!(View {
        revision: snapshot.revision,
        name: snapshot
            .outline
            .name
            .as_ref()
            .unwrap_or(&snapshot.sources[0].name),
        environment: snapshot.environment(),
        environments: &snapshot.outline.environments,
        sandbox: snapshot.settings.engine.sandbox,
        files: snapshot
            .sources
            .iter()
            .map(|source| source.name.as_str())
            .collect(),
        settings: settings(snapshot.project_files().map(|file| &roots[file])),
        syntax: SyntaxView {
            schema: &SYNTAX.schema,
            instance: SYNTAX.instance,
            settings: &SYNTAX.settings
        },
        components: snapshot.catalog.components.iter().map(component).collect(),
        instances: enabled.map(|it| instance(it, snapshot, &roots)).collect(),
        names: own.flat_map(|it| [&*it.name, &*it.key]).collect(),
        wires: snapshot.outline.edges(),
        diagnostics: snapshot
            .diagnostics
            .iter()
            .chain(findings)
            .map(|it| on_field(snapshot, it))
            .collect(),
        edit_state,
    });
    masker.json(&mut view["diagnostics"]);
    numbers::keep_exact(&mut view);
    view
}

fn settings<'a>(files: impl Iterator<Item = &'a Value>) -> Value {
    let mut all = json!({});
    for (name, section) in files
        .flat_map(entries)
        .filter(|(name, _)| *name != "instances")
    {
        match (&mut all[name], section) {
            (Value::Object(known), Value::Object(more)) => known.extend(more.clone()),
            (unset @ Value::Null, _) => *unset = section.clone(),
            _ => {}
        }
    }
    all
}

/// `roots` has the content of each of the snapshot's files.
fn instance<'a>(
    instance: &'a OutlineInstance,
    snapshot: &Snapshot,
    roots: &'a [Value],
) -> InstanceView<'a> {
    InstanceView {
        name: &instance.name,
        r#type: &instance.type_id,
        parent: instance.parent.as_deref(),
        key: &instance.key,
        written: snapshot.file_of(instance).map_or(&Value::Null, |file| {
            &roots[file]["instances"][&instance.key]
        }),
    }
}

/// An error in a reference names only its line, and belongs on the field that is there.
fn on_field(snapshot: &Snapshot, diagnostic: &Diagnostic) -> Diagnostic {
    let field = || {
        let (file, instance) = snapshot
            .locate_instance(diagnostic.instance.as_ref()?)
            .ok()?;
        let source = &snapshot.sources[file];
        let at = diagnostic.location.as_ref()?;
        let here = Path::new(&at.file).file_name() == source.path.file_name();
        let path = source
            .written
            .as_ref()
            .ok()
            .filter(|_| here)?
            .path_at(at.line, at.column)?;
        Some(
            path.strip_prefix(&instance[..])?
                .iter()
                .map(ToString::to_string)
                .collect(),
        )
    };
    let mut located = diagnostic.clone();
    if located.path.is_empty() {
        located.path = field().unwrap_or_default();
    }
    located
}

fn component(component: &Description) -> ComponentView<'_> {
    ComponentView {
        id: &component.id,
        title: &component.title,
        category: &component.category,
        icon: &component.icon,
        description: &component.description,
        composite: component.file.is_some(),
        inputs: component.inputs.iter().map(port).collect(),
        outputs: component.outputs.iter().map(port).collect(),
    }
}

fn port(port: &Port) -> PortView<'_> {
    let accepted_as = port
        .entity
        .iter()
        .flat_map(|entity| entity.accepted_as())
        .map(|(id, _)| id)
        .collect();
    PortView { port, accepted_as }
}
