//! Where a kustomization names files.

use serde_json::Value;

/// Kustomize takes the one of these that a folder has.
pub(super) const FILE_NAMES: [&str; 3] =
    ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// What a named file is for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Objects, or a folder with a kustomization.
    Resource,
    /// The settings of a generator or transformer, which may name more files.
    Plugin,
    SecretData,
    ConfigMapData,
    Other,
}

use Purpose::{ConfigMapData, Other, Plugin, Resource, SecretData};

/// The paths of the fields. Each step may be a list, which stands for its items.
const IN_KUSTOMIZATION: &[(&str, Purpose)] = &[
    ("resources", Resource),
    ("bases", Resource),
    ("components", Resource),
    ("generators", Plugin),
    ("transformers", Plugin),
    ("validators", Plugin),
    ("crds", Other),
    ("configurations", Other),
    ("openapi.path", Other),
    ("patches.path", Other),
    ("patchesJson6902.path", Other),
    ("patchesStrategicMerge", Other),
    ("replacements.path", Other),
    ("secretGenerator.files", SecretData),
    ("secretGenerator.envs", SecretData),
    ("secretGenerator.env", SecretData),
    ("configMapGenerator.files", ConfigMapData),
    ("configMapGenerator.envs", ConfigMapData),
    ("configMapGenerator.env", ConfigMapData),
];
const IN_PLUGIN: [&str; 7] = [
    "path",
    "paths",
    "targetFilePath",
    "replacements.path",
    "files",
    "envs",
    "env",
];

/// One text that names a file, a folder or a URL.
pub(super) struct Reference<'a> {
    text: &'a mut String,
    /// Where the location starts. A generator's file may have `KEY=` before it.
    start: usize,
    pub(super) purpose: Purpose,
}

impl Reference<'_> {
    pub(super) fn location(&self) -> &str {
        &self.text[self.start..]
    }

    pub(super) fn redirect(&mut self, location: &str) {
        self.text.replace_range(self.start.., location);
    }

    /// Patches and plugins may be written out where a path could stand.
    pub(super) fn is_inline(&self) -> bool {
        self.text.contains('\n') || self.text.contains(": ") || self.text.starts_with('{')
    }
}

/// All those of a kustomization.
pub(super) fn of_kustomization(kustomization: &mut Value) -> Vec<Reference<'_>> {
    let purpose = |path: &str| {
        IN_KUSTOMIZATION
            .iter()
            .find(|(it, _)| it.eq_ignore_ascii_case(path))
            .map(|it| it.1)
    };
    let mut found = Vec::new();
    gather(kustomization, "", &purpose, &mut found);
    found
}

/// All those of a document, if that sets up one of Kustomize's own plugins.
pub(super) fn of_plugin(settings: &mut Value) -> Vec<Reference<'_>> {
    let sort = match settings["kind"].as_str() {
        Some("SecretGenerator") => SecretData,
        Some("ConfigMapGenerator") => ConfigMapData,
        _ => Other,
    };
    let mut found = Vec::new();
    if settings["apiVersion"] == "builtin" {
        gather(
            settings,
            "",
            &|path| IN_PLUGIN.contains(&path).then_some(sort),
            &mut found,
        );
    }
    found
}

fn gather<'a>(
    value: &'a mut Value,
    path: &str,
    purpose_of: &dyn Fn(&str) -> Option<Purpose>,
    found: &mut Vec<Reference<'a>>,
) {
    match value {
        Value::String(text) if !text.is_empty() => {
            let key_end = text.find('=').filter(|_| path.ends_with("files"));
            let start = key_end.map_or(0, |it| it + 1);
            found.extend(purpose_of(path).map(|purpose| Reference {
                text,
                start,
                purpose,
            }));
        }
        Value::Array(items) => {
            for item in items {
                gather(item, path, purpose_of, found);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                let inner = format!("{path}.{name}");
                gather(field, inner.trim_start_matches('.'), purpose_of, found);
            }
        }
        _ => {}
    }
}
