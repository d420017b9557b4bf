//! Who needs whom among the members of a body, `defaults` included.

use indexmap::IndexSet;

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
        let Some(mut needs) = self.needs(members, frame) else {
            return Vec::new();
        };
        forward::break_cycles(members, &mut needs, frame);
        for default in &body.defaults {
            self.apply_default(default, members, &mut needs, frame);
        }
        let (mut sorted, cycles) = order::sort(&needs);
        sorted.retain(|node| *node < members.len());
        for mut cycle in cycles {
            cycle.retain(|node| *node < members.len());
            let path = order::path(&cycle, |member| &members[member].name);
            self.problems.attribution.instance = Some(frame.full_name(&members[cycle[0]].name));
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

    /// For each member, the nodes that it needs. After the members come nodes for the names
    /// in `dependsOn`, each of which needs the members that it stands for. None if the
    /// project is too large.
    fn needs(&mut self, members: &[Member<'_>], frame: &Frame) -> Option<Vec<Vec<usize>>> {
        let mut needs = vec![Vec::new(); members.len()];
        let mut named = IndexSet::new();
        for (member, needed) in members.iter().zip(&mut needs).filter(|(it, _)| it.enabled) {
            let declaration = member.declaration;
            let wired = declaration.inputs.iter().flat_map(|wiring| &wiring.wires);
            needed.extend(wired.flat_map(|wire| frame.members(&wire.reference.root)));
            for wire in &declaration.depends_on {
                let (index, _) = named.insert_full(frame.members(&wire.reference.root));
                needed.push(members.len() + index);
            }
            let references = declaration.references.iter();
            needed.extend(references.flat_map(|reference| frame.members(&reference.root)));
            if !self.count_values(needed.len(), &declaration.span) {
                return None;
            }
        }
        needs.extend(named.into_iter().map(Vec::from_iter));
        Some(needs)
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
            let known: IndexSet<_> = self.input_names().collect();
            let problem =
                suggest::unknown(format!("no component has an input `{name}`"), name, known);
            self.problems.attribution.instance =
                frame.given.as_ref().map(|given| given.instance.clone());
            self.problems.report(problem.at(&default.span));
        }
    }
}
