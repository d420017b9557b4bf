//! What the engine hands back: plans, results and rendered objects. All of it is masked.

use std::collections::HashSet;

use indexmap::IndexMap;
use lodestate_model::Surface;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use ts_rs::TS;

use crate::code::Code;

/// A plan as people and programs see it.
#[derive(Clone, Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PlanView {
    /// The project's name, followed by `.` and the environment if there is one.
    pub project: String,
    /// The names of the clusters that it touches.
    pub clusters: Vec<String>,
    /// Whether it removes the project.
    pub destroy: bool,
    /// The instances that it is narrowed to; none if it covers the whole project.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[ts(as = "Option<_>", optional)]
    pub targets: Vec<String>,
    /// For a rollback, the revision that it goes back to.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[ts(type = "number", optional)]
    pub rolls_back_to: Option<u64>,
    /// Whether applying it would write anything, to a cluster, a provider, state or the lock file.
    pub has_changes: bool,
    /// Whether the project has nothing in place yet.
    pub is_first: bool,
    /// The changes, grouped by instance in dependency order, removals last.
    pub changes: Vec<Change>,
    /// The changes to state that go along with those and risk nothing, such as an
    /// instance's new outputs. When they are all that there is, they stand under
    /// `changes` instead.
    pub bookkeeping: Vec<Change>,
    /// How many objects are already as wanted.
    pub unchanged: usize,
    /// What else the user should know.
    pub warnings: Vec<String>,
    /// Why it cannot be applied as it stands, each with the way on.
    pub refusals: Vec<String>,
    /// The code of each refusal, in the same order.
    pub refusal_codes: Vec<Code>,
}

/// An error in a report.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Problem {
    /// What sort of failure it is.
    pub code: Code,
    /// What failed, and what to do next.
    pub message: String,
}

/// What happens to one object, stored value or record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Change {
    /// The instance that wants it, or that last did.
    pub instance: String,
    /// What is done.
    pub action: Action,
    /// The object, as `Kind namespace/name`.
    pub object: String,
    /// The name of its cluster or provider.
    pub cluster: String,
    /// Its kind. What exists in state alone is a `StoredValue`, an `Instance` or `Vars`.
    pub kind: String,
    /// Its namespace, if it has one.
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
    /// Short remarks, such as `checked at apply`, `edited by kubectl-edit` or why it is kept.
    pub notes: Vec<String>,
    /// The fields that change. A new object has one for each of its top-level fields.
    pub fields: Vec<FieldChange>,
}

/// What is done to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Action {
    /// It is created.
    Create,
    /// It changes in place.
    Update,
    /// It is deleted and created again.
    Replace,
    /// It is taken over from someone else.
    Adopt,
    /// Some of its fields are set, and it stays someone else's.
    Patch,
    /// A patch is undone.
    Unpatch,
    /// A hook is run.
    Run,
    /// A value, such as a generated password, is put into state.
    Store,
    /// Only its record in state changes, as when it moves to another instance.
    Record,
    /// It is deleted.
    Delete,
    /// A stored value is set aside. It comes back when its name is used again.
    Retire,
    /// A stored value is deleted.
    Drop,
    /// It is no longer wanted, but stays.
    Keep,
}

/// One field that changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
#[non_exhaustive]
pub struct FieldChange {
    /// Where it is, such as `spec.template.spec.containers[web].image`.
    pub path: String,
    /// Its value now; none if it is added.
    pub before: Option<Value>,
    /// Its value afterwards; none if it is removed.
    pub after: Option<Value>,
}

/// What a run did.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Report {
    /// The number of its revision, if it had changes and came as far as to begin them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
    /// Every instance that the run covered, in dependency order.
    pub instances: Vec<InstanceReport>,
    /// What was written or kept, without fields.
    pub changes: Vec<Change>,
    /// What else the user should know.
    pub warnings: Vec<String>,
    /// What ended the run early, such as an interruption. The rest says how far it had come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Problem>,
    /// What the user can do about its failure.
    #[serde(skip)]
    pub advice: Option<String>,
}

impl Report {
    /// Whether the run came to its end, and every instance reached its goal.
    pub fn succeeded(&self) -> bool {
        self.error.is_none()
            && self
                .instances
                .iter()
                .all(|instance| instance.outcome.is_success())
    }

    /// Whether the user stopped the run.
    pub fn is_interrupted(&self) -> bool {
        let error = self.error.as_ref();
        error.is_some_and(|error| error.code == Code::Interrupted)
    }

    /// Adds a `later` part of the same plan.
    pub(crate) fn extend(&mut self, later: Self) {
        for instance in later.instances {
            match self
                .instances
                .iter_mut()
                .find(|it| it.name == instance.name)
            {
                Some(known) => known.outcome = instance.outcome,
                None => self.instances.push(instance),
            }
        }
        self.changes.extend(later.changes);
        self.error = later.error;
    }

    /// The report of a run that did this and then, by a new plan, `later`.
    pub(crate) fn followed_by(mut self, mut later: Self) -> Self {
        let mut earlier: IndexMap<_, _> = self
            .instances
            .into_iter()
            .map(|it| (it.name.clone(), it))
            .collect();
        let busy: HashSet<_> = self.changes.iter().map(|change| &change.instance).collect();
        for instance in &mut later.instances {
            let before = earlier
                .swap_remove(&instance.name)
                .map(|before| before.outcome);
            if instance.outcome != Outcome::Unchanged {
                continue;
            }
            match before {
                Some(before) if before.is_success() => instance.outcome = before,
                _ if busy.contains(&instance.name) => instance.outcome = Outcome::Ready,
                _ => {}
            }
        }
        // What the new plan no longer speaks of is finished, whatever held it up before.
        later
            .instances
            .extend(earlier.into_values().filter(|it| it.outcome.is_success()));
        self.changes
            .retain(|change| change.action != Action::Keep || !later.changes.contains(change));
        later.changes.splice(..0, self.changes);
        later.revision = later.revision.or(self.revision);
        later
    }
}

/// How one instance fared.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct InstanceReport {
    /// Its name.
    pub name: String,
    /// How it ended.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// Its URLs and notes.
    #[serde(flatten)]
    pub surface: Surface,
}

/// How work on an instance ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "outcome", rename_all = "camelCase")]
#[non_exhaustive]
pub enum Outcome {
    /// There was nothing to do.
    Unchanged,
    /// It was written, and is ready.
    Ready,
    /// It was written, and not waited for.
    Applied,
    /// Its objects were removed, or kept on purpose.
    Removed,
    /// It failed.
    Failed {
        /// What sort of failure it is.
        code: Code,
        /// Why; may have several lines.
        reason: String,
    },
    /// It was not tried.
    Skipped {
        /// Why, such as "`db` failed".
        reason: String,
    },
}

impl Outcome {
    pub(crate) fn is_success(&self) -> bool {
        !matches!(self, Self::Failed { .. } | Self::Skipped { .. })
    }
}

/// An object as `render` shows it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Rendered {
    /// The instance that wants it.
    pub instance: String,
    /// What the instance does with it.
    pub mode: lodestate_model::Mode,
    /// Its manifest.
    pub manifest: Value,
}

/// A stored value that is kept though nothing wants it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Retired {
    /// What it is, such as `generated secret db`.
    pub description: String,
    /// Its name, if it is a generated secret.
    pub secret: Option<String>,
    /// The instances that had it.
    pub instances: Vec<String>,
}
