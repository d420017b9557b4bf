//! Running delete hooks between the waves of a removal.

use futures::future::join_all;
use lodestate_model::HookPhase;

use super::{Applying, wait::Progress};
use crate::{
    Action, Outcome, Result, kinds,
    plan::{Removal, hooks::Due},
};

impl Applying {
    /// Runs the delete hooks whose turn it is, given the `next` wave and all the removals that are `left`.
    /// Returns the instance of one that failed.
    pub(super) async fn run_delete_hooks(
        &self,
        farewells: &mut Vec<Due>,
        next: &[Removal],
        left: &[Removal],
    ) -> Option<String> {
        let mut turns = Vec::new();
        for due in farewells.iter_mut() {
            let is_its = |removal: &Removal| {
                removal.instance() == due.life.instance && !kinds::is_container(&removal.slot.key)
            };
            let (begins, is_over) = (next.iter().any(is_its), !left.iter().any(is_its));
            turns.push(self.bid_farewell(due, begins, is_over));
        }
        let results = join_all(turns).await;
        let mut failed = None;
        for (due, result) in std::mem::take(farewells).into_iter().zip(results) {
            match result {
                Ok(false) => farewells.push(due),
                Ok(true) => self.finish_removal(&due.life.instance),
                Err(error) => {
                    self.finish(&due.life.instance, Outcome::failed(&error));
                    failed = Some(due.life.instance);
                }
            }
        }
        failed
    }

    /// Returns whether the release is gone.
    async fn bid_farewell(&self, due: &mut Due, begins: bool, is_over: bool) -> Result<bool> {
        let run = &self.run;
        let instance = run.project.instances.iter().find(|instance| instance.name == due.life.instance);
        let progress = Progress::new(run, &due.life.instance, instance.map(|instance| &instance.settings));
        let work = async {
            if let Some(phase) = due.before.take_if(|_| begins || is_over) {
                self.run_phase(due, phase, &progress).await?;
                due.life.leaving = true;
                due.store(run)?;
            }
            if is_over {
                self.run_phase(due, HookPhase::PostDelete, &progress).await?;
                for wanted in due.hooks.iter().rev() {
                    self.discard(due, wanted, &progress).await?;
                }
                run.values().lock().remove(&due.name);
            }
            Ok(is_over)
        };
        progress.within_deadline(work).await
    }
}

/// Whether a removal is of a delete hook's object, which goes only once the hooks have run.
pub(super) fn goes_last(farewells: &[Due], removal: &Removal) -> bool {
    removal.action != Some(Action::Keep)
        && !kinds::is_container(&removal.slot.key)
        && farewells.iter().flat_map(|due| &due.hooks).any(|wanted| wanted.slot == removal.slot)
}
