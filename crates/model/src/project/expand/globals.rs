//! What is the same for all instances: vars, the names of secrets, and the namespace.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{Expander, frame::Frame, order};
use crate::{
    credentials, names,
    project::{
        Diagnostic, LoadOptions,
        expr::{Expr, Field, Term},
        hole::{Deferred, Hole},
        read::{Document, Layer, Section, check_label, references},
        suggest,
    },
    yaml::{self, Dialect, Kind, Node, Scalar, Source, Span},
};

pub(crate) struct Globals {
    pub(super) vars: IndexMap<String, Expr>,
    pub(super) secrets: IndexMap<String, Expr>,
    pub(super) project: Expr,
    pub(super) env: Expr,
    /// For each var and secret of any environment, the first environment that has it.
    elsewhere: IndexMap<(&'static str, String), String>,
}

impl Globals {
    pub(crate) fn new(document: &Document, layer: &Layer, environment: Option<&str>) -> Self {
        let secret = |(name, entry): (&std::sync::Arc<str>, &yaml::Entry)| {
            (
                name.to_string(),
                Expr::new(
                    &entry.span,
                    Hole::new(Deferred::Secret(name.to_string())).term(),
                ),
            )
        };
        let mut elsewhere = IndexMap::new();
        for (environment, layer) in document.environments.iter().rev() {
            for (what, section) in [("var", &layer.vars), ("secret", &layer.secrets)] {
                elsewhere.extend(
                    section
                        .keys()
                        .map(|name| ((what, name.to_string()), environment.clone())),
                );
            }
        }
        Self {
            vars: IndexMap::new(),
            secrets: layer.secrets.iter().map(secret).collect(),
            project: Expr::of(
                &json!({"name": document.name.as_deref().unwrap_or_default()}),
                &document.span,
            ),
            env: Expr::of(&json!({"name": environment}), &document.span),
            elsewhere,
        }
    }
}

impl Expander<'_> {
    /// Resolves the vars, which may refer to one another. `documents` are all of the project's.
    pub(crate) fn vars(&mut self, written: &Section, options: &LoadOptions, documents: &[Node]) {
        let unknown = written
            .values()
            .map(|entry| (entry.key.text.to_string(), Expr::unknown(&entry.span)));
        self.globals.vars = unknown.collect();
        for (name, _) in &options.vars {
            self.require_var(name, "`--var` sets", None, written, documents);
        }
        let overrides = || options.recorded_vars.iter().chain(&options.vars);
        for (name, value) in overrides() {
            let value = self.command_line_var(name, value, written, options);
            self.globals.vars.insert(name.clone(), as_var(&value));
        }
        let is_overridden = |name: &str| overrides().any(|(given, _)| given == name);
        let needs = written.values().map(|entry| {
            if is_overridden(&entry.key.text) {
                return Vec::new();
            }
            used("vars", [&entry.value])
                .iter()
                .filter_map(|name| written.get_index_of(&**name))
                .collect()
        });
        let (sorted, cycles) = order::sort(&needs.collect::<Vec<_>>());
        for cycle in cycles {
            let path = order::path(&cycle, |var| &written[var].key.text);
            let problem = Diagnostic::new(format!(
                "these vars refer to one another in a cycle: {path}"
            ));
            self.problems.report(problem.at(&written[cycle[0]].span));
        }
        for var in sorted {
            let entry = &written[var];
            if !is_overridden(&entry.key.text) && !entry.value.flawed {
                self.globals.vars[var] = as_var(&self.resolve(&entry.value, &Frame::default()));
            }
        }
    }

    /// Reports each var and secret of an environment that nothing uses, and that seems meant to
    /// override another. That one would keep its value in silence.
    pub(crate) fn refuse_misspelt_overrides(&mut self, document: &Document, documents: &[Node]) {
        for own in document.environments.values() {
            self.refuse_slips("vars", &own.vars, &document.base.vars, documents);
            self.refuse_slips("secrets", &own.secrets, &document.base.secrets, documents);
        }
    }

    /// The same for the `own` section `root` of one environment, and the project's `base` one.
    fn refuse_slips(&mut self, root: &str, own: &Section, base: &Section, documents: &[Node]) {
        for (name, entry) in own.iter().filter(|(name, _)| !base.contains_key(*name)) {
            let mut others = base.keys().filter(|it| !own.contains_key(*it));
            let meant = others.find(|it| names::is_slip_for(name, it));
            if let Some(meant) = meant.filter(|_| !used(root, documents).contains(&**name)) {
                let message = format!(
                    "this environment sets `{name}`, which the project neither declares nor uses"
                );
                let help = format!(
                    "did you mean `{meant}`? If not, declare it under the project's own `{root}` too"
                );
                self.problems
                    .report(Diagnostic::new(message).at(&entry.span).help(help));
            }
        }
    }

    /// Reports a var that the project neither declares nor uses. `naming` says what names it.
    pub(crate) fn require_var(
        &mut self,
        name: &str,
        naming: &str,
        span: Option<&Span>,
        written: &Section,
        documents: &[Node],
    ) {
        if !written.contains_key(name) && !used("vars", documents).contains(name) {
            let message = format!("{naming} `{name}`, which the project neither declares nor uses");
            let problem = suggest::unknown(message, name, written.keys().map(|name| &**name));
            self.problems
                .report(span.into_iter().fold(problem, Diagnostic::at));
        }
    }

    /// The text of `--var`, in which `${{` means nothing. It is YAML only in place of a
    /// list or a map.
    fn command_line_var(
        &mut self,
        name: &str,
        text: &str,
        written: &Section,
        options: &LoadOptions,
    ) -> Expr {
        // As if it were a file in the current directory, which is where its relative paths start.
        let source = Source::new(
            &format!("--var {name}"),
            &options.current_dir.join("-"),
            text.to_owned(),
        );
        let span = source.span(0..text.len());
        if credentials::is_name(name) {
            span.conceal();
        }
        let declared = written.get(name).map(|entry| &entry.value.kind);
        if !matches!(declared, Some(Kind::List(_) | Kind::Map(_))) {
            let scalar = Scalar {
                plain: !text.is_empty(),
                ..Scalar::quoted(text)
            };
            return Expr::new(&span, Term::Scalar(scalar));
        }
        // A shell turns a variable that is not set into this, and it would empty a `forEach`.
        if text.trim().is_empty() {
            let message = format!("`--var {name}=` has no value, and `{name}` is a list or a map");
            self.problems
                .report(Diagnostic::new(message).help("for an empty one, write `[]` or `{}`"));
            return Expr::unknown(&span);
        }
        let mut value = Expr::null(&span);
        let flaws = yaml::parse(&source, Dialect::Project, &mut |node| {
            value = literal(&node)
        });
        for flaw in flaws.unwrap_or_else(|problem| vec![problem]) {
            self.problems.report(flaw);
            value = Expr::unknown(&span);
        }
        value
    }

    /// The error for a var or a secret that is not in `section`.
    pub(super) fn undeclared(
        &self,
        what: &'static str,
        name: &str,
        section: &IndexMap<String, Expr>,
    ) -> Diagnostic {
        let message = format!("there is no {what} `{name}`");
        if let Some(environment) = self.globals.elsewhere.get(&(what, name.to_owned())) {
            let help = format!(
                "the environment `{environment}` has it: pass `-e {}`, or add it to `{what}s`",
                crate::project::environments::example(environment)
            );
            return Diagnostic::new(message).help(help);
        }
        let known = section
            .keys()
            .map(String::as_str)
            .filter(|_| !self.problems.is_full());
        let mut problem = suggest::unknown(message, name, known);
        problem
            .help
            .get_or_insert_with(|| format!("declare it under `{what}s`"));
        problem
    }

    /// The project's namespace, which `${{ project.namespace }}` stands for from here on.
    pub(crate) fn namespace(&mut self, node: Option<&Node>) -> Option<String> {
        let namespace = node.and_then(|node| self.label(node, "a namespace"));
        let project = &self.globals.project;
        let field = Field::new("namespace", Expr::of(&json!(namespace), &project.span));
        self.globals.project = Expr::map(
            &project.span,
            project.fields().iter().cloned().chain([field]),
        );
        namespace
    }

    /// The DNS label that `node` comes to; `what` is the thing that it names.
    pub(crate) fn label(&mut self, node: &Node, what: &str) -> Option<String> {
        self.constant_text(node, what)
            .filter(|name| check_label(name, what, &node.span, self.problems))
    }

    /// The text that `node` comes to, if it has a value.
    pub(crate) fn constant_text(&mut self, node: &Node, what: &str) -> Option<String> {
        let value = self.resolve(node, &Frame::default());
        match &value.term {
            Term::Scalar(scalar) => {
                return Some(scalar.text.to_string()).filter(|_| !scalar.is_null());
            }
            Term::Unknown => {}
            _ => {
                let problem = Diagnostic::new(format!(
                    "{what} is named by text, not by {}",
                    value.describe()
                ));
                self.problems.report(value.blame(problem));
            }
        }
        None
    }

    /// The JSON of a value that may not wait for a run; `what` names it.
    pub(super) fn constant(&mut self, expr: &Expr, what: &str) -> Option<Value> {
        if let Some(hole) = first_hole(expr) {
            let problem = Diagnostic::new(format!("{what} must be known before the run"));
            self.problems
                .report(hole.blame(problem.help("refer to vars here, not to secrets or outputs")));
        }
        expr.to_value()
    }
}

pub(super) fn as_var(value: &Expr) -> Expr {
    value.with_scalars(&mut Vec::new(), &mut |_, scalar| Scalar {
        is_var: true,
        ..scalar.clone()
    })
}

fn first_hole(expr: &Expr) -> Option<&Expr> {
    match &expr.term {
        Term::Hole(_) => Some(expr),
        Term::List(items) => items.iter().find_map(first_hole),
        _ => expr
            .fields()
            .iter()
            .find_map(|field| first_hole(&field.value)),
    }
}

/// The names under `root`, which is `vars` or `secrets`, that `nodes` refer to.
fn used<'a>(root: &str, nodes: impl IntoIterator<Item = &'a Node>) -> indexmap::IndexSet<String> {
    let mut found = Vec::new();
    nodes
        .into_iter()
        .for_each(|node| references(node, &mut found));
    let under_root = found.iter().filter(|reference| reference.root == root);
    under_root
        .filter_map(|reference| Some(reference.first_field()?.to_owned()))
        .collect()
}

/// A node as a value, with no reference followed.
fn literal(node: &Node) -> Expr {
    let field = |entry: &yaml::Entry| Field {
        key: entry.key.clone(),
        span: entry.span.clone(),
        value: literal(&entry.value),
    };
    let term = match &node.kind {
        Kind::Scalar(scalar) => Term::Scalar(scalar.clone()),
        Kind::List(items) => Term::List(items.iter().map(literal).collect()),
        Kind::Map(entries) => Term::Map(entries.iter().map(field).collect()),
    };
    Expr::new(&node.span, term)
}
