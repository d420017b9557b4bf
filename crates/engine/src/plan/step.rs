//! The decision about one wanted object. A plan shows it; an apply makes it again and carries it out.

use std::sync::Arc;

use lodestate_model::{Mode, names};
use serde_json::{Value, json};

use super::{Claims, diff, external, owned, patch, quirks::Preparation};
use crate::{
    Action, Error, FieldChange, Result, Stored,
    evaluate::Wanted,
    kinds,
    kube::{Api, ApiError, Cluster, Resource},
    ready::{Readiness, assess},
    run::Run,
    state::Entry,
};

pub(super) const UNCHECKED: &str = "checked at apply";

pub(crate) struct Step {
    pub(crate) wanted: Arc<Wanted>,
    /// None if the object is as wanted.
    pub(crate) action: Option<Action>,
    pub(crate) notes: Vec<String>,
    /// Empty for [`How::Create`], where they would repeat the manifest.
    pub(crate) fields: Vec<FieldChange>,
    /// Why the action needs a flag that was not given.
    pub(crate) refusal: Option<String>,
    pub(crate) how: How,
    pub(crate) known: Known,
}

/// What is known about the object without writing to it, or after having done so.
#[derive(Clone, Default)]
pub(crate) struct Known {
    pub(crate) uid: Option<String>,
    pub(crate) seal: Option<String>,
    pub(crate) done: Option<String>,
    pub(crate) ready: bool,
    /// Whether it is someone else's and merely used, so that the inventory must not have it.
    pub(crate) foreign: bool,
}

/// The writes that an action takes.
pub(crate) enum How {
    Nothing,
    /// The object to patch or read does not exist.
    Missing,
    /// Create it, once the `leaving` object of that name is gone.
    Create {
        leaving: Option<Value>,
    },
    Update {
        live: Value,
        body: Value,
        preparations: Vec<Preparation>,
    },
    Replace {
        live: Value,
    },
    Patch(patch::Rewrite),
    External {
        before: Option<Stored>,
        after: Stored,
    },
}

/// The circumstances of a decision.
#[derive(Clone, Copy)]
pub(crate) struct Outlook<'a> {
    pub(crate) run: &'a Run,
    pub(crate) claims: &'a Claims,
    /// Whether all that the object needs has been written, so that no failure can be put down to a lack.
    pub(crate) applying: bool,
    /// Whether this run changes the definition of the object's kind.
    pub(crate) redefined: bool,
}

/// A wanted object in its cluster.
pub(crate) struct Subject<'a> {
    pub(crate) outlook: Outlook<'a>,
    pub(crate) wanted: &'a Arc<Wanted>,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) api: Arc<Api>,
    pub(crate) resource: Resource,
    pub(crate) entry: Option<Entry>,
}

impl Step {
    pub(super) fn new(wanted: &Arc<Wanted>, action: Action, how: How, fields: Vec<FieldChange>) -> Self {
        Self { action: Some(action), how, fields, ..Self::settled(wanted, Known::default()) }
    }

    pub(super) fn creation(wanted: &Arc<Wanted>, leaving: Option<Value>) -> Self {
        Self::new(wanted, Action::Create, How::Create { leaving }, Vec::new())
    }

    pub(super) fn settled(wanted: &Arc<Wanted>, known: Known) -> Self {
        Self {
            wanted: wanted.clone(),
            action: None,
            notes: Vec::new(),
            fields: Vec::new(),
            refusal: None,
            how: How::Nothing,
            known,
        }
    }

    pub(super) fn noting(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// The step for an object that does not exist and that the server cannot check yet.
    pub(super) fn unchecked(wanted: &Arc<Wanted>) -> Self {
        match wanted.object.mode {
            Mode::Read => Self { how: How::Missing, ..Self::settled(wanted, Known::default()) },
            Mode::Patch => {
                Self::new(wanted, Action::Patch, How::Missing, diff::created(wanted.body())).noting(UNCHECKED)
            }
            _ => Self::creation(wanted, None).noting(UNCHECKED),
        }
    }
}

impl Known {
    /// For a live object that is as wanted.
    pub(crate) fn of(run: &Run, wanted: &Wanted, live: &Value) -> Self {
        Self {
            uid: kinds::uid(live),
            seal: Some(seal(run, wanted, live)),
            done: (kinds::is_job(wanted.key()) || wanted.slot.patcher.is_some()).then(|| wanted.deed()),
            ready: assess(live, wanted.body()) == Readiness::Ready,
            foreign: false,
        }
    }
}

/// The start of a seal: a short digest of what the project asks for.
fn demand(run: &Run, wanted: &Wanted) -> String {
    let ignored: Vec<_> = super::yielding::ignored(run, wanted).collect();
    names::digest(&json!([wanted.digest, ignored]))[..6].to_owned()
}

/// A digest of everything that a decision depends on.
fn seal(run: &Run, wanted: &Wanted, live: &Value) -> String {
    let metadata = &live["metadata"];
    let marks = [
        &metadata["uid"],
        &metadata["labels"][crate::owner::LABEL],
        &metadata["annotations"][crate::owner::ANNOTATION],
    ];
    let patched = wanted
        .slot
        .patcher
        .as_ref()
        .map(|patcher| crate::kube::fields::owned(live, |manager| manager == patcher));
    let met = json!([wanted.digest, marks, patched, names::digest(&diff::essence(live))]);
    demand(run, wanted) + &names::digest(&met)
}

impl Outlook<'_> {
    /// Decides about `wanted`, reading it anew if `fresh`.
    pub(crate) async fn decide(self, wanted: &Arc<Wanted>, fresh: bool) -> Result<Step> {
        let decide = async {
            if !wanted.object.target.is_cluster() {
                return external::decide(self, wanted).await;
            }
            let Some(subject) = self.subject(wanted).await? else { return Ok(Step::unchecked(wanted)) };
            let (cluster, resource, key) = (&subject.cluster, &subject.resource, wanted.key());
            let live = if fresh {
                cluster.fresh(resource, key).await.map(|live| live.map(Arc::new))
            } else {
                cluster.live(resource, key).await
            };
            if let Ok(Some(live)) = &live {
                crate::exposure::recall(&self.run.masker, live);
            }
            match (wanted.object.mode, live) {
                // Whoever may not read a namespace may not create it either.
                (Mode::Ensure, Err(error)) if error.is_forbidden() => Ok(match &subject.entry {
                    // A denial does not say that it has stopped being ours.
                    Some(Entry { uid, .. }) => {
                        Step::settled(wanted, Known { uid: uid.clone(), ready: true, ..Known::default() })
                    }
                    None => owned::merely_used(wanted),
                }),
                (_, Err(error)) => Err(error.into()),
                (Mode::Read | Mode::Patch, Ok(None)) => Ok(Step::unchecked(wanted)),
                (Mode::Read, Ok(Some(live))) => subject.read(&live).await,
                (Mode::Patch, Ok(Some(live))) => patch::decide(&subject, &live).await,
                (_, Ok(live)) => owned::decide(&subject, live.map(Arc::unwrap_or_clone)).await,
            }
        };
        decide.await.map_err(|error| error.about(wanted.key()))
    }

    /// `None` if the object's kind is one that this run has yet to define.
    pub(crate) async fn subject<'a>(self, wanted: &'a Arc<Wanted>) -> Result<Option<Subject<'a>>>
    where
        Self: 'a,
    {
        let (key, target, api_version) = (wanted.key(), &wanted.object.target, wanted.object.api_version());
        let cluster = self.run.cluster(target)?;
        let discovery = cluster.discovery();
        let Some(resource) = discovery.exact(api_version, &key.kind).cloned() else {
            if !self.applying && self.claims.definition(key).is_some() {
                return Ok(None);
            }
            let served: Vec<_> = discovery
                .versions(&key.group, &key.kind)
                .map(|resource| resource.api_version.as_str())
                .collect();
            return Err(Error::new(match served.as_slice() {
                _ if discovery.unavailable.iter().any(|down| down == api_version) => {
                    format!("the API {api_version} does not answer")
                }
                [] => format!(
                    "the cluster `{}` has no kind {} in {api_version}: check the spelling, or add its CustomResourceDefinition to the project",
                    target.name, key.kind
                ),
                served => format!(
                    "the cluster `{}` serves it as {}, not as {api_version}",
                    target.name,
                    served.join(" and ")
                ),
            }));
        };
        let (api, entry) = (self.run.api(target).await?, self.run.entry(&wanted.slot));
        Ok(Some(Subject { outlook: self, wanted, cluster, api, resource, entry }))
    }
}

impl Subject<'_> {
    /// The step for `live` if nothing has changed since it was last found to be as wanted.
    pub(super) fn still_sealed(&self, live: &Value) -> Option<Step> {
        let known = Known::of(self.outlook.run, self.wanted, live);
        (self.entry.as_ref()?.seal == known.seal).then(|| Step::settled(self.wanted, known))
    }

    /// Whether the project asks for what it did when the object was last written.
    pub(super) fn is_asked_as_before(&self) -> bool {
        let seal = self.entry.as_ref().and_then(|entry| entry.seal.as_ref());
        seal.is_some_and(|seal| seal.starts_with(&demand(self.outlook.run, self.wanted)))
    }

    /// Whether a dry run may have failed for want of something that the apply will have made by then.
    pub(super) fn may_pass_later(&self, error: &ApiError) -> bool {
        let lacks_another = matches!(error.code, 403 | 404) && error.message.contains("not found");
        let rights_may_come = error.is_forbidden() && self.outlook.run.is_derived(&self.wanted.object.target);
        let schema_changes = self.outlook.redefined && matches!(error.code, 400 | 422 | 500);
        let port_may_go = error.message.contains("already allocated");
        !self.outlook.applying
            && (self.wanted.pending
                || error.is_webhook_down()
                || lacks_another
                || rights_may_come
                || schema_changes
                || port_may_go)
    }

    async fn read(&self, live: &Value) -> Result<Step> {
        // The cache is filled with the cluster's full rights, which reduced access must not borrow.
        if self.outlook.run.is_derived(&self.wanted.object.target)
            && let Err(error) = self.api.get(&self.resource, self.wanted.key()).await
            && !self.may_pass_later(&error)
        {
            return Err(error.into());
        }
        let ready = assess(live, self.wanted.body()) == Readiness::Ready;
        Ok(Step::settled(self.wanted, Known { ready, foreign: true, ..Known::default() }))
    }
}
