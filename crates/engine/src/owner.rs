//! Whose an object is.

use lodestate_model::names;
use serde_json::Value;

use crate::kube::fields::{self, MANAGER};

/// Finds a project's objects.
pub(crate) const LABEL: &str = "lodestate.dev/project";
/// Tells apart projects that have one name and keep their state in different namespaces.
pub(crate) const ANNOTATION: &str = "lodestate.dev/owner";

/// Marks the objects of a protected instance, so that they stay so if the inventory is lost.
pub(crate) const PROTECTED: &str = "lodestate.dev/protect";

/// Marks a pod that is there to pull a workload's new images, and is none of its own.
pub(crate) const PULLING: &str = "lodestate.dev/pulling";

const PATCH_PREFIX: &str = "lodestate:";
const MANAGER_LIMIT: usize = 128;

/// The value of [`LABEL`] for the project with this id.
pub(crate) fn label(project: &str) -> String {
    names::shorten(project, names::LABEL_LIMIT)
}

/// The label selector of the objects of the project with this `label`.
pub(crate) fn selector(label: &str) -> String {
    format!("{LABEL}={label}")
}

pub(crate) fn mark_protected(body: &mut Value) {
    body["metadata"]["annotations"][PROTECTED] = "true".into();
}

pub(crate) fn is_protected(object: &Value) -> bool {
    object["metadata"]["annotations"][PROTECTED] == "true"
}

/// A project, as the owner of objects.
pub(crate) struct Owner {
    label: String,
    name: String,
}

impl Owner {
    /// A project is named by its state's namespace and its id. If its state has moved, it
    /// goes on under its `former` name, since that is what objects and patches are marked
    /// with.
    pub(crate) fn new(project: &str, state_namespace: &str, former: Option<&str>) -> Self {
        let name = former.map_or_else(|| format!("{state_namespace}/{project}"), str::to_owned);
        Self {
            label: label(project),
            name,
        }
    }

    /// The value of [`ANNOTATION`].
    pub(crate) fn name(&self) -> &String {
        &self.name
    }

    /// The project's id.
    pub(crate) fn project(&self) -> &str {
        id_in(&self.name)
    }

    /// The label selector of our objects.
    pub(crate) fn selector(&self) -> String {
        selector(&self.label)
    }

    /// Marks a manifest as ours.
    pub(crate) fn stamp(&self, body: &mut Value) {
        body["metadata"]["labels"][LABEL] = self.label.as_str().into();
        body["metadata"]["annotations"][ANNOTATION] = self.name().as_str().into();
    }

    /// A copy of a manifest that is marked as ours.
    pub(crate) fn marked(&self, body: &Value) -> Value {
        let mut body = body.clone();
        self.stamp(&mut body);
        body
    }

    /// Whether `live` has both of our marks.
    pub(crate) fn has_marked(&self, live: &Value) -> bool {
        live["metadata"]["labels"][LABEL] == self.label.as_str()
            && project_of(live) == Some(self.name())
    }

    /// Whether `live` is ours, given the uid that the inventory has for its name.
    ///
    /// Labels alone prove nothing: controllers and people copy them. A copy has neither
    /// our uid nor our field manager.
    pub(crate) fn owns(&self, live: &Value, recorded: Option<&str>) -> bool {
        let same_uid = recorded.is_some() && live["metadata"]["uid"].as_str() == recorded;
        match project_of(live) {
            Some(owner) if owner != self.name() => false,
            Some(_) => {
                same_uid || fields::entries(live).any(|entry| fields::manager(entry) == MANAGER)
            }
            None => same_uid,
        }
    }

    /// The field manager of the patches of the instance that was first named `original`.
    pub(crate) fn patcher(&self, original: &str) -> String {
        format!(
            "{}{}",
            self.patcher_prefix(),
            names::shorten(original, MANAGER_LIMIT / 2 - PATCH_PREFIX.len() - 1)
        )
    }

    /// What the field managers of all our patches start with.
    pub(crate) fn patcher_prefix(&self) -> String {
        format!(
            "{PATCH_PREFIX}{}:",
            names::shorten(self.name(), MANAGER_LIMIT / 2)
        )
    }

    /// Whether a field manager belongs to a patch of another project.
    pub(crate) fn is_foreign_patcher(&self, manager: &str) -> bool {
        is_patcher(manager) && !manager.starts_with(&self.patcher_prefix())
    }

    /// The [`Self::name`] of the project that `live` is marked for, unless that is this one.
    pub(crate) fn other_project<'a>(&self, live: &'a Value) -> Option<&'a str> {
        project_of(live).filter(|it| *it != self.name())
    }
}

/// The id of the project with this [`Owner::name`].
pub(crate) fn id_in(name: &str) -> &str {
    name.split_once('/').map_or(name, |(_, id)| id)
}

/// Whether a field manager belongs to a patch of any Lodestate project.
pub(crate) fn is_patcher(manager: &str) -> bool {
    manager.starts_with(PATCH_PREFIX)
}

/// The [`Owner::name`] of the project that `live` is marked for.
pub(crate) fn project_of(live: &Value) -> Option<&str> {
    live["metadata"]["annotations"][ANNOTATION].as_str()
}

/// Names whoever has an object that is not ours.
pub(crate) fn describe_other(live: &Value) -> String {
    let metadata = &live["metadata"];
    let annotations = &live["metadata"]["annotations"];
    let managed = fields::entries(live).any(|entry| fields::manager(entry) == MANAGER);
    if let Some((namespace, project)) = project_of(live)
        .and_then(|owner| owner.split_once('/'))
        .filter(|_| managed)
    {
        return format!("belongs to the project `{project}` (state in {namespace})");
    }
    if let Some(release) = annotations["meta.helm.sh/release-name"].as_str() {
        return format!("belongs to the Helm release `{release}`");
    }
    if let (Some(kind), Some(name)) = (
        metadata["ownerReferences"][0]["kind"].as_str(),
        metadata["ownerReferences"][0]["name"].as_str(),
    ) {
        return format!("belongs to {kind} {name}");
    }
    match fields::entries(live).next() {
        Some(entry) => format!("was made by {}", fields::manager(entry)),
        None => "was made by someone else".to_owned(),
    }
}
