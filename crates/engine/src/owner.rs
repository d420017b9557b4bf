//! Whose an object is.

use std::sync::OnceLock;

use lodestate_model::{names, project::Project};
use serde_json::Value;

use crate::{kube::fields, state::Inventory};

/// The field manager of owned objects.
pub(crate) const MANAGER: &str = "lodestate";
/// Finds a project's objects.
pub(crate) const LABEL: &str = "lodestate.dev/project";
/// Tells apart projects that have one name and keep their state in different namespaces.
pub(crate) const ANNOTATION: &str = "lodestate.dev/owner";

const PATCH_PREFIX: &str = "lodestate:";
const MANAGER_LIMIT: usize = 128;

/// A project, as the owner of objects.
pub(crate) struct Owner {
    /// The value of [`LABEL`].
    pub(crate) label: String,
    /// The state's namespace and the project's id.
    address: String,
    /// The address that it had first, if its state has moved since.
    first_address: OnceLock<String>,
}

impl Owner {
    pub(crate) fn of(project: &Project) -> Self {
        let id = project.id();
        Self {
            label: names::shorten(&id, names::LABEL_LIMIT),
            address: format!("{}/{id}", project.state.namespace),
            first_address: OnceLock::new(),
        }
    }

    /// Goes on under the name that `inventory` has, since that is what objects and patches are marked with.
    pub(crate) fn resume(&self, inventory: &Inventory) {
        if let Some(name) = &inventory.owner {
            self.first_address.get_or_init(|| name.clone());
        }
    }

    /// The value of [`ANNOTATION`].
    pub(crate) fn name(&self) -> &String {
        self.first_address.get().unwrap_or(&self.address)
    }

    pub(crate) fn selector(&self) -> String {
        format!("{LABEL}={}", self.label)
    }

    /// Marks a manifest as ours.
    pub(crate) fn stamp(&self, body: &mut Value) {
        body["metadata"]["labels"][LABEL] = self.label.as_str().into();
        body["metadata"]["annotations"][ANNOTATION] = self.name().as_str().into();
    }

    /// Whether `live` has both of our marks.
    pub(crate) fn has_marked(&self, live: &Value) -> bool {
        live["metadata"]["labels"][LABEL] == self.label.as_str() && project_of(live) == Some(self.name())
    }

    /// Whether `live` is ours, given the uid that the inventory has for its name.
    ///
    /// Labels alone prove nothing: controllers and people copy them. A copy has neither our uid nor our
    /// field manager.
    pub(crate) fn owns(&self, live: &Value, recorded: Option<&str>) -> bool {
        let same_uid = recorded.is_some() && live["metadata"]["uid"].as_str() == recorded;
        match project_of(live) {
            Some(owner) if owner != self.name() => false,
            Some(_) => same_uid || fields::entries(live).any(|entry| fields::manager(entry) == MANAGER),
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
        format!("{PATCH_PREFIX}{}:", names::shorten(self.name(), MANAGER_LIMIT / 2))
    }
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
    let (metadata, annotations) = (&live["metadata"], &live["metadata"]["annotations"]);
    let managed = fields::entries(live).any(|entry| fields::manager(entry) == MANAGER);
    if let Some((namespace, project)) =
        project_of(live).and_then(|owner| owner.split_once('/')).filter(|_| managed)
    {
        return format!("belongs to the project `{project}` (state in {namespace})");
    }
    if let Some(release) = annotations["meta.helm.sh/release-name"].as_str() {
        return format!("belongs to the Helm release `{release}`");
    }
    if let (Some(kind), Some(name)) =
        (metadata["ownerReferences"][0]["kind"].as_str(), metadata["ownerReferences"][0]["name"].as_str())
    {
        return format!("belongs to {kind} {name}");
    }
    match fields::entries(live).next() {
        Some(entry) => format!("was made by {}", fields::manager(entry)),
        None => "was made by someone else".to_owned(),
    }
}
