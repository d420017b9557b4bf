//! Bringing one object to what is wanted, within what the approved plan allows.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use lodestate_model::Mode;
use tokio::time::Instant;

use super::{
    Applying,
    wait::{self, Progress},
    write::{self, Setback},
};
use crate::{
    Action, Error, Result,
    evaluate::Wanted,
    kinds,
    plan::{How, Known, Outlook, Step},
};

/// How long a write is tried again while the server's caches catch up with earlier ones.
const CATCH_UP: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(200);

/// An object that is as wanted.
#[derive(Clone)]
pub(super) struct Done {
    pub(super) wrote: bool,
    pub(super) known: Known,
}

impl Applying {
    /// The plan's step for exactly this manifest.
    fn planned(&self, wanted: &Wanted) -> Option<&Arc<Step>> {
        self.work
            .steps
            .get(&wanted.slot)
            .filter(|step| step.wanted.digest == wanted.digest && wanted.object.mode != Mode::Read)
    }

    /// Whether settling `wanted` may take a write.
    pub(super) fn may_write(&self, wanted: &Wanted) -> bool {
        match (wanted.object.mode, self.work.steps.get(&wanted.slot)) {
            (Mode::Ensure, Some(step)) => {
                step.action.is_some() && !self.settled.lock().contains_key(&wanted.slot)
            }
            _ => self.planned(wanted).is_none_or(|step| step.action.is_some()),
        }
    }

    /// Makes the object as wanted, once, however many instances ask.
    pub(super) fn settle<'a>(
        &'a self,
        wanted: &'a Arc<Wanted>,
        progress: &'a Progress,
    ) -> BoxFuture<'a, Result<Done>> {
        Box::pin(async move {
            // Without the lease no state is saved, so there is no entry to keep up.
            if let Some(step) = self.planned(wanted).filter(|step| !self.locked && step.action.is_none()) {
                return Ok(Done { wrote: false, known: step.known.clone() });
            }
            match (wanted.object.mode, self.work.steps.get(&wanted.slot)) {
                (Mode::Read, _) => Box::pin(self.converge_object(wanted, progress)).await,
                (Mode::Ensure, Some(step)) => self.settle_planned(step, progress).await,
                _ => self.settle_exactly(wanted, progress).await,
            }
        })
    }

    /// Settles an object for those that only need it to exist, without undoing what its owner has done.
    async fn settle_planned(&self, step: &Step, progress: &Progress) -> Result<Done> {
        let known = self.settled.lock().get(&step.wanted.slot).map(|done| done.known.clone());
        match known {
            Some(known) => Ok(Done { wrote: false, known }),
            None => self.settle_exactly(&step.wanted, progress).await,
        }
    }

    fn settle_exactly<'a>(
        &'a self,
        wanted: &'a Arc<Wanted>,
        progress: &'a Progress,
    ) -> BoxFuture<'a, Result<Done>> {
        Box::pin(self.writes.get((wanted.slot.clone(), wanted.digest.clone()), async move {
            let done = self.converge_object(wanted, progress).await?;
            self.enter(wanted, &done.known)?;
            self.settled.lock().insert(wanted.slot.clone(), done.clone());
            Ok(done)
        }))
    }

    /// Brings the inventory's entry up to what is known.
    fn enter(&self, wanted: &Wanted, known: &Known) -> Result<()> {
        let (mut inventory, target) = (self.run.state()?.inventory.lock(), &wanted.object.target);
        if known.foreign {
            inventory.entries.remove(&wanted.slot);
            return Ok(());
        }
        inventory.targets.entry(target.id.clone()).or_insert_with(|| self.run.masker.text(&target.name));
        let entry = inventory.entries.entry(wanted.slot.clone());
        entry
            .and_modify(|old| *old = self.work.entry(wanted, known, Some(old)))
            .or_insert_with(|| self.work.entry(wanted, known, None));
        Ok(())
    }

    async fn converge_object(&self, wanted: &Arc<Wanted>, progress: &Progress) -> Result<Done> {
        let (key, mode) = (wanted.key(), wanted.object.mode);
        let disturbed = mode == Mode::Patch && self.written.lock().contains(key);
        let mut planned = self.planned(wanted).cloned();
        if let Some(step) = planned.as_ref().filter(|step| step.action.is_none() && !disturbed) {
            return Ok(Done { wrote: false, known: step.known.clone() });
        }
        // Thousands of objects are under way at once, so their larger steps are boxed.
        Box::pin(self.prepare_ground(wanted, progress)).await?;
        // A creation cannot harm an object that has appeared since the plan, so it needs no second look.
        planned = planned.filter(|step| matches!(step.how, How::Create { leaving: None }));
        let outlook = Outlook { run: &self.run, claims: &self.work.claims, applying: true, redefined: false };
        let (began, mut first) = (Instant::now(), None);
        loop {
            let turn = self.turns.get(key.clone(), async { Arc::default() }).await.lock_owned().await;
            let attempt = async {
                let step = match planned.take() {
                    Some(step) => step,
                    None => {
                        Arc::new(Box::pin(outlook.decide(wanted, mode != Mode::Read || self.locked)).await?)
                    }
                };
                self.check_approved(&step)?;
                if step.action.is_some() && !matches!(step.how, How::Missing) {
                    progress.start();
                    first.get_or_insert_with(|| step.clone());
                }
                write::perform(outlook, &step, progress).await
            };
            let (error, patience) = match attempt.await {
                Ok(Some(known)) => {
                    progress.done(&key.to_string());
                    self.wrote(first.as_ref().and_then(|step| step.change(&self.run, false)));
                    self.written.lock().extend(first.is_some().then(|| key.clone()));
                    return Ok(Done { wrote: first.is_some(), known });
                }
                Ok(None) => {
                    progress.waiting(&key.to_string(), format!("{key}: it does not exist yet"));
                    let coming = self.work.claims.owner(key).is_some();
                    (
                        Error::new(format!("{key} does not exist")),
                        if coming { Duration::MAX } else { progress.fail_after },
                    )
                }
                Err(Setback { error, passing }) => {
                    (error, if passing || self.work.redefines(key) { CATCH_UP } else { Duration::ZERO })
                }
            };
            drop(turn);
            if began.elapsed() >= patience {
                return Err(error);
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    /// Writes the namespace and the definition that the object needs, whichever instance they belong to.
    pub(super) async fn prepare_ground(&self, wanted: &Wanted, progress: &Progress) -> Result<()> {
        let (work, key) = (&self.work, wanted.key());
        let due = |claim: Option<&crate::plan::Claim>| {
            claim.and_then(|claim| work.steps.get(&claim.wanted.slot)).filter(|step| step.action.is_some())
        };
        if let Some(namespace) = due(work.claims.owner(&kinds::namespace_of(key))) {
            self.settle_planned(namespace, progress).await?;
        }
        if let Some(definition) = due(work.claims.definition(key))
            && !self.settle_planned(definition, progress).await?.known.ready
        {
            wait::until_ready(self, progress, &definition.wanted).await?;
        }
        if wanted.object.target.is_cluster() {
            self.run
                .cluster(&wanted.object.target)?
                .discover(wanted.object.api_version(), &key.kind, CATCH_UP)
                .await?;
        }
        Ok(())
    }

    fn check_approved(&self, step: &Step) -> Result<()> {
        let approved = self.work.steps.get(&step.wanted.slot).and_then(|step| step.action);
        match (&step.refusal, step.action) {
            (Some(refusal), _) => Err(Error::new(refusal)),
            (_, Some(action @ (Action::Replace | Action::Adopt))) if approved != Some(action) => {
                Err(Error::new(format!(
                    "{} now has to be {} ({}), which the approved plan did not show: run apply again to see the new plan",
                    step.wanted.key(),
                    if action == Action::Replace { "replaced" } else { "adopted" },
                    step.notes.join("; ")
                )))
            }
            _ => Ok(()),
        }
    }
}
