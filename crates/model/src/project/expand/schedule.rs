//! Who needs whom among the members of a body, `defaults` included.

use super::{Expander, forward, frame::Frame, members::Member, order};
use crate::project::{
    Diagnostic,
    read::{Body, Wiring},
    suggest,
};

impl Expander<'_> {
    /// Applies the defaults, and returns the members in an order in which they can be expanded.
    pub(super) fn schedule<'b>(
        &mut self,
        members: &mut [Member<'b>],
        body: &'b Body,
        frame: &Frame,
    ) -> Vec<usize> {
        let mut needs = Vec::with_capacity(members.len());
        for Member {
            declaration,
            enabled,
            ..
        } in members.iter()
        {
            let references = declaration.all_references().filter(|_| *enabled);
            let needed: Vec<_> = references
                .flat_map(|reference| frame.members(&reference.root))
                .collect();
            if !self.count_values(needed.len(), &declaration.span) {
                return Vec::new();
            }
            needs.push(needed);
        }
        forward::break_cycles(members, &mut needs, frame);
        for default in &body.defaults {
            self.apply_default(default, members, &mut needs, frame);
        }
        let (sorted, cycles) = order::sort(&needs);
        for cycle in cycles {
            let path = order::path(&cycle, |member| &members[member].name);
            self.problems.subject.instance = Some(frame.full_name(&members[cycle[0]].name));
            let problem = Diagnostic::new(format!(
                "these instances need one another in a cycle: {path}"
            ));
            let help = "remove one of the inputs, references or `dependsOn` entries that link them. Only \
                        references to `service.host` and `service.port` may go both ways";
            self.problems
                .report(problem.at(&members[cycle[0]].declaration.span).help(help));
            cycle
                .into_iter()
                .for_each(|member| members[member].flawed = true);
        }
        sorted
    }

    fn apply_default<'b>(
        &mut self,
        default: &'b Wiring,
        members: &mut [Member<'b>],
        needs: &mut [Vec<usize>],
        frame: &Frame,
    ) {
        let sources: Vec<_> = default
            .wires
            .iter()
            .flat_map(|wire| frame.members(&wire.reference.root))
            .collect();
        let upstream = order::reached(needs, &sources);
        let name = &*default.input;
        let mut is_known = false;
        for (index, member) in members.iter_mut().enumerate() {
            let Some(input) = member
                .signature
                .as_ref()
                .and_then(|signature| signature.input(name))
            else {
                continue;
            };
            is_known = true;
            // Where an arg and an input say the same thing, as with `namespace`, the arg
            // overrides the default.
            let has_arg = member
                .declaration
                .node
                .get("args")
                .is_some_and(|args| args.get(name).is_some());
            if !member.enabled
                || member.declaration.wiring(name).is_some()
                || (has_arg && !input.required)
            {
                continue;
            }
            if upstream[index] {
                member.skipped.push(default);
            } else if self.count_values(sources.len(), &default.span) {
                member.defaults.push(default);
                needs[index].extend(&sources);
            }
        }
        if !is_known && !self.input_names().any(|known| known == name) {
            let known: indexmap::IndexSet<_> = self.input_names().collect();
            let problem =
                suggest::unknown(format!("no component has an input `{name}`"), name, known);
            self.problems.subject.instance =
                frame.given.as_ref().map(|given| given.instance.clone());
            self.problems.report(problem.at(&default.span));
        }
    }
}
