//! Has the loader judge a converted project, and takes out what it refuses.

use std::{
    collections::HashMap,
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;

use super::Notes;
use crate::{
    Registry,
    project::{Diagnostic, Files, LoadOptions, load},
    yaml,
};

struct OneFile(String);

impl Files for OneFile {
    fn read(&self, _: &Path) -> io::Result<Vec<u8>> {
        Ok(self.0.clone().into())
    }

    fn list(&self, _: &Path) -> io::Result<Vec<PathBuf>> {
        Err(io::ErrorKind::NotADirectory.into())
    }
}

/// Notes each arg and input that it removes, and each error that is left. `ids` are the
/// Highstate ids of the instances, by their names.
pub(super) fn prune(
    project: &mut Value,
    ids: &HashMap<&str, &str>,
    registry: &Arc<Registry>,
    notes: &mut Notes,
) {
    let id = |problem: &Diagnostic| ids.get(problem.instance.as_deref()?).copied();
    loop {
        let file = OneFile(yaml::to_string(project));
        let problems = load(
            Path::new("lodestate.yaml"),
            &LoadOptions::default(),
            registry.clone(),
            &file,
        )
        .diagnostics;
        let before = notes.0.len();
        for problem in &problems.0 {
            if let Some(path) = remove(project, problem) {
                let unknown = problem.message.starts_with("unknown field");
                let reason = if unknown {
                    "it has no counterpart"
                } else {
                    &problem.message
                };
                notes.add(id(problem), format!("`{path}` is left out: {reason}"));
            }
        }
        if notes.0.len() == before {
            for problem in &problems.0 {
                let help = problem
                    .help
                    .as_ref()
                    .map(|help| format!("; {help}"))
                    .unwrap_or_default();
                notes.add(
                    id(problem),
                    format!("still to do: {}{help}", problem.message),
                );
            }
            return;
        }
    }
}

/// Removes the field that `problem` is about, or the list that it is an item of, and
/// returns its path.
fn remove(project: &mut Value, problem: &Diagnostic) -> Option<String> {
    let instance = project["instances"].get_mut(problem.instance.as_deref()?)?;
    let mut path = &problem.path[..];
    let pointer = |path: &[String]| crate::json::pointer(path.iter().map(String::as_str));
    instance.pointer(&pointer(path))?;
    while let [parents @ .., name] = path
        && !parents.is_empty()
    {
        if let Value::Object(fields) = instance.pointer_mut(&pointer(parents))? {
            return fields.shift_remove(name).map(|_| path.join("."));
        }
        path = parents;
    }
    None
}
