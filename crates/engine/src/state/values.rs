//! The part of state that is secret, in sections by what it is.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use lodestate_model::{Hook, Key, names};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::kube::fields::Path;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Values {
    /// That of the inventory, so that these are known for the project's own if that is lost.
    pub(super) lineage: Option<String>,
    pub(super) stored: BTreeMap<Section, BTreeMap<String, StoredValue>>,
    /// By release.
    pub(super) hooks: BTreeMap<String, HookState>,
    /// By the digest of the patched object's key.
    pub(super) overwritten: BTreeMap<String, Vec<(Path, Value)>>,
}

/// Who made a stored value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Section {
    /// The engine, for a secret that says `generate`.
    Secrets,
    /// A unit, for one instance. The name is `INSTANCE:NAME`.
    Instances,
    /// A unit, for all instances.
    Shared,
    /// Helm: a release's last render, with the passwords that the chart made at random.
    Charts,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct ValueKey {
    pub(crate) section: Section,
    pub(crate) name: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredValue {
    pub(crate) value: Arc<Value>,
    /// Whether a new one would do as well. Any other value is data.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) disposable: bool,
    /// Who had it, if it is no longer wanted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) retired: Option<Holders>,
}

/// The instances that had something which is no longer wanted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Holders {
    pub(crate) instances: Vec<String>,
    /// Whether one of them was protected.
    pub(crate) protect: bool,
}

/// How far the hooks of a release have come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct HookState {
    /// The instance that last applied it.
    pub(crate) instance: String,
    /// The id of its cluster.
    pub(crate) target: String,
    /// The digest of the version whose post hooks have succeeded.
    pub(crate) applied: Option<String>,
    /// The digest of a version whose pre hooks have succeeded, and whose post hooks have not.
    pub(crate) begun: Option<String>,
    /// The objects that its hooks have made for good. Charts count on these outliving
    /// their template.
    pub(crate) made: BTreeSet<Key>,
    /// Its delete hooks, which run when the chart may no longer be at hand.
    pub(crate) delete_hooks: Vec<(Hook, Value)>,
    /// Whether its pre-delete hooks have succeeded.
    pub(crate) leaving: bool,
}

/// The values that a project's patches found in the fields that they set.
pub(crate) type Overwritten = BTreeMap<Path, Value>;

impl Values {
    pub(crate) fn is_empty(&self) -> bool {
        self.stored.is_empty() && self.hooks.is_empty() && self.overwritten.is_empty()
    }

    pub(crate) fn get(&self, key: &ValueKey) -> Option<&StoredValue> {
        self.stored.get(&key.section)?.get(&key.name)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (ValueKey, &StoredValue)> + Clone {
        self.stored.iter().flat_map(|(section, values)| {
            values
                .iter()
                .map(|(name, value)| (ValueKey::new(*section, name), value))
        })
    }

    /// The generated secrets, retired ones included.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &str> {
        let secrets = self
            .stored
            .get(&Section::Secrets)
            .into_iter()
            .flat_map(BTreeMap::values);
        secrets.filter_map(|secret| secret.value.as_str())
    }

    pub(crate) fn hooks(&self) -> &BTreeMap<String, HookState> {
        &self.hooks
    }

    /// What the project's patches have overwritten in the object `key`.
    pub(crate) fn overwritten(&self, key: &Key) -> Overwritten {
        self.overwritten
            .get(&patched(key))
            .into_iter()
            .flatten()
            .cloned()
            .collect()
    }
}

/// The name of a patched object in [`Values::overwritten`].
pub(super) fn patched(key: &Key) -> String {
    names::digest(&json!(key))
}

impl ValueKey {
    pub(crate) fn new(section: Section, name: impl Into<String>) -> Self {
        Self {
            section,
            name: name.into(),
        }
    }
}

impl fmt::Display for ValueKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.section {
            Section::Secrets => write!(formatter, "generated secret {}", self.name),
            Section::Instances | Section::Shared => write!(formatter, "value {}", self.name),
            // A release's name starts with its cluster's id, which says nothing to people.
            Section::Charts => {
                let release = self.name.rsplit('/').next().unwrap_or_default();
                write!(formatter, "render of the release {release}")
            }
        }
    }
}

impl StoredValue {
    pub(crate) fn new(value: impl Into<Arc<Value>>, disposable: bool) -> Self {
        Self {
            value: value.into(),
            disposable,
            retired: None,
        }
    }
}
