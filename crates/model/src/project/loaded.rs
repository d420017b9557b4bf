//! A project as the engine sees it: units in dependency order.

use std::{path::PathBuf, sync::Arc, time::Duration};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Alphabet, Diagnostic, Diagnostics, IgnoredFields, WaitFor,
    expr::Expr,
    hole::Deferred,
    problems::Attribution,
    rule::Rule,
    template::{Filler, Template},
};
use crate::{Component, Error, Registry, chart::UntypedVar, shape::Shapes, yaml::Span};

/// A checked project, with its environment chosen and its composites expanded.
#[non_exhaustive]
pub struct Project {
    /// Its name.
    pub name: String,
    /// The chosen environment.
    pub environment: Option<String>,
    /// Whether that is one of those that a pattern stands for.
    pub is_preview: bool,
    /// The environments that it has, if none was chosen and that may have been forgotten.
    pub unchosen_environments: Vec<String>,
    /// The vars that it declares, keeps or is given.
    pub vars: IndexMap<String, Var>,
    /// The namespace for instances that name none.
    pub namespace: Option<String>,
    /// The absolute path of its main file.
    pub file: PathBuf,
    /// Where the relative paths of its `--var`s start.
    pub current_dir: PathBuf,
    /// Where its state lives.
    pub state: StateSettings,
    /// Where its secrets come from.
    pub secrets: IndexMap<String, SecretSource>,
    /// The files that it includes and that hold nothing, as the user would name them.
    pub empty_files: Vec<String>,
    /// Its units, each after those that it depends on.
    pub instances: Vec<Instance>,
    /// The instances with `forEach` that others depend on.
    pub groups: Vec<Group>,
    /// The components that it was checked against.
    pub registry: Arc<Registry>,
    pub(super) shapes: Shapes,
    /// For each unit that the loader met, its index in `instances`.
    pub(super) slots: Vec<Option<usize>>,
    pub(super) secret_spans: IndexMap<String, Span>,
    /// What each forward reference stands for; none if that has an error.
    pub(super) forwards: Vec<Option<Template>>,
    pub(super) composite_outputs: Vec<(String, Vec<(String, Template)>)>,
}

/// An instance with `forEach`, as `dependsOn` names it.
#[derive(Clone, Debug)]
pub struct Group {
    /// Its full name, which its members extend.
    pub name: String,
    /// The indices of the units that it has become.
    pub members: Vec<usize>,
}

/// Where a var has its value from.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Var {
    /// Its value in the project's files.
    pub own: Option<Value>,
    /// The text of its `--var`.
    pub given: Option<String>,
    /// Whether `keepVars` lists it.
    pub is_kept: bool,
}

/// Where a project's state lives.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StateSettings {
    /// The index of the instance that holds the cluster; none if the project has no cluster.
    pub cluster: Option<usize>,
    /// The namespace there.
    pub namespace: String,
    /// How many revisions are kept.
    pub history: usize,
}

impl StateSettings {
    /// The namespace of a project that names none for its state.
    pub const DEFAULT_NAMESPACE: &str = "lodestate";
}

/// Where a secret's value comes from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SecretSource {
    /// An environment variable.
    Env(String),
    /// A file, by its absolute path.
    File(PathBuf),
    /// Made once at random, and kept in state.
    Generated(Generated),
    /// Ciphertext for age.
    Encrypted(String),
    /// A file that SOPS has encrypted.
    Sops {
        /// Its absolute path.
        file: PathBuf,
        /// The path of the value in it; none for the whole file.
        key: Option<String>,
    },
    /// A source that need not have a value.
    Optional(Box<SecretSource>),
}

/// How a secret is generated.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Generated {
    /// What it is made of.
    pub alphabet: Alphabet,
    /// How many characters it has, or how many bytes in base64.
    pub length: usize,
    /// Its former name, whose value it keeps.
    pub renamed_from: Option<String>,
}

/// One use of a unit.
#[non_exhaustive]
pub struct Instance {
    /// Its name; `parent/child` inside a composite.
    pub name: String,
    /// Its unit.
    pub component: Arc<Component>,
    /// The indices of the instances that it needs, through inputs, references or `dependsOn`.
    pub dependencies: Vec<usize>,
    /// The indices of the groups that it needs besides.
    pub groups: Vec<usize>,
    /// The names of the secrets that its args refer to.
    pub secrets: Vec<String>,
    /// The indices of the forward references in its args.
    pub forwards: Vec<usize>,
    /// How the engine treats it.
    pub settings: Settings,
    pub(super) recipe: Recipe,
}

/// How an instance's call is made, and where each part of it is written.
pub(super) struct Recipe {
    pub args: Template,
    pub inputs: Template,
    pub written_args: Expr,
    pub written_inputs: Expr,
    pub attribution: Attribution,
    /// Those of the composites around it that are its to check.
    pub rules: Vec<Arc<Rule>>,
}

/// The secrets and the drafts that some templates are filled from.
#[derive(Default)]
pub(super) struct Needs {
    secrets: Vec<String>,
    drafts: Vec<usize>,
    forwards: Vec<usize>,
}

impl Needs {
    pub(super) fn of<'a>(templates: impl IntoIterator<Item = &'a Template>) -> Self {
        let mut needs = Self::default();
        for template in templates {
            template.needs(&mut |deferred| match deferred {
                Deferred::Secret(name) => needs.secrets.push(name.clone()),
                Deferred::Output(output) => needs.drafts.push(output.unit),
                Deferred::Forward(forward) => needs.forwards.push(forward.index),
                Deferred::Text(_) => {}
            });
        }
        needs
    }

    pub(super) fn are_met_by(&self, instance: &Instance) -> bool {
        self.secrets.iter().all(|it| instance.secrets.contains(it))
            && self
                .drafts
                .iter()
                .all(|it| instance.dependencies.contains(it))
    }

    pub(super) fn add_to(&self, instance: &mut Instance) {
        instance.secrets.extend_from_slice(&self.secrets);
        instance.secrets.sort_unstable();
        instance.secrets.dedup();
        instance.forwards.extend_from_slice(&self.forwards);
        instance.dependencies.extend_from_slice(&self.drafts);
        instance.dependencies.sort_unstable();
        instance.dependencies.dedup();
    }
}

/// What any instance may set. Children inherit these from their composite.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Settings {
    /// Fields that others may change.
    pub ignore_fields: Vec<IgnoredFields>,
    /// What must hold before it counts as ready.
    pub wait_for: Vec<Awaited>,
    /// How long it may take to become ready.
    pub timeout: Option<Duration>,
    /// How long a crash loop may last.
    pub fail_after: Option<Duration>,
    /// Whether `wait: false` is set.
    pub no_wait: bool,
    /// Whether its objects are never deleted.
    pub protect: bool,
    /// Its former name, in full: `old/child` for the child of a renamed composite.
    pub renamed_from: Option<String>,
    /// For each step of its name, what an item of `forEach` has added to it, such as `-acme`.
    pub item_suffixes: Vec<String>,
}

/// One entry of `waitFor`.
#[derive(Clone, Debug, PartialEq)]
pub struct Awaited {
    /// As it is written.
    pub rule: WaitFor,
    /// Whether it is a composite's, and counts only if this child has the object.
    pub is_only_for_own: bool,
}

/// The values that references stand for, which only a run knows.
pub trait Scope {
    /// The value of a secret.
    fn secret(&self, name: &str) -> Option<&str>;

    /// Whether the secret is optional, and has no value.
    fn is_unset(&self, _name: &str) -> bool {
        false
    }

    /// What the run assumes for the forward reference with this index.
    fn forward(&self, _index: usize) -> Option<Value> {
        None
    }

    /// The outputs of the instance with this index.
    fn outputs(&self, instance: usize) -> Option<&Value>;
}

/// What a unit is called with.
#[derive(Debug)]
pub struct Call {
    /// Its args, typed by its schema, with every reference filled in.
    pub args: Value,
    /// Its inputs, as entities of the wanted types.
    pub inputs: Value,
}

impl Project {
    /// The name, followed by `.` and the environment if there is one.
    pub fn id(&self) -> String {
        self.environment.as_ref().map_or_else(
            || self.name.clone(),
            |environment| format!("{}.{environment}", self.name),
        )
    }

    /// The args and inputs of the instance with this index, once its dependencies have outputs.
    pub fn call(&self, instance: usize, scope: &dyn Scope) -> Result<Call, Diagnostics> {
        let recipe = &self.instances[instance].recipe;
        let mut filler = self.filler(scope);
        let [args, inputs] =
            [("args", &recipe.args), ("inputs", &recipe.inputs)].map(|(name, template)| {
                filler.path = vec![name];
                filler
                    .fill(template)
                    .unwrap_or_else(|| Value::Object(serde_json::Map::new()))
            });
        if filler.faults.is_empty() {
            return Ok(Call { args, inputs });
        }
        Err(Diagnostics(
            filler
                .faults
                .into_iter()
                .map(|fault| recipe.attribution.attribute(fault))
                .collect(),
        ))
    }

    /// Checks the secrets and outputs that reach this instance against the schemas of the
    /// composites around it. Only a value that `is_real`, and no placeholder, can break
    /// one.
    pub fn check_rules(
        &self,
        instance: usize,
        scope: &dyn Scope,
        is_real: &dyn Fn(&Value) -> bool,
    ) -> Result<(), Diagnostics> {
        let mut violations = Vec::new();
        for rule in &self.instances[instance].recipe.rules {
            let value = self.filler(scope).fill(&rule.template).filter(is_real);
            violations.extend(value.iter().flat_map(|value| rule.violations(value)));
        }
        if violations.is_empty() {
            return Ok(());
        }
        Err(Diagnostics(violations))
    }

    /// The vars in an instance's args whose type no schema has decided, by their paths there.
    pub fn untyped_vars(&self, instance: usize) -> Vec<UntypedVar> {
        let args = &self.instances[instance].recipe.written_args;
        let mut found = Vec::new();
        args.with_scalars(&mut Vec::new(), &mut |path, scalar| {
            let in_yaml = scalar.to_yaml_value();
            if scalar.is_var && (in_yaml.is_boolean() || in_yaml.is_number()) {
                found.push(UntypedVar {
                    path: path.to_vec(),
                    text: scalar.text.to_string(),
                    value: scalar.to_value(),
                    in_yaml,
                });
            }
            scalar.clone()
        });
        found
    }

    /// Points a unit's error at the line of the argument that it is about.
    pub fn locate(&self, instance: usize, error: &Error) -> Diagnostic {
        let recipe = &self.instances[instance].recipe;
        let (section, written, path) = match error.path() {
            [first, rest @ ..] if first == "inputs" => {
                (Some("inputs"), &recipe.written_inputs, rest)
            }
            path => (path.first().map(|_| "args"), &recipe.written_args, path),
        };
        let problem = written
            .nearest(path)
            .blame(Diagnostic::new(error.to_string()));
        recipe
            .attribution
            .attribute(problem.about(section.into_iter().chain(path.iter().map(String::as_str))))
    }

    /// Points a problem with a secret at the line that declares it.
    pub fn locate_secret(&self, name: &str, message: String) -> Diagnostic {
        self.secret_spans
            .get(name)
            .into_iter()
            .fold(Diagnostic::new(message), Diagnostic::at)
    }

    pub(super) fn filler<'a>(&'a self, scope: &'a dyn Scope) -> Filler<'a> {
        Filler {
            scope,
            shapes: &self.shapes,
            slots: &self.slots,
            path: Vec::new(),
            faults: Vec::new(),
        }
    }
}
