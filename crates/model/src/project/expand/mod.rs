//! Follows references, wires inputs and expands composites into units in dependency order.

mod composite;
mod forward;
mod frame;
mod globals;
mod groups;
mod instance;
mod members;
mod near_miss;
mod offer;
mod order;
mod outputs;
mod resolve;
mod schedule;
mod seal;
mod secrets;
mod settings;
mod signature;
mod standalone;
mod text;
mod wire;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use indexmap::{IndexMap, IndexSet};

pub(crate) use self::globals::Globals;
pub(super) use self::groups::DraftGroup;
use self::{frame::Frame, instance::Inherited, signature::Signature};
use super::{
    Edge, Instance, Outline, SecretSource,
    expr::Expr,
    problems::Problems,
    read::{Body, Composite, Document},
    syntax::{SecretFields, SettingFields},
    typing::Checker,
};
use crate::{
    Component, Registry,
    shape::{ShapeId, Shapes, schema_of},
    yaml::Span,
};

/// What every step of a load works with.
pub(super) struct Expander<'a> {
    registry: &'a Registry,
    composites: &'a IndexMap<String, Arc<Composite>>,
    signatures: HashMap<String, Arc<Signature>>,
    lacks_composites: bool,
    settings: ShapeId,
    secret_fields: ShapeId,
    /// The full names that instances are renamed from.
    former_names: HashSet<String>,
    globals: Globals,
    /// Whether a composite is being checked on its own, with no use to give it values.
    standalone: bool,
    /// How many values the project has grown to, for the limit on that.
    value_count: usize,
    /// Whether it has passed the limit on instances.
    overflowed: bool,
    pub shapes: Shapes,
    /// The project's, and those of each instance of a composite.
    pub secrets: IndexMap<String, SecretSource>,
    pub problems: &'a mut Problems,
    pub outline: Outline,
    pub edges: IndexSet<Edge>,
    /// Each after those that it depends on.
    pub units: Vec<Draft>,
    /// Those that a `dependsOn` names, by their full names.
    pub groups: IndexMap<String, DraftGroup>,
    /// The outputs of each instance of a composite, by its full name.
    pub composite_outputs: Vec<(String, Expr)>,
    pub forwards: Vec<forward::Forwarded>,
}

/// An instance of a unit, sound or not.
pub(super) struct Draft {
    pub name: String,
    pub span: Span,
    pub component: Arc<Component>,
    /// None if it has an error. Its dependencies are indices of drafts.
    pub instance: Option<Instance>,
}

impl<'a> Expander<'a> {
    pub(super) fn new(
        registry: &'a Registry,
        document: &'a Document,
        globals: Globals,
        problems: &'a mut Problems,
    ) -> Self {
        let mut shapes = Shapes::default();
        Self {
            registry,
            composites: &document.composites,
            lacks_composites: document.lacks_composites,
            secret_fields: shapes.add(&schema_of::<SecretFields>()),
            secrets: IndexMap::new(),
            signatures: HashMap::new(),
            settings: shapes.add(&schema_of::<SettingFields>()),
            former_names: HashSet::new(),
            globals,
            standalone: false,
            value_count: 0,
            overflowed: false,
            shapes,
            problems,
            outline: Outline::default(),
            edges: IndexSet::new(),
            units: Vec::new(),
            groups: IndexMap::new(),
            composite_outputs: Vec::new(),
            forwards: Vec::new(),
        }
    }

    /// Expands the instances at the top of the project.
    pub(super) fn project(&mut self, body: &Body) -> Frame {
        self.body(body, Frame::default(), &Inherited::default())
    }

    /// Types the value at `path`, and reports what does not fit.
    fn check(&mut self, expr: &Expr, shape: ShapeId, path: &[&str]) -> Expr {
        let path = path.iter().map(|part| (*part).to_owned()).collect();
        let (typed, faults) = Checker::new(&self.shapes, path).run(expr, shape);
        faults
            .into_iter()
            .for_each(|fault| self.problems.report(fault));
        typed
    }
}
