//! What evaluating one instance gives.

use std::sync::Arc;

use lodestate_model::{Key, Object, SecretScope, Surface, Target, names};
use serde_json::Value;

use crate::{
    kinds::{self, Lifetime},
    state::{EntryId, Outputs, ValueKey},
};

/// An object as an instance wants it.
#[derive(Debug, PartialEq)]
pub(crate) struct Wanted {
    pub(crate) entry_id: EntryId,
    pub(crate) object: Object,
    pub(crate) instance: String,
    /// The digest of its manifest.
    pub(crate) digest: String,
    /// Whether it holds an unknown value, and so cannot be written yet.
    pub(crate) pending: bool,
    /// The JSON pointers that the instance's `ignoreFields` lists for it.
    pub(crate) ignored: Vec<String>,
}

impl Wanted {
    /// `object` as it is, for its owner.
    pub(crate) fn new(instance: &str, object: Object) -> Self {
        Self {
            entry_id: EntryId::owned(&object.key()),
            digest: names::digest(&object.body),
            object,
            instance: instance.to_owned(),
            pending: false,
            ignored: Vec::new(),
        }
    }

    pub(crate) fn key(&self) -> &Key {
        &self.entry_id.key
    }

    pub(crate) fn body(&self) -> &Value {
        &self.object.body
    }

    pub(crate) fn target(&self) -> &Target {
        &self.object.target
    }

    /// A digest of what carrying it out does. A Job's labels may change without its running again.
    pub(crate) fn done_digest(&self) -> String {
        let is_job =
            kinds::of(self.key()).lifetime == Lifetime::Job && self.entry_id.patcher.is_none();
        if is_job {
            names::digest(&self.body()["spec"])
        } else {
            self.digest.clone()
        }
    }
}

/// What an instance wants and gives.
#[derive(Default)]
pub(crate) struct Evaluated {
    /// What it owns, ensures or patches, in the order of writing.
    pub(crate) objects: Vec<Arc<Wanted>>,
    /// What must merely exist.
    pub(crate) reads: Vec<Arc<Wanted>>,
    pub(crate) hooks: Vec<Arc<Wanted>>,
    /// Whose hooks those are.
    pub(crate) release: Option<Release>,
    /// The outputs that the run keeps, for its dependents.
    pub(crate) outputs: Value,
    /// What state keeps of it. None if there is no state.
    pub(crate) stored: Option<StoredPart>,
    /// The stored values that it uses.
    pub(crate) values: Vec<ValueKey>,
    /// The secrets that have reached it.
    pub(crate) secrets: SecretScope,
    /// Those of them that it passes on.
    pub(crate) secrets_in_outputs: SecretScope,
    /// The live objects that it looked at, each as `apiVersion`, `kind` and `metadata`.
    pub(crate) observed: Vec<(Target, Value)>,
    /// Whether it has a chart whose templates read the cluster.
    pub(crate) looks_up: bool,
    /// The clusters and providers whose credentials it holds.
    pub(crate) provided: Vec<Target>,
    pub(crate) surface: Surface,
    pub(crate) warnings: Vec<String>,
    pub(crate) unknowns: Unknowns,
}

/// A release with hooks, or one that had some.
#[derive(Clone)]
pub(crate) struct Release {
    /// Its name in state.
    pub(crate) name: String,
    /// Whether it was rendered as an upgrade.
    pub(crate) upgrade: bool,
}

pub(crate) struct StoredPart {
    pub(crate) outputs: Outputs,
    /// For an instance whose outputs describe a connection, a digest of its args without
    /// their secrets.
    pub(crate) args_digest: Option<String>,
}

/// What an instance has to do with values that are known only after apply. Placeholders
/// are looked for only where one of these says that there may be some, so elsewhere such
/// text is just text.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Unknowns {
    /// It used a placeholder itself.
    pub(crate) own: bool,
    /// Its outputs hold a placeholder, its own or one that it was given.
    pub(crate) in_outputs: bool,
    /// Its outputs were made from an unknown value in a way that no search can follow,
    /// such as base64.
    pub(crate) opaque: bool,
    /// It is downstream of a placeholder, and so may come out differently at apply, if
    /// only by a checksum.
    pub(crate) provisional: bool,
    /// It is downstream of a disposable target, whose live objects may hold placeholders.
    pub(crate) read_back: bool,
}
