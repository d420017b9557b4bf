//! Running a chart's hooks, one at a time, as Helm does.

use std::{sync::Arc, time::Duration};

use futures::future::try_join_all;
use lodestate_model::{HookDeletion, HookPhase, Mode};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    Applying,
    wait::{self, Progress},
    write::Setback,
};
use crate::{
    Error, Result,
    evaluate::{Evaluated, Wanted},
    kinds,
    kube::{Cluster, Resource, Write},
    owner::MANAGER,
    plan::{
        hooks::{self, Due},
        keep::has_keep_policy,
        owned,
    },
    state::Entry,
};

/// How long a new namespace or definition may take to be usable.
const CATCH_UP: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(200);

impl Applying {
    /// Runs what comes before an instance's objects. Hand the result to [`Self::run_post_hooks`].
    pub(super) async fn run_pre_hooks(
        &self,
        index: usize,
        evaluated: &Evaluated,
        progress: &Progress,
    ) -> Result<Option<Due>> {
        self.claim_hook_objects(index, evaluated)?;
        let Some(mut due) = Due::of(&self.run, index, evaluated)? else { return Ok(None) };
        due.life.made.retain(|key| self.work.claims.owner(key).is_none());
        if let Some(phase) = due.before.filter(|phase| !due.hooks(*phase).is_empty()) {
            let mut ground = Vec::new();
            for wanted in
                evaluated.objects.iter().filter(|wanted| kinds::is_container(wanted.key()) && !wanted.pending)
            {
                ground.push(self.settle(wanted, progress));
            }
            try_join_all(ground).await?;
            self.run_phase(&mut due, phase, progress).await?;
        }
        let deletes = |phase: &HookPhase| matches!(phase, HookPhase::PreDelete | HookPhase::PostDelete);
        let hooks =
            due.hooks.iter().filter_map(|wanted| Some((wanted.object.hook.clone()?, wanted.body().clone())));
        due.life.farewell = hooks.filter(|(hook, _)| hook.phases.iter().any(deletes)).collect();
        (due.life.begun, due.life.leaving) = (Some(due.digest.clone()), false);
        due.store(&self.run)?;
        Ok(Some(due))
    }

    /// Runs what comes once an instance's objects are ready.
    pub(super) async fn run_post_hooks(&self, mut due: Due, progress: &Progress) -> Result<()> {
        let phase = due.after;
        self.run_phase(&mut due, phase, progress).await?;
        due.life.applied = due.life.begun.take();
        due.store(&self.run)
    }

    /// Keeps the entries of an instance's hook objects in step with its name and settings.
    fn claim_hook_objects(&self, index: usize, evaluated: &Evaluated) -> Result<()> {
        let (instance, slots) = (&self.run.project.instances[index], hooks::lasting(&self.run, evaluated)?);
        let mut inventory = self.run.state()?.inventory.lock();
        for slot in slots.iter().filter(|slot| !self.work.claims.slots.contains_key(*slot)) {
            if let Some(entry) = inventory.entries.get_mut(slot) {
                (entry.instances, entry.protect, entry.kept) =
                    (vec![instance.name.clone()], instance.settings.protect, None);
            }
        }
        Ok(())
    }

    pub(super) async fn run_phase(&self, due: &mut Due, phase: HookPhase, progress: &Progress) -> Result<()> {
        if due.hooks(phase).is_empty() {
            return Ok(());
        }
        progress.start();
        self.intend_hooks(due, phase).await?;
        let (due, hooks) = (&*due, due.hooks(phase));
        let (mut outcome, mut expired) = (Ok(()), Vec::new());
        for (wanted, hook) in hooks {
            let renews = hook.deletions.contains(&HookDeletion::BeforeHookCreation);
            outcome = self.run_hook(due, wanted, renews, phase, progress).await;
            let ending = if outcome.is_ok() { HookDeletion::HookSucceeded } else { HookDeletion::HookFailed };
            expired.extend(hook.deletions.contains(&ending).then_some(wanted));
            if outcome.is_err() {
                break;
            }
        }
        // Only now, since a later hook may have needed an earlier one's account or settings.
        for wanted in expired.into_iter().rev() {
            outcome = outcome.and(self.discard(due, wanted, progress).await);
        }
        outcome.map_err(|error| error.about(hooks::title(phase)))
    }

    /// Records a phase's objects before any of them is made.
    async fn intend_hooks(&self, due: &mut Due, phase: HookPhase) -> Result<()> {
        let (run, state, name) = (&self.run, self.run.state()?, due.life.instance.clone());
        let protect =
            run.project.instances.iter().any(|instance| instance.name == name && instance.settings.protect);
        let mut made = Vec::new();
        for (wanted, _) in due.hooks(phase) {
            let (mut inventory, target) = (state.inventory.lock(), &wanted.object.target);
            inventory.targets.insert(target.id.clone(), run.masker.text(&target.name));
            inventory.entries.entry(wanted.slot.clone()).or_insert_with(|| Entry {
                api_version: wanted.object.api_version().to_owned(),
                mode: Mode::Own,
                instances: vec![name.clone()],
                uid: None,
                seal: None,
                done: None,
                protect,
                kept: None,
            });
            made.extend((!hooks::runs(wanted.key())).then(|| wanted.key().clone()));
        }
        due.life.made.extend(made);
        due.store(run)?;
        state.save().await
    }

    async fn run_hook(
        &self,
        due: &Due,
        wanted: &Wanted,
        renews: bool,
        phase: HookPhase,
        progress: &Progress,
    ) -> Result<()> {
        let (run, key) = (&self.run, wanted.key());
        self.prepare_ground(wanted, progress).await?;
        let unserved =
            || Error::new(format!("{key}: the cluster has no such kind in {}", wanted.object.api_version()));
        let cluster = run.cluster(&wanted.object.target)?;
        let resource = cluster
            .discovery()
            .exact(wanted.object.api_version(), &key.kind)
            .cloned()
            .ok_or_else(unserved)?;
        if let Some(live) = cluster.fresh(&resource, key).await? {
            if let Some(refusal) = due.refusal(run, wanted, &live) {
                return Err(Error::new(refusal));
            }
            if self.work.claims.owner(key).is_some() && !kinds::is_terminating(&live) {
                // It is a lasting object too, and as that it is written in its own turn.
                return Ok(());
            }
            // Where Helm would stop at the Job that failed last time, it is run again.
            if kinds::is_terminating(&live)
                || ((renews || hooks::runs(key)) && self.is_disposable(due, wanted, &live))
            {
                self.delete_hook(&cluster, &resource, wanted, &live, progress).await?;
            }
        }
        let (api, body, began) =
            (run.api(&wanted.object.target).await?, owned::stamped(run, wanted), Instant::now());
        let live = loop {
            match api.apply(&resource, key, &body, MANAGER, Write::Real).await.map_err(Setback::from) {
                Err(setback) if setback.passing && began.elapsed() < CATCH_UP => {
                    tokio::time::sleep(PAUSE).await
                }
                written => break written.map_err(|setback| setback.error.about(key))?,
            }
        };
        run.saw(key, Some(&live));
        run.state()?
            .inventory
            .lock()
            .entries
            .entry(wanted.slot.clone())
            .and_modify(|entry| entry.uid = kinds::uid(&live));
        self.written.lock().insert(key.clone());
        self.wrote(Some(due.change(run, wanted, phase)));
        if (hooks::runs(key) && !run.options.sandbox) || kinds::is_definition(key) {
            wait::until_ready(self, progress, wanted).await?;
        }
        // From now on it is not missed, as when its time to live runs out.
        let done = Some(wanted.digest.clone());
        run.state()?
            .inventory
            .lock()
            .entries
            .entry(wanted.slot.clone())
            .and_modify(|entry| entry.done = done);
        Ok(())
    }

    /// No delete policy overrides the rules that protect data.
    fn is_disposable(&self, due: &Due, wanted: &Wanted, live: &Value) -> bool {
        let key = wanted.key();
        let spares_data = kinds::is_storage(key) && !self.run.options.delete_data.covers(&due.life.instance);
        let lasts = kinds::is_container(key)
            || spares_data
            || has_keep_policy(live)
            || self.work.claims.owner(key).is_some();
        hooks::runs(key) || !lasts
    }

    /// Deletes a hook's object if it is ours, and takes it out of state.
    pub(super) async fn discard(&self, due: &Due, wanted: &Wanted, progress: &Progress) -> Result<()> {
        let (run, key) = (&self.run, wanted.key());
        let cluster = run.cluster(&wanted.object.target)?;
        let uid = run.entry(&wanted.slot).and_then(|entry| entry.uid);
        let resource = cluster.discovery().nearest(key, wanted.object.api_version())?;
        if let Some(resource) = resource
            && let Some(live) =
                cluster.fresh(&resource, key).await?.filter(|live| run.owner.owns(live, uid.as_deref()))
        {
            if !self.is_disposable(due, wanted, &live) {
                return Ok(());
            }
            self.delete_hook(&cluster, &resource, wanted, &live, progress).await?;
        }
        if self.work.claims.owner(key).is_none() {
            run.state()?.inventory.lock().entries.remove(&wanted.slot);
        }
        Ok(())
    }

    async fn delete_hook(
        &self,
        cluster: &Arc<Cluster>,
        resource: &Resource,
        wanted: &Wanted,
        live: &Value,
        progress: &Progress,
    ) -> Result<()> {
        let (key, same) = (wanted.key(), json!({"uid": live["metadata"]["uid"]}));
        let deleted = cluster.api.delete(resource, key, same, "Background", Write::Real).await;
        if let Some(leaving) = deleted.map_err(|error| Error::from(error).about(key))? {
            wait::until_gone(cluster, resource, key, false, leaving, progress).await?;
        }
        self.run.saw(key, None);
        Ok(())
    }
}
