//! Removing what is no longer wanted, in reverse order and one wave at a time. A wave is
//! the objects that can go together, since none of them needs another.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use kube::api::PropagationPolicy;
use lodestate_model::Key;
use serde_json::Value;
use tracing::Instrument;

use super::{
    data,
    delete_hooks::DeleteHooks,
    listeners,
    objects::{EXACT_ATTEMPTS, Objects},
    progress::{Progress, Waiting},
    recorder::Recorder,
    users::Users,
    wait,
    write::{CATCH_UP, WriteError},
};
use crate::{
    error::Result,
    kinds::{self, Holds, ReadyBy},
    kube::{Deletion, Resource},
    object::{self, is_terminating},
    plan::{
        Decision, Found, Marks, Operation, Plan, Recorded, Removal, Rewrite, approval::beyond,
        delete_check::DeleteCheck,
    },
    report::{Action, Outcome},
    retry::Backoff,
    state::{EntryId, StateChange},
};

/// How often a deletion requires the very version that was checked, while its object
/// keeps changing.
const ATTEMPTS: usize = 10;
/// How long a controller's write may be held up by its own rate limit.
const LATE_WRITE: Duration = Duration::from_millis(600);

/// The plan's removals: those without which something that it writes cannot exist, and the rest.
pub(super) fn in_the_way_and_others(plan: &Plan) -> (Vec<&Removal>, Vec<&Removal>) {
    let written = plan.objects.values().filter(|it| it.action.is_some());
    let blocked = written.clone().flat_map(|decision| &decision.blocked);
    let blockers = HashSet::<&Key>::from_iter(blocked.flat_map(|it| &it.by));
    let mut needed = HashSet::new();
    for Decision { wanted, .. } in written.map(AsRef::as_ref) {
        let key = wanted.key();
        let allocated = (kinds::of(key).allocated)(wanted.body()).into_iter();
        needed.extend(allocated.map(|it| (&key.target, &key.group, &key.kind, it)));
    }
    plan.removals.values().partition(|removal| {
        let key = &removal.entry_id.key;
        let held = removal
            .found
            .iter()
            .flat_map(|it| (kinds::of(key).allocated)(&it.live));
        let mut held = held.map(|it| (&key.target, &key.group, &key.kind, it));
        removal.action == Some(Action::Delete)
            && (removal.frees_claim
                || blockers.contains(key)
                || held.any(|it| needed.contains(&it)))
    })
}

pub(super) struct Remover<'a> {
    pub(super) objects: &'a Objects,
    pub(super) waiting: &'a Waiting,
    /// The objects that the project wants, with real values as far as those are known.
    pub(super) wanted: Vec<Key>,
    pub(super) users: Users,
}

impl Remover<'_> {
    /// After a wave has failed, nothing more is removed: what is stuck may need its controller.
    pub(super) async fn remove(
        &self,
        mut removals: Vec<&Removal>,
        mut hooks: DeleteHooks,
    ) -> Result<()> {
        let outcomes = &self.objects.recorder.outcomes;
        self.intend(&removals).await?;
        removals.sort_by_key(|removal| removal.wave());
        let goes = |removal: &Removal| removal.action != Some(Action::Keep);
        let mut left: HashMap<&str, usize> = HashMap::new();
        for removal in removals.iter().filter(|removal| goes(removal)) {
            *left.entry(removal.instance()).or_default() += 1;
        }
        // The instances of which something is kept, and those of which something has gone.
        let kept = removals.iter().filter(|it| !goes(it));
        let mut kept = HashSet::<&str>::from_iter(kept.map(|it| it.instance()));
        let mut gone = HashSet::new();
        // The instance that has failed, and what of it.
        let mut blocker = None;
        let mut rest = &removals[..];
        // The removals that have turned out otherwise than planned.
        let mut overruled = HashMap::<_, Box<Removal>>::new();
        let waves: Vec<_> = removals
            .chunk_by(|one, other| one.wave() == other.wave())
            .collect();
        // The empty wave at the end is for the hooks that come after the last removal.
        for mut wave in waves.into_iter().chain([&[][..]]) {
            for (instance, result) in hooks.run(self.objects, self.waiting, wave, rest).await {
                match result {
                    Ok(()) => self.finish(&instance, true, false),
                    Err(error) => {
                        outcomes.fail(&instance, error);
                        blocker = Some((format!("`{instance}`"), instance));
                        wave = &[];
                    }
                }
            }
            rest = &rest[wave.len()..];
            let check = self.check_for(wave, &overruled);
            let mut tasks = Vec::new();
            for removal in wave {
                tasks.push(self.remove_one(removal, &check));
            }
            for (removal, result) in wave.iter().zip(join_all(tasks).await) {
                let name = removal.instance();
                match result {
                    Ok(otherwise) => overruled.extend(otherwise.map(|it| (&removal.entry_id, it))),
                    Err(error) => {
                        outcomes.fail(name, error);
                        blocker.get_or_insert_with(|| {
                            (removal.entry_id.key.to_string(), name.to_owned())
                        });
                        continue;
                    }
                }
                match overruled
                    .get(&removal.entry_id)
                    .map_or(removal.action, |it| it.action)
                {
                    Some(Action::Delete | Action::Unpatch) => gone.extend([name]),
                    Some(Action::Keep) => kept.extend([name]),
                    _ => {}
                }
                match left.get_mut(name).filter(|_| goes(removal)) {
                    Some(count @ 2..) => *count -= 1,
                    Some(_) => {
                        left.remove(name);
                        self.finish(name, gone.contains(name), kept.contains(name));
                    }
                    None => {}
                }
            }
            if let Some((what, instance)) = &blocker {
                left.keys().for_each(|name| {
                    outcomes.skip(name, instance, &format!("{what} has to go first"))
                });
                break;
            }
        }
        self.sweep_roles(&removals).await
    }

    /// Deletes the aggregated roles that their controller has brought back.
    async fn sweep_roles(&self, removals: &[&Removal]) -> Result<()> {
        let deleted = removals
            .iter()
            .filter(|it| it.action == Some(Action::Delete));
        let found = deleted.filter_map(|it| Some((it, it.found.as_ref()?)));
        let roles = Vec::from_iter(found.filter(|(_, it)| it.live["aggregationRule"].is_object()));
        if !roles.is_empty() {
            tokio::time::sleep(LATE_WRITE).await;
        }
        for (removal, Found { resource, .. }) in roles {
            let key = &removal.entry_id.key;
            let api = &self.objects.targets.clusters.get(&removal.target)?.api;
            if let Some(remade) = api.get(resource, key).await?.filter(kinds::is_remade_role) {
                api.delete(resource, key, Deletion::of(&remade)).await?;
            }
        }
        Ok(())
    }

    /// Nothing leads to a StatefulSet's PersistentVolumeClaims once it is gone, so state
    /// must have them before.
    async fn intend(&self, removals: &[&Removal]) -> Result<()> {
        let journal = &self.objects.recorder.journal;
        let new = removals
            .iter()
            .filter(|it| it.is_templated_pvc() && journal.entry(&it.entry_id).is_none());
        let new: Vec<_> = new
            .map(|it| StateChange::Entry(it.entry_id.clone(), Some(it.entry.clone())))
            .collect();
        if new.is_empty() {
            return Ok(());
        }
        journal.record(new);
        journal.commit().await
    }

    /// A check of things as they have turned out by the time of `wave`.
    fn check_for(
        &self,
        wave: &[&Removal],
        overruled: &HashMap<&EntryId, Box<Removal>>,
    ) -> DeleteCheck<'_> {
        let recorder = &self.objects.recorder;
        if !wave.iter().any(|removal| removal.is_container()) {
            return DeleteCheck::new(&recorder.context);
        }
        let planned = recorder.plan.removals.values();
        let removals: Vec<_> = planned
            .map(|it| overruled.get(&it.entry_id).map_or(it, AsRef::as_ref))
            .collect();
        let neighbours = recorder
            .journal
            .read(|state| Removal::neighbours(&removals, &state.inventory, self.wanted.clone()));
        DeleteCheck::among(&recorder.context, neighbours)
    }

    /// Notes that the last unwanted object of an instance is done with, and whether anything of it
    /// `has_gone` or `is_kept`.
    fn finish(&self, instance: &str, has_gone: bool, is_kept: bool) {
        let Recorder {
            context,
            plan,
            outcomes,
            ..
        } = &self.objects.recorder;
        let staying = context
            .desired
            .instances
            .get(instance)
            .filter(|_| !plan.scope.destroy);
        let is_unwaited = self.waiting.no_wait || staying.is_some_and(|it| it.settings.no_wait);
        let outcome = match outcomes.of(instance) {
            Some(Outcome::Unchanged) if has_gone && is_unwaited => Outcome::Applied,
            Some(Outcome::Unchanged) if has_gone => Outcome::Ready,
            None if staying.is_none() && (has_gone || !is_kept) => Outcome::Removed,
            _ => return,
        };
        outcomes.end(instance, outcome);
    }

    /// Returns the removal as it has turned out, if that is not as planned.
    async fn remove_one(
        &self,
        planned: &Removal,
        check: &DeleteCheck<'_>,
    ) -> Result<Option<Box<Removal>>> {
        let recorder = &self.objects.recorder;
        let key = &planned.entry_id.key;
        let mut removal = Box::new(planned.clone());
        let progress = self
            .waiting
            .progress(planned.instance(), &recorder.context.desired.instances);
        let remove = async {
            recorder.outcomes.begin(planned.instance());
            match (planned.action, &planned.found) {
                (Some(Action::Delete), None) => self.delete_outside(planned, &progress).await,
                (Some(Action::Delete), Some(_)) => {
                    self.delete(&mut removal, check, &progress).await
                }
                (Some(Action::Unpatch), Some(found)) => {
                    if !planned.entry_id.is_for_listeners() {
                        self.unpatch(planned, &found.resource, &progress).await?;
                    }
                    self.detach(planned, &progress).await
                }
                _ => Ok(()),
            }
        };
        let span = tracing::debug_span!("object", %key);
        progress
            .within_deadline(Box::pin(remove.instrument(span)))
            .await?;
        if removal.action != Some(Action::Keep) {
            recorder
                .journal
                .record([StateChange::Entry(removal.entry_id.clone(), None)]);
        } else if recorder.is_writing {
            recorder.journal.edit_entry(&removal.entry_id, |entry| {
                entry.kept.clone_from(&removal.note)
            });
        }
        if let (None, Some(warning)) = (removal.action, &removal.note) {
            recorder.outcomes.warn(warning);
        }
        recorder.did(Operation::Remove(&removal));
        Ok((removal.action != planned.action).then_some(removal))
    }

    /// Deletes the very object that was checked. If it has changed since, it is checked again.
    async fn delete(
        &self,
        removal: &mut Removal,
        check: &DeleteCheck<'_>,
        progress: &Progress,
    ) -> Result<()> {
        let Objects {
            recorder, targets, ..
        } = self.objects;
        let key = removal.entry_id.key.clone();
        let Some(Found { resource, mut live }) = removal.found.clone() else {
            return Ok(());
        };
        let uid = object::uid(&live);
        let cluster = targets.clusters.get(&removal.target)?;
        let about = |error: crate::kube::ApiError| crate::error::Error::from(error).about(&key);
        if removal.is_superseded
            && let Some(need) = self.users.need(&cluster.api, &key).await?
        {
            removal.set(Action::Keep, need);
            return Ok(());
        }
        // Its pods may stop at once, and a Service may only just have turned to their successors.
        if kinds::of(&key).ready_by == ReadyBy::Rollout {
            self.objects.waits.until_traffic_has_switched().await;
        }
        let mut attempt = 0;
        let leaving = loop {
            attempt += 1;
            // What it holds can have changed though it has not.
            if attempt > 1 || kinds::of(&key).holds != Holds::Nothing {
                removal.submit(check).await?;
                recorder.approval().covers(Operation::Remove(removal))?;
            }
            if removal.action == Some(Action::Keep) && kinds::of(&key).holds == Holds::Routes {
                // Its controller would go with the next waves.
                return Err(beyond(&key, "it now has to be kept"));
            }
            if removal.action != Some(Action::Delete) {
                return Ok(());
            }
            progress.start();
            Box::pin(data::delete(self.objects, removal, &live, progress)).await?;
            let mut deletion = Deletion::of_version(&live, attempt < ATTEMPTS);
            if removal.frees_claim {
                deletion = deletion.with_propagation(PropagationPolicy::Foreground);
            }
            match cluster.api.delete(&resource, &key, deletion).await {
                Err(error) if error.is_conflict() && attempt < ATTEMPTS => {}
                answer => break answer.map_err(about)?,
            }
            let Some(now) = cluster.api.get(&resource, &key).await.map_err(about)? else {
                return Ok(());
            };
            if object::uid(&now) != uid {
                removal.leave(&now);
                return Ok(());
            }
            if is_terminating(&now) {
                break Some(now);
            }
            if !removal.confirm_ownership(&recorder.context.owner, &now) {
                return Ok(());
            }
            live = Arc::new(now);
            removal.found = Some(Found {
                resource: resource.clone(),
                live: live.clone(),
            });
        };
        // Nothing comes after a namespace, and the controller takes seconds over each.
        match leaving.filter(|_| !(self.waiting.no_wait && kinds::is_namespace(&key))) {
            Some(leaving) => {
                wait::until_gone(&cluster, &resource, &key, true, leaving.into(), progress).await
            }
            None => Ok(()),
        }
    }

    /// Takes the instance off a Gateway's listeners. Any other patch of a Gateway may have
    /// had marks too, as in state format 1, and the listeners follow from what is left.
    async fn detach(&self, removal: &Removal, progress: &Progress) -> Result<()> {
        if !kinds::routes::is_gateway(&removal.entry_id.key) {
            return Ok(());
        }
        progress.start();
        let change = listeners::Change {
            recorder: &self.objects.recorder,
            targets: &self.objects.targets,
            target: &removal.target,
            entry_id: &removal.entry_id,
            api_version: &removal.entry.api_version,
            patch: &Value::Null,
            progress,
        };
        change.write(&self.objects.listener_changes).await.map(drop)
    }

    async fn unpatch(
        &self,
        removal: &Removal,
        resource: &Resource,
        progress: &Progress,
    ) -> Result<()> {
        let Objects {
            recorder, targets, ..
        } = self.objects;
        let entry_id = &removal.entry_id;
        let cluster = targets.clusters.get(&removal.target)?;
        let _turn = self.objects.turn(&entry_id.key).await;
        progress.start();
        let mut backoff = Backoff::within(CATCH_UP);
        let mut attempts = 0;
        loop {
            attempts += 1;
            let attempt = async {
                let Some(live) = cluster.fresh(resource, &entry_id.key).await? else {
                    return Ok(());
                };
                let overwritten = recorder
                    .journal
                    .read(|state| Recorded::of(state, entry_id))
                    .overwritten;
                let Some(rewrite) =
                    Rewrite::undoing(&recorder.context, entry_id, &overwritten, &live)
                else {
                    return Ok(());
                };
                let live = self
                    .objects
                    .writer()
                    .rewrite_patch(
                        &cluster.api,
                        resource,
                        entry_id,
                        &rewrite,
                        attempts <= EXACT_ATTEMPTS,
                    )
                    .await?;
                cluster.saw(&entry_id.key, Some(&live));
                Ok::<_, WriteError>(())
            };
            match attempt.await {
                Err(failed) if failed.retryable && backoff.wait().await => {}
                written => return written.map_err(|failed| failed.error.about(&entry_id.key)),
            }
        }
    }

    /// Takes the project off the object's owners, and deletes it if that was the last.
    async fn delete_outside(&self, removal: &Removal, progress: &Progress) -> Result<()> {
        let Objects {
            recorder, targets, ..
        } = self.objects;
        let Removal {
            target,
            entry_id: EntryId { key, .. },
            ..
        } = removal;
        let marks = Marks::of(&recorder.context, Some(&removal.entry));
        progress.start();
        if !targets.access.of(target).reachable {
            return Ok(());
        }
        let delete = async {
            let Some(before) = targets
                .read(target, key)
                .await?
                .filter(|it| it.owners.iter().any(|owner| marks.include(owner)))
            else {
                return Ok(());
            };
            let mut after = before.clone();
            after.owners.retain(|owner| !marks.include(owner));
            targets
                .write(
                    target,
                    key,
                    Some(&before),
                    Some(&after).filter(|it| !it.owners.is_empty()),
                )
                .await
        };
        delete.await.map_err(|error| error.about(key))
    }
}
