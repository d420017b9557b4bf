//! Removing what is no longer wanted, in reverse order and one wave at a time.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use futures::future::join_all;
use serde_json::{Value, json};

use super::{
    Applying, farewell,
    wait::{self, Progress},
    write,
};
use crate::{
    Action, Error, Outcome, Result,
    kinds::{self, items},
    kube::{Resource, Write},
    plan::{Removal, Work, hooks::Due, keep::Survey, patch::Rewrite},
    state::Slot,
};

/// How often a removal is tried while its object keeps changing under it.
const ATTEMPTS: usize = 10;

/// Whether something that this run writes cannot exist until `removal` is done.
pub(super) fn is_in_the_way(work: &Work, removal: &Removal) -> bool {
    let key = &removal.slot.key;
    let mut rivals = work
        .steps
        .values()
        .filter(|step| step.action.is_some())
        .map(|step| &step.wanted)
        .filter(|wanted| wanted.key().target == key.target);
    let node_ports = |service: &Value| {
        items(&service["spec"]["ports"])
            .iter()
            .filter_map(|port| port["nodePort"].as_u64())
            .collect::<HashSet<_>>()
    };
    match (removal.action, &removal.live) {
        // A name with a CNAME can have no other record.
        (Some(Action::Delete), None) => rivals.any(|wanted| {
            wanted.key().name == key.name
                && [&wanted.key().kind, &key.kind].iter().any(|kind| *kind == "CNAME")
        }),
        (Some(Action::Delete), Some((_, live))) if key.is("", "Service") && !node_ports(live).is_empty() => {
            rivals.any(|wanted| {
                wanted.key().is("", "Service") && !node_ports(wanted.body()).is_disjoint(&node_ports(live))
            })
        }
        _ => false,
    }
}

impl Applying {
    /// Carries out the planned `removals` that still stand now that real values are known.
    pub(super) async fn prune(self: &Arc<Self>, mut removals: Vec<Removal>) -> Result<()> {
        let wanted: HashSet<Slot> = self
            .pass
            .results()
            .flat_map(|(_, result)| &result.objects)
            .map(|wanted| wanted.slot.clone())
            .collect();
        removals.retain(|removal| !wanted.contains(&removal.slot));
        self.stop_at_surprises(&wanted);
        // The old objects may be all that still works. Those of an instance that succeeded are not.
        let outcomes = self.outcomes.lock().clone();
        if !outcomes.values().all(Outcome::is_success) {
            let may_go = |removal: &Removal| {
                !kinds::is_container(&removal.slot.key)
                    && removal
                        .entry
                        .instances
                        .iter()
                        .all(|name| outcomes.get(name).is_some_and(Outcome::is_success))
            };
            let held = removals
                .iter()
                .filter(|removal| {
                    !may_go(removal) && matches!(removal.action, Some(Action::Delete | Action::Unpatch))
                })
                .count();
            if held > 0 {
                self.warnings
                    .lock()
                    .push(format!("{held} of the planned removals will wait for an apply that succeeds"));
            }
            removals.retain(may_go);
            return self.remove(removals, Vec::new()).await;
        }
        removals.retain(|removal| !farewell::goes_last(&self.work.farewells, removal));
        self.remove(removals, self.work.farewells.clone()).await
    }

    /// Fails the instances that, with real values, no longer want an object that the plan let them have.
    fn stop_at_surprises(&self, wanted: &HashSet<Slot>) {
        let dropped = self.work.claims.slots.iter().filter(|(slot, claim)| {
            !wanted.contains(*slot) && claim.instances.iter().all(|index| self.pass.result(*index).is_some())
        });
        for (slot, claim) in dropped {
            if self.run.entry(slot).is_some_and(|entry| entry.uid.is_some() || entry.done.is_some()) {
                let reason = format!(
                    "with real values {} is no longer wanted, and the approved plan did not show its removal: run apply again",
                    slot.key
                );
                self.finish(self.run.name(claim.wanted.instance), Outcome::Failed { reason });
            }
        }
    }

    /// After a wave has failed, nothing more is removed: what is stuck may need its controller.
    pub(super) async fn remove(
        self: &Arc<Self>,
        mut removals: Vec<Removal>,
        mut farewells: Vec<Due>,
    ) -> Result<()> {
        self.record_claims(&removals).await?;
        removals.sort_by_key(Removal::wave);
        let mut left: HashMap<String, usize> = HashMap::new();
        let goes = |removal: &Removal| removal.action != Some(Action::Keep);
        for removal in removals.iter().filter(|removal| goes(removal)) {
            *left.entry(removal.instance().to_owned()).or_default() += 1;
        }
        let (mut blocker, mut rest, mut done) = (None, &removals[..], HashMap::new());
        let waves: Vec<_> = removals.chunk_by(|one, other| one.wave() == other.wave()).collect();
        // The empty wave at the end is for the hooks that come after the last removal.
        for mut wave in waves.into_iter().chain([&[][..]]) {
            if let Some(failed) = self.run_delete_hooks(&mut farewells, wave, rest).await {
                (blocker, wave) = (Some(format!("`{failed}`")), &[]);
            }
            rest = &rest[wave.len()..];
            let holds_others = wave.iter().any(|removal| kinds::is_container(&removal.slot.key));
            let survey = holds_others.then(|| self.survey(&done)).transpose()?;
            let mut tasks = Vec::new();
            for removal in wave {
                tasks.push(self.remove_one(removal.clone(), survey.as_ref()));
            }
            for (removal, result) in wave.iter().zip(join_all(tasks).await) {
                let name = removal.instance();
                let result = result.map(|result| drop(done.insert(removal.slot.clone(), result)));
                match (result, left.get_mut(name).filter(|_| goes(removal))) {
                    (Err(error), _) => {
                        self.finish(name, Outcome::failed(&error));
                        blocker.get_or_insert_with(|| removal.slot.key.to_string());
                    }
                    (Ok(()), Some(left @ 2..)) => *left -= 1,
                    (Ok(()), Some(_)) => {
                        left.remove(name);
                        self.finish_removal(name);
                    }
                    (Ok(()), None) => {}
                }
            }
            if let Some(blocker) = &blocker {
                left.keys().for_each(|name| {
                    self.finish(name, Outcome::Skipped { reason: format!("{blocker} has to go first") })
                });
                break;
            }
        }
        Ok(())
    }

    /// Nothing leads to a StatefulSet's claims once it is gone, so state must have them before.
    async fn record_claims(&self, removals: &[Removal]) -> Result<()> {
        let state = self.run.state()?;
        let is_new =
            |removal: &&Removal| removal.is_claim_of_set() && self.run.entry(&removal.slot).is_none();
        let new: Vec<_> =
            removals.iter().filter(is_new).map(|it| (it.slot.clone(), it.entry.clone())).collect();
        if new.is_empty() {
            return Ok(());
        }
        state.inventory.lock().entries.extend(new);
        state.save().await
    }

    /// A survey of things as they have turned out: what is `done` counts instead of what was planned.
    fn survey(&self, done: &HashMap<Slot, Removal>) -> Result<Survey> {
        let removals: Vec<_> = self.work.removals.iter().map(|it| done.get(&it.slot).unwrap_or(it)).collect();
        let wanted = self.pass.results().flat_map(|(_, result)| &result.objects).map(|it| it.key().clone());
        Survey::new(&self.run, &removals, wanted.chain(self.work.wanted_keys()).collect())
    }

    pub(super) fn finish_removal(&self, instance: &str) {
        let known = self.outcomes.lock().get(instance).cloned();
        let stays =
            !self.work.destroy && self.run.project.instances.iter().any(|other| other.name == instance);
        match known {
            Some(Outcome::Unchanged) => self.finish(instance, Outcome::Ready),
            None if !stays => self.finish(instance, Outcome::Removed),
            _ => {}
        }
    }

    async fn remove_one(&self, mut removal: Removal, survey: Option<&Survey>) -> Result<Removal> {
        let (run, key) = (&self.run, removal.slot.key.clone());
        let instance = run.project.instances.iter().find(|instance| instance.name == removal.instance());
        let progress = Progress::new(run, removal.instance(), instance.map(|instance| &instance.settings));
        let remove = async {
            // Something may have been put into it since the plan.
            if let Some(survey) = survey {
                survey.look_inside(run, &mut removal).await?;
            }
            if matches!(removal.action, Some(Action::Delete | Action::Unpatch)) {
                progress.start();
            }
            let removed = match (removal.action, removal.live.clone()) {
                (Some(Action::Delete), None) => self.delete_outside(&removal).await,
                (Some(Action::Delete), Some((resource, live))) => {
                    self.delete(&mut removal, &resource, live, &progress).await
                }
                (Some(Action::Unpatch), Some((resource, _))) => self.unpatch(&removal, &resource).await,
                _ => Ok(()),
            };
            removed.map_err(|error| error.about(&key))
        };
        progress.within_deadline(remove).await?;
        let mut inventory = run.state()?.inventory.lock();
        if removal.action == Some(Action::Keep) {
            inventory
                .entries
                .entry(removal.slot.clone())
                .and_modify(|entry| entry.kept.clone_from(&removal.note));
            self.changes.lock().extend(removal.change(run, false));
        } else {
            inventory.entries.remove(&removal.slot);
            self.warnings.lock().extend(removal.note.clone().filter(|_| removal.action.is_none()));
            self.wrote(removal.change(run, false));
        }
        Ok(removal)
    }

    /// Deletes the very object that was judged to be ours. If it has changed since, it is judged again.
    async fn delete(
        &self,
        removal: &mut Removal,
        resource: &Resource,
        mut live: Arc<Value>,
        progress: &Progress,
    ) -> Result<()> {
        let (run, key, uid) = (&self.run, &removal.slot.key.clone(), kinds::uid(&live));
        let (cluster, mut attempts) = (run.cluster(&removal.target)?, 0);
        let leaving = loop {
            attempts += 1;
            let version = Some(&live["metadata"]["resourceVersion"]).filter(|_| attempts < ATTEMPTS);
            let same = json!({"uid": uid, "resourceVersion": version});
            match cluster.api.delete(resource, key, same, "Background", Write::Real).await {
                Err(error) if error.is_conflict() && attempts < ATTEMPTS => {}
                answer => break answer?,
            }
            let Some(now) = cluster.api.get(resource, key).await? else { break None };
            if kinds::uid(&now) != uid {
                removal.leave(&now);
            } else if kinds::is_terminating(&now) {
                break Some(now);
            } else {
                removal.judge(run, &now);
            }
            if removal.action != Some(Action::Delete) {
                break None;
            }
            live = Arc::new(now);
        };
        // Nothing comes after a namespace, and the controller takes seconds over each.
        match leaving.filter(|_| !(run.options.no_wait && kinds::is_namespace(key))) {
            Some(leaving) => wait::until_gone(&cluster, resource, key, true, leaving, progress).await,
            None => Ok(()),
        }
    }

    async fn unpatch(&self, removal: &Removal, resource: &Resource) -> Result<()> {
        let (run, slot) = (&self.run, &removal.slot);
        let (cluster, turn) =
            (run.cluster(&removal.target)?, self.turns.get(slot.key.clone(), async { Arc::default() }).await);
        let _turn = turn.lock().await;
        let mut attempts = 0;
        loop {
            attempts += 1;
            let live = cluster.fresh(resource, &slot.key).await?;
            let rewrite = live.and_then(|live| Rewrite::undoing(run, &self.work.claims, slot, &live));
            let Some(rewrite) = rewrite else { return Ok(()) };
            match write::rewrite_patch(run, &cluster.api, resource, slot, &rewrite).await {
                Err(setback) if setback.passing && attempts < ATTEMPTS => {}
                written => return written.map(drop).map_err(|setback| setback.error),
            }
        }
    }

    async fn delete_outside(&self, removal: &Removal) -> Result<()> {
        let (run, target, key) = (&self.run, &removal.target, &removal.slot.key);
        if run.options.sandbox {
            return Ok(());
        }
        let provider = run.provider(&target.provider)?;
        let Some(before) =
            provider.read(target, key).await?.filter(|found| found.owners.contains(run.owner.name()))
        else {
            return Ok(());
        };
        let mut after = before.clone();
        after.owners.retain(|owner| owner != run.owner.name());
        run.connections.fence.check().map_err(Error::from)?;
        provider
            .write(target, key, Some(&before), Some(&after).filter(|after| !after.owners.is_empty()))
            .await
    }
}
