//! The instances of one body once `forEach` and `when` are applied.

use std::sync::Arc;

use super::{
    Expander,
    frame::{Frame, Name, NameSort},
    signature::{Definition, Signature},
};
use crate::{
    project::{
        Diagnostic, OutlineInstance,
        expr::{Expr, Field, Term},
        hole::Deferred,
        read::{Body, Declaration, Wiring, check_label},
        reference::is_lone_reference,
    },
    yaml::{Kind, Node, Scalar},
};

/// How many instances a project may have, the children of composites included.
const INSTANCE_LIMIT: usize = 50_000;

pub(super) struct Member<'a> {
    /// Its name among its siblings.
    pub name: String,
    pub declaration: &'a Declaration,
    pub signature: Option<Arc<Signature>>,
    pub each: Option<Expr>,
    pub enabled: bool,
    pub flawed: bool,
    /// The defaults that it takes.
    pub defaults: Vec<&'a Wiring>,
    /// The defaults that it would take if their sources did not depend on it.
    pub skipped: Vec<&'a Wiring>,
    /// The members whose host or port it refers to without needing them first.
    pub forward_to: Vec<usize>,
}

impl Expander<'_> {
    /// The members of a body, whose names it enters in `frame`.
    pub(super) fn members<'b>(&mut self, body: &'b Body, frame: &mut Frame) -> Vec<Member<'b>> {
        if self.overflowed {
            return Vec::new();
        }
        // The names enter `frame` only after the loop, so that `forEach` and `when`
        // cannot refer to a sibling.
        let mut members = Vec::new();
        let mut names = Vec::new();
        for declaration in &body.instances {
            let key = &*declaration.key;
            let start = members.len();
            self.problems.attribution.instance = Some(frame.full_name(key));
            let before = self.problems.count();
            let signature = declaration
                .type_id
                .as_ref()
                .and_then(|(id, span)| self.usable_signature(id, span));
            let (sort, items) = self.items(declaration, frame);
            let flawed = declaration.flawed
                || sort == NameSort::UnknownGroup
                || self.problems.count() > before;
            if items.is_empty() {
                self.outline_member(key, declaration, signature.as_deref(), false, frame);
            }
            for (name, each) in items {
                frame.each = each;
                let when = declaration
                    .node
                    .get("when")
                    .map_or(Some(true), |when| self.condition(when, frame));
                let enabled = when.unwrap_or(true);
                if !self.outline_member(&name, declaration, signature.as_deref(), enabled, frame) {
                    return Vec::new();
                }
                if sort == NameSort::Group {
                    names.push((
                        name.clone(),
                        members.len()..members.len() + 1,
                        NameSort::Single,
                        signature.clone(),
                        declaration,
                    ));
                }
                members.push(Member {
                    name,
                    declaration,
                    signature: signature.clone(),
                    each: frame.each.take(),
                    enabled,
                    flawed: flawed || when.is_none(),
                    defaults: Vec::new(),
                    skipped: Vec::new(),
                    forward_to: Vec::new(),
                });
            }
            names.push((
                key.to_owned(),
                start..members.len(),
                sort,
                signature,
                declaration,
            ));
        }
        for (name, range, sort, signature, declaration) in names {
            if frame
                .names
                .insert(
                    name.clone(),
                    Name {
                        members: range.clone(),
                        sort,
                        signature,
                    },
                )
                .is_some()
            {
                self.problems.attribution.instance = Some(frame.full_name(&name));
                let problem = Diagnostic::new(format!("two instances are called `{name}`"))
                    .at(&declaration.span);
                self.problems.report(
                    problem.help("`forEach` names its instances `KEY-ITEM`; rename one of them"),
                );
                members[range]
                    .iter_mut()
                    .for_each(|member| member.flawed = true);
            }
        }
        frame.bindings.resize_with(members.len(), || None);
        members
    }

    /// Adds a member to the outline; false if the project has no room for it.
    fn outline_member(
        &mut self,
        name: &str,
        declaration: &Declaration,
        signature: Option<&Signature>,
        enabled: bool,
        frame: &Frame,
    ) -> bool {
        if self.outline.instances.len() >= INSTANCE_LIMIT {
            if !std::mem::replace(&mut self.overflowed, true) {
                let problem = Diagnostic::new(format!(
                    "the project has more than {INSTANCE_LIMIT} instances"
                ));
                self.problems.report(
                    problem
                        .at(&declaration.span)
                        .help("split it into several projects"),
                );
            }
            return false;
        }
        self.outline.instances.push(OutlineInstance {
            name: frame.full_name(name),
            key: declaration.key.to_string(),
            parent: frame.given.as_ref().map(|given| given.instance.clone()),
            type_id: declaration
                .type_id
                .as_ref()
                .map(|(id, _)| id.clone())
                .unwrap_or_default(),
            composite: signature
                .is_some_and(|signature| matches!(signature.definition, Definition::Composite(_))),
            enabled,
            file: declaration.span.source.path.clone(),
            line: declaration.span.line(),
        });
        true
    }

    /// The name and the `each` of every instance that a declaration stands for.
    fn items(
        &mut self,
        declaration: &Declaration,
        frame: &Frame,
    ) -> (NameSort, Vec<(String, Option<Expr>)>) {
        let key = declaration.key.to_string();
        let Some(node) = declaration.node.get("forEach") else {
            return (NameSort::Single, vec![(key, None)]);
        };
        let all = self.resolve(node, frame);
        let keyed = |item: &Expr| match &item.term {
            Term::Scalar(scalar) if !scalar.is_null() => Ok(Field::new(&scalar.text, item.clone())),
            _ => Err(item.clone()),
        };
        let fields = match &all.term {
            Term::Map(fields) => Ok(fields.to_vec()),
            Term::List(items) => items.iter().map(keyed).collect(),
            _ if all.is_null() => Ok(Vec::new()),
            _ => Err(all.clone()),
        };
        let fields = match fields {
            Ok(fields) => fields,
            Err(wrong) => {
                if !matches!(wrong.term, Term::Unknown) {
                    let message = format!(
                        "`forEach` takes a list of names or a map, and this is {}",
                        wrong.describe()
                    );
                    let problem = Diagnostic::new(message)
                        .help("a map gives each name a value: `each.key`, `each.value`");
                    self.problems
                        .report(wrong.blame(problem).about(["forEach"]));
                }
                let each = ["key", "value"].map(|name| Field::new(name, Expr::unknown(&all.span)));
                return (
                    NameSort::UnknownGroup,
                    vec![(key, Some(Expr::map(&all.span, each)))],
                );
            }
        };
        let item = |Field {
                        key: item,
                        span,
                        value,
                    }: Field| {
            let name = format!("{key}-{}", item.text);
            check_label(&name, "an instance", &span, self.problems);
            let item = Expr::new(
                &span,
                Term::Scalar(Scalar {
                    plain: false,
                    ..item
                }),
            );
            (
                name,
                Some(Expr::map(
                    &span,
                    [Field::new("key", item), Field::new("value", value)],
                )),
            )
        };
        (NameSort::Group, fields.into_iter().map(item).collect())
    }

    /// Whether `when` holds; `None` if that is unknown.
    fn condition(&mut self, node: &Node, frame: &Frame) -> Option<bool> {
        let value = self.resolve(node, frame);
        let is_flag = matches!(&node.kind, Kind::Scalar(scalar) if scalar.boolean().is_some());
        let problem = match &value.term {
            _ if !is_flag && !node.text().is_some_and(is_lone_reference) => {
                Diagnostic::new("`when` takes `true`, `false` or one reference")
                    .help("there are no operators: add a boolean var or arg, and refer to that")
            }
            Term::Unknown => return None,
            Term::List(items) => return Some(!items.is_empty()),
            Term::Map(fields) => return Some(!fields.is_empty()),
            Term::Scalar(scalar) if scalar.is_null() || scalar.text.is_empty() => {
                return Some(false);
            }
            Term::Scalar(scalar) => {
                return Some(scalar.boolean().unwrap_or(scalar.to_yaml_value() != 0));
            }
            Term::Hole(hole) if matches!(&hole.deferred, Deferred::Output(output) if output.wired) =>
            {
                return Some(true);
            }
            Term::Hole(_) => Diagnostic::new("`when` must be known before the run")
                .help("refer to vars, args or inputs here, not to secrets or outputs"),
        };
        self.problems.report(value.blame(problem).about(["when"]));
        None
    }
}
