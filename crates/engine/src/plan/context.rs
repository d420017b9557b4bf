//! What every decision is made from. None of it changes while a plan is made or applied.

use std::{collections::BTreeSet, sync::Arc};

use lodestate_model::Key;
use serde_json::Value;

use super::{observed::Observed, rollback::Rollback, scope::Scope};
use crate::{
    code::Code,
    error::Error,
    evaluate::Desired,
    hint::Hint,
    kubeadm::Site,
    options::Permits,
    owner::{self, Owner},
    state::{Entry, EntryId, Holders, Overwritten, State},
};

pub(crate) struct Context {
    pub(crate) desired: Arc<Desired>,
    /// As it was read, or rebuilt.
    pub(crate) state: Arc<State>,
    /// The Namespace that holds the state.
    pub(crate) state_namespace: Key,
    pub(crate) observed: Arc<dyn Observed>,
    pub(crate) owner: Arc<Owner>,
    pub(crate) permits: Permits,
    /// The lineage that the state has, or will be written with.
    pub(crate) lineage: String,
    pub(crate) recovered: Recovered,
    /// Whether the environment is one of a pattern's, which come and go beside the others.
    pub(crate) is_preview: bool,
    pub(crate) rollback: Option<Arc<Rollback>>,
    /// The clusters that the project makes of servers.
    pub(crate) sites: Vec<Arc<Site>>,
}

/// What rebuilding a lost inventory has put into the state, and what there is to say about that.
#[derive(Default)]
pub(crate) struct Recovered {
    pub(crate) entries: BTreeSet<EntryId>,
    pub(crate) warnings: Vec<String>,
}

impl Context {
    /// Whether the cluster of `key` is yet to be made, and so lacks even Kubernetes' own objects.
    pub(super) fn lacks_cluster(&self, key: &Key) -> bool {
        let mut sites = self.sites.iter();
        sites.any(|it| it.id == key.target && it.is_absent())
    }

    /// The refusal to take `key`, which `other` describes, from its owner; none if that is
    /// permitted. A preview would delete it when it goes, so it takes nothing from a project.
    pub(super) fn refuse_adoption(
        &self,
        instance: &str,
        key: &Key,
        other: &Other,
        hint: Hint,
    ) -> Option<Error> {
        let refusal = Error::of(Code::NotOwned, format!("{key} exists and {}", other.words));
        if other.is_project {
            return (!self.may_take(instance)).then(|| self.with_way_on(refusal, hint));
        }
        (!self.permits.adopt.allows(instance)).then(|| refusal.hint(hint))
    }

    /// Whether `instance` may take an object, a field or a host that another project has.
    pub(crate) fn may_take(&self, instance: &str) -> bool {
        !self.is_preview && self.permits.adopt.allows(instance)
    }

    /// The `refusal` of that, with the `hint` that permits it if anything can.
    pub(super) fn with_way_on(&self, refusal: Error, hint: Hint) -> Error {
        match self.is_preview {
            true => refusal.advise(
                "A preview never takes over another's objects: put `${{ env.name }}` into its namespace, or \
                 into that name",
            ),
            false => refusal.hint(hint),
        }
    }

    /// The rollback, unless the user has it take back everything of this `instance`.
    pub(super) fn sparing(&self, instance: &str) -> Option<&Rollback> {
        let rollback = self.rollback.as_deref();
        rollback.filter(|_| !self.permits.force.allows(instance))
    }

    /// Whether it is a rollback that takes back everything of this `instance`.
    pub(super) fn forces(&self, instance: &str) -> bool {
        self.rollback.is_some() && self.permits.force.allows(instance)
    }

    /// The `instances` that had something unwanted. It is protected if they are now, or
    /// if it `was_protected` and nothing has lifted that. Only an apply of all of them
    /// does: a destroy goes on even if the project cannot be read.
    pub(super) fn holders(
        &self,
        scope: &Scope,
        instances: Vec<String>,
        was_protected: bool,
    ) -> Holders {
        let successors = || {
            instances
                .iter()
                .map(|name| self.desired.instances.successor(name))
        };
        let is_lifted =
            !scope.destroy && !instances.is_empty() && successors().all(|it| it.is_some());
        let protect =
            (was_protected && !is_lifted) || successors().flatten().any(|it| it.settings.protect);
        Holders {
            instances,
            protect,
            ..Holders::default()
        }
    }
}

/// Whoever has an object that the project wants.
pub(super) struct Other {
    /// Such as "belongs to the Helm release `web`".
    pub(super) words: String,
    pub(super) is_project: bool,
}

impl Other {
    pub(super) fn of(live: &Value) -> Self {
        Self {
            words: owner::describe_other(live),
            is_project: owner::project_of(live).is_some(),
        }
    }
}

/// What state says about one object or patch. An apply takes this from its journal.
pub(crate) struct Recorded {
    pub(crate) entry: Option<Entry>,
    /// For a patch, what the project's patches have overwritten in its object.
    pub(crate) overwritten: Overwritten,
}

impl Recorded {
    pub(crate) fn of(state: &State, entry_id: &EntryId) -> Self {
        let overwritten = entry_id
            .patcher
            .as_ref()
            .map(|_| state.values.overwritten(&entry_id.key));
        Self {
            entry: state.inventory.entries.get(entry_id).cloned(),
            overwritten: overwritten.unwrap_or_default(),
        }
    }

    pub(crate) fn uid(&self) -> Option<&str> {
        self.entry.as_ref()?.uid.as_deref()
    }
}
