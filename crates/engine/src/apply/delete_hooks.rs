//! Running delete hooks between the waves of a removal.

use futures::future::join_all;
use lodestate_model::HookPhase;

use super::{hooks::Hooks, objects::Objects, progress::Waiting};
use crate::{
    error::Result,
    plan::{Operation, Removal, hooks::PendingHooks},
    report::Action,
    state::StateChange,
};

/// The releases that are being removed and still have hooks to run.
#[derive(Default)]
pub(super) struct DeleteHooks(pub(super) Vec<PendingHooks>);

impl DeleteHooks {
    /// Whether a removal is of a delete hook's object, which goes only once the hooks have run.
    pub(super) fn will_remove(&self, removal: &Removal) -> bool {
        let mut hooks = self.0.iter().flat_map(|pending| &pending.hooks);
        is_left_to_hooks(removal) && hooks.any(|wanted| wanted.entry_id == removal.entry_id)
    }

    /// Runs the hooks whose turn it is, given the `next` wave and all the removals that
    /// are `left`. Returns the instance of each release that is over, or has failed.
    pub(super) async fn run(
        &mut self,
        objects: &Objects,
        waiting: &Waiting,
        next: &[&Removal],
        left: &[&Removal],
    ) -> Vec<(String, Result<()>)> {
        let mut turns = Vec::new();
        for pending in &mut self.0 {
            let is_its = |removal: &&Removal| {
                removal.instance() == pending.state.instance && !removal.is_container()
            };
            let begins = next.iter().any(is_its);
            let is_over = !left.iter().any(is_its);
            turns.push(run_release(objects, waiting, pending, begins, is_over));
        }
        let results = join_all(turns).await;
        let mut ended = Vec::new();
        for (pending, result) in std::mem::take(&mut self.0).into_iter().zip(results) {
            match result {
                Ok(false) => self.0.push(pending),
                result => ended.push((pending.state.instance, result.map(drop))),
            }
        }
        ended
    }
}

/// Whether this removal of a delete hook's object is made with the hooks, and not in its wave.
fn is_left_to_hooks(removal: &Removal) -> bool {
    removal.action != Some(Action::Keep) && !removal.is_container()
}

/// Returns whether the release is gone.
async fn run_release(
    objects: &Objects,
    waiting: &Waiting,
    pending: &mut PendingHooks,
    begins: bool,
    is_over: bool,
) -> Result<bool> {
    let recorder = &objects.recorder;
    let progress = waiting.progress(&pending.state.instance, &recorder.context.desired.instances);
    let hooks = Hooks {
        objects,
        progress: &progress,
    };
    let work = async {
        if let Some(phase) = pending.before.take_if(|_| begins || is_over) {
            recorder.outcomes.begin(&pending.state.instance);
            hooks.run_phase(pending, phase).await?;
            pending.state.leaving = true;
            recorder.journal.record([pending.progress()]);
        }
        if is_over {
            hooks.run_phase(pending, HookPhase::PostDelete).await?;
            for wanted in pending.hooks.iter().rev() {
                hooks.discard(wanted, HookPhase::PostDelete).await?;
                let planned = recorder.plan.removals.get(&wanted.entry_id);
                if let Some(removal) = planned.filter(|it| is_left_to_hooks(it)) {
                    recorder.did(Operation::Remove(removal));
                }
            }
            recorder
                .journal
                .record([StateChange::Hooks(pending.release.clone(), None)]);
        }
        Ok(is_over)
    };
    objects.waits.within_deadline(&progress, work).await
}
