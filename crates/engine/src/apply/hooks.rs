//! Running a chart's hooks, one at a time, as Helm does.

use std::{sync::Arc, time::Duration};

use futures::future::try_join_all;
use kube::api::PropagationPolicy;
use lodestate_model::{HookDeletion, HookPhase};
use serde_json::Value;

use super::{
    objects::Objects,
    progress::Progress,
    write::CATCH_UP,
    write::{NO_OBJECT, WriteError},
};
use crate::{
    code::Code,
    error::{Error, Result},
    evaluate::{Evaluated, Wanted},
    kinds,
    kube::{Resource, Write, fields::MANAGER},
    object::{self, is_terminating},
    plan::{
        Operation,
        decide::unserved,
        hooks::{self, HookRun, PendingHooks},
    },
    retry::Backoff,
    state::StateChange,
};

/// What the entry of a hook that has run has for a digest. Nothing is compared with it.
const RAN: &str = "ran";

/// Runs the hooks of one instance.
pub(super) struct Hooks<'a> {
    pub(super) objects: &'a Objects,
    pub(super) progress: &'a Progress,
}

impl Hooks<'_> {
    /// Runs what comes before an instance's objects. Hand the result to [`Self::run_post`].
    pub(super) async fn run_pre(
        &self,
        index: usize,
        evaluated: &Evaluated,
    ) -> Result<Option<PendingHooks>> {
        let recorder = &self.objects.recorder;
        let desired = &recorder.context.desired;
        let name = &desired.instances[index].name;
        recorder.claim_hook_objects(index, evaluated);
        let Some(mut pending) = recorder
            .journal
            .read(|state| PendingHooks::of(&recorder.context, state, name, evaluated))
        else {
            return Ok(None);
        };
        recorder
            .approval()
            .covers(Operation::Record(&pending.record()))?;
        pending
            .state
            .made
            .retain(|key| desired.owner(key).is_none());
        if let Some(phase) = pending
            .before
            .filter(|phase| !pending.of_phase(*phase).is_empty())
        {
            let mut ground = Vec::new();
            for wanted in evaluated
                .objects
                .iter()
                .filter(|it| kinds::of(it.key()).is_container() && !it.pending)
            {
                ground.push(self.objects.sync(wanted, self.progress));
            }
            try_join_all(ground).await?;
            self.run_phase(&mut pending, phase).await?;
        }
        let is_delete =
            |phase: &HookPhase| matches!(phase, HookPhase::PreDelete | HookPhase::PostDelete);
        let all = pending
            .hooks
            .iter()
            .filter_map(|it| Some((it.object.hook.clone()?, it.body().clone())));
        pending.state.delete_hooks = all
            .filter(|(hook, _)| hook.phases.iter().any(is_delete))
            .collect();
        pending.state.begun = Some(pending.version.clone());
        pending.state.leaving = false;
        recorder.journal.record([pending.progress()]);
        Ok(Some(pending))
    }

    /// How long post hooks wait for objects that are not ready, since those may be waiting for
    /// them. None if there are no such hooks.
    pub(super) fn post_hook_delay(&self, pending: &PendingHooks) -> Option<Duration> {
        let seconds = if pending.after == HookPhase::PostInstall {
            15
        } else {
            40
        };
        let delay = Duration::from_secs(seconds).min(self.progress.timeout / 2);
        (!pending.of_phase(pending.after).is_empty()).then_some(delay)
    }

    /// Whether it may be the post hooks that the pods lack. An upgrade whose pods crash has
    /// likelier gone wrong, and its hooks could harm the old pods.
    pub(super) fn may_help(&self, pending: &PendingHooks) -> bool {
        let is_install = pending.after == HookPhase::PostInstall;
        !self
            .progress
            .has_diagnosis(|it| it.image || (it.crash && !is_install))
    }

    /// Runs what comes once an instance's objects are ready, unless that `has_run` already.
    pub(super) async fn run_post(&self, mut pending: PendingHooks, has_run: bool) -> Result<()> {
        let phase = pending.after;
        if !has_run {
            self.run_phase(&mut pending, phase).await?;
        }
        pending.state.applied = pending.state.begun.take();
        pending.state.newly_made.clear();
        self.objects.recorder.journal.record([pending.progress()]);
        Ok(())
    }

    pub(super) async fn run_phase(
        &self,
        pending: &mut PendingHooks,
        phase: HookPhase,
    ) -> Result<()> {
        if pending.of_phase(phase).is_empty() {
            return Ok(());
        }
        self.progress.start();
        self.intend(pending, phase).await?;
        let mut outcome = Ok(());
        let mut expired = Vec::new();
        for (wanted, hook) in pending.of_phase(phase) {
            outcome = self.run(wanted, phase).await;
            let ending = match &outcome {
                Ok(()) => HookDeletion::HookSucceeded,
                // It has not run, so whatever has its name stays.
                Err(error) if error.code() == Code::PlanChanged => break,
                Err(_) => HookDeletion::HookFailed,
            };
            expired.extend(hook.deletions.contains(&ending).then_some(wanted));
            if outcome.is_err() {
                break;
            }
        }
        // Only now, since a later hook may have needed an earlier one's account or settings.
        for wanted in expired.into_iter().rev() {
            outcome = outcome.and(self.discard(wanted, phase).await);
        }
        outcome.map_err(|error| error.about(hooks::title(phase)))
    }

    /// Records a phase's objects before any of them is made.
    async fn intend(&self, pending: &mut PendingHooks, phase: HookPhase) -> Result<()> {
        let recorder = &self.objects.recorder;
        let mut made = Vec::new();
        for (wanted, _) in pending.of_phase(phase) {
            recorder.introduce_hook(wanted);
            made.extend((!kinds::of(wanted.key()).runs_as_hook()).then(|| wanted.key().clone()));
        }
        made.retain(|key| pending.state.made.insert(key.clone()));
        pending.state.newly_made.extend(made);
        recorder.journal.record([pending.progress()]);
        recorder.journal.commit().await
    }

    pub(super) async fn run(&self, wanted: &Arc<Wanted>, phase: HookPhase) -> Result<()> {
        let Objects {
            recorder, targets, ..
        } = self.objects;
        let key = wanted.key();
        let kind = kinds::of(key);
        let capabilities = targets.access.of(wanted.target());
        if wanted.pending && !capabilities.disposable {
            return Err(Error::of(
                Code::UnknownValue,
                format!("{key} holds a value that is not known yet"),
            ));
        }
        self.objects
            .write_prerequisites(wanted, self.progress)
            .await?;
        let cluster = targets.clusters.get(wanted.target())?;
        let discovery = cluster.discovery();
        let resource = discovery.exact(wanted.object.api_version(), &key.kind);
        let resource = resource.ok_or_else(|| unserved(&discovery, wanted).about(key))?;
        let live = cluster.fresh(resource, key).await?;
        let run = self.decide(wanted, phase, live.as_ref()).await?;
        recorder.approval().covers(Operation::Hook(&run))?;
        if let Some(refusal) = &run.refusal {
            return Err(refusal.clone());
        }
        let mut staying = None;
        if let Some(live) = &live {
            if recorder.context.desired.owner(key).is_some() && !is_terminating(live) {
                // It is an ordinary object too, and as that it is written in its own turn.
                return Ok(());
            }
            // Where Helm would stop at the Job that failed last time, it is run again.
            let is_renewed =
                run.is_deleted(HookDeletion::BeforeHookCreation) || kind.runs_as_hook();
            if is_terminating(live) || (is_renewed && run.disposable) {
                self.delete(resource, wanted, live).await?;
            } else {
                staying = Some(live.clone());
            }
        }
        let live = self.write(resource, wanted, staying).await?;
        targets.clusters.saw(key, Some(&live));
        recorder
            .journal
            .edit_entry(&wanted.entry_id, |entry| entry.uid = object::uid(&live));
        self.objects.note_written(key);
        self.objects.written_as_hooks.lock().insert(key.clone());
        recorder.did(Operation::Hook(&run));
        if (kind.runs_as_hook() && capabilities.has_nodes) || kinds::is_crd(key) {
            self.objects
                .waits
                .until_ready(wanted, self.progress)
                .await?;
        }
        // From now on it is not missed, as when its time to live runs out.
        recorder.journal.edit_entry(&wanted.entry_id, |entry| {
            entry.done_digest = Some(RAN.to_owned())
        });
        Ok(())
    }

    async fn decide(
        &self,
        wanted: &Arc<Wanted>,
        phase: HookPhase,
        live: Option<&Value>,
    ) -> Result<HookRun> {
        let recorder = &self.objects.recorder;
        let uid = recorder
            .journal
            .entry(&wanted.entry_id)
            .and_then(|entry| entry.uid);
        HookRun::decide(&recorder.context, wanted, phase, live, uid.as_deref()).await
    }

    /// Creates a hook's object, or updates one that is not to be deleted. The write names
    /// the version that it expects, so one that arrives late changes nothing.
    async fn write(
        &self,
        resource: &Resource,
        wanted: &Wanted,
        mut staying: Option<Value>,
    ) -> Result<Value> {
        let key = wanted.key();
        let api = self.objects.targets.clusters.api(wanted.target()).await?;
        let owner = &self.objects.recorder.context.owner;
        let mut body = owner.marked(wanted.body());
        let mut backoff = Backoff::within(CATCH_UP);
        loop {
            let version = staying
                .as_ref()
                .map(|it| it["metadata"]["resourceVersion"].clone());
            body["metadata"]["resourceVersion"] = version.unwrap_or_else(|| NO_OBJECT.into());
            let written = api.apply(resource, key, &body, MANAGER, Write::Real).await;
            match written.map_err(WriteError::from) {
                Err(failed) if failed.retryable && backoff.wait().await => {}
                written => return written.map_err(|failed| failed.error.about(key)),
            }
            let uid = staying.as_ref().and_then(object::uid);
            let now = api.get(resource, key).await?;
            staying = now.filter(|now| owner.owns(now, uid.as_deref()));
        }
    }

    /// Deletes a hook's object if it is ours and may go, and takes it out of state.
    pub(super) async fn discard(&self, wanted: &Arc<Wanted>, phase: HookPhase) -> Result<()> {
        let Objects {
            recorder, targets, ..
        } = self.objects;
        let key = wanted.key();
        if recorder.context.desired.owner(key).is_some() {
            return Ok(());
        }
        let cluster = targets.clusters.get(wanted.target())?;
        let uid = recorder
            .journal
            .entry(&wanted.entry_id)
            .and_then(|entry| entry.uid);
        if let Some(resource) = cluster
            .discovery()
            .nearest(key, wanted.object.api_version())?
            && let Some(live) = cluster.fresh(&resource, key).await?
            && recorder.context.owner.owns(&live, uid.as_deref())
        {
            if !self.decide(wanted, phase, Some(&live)).await?.disposable {
                return Ok(());
            }
            self.delete(&resource, wanted, &live).await?;
        }
        recorder
            .journal
            .record([StateChange::Entry(wanted.entry_id.clone(), None)]);
        Ok(())
    }

    async fn delete(&self, resource: &Resource, wanted: &Wanted, live: &Value) -> Result<()> {
        let deleted = self
            .objects
            .writer()
            .delete(
                wanted,
                resource,
                live,
                PropagationPolicy::Background,
                false,
                self.progress,
            )
            .await;
        deleted.map_err(|failed| failed.error.about(wanted.key()))?;
        self.objects.targets.clusters.saw(wanted.key(), None);
        Ok(())
    }
}
