//! A snapshot as the page gets it. web/src/api/types.ts has the same shape.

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
        let file = snapshot.file_of(instance).filter(|_| instance.parent.is_none());
        let written = file.map(|file| &roots[file]["instances"][&instance.name]);
        json!({"name": instance.name, "type": instance.type_id, "parent": instance.parent, "written": written})
    };
    let instances: Vec<_> = snapshot.outline.instances.iter().filter(|it| it.enabled).map(instance).collect();
    if let Some(main) = roots[0].as_object_mut() {
        main.remove("instances");
    }
    let mut diagnostics = json!([&snapshot.diagnostics[..], findings].concat());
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
