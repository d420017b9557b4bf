//! What evaluating one instance gives.

use std::sync::Arc;

use lodestate_model::{Key, Object, Role, SecretScope, Surface, Target, names, project::WaitFor};
use serde_json::{Value, json};

use crate::{
    kinds::{self, Lifetime, Readiness},
    provenance::Provenance,
    state::{Entry, EntryId, Outputs, ValueKey},
};

/// Separates the two parts of a done digest.
const NAMED: char = '.';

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
    /// What the instance's `waitFor` asks of it.
    pub(crate) wait_for: Vec<WaitFor>,
    /// If it holds a secret, the key of its digests in the inventory. Without one,
    /// whoever reads those could test guesses at the secret.
    pub(crate) digest_key: Option<Arc<str>>,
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
            wait_for: Vec::new(),
            digest_key: None,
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

    pub(crate) fn assess(&self, live: &Value) -> Readiness {
        kinds::assess_by(live, self.body(), &self.wait_for)
    }

    /// Whether it is someone else's, who may make it at any time, and is waited for.
    pub(crate) fn is_awaited(&self) -> bool {
        self.object.mode == lodestate_model::Mode::Read && !self.wait_for.is_empty()
    }

    /// `digest` as the inventory may have it.
    pub(crate) fn keyed(&self, digest: &str) -> String {
        match &self.digest_key {
            Some(key) => names::digest(&json!([&**key, digest])),
            None => digest.to_owned(),
        }
    }

    /// A digest of what carrying it out does, followed by one of the content that a Job names.
    pub(crate) fn done_digest(&self) -> String {
        let effect = self.keyed(&self.effect_digest());
        match self.named_digest() {
            Some(named) => format!("{effect}{NAMED}{named}"),
            None => effect,
        }
    }

    /// Whether `entry` says that this has been carried out. Content that was not the
    /// project's then, or is not now, counts as unchanged. Format 1 keyed no digest.
    pub(crate) fn is_done_in(&self, entry: &Entry) -> bool {
        let mut parts = entry.done_digest.iter().flat_map(|it| it.split(NAMED));
        let effect = self.effect_digest();
        parts
            .next()
            .is_some_and(|done| done == self.keyed(&effect) || done == effect)
            && parts
                .next()
                .zip(self.named_digest())
                .is_none_or(|(then, now)| then == now)
    }

    /// Whether `entry` has all that it takes to tell when this is to be carried out again.
    pub(crate) fn is_fully_recorded_in(&self, entry: &Entry) -> bool {
        let has_named = entry
            .done_digest
            .as_ref()
            .is_some_and(|it| it.contains(NAMED));
        self.is_done_in(entry) && (has_named || self.named_digest().is_none())
    }

    fn named_digest(&self) -> Option<String> {
        match &self.object.role {
            Some(Role::Job { named, .. }) => named.as_deref().map(|it| self.keyed(it)),
            _ => None,
        }
    }

    /// A Job's labels may change without its running again.
    fn effect_digest(&self) -> String {
        let is_job =
            kinds::of(self.key()).lifetime == Lifetime::Job && self.entry_id.patcher.is_none();
        match &self.object.role {
            Some(Role::Job { described, .. }) => names::digest(described),
            _ if is_job => names::digest(&self.body()["spec"]),
            _ => self.digest.clone(),
        }
    }

    /// For a workload's own Secret or ConfigMap, its name without the digest of its content.
    pub(crate) fn stem(&self) -> Option<&str> {
        match &self.object.role {
            Some(Role::Content(stem)) => Some(stem),
            _ => None,
        }
    }
}

/// A Secret or ConfigMap whose content an instance has asked for.
#[derive(Clone, PartialEq)]
pub(crate) struct Followed {
    pub(crate) key: Key,
    /// None if the project puts nothing into it.
    pub(crate) digest: Option<String>,
    /// The indices of the instances that do.
    pub(crate) instances: Vec<usize>,
}

/// What an instance wants and gives.
#[derive(Default)]
pub(crate) struct Evaluated {
    /// What it owns, ensures or patches, in the order of writing.
    pub(crate) objects: Vec<Arc<Wanted>>,
    /// What must merely exist.
    pub(crate) reads: Vec<Arc<Wanted>>,
    pub(crate) hooks: Vec<Arc<Wanted>>,
    /// The Jobs that run before its workloads get a new image.
    pub(crate) migrations: Vec<Arc<Wanted>>,
    /// The release of its `hooks`.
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
    /// How it comes out with decoys for its short secrets, if it has any.
    pub(crate) decoy: Option<Box<Decoy>>,
    /// The files that it is made from and that hold nothing.
    pub(crate) empty_files: Vec<String>,
    /// The places in its charts whose live password would be replaced.
    pub(crate) lost_passwords: Vec<String>,
    /// The live objects that it looked at, each as `apiVersion`, `kind` and `metadata`.
    pub(crate) observed: Vec<(Target, Value)>,
    /// The Secrets and ConfigMaps that its pods use.
    pub(crate) followed: Vec<Followed>,
    /// Whether it has a chart whose templates read the cluster.
    pub(crate) looks_up: bool,
    /// The clusters and providers whose credentials it holds.
    pub(crate) provided: Vec<Target>,
    pub(crate) surface: Surface,
    pub(crate) warnings: Vec<String>,
    pub(crate) unknowns: Unknowns,
}

/// What an instance gives with decoys in place of its short secrets.
pub(crate) struct Decoy {
    /// The secrets that had none.
    pub(crate) certain: SecretScope,
    pub(crate) outputs: Value,
    /// Its objects, if the run only renders them.
    pub(crate) objects: Vec<Wanted>,
}

impl Evaluated {
    /// The secrets that may stand in the manifest of `wanted`.
    pub(crate) fn provenance(&self, wanted: &Wanted) -> Provenance<'_> {
        let contrast = self.decoy.as_ref().and_then(|decoy| {
            let same = decoy
                .objects
                .iter()
                .find(|it| it.entry_id == wanted.entry_id)?;
            Some((same.body(), &decoy.certain))
        });
        Provenance {
            secrets: &self.secrets,
            contrast,
        }
    }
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
