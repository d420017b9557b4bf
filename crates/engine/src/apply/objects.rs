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
    listeners, making_way,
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
    evaluate::{Declared, Wanted},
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

    /// Has the objects that stay let go of the unique things that `wanted` takes from them.
    async fn make_way(&self, wanted: &Wanted, progress: &Progress) -> Result<()> {
        let decisions = &self.recorder.plan.objects;
        let key = wanted.key();
        let allocated = kinds::of(key).allocated;
        let needed = allocated(wanted.body());
        for other in decisions.values().take_while(|_| !needed.is_empty()) {
            let holder = other.wanted.key();
            let is_sibling =
                holder != key && holder.target == key.target && holder.is(&key.group, &key.kind);
            let mut held = other
                .live()
                .filter(|_| is_sibling)
                .map(allocated)
                .unwrap_or_default();
            held.retain(|port| {
                needed.contains(port) && !allocated(other.wanted.body()).contains(port)
            });
            if !held.is_empty() {
                let _turn = self.turn(holder).await;
                self.moved_aside.lock().insert(holder.clone());
                making_way::leave_ports(&self.targets, other.wanted.target(), holder, &held)
                    .await?;
            }
        }
        let blocked = decisions
            .get(&wanted.entry_id)
            .and_then(|it| it.blocked.as_ref());
        for holder in blocked.iter().flat_map(|it| &it.by) {
            let Some(other) = decisions.get(&EntryId::owned(holder)) else {
                continue;
            };
            match other
                .live()
                .filter(|_| other.action == Some(Action::Replace))
            {
                Some(live) => {
                    let _turn = self.turn(holder).await;
                    making_way::delete(&self.writer(), &other.wanted, live, progress).await?;
                }
                None if blocked.is_some_and(|it| it.is_by_admission) => {
                    drop(self.ensure(other, progress).await?)
                }
                None => {}
            }
        }
        Ok(())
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
        let approved = self.recorder.plan.objects.get(&wanted.entry_id);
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
                let writing =
                    Box::pin(writer.perform(&decision, attempt <= EXACT_ATTEMPTS, progress));
                let (written, warnings) = with_warnings(writing).await;
                for warning in warnings
                    .iter()
                    .filter(|it| approved.is_none_or(|shown| !shown.warnings.contains(it)))
                {
                    self.recorder
                        .outcomes
                        .warn(&exposure::warning(key, wanted.body(), warning));
                }
                written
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
                Err(WriteError { error, retryable }) => {
                    let crd_changes = self
                        .recorder
                        .plan
                        .changes_crd(&self.recorder.context.desired, key);
                    let was_blocked = approved.is_some_and(|it| it.blocked.is_some());
                    let may_pass = retryable
                        || ((crd_changes || was_blocked) && error.code() != Code::PlanChanged);
                    (error, if may_pass { CATCH_UP } else { Duration::ZERO })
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

    /// Writes the Namespace, the CRD and the content that the object needs, whichever
    /// instance they belong to, and for a hook the network policies of its pods.
    pub(super) async fn write_prerequisites(
        &self,
        wanted: &Wanted,
        progress: &Progress,
    ) -> Result<()> {
        let Recorder { context, plan, .. } = &self.recorder;
        let key = wanted.key();
        let changing = |declared: Option<&Declared>| {
            plan.objects
                .get(&declared?.wanted.entry_id)
                .filter(|decision| decision.action.is_some())
        };
        if let Some(namespace) = changing(context.desired.owner(&kinds::namespace_of(key))) {
            self.ensure(namespace, progress).await?;
        }
        if let Some(crd) = changing(context.desired.crd(key))
            && !self.ensure(crd, progress).await?.facts.ready
        {
            self.waits.until_ready(&crd.wanted, progress).await?;
        }
        let ahead = &context.desired.written_ahead;
        if !ahead.is_empty() {
            for key in kinds::pods::content(key, wanted.body())
                .iter()
                .filter(|it| ahead.contains(it))
            {
                if let Some(content) =
                    changing(context.desired.owner(key)).filter(|it| !it.wanted.pending)
                {
                    self.ensure(content, progress).await?;
                }
            }
        }
        if wanted.object.hook.is_some() {
            let decisions = plan
                .objects
                .values()
                .filter(|it| it.action.is_some() && !it.wanted.pending);
            let is_its_policy = |it: &&Arc<Decision>| {
                it.wanted.object.role == Some(Role::Policy) && it.wanted.instance == wanted.instance
            };
            for policy in decisions.filter(is_its_policy) {
                self.ensure(policy, progress).await?;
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
}
