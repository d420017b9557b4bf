//! The decision about one wanted object. A plan shows it; an apply makes it again and
//! carries it out.

use std::sync::Arc;

use lodestate_model::{Key, Mode, names};
use serde_json::{Value, json};

use super::{diff, rewrite::Rewrite};
use crate::{
    error::Error,
    evaluate::Wanted,
    kinds::{self, Lifetime, Preparation, Readiness},
    kube::fields,
    object, owner,
    provider::Stored,
    report::{Action, FieldChange},
    state::Entry,
};

/// The note on an operation that the server could not dry-run.
pub(super) const UNCHECKED: &str = "checked at apply";

const SHORT: usize = 6;

pub(crate) struct Decision {
    pub(crate) wanted: Arc<Wanted>,
    /// None if the object is as wanted.
    pub(crate) action: Option<Action>,
    pub(crate) writes: Writes,
    pub(crate) notes: Vec<String>,
    /// Empty for a creation in a cluster, where they would repeat the manifest.
    pub(crate) fields: Vec<FieldChange>,
    /// Whether placeholders in them stand for unknown values.
    pub(crate) has_placeholders: bool,
    /// Why the action needs a permit that was not given.
    pub(crate) refusal: Option<Error>,
    /// The live object that the action was decided for.
    pub(crate) basis: Option<Basis>,
    /// The objects with data that the action deletes.
    pub(crate) at_stake: Vec<Key>,
    pub(crate) facts: ObservedFacts,
    /// For a workload's Secret or ConfigMap, the one that it takes the place of. The
    /// `fields` then compare the two.
    pub(crate) predecessor: Option<Predecessor>,
    /// Whether the action stops pods before it starts others.
    pub(crate) stops_first: bool,
    /// The names of the pods that it deletes, since a StatefulSet is stuck on them.
    pub(crate) stuck_pods: Vec<String>,
    /// The fields that were added by hand and stay, each with its author.
    pub(crate) added_by_hand: Vec<String>,
    /// What a rollback leaves as it is.
    pub(crate) spared: Vec<Spared>,
    pub(crate) blocked: Option<Blocked>,
    /// What the server has warned of.
    pub(crate) warnings: Vec<String>,
}

pub(crate) struct Spared {
    pub(super) text: String,
    /// Whether the user can have it taken back.
    pub(super) can_be_forced: bool,
    /// What the live object uses, and so stays too.
    pub(super) needs: Vec<Key>,
    /// For a database, the image that it stays at.
    pub(super) image: Option<String>,
}

impl Spared {
    pub(super) fn new(text: String, can_be_forced: bool) -> Self {
        Self {
            text,
            can_be_forced,
            needs: Vec::new(),
            image: None,
        }
    }
}

/// The server refuses a write for as long as other objects of the project are as they are.
#[derive(Clone)]
pub(crate) struct Blocked {
    pub(crate) by: Vec<Key>,
    /// Whether admission refuses it. The server's own word, on a port or an address, is surer.
    pub(crate) is_by_admission: bool,
    pub(super) refusal: Error,
}

#[derive(Clone)]
pub(crate) struct Predecessor {
    /// Whether it is the project's.
    pub(crate) ours: bool,
    /// Only a rollback keeps it, to look for credentials that are newer than its own.
    pub(crate) live: Option<Arc<Value>>,
}

/// Identifies a live object and its content.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Basis {
    pub(crate) uid: Option<String>,
    /// A digest of all that a diff can show of it.
    pub(crate) digest: String,
    /// Whether it is the project's.
    pub(crate) ours: bool,
}

/// What is known about an object that is as wanted.
#[derive(Clone, Default)]
pub(crate) struct ObservedFacts {
    pub(crate) uid: Option<String>,
    /// As in the inventory's entry.
    pub(crate) sync_digest: Option<String>,
    pub(crate) done_digest: Option<String>,
    pub(crate) fields: Option<String>,
    pub(crate) ready: bool,
    /// Whether it is someone else's and merely used, so that the inventory must not have it.
    pub(crate) foreign: bool,
}

/// The writes that an action takes. Each sort of target has its own, and they share no
/// driver: a dry run and a record set have too little in common.
pub(crate) enum Writes {
    None,
    /// None yet: the object to patch or read does not exist.
    Missing,
    Kubernetes(KubernetesWrite),
    Provider {
        before: Option<Box<Stored>>,
        after: Box<Stored>,
    },
}

pub(crate) enum KubernetesWrite {
    /// Create it, once the `leaving` object of that name is gone.
    Create {
        leaving: Option<Arc<Value>>,
    },
    Update {
        live: Arc<Value>,
        body: Box<Value>,
        preparations: Vec<Preparation>,
    },
    Replace {
        live: Arc<Value>,
    },
    /// Delete a Job that has failed, and run none in its place.
    Discard {
        live: Arc<Value>,
    },
    Patch(Box<Rewrite>),
    /// The object is as wanted, but its pods are not.
    Nothing {
        live: Arc<Value>,
    },
}

impl Decision {
    pub(super) fn new(
        wanted: &Arc<Wanted>,
        action: Action,
        writes: Writes,
        fields: Vec<FieldChange>,
    ) -> Self {
        Self {
            action: Some(action),
            writes,
            fields,
            ..Self::unchanged(wanted, ObservedFacts::default())
        }
    }

    pub(super) fn creation(wanted: &Arc<Wanted>, leaving: Option<Arc<Value>>) -> Self {
        Self::new(
            wanted,
            Action::Create,
            Writes::Kubernetes(KubernetesWrite::Create { leaving }),
            Vec::new(),
        )
    }

    pub(super) fn unchanged(wanted: &Arc<Wanted>, facts: ObservedFacts) -> Self {
        Self {
            wanted: wanted.clone(),
            action: None,
            writes: Writes::None,
            notes: Vec::new(),
            fields: Vec::new(),
            has_placeholders: wanted.pending,
            refusal: None,
            basis: None,
            at_stake: Vec::new(),
            facts,
            predecessor: None,
            stops_first: false,
            stuck_pods: Vec::new(),
            added_by_hand: Vec::new(),
            spared: Vec::new(),
            blocked: None,
            warnings: Vec::new(),
        }
    }

    /// For an object that does not exist and that the server cannot check yet.
    pub(super) fn unchecked(wanted: &Arc<Wanted>) -> Self {
        let fields = || diff::created(wanted.body());
        match wanted.object.mode {
            Mode::Read => Self {
                writes: Writes::Missing,
                ..Self::unchanged(wanted, ObservedFacts::default())
            },
            Mode::Patch => {
                Self::new(wanted, Action::Patch, Writes::Missing, fields()).noting(UNCHECKED)
            }
            _ if wanted.target().is_cluster() => Self::creation(wanted, None).noting(UNCHECKED),
            _ => Self::new(wanted, Action::Create, Writes::Missing, fields()).noting(UNCHECKED),
        }
    }

    /// For someone else's object that is only used.
    pub(super) fn foreign(wanted: &Arc<Wanted>, ready: bool) -> Self {
        Self::unchanged(
            wanted,
            ObservedFacts {
                ready,
                foreign: true,
                ..ObservedFacts::default()
            },
        )
    }

    pub(super) fn noting(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// `facts` as state may have them. What has kept today's credentials is not as its
    /// manifest says, and the next plan must find that out.
    pub(crate) fn recordable(&self, mut facts: ObservedFacts) -> ObservedFacts {
        let differs = self.spared.iter().any(|it| it.can_be_forced);
        facts.sync_digest.take_if(|_| differs);
        facts
    }

    /// What an update sends, less the version that it requires. Beside the manifest, that
    /// depends on which fields are left to others.
    pub(super) fn update(&self) -> Option<Value> {
        let Writes::Kubernetes(KubernetesWrite::Update { body, .. }) = &self.writes else {
            return None;
        };
        let mut body = Value::clone(body);
        body["metadata"]["resourceVersion"] = Value::Null;
        Some(body)
    }

    /// Whether it removes the field at `path`, which is not the project's.
    pub(super) fn removes(&self, path: &[String]) -> bool {
        let Writes::Kubernetes(KubernetesWrite::Update { preparations, .. }) = &self.writes else {
            return false;
        };
        preparations.iter().any(|it| matches!(it, Preparation::Claim(parts) if parts.iter().any(|part| path.starts_with(part))))
    }

    /// The object that it updates or replaces.
    pub(crate) fn live(&self) -> Option<&Value> {
        match &self.writes {
            Writes::Kubernetes(
                KubernetesWrite::Update { live, .. } | KubernetesWrite::Replace { live },
            ) => Some(live),
            _ => None,
        }
    }

    /// Whether it creates an object whose name is free.
    pub(crate) fn is_plain_creation(&self) -> bool {
        matches!(
            self.writes,
            Writes::Kubernetes(KubernetesWrite::Create { leaving: None })
        )
    }

    /// If it takes the place of live content, whether that is the project's.
    pub(super) fn replaces_ours(&self) -> Option<bool> {
        let predecessor = self.predecessor.as_ref().map(|it| it.ours);
        predecessor.or(self.basis.as_ref().map(|basis| basis.ours))
    }
}

impl ObservedFacts {
    /// For a live object that is as wanted.
    pub(crate) fn of(wanted: &Wanted, live: &Value) -> Self {
        Self::with_fields(wanted, live, None)
    }

    /// The same, with its `fields` if those are known.
    pub(super) fn with_fields(wanted: &Wanted, live: &Value, fields: Option<String>) -> Self {
        let set = || {
            let paths = fields::owned(live, |it| {
                it == fields::MANAGER && wanted.entry_id.patcher.is_none()
            });
            Some(String::from_iter(
                paths.iter().map(|path| field_digest(wanted, path)),
            ))
            .filter(|it| !it.is_empty())
        };
        let leaves_no_trace =
            kinds::of(wanted.key()).lifetime == Lifetime::Job || wanted.entry_id.patcher.is_some();
        Self {
            uid: object::uid(live),
            sync_digest: Some(sync_digest(wanted, live)),
            done_digest: leaves_no_trace.then(|| wanted.done_digest()),
            fields: fields.or_else(set),
            ready: wanted.assess(live) == Readiness::Ready,
            foreign: false,
        }
    }

    /// For a provider's object that is as wanted.
    pub(crate) fn external(wanted: &Wanted) -> Self {
        Self {
            done_digest: Some(wanted.done_digest()),
            ready: true,
            ..Self::default()
        }
    }
}

/// How an entry's `fields` have the one at `path`.
pub(super) fn field_digest(wanted: &Wanted, path: &[String]) -> String {
    wanted.keyed(&names::digest(&path.concat().into()))[..8].to_owned()
}

/// Whether the project asks for what it did when the object of `entry` was last written.
pub(super) fn is_asked_as_in(wanted: &Wanted, entry: &Entry) -> bool {
    let recorded = entry.sync_digest.as_ref();
    recorded.is_some_and(|digest| digest.starts_with(&request_digest(wanted)))
}

/// Whether the object whose `sync_digest` this is has stayed as it was recorded in `entry`.
pub(super) fn is_untouched_since(sync_digest: &str, entry: &Entry) -> bool {
    let recorded = entry.sync_digest.as_deref();
    recorded.is_none_or(|it| it.get(SHORT..2 * SHORT) == sync_digest.get(SHORT..2 * SHORT))
}

/// The start of a sync digest: a short digest of what the project asks for.
fn request_digest(wanted: &Wanted) -> String {
    names::digest(&json!([wanted.keyed(&wanted.digest), wanted.ignored]))[..SHORT].to_owned()
}

/// A digest of everything that a decision depends on. It starts with a short one of what is
/// asked for, and a short one of the live object.
pub(super) fn sync_digest(wanted: &Wanted, live: &Value) -> String {
    let metadata = &live["metadata"];
    let marks = [
        &metadata["uid"],
        &metadata["labels"][owner::LABEL],
        &metadata["annotations"][owner::ANNOTATION],
    ];
    let patcher = wanted.entry_id.patcher.as_ref();
    let patched = patcher.map(|patcher| fields::owned(live, |manager| manager == patcher));
    let content = wanted.keyed(&names::digest(&diff::essence(live)));
    let met = json!([wanted.keyed(&wanted.digest), marks, patched, content]);
    request_digest(wanted) + &content[..SHORT] + &names::digest(&met)
}
