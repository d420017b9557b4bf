//! The top level of a project, gathered from its main file and those that it includes.

use std::{collections::VecDeque, path::Path, sync::Arc};

use indexmap::IndexMap;

use super::{Body, Composite, Sources, fields::one_or_many, library::Seal};
use crate::{
    names,
    paths::normalised,
    project::{Diagnostic, SYNTAX, environments, problems::Problems, suggest},
    yaml::{Entry, Kind, Node, Source, Span},
};

/// Entries by their keys.
pub(crate) type Section = IndexMap<Arc<str>, Entry>;

/// What the project sets, and an environment may set otherwise.
#[derive(Clone, Default)]
pub(crate) struct Layer {
    pub namespace: Option<Node>,
    pub state: Section,
    pub vars: Section,
    pub secrets: Section,
}

pub(crate) struct Document {
    /// The start of the main file.
    pub span: Span,
    pub name: Option<String>,
    pub base: Layer,
    pub environments: IndexMap<String, Layer>,
    pub default_environment: Option<Node>,
    pub kept_vars: Vec<Node>,
    pub body: Body,
    pub outputs: Section,
    pub composites: IndexMap<String, Arc<Composite>>,
    /// False if something that could not be read may say where the state lives.
    pub complete: bool,
    /// Whether a file or folder of composites could not be read, so that any unknown type may be in it.
    pub lacks_composites: bool,
}

impl Document {
    /// `None` if the main file gives nothing to go on with.
    pub(crate) fn read(
        file: &Path,
        sources: &mut Sources<'_>,
        problems: &mut Problems,
    ) -> Option<Self> {
        let mut roots = sources.file(file, None, problems).into_iter();
        let Some(main) = roots.next() else {
            if problems.count() == 0 {
                let problem = Diagnostic::new(format!("{} is empty", file.display()));
                problems.report(problem.help("`lodestate init` writes a small working project"));
            }
            return None;
        };
        if let Some(problem) = not_a_project(&main) {
            problems.report(problem);
            return None;
        }
        for extra in roots {
            let problem =
                Diagnostic::new("a project's main file holds one YAML document").at(&extra.span);
            problems.report(
                problem.help("remove the `---` above, or move this to a file under `include`"),
            );
        }
        let mut document = Self::new(&main.span, name(&main, problems));
        document.gather(main, sources, problems);
        if let Some(node) = &document.default_environment
            && let Err(problem) = document.layer(node.text())
        {
            problems.report(problem.at(&node.span));
            return None;
        }
        Some(document)
    }

    /// A project of nothing but the composites at `path`, which are sealed as if they came from git.
    pub(crate) fn of_composites(
        path: &Path,
        sources: &mut Sources<'_>,
        problems: &mut Problems,
    ) -> Self {
        // One file may use the composites beside it.
        let is_file = sources.files.read(path).is_ok();
        let folder = path.parent().filter(|_| is_file).unwrap_or(path);
        let seal = Seal {
            folder: normalised(folder),
            label: None,
        };
        let span = Source::new("", path, String::new()).span(0..0);
        let mut document = Self::new(&span, None);
        for definition in sources.definitions(&seal.folder, Some(&seal), None, problems) {
            document.define(&definition, problems);
        }
        document
    }

    fn new(span: &Span, name: Option<String>) -> Self {
        Self {
            span: span.clone(),
            name,
            base: Layer::default(),
            environments: IndexMap::new(),
            default_environment: None,
            kept_vars: Vec::new(),
            body: Body::default(),
            outputs: Section::new(),
            composites: IndexMap::new(),
            complete: true,
            lacks_composites: false,
        }
    }

    fn gather(&mut self, main: Node, sources: &mut Sources<'_>, problems: &mut Problems) {
        let mut instances = Section::new();
        let mut defaults = Section::new();
        let main_fields = SYNTAX.fields(SYNTAX.schema.root);
        let included_fields: Vec<_> = main_fields
            .iter()
            .copied()
            .filter(|field| *field != "name")
            .collect();
        let mut queue = VecDeque::from([(main, "the project", &main_fields)]);
        while let Some((root, what, known)) = queue.pop_front() {
            problems.check_fields(&root, what, known);
            self.base.add(&root, problems);
            self.complete &= !obscures_state(&root);
            merge(&mut instances, &root, "instances", problems);
            merge(&mut defaults, &root, "defaults", problems);
            merge(&mut self.outputs, &root, "outputs", problems);
            for Entry { key, span, value } in
                problems.entries(root.get("environments"), "`environments`")
            {
                check_environment(&key.text, span, problems);
                problems.check_fields(value, "an environment", &SYNTAX.fields(SYNTAX.environment));
                self.complete &= !obscures_state(value);
                self.environments
                    .entry(key.text.to_string())
                    .or_default()
                    .add(value, problems);
            }
            let default = root.get("defaultEnvironment");
            if let Some(node) =
                default.filter(|_| problems.text(default, "`defaultEnvironment`").is_some())
                && let Some(first) = self.default_environment.replace(node.clone())
            {
                let problem = Diagnostic::new("`defaultEnvironment` is set twice").at(&node.span);
                problems.report(problem.also(&first.span, "first set here"));
            }
            self.kept_vars
                .extend_from_slice(one_or_many(root.get("keepVars")));
            let before = problems.count();
            for path in one_or_many(root.get("include")) {
                let roots = sources.named(path, problems).into_iter();
                queue.extend(roots.map(|root| (root, "an included file", &included_fields)));
            }
            self.complete &= problems.count() == before;
            for entry in one_or_many(root.get("components")) {
                let before = problems.count();
                let definitions = sources.composites(entry, problems);
                let is_whole = problems.count() == before;
                self.lacks_composites |= !is_whole;
                // No composite from git has a cluster.
                self.complete &= is_whole || matches!(entry.kind, Kind::Map(_));
                definitions.iter().for_each(|it| self.define(it, problems));
            }
        }
        self.body = Body::read(instances.values(), defaults.values(), problems);
    }

    fn define(&mut self, definition: &Node, problems: &mut Problems) {
        let Some(composite) = Composite::read(definition, problems) else {
            return;
        };
        match self.composites.get(&composite.id) {
            Some(first) => {
                let problem =
                    Diagnostic::new(format!("the composite `{}` is defined twice", composite.id));
                problems.report(
                    problem
                        .at(&composite.span)
                        .also(&first.span, "first defined here"),
                );
            }
            None => drop(
                self.composites
                    .insert(composite.id.clone(), Arc::new(composite)),
            ),
        }
    }

    /// The project's own settings with those of an environment over them.
    pub(crate) fn layer(&self, environment: Option<&str>) -> Result<Layer, Diagnostic> {
        let mut layer = self.base.clone();
        let Some(name) = environment else {
            return Ok(layer);
        };
        let entry = environments::entry_for(name, self.environments.keys().map(String::as_str))?;
        let over = self.environments[entry].clone();
        layer.namespace = over.namespace.or(layer.namespace);
        layer.state.extend(over.state);
        layer.vars.extend(over.vars);
        layer.secrets.extend(over.secrets);
        Ok(layer)
    }
}

impl Layer {
    fn add(&mut self, root: &Node, problems: &mut Problems) {
        root.get("secrets")
            .into_iter()
            .for_each(|secrets| conceal_values(secrets, 0));
        if let Some(namespace) = root.get("namespace")
            && let Some(first) = self.namespace.replace(namespace.clone())
        {
            let problem = Diagnostic::new("`namespace` is set twice").at(&namespace.span);
            problems.report(problem.also(&first.span, "first set here"));
        }
        merge(&mut self.state, root, "state", problems);
        merge(&mut self.vars, root, "vars", problems);
        merge(&mut self.secrets, root, "secrets", problems);
    }
}

/// Whether `state` is misspelt, repeated or not a map.
fn obscures_state(layer: &Node) -> bool {
    let Kind::Map(entries) = &layer.kind else {
        return !layer.is_null();
    };
    let known = SYNTAX.fields(SYNTAX.schema.root);
    entries
        .iter()
        .any(|Entry { key, value, .. }| match &*key.text {
            "state" => value.flawed || !(value.is_null() || matches!(value.kind, Kind::Map(_))),
            other => {
                suggest::nearest(other, known.iter().copied()) == Some("state")
                    && !other.starts_with("x-")
            }
        })
}

/// Hides whatever under `secrets` may be a value that someone wrote there in place of a source.
pub(super) fn conceal_values(node: &Node, depth: usize) {
    let Kind::Map(entries) = &node.kind else {
        return node.span.conceal();
    };
    let is_source = |entry: &Entry| {
        matches!(
            &*entry.key.text,
            "generate" | "length" | "env" | "file" | "renamedFrom"
        )
    };
    for entry in entries
        .iter()
        .filter(|entry| depth != 1 || !is_source(entry))
    {
        conceal_values(&entry.value, depth + 1);
    }
}

/// Adds the entries under `field`, none of which may be there already.
fn merge(section: &mut Section, root: &Node, field: &str, problems: &mut Problems) {
    for entry in problems.entries(root.get(field), &format!("`{field}`")) {
        let mut entry = entry.clone();
        if let Some(first) = section.get(&entry.key.text) {
            let problem = Diagnostic::new(format!(
                "`{}` is under `{field}` in two files",
                entry.key.text
            ));
            problems.report(
                problem
                    .at(&entry.span)
                    .also(&first.span, "first written here")
                    .help("keep one of them"),
            );
            entry.value.flawed = true;
        }
        section.insert(entry.key.text.clone(), entry);
    }
}

fn not_a_project(main: &Node) -> Option<Diagnostic> {
    let help = match &main.kind {
        Kind::Map(_) if main.get("apiVersion").is_some() && main.get("kind").is_some() => {
            "to deploy manifests, list them under `sources` of a `k8s.manifests.v1` instance"
        }
        Kind::Map(_) if main.get("type").is_some() && main.get("name").is_none() => {
            "to use a composite, list its file under `components` of a project"
        }
        Kind::Map(_) => return None,
        _ => "a project is a map with `name` and `instances`",
    };
    Some(
        Diagnostic::new("this is not a project file")
            .at(&main.span)
            .help(help),
    )
}

fn name(main: &Node, problems: &mut Problems) -> Option<String> {
    let Some(node) = main.get("name").filter(|node| !node.is_null()) else {
        let problem = Diagnostic::new("the project has no `name`").at(&main.span);
        problems.report(
            problem.help("add one, such as `name: shop`; its state is kept under that name"),
        );
        return None;
    };
    let name = problems.text(Some(node), "`name`")?;
    (check_label(name, "a project", &node.span, problems) && !node.flawed).then(|| name.to_owned())
}

fn check_environment(entry: &str, span: &Span, problems: &mut Problems) {
    if !environments::is_pattern(entry) {
        check_label(entry, "an environment", span, problems);
    } else if !names::is_label(&entry.replacen('*', "1", 1)) {
        let problem = Diagnostic::new(format!("`{entry}` cannot be a pattern of environments"));
        let help = "use lower-case letters, digits, dashes and one `*`, as in `pr-*`";
        problems.report(problem.at(span).help(help));
    }
}

/// Whether `name` is a DNS label; reports it if not. `what` is the thing that it names.
pub(crate) fn check_label(name: &str, what: &str, span: &Span, problems: &mut Problems) -> bool {
    let valid = names::is_label(name);
    if !valid {
        problems.report(
            Diagnostic::new(format!("`{name}` cannot be the name of {what}"))
                .at(span)
                .help(names::LABEL_RULE),
        );
    }
    valid
}
