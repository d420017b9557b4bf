//! `dependsOn`. An instance with `forEach` is needed as one group, so that two of them with a
//! thousand members each make two thousand edges, and not a million.

use std::{ops::Range, sync::Arc};

use super::{
    Expander,
    frame::{Binding, Frame, NameSort},
    instance::Inherited,
    members::Member,
};
use crate::project::{Diagnostic, EdgeSort, expr::Term, read::Wire};

/// The members of an instance with `forEach`.
pub(in crate::project) struct DraftGroup {
    /// Their full names.
    members: Arc<[String]>,
    /// The drafts that they became; none if one of them is broken.
    pub drafts: Option<Vec<usize>>,
}

impl Expander<'_> {
    /// Adds one entry of the `dependsOn` of `member` to what it has `inherited`.
    pub(super) fn depend(
        &mut self,
        Wire { reference, span }: &Wire,
        member: &Member<'_>,
        members: &[Member<'_>],
        inherited: &mut Inherited,
        frame: &Frame,
    ) {
        let Some(name) = frame.name(&reference.root) else {
            return self.no_instance(&reference.root, span, frame);
        };
        if !reference.steps.is_empty() {
            let problem = Diagnostic::new("`dependsOn` names whole instances").at(span);
            self.problems.report(
                problem
                    .help(format!("write `{}`", reference.root))
                    .about(["dependsOn"]),
            );
        }
        let sources = name.members.clone();
        if name.sort != NameSort::Group {
            for source in &members[sources.clone()] {
                self.edge(EdgeSort::DependsOn, (source, None), (member, None), frame);
            }
            match drafts_of(sources, frame) {
                Some(drafts) => inherited.after.extend(drafts),
                None => inherited.flawed = true,
            }
            return;
        }
        let entry = self.groups.entry(frame.full_name(&reference.root));
        inherited.groups.push(entry.index());
        let group = entry.or_insert_with(|| DraftGroup {
            members: members[sources.clone()]
                .iter()
                .map(|it| frame.full_name(&it.name))
                .collect(),
            drafts: drafts_of(sources, frame),
        });
        inherited.flawed |= group.drafts.is_none();
        let dependent = frame.full_name(&member.name);
        self.outline.after.push((dependent, group.members.clone()));
    }
}

/// The drafts that these members became; none if one is broken, or in a cycle.
fn drafts_of(members: Range<usize>, frame: &Frame) -> Option<Vec<usize>> {
    let mut drafts = Vec::new();
    for binding in &frame.bindings[members] {
        let Binding { outputs, units } = binding.as_ref()?;
        if matches!(outputs.term, Term::Unknown) {
            return None;
        }
        drafts.extend(units.clone());
    }
    Some(drafts)
}
