//! Bringing one object to what is wanted, within what the approved plan covers.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::future::BoxFuture;
use lodestate_model::{Key, Mode, Role};
use parking_lot::Mutex;
use tokio::{sync::OwnedMutexGuard, time::Instant};

use super::{
    listeners, making_way, prerequisites,
    progress::Progress,
    pull,
    readiness::Waits,
    recorder::Recorder,
    records,
    write::{CATCH_UP, WriteError, Writer},
};
use crate::{
    code::Code,
    error::{Error, Result},
    evaluate::Wanted,
    exposure, kinds,
    kube::with_warnings,
    memo::Memo,
    plan::{
        Decision, ObservedFacts, Operation, Recorded, Writes,
        decide::{Phase, decide},
    },
    report::Action,
    retry::Backoff,
    state::EntryId,
    targets::Targets,
};

/// So many attempts at an update require the very version that was decided about. After
/// that, a status that keeps changing must not hold it up for ever.
pub(super) const EXACT_ATTEMPTS: usize = 4;

/// An object that is as wanted.
#[derive(Clone)]
pub(super) struct Synced {
    pub(super) wrote: bool,
    pub(super) facts: ObservedFacts,
}

pub(super) struct Objects {
    pub(super) recorder: Recorder,
    pub(super) targets: Arc<Targets>,
    /// Each object is synced once for each manifest, whoever asks.
    syncs: Memo<(EntryId, String), Result<Synced>>,
    /// The last result for each object.
    latest: Mutex<HashMap<EntryId, Synced>>,
    written: Mutex<HashSet<Key>>,
    /// Those of them that were written as hooks. A chart may have one as an ordinary object too.
    pub(super) written_as_hooks: Mutex<HashSet<Key>>,
    /// Those that have been changed to make way for another.
    pub(super) moved_aside: Mutex<HashSet<Key>>,
    /// Patches of one object take turns, since each builds on what the last one left.
    turns: Memo<Key, Arc<tokio::sync::Mutex<()>>>,
    pub(super) waits: Waits,
    pub(super) listener_changes: listeners::Queue,
}

impl Objects {
    pub(super) fn new(recorder: Recorder, targets: Arc<Targets>) -> Self {
        Self {
            waits: Waits::new(targets.clone(), recorder.journal.clone()),
            recorder,
            targets,
            syncs: Memo::default(),
            latest: Mutex::default(),
            written: Mutex::default(),
            written_as_hooks: Mutex::default(),
            moved_aside: Mutex::default(),
            turns: Memo::default(),
            listener_changes: listeners::Queue::default(),
        }
    }

    pub(super) fn writer(&self) -> Writer<'_> {
        Writer {
            targets: &self.targets,
            owner: &self.recorder.context.owner,
            journal: &self.recorder.journal,
        }
    }

    pub(super) async fn turn(&self, key: &Key) -> OwnedMutexGuard<()> {
        self.turns
            .get(key.clone(), async { Arc::default() })
            .await
            .lock_owned()
            .await
    }

    pub(super) fn note_written(&self, key: &Key) {
        self.written.lock().insert(key.clone());
    }

    /// Whether the run has written an object that `pick` picks.
    pub(super) fn has_written(&self, pick: impl Fn(&Key) -> bool) -> bool {
        self.written.lock().iter().any(pick)
    }

    /// The plan's decision about exactly this manifest.
    fn planned(&self, wanted: &Wanted) -> Option<&Arc<Decision>> {
        let decision = self.recorder.plan.objects.get(&wanted.entry_id);
        decision.filter(|it| it.wanted.digest == wanted.digest && wanted.object.mode != Mode::Read)
    }

    /// Whether syncing `wanted` may take a write that the plan covers.
    pub(super) fn may_write(&self, wanted: &Wanted) -> bool {
        let plan = &self.recorder.plan;
        match (wanted.object.mode, plan.objects.get(&wanted.entry_id)) {
            (Mode::Ensure, Some(it)) => {
                it.action.is_some() && !self.latest.lock().contains_key(&wanted.entry_id)
            }
            (_, Some(decision)) => decision.action.is_some(),
            (_, None) => plan.provisional.contains(&wanted.instance),
        }
    }

    /// Makes the object as wanted, once, however many instances ask.
    pub(super) fn sync<'a>(
        &'a self,
        wanted: &'a Arc<Wanted>,
        progress: &'a Progress,
    ) -> BoxFuture<'a, Result<Synced>> {
        Box::pin(async move {
            // With nothing being recorded, there is no entry to keep up.
            if let Some(decision) = self.planned(wanted).filter(|_| !self.recorder.is_writing) {
                return Ok(Synced {
                    wrote: false,
                    facts: decision.facts.clone(),
                });
            }
            match (
                wanted.object.mode,
                self.recorder.plan.objects.get(&wanted.entry_id),
            ) {
                // An object of `waitFor` may be missing here: its wait looks until it exists.
                (Mode::Read, _) if wanted.is_awaited() => {
                    let Decision { facts, .. } = Box::pin(self.decide_again(wanted)).await?;
                    Ok(Synced {
                        wrote: false,
                        facts,
                    })
                }
                (Mode::Read, _) => Box::pin(self.converge(wanted, progress)).await,
                (Mode::Ensure, Some(decision)) => self.ensure(decision, progress).await,
                _ => self.sync_exactly(wanted, progress).await,
            }
        })
    }

    /// Syncs an object for those that only need it to exist, without undoing what its
    /// owner has done.
    pub(super) async fn ensure(&self, decision: &Decision, progress: &Progress) -> Result<Synced> {
        let facts = self
            .latest
            .lock()
            .get(&decision.wanted.entry_id)
            .map(|synced| synced.facts.clone());
        match facts {
            Some(facts) => Ok(Synced {
                wrote: false,
                facts,
            }),
            None => self.sync_exactly(&decision.wanted, progress).await,
        }
    }

    fn sync_exactly<'a>(
        &'a self,
        wanted: &'a Arc<Wanted>,
        progress: &'a Progress,
    ) -> BoxFuture<'a, Result<Synced>> {
        Box::pin(self.syncs.get(
            (wanted.entry_id.clone(), wanted.digest.clone()),
            async move {
                let mut synced = self.converge(wanted, progress).await?;
                self.recorder.enter(wanted, &synced.facts);
                let wrote = synced.wrote;
                let mut latest = self.latest.lock();
                synced.wrote |= latest
                    .get(&wanted.entry_id)
                    .is_some_and(|earlier| earlier.wrote);
                latest.insert(wanted.entry_id.clone(), synced.clone());
                Ok(Synced { wrote, ..synced })
            },
        ))
    }

    /// Whether the run has already changed what the plan saw of `wanted`. For a patch,
    /// any write to its object has.
    fn is_rewrite(&self, wanted: &Wanted) -> bool {
        if wanted.object.mode == Mode::Patch && !wanted.entry_id.is_for_listeners() {
            return self.written.lock().contains(wanted.key());
        }
        let is_synced = self
            .latest
            .lock()
            .get(&wanted.entry_id)
            .is_some_and(|synced| synced.wrote);
        is_synced
            || [&self.written_as_hooks, &self.moved_aside]
                .iter()
                .any(|it| it.lock().contains(wanted.key()))
    }

    async fn converge(&self, wanted: &Arc<Wanted>, progress: &Progress) -> Result<Synced> {
        let key = wanted.key();
        let mut planned = self.planned(wanted).cloned();
        if let Some(decision) = planned
            .as_ref()
            .filter(|it| it.action.is_none() && !self.is_rewrite(wanted))
        {
            return Ok(Synced {
                wrote: false,
                facts: decision.facts.clone(),
            });
        }
        // Thousands of objects are under way at once, so their larger steps are boxed.
        Box::pin(self.write_prerequisites(wanted, progress)).await?;
        if wanted.entry_id.is_for_listeners() {
            return Box::pin(self.attach(wanted, planned, progress)).await;
        }
        if let Some(decision) = self.recorder.plan.objects.get(&wanted.entry_id)
            && let Some(live) = decision.live().filter(|_| decision.stops_first)
            && wanted.object.role == Some(Role::Rollout)
            && !progress.no_wait
        {
            Box::pin(pull::ahead(&self.targets, wanted, live, progress)).await?;
        }
        Box::pin(self.make_way(wanted, progress)).await?;
        // A creation cannot harm an object that has appeared since the plan, so it needs
        // no second look.
        planned = planned.filter(|decision| decision.is_plain_creation());
        let began = Instant::now();
        let mut backoff = None;
        let mut first_write = None;
        let mut attempt = 0;
        loop {
            attempt += 1;
            let turn = self.turn(&kinds::exclusive(key)).await;
            let attempted = async {
                let decision = match planned.take() {
                    Some(decision) => decision,
                    None => Arc::new(Box::pin(self.decide_again(wanted)).await?),
                };
                if decision.action.is_some() && !matches!(decision.writes, Writes::Missing) {
                    progress.start();
                    first_write.get_or_insert_with(|| decision.clone());
                }
                Box::pin(self.perform(&decision, attempt <= EXACT_ATTEMPTS, progress)).await
            };
            let (error, limit) = match attempted.await {
                Ok(Some(facts)) => {
                    progress.done(Some(key));
                    if let Some(decision) = &first_write {
                        self.recorder.did(Operation::Write(decision));
                        self.note_written(key);
                    }
                    return Ok(Synced {
                        wrote: first_write.is_some(),
                        facts,
                    });
                }
                Ok(None) => {
                    progress.waiting(Some(key), format!("{key}: it does not exist yet"));
                    let is_coming = self.recorder.context.desired.owner(key).is_some();
                    let limit = if is_coming {
                        Duration::MAX
                    } else {
                        progress.fail_after
                    };
                    (
                        Error::of(Code::NotFound, format!("{key} does not exist")),
                        limit,
                    )
                }
                Err(failure) => {
                    let limit = self.retry_limit(wanted, &failure);
                    (failure.error, limit)
                }
            };
            drop(turn);
            if began.elapsed() >= limit {
                return Err(error);
            }
            backoff
                .get_or_insert_with(|| Box::new(Backoff::within(Duration::MAX)))
                .wait()
                .await;
        }
    }

    /// Writes the [prerequisites] of `wanted`, and waits until the server can take it.
    pub(super) async fn write_prerequisites(
        &self,
        wanted: &Wanted,
        progress: &Progress,
    ) -> Result<()> {
        let Recorder { context, plan, .. } = &self.recorder;
        let key = wanted.key();
        for first in prerequisites::of(&context.desired, plan, wanted) {
            let is_ready = self.ensure(first, progress).await?.facts.ready;
            if !is_ready && kinds::is_crd(first.wanted.key()) {
                self.waits.until_ready(&first.wanted, progress).await?;
            }
        }
        // What runs once may not get a second try at a Service that is about to answer.
        if kinds::of(key).runs_as_hook() {
            self.waits.until_traffic_has_switched().await;
        }
        if wanted.target().is_cluster() {
            let cluster = self.targets.clusters.get(wanted.target())?;
            cluster
                .discover(wanted.object.api_version(), &key.kind, CATCH_UP)
                .await?;
        }
        Ok(())
    }

    /// Has the objects that stay let go of the unique things that `wanted` takes from them.
    async fn make_way(&self, wanted: &Wanted, progress: &Progress) -> Result<()> {
        let plan = &self.recorder.plan;
        for (holder, ports) in making_way::port_holders(plan, wanted) {
            let _turn = self.turn(holder.key()).await;
            self.moved_aside.lock().insert(holder.key().clone());
            making_way::leave_ports(&self.targets, holder.target(), holder.key(), &ports).await?;
        }
        let Some(blocked) = plan
            .objects
            .get(&wanted.entry_id)
            .and_then(|it| it.blocked.as_ref())
        else {
            return Ok(());
        };
        for other in blocked
            .by
            .iter()
            .filter_map(|it| plan.objects.get(&EntryId::owned(it)))
        {
            if let Some(live) = other
                .live()
                .filter(|_| other.action == Some(Action::Replace))
            {
                let _turn = self.turn(other.wanted.key()).await;
                making_way::delete(&self.writer(), &other.wanted, live, progress).await?;
            } else if blocked.is_by_admission {
                self.ensure(other, progress).await?;
            }
        }
        Ok(())
    }

    /// Makes the writes of `decision`, and passes on the server's warnings that the plan has not
    /// shown. None if the object that it needs does not exist.
    async fn perform(
        &self,
        decision: &Decision,
        exact: bool,
        progress: &Progress,
    ) -> Result<Option<ObservedFacts>, WriteError> {
        let wanted = &decision.wanted;
        if let Writes::Provider {
            before: None,
            after,
        } = &decision.writes
        {
            Box::pin(records::create(
                &self.recorder,
                &self.targets,
                wanted,
                after,
            ))
            .await?;
            return Ok(Some(decision.facts.clone()));
        }
        let writer = self.writer();
        let writing = Box::pin(writer.perform(decision, exact, progress));
        let (written, mut warnings) = with_warnings(writing).await;
        if let Some(approved) = self.recorder.plan.objects.get(&wanted.entry_id) {
            warnings.retain(|it| !approved.warnings.contains(it));
        }
        for warning in &warnings {
            let warning = exposure::warning(wanted.key(), wanted.body(), warning);
            self.recorder.outcomes.warn(&warning);
        }
        written
    }

    /// For how long a write that has failed is tried again. Any error may pass if the run is
    /// changing the object's CRD, or is removing what the plan found in its way.
    fn retry_limit(&self, wanted: &Wanted, failure: &WriteError) -> Duration {
        let Recorder { context, plan, .. } = &self.recorder;
        let approved = plan.objects.get(&wanted.entry_id);
        let is_changing = plan.changes_crd(&context.desired, wanted.key())
            || approved.is_some_and(|it| it.blocked.is_some());
        match failure.retryable || (is_changing && failure.error.code() != Code::PlanChanged) {
            true => CATCH_UP,
            false => Duration::ZERO,
        }
    }

    /// Gives an instance its listeners. They are approved by their manifest, since the
    /// Gateway changes with every other instance's.
    async fn attach(
        &self,
        wanted: &Arc<Wanted>,
        planned: Option<Arc<Decision>>,
        progress: &Progress,
    ) -> Result<Synced> {
        let decision = match planned {
            Some(decision) => decision,
            None => Arc::new(self.decide_again(wanted).await?),
        };
        progress.start();
        let change = listeners::Change {
            recorder: &self.recorder,
            targets: &self.targets,
            target: wanted.target(),
            entry_id: &wanted.entry_id,
            api_version: wanted.object.api_version(),
            patch: wanted.body(),
            progress,
        };
        let key = wanted.key();
        let missing = || Error::of(Code::NotFound, format!("{key} does not exist"));
        let live = change
            .write(&self.listener_changes)
            .await?
            .ok_or_else(missing)?;
        progress.done(Some(key));
        if decision.action.is_some() {
            self.recorder.did(Operation::Write(&decision));
            self.note_written(key);
        }
        Ok(Synced {
            wrote: decision.action.is_some(),
            facts: ObservedFacts::of(wanted, &live),
        })
    }

    /// Decides about the object as it is now, and fails if the plan does not cover that.
    async fn decide_again(&self, wanted: &Arc<Wanted>) -> Result<Decision> {
        let Recorder {
            context, journal, ..
        } = &self.recorder;
        let recorded = journal.read(|state| Recorded::of(state, &wanted.entry_id));
        let decision = decide(context, wanted, &recorded, Phase::Apply).await?;
        let approval = self.recorder.approval();
        if decision.action.is_some() && self.is_rewrite(wanted) {
            approval.covers_rewrite(&decision)?;
        } else if !matches!(decision.writes, Writes::Missing) {
            approval.covers(Operation::Write(&decision))?;
        }
        decision.refusal.clone().map_or(Ok(decision), Err)
    }
}
