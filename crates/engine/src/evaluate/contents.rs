//! What the project puts into its Secrets and ConfigMaps, for workloads that use one by
//! its name alone. No reference ties them to its instance, and yet their pods must roll
//! with it.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use lodestate_model::{Key, Mode, Role, names, unknown};
use parking_lot::Mutex;
use serde_json::json;

use super::evaluated::{Followed, Wanted};
use crate::kinds;

/// The latest declarations of each object, by the index of their instance.
#[derive(Default)]
pub(super) struct Contents(Mutex<HashMap<Key, BTreeMap<usize, Arc<Wanted>>>>);

impl Contents {
    pub(super) fn note(&self, index: usize, objects: &[Arc<Wanted>]) {
        for wanted in objects {
            let is_derived = matches!(wanted.object.role, Some(Role::Content(_)));
            let is_written = matches!(wanted.object.mode, Mode::Own | Mode::Patch);
            if kinds::has_content(wanted.key()) && is_written && !is_derived {
                let mut all = self.0.lock();
                all.entry(wanted.key().clone())
                    .or_default()
                    .insert(index, wanted.clone());
            }
        }
    }

    /// What is known of `key` by now.
    pub(super) fn of(&self, key: &Key) -> Followed {
        let declared = self.0.lock().get(key).cloned().unwrap_or_default();
        let mut digests = Vec::from_iter(declared.values().map(|wanted| {
            names::digest(&json!([wanted.body()["data"], wanted.body()["binaryData"]]))
        }));
        // Which instances declare it, and how many of them alike, changes nothing in it.
        digests.sort_unstable();
        digests.dedup();
        let digest = if declared.values().any(|wanted| wanted.pending) {
            Some(unknown::TEXT.to_owned())
        } else {
            (!digests.is_empty()).then(|| names::digest(&digests.into()))
        };
        Followed {
            key: key.clone(),
            digest,
            instances: declared.into_keys().collect(),
        }
    }

    /// Whether any of it has turned out otherwise.
    pub(super) fn outdate(&self, followed: &[Followed]) -> bool {
        followed.iter().any(|it| self.of(&it.key) != *it)
    }
}
