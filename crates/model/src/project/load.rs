//! From files to a checked project.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use indexmap::IndexMap;

use super::{
    Catalog, Diagnostics, GitFolder, Group, Instance, Outline, Project, SecretSource,
    StateSettings, Test, Var,
    expand::{Draft, DraftGroup, Expander, Globals},
    expr::Expr,
    problems::Problems,
    read::{Composite, Document, Layer, Sources},
    state,
    template::Template,
};
use crate::{Port, Registry, yaml::Node};

/// The loader's only way to the disk. It asks for absolute paths.
pub trait Files {
    /// The content of a file.
    fn read(&self, file: &Path) -> io::Result<Vec<u8>>;

    /// The paths of the files and folders directly in a folder, in any order; an error for a file.
    fn list(&self, dir: &Path) -> io::Result<Vec<PathBuf>>;

    /// Where the files of a folder in git can be read. A relative URL starts at `dir`.
    fn checkout(&self, _folder: &GitFolder, _dir: &Path) -> io::Result<PathBuf> {
        Err(io::Error::other("nothing is fetched from git here"))
    }
}

/// What the command line says about a project.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    /// The environment chosen with `-e`.
    pub environment: Option<String>,
    /// Whether the project is meant without any of its environments.
    pub no_environment: bool,
    /// Each `--var NAME=VALUE`.
    pub vars: Vec<(String, String)>,
    /// The `--var` values of earlier applies that hold in this run.
    pub recorded_vars: Vec<(String, String)>,
    /// The absolute path at which relative paths on the command line start.
    pub current_dir: PathBuf,
    /// Whether the file is no project, but a file or folder of composites.
    pub has_no_project: bool,
    /// The test whose instances take the place of the project's.
    pub test: Option<Test>,
}

/// All that could be made of a project's files.
#[non_exhaustive]
pub struct Loaded {
    /// Everything that is wrong. Unless this is empty, the project must not be planned or applied.
    pub diagnostics: Diagnostics,
    /// The project, without the instances that have errors or need one that has. `None`
    /// if it is not clear what the project is called or where its state lives.
    pub project: Option<Project>,
    /// The graph as it is written.
    pub outline: Outline,
    /// The tests of its own composites.
    pub tests: Vec<Test>,
    registry: Arc<Registry>,
    /// Each with its outputs.
    composites: Vec<(Arc<Composite>, Vec<Port>)>,
}

impl Loaded {
    /// The project, if nothing is wrong with it.
    pub fn into_result(self) -> Result<Project, Diagnostics> {
        self.project
            .filter(|_| self.diagnostics.is_empty())
            .ok_or(self.diagnostics)
    }

    /// The registry's units and the project's composites. This builds every unit's schemas.
    pub fn catalog(&self) -> Catalog {
        self.add_composites(Catalog::of(&self.registry))
    }

    /// The same, for one who loads often and keeps the [`Catalog::of`] the registry.
    pub fn add_composites(&self, units: Catalog) -> Catalog {
        units.with_composites(&self.composites)
    }
}

/// Reads and checks the project whose main file is `file`.
pub fn load(
    file: &Path,
    options: &LoadOptions,
    registry: Arc<Registry>,
    files: &dyn Files,
) -> Loaded {
    let mut sources = Sources::new(files, &options.current_dir);
    let mut problems = Problems::default();
    let mut loaded = Loaded {
        diagnostics: Diagnostics::default(),
        project: None,
        outline: Outline::default(),
        tests: Vec::new(),
        registry,
        composites: Vec::new(),
    };
    let document = match options.has_no_project {
        true => Some(Document::of_composites(file, &mut sources, &mut problems)),
        false => Document::read(file, &mut sources, &mut problems),
    };
    if let Some(mut document) = document {
        let all = document.composites.values();
        let own = all.filter(|it| sources.paths.contains(&it.span.source.path));
        loaded.tests = own.flat_map(|it| it.tests()).collect();
        if let Some(test) = &options.test {
            document.narrow_to(test, &mut problems);
        }
        loaded.project = build(&document, &sources, options, &mut loaded, &mut problems);
        loaded.outline.name = document.name;
        loaded.outline.environments = document.environments.into_keys().collect();
    }
    let names: Vec<_> = sources
        .documents
        .iter()
        .map(|document| document.span.source.name.as_str())
        .collect();
    loaded.diagnostics = problems.finish(&names);
    loaded.outline.files = sources.paths.into_iter().collect();
    loaded
}

/// Expands the document, fills in the outline and the composites of `loaded`, and returns
/// what is sound.
fn build(
    document: &Document,
    sources: &Sources<'_>,
    options: &LoadOptions,
    loaded: &mut Loaded,
    problems: &mut Problems,
) -> Option<Project> {
    let default = document.default_environment.as_ref().and_then(Node::text);
    let environment = options.environment.as_deref().or(default);
    let environment = environment.filter(|_| !options.no_environment);
    let layer = document
        .layer(environment)
        .map_err(|problem| problems.report(problem))
        .ok()?;
    let globals = Globals::new(document, &layer, environment);
    let mut expander = Expander::new(&loaded.registry, document, globals, problems);
    expander.vars(&layer.vars, options, &sources.documents);
    expander.refuse_misspelt_overrides(document, &sources.documents);
    let vars = vars(document, &layer, options, sources, &mut expander);
    let namespace = expander.namespace(layer.namespace.as_ref());
    expander.project_secrets(&layer.secrets);
    let frame = expander.project(&document.body);
    let state = state::settings(&layer.state, &mut expander);
    expander.offer(&document.outputs, &frame, state.as_ref());
    loaded.composites = expander.check_composites();
    loaded.outline = Outline {
        edges: expander.edges.into_iter().collect(),
        ..expander.outline
    };

    let (instances, slots) = keep_sound(expander.units, &expander.groups, &expander.secrets);
    let group = |(name, group): (String, DraftGroup)| Group {
        name,
        members: Vec::from_iter(group.drafts.iter().flatten().filter_map(|it| slots[*it])),
    };
    let groups = expander.groups.into_iter().map(group).collect();
    if options.test.is_some() {
        // With no cluster these get mock values, which are the same on every machine.
        expander
            .secrets
            .values_mut()
            .for_each(|it| *it = SecretSource::Encrypted(String::new()));
    }
    let state = state?;
    let cluster = match state.cluster {
        Some(draft) => Some(slots[draft]?),
        // The cluster may be in whatever could not be understood.
        None if expander.problems.count() > 0 => return None,
        None => None,
    };
    Some(Project {
        name: document.name.clone().filter(|_| document.complete)?,
        environment: environment.map(str::to_owned),
        is_preview: environment.is_some_and(|name| !document.environments.contains_key(name)),
        unchosen_environments: document
            .environments
            .keys()
            .filter(|_| environment.is_none() && !options.no_environment)
            .cloned()
            .collect(),
        vars,
        namespace,
        file: document.span.source.path.clone(),
        current_dir: options.current_dir.clone(),
        state: StateSettings { cluster, ..state },
        secrets: expander.secrets,
        empty_files: sources.empty.clone(),
        instances,
        groups,
        registry: loaded.registry.clone(),
        shapes: expander.shapes,
        slots,
        secret_spans: layer
            .secrets
            .into_iter()
            .map(|(name, entry)| (name.to_string(), entry.span))
            .collect(),
        forwards: expander
            .forwards
            .iter()
            .map(|it| Template::new(it.value.as_ref()?))
            .collect(),
        composite_outputs: expander
            .composite_outputs
            .into_iter()
            .map(templates)
            .collect(),
    })
}

fn vars(
    document: &Document,
    layer: &Layer,
    options: &LoadOptions,
    sources: &Sources<'_>,
    expander: &mut Expander<'_>,
) -> IndexMap<String, Var> {
    let mut vars = IndexMap::<String, Var>::new();
    for (name, entry) in &layer.vars {
        // To give a value another name does not change it.
        let alias = |value: &serde_json::Value| {
            let reference = value.as_str()?.strip_prefix("${{")?.strip_suffix("}}")?;
            let other = layer.vars.get(reference.trim().strip_prefix("vars.")?)?;
            Some(other.value.value())
        };
        let chain = std::iter::successors(Some(entry.value.value()), alias);
        vars.entry(name.to_string()).or_default().own = chain.take(layer.vars.len()).last();
    }
    for (name, text) in &options.vars {
        vars.entry(name.clone()).or_default().given = Some(text.clone());
    }
    for node in &document.kept_vars {
        if let Some(name) = expander.problems.text(Some(node), "an item of `keepVars`") {
            let span = Some(&node.span);
            expander.require_var(
                name,
                "`keepVars` lists",
                span,
                &layer.vars,
                &sources.documents,
            );
            vars.entry(name.to_owned()).or_default().is_kept = true;
        }
    }
    vars
}

/// The drafts that are sound with all that they need, and for each draft its index among those.
fn keep_sound(
    drafts: Vec<Draft>,
    groups: &IndexMap<String, DraftGroup>,
    secrets: &IndexMap<String, SecretSource>,
) -> (Vec<Instance>, Vec<Option<usize>>) {
    let mut instances = Vec::with_capacity(drafts.len());
    let mut slots: Vec<Option<usize>> = Vec::with_capacity(drafts.len());
    let mut are_sound = vec![None; groups.len()];
    for draft in drafts {
        let sound = draft.instance.and_then(|instance| {
            let dependencies = instance
                .dependencies
                .iter()
                .map(|draft| slots[*draft])
                .collect::<Option<_>>()?;
            let has_secrets = instance
                .secrets
                .iter()
                .all(|name| secrets.contains_key(name));
            let has_groups = instance.groups.iter().all(|group| {
                let mut members = groups[*group].drafts.iter().flatten();
                *are_sound[*group].get_or_insert_with(|| members.all(|it| slots[*it].is_some()))
            });
            (has_secrets && has_groups).then_some(Instance {
                dependencies,
                ..instance
            })
        });
        slots.push(sound.is_some().then_some(instances.len()));
        instances.extend(sound);
    }
    (instances, slots)
}

fn templates((instance, outputs): (String, Expr)) -> (String, Vec<(String, Template)>) {
    let known = outputs
        .fields()
        .iter()
        .filter_map(|output| Some((output.key.to_key(), Template::new(&output.value)?)));
    (instance, known.collect())
}
