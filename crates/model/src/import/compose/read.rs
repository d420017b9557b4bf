//! From Compose files to one model: interpolated, in long forms, and merged.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
};

use serde_json::{Map, Value, json};

use super::{
    fields::{listed, take},
    merge::{merge, remove},
    short_forms::Expander,
    variables::Variables,
};
use crate::{
    env_file,
    json::{entries, text},
    paths,
    project::{Diagnostic, Files},
    yaml::{self, Dialect, Kind, Node},
};

const SIZE_LIMIT_MIB: usize = 16;
/// Only files or services that name one another lead deeper.
const MOST_LEVELS: usize = 20;
const DEFAULT_STEMS: [&str; 2] = ["compose", "docker-compose"];
/// The sections that are maps of maps.
const SECTIONS: [&str; 5] = ["services", "volumes", "networks", "secrets", "configs"];

pub(super) struct Reader<'a> {
    pub(super) files: &'a dyn Files,
    pub(super) variables: &'a mut Variables,
    /// The folder of the first file.
    pub(super) folder: &'a Path,
    /// The files that have been read.
    pub(super) names: Vec<String>,
}

/// One file.
struct Layer {
    model: Value,
    /// The paths of what takes the place of all that earlier files have there.
    replaced: Vec<Vec<String>>,
}

impl Reader<'_> {
    /// One file with a default name brings its override file along, or gives way to those
    /// that `COMPOSE_FILE` names.
    pub(super) fn all(&mut self, paths: &[PathBuf]) -> Result<Value, Diagnostic> {
        let mut paths = paths.to_vec();
        if let [only] = &paths[..]
            && only
                .file_stem()
                .is_some_and(|it| DEFAULT_STEMS.iter().any(|stem| it == *stem))
        {
            if let Some(listed) = self
                .variables
                .known("COMPOSE_FILE")
                .filter(|it| !it.is_empty())
            {
                let listed = listed
                    .split(':')
                    .map(|it| paths::normalised(&self.folder.join(it)));
                return self.merged(&Vec::from_iter(listed), None, 0);
            }
            let names = DEFAULT_STEMS
                .iter()
                .flat_map(|stem| ["yml", "yaml"].map(|it| format!("{stem}.override.{it}")));
            let mut beside = names.map(|name| self.folder.join(name));
            paths.extend(beside.find(|it| self.files.read(it).is_ok()));
        }
        self.merged(&paths, None, 0)
    }

    /// The paths in all of them start at `folder`, or else at that of the first.
    fn merged(
        &mut self,
        paths: &[PathBuf],
        folder: Option<&Path>,
        level: usize,
    ) -> Result<Value, Diagnostic> {
        let folder = folder
            .or_else(|| paths.first()?.parent())
            .unwrap_or(self.folder);
        let mut whole = json!({});
        for path in paths {
            let Layer {
                mut model,
                replaced,
            } = self.layer(path, folder, level)?;
            for include in listed(take(&mut model, "include")) {
                let mut included = self.included(&include, folder, level + 1)?;
                take(&mut included, "name");
                merge(&mut whole, included, "");
            }
            let names = Vec::from_iter(entries(&model["services"]).map(|(it, _)| it.clone()));
            for name in names {
                model["services"][&name] =
                    self.extended(&model, &replaced, &name, folder, level)?;
            }
            replaced.iter().for_each(|path| remove(&mut whole, path));
            merge(&mut whole, model, "");
        }
        Ok(whole)
    }

    /// An included project has a folder and variables of its own. Those of its includer win.
    fn included(
        &mut self,
        include: &Value,
        folder: &Path,
        level: usize,
    ) -> Result<Value, Diagnostic> {
        let locate_all = |written: &Value| {
            let written = listed(written.clone());
            written
                .iter()
                .map(|it| self.locate(it, folder))
                .collect::<Result<Vec<_>, _>>()
        };
        let paths = locate_all(include.get("path").unwrap_or(include))?;
        let home = locate_all(&include["project_directory"])?.pop();
        let home = home.or_else(|| Some(paths.first()?.parent()?.to_owned()));
        let mut env_files = locate_all(&include["env_file"])?;
        if env_files.is_empty() {
            env_files.extend(
                home.iter()
                    .map(|it| it.join(".env"))
                    .filter(|it| self.files.read(it).is_ok()),
            );
        }
        let outer = self.variables.all_known().clone();
        for file in env_files {
            let name = paths::relative(&file, self.folder);
            let unread =
                |error: &dyn Display| Diagnostic::new(format!("cannot read {name}: {error}"));
            let bytes = self.files.read(&file).map_err(|it| unread(&it))?;
            let known = self.variables.all_known();
            known.extend(env_file::interpolated(&bytes, known).map_err(|it| unread(&it))?);
            known.extend(outer.clone());
        }
        let included = self.merged(&paths, home.as_deref(), level);
        *self.variables.all_known() = outer;
        included
    }

    /// The service `name` of `model`, over the one that it `extends`.
    fn extended(
        &mut self,
        model: &Value,
        replaced: &[Vec<String>],
        name: &str,
        folder: &Path,
        level: usize,
    ) -> Result<Value, Diagnostic> {
        let mut service = model["services"][name].clone();
        if !service.is_object() || level > MOST_LEVELS {
            return Err(Diagnostic::new(format!(
                "`extends` names `{name}`, which is missing or extends itself"
            )));
        }
        let extends = take(&mut service, "extends");
        let Some(base_name) = extends["service"].as_str().or(extends.as_str()) else {
            return Ok(service);
        };
        let base_name = &self.variables.fill(base_name, |_| true);
        let mut base = if extends["file"].is_string() {
            let path = self.locate(&extends["file"], folder)?;
            let folder = path.parent().unwrap_or(folder);
            let other = self.layer(&path, folder, level + 1)?;
            self.extended(&other.model, &other.replaced, base_name, folder, level + 1)?
        } else {
            self.extended(model, replaced, base_name, folder, level + 1)?
        };
        let own = replaced
            .iter()
            .filter_map(|it| it.strip_prefix(&["services".to_owned(), name.to_owned()]));
        own.for_each(|path| remove(&mut base, path));
        merge(&mut base, service, "");
        Ok(base)
    }

    fn locate(&self, written: &Value, folder: &Path) -> Result<PathBuf, Diagnostic> {
        let unset = || {
            Diagnostic::new("the path of an `include` or `extends` has a variable that is not set")
        };
        Ok(paths::normalised(&folder.join(
            self.variables.resolve(text(written)).ok_or_else(unset)?,
        )))
    }

    fn layer(&mut self, path: &Path, folder: &Path, level: usize) -> Result<Layer, Diagnostic> {
        let name = paths::relative(path, self.folder);
        if level > MOST_LEVELS {
            return Err(Diagnostic::new(format!(
                "{name} includes or extends itself"
            )));
        }
        let bytes = self
            .files
            .read(path)
            .map_err(|error| Diagnostic::new(format!("cannot read {name}: {error}")))?;
        let source = yaml::read(&name, path, &bytes, SIZE_LIMIT_MIB)?;
        let mut roots = Vec::new();
        let flaws = yaml::parse(&source, Dialect::Project, &mut |root| roots.push(root))?;
        if let Some(flaw) = flaws
            .into_iter()
            .find(|it| !it.message.contains("YAML tag"))
        {
            return Err(flaw);
        }
        let mut layer = Layer {
            model: json!({}),
            replaced: Vec::new(),
        };
        for root in &roots {
            check_shape(root)?;
            let mut model = self.value(root, &mut Vec::new(), &mut layer.replaced)?;
            Expander {
                variables: self.variables,
                folder,
            }
            .model(&mut model);
            merge(&mut layer.model, model, "");
        }
        if !self.names.contains(&name) {
            self.names.push(name);
        }
        Ok(layer)
    }

    /// Every scalar becomes its text as it is written, with marks for its variables.
    fn value(
        &mut self,
        node: &Node,
        path: &mut Vec<String>,
        replaced: &mut Vec<Vec<String>>,
    ) -> Result<Value, Diagnostic> {
        Ok(match &node.kind {
            Kind::Scalar(scalar) if scalar.is_null() => Value::Null,
            Kind::Scalar(scalar) => self
                .variables
                .interpolate(&scalar.text)
                .ok_or_else(|| {
                    node.span.conceal();
                    let problem =
                        Diagnostic::new("this has a `${` that is no variable").at(&node.span);
                    problem.help("write `$$` for a dollar")
                })?
                .into(),
            Kind::List(items) => {
                let items = items.iter().map(|it| self.value(it, path, &mut Vec::new()));
                items.collect::<Result<_, _>>()?
            }
            Kind::Map(entries) => {
                let mut map = Map::new();
                for entry in entries.iter() {
                    let key = &*entry.key.text;
                    // What an extension has counts where an alias brings it.
                    if path.is_empty() && key.starts_with("x-") {
                        continue;
                    }
                    let span = &entry.value.span;
                    let written = &span.source.text[span.range().start..];
                    path.push(key.to_owned());
                    if written.starts_with("!reset") || written.starts_with("!override") {
                        replaced.push(path.clone());
                    }
                    if !written.starts_with("!reset") {
                        map.insert(key.to_owned(), self.value(&entry.value, path, replaced)?);
                    }
                    path.pop();
                }
                map.into()
            }
        })
    }
}

fn check_shape(root: &Node) -> Result<(), Diagnostic> {
    let require_map = |node: &Node, what: &str| {
        let is_tagged = node.span.source.text[node.span.range().start..].starts_with('!');
        match node.kind {
            Kind::Map(_) => Ok(()),
            _ if node.is_null() || is_tagged => Ok(()),
            _ => Err(Diagnostic::new(format!("{what} must be a map")).at(&node.span)),
        }
    };
    require_map(root, "a Compose file")?;
    for (name, section) in SECTIONS.iter().filter_map(|it| Some((it, root.get(it)?))) {
        require_map(section, &format!("`{name}`"))?;
        for entry in section.entries() {
            require_map(&entry.value, &format!("`{}`", entry.key.text))?;
        }
    }
    Ok(())
}
