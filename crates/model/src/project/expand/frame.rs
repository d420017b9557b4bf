//! The names that the instances of one body can refer to.

use std::{ops::Range, sync::Arc};

use indexmap::IndexMap;

use super::signature::Signature;
use crate::{
    project::{expr::Expr, reference::Reference},
    shape::ShapeId,
};

#[derive(Default)]
pub(in crate::project) struct Frame {
    /// What a composite was given; none at the top of the project.
    pub(super) given: Option<Given>,
    /// The item of the instance that is being expanded, under `forEach`.
    pub(super) each: Option<Expr>,
    /// The members that its references to are forward ones.
    pub(super) forward_to: Vec<usize>,
    pub(super) names: IndexMap<String, Name>,
    /// One for each member, from when it has been expanded.
    pub(super) bindings: Vec<Option<Binding>>,
}

pub(super) struct Given {
    /// The full name of the composite's instance.
    pub instance: String,
    pub args: Expr,
    pub args_shape: ShapeId,
    pub inputs: Expr,
    /// A map of the composite's own secrets.
    pub secrets: Expr,
}

/// The members that a name stands for.
#[derive(Clone)]
pub(super) struct Name {
    pub members: Range<usize>,
    pub sort: NameSort,
    pub signature: Option<Arc<Signature>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum NameSort {
    Single,
    /// The key of an instance with `forEach`.
    Group,
    /// The same, where the items are unknown.
    UnknownGroup,
}

/// What an expanded member offers to its siblings.
pub(super) struct Binding {
    /// A map; null if the member is left out, and unknown if it is broken.
    pub outputs: Expr,
    /// The drafts that it became.
    pub units: Range<usize>,
}

impl Frame {
    /// The full name of the member called `name`.
    pub(super) fn full_name(&self, name: &str) -> String {
        self.given.as_ref().map_or_else(
            || name.to_owned(),
            |given| format!("{}/{name}", given.instance),
        )
    }

    pub(super) fn name(&self, name: &str) -> Option<&Name> {
        // Any `worker-…` may be a member of a group `worker` whose items are unknown.
        let groups = name
            .match_indices('-')
            .filter_map(|(end, _)| self.names.get(&name[..end]));
        self.names.get(name).or_else(|| {
            groups
                .into_iter()
                .find(|group| group.sort == NameSort::UnknownGroup)
        })
    }

    /// Whether `reference`, which is to `secrets`, names one of the composite's own.
    pub(super) fn has_own_secret(&self, reference: &Reference) -> bool {
        let own = self.given.as_ref().zip(reference.first_field());
        own.is_some_and(|(given, name)| given.secrets.field(name).is_some())
    }

    pub(super) fn members(&self, name: &str) -> Range<usize> {
        self.name(name)
            .map(|name| name.members.clone())
            .unwrap_or_default()
    }
}
