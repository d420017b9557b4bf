//! The part of state that is secret, in sections by what it is.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use lodestate_model::{Hook, Key, names};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    inventory::{Entry, EntryId},
    value_key::{Section, ValueKey},
    vars::Vars,
};
use crate::kube::fields::Path;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Values {
    /// The lineage of the inventory, so that these are known for the project's own if that is lost.
    pub(super) lineage: Option<String>,
    pub(super) stored: BTreeMap<Section, BTreeMap<String, StoredValue>>,
    /// By release.
    pub(super) hooks: BTreeMap<String, HookState>,
    /// By the digest of the patched object's key.
    pub(super) overwritten: BTreeMap<String, Vec<(Path, Value)>>,
    /// The key of the inventory's digests of objects that hold secrets.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) digest_key: Option<String>,
    /// The `--var` values that may be credentials.
    #[serde(skip_serializing_if = "Vars::is_empty")]
    pub(super) vars: Vars,
    /// A copy of the entries that a lost inventory could not be rebuilt with.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) unlabelled: Vec<(EntryId, Entry)>,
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
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Holders {
    pub(crate) instances: Vec<String>,
    /// Whether one of them was protected.
    pub(crate) protect: bool,
    /// The first names of those that had been renamed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) originals: Vec<String>,
    /// For a generated secret, the name under which its value has gone on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) renamed_to: Option<String>,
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
    /// Those of them that are new since its post hooks last succeeded. A rollback removes them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) newly_made: BTreeSet<Key>,
    /// Its delete hooks, which run when the chart may no longer be at hand.
    pub(crate) delete_hooks: Vec<(Hook, Value)>,
    /// Whether its pre-delete hooks have succeeded.
    pub(crate) leaving: bool,
}

/// The values that a project's patches found in the fields that they set.
pub(crate) type Overwritten = BTreeMap<Path, Value>;

impl Values {
    /// Whether they hold something that only serves the inventory. Its loss is no harm.
    pub(super) fn has_inventory_aids(&self) -> bool {
        self.digest_key.is_some() || !self.unlabelled.is_empty() || !self.vars.is_empty()
    }

    /// Whether they hold nothing else.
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

impl StoredValue {
    pub(crate) fn new(value: impl Into<Arc<Value>>, disposable: bool) -> Self {
        Self {
            value: value.into(),
            disposable,
            retired: None,
        }
    }
}
