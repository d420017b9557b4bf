//! The requests behind each sort of write.

use std::{sync::Arc, time::Duration};

use kube::api::PropagationPolicy;
use lodestate_model::{Key, names};
use serde_json::{Value, json};

use super::{progress::Progress, stuck, wait};
use crate::{
    error::Error,
    evaluate::Wanted,
    exposure,
    kinds::{self, Preparation},
    kube::{
        Api, ApiError, Deletion, Resource, Selection, Write,
        fields::{self, MANAGER},
    },
    owner::Owner,
    plan::{
        Decision, KubernetesWrite, ObservedFacts, Rewrite, Writes,
        decide::{adoption, unserved},
        handover, second_hand,
    },
    state::{EntryId, Journal, StateChange},
    targets::Targets,
};

/// How long a write is tried again while the server's caches catch up with earlier ones.
pub(super) const CATCH_UP: Duration = Duration::from_secs(10);

/// An apply ignores this resource version when there is no object, and conflicts with any
/// object that there is.
pub(super) const NO_OBJECT: &str = "1";

pub(super) struct WriteError {
    pub(super) error: Error,
    /// Whether deciding again may lead to a write that succeeds.
    pub(super) retryable: bool,
}

impl From<Error> for WriteError {
    fn from(error: Error) -> Self {
        Self {
            error,
            retryable: false,
        }
    }
}

impl From<ApiError> for WriteError {
    fn from(error: ApiError) -> Self {
        let swapped = error
            .causes
            .iter()
            .any(|(field, _)| field == "metadata.uid");
        // A new namespace gets its default account a moment later, and admission reads from caches.
        let early = matches!(error.code, 403 | 404)
            && (error.message.contains("not found")
                || error.message.contains("status unknown for quota"));
        Self {
            retryable: error.is_conflict() || swapped || early,
            error: error.into(),
        }
    }
}

type Result<T> = std::result::Result<T, WriteError>;

pub(super) struct Writer<'a> {
    pub(super) targets: &'a Targets,
    pub(super) owner: &'a Owner,
    pub(super) journal: &'a Journal,
}

impl Writer<'_> {
    /// Carries out `decision`. `None` if the object that it needs does not exist.
    ///
    /// An `exact` update fails if the object has changed at all since the decision.
    pub(super) async fn perform(
        &self,
        decision: &Decision,
        exact: bool,
        progress: &Progress,
    ) -> Result<Option<ObservedFacts>> {
        let wanted = &decision.wanted;
        let key = wanted.key();
        let write = async {
            match &decision.writes {
                Writes::None => Ok(Some(decision.facts.clone())),
                Writes::Missing => Ok(None),
                Writes::Provider { before, after } => {
                    self.targets
                        .write(wanted.target(), key, before.as_deref(), Some(after))
                        .await?;
                    Ok(Some(decision.facts.clone()))
                }
                Writes::Kubernetes(write) => {
                    let live = self.in_cluster(wanted, write, exact, progress).await?;
                    self.targets.clusters.saw(key, live.as_ref());
                    let Some(live) = live else {
                        return Ok(Some(decision.facts.clone()));
                    };
                    if !decision.stuck_pods.is_empty() {
                        let api = self.targets.clusters.api(wanted.target()).await?;
                        let deleting = Box::pin(stuck::delete(&api, key, &decision.stuck_pods));
                        deleting
                            .await
                            .map_err(|it| Error::from(it).about("cannot delete its stuck pod"))?;
                    }
                    Ok(Some(decision.recordable(ObservedFacts::of(wanted, &live))))
                }
            }
        };
        write.await.map_err(|failed: WriteError| WriteError {
            error: exposure::without_credentials(failed.error, wanted.body()).about(key),
            ..failed
        })
    }

    /// Returns the object, if there is one afterwards.
    async fn in_cluster(
        &self,
        wanted: &Wanted,
        write: &KubernetesWrite,
        exact: bool,
        progress: &Progress,
    ) -> Result<Option<Value>> {
        let key = wanted.key();
        let cluster = self.targets.clusters.get(wanted.target())?;
        let discovery = cluster.discovery();
        let resource = discovery.exact(wanted.object.api_version(), &key.kind);
        let resource = resource.ok_or_else(|| unserved(&discovery, wanted))?;
        let api = self.targets.clusters.api(wanted.target()).await?;
        let body = match write {
            KubernetesWrite::Nothing { live } => return Ok(Some(Value::clone(live))),
            KubernetesWrite::Discard { live } => {
                Box::pin(self.delete(
                    wanted,
                    resource,
                    live,
                    PropagationPolicy::Background,
                    exact,
                    progress,
                ))
                .await?;
                return Ok(None);
            }
            KubernetesWrite::Patch(rewrite) => {
                return Box::pin(self.rewrite_patch(
                    &api,
                    resource,
                    &wanted.entry_id,
                    rewrite,
                    exact,
                ))
                .await
                .map(Some);
            }
            KubernetesWrite::Update {
                live,
                body,
                preparations,
            } => {
                let mut body = Value::clone(body);
                // A preparation makes the controller write the status, and cannot simply
                // be made again.
                if exact && preparations.is_empty() {
                    body["metadata"]["resourceVersion"] =
                        live["metadata"]["resourceVersion"].clone();
                }
                let mut live = Value::clone(live);
                for preparation in preparations {
                    live = Box::pin(self.prepare(
                        wanted,
                        resource,
                        &live,
                        &mut body,
                        preparation,
                        progress,
                    ))
                    .await?;
                }
                body
            }
            KubernetesWrite::Replace { live } => {
                // The old pods may hold volumes and ports that the new ones need.
                let propagation = if kinds::of(key).pod_template.is_some() {
                    PropagationPolicy::Foreground
                } else {
                    PropagationPolicy::Background
                };
                Box::pin(self.delete(wanted, resource, live, propagation, exact, progress)).await?;
                self.creation(wanted)
            }
            KubernetesWrite::Create { leaving } => {
                if let Some(leaving) = leaving {
                    Box::pin(wait::until_gone(
                        &cluster,
                        resource,
                        key,
                        false,
                        leaving.clone(),
                        progress,
                    ))
                    .await?;
                }
                self.creation(wanted)
            }
        };
        Ok(Some(
            api.apply(resource, key, body, MANAGER, Write::Real).await?,
        ))
    }

    /// The manifest that creates the object and can never change one that exists.
    fn creation(&self, wanted: &Wanted) -> Value {
        let mut body = self.owner.marked(wanted.body());
        body["metadata"]["resourceVersion"] = NO_OBJECT.into();
        body
    }

    /// Deletes `live`, and no other object of that name, and waits until it is gone. An
    /// `exact` deletion fails if it has changed.
    pub(super) async fn delete(
        &self,
        wanted: &Wanted,
        resource: &Resource,
        live: &Value,
        propagation: PropagationPolicy,
        exact: bool,
        progress: &Progress,
    ) -> Result<()> {
        let key = wanted.key();
        let api = self.targets.clusters.api(wanted.target()).await?;
        let deletion = Deletion::of_version(live, exact);
        if let Some(leaving) = api
            .delete(resource, key, deletion.with_propagation(propagation))
            .await?
        {
            let cluster = self.targets.clusters.get(wanted.target())?;
            wait::until_gone(&cluster, resource, key, false, Arc::new(leaving), progress).await?;
        }
        Ok(())
    }

    /// Makes one preparation, and fits the preconditions of `body` to the object that it leaves.
    async fn prepare(
        &self,
        wanted: &Wanted,
        resource: &Resource,
        live: &Value,
        body: &mut Value,
        preparation: &Preparation,
        progress: &Progress,
    ) -> Result<Value> {
        let key = wanted.key();
        let api = self.targets.clusters.api(wanted.target()).await?;
        let patch = match preparation {
            Preparation::Inherit => adoption::inheritance(live),
            Preparation::Claim(parts) => fields::claim(live, parts),
            Preparation::Migrate => fields::migration(live),
            Preparation::Grow(_) => {
                grow_pvcs(&api, key, preparation).await?;
                self.delete(
                    wanted,
                    resource,
                    live,
                    PropagationPolicy::Orphan,
                    false,
                    progress,
                )
                .await?;
                let recreated = api
                    .put(
                        resource,
                        key,
                        &preparation.recreated(live, body),
                        Write::Real,
                    )
                    .await?;
                body["metadata"]["uid"] = recreated["metadata"]["uid"].clone();
                // Its creator would own every field, and no apply could ever drop one.
                json!({"metadata": {"managedFields": live["metadata"]["managedFields"]}})
            }
        };
        let prepared = api.merge(resource, key, &patch, MANAGER).await?;
        if let Some(version) = body.pointer_mut("/metadata/resourceVersion") {
            *version = prepared["metadata"]["resourceVersion"].clone();
        }
        Ok(prepared)
    }

    /// Writes a patch, or undoes it. Every part can be repeated after a kill.
    pub(super) async fn rewrite_patch(
        &self,
        api: &Api,
        resource: &Resource,
        entry_id: &EntryId,
        rewrite: &Rewrite,
        exact: bool,
    ) -> Result<Value> {
        let key = &entry_id.key;
        let patcher = entry_id.patcher.as_deref().unwrap_or_default();
        let mut overwritten = self.journal.read(|state| state.values.overwritten(key));
        if rewrite
            .overwrites
            .iter()
            .any(|(path, value)| overwritten.get(path) != value.as_ref())
        {
            overwritten.retain(|path, _| !rewrite.overwrites.contains_key(path));
            overwritten.extend(
                rewrite
                    .overwrites
                    .iter()
                    .filter_map(|(path, it)| Some((path.clone(), it.clone()?))),
            );
            self.journal
                .record([StateChange::Overwritten(key.clone(), overwritten.clone())]);
            self.journal.commit().await?;
        }
        let mut body = rewrite.body.clone();
        let mut version = rewrite.version.clone();
        if let Some(mut handed_over) = rewrite.handed_over.clone() {
            let manager = format!(
                "{}{:.12}",
                handover::MANAGER_PREFIX,
                names::digest(&json!([patcher, version]))
            );
            handed_over["metadata"]["uid"] = body["metadata"]["uid"].clone();
            handed_over["metadata"]["resourceVersion"] = version;
            let mut written = api
                .apply(resource, key, &handed_over, &manager, Write::Real)
                .await?;
            version = written["metadata"]["resourceVersion"].take();
        }
        // Otherwise a value that someone has just set would be lost for good.
        if exact || rewrite.overwrites.values().any(Option::is_some) || !rewrite.restored.is_empty()
        {
            body["metadata"]["resourceVersion"] = version;
        }
        let mut live = api
            .apply(resource, key, &body, patcher, Write::Real)
            .await?;
        while !rewrite.restored.is_empty() || !rewrite.spent_notes.is_empty() {
            match api
                .merge(resource, key, &giving_up(rewrite, patcher, &live), patcher)
                .await
            {
                Err(error) if error.is_conflict() => {
                    live = api.get(resource, key).await?.ok_or(error)?
                }
                answer => {
                    live = answer?;
                    break;
                }
            }
        }
        for path in &rewrite.restored {
            overwritten.remove(path);
            overwritten.remove(&second_hand(path));
        }
        self.journal
            .record([StateChange::Overwritten(key.clone(), overwritten)]);
        Ok(live)
    }
}

/// The merge patch by which `patcher` gives up the restored fields, so that their former
/// manager meets no conflict. It also removes the notes that are of no more use.
fn giving_up(rewrite: &Rewrite, patcher: &str, live: &Value) -> Value {
    let mut held = fields::owned(live, |manager| manager == patcher);
    held.retain(|path| rewrite.wants(path));
    let mut patch = fields::reassignment(live, |manager| manager == patcher, patcher, &held);
    for note in &rewrite.spent_notes {
        fields::set(&mut patch, note, Value::Null);
    }
    if rewrite.returned.is_empty() {
        return patch;
    }
    let ours = |manager: &str| manager == MANAGER;
    patch["apiVersion"] = live["apiVersion"].clone();
    fields::reassignment(
        &patch,
        ours,
        MANAGER,
        &(&fields::owned(live, ours) | &rewrite.returned),
    )
}

async fn grow_pvcs(api: &Api, set: &Key, growth: &Preparation) -> Result<()> {
    let resource = Resource::pvcs();
    for pvc in api
        .list(&resource, &Selection::within(&set.namespace))
        .await?
    {
        if let Some(size) = growth.size_for(&set.name, &pvc) {
            let key = Key::of(&set.target, &pvc);
            let patch = json!({"spec": {"resources": {"requests": {"storage": size}}}});
            api.merge(&resource, &key, &patch, MANAGER)
                .await
                .map_err(|error| Error::from(error).about(format!("cannot grow {key}")))?;
        }
    }
    Ok(())
}
