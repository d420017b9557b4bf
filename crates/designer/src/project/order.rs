//! Where people usually write the fields of a project file.

use lodestate_model::yaml::Step;

const PROJECT: &[&str] = &[
    "name",
    "namespace",
    "state",
    "include",
    "components",
    "vars",
    "keepVars",
    "environments",
    "defaultEnvironment",
    "secrets",
    "defaults",
    "instances",
    "outputs",
];
const ENVIRONMENT: &[&str] = &["namespace", "state", "vars", "secrets"];
const INSTANCE: &[&str] = &["type", "when", "forEach", "dependsOn", "inputs", "args"];

/// The fields that come after the one at `path`.
pub(super) fn later(path: &[Step]) -> &'static [&'static str] {
    let (usual, field) = match path {
        [field] => (PROJECT, field),
        [section, _, field] if section.key() == Some("environments") => (ENVIRONMENT, field),
        [section, _, field] if section.key() == Some("instances") => (INSTANCE, field),
        _ => return &[],
    };
    let place = usual.iter().position(|it| Some(*it) == field.key());
    place.map_or(&[], |place| &usual[place + 1..])
}
