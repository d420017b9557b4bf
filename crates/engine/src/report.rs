//! What the engine hands back: plans, results and rendered objects. All of it is masked.

use std::sync::Arc;

use lodestate_model::Surface;
use serde::Serialize;
use serde_json::Value;

/// What a run would change.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Plan {
    /// The project's name, followed by `.` and the environment if there is one.
    pub project: String,
    /// The names of the clusters that it touches.
    pub clusters: Vec<String>,
    /// Whether it removes the project.
    pub destroy: bool,
    /// The instances that it is narrowed to; none if it covers the whole project.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<String>,
    /// The changes, grouped by instance in dependency order, removals last.
    pub changes: Vec<Change>,
    /// How many objects are already as wanted.
    pub unchanged: usize,
    /// What else the user should know.
    pub warnings: Vec<String>,
    /// Why it cannot be applied as it stands, each with the way out.
    pub refusals: Vec<String>,
    #[serde(skip)]
    pub(crate) work: Arc<crate::plan::Work>,
}

impl Plan {
    /// Whether applying it would change anything.
    pub fn has_changes(&self) -> bool {
        self.changes.iter().any(|change| change.action != Action::Keep)
    }
}

/// What happens to one object.
#[derive(Clone, Debug, PartialEq, Serialize)]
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
    /// Its kind.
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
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
    /// Only its record in state changes, as when it moves to another instance.
    Record,
    /// It is deleted.
    Delete,
    /// It is no longer wanted, but stays.
    Keep,
}

/// One field that changes.
#[derive(Clone, Debug, PartialEq, Serialize)]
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
    /// Every instance that the run covered, in dependency order.
    pub instances: Vec<InstanceReport>,
    /// What was written or kept, without fields.
    pub changes: Vec<Change>,
    /// What else the user should know.
    pub warnings: Vec<String>,
}

impl Report {
    /// Whether every instance reached its goal.
    pub fn succeeded(&self) -> bool {
        self.instances.iter().all(|instance| instance.outcome.is_success())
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
    pub(crate) fn failed(error: &crate::Error) -> Self {
        Self::Failed { reason: error.to_string() }
    }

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
