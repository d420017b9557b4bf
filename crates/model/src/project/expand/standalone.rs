//! Checks each composite on its own, with no use to give it values.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    Expander,
    instance::{Inherited, Use},
};
use crate::{
    Port,
    project::{
        Diagnostic,
        expr::{Expr, Field, Term},
        hole::Deferred,
        read::Composite,
        suggest,
    },
    shape::ShapeId,
};

impl Expander<'_> {
    /// Checks every composite with unknown args and inputs, so that one which is not
    /// used, and a child that no use switches on, are checked too. Returns the outputs of
    /// each.
    pub(crate) fn check_composites(&mut self) -> Vec<(Arc<Composite>, Vec<Port>)> {
        let unit_count = self.units.len();
        let output_count = self.composite_outputs.len();
        let outline = std::mem::take(&mut self.outline);
        let groups = std::mem::take(&mut self.groups);
        let edges = std::mem::take(&mut self.edges);
        self.standalone = true;
        let mut described = Vec::new();
        for composite in self.composites.values() {
            self.problems.attribution.instance = None;
            self.groups.clear();
            if self.registry.component(&composite.id).is_some() {
                let problem = Diagnostic::new(format!(
                    "`{}` is the type id of a built-in component",
                    composite.id
                ));
                self.problems.report(
                    problem
                        .at(&composite.span)
                        .help("give the composite an id of your own"),
                );
            } else if let Some(signature) = self.signature(&composite.id, &composite.span) {
                self.check_entities(composite);
                let outputs = self.expand_standalone(composite, signature.args);
                described.push((
                    composite.clone(),
                    outputs
                        .fields()
                        .iter()
                        .map(|output| self.port(output))
                        .collect(),
                ));
            }
        }
        self.standalone = false;
        self.units.truncate(unit_count);
        self.composite_outputs.truncate(output_count);
        self.outline = outline;
        self.groups = groups;
        self.edges = edges;
        described
    }

    fn expand_standalone(&mut self, composite: &Composite, shape: ShapeId) -> Expr {
        let span = &composite.span;
        let unknown = |name: &str| Field::new(name, Expr::unknown(span));
        let required = composite
            .args
            .iter()
            .filter(|argument| argument.entry.value.get("default").is_none());
        self.composite_args(
            composite,
            &Expr::map(
                span,
                required.map(|argument| unknown(&argument.entry.key.text)),
            ),
            shape,
        );
        let args = Expr::map(
            span,
            composite
                .args
                .iter()
                .map(|argument| unknown(&argument.entry.key.text)),
        );
        let inputs = Expr::map(
            span,
            composite.inputs.iter().map(|input| unknown(&input.name)),
        );
        let given = Use {
            name: composite.id.clone(),
            span: span.clone(),
            args,
            inputs,
            inherited: Inherited::default(),
        };
        self.children(composite, shape, given)
    }

    fn check_entities(&mut self, composite: &Composite) {
        // Building every unit's schemas is slow, so the units in use are asked first.
        let known = || {
            let used = self.units.iter().map(|draft| &draft.component);
            let ports = used
                .chain(self.registry.components())
                .flat_map(|unit| unit.inputs().iter().chain(unit.outputs()));
            let entities = ports.filter_map(|port| port.entity.as_ref());
            entities
                .flat_map(|entity| entity.accepted_as())
                .map(|(id, _)| id)
        };
        for (id, span) in composite
            .inputs
            .iter()
            .filter_map(|input| input.entity.as_ref().zip(input.span.as_ref()))
        {
            if !known().any(|known| known == id) {
                let known: BTreeSet<_> = known().collect();
                self.problems.report(
                    suggest::unknown(format!("there is no entity `{id}`"), id, known).at(span),
                );
            }
        }
    }

    fn port(&self, output: &Field) -> Port {
        let (entity, multiple) = match &output.value.term {
            Term::Hole(hole) if let Deferred::Output(output) = &hole.deferred => (
                self.shapes[output.shape].entities().next().cloned(),
                output.listed,
            ),
            term => (None, matches!(term, Term::List(_))),
        };
        Port {
            name: output.key.text.to_string(),
            description: String::new(),
            entity,
            required: false,
            multiple,
        }
    }
}
