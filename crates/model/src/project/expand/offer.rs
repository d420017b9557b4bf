//! Turns the project's `outputs` into the instance that [offers](crate::offers) them.

use serde_json::json;

use super::{
    Expander,
    frame::Frame,
    globals::as_var,
    instance::{Inherited, Use},
    outputs::is_bare_text,
    signature::Definition,
};
use crate::{
    names,
    offers::{self, INSTANCE, WRITER},
    project::{
        Diagnostic, StateSettings,
        expr::{Expr, Field, Term},
        hole::{Deferred, Hole, Output},
        read::{Section, Wire},
        reference::Step,
        state::CLUSTER,
    },
    yaml::{Entry, Kind, Node, Span},
};

impl Expander<'_> {
    /// `frame` is that of the project, and `state` has the index of a draft for its cluster.
    pub(crate) fn offer(
        &mut self,
        written: &Section,
        frame: &Frame,
        state: Option<&StateSettings>,
    ) {
        let Some((_, first)) = written.first().filter(|_| !self.overflowed) else {
            return;
        };
        let span = &first.span;
        let before = self.problems.count();
        self.check_output_names(written, frame);
        for entry in written.values() {
            self.check_offered(&entry.value, false, frame);
        }
        let field = |entry: &Entry| Field::new(&entry.key.text, self.output(entry, frame));
        let values = Expr::map(span, written.values().map(field));
        let Some(state) = state else { return };
        let Some(cluster) = state.cluster.and_then(|it| self.cluster_of(it, span)) else {
            if self.problems.count() == 0 {
                let problem = Diagnostic::new(
                    "`outputs` are kept with the state, and the project has no cluster for that",
                );
                self.problems.report(problem.at(span));
            }
            return;
        };
        let Some(signature) = self.signature(WRITER, span) else {
            return;
        };
        let Definition::Unit { component, outputs } = &signature.definition else {
            return;
        };
        let names = Vec::from_iter(written.keys().map(|it| &**it));
        let args = [
            Field::new("namespace", Expr::of(&json!(state.namespace), span)),
            Field::new("names", Expr::of(&json!(names), span)),
            // With no schema, `1.10` would become 1.1.
            Field::new("outputs", tagged(&as_var(&values))),
        ];
        self.problems.attribution.instance = Some(INSTANCE.to_owned());
        let given = Use {
            name: INSTANCE.to_owned(),
            span: span.clone(),
            args: Expr::map(span, args),
            inputs: Expr::map(span, [Field::new("k8sCluster", cluster)]),
            inherited: Inherited {
                flawed: self.problems.count() > before,
                ..Inherited::default()
            },
        };
        self.unit(component, *outputs, given);
        self.problems.attribution.instance = None;
    }

    fn check_output_names(&mut self, written: &Section, frame: &Frame) {
        let mut taken = indexmap::IndexMap::new();
        for (name, entry) in written {
            let as_label = name.to_ascii_lowercase().replace('_', "-");
            let problem = if frame.name(INSTANCE).is_some() {
                Diagnostic::new(format!(
                    "a project with `outputs` cannot have an instance called `{INSTANCE}`"
                ))
                .help(format!("rename that one, with `renamedFrom: {INSTANCE}`"))
            } else if !names::is_label(&as_label) || !name.starts_with(char::is_alphabetic) {
                Diagnostic::new(format!("`{name}` cannot be the name of an output"))
                    .help("start with a letter, and use at most 63 letters, digits, `-` and `_`")
            } else if let Some(other) = taken.insert(offers::secret_name("", name), name) {
                Diagnostic::new(format!(
                    "the outputs `{other}` and `{name}` are named too much alike"
                ))
                .help("each may get a Secret, whose name has no capitals and no `_`")
            } else {
                continue;
            };
            self.problems.report(problem.at(&entry.span));
        }
    }

    /// Refuses what looks like a reference, and would not give what it names.
    fn check_offered(&mut self, node: &Node, is_nested: bool, frame: &Frame) {
        match &node.kind {
            Kind::List(items) => items
                .iter()
                .for_each(|it| self.check_offered(it, true, frame)),
            Kind::Map(entries) => entries
                .iter()
                .for_each(|it| self.check_offered(&it.value, true, frame)),
            Kind::Scalar(_) => {}
        }
        let Some(Wire { reference, span }) = Wire::parse(node) else {
            return;
        };
        let signature = frame
            .name(&reference.root)
            .and_then(|it| it.signature.as_ref());
        let output = reference.first_field();
        let Some(signature) = signature.filter(|it| output.is_some_and(|name| it.has_output(name)))
        else {
            return;
        };
        let is_unit = matches!(signature.definition, Definition::Unit { .. })
            && signature.id != offers::READER;
        let problem = if is_nested && is_bare_text(node) {
            Diagnostic::new(format!(
                "inside a list or a map, `{reference}` is only text"
            ))
            .help(format!(
                "write \"${{{{ {reference} }}}}\" for its value, or put the text in quotes"
            ))
        } else if is_unit && output == Some("objects") && reference.steps.len() < 3 {
            Diagnostic::new(format!(
                "`{reference}` has only the fields that a reference names"
            ))
            .help(format!(
                "offer a field, as in `{}.objects.Service.web.spec.clusterIP`",
                reference.root
            ))
        } else {
            return;
        };
        self.problems.report(problem.at(&span));
    }

    /// The cluster that the draft with this index outputs.
    fn cluster_of(&mut self, draft: usize, span: &Span) -> Option<Expr> {
        let component = self.units[draft].component.clone();
        let mut ports = component.outputs().iter();
        let port = ports.find(|port| port.entity.as_ref().is_some_and(|it| it.is(CLUSTER)))?;
        let shape = self.shapes.add(component.outputs_schema());
        let all = Output::root(draft, &self.units[draft].name, shape);
        let output = all.step(&Step::Field(port.name.clone()), &self.shapes);
        let hole = Hole::new(Deferred::Output(output.ok()?));
        Some(Expr::new(span, hole.term()))
    }
}

/// `value`, in which each entity is to be filled in with its tag.
fn tagged(value: &Expr) -> Expr {
    let field = |field: &Field| Field {
        value: tagged(&field.value),
        ..field.clone()
    };
    value.with(match &value.term {
        Term::List(items) => Term::List(items.iter().map(tagged).collect()),
        Term::Map(fields) => Term::Map(fields.iter().map(field).collect()),
        Term::Hole(hole) => Hole {
            is_offered: true,
            ..Hole::clone(hole)
        }
        .term(),
        other => other.clone(),
    })
}
