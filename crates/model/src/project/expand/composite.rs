//! Expands the use of a composite.

use std::sync::Arc;

use super::{
    Expander,
    frame::{Frame, Given},
    instance::Use,
};
use crate::{
    json::drop_nulls,
    project::{
        Diagnostic,
        expr::{Expr, Field, Term},
        loaded::Needs,
        read::Composite,
        rule::{self, Rule},
        template::Template,
        typing::Checker,
    },
    shape::ShapeId,
    yaml::{Entry, Kind, Node},
};

/// How deep composites may be used inside one another.
const NESTING_LIMIT: usize = 16;

impl Expander<'_> {
    /// The args of one use with their defaults, typed and checked.
    pub(super) fn composite_args(
        &mut self,
        composite: &Composite,
        args: &Expr,
        shape: ShapeId,
    ) -> Expr {
        let filled = self.with_defaults(
            args,
            &mut composite.args.iter().map(|argument| &argument.entry),
        );
        let before = self.problems.count();
        let checker = Checker::new(&self.shapes, vec!["args".to_owned()]).passing_on();
        let (typed, faults) = checker.run(&filled, shape);
        faults.into_iter().for_each(|it| self.problems.report(it));
        let fields = composite
            .args
            .iter()
            .filter_map(|argument| Some((argument, typed.field(&argument.entry.key.text)?)));
        for (argument, field) in fields {
            let mut known = field.value.to_value().filter(|it| !it.is_null());
            known.iter_mut().for_each(drop_nulls);
            for problem in known
                .iter()
                .flat_map(|it| rule::violations(argument, &field.value, it))
            {
                self.problems.report(problem);
            }
        }
        if self.problems.count() == before {
            return typed;
        }
        // What is missing or misspelt has been reported, and must not be again where it is used.
        let or_unknown = |name: &str| {
            typed
                .field(name)
                .cloned()
                .unwrap_or_else(|| Field::new(name, Expr::unknown(&args.span)))
        };
        Expr::map(
            &args.span,
            composite
                .args
                .iter()
                .map(|argument| or_unknown(&argument.entry.key.text)),
        )
    }

    /// Has a run check those `args` of a use that hold secrets or outputs. The children,
    /// which are the drafts from `first` on, do that if they wait for those anyway, or
    /// else the first.
    pub(super) fn defer_rules(&mut self, composite: &Arc<Composite>, args: &Expr, first: usize) {
        for (index, argument) in composite.args.iter().enumerate() {
            let Some(Field { value, .. }) = args.field(&argument.entry.key.text) else {
                continue;
            };
            let template = Template::new(value).filter(|it| !matches!(it, Template::Fixed(_)));
            let Some(template) = template else { continue };
            let needs = Needs::of([&template]);
            let rule = Arc::new(Rule {
                composite: composite.clone(),
                argument: index,
                given: value.clone(),
                template,
                attribution: self.problems.attribution.clone(),
            });
            let drafts = self.units[first..].iter_mut();
            let mut children: Vec<_> = drafts.filter_map(|it| it.instance.as_mut()).collect();
            if !children.iter().any(|child| needs.are_met_by(child)) {
                children
                    .iter_mut()
                    .take(1)
                    .for_each(|child| needs.add_to(child));
            }
            for child in children.into_iter().filter(|child| needs.are_met_by(child)) {
                child.recipe.rules.push(rule.clone());
            }
        }
    }

    /// A map with the `default` of each of these properties that it does not set, at any depth.
    fn with_defaults(&mut self, map: &Expr, properties: &mut dyn Iterator<Item = &Entry>) -> Expr {
        let Term::Map(given) = &map.term else {
            return map.clone();
        };
        let mut fields = given.to_vec();
        for Entry {
            key, value: schema, ..
        } in properties
        {
            let is_set = |field: &Field| field.key.text == key.text && !field.value.is_null();
            if !fields.iter().any(is_set)
                && let Some(default) = schema
                    .get("default")
                    .filter(|it| !it.is_null() || map.field(&key.text).is_none())
            {
                fields.retain(|field| field.key.text != key.text);
                fields.push(Field::new(
                    &key.text,
                    self.resolve(default, &Frame::default()),
                ));
            }
            if let Some(field) = fields.iter_mut().find(|field| field.key.text == key.text) {
                field.value = self.nested_defaults(&field.value, schema);
            }
        }
        map.with(Term::Map(fields.into()))
    }

    fn nested_defaults(&mut self, value: &Expr, schema: &Node) -> Expr {
        match (
            &value.term,
            schema.get("properties"),
            schema.get("items"),
            schema.get("additionalProperties"),
        ) {
            (
                Term::Map(_),
                Some(Node {
                    kind: Kind::Map(properties),
                    ..
                }),
                ..,
            ) => self.with_defaults(value, &mut properties.iter()),
            (Term::Map(fields), None, _, Some(rest)) => {
                let fill = |field: &Field| Field {
                    value: self.nested_defaults(&field.value, rest),
                    ..field.clone()
                };
                value.with(Term::Map(fields.iter().map(fill).collect()))
            }
            (Term::List(items), _, Some(schema), _) => value.with(Term::List(
                items
                    .iter()
                    .map(|item| self.nested_defaults(item, schema))
                    .collect(),
            )),
            _ => value.clone(),
        }
    }

    /// Expands the children of one use, and returns its outputs.
    pub(super) fn composite(
        &mut self,
        composite: &Composite,
        args_shape: ShapeId,
        given: Use,
    ) -> Expr {
        let uses = &self.problems.attribution.uses;
        let is_recursive = uses.iter().any(|(_, id)| *id == composite.id);
        if is_recursive || uses.len() == NESTING_LIMIT {
            let ids = uses
                .iter()
                .map(|(_, id)| id.as_str())
                .chain([composite.id.as_str()]);
            let path = ids.collect::<Vec<_>>().join(" -> ");
            let message = if is_recursive {
                format!("a composite cannot contain itself: {path}")
            } else {
                format!("composites nest deeper than {NESTING_LIMIT} levels: {path}")
            };
            self.problems
                .report(Diagnostic::new(message).at(&given.span));
            return Expr::unknown(&given.span);
        }
        self.problems
            .attribution
            .uses
            .push((given.span.clone(), composite.id.clone()));
        let outputs = self.children(composite, args_shape, given);
        self.problems.attribution.uses.pop();
        outputs
    }

    pub(super) fn children(
        &mut self,
        composite: &Composite,
        args_shape: ShapeId,
        given: Use,
    ) -> Expr {
        let Use {
            name,
            span,
            args,
            inputs,
            mut inherited,
        } = given;
        inherited.flawed |= composite.flawed;
        let mut frame = Frame {
            given: Some(Given {
                instance: name.clone(),
                args,
                args_shape,
                inputs,
                secrets: Expr::map(&span, []),
            }),
            ..Frame::default()
        };
        let first_name = inherited.settings.renamed_from.as_ref().unwrap_or(&name);
        self.own_secrets(composite, first_name, &mut frame);
        let frame = self.body(&composite.body, frame, &inherited);
        if self.overflowed {
            return Expr::unknown(&span);
        }
        let output = |entry: &Entry| Field::new(&entry.key.text, self.output(entry, &frame));
        let outputs = Expr::map(&span, composite.outputs.iter().map(output));
        self.composite_outputs.push((name, outputs.clone()));
        outputs
    }
}
