//! The project as it was on disk at one moment.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use lodestate_engine::{Checkouts, Events, Loader, Options, Session};
use lodestate_model::{
    project::{self, Catalog, Description, Diagnostic, Outline, OutlineInstance, Project},
    shape::ResolvedSchema,
    yaml::{Document, Node, Step},
};
use serde_json::{Value, json};

use super::{
    Place,
    conceal::Placeholders,
    disk::{Reads, Recorder},
    secrets::Secrets,
};
use crate::{Error, Result, Settings};

pub(crate) struct Snapshot {
    /// Grows with every change to the files.
    pub(crate) revision: u64,
    /// What it was loaded with, the chosen environment included.
    pub(crate) settings: Settings,
    /// The instances that have no errors.
    pub(crate) project: Option<Arc<Project>>,
    pub(crate) diagnostics: Vec<Diagnostic>,
    pub(crate) outline: Outline,
    pub(super) catalog: Catalog,
    /// The main file comes first.
    pub(super) sources: Vec<Source>,
    pub(super) reads: Reads,
}

/// One of the project's files.
pub(super) struct Source {
    pub(super) path: PathBuf,
    /// Its path from the project's folder.
    pub(super) name: String,
    pub(super) written: Result<Document>,
    /// The same with its credentials concealed.
    shown: Result<Document>,
}

impl Snapshot {
    pub(super) fn load(
        settings: &Settings,
        checkouts: &Checkouts,
        units: &Catalog,
        revision: u64,
        placeholders: &mut Placeholders,
    ) -> Self {
        let recorder = Recorder {
            checkouts,
            reads: Default::default(),
        };
        let loaded = project::load(
            &settings.file,
            &settings.load,
            settings.registry.clone(),
            &recorder,
        );
        let catalog = loaded.add_composites(units.clone());
        let reads = recorder.reads.into_inner();
        let mut paths = loaded.outline.files.clone();
        if paths.is_empty() {
            paths.push(settings.file.clone());
        }
        let folder = paths[0].with_file_name("");
        let names = paths.iter().map(|path| {
            path.strip_prefix(&folder)
                .unwrap_or(path)
                .display()
                .to_string()
        });
        let parsed: Vec<_> = paths
            .iter()
            .zip(names)
            .map(|(path, name)| (path, parse(&reads, path, &name), name))
            .collect();
        let documents = parsed
            .iter()
            .filter_map(|(_, written, _)| written.as_ref().ok());
        let secrets = Secrets::find(
            documents,
            &catalog,
            &settings.load.vars,
            &placeholders.masker,
        );
        let source = |(path, written, name): (&PathBuf, Result<Document>, String)| {
            let shown = written
                .as_ref()
                .map_err(Error::clone)
                .and_then(|written| placeholders.conceal(written, &secrets));
            Source {
                path: path.clone(),
                name,
                written,
                shown,
            }
        };
        let sources = parsed.into_iter().map(source).collect();
        let project = loaded.project.map(Arc::new);
        let diagnostics = loaded.diagnostics.0;
        Self {
            revision,
            settings: settings.clone(),
            project,
            diagnostics,
            outline: loaded.outline,
            catalog,
            sources,
            reads,
        }
    }

    /// The environment that it was loaded for, by choice or by default.
    pub(crate) fn environment(&self) -> Option<&str> {
        let loaded = self.project.as_ref().map(|it| it.environment.as_deref());
        loaded.unwrap_or(self.settings.load.environment.as_deref())
    }

    /// A session that looks at `project`.
    pub(crate) fn onlooker(&self, project: Arc<Project>, events: Events) -> Session {
        let options = self.settings.engine.clone();
        Session::new(project, Some(self.loader()), options, events)
    }

    /// A session that can apply the project. It reads the files itself, for the history.
    pub(crate) fn session(&self, options: Options, events: Events) -> Result<Session> {
        let file = self.settings.load.current_dir.join(&self.settings.file);
        Ok(Session::load(&file, self.loader(), options, events)?)
    }

    fn loader(&self) -> Loader {
        let Settings {
            file,
            load,
            registry,
            ..
        } = self.settings.clone();
        lodestate_engine::loader(file, load, registry)
    }

    /// The project, if nothing is wrong with it.
    pub(crate) fn valid(&self) -> Result<Arc<Project>> {
        self.project
            .clone()
            .filter(|_| self.diagnostics.is_empty())
            .ok_or_else(|| self.diagnostics[..].into())
    }

    /// Enough of the project to reach its state.
    pub(crate) fn applied(&self) -> Result<Arc<Project>> {
        self.project
            .clone()
            .filter(|project| project.state.cluster.is_some())
            .map_or_else(|| self.valid(), Ok)
    }

    /// What decides which clusters and which state the project leads to.
    pub(crate) fn connection(&self) -> Value {
        let instances = self.project.iter().flat_map(|project| &project.instances);
        let connecting = instances
            .filter(|instance| instance.component.meta.connects)
            .map(|instance| {
                let (file, path) = self
                    .locate_instance(instance.name.split('/').next()?)
                    .ok()?;
                Some(
                    self.sources[file]
                        .written
                        .as_ref()
                        .ok()?
                        .root()
                        .at(&path)?
                        .value(),
                )
            });
        let main = self.sources[0].written.as_ref().ok().map(Document::root);
        let section = |name: &str| {
            main.and_then(|root| root.at(&[name.into()]))
                .map(Node::value)
        };
        let sections = ["name", "state", "vars", "secrets", "environments"].map(section);
        let environment = self.environment().map(Value::from);
        connecting.chain(sections).chain([environment]).collect()
    }

    /// The JSON Schema of a component's args. The page reads only the shapes in it: those of
    /// the args under `x-resolved`, and those of a unit's outputs under `x-outputs`.
    pub(crate) fn args_schema(&self, id: &str) -> Result<Value> {
        let description = self.description(id)?;
        let unit = self.settings.registry.component(id);
        let mut args = Value::clone(&description.args);
        args["x-resolved"] = json!(description.resolved_args());
        args["x-outputs"] = json!(unit.map(|it| ResolvedSchema::new(it.outputs_schema())));
        Ok(args)
    }

    pub(super) fn description(&self, id: &str) -> Result<&Description> {
        self.catalog.find(id).map_err(Error::new)
    }

    /// The text of a file as the page may see it.
    pub(crate) fn shown(&self, file: usize) -> Result<&Document> {
        self.sources[file].shown.as_ref().map_err(Error::clone)
    }

    /// The text at a place as the page's editor has it, which knows one kind of line break.
    pub(crate) fn source(&self, place: &Place) -> Result<String> {
        let (file, path) = self.locate(place)?;
        Ok(self.shown(file)?.source(&path).replace("\r\n", "\n"))
    }

    /// The main file and those that it includes, as opposed to the files of composites.
    pub(super) fn project_files(&self) -> impl Iterator<Item = usize> {
        (0..self.sources.len()).filter(|file| *file == 0 || !self.has(*file, &["type".into()]))
    }

    fn has(&self, file: usize, path: &[Step]) -> bool {
        let written = self.sources[file].written.as_ref();
        written.is_ok_and(|it| it.root().at(path).is_some())
    }

    /// The index of the file that a place is in, and the path from that file's root.
    pub(crate) fn locate(&self, place: &Place) -> Result<(usize, Vec<Step>)> {
        if let Some(name) = &place.instance {
            let (file, path) = self.locate_instance(name)?;
            return Ok((file, [path, place.path.clone()].concat()));
        }
        // Two files may each have some of the vars, but no var is in both.
        let entry = &place.path[..place.path.len().min(2)];
        let file = match &place.file {
            Some(name) => self.sources.iter().position(|source| source.name == *name),
            None => self
                .project_files()
                .find(|file| self.has(*file, entry))
                .or(Some(0)),
        };
        Ok((
            file.ok_or_else(|| Error::stale("that file is not part of the project"))?,
            place.path.clone(),
        ))
    }

    pub(super) fn locate_instance(&self, name: &str) -> Result<(usize, Vec<Step>)> {
        let instance = self.instance(name)?;
        let file = self.file_of(instance).ok_or_else(|| unknown(name))?;
        Ok((file, vec!["instances".into(), instance.key.as_str().into()]))
    }

    /// Like [`Self::locate_instance`], for edits that make no sense for one item of a `forEach`.
    pub(super) fn locate_single(&self, name: &str) -> Result<(usize, Vec<Step>)> {
        match &self.instance(name)?.key {
            key if key == name => self.locate_instance(name),
            key => Err(Error::new(format!(
                "`{name}` comes from the `forEach` of `{key}`: change that in the YAML view"
            ))),
        }
    }

    pub(super) fn file_of(&self, instance: &OutlineInstance) -> Option<usize> {
        self.sources
            .iter()
            .position(|source| source.path == instance.file)
    }

    /// An instance of the project itself, as opposed to the child of a composite.
    pub(super) fn instance(&self, name: &str) -> Result<&OutlineInstance> {
        let found = self
            .outline
            .instances
            .iter()
            .find(|it| it.name == name && it.parent.is_none());
        found.ok_or_else(|| unknown(name))
    }
}

fn unknown(name: &str) -> Error {
    Error::stale(format!("the project has no instance `{name}` of its own"))
}

/// A file that does not parse is never shown, since nobody can tell where its credentials are.
fn parse(reads: &Reads, path: &Path, name: &str) -> Result<Document> {
    let content = reads
        .content(path)
        .ok_or_else(|| Error::new(format!("cannot read {name}")))?;
    let text = str::from_utf8(content)
        .map_err(|_| Error::new(format!("{name} is not UTF-8: save it as such")))?;
    Document::parse(text)
        .map_err(|error| Error::new(format!("{name}: {error}; mend it in your editor")))
}
