//! A snapshot as the page gets it. web/src/api/types.ts has the same shape.

use std::path::Path;

use lodestate_model::{
    Masker,
    project::{Description, Diagnostic, OutlineInstance},
};
use serde_json::{Value, json};

use super::Snapshot;
use crate::{Settings, text::Document};

pub(super) fn of(
    snapshot: &Snapshot,
    findings: &[Diagnostic],
    settings: &Settings,
    masker: &Masker,
) -> Value {
    let shown = |file| snapshot.shown(file).map(Document::value).unwrap_or_default();
    let mut roots: Vec<_> = (0..snapshot.sources.len()).map(shown).collect();
    let instance = |instance: &OutlineInstance| {
        let written = snapshot.file_of(instance).map(|file| &roots[file]["instances"][&instance.key]);
        json!({"name": instance.name, "type": instance.type_id, "parent": instance.parent, "written": written})
    };
    let instances: Vec<_> = snapshot.outline.instances.iter().filter(|it| it.enabled).map(instance).collect();
    if let Some(main) = roots[0].as_object_mut() {
        main.remove("instances");
    }
    let mut diagnostics =
        snapshot.diagnostics.iter().chain(findings).map(|it| json!(on_field(snapshot, it))).collect();
    masker.json(&mut diagnostics);
    json!({
        "revision": snapshot.revision,
        "name": snapshot.outline.name.as_ref().unwrap_or(&snapshot.sources[0].name),
        "environment": settings.load.environment,
        "sandbox": settings.engine.sandbox,
        "files": snapshot.sources.iter().map(|source| &source.name).collect::<Vec<_>>(),
        "settings": roots[0],
        "components": snapshot.catalog.components.iter().map(component).collect::<Vec<_>>(),
        "instances": instances,
        "wires": snapshot.outline.edges,
        "diagnostics": diagnostics,
    })
}

/// An error in a reference names only its line, and belongs on the field that is there.
fn on_field(snapshot: &Snapshot, diagnostic: &Diagnostic) -> Diagnostic {
    let field = || {
        let (file, instance) = snapshot.locate_instance(diagnostic.instance.as_ref()?).ok()?;
        let (source, at) = (&snapshot.sources[file], diagnostic.location.as_ref()?);
        let here = Path::new(&at.file).file_name() == source.path.file_name();
        let path = source.written.as_ref().ok().filter(|_| here)?.path_at(at.line, at.column)?;
        Some(path.strip_prefix(&instance[..])?.iter().map(ToString::to_string).collect())
    };
    let mut located = diagnostic.clone();
    if located.path.is_empty() {
        located.path = field().unwrap_or_default();
    }
    located
}

/// Without its schema, which is large and is fetched when a form needs it.
fn component(component: &Description) -> Value {
    json!({
        "id": component.id,
        "title": component.title,
        "category": component.category,
        "icon": component.icon,
        "description": component.description,
        "composite": component.file.is_some(),
        "inputs": component.inputs,
        "outputs": component.outputs,
    })
}
