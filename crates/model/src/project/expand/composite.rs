//! Expands the use of a composite, and checks each definition on its own.

use std::sync::Arc;

use super::{
    Expander,
    frame::{Frame, Given},
    instance::{Inherited, Use},
};
use crate::{
    Port,
    project::{
        Diagnostic,
        expr::{Expr, Field, Term},
        hole::Late,
        read::{Composite, RESERVED, Wire},
        reference::OPEN,
        suggest,
        typing::ShapeId,
    },
    yaml::{Entry, Kind, Node},
};

/// How deep composites may be used inside one another.
const NESTING_LIMIT: usize = 16;

impl Expander<'_> {
    /// The args of one use with their defaults, typed and checked.
    pub(super) fn composite_args(&mut self, composite: &Composite, args: &Expr, shape: ShapeId) -> Expr {
        let filled = self.with_defaults(args, &mut composite.args.iter().map(|argument| &argument.entry));
        let before = self.problems.count();
        let typed = self.check(&filled, shape, &["args"]);
        let fields = composite
            .args
            .iter()
            .filter_map(|argument| Some((argument, typed.field(&argument.entry.key.text)?)));
        for (argument, field) in fields {
            self.validate(argument.validator.as_ref(), &argument.entry, field);
        }
        if self.problems.count() == before {
            return typed;
        }
        // What is missing or misspelt has been reported, and must not be again where it is used.
        let or_unknown = |name: &str| {
            typed.field(name).cloned().unwrap_or_else(|| Field::new(name, Expr::unknown(&args.span)))
        };
        Expr::map(&args.span, composite.args.iter().map(|argument| or_unknown(&argument.entry.key.text)))
    }

    /// Applies what shapes leave to JSON Schema, such as `pattern` and `minItems`.
    fn validate(&mut self, validator: Option<&jsonschema::Validator>, declared: &Entry, given: &Field) {
        let Some((validator, value)) = validator.zip(given.value.to_value()) else { return };
        for error in validator.iter_errors(&value) {
            let pointer = error.instance_path().to_string();
            let mut path: Vec<_> =
                pointer.split('/').skip(1).map(|part| part.replace("~1", "/").replace("~0", "~")).collect();
            let message = format!("`{}` is not valid: {}", declared.key.text, error.masked_with("it"));
            let problem = given.value.nearest(&path).blame(Diagnostic::new(message));
            path.splice(..0, ["args".to_owned(), declared.key.text.to_string()]);
            self.problems.report(problem.also(&declared.value.span, "declared here").about(path));
        }
    }

    /// A map with the `default` of each of these properties that it does not set, at any depth.
    fn with_defaults<'e>(&mut self, map: &Expr, properties: &mut dyn Iterator<Item = &'e Entry>) -> Expr {
        let Term::Map(given) = &map.term else { return map.clone() };
        let mut fields = given.to_vec();
        for Entry { key, value: schema, .. } in properties {
            let is_set = |field: &Field| field.key.text == key.text && !field.value.is_null();
            if let (false, Some(default)) = (fields.iter().any(is_set), schema.get("default")) {
                fields.retain(|field| field.key.text != key.text);
                fields.push(Field::new(&key.text, self.resolve(default, &Frame::default())));
            }
            if let Some(field) = fields.iter_mut().find(|field| field.key.text == key.text) {
                field.value = self.nested_defaults(&field.value, schema);
            }
        }
        map.with(Term::Map(fields.into()))
    }

    fn nested_defaults(&mut self, value: &Expr, schema: &Node) -> Expr {
        match (&value.term, schema.get("properties"), schema.get("items"), schema.get("additionalProperties"))
        {
            (Term::Map(_), Some(Node { kind: Kind::Map(properties), .. }), ..) => {
                self.with_defaults(value, &mut properties.iter())
            }
            (Term::Map(fields), None, _, Some(rest)) => {
                let fill = |field: &Field| Field {
                    value: self.nested_defaults(&field.value, rest),
                    ..field.clone()
                };
                value.with(Term::Map(fields.iter().map(fill).collect()))
            }
            (Term::List(items), _, Some(schema), _) => {
                value.with(Term::List(items.iter().map(|item| self.nested_defaults(item, schema)).collect()))
            }
            _ => value.clone(),
        }
    }

    /// Expands the children of one use, and returns its outputs.
    pub(super) fn composite(&mut self, composite: &Composite, args_shape: ShapeId, given: Use) -> Expr {
        let uses = &self.problems.subject.uses;
        let is_recursive = uses.iter().any(|(_, id)| *id == composite.id);
        if is_recursive || uses.len() == NESTING_LIMIT {
            let ids = uses.iter().map(|(_, id)| id.as_str()).chain([composite.id.as_str()]);
            let path = ids.collect::<Vec<_>>().join(" -> ");
            let message = match is_recursive {
                true => format!("a composite cannot contain itself: {path}"),
                false => format!("composites nest deeper than {NESTING_LIMIT} levels: {path}"),
            };
            self.problems.report(Diagnostic::new(message).at(&given.span));
            return Expr::unknown(&given.span);
        }
        self.problems.subject.uses.push((given.span.clone(), composite.id.clone()));
        let outputs = self.children(composite, args_shape, given);
        self.problems.subject.uses.pop();
        outputs
    }

    fn children(&mut self, composite: &Composite, args_shape: ShapeId, given: Use) -> Expr {
        let Use { name, span, args, inputs, mut inherited } = given;
        inherited.flawed |= composite.flawed;
        let given = Some(Given { instance: name.clone(), args, args_shape, inputs });
        let frame = self.body(&composite.body, Frame { given, ..Frame::default() }, &inherited);
        if self.overflowed {
            return Expr::unknown(&span);
        }
        let output = |entry: &Entry| Field::new(&entry.key.text, self.output(entry, &frame));
        let outputs = Expr::map(&span, composite.outputs.iter().map(output));
        self.composite_outputs.push((name, outputs.clone()));
        outputs
    }

    /// An output is a path such as `app.service`, or any value with references in it.
    fn output(&mut self, entry: &Entry, frame: &Frame) -> Expr {
        let is_path = |node: &&Node| matches!(&node.kind, Kind::Scalar(scalar) if scalar.plain && scalar.to_value().is_string() && !scalar.text.contains(OPEN));
        let Some(Wire { reference, span }) = Some(&entry.value).filter(is_path).and_then(Wire::parse) else {
            return self.resolve(&entry.value, frame);
        };
        let value = self.reference(&reference, &span, frame);
        if !reference.steps.is_empty()
            || RESERVED.contains(&reference.root.as_str())
            || value.fields().is_empty()
        {
            return value;
        }
        let named = value.field(&entry.key.text).map(|field| field.value.clone());
        named.unwrap_or_else(|| {
            let paths: Vec<_> =
                value.fields().iter().map(|field| format!("{reference}.{}", field.key.text)).collect();
            let help = format!("choose {}", suggest::list(paths.iter().map(String::as_str), "or"));
            self.problems
                .report(Diagnostic::new(format!("name one output of `{reference}`")).at(&span).help(help));
            Expr::unknown(&span)
        })
    }

    /// Checks every composite with unknown args and inputs, so that one which is not used, and a
    /// child that no use switches on, are checked too. Returns the outputs of each.
    pub(crate) fn rehearse(&mut self) -> Vec<(Arc<Composite>, Vec<Port>)> {
        let kept = (self.units.len(), self.composite_outputs.len());
        let outline = (std::mem::take(&mut self.outline.instances), std::mem::take(&mut self.edges));
        self.rehearsing = true;
        let mut described = Vec::new();
        for composite in self.composites.values() {
            self.problems.subject.instance = None;
            if self.registry.component(&composite.id).is_some() {
                let problem =
                    Diagnostic::new(format!("`{}` is the type id of a built-in component", composite.id));
                self.problems
                    .report(problem.at(&composite.span).help("give the composite an id of your own"));
            } else if let Some(signature) = self.signature(&composite.id, &composite.span) {
                self.check_entities(composite);
                let outputs = self.rehearse_one(composite, signature.args);
                described.push((
                    composite.clone(),
                    outputs.fields().iter().map(|output| self.port(output)).collect(),
                ));
            }
        }
        self.rehearsing = false;
        self.units.truncate(kept.0);
        self.composite_outputs.truncate(kept.1);
        (self.outline.instances, self.edges) = outline;
        described
    }

    fn rehearse_one(&mut self, composite: &Composite, shape: ShapeId) -> Expr {
        let span = &composite.span;
        let unknown = |name: &str| Field::new(name, Expr::unknown(span));
        let required = composite.args.iter().filter(|argument| argument.entry.value.get("default").is_none());
        self.composite_args(
            composite,
            &Expr::map(span, required.map(|argument| unknown(&argument.entry.key.text))),
            shape,
        );
        let args = Expr::map(span, composite.args.iter().map(|argument| unknown(&argument.entry.key.text)));
        let inputs = Expr::map(span, composite.inputs.iter().map(|input| unknown(&input.name)));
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
            ports.filter_map(|port| port.entity.as_ref()).flat_map(|entity| {
                let included = entity.includes.iter().flat_map(|inclusion| &inclusion.types);
                [&entity.id].into_iter().chain(&entity.extends).chain(included).map(String::as_str)
            })
        };
        for (id, span) in
            composite.inputs.iter().filter_map(|input| input.entity.as_ref().zip(input.span.as_ref()))
        {
            if !known().any(|known| known == id) {
                let known: std::collections::BTreeSet<_> = known().collect();
                self.problems
                    .report(suggest::unknown(format!("there is no entity `{id}`"), id, known).at(span));
            }
        }
    }

    fn port(&self, output: &Field) -> Port {
        let (entity, multiple) = match &output.value.term {
            Term::Hole(hole) if let Late::Output(output) = &hole.late => {
                (self.shapes[output.shape].entities().next().cloned(), output.listed)
            }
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
