//! Instances that know each other's host.
//!
//! Say that `web` refers to `api.service.host`, and `api` to `web.service.host`. That is a
//! cycle, though neither host depends on the other. So within a cycle such a reference makes no
//! edge. It becomes a *forward* reference, whose value comes from the run's last pass over the project.

use std::collections::HashMap;

use super::{Expander, frame::Frame, members::Member, order};
use crate::{
    project::{
        expr::Expr,
        hole::{Deferred, Forward, Hole},
        reference::{Reference, Step},
    },
    yaml::Span,
};

/// A forward reference as it is written, and what it stands for once its instance is expanded.
pub(crate) struct Forwarded {
    source: usize,
    reference: Reference,
    span: Span,
    pub value: Option<Expr>,
}

/// Whether it is to something that the server has no say in.
fn is_to_address(reference: &Reference) -> bool {
    matches!(
        &reference.steps[..],
        [Step::Field(output), Step::Field(field)] if output == "service" && (field == "host" || field == "port")
    )
}

/// Takes the edges that can be forward references out of the cycles in `needs`.
pub(super) fn break_cycles(members: &mut [Member<'_>], needs: &mut [Vec<usize>], frame: &Frame) {
    if order::sort(needs).1.is_empty() {
        return;
    }
    let mut needed_by_source = HashMap::new();
    for (index, member) in members.iter_mut().enumerate() {
        let declaration = member.declaration;
        let (addresses, others): (Vec<_>, Vec<_>) = declaration
            .data_references()
            .partition(|it| is_to_address(it));
        let after = declaration.depends_on.iter().map(|wire| &wire.reference);
        let firm = others.into_iter().chain(after);
        let firm = Vec::from_iter(firm.map(|it| frame.members(&it.root)));
        for source in addresses.iter().flat_map(|it| frame.members(&it.root)) {
            let needed = needed_by_source
                .entry(source)
                .or_insert_with(|| order::reached(needs, &[source]));
            if needed[index] && !firm.iter().any(|it| it.contains(&source)) {
                member.forward_to.push(source);
            }
        }
    }
    for (member, needs) in members.iter().zip(needs) {
        needs.retain(|it| !member.forward_to.contains(it));
    }
}

impl Expander<'_> {
    /// The hole for `reference`, which is to the member `source`.
    pub(super) fn forward(&mut self, source: usize, reference: &Reference, span: &Span) -> Expr {
        let forward = Forward {
            index: self.forwards.len(),
            name: reference.to_string(),
        };
        self.forwards.push(Forwarded {
            source,
            reference: reference.clone(),
            span: span.clone(),
            value: None,
        });
        Expr::new(span, Hole::new(Deferred::Forward(forward)).term())
    }

    /// Looks up those from `first` on that belong to the body of `frame`, which is now expanded.
    pub(super) fn resolve_forwards(&mut self, first: usize, frame: &Frame) {
        for index in first..self.forwards.len() {
            if let Forwarded {
                source,
                reference,
                span,
                value: None,
            } = &self.forwards[index]
            {
                let value = self.member_part(*source, &reference.clone(), &span.clone(), frame);
                self.forwards[index].value = Some(value);
            }
        }
    }
}
