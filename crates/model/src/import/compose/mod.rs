//! Converts Compose files into a project file.
//!
//! The files are read into one model, as Compose would merge them. Then each key that is
//! carried over is taken out of its service, so whatever is left at the end is reported.

mod container;
mod credentials;
mod fields;
mod merge;
mod mounts;
mod network;
mod read;
mod service;
mod short_forms;
mod variables;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value};

use self::{service::Converter, variables::Variables};
use super::{Conversion, Notes, label, project};
use crate::{
    env_file,
    json::{entries, items, text},
    project::{Diagnostic, Files},
    yaml,
};

/// Compose reads this variable, and sets it for the files to use.
const PROJECT_NAME: &str = "COMPOSE_PROJECT_NAME";

/// What Compose would be run with.
pub struct Invocation<'a> {
    /// The absolute paths of the files, a later one over an earlier. One at least.
    pub paths: &'a [PathBuf],
    /// The profiles that are on.
    pub profiles: &'a [String],
    /// The project's name, in place of its own.
    pub name: Option<&'a str>,
    /// The variables of the shell.
    pub environment: BTreeMap<String, String>,
    /// The folder of the project file, from which paths are written.
    pub home: &'a Path,
    /// The disk.
    pub files: &'a dyn Files,
}

/// Whether a file with this content is meant for Compose.
pub fn is_compose(bytes: &[u8]) -> bool {
    let text = yaml::decode(bytes).unwrap_or_default();
    let keys = ["services", "include"];
    let starts = |line: &str| {
        keys.iter()
            .any(|it| line.trim_start_matches(['"', '\'']).starts_with(it))
    };
    text.lines().any(starts)
        || serde_json::from_str::<Value>(&text).is_ok_and(|it| it["services"].is_object())
}

/// Converts the files of `invocation`, with those that Compose would add.
pub fn convert(invocation: &Invocation<'_>) -> Result<Conversion, Diagnostic> {
    let mut notes = Notes::default();
    let folder = invocation
        .paths
        .first()
        .and_then(|it| it.parent())
        .unwrap_or(Path::new("/"));
    let mut known = invocation.environment.clone();
    known.insert("PWD".to_owned(), folder.to_string_lossy().into_owned());
    if let Ok(bytes) = invocation.files.read(&folder.join(".env")) {
        let own = env_file::interpolated(&bytes, &known)
            .map_err(|error| Diagnostic::new(format!(".env: {error}")))?;
        known = own.into_iter().chain(known).collect();
    }
    let mut variables = Variables::new(known);
    let mut reader = read::Reader {
        files: invocation.files,
        variables: &mut variables,
        folder,
        names: Vec::new(),
    };
    let mut model = reader.all(invocation.paths)?;
    let origin = reader.names.join(", ");

    let mut services = active_services(&mut model, invocation.profiles, &variables, &mut notes)?;
    for service in services.values_mut() {
        container::fill_in_from_env_files(service, &mut variables, invocation.files);
    }
    credentials::protect(&mut services, &mut variables);
    let own_name = variables.known(PROJECT_NAME).map(str::to_owned);
    let own_name = own_name.or_else(|| variables.resolve(text(&model["name"])));
    let own_name = own_name.filter(|it| !it.is_empty());
    let folder_name = folder.file_name().unwrap_or_default().to_string_lossy();
    let name = label(
        invocation
            .name
            .or(own_name.as_deref())
            .unwrap_or(&folder_name),
    );
    if let Some(variable) = variables.used.get_mut(PROJECT_NAME) {
        variable.value.get_or_insert_with(|| name.clone());
    }
    let mut converter = Converter::new(invocation, &name, &model, &services, variables, notes);
    for (service, fields) in &services {
        converter.service(service, fields.clone());
    }
    let Converter {
        instances,
        variables,
        mut notes,
        file_secrets,
        ..
    } = converter;
    for (key, _) in entries(&model).filter(|(key, _)| !is_understood(key)) {
        notes.add(None, format!("the top-level `{key}` is not carried over"));
    }
    let (vars, mut secrets) = variables.declarations(&mut notes);
    secrets.extend(file_secrets);
    let project = project(&name, &name, vars, secrets, instances);
    Ok(Conversion::new(&origin, &project, notes))
}

fn is_understood(key: &str) -> bool {
    key.starts_with("x-")
        || [
            "version", "name", "services", "volumes", "networks", "secrets", "configs",
        ]
        .contains(&key)
}

/// Those that `docker compose up` would start.
fn active_services(
    model: &mut Value,
    profiles: &[String],
    variables: &Variables,
    notes: &mut Notes,
) -> Result<Map<String, Value>, Diagnostic> {
    let by_variable = variables.known("COMPOSE_PROFILES").unwrap_or_default();
    let is_on = |name: &str| {
        profiles
            .iter()
            .map(String::as_str)
            .chain(by_variable.split(','))
            .any(|it| it == name || it == "*")
    };
    let mut active = Map::new();
    for (name, service) in entries(&model["services"]) {
        let mut service = service.clone();
        let own = fields::take(&mut service, "profiles");
        let own = Vec::from_iter(
            items(&own)
                .iter()
                .map(|it| variables.fill(text(it), |_| true)),
        );
        match own.first().filter(|_| !own.iter().any(|it| is_on(it))) {
            Some(profile) => notes.add(
                Some(name),
                format!("is left out, as by Compose. `--profile {profile}` takes it in"),
            ),
            None => drop(active.insert(name.clone(), service)),
        }
    }
    if active.is_empty() {
        return Err(Diagnostic::new("there is no service to convert").help(
            "they have to be under `services`, and one that has `profiles` needs `--profile`",
        ));
    }
    Ok(active)
}
