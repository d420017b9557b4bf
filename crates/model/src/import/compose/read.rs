//! From Compose files to one model: interpolated, in long forms, and merged.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::{
    fields::{listed, take},
    merge::{merge, remove},
    short_forms::Expander,
    variables::Variables,
};
use crate::{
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
    /// That of the first file.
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
    /// One file with a default name brings its override file along.
    pub(super) fn all(&mut self, paths: &[PathBuf]) -> Result<Value, Diagnostic> {
        let mut paths = paths.to_vec();
        if let [only] = &paths[..]
            && only
                .file_stem()
                .is_some_and(|it| DEFAULT_STEMS.iter().any(|stem| it == *stem))
        {
            let names = DEFAULT_STEMS
                .iter()
                .flat_map(|stem| ["yml", "yaml"].map(|it| format!("{stem}.override.{it}")));
            let mut beside = names.map(|name| self.folder.join(name));
            paths.extend(beside.find(|it| self.files.read(it).is_ok()));
        }
        self.merged(&paths, 0)
    }

    /// The paths in all of them start at the folder of the first.
    fn merged(&mut self, paths: &[PathBuf], level: usize) -> Result<Value, Diagnostic> {
        let folder = paths
            .first()
            .and_then(|it| it.parent())
            .unwrap_or(self.folder);
        let mut whole = json!({});
        for path in paths {
            let Layer {
                mut model,
                replaced,
            } = self.layer(path, folder, level)?;
            for include in listed(take(&mut model, "include")) {
                let written = listed(include.get("path").cloned().unwrap_or(include));
                let paths = written.iter().map(|it| self.locate(it, folder));
                let paths = paths.collect::<Result<Vec<_>, _>>()?;
                let mut included = self.merged(&paths, level + 1)?;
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
