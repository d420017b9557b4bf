//! Expands the members of a body one by one.

use std::sync::Arc;

use super::{
    Draft, Expander,
    frame::{Binding, Frame},
    members::Member,
    signature::Definition,
};
use crate::{
    Component, offers,
    project::{
        EdgeSort, Instance, Settings,
        expr::{Expr, Field, Term},
        hole::{Deferred, Hole, Output},
        loaded::{Needs, Recipe},
        read::Body,
        reference::Step,
        template::Template,
        typing::with_text_fields,
    },
    shape::ShapeId,
    yaml::Span,
};

/// What a member has from the composites around it, and passes on with its own added.
#[derive(Clone, Default)]
pub(super) struct Inherited {
    pub settings: Settings,
    /// The drafts that `dependsOn` names.
    pub after: Vec<usize>,
    /// The indices of the groups that it names.
    pub groups: Vec<usize>,
    /// Whether an error leaves it in doubt what was meant.
    pub flawed: bool,
}

/// What a member is given.
pub(super) struct Use {
    pub name: String,
    pub span: Span,
    pub args: Expr,
    pub inputs: Expr,
    pub inherited: Inherited,
}

impl Expander<'_> {
    /// Expands every member, and returns the frame with their bindings.
    pub(super) fn body(&mut self, body: &Body, mut frame: Frame, parent: &Inherited) -> Frame {
        let outer = self.problems.attribution.instance.clone();
        let first_forward = self.forwards.len();
        let mut members = self.members(body, &mut frame);
        for index in self.schedule(&mut members, body, &frame) {
            let member = &members[index];
            let first = self.units.len();
            self.problems.attribution.instance = Some(frame.full_name(&member.name));
            frame.each.clone_from(&member.each);
            frame.forward_to.clone_from(&member.forward_to);
            let outputs = if member.enabled {
                self.member(member, &members, parent, &frame)
            } else {
                Expr::missing(&member.declaration.span)
            };
            frame.bindings[index] = Some(Binding {
                outputs,
                units: first..self.units.len(),
            });
        }
        frame.each = None;
        frame.forward_to.clear();
        self.resolve_forwards(first_forward, &frame);
        self.problems.attribution.instance = outer;
        if !self.overflowed {
            // A default that nobody takes must still name something.
            for wire in body.defaults.iter().flat_map(|default| &default.wires) {
                self.reference(&wire.reference, &wire.span, &frame);
            }
        }
        frame
    }

    /// Expands one member, and returns its outputs.
    fn member(
        &mut self,
        member: &Member<'_>,
        members: &[Member<'_>],
        parent: &Inherited,
        frame: &Frame,
    ) -> Expr {
        let declaration = member.declaration;
        let before = self.problems.count();
        let span = &declaration.span;
        let inputs = self.inputs(member, members, frame);
        let mut args = declaration
            .node
            .get("args")
            .map_or_else(|| Expr::null(span), |args| self.resolve(args, frame));
        // What the args lack is reported at the instance's name.
        match &args.term {
            _ if args.is_null() => args = Expr::map(span, []),
            Term::Map(_) => args.span = span.clone(),
            _ => {}
        }
        for reference in &declaration.references {
            for source in frame.members(&reference.root) {
                self.edge(
                    EdgeSort::Reference,
                    (&members[source], reference.first_field()),
                    (member, None),
                    frame,
                );
            }
        }
        let settings = self.settings(member, &parent.settings, frame);
        let mut inherited = Inherited {
            flawed: parent.flawed || member.flawed || settings.is_none(),
            settings: settings.unwrap_or_default(),
            after: parent.after.clone(),
            groups: parent.groups.clone(),
        };
        for wire in &declaration.depends_on {
            self.depend(wire, member, members, &mut inherited, frame);
        }
        let Some(signature) = &member.signature else {
            return Expr::unknown(span);
        };
        let args = match &signature.definition {
            Definition::Unit { .. } => {
                with_text_fields(&self.check(&args, signature.args, &["args"]))
            }
            Definition::Composite(composite) => {
                self.composite_args(composite, &args, signature.args)
            }
        };
        inherited.flawed |=
            self.problems.count() > before || !self.count_values(inherited.after.len(), span);
        let given = Use {
            name: frame.full_name(&member.name),
            span: span.clone(),
            args,
            inputs,
            inherited,
        };
        match &signature.definition {
            Definition::Unit { component, outputs } => self.unit(component, *outputs, given),
            Definition::Composite(composite) => {
                let args = given.args.clone();
                let first = self.units.len();
                let rules = given.inherited.settings.wait_for.clone();
                let outputs = self.composite(composite, signature.args, given);
                self.leave_to_last_child(&rules, first);
                self.defer_rules(composite, &args, first);
                outputs
            }
        }
    }

    /// Drafts an instance of a unit, and returns its outputs.
    pub(super) fn unit(&mut self, component: &Arc<Component>, shape: ShapeId, given: Use) -> Expr {
        let root = Output::root(self.units.len(), &given.name, shape);
        let output = |name: &String| {
            let output = root.step(&Step::Field(name.clone()), &self.shapes).ok()?;
            Some(Field::new(
                name,
                Expr::new(&given.span, Hole::new(Deferred::Output(output)).term()),
            ))
        };
        let outputs = if component.meta.id == offers::READER {
            let all = Output::foreign(self.units.len(), &given.name);
            Expr::new(&given.span, Hole::new(Deferred::Output(all)).term())
        } else {
            let ports = component.outputs().iter();
            Expr::map(&given.span, ports.filter_map(|port| output(&port.name)))
        };
        let name = given.name.clone();
        let span = given.span.clone();
        let instance = self.instance(component, given);
        self.units.push(Draft {
            name,
            span,
            component: component.clone(),
            instance,
        });
        outputs
    }

    fn instance(&self, component: &Arc<Component>, given: Use) -> Option<Instance> {
        let Use {
            name,
            args,
            inputs,
            inherited:
                Inherited {
                    settings,
                    after: dependencies,
                    mut groups,
                    flawed,
                },
            ..
        } = given;
        if flawed {
            return None;
        }
        let inputs = Expr::map(
            &inputs.span,
            inputs
                .fields()
                .iter()
                .filter(|input| !input.value.is_null())
                .cloned(),
        );
        let recipe = Recipe {
            args: Template::new(&args)?,
            inputs: Template::new(&inputs)?,
            written_args: args,
            written_inputs: inputs,
            attribution: self.problems.attribution.clone(),
            rules: Vec::new(),
        };
        let needs = Needs::of([&recipe.args, &recipe.inputs]);
        groups.sort_unstable();
        groups.dedup();
        let mut instance = Instance {
            name,
            component: component.clone(),
            dependencies,
            groups,
            secrets: Vec::new(),
            forwards: Vec::new(),
            settings,
            recipe,
        };
        needs.add_to(&mut instance);
        Some(instance)
    }
}
