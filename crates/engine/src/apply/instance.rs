//! Applying one instance: write what is known, learn what the server assigned, write the
//! rest, wait.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::future::{BoxFuture, FutureExt, join_all};
use lodestate_model::{Key, json::text, unknown};
use tokio::{
    task::{AbortHandle, JoinSet},
    time::{Instant, sleep_until},
};
use tracing::Instrument;

use super::{
    deferral::{self, WaitMode},
    hooks::Hooks,
    migrations,
    objects::Objects,
    progress::Progress,
    takeover,
};
use crate::{
    code::Code,
    error::{Error, Result},
    evaluate::{Evaluated, Pass, Wanted},
    kinds::{self, Lifetime},
    plan::{
        Plan,
        hooks::{PendingHooks, title},
        migrations::due,
    },
    report::Outcome,
    state::EntryId,
};

/// How often an instance looks for a value that no readiness rule announces.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// One instance being applied.
pub(super) struct InstanceRun {
    objects: Arc<Objects>,
    /// The evaluation with real values.
    pass: Arc<Pass>,
    index: usize,
    progress: Arc<Progress>,
    /// The objects that have been dealt with, each with the digest of its manifest.
    handled: HashSet<(EntryId, String)>,
    /// Each may leave a hold.
    waits: JoinSet<Result<Option<Hold>>>,
    holds: JoinSet<Result<()>>,
    /// Those waits that can be begun again. A Job may be gone by then.
    awaited: Vec<(Arc<Wanted>, AbortHandle)>,
    /// Its release's post hooks.
    post: Option<PostHooks>,
    /// The waits that run on after it has let its dependents go.
    deferred: JoinSet<Result<()>>,
    /// Whether one of its Services selects other pods than before.
    is_rerouted: bool,
    /// Whether anything was written or waited for.
    active: bool,
    /// Whether something that may not be ready was not waited for.
    unwaited: bool,
}

/// The time for which a workload that has rolled out must stay ready.
type Hold = BoxFuture<'static, Result<()>>;

struct PostHooks {
    pending: PendingHooks,
    /// When they are run though the objects are not ready, unless that has been tried.
    due: Option<Instant>,
    /// How that went.
    early: Option<Result<()>>,
}

/// An instance whose dependents may go ahead.
pub(super) struct Converged {
    /// How it ends, unless one of the waits below fails.
    pub(super) outcome: Outcome,
    /// Its workloads that have yet to stay ready.
    pub(super) holds: JoinSet<Result<()>>,
    /// The waits that need its dependents.
    pub(super) deferred: JoinSet<Result<()>>,
}

impl InstanceRun {
    pub(super) fn new(
        objects: Arc<Objects>,
        pass: Arc<Pass>,
        index: usize,
        progress: Progress,
    ) -> Self {
        Self {
            objects,
            pass,
            index,
            unwaited: false,
            progress: Arc::new(progress),
            handled: HashSet::new(),
            waits: JoinSet::new(),
            holds: JoinSet::new(),
            awaited: Vec::new(),
            post: None,
            deferred: JoinSet::new(),
            is_rerouted: false,
            active: false,
        }
    }

    /// Applies the instance. If other objects need its unknown values, it `awaits_values`.
    pub(super) async fn run(mut self, awaits_values: bool) -> Result<Converged> {
        let progress = self.progress.clone();
        let objects = self.objects.clone();
        let evaluated = objects
            .waits
            .within_deadline(&progress, Box::pin(self.converge(awaits_values)))
            .await?;
        self.objects.recorder.complete(self.index, &evaluated)?;
        self.pass.publish(self.index, evaluated);
        Ok(Converged {
            outcome: match (self.active, self.unwaited) {
                (false, _) => Outcome::Unchanged,
                (true, true) => Outcome::Applied,
                (true, false) => Outcome::Ready,
            },
            holds: self.holds,
            deferred: self.deferred,
        })
    }

    async fn converge(&mut self, awaits_values: bool) -> Result<Arc<Evaluated>> {
        let objects = self.objects.clone();
        let progress = self.progress.clone();
        let hooks = Hooks {
            objects: &objects,
            progress: &progress,
        };
        let evaluated = self.first_evaluation().await?;
        let instance = &objects.recorder.context.desired.instances[self.index];
        Box::pin(takeover::carry_out(&objects, &instance.name)).await?;
        let pending = Box::pin(hooks.run_pre(self.index, &evaluated)).await?;
        self.post = pending.map(|pending| PostHooks {
            due: hooks
                .post_hook_delay(&pending)
                .map(|it| Instant::now() + it),
            pending,
            early: None,
        });
        for job in due(&objects.recorder.context, &evaluated) {
            self.write(&evaluated, |wanted| migrations::comes_before(job, wanted))
                .await?;
            self.active = true;
            Box::pin(migrations::run(&hooks, job)).await?;
        }
        let converged = self.converge_objects(evaluated, awaits_values).await;
        let Some(PostHooks {
            pending,
            due,
            early,
        }) = self.post.take()
        else {
            return converged;
        };
        self.active = true;
        let evaluated = converged.map_err(|error| match &early {
            Some(Err(cause)) => error.add_line(cause),
            None if due.is_some() && error.code() == Code::NotReady => error.add_line(format!(
                "Its {} has not run. If the pods need that to start, set `wait: false`",
                title(pending.after)
            )),
            _ => error,
        })?;
        // A hook that has failed before the objects were ready may have needed them.
        Box::pin(hooks.run_post(pending, matches!(early, Some(Ok(()))))).await?;
        Ok(evaluated)
    }

    /// Runs the post hooks for objects that are not getting ready, as Helm does at once. The
    /// waits start afresh after that.
    async fn run_post_early(&mut self) -> Result<()> {
        let hooks = Hooks {
            objects: &self.objects,
            progress: &self.progress,
        };
        let Some(post) = &mut self.post else {
            return Ok(());
        };
        if !hooks.may_help(&post.pending) {
            post.due = Some(Instant::now() + LOOK_EVERY);
            return Ok(());
        }
        self.awaited.retain(|(_, wait)| !wait.is_finished());
        self.awaited.iter().for_each(|(_, wait)| wait.abort());
        let phase = post.pending.after;
        self.progress.notice(&format!(
            "running its {}, which the pods may be waiting for",
            title(phase)
        ));
        post.due = None;
        match hooks.run_phase(&mut post.pending, phase).await {
            Err(error) if matches!(error.code(), Code::PlanChanged | Code::LockLost) => {
                return Err(error);
            }
            ended => post.early = Some(ended),
        }
        for (wanted, _) in std::mem::take(&mut self.awaited) {
            self.start_waiting(wanted).await?;
        }
        Ok(())
    }

    async fn converge_objects(
        &mut self,
        mut evaluated: Arc<Evaluated>,
        awaits_values: bool,
    ) -> Result<Arc<Evaluated>> {
        let access = self.objects.targets.access;
        let takes_placeholders = move |wanted: &Wanted| access.of(wanted.target()).disposable;
        loop {
            let mut wrote = self.write(&evaluated, |wanted| !wanted.pending).await?;
            if !wrote && self.waits.is_empty() {
                // In a cluster that is thrown away, what has not come by now never will.
                wrote = self
                    .write(&evaluated, |wanted| {
                        wanted.pending && takes_placeholders(wanted)
                    })
                    .await?;
            }
            if wrote && !evaluated.observed.is_empty() {
                evaluated = self.evaluate().await?;
                continue;
            }
            let values_may_come = evaluated
                .observed
                .iter()
                .any(|(target, _)| access.of(target).has_nodes);
            let lacks_values = evaluated.unknowns.own
                && awaits_values
                && values_may_come
                && self.deferred.is_empty();
            if !lacks_values {
                self.progress.done(None);
            }
            if self.waits.is_empty() && !lacks_values {
                if wrote {
                    continue;
                }
                break;
            }
            if self.waits.is_empty() {
                let observed = evaluated
                    .observed
                    .iter()
                    .map(|(target, it)| Key::of(&target.id, it).to_string());
                let observed = Vec::from_iter(observed).join(" or ");
                self.progress.waiting(
                    None,
                    format!("an address or other value of {observed} is not assigned yet"),
                );
            }
            let due = self
                .post
                .as_ref()
                .and_then(|it| it.due)
                .filter(|_| !self.waits.is_empty());
            tokio::select! {
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => Box::pin(self.run_post_early()).await?,
                Some(ended) = self.waits.join_next() => match ended {
                    Err(error) if error.is_cancelled() => {}
                    ended => self.holds.extend(ended.map_err(Error::new)??),
                },
                Some(ended) = self.holds.join_next() => ended.map_err(Error::new)??,
                () = tokio::time::sleep(LOOK_EVERY), if lacks_values => {}
            }
            if !evaluated.observed.is_empty() && (lacks_values || self.waits.is_empty()) {
                self.refresh(&evaluated, lacks_values).await?;
                evaluated = self.evaluate().await?;
            }
        }
        match evaluated
            .objects
            .iter()
            .find(|wanted| wanted.pending && !takes_placeholders(wanted))
        {
            Some(wanted) => Err(Error::of(
                Code::UnknownValue,
                format!(
                    "{} still holds a value that is {}: it comes from an object that will not be ready until \
                     this instance is",
                    wanted.key(),
                    unknown::SHOWN.trim_matches(['(', ')'])
                ),
            )),
            None => Ok(evaluated),
        }
    }

    /// The plan's evaluation, unless something that it was made from has turned out otherwise.
    async fn first_evaluation(&self) -> Result<Arc<Evaluated>> {
        let desired = &self.objects.recorder.context.desired;
        let instance = &desired.instances[self.index];
        let Some(planned) = desired.result(self.index) else {
            return self.evaluate().await;
        };
        let is_as_planned = |dependency: &usize| {
            self.pass
                .result(*dependency)
                .zip(desired.result(*dependency))
                .is_some_and(|(real, planned)| {
                    Arc::ptr_eq(real, planned)
                        || (real.unknowns.in_outputs == planned.unknowns.in_outputs
                            && real.unknowns.opaque == planned.unknowns.opaque
                            && real.outputs == planned.outputs)
                })
        };
        let mut is_outdated = !instance.dependencies.iter().all(is_as_planned)
            || (!instance.groups.is_empty() && planned.unknowns.provisional)
            || self.pass.evaluator.outdates(planned);
        // What this run has set going may have changed the objects of others that the
        // instance looks at.
        if self.objects.has_written(|_| true) {
            is_outdated |= self.refresh(planned, false).await?;
            if planned.looks_up {
                self.pass.evaluator.charts.look_again(&instance.name);
                is_outdated = true;
            }
        }
        if is_outdated {
            return self.evaluate().await;
        }
        self.objects
            .recorder
            .store_values(&instance.name, planned, &self.pass.evaluator.drafts)?;
        Ok(planned.clone())
    }

    async fn evaluate(&self) -> Result<Arc<Evaluated>> {
        let evaluator = &self.pass.evaluator;
        let evaluated = Box::pin(self.pass.evaluate(self.index)).await?;
        let evaluated = evaluated.ok_or_else(|| Error::new("it could not be evaluated"))?;
        self.objects.recorder.store_values(
            &evaluator.instances[self.index].name,
            &evaluated,
            &evaluator.drafts,
        )?;
        Ok(evaluated)
    }

    /// Reads the observed objects anew: those of others, and the instance's `own` on
    /// request. Returns whether there were any.
    async fn refresh(&self, evaluated: &Evaluated, own: bool) -> Result<bool> {
        let mut any = false;
        for (target, object) in &evaluated.observed {
            let key = Key::of(&target.id, object);
            if !own
                && evaluated
                    .objects
                    .iter()
                    .any(|wanted| wanted.entry_id == EntryId::owned(&key))
            {
                continue;
            }
            any = true;
            let cluster = self.objects.targets.clusters.get(target)?;
            if let Some(resource) = cluster
                .discovery()
                .nearest(&key, text(&object["apiVersion"]))?
            {
                cluster
                    .refreshed(
                        &resource,
                        &resource.key(&key.target, &key.namespace, &key.name),
                    )
                    .await?;
            }
        }
        Ok(any)
    }

    /// Deals with the objects that `pick` picks and that are new or different since the
    /// last call, a rank at a time, and starts waiting for them. Returns whether any was
    /// written.
    async fn write(
        &mut self,
        evaluated: &Evaluated,
        pick: impl Fn(&Wanted) -> bool,
    ) -> Result<bool> {
        let objects = self.objects.clone();
        let mut due = Vec::new();
        for wanted in evaluated.objects.iter().filter(|wanted| pick(wanted)) {
            due.extend(
                self.handled
                    .insert((wanted.entry_id.clone(), wanted.digest.clone()))
                    .then_some(wanted),
            );
        }
        objects
            .recorder
            .intend(&Vec::from_iter(
                due.iter().copied().filter(|it| objects.may_write(it)),
            ))
            .await?;
        for wanted in evaluated.reads.iter().filter(|wanted| !wanted.pending) {
            due.extend(
                self.handled
                    .insert((wanted.entry_id.clone(), String::new()))
                    .then_some(wanted),
            );
        }
        let mut wrote = false;
        let mut unready = Vec::new();
        let ranks: Vec<_> = due
            .chunk_by(|one, other| {
                kinds::rank(one.key(), one.body()) == kinds::rank(other.key(), other.body())
            })
            .collect();
        for rank in ranks {
            let mut syncs = Vec::new();
            for wanted in rank {
                syncs.push(objects.sync(wanted, &self.progress));
            }
            for (wanted, synced) in rank.iter().zip(join_all(syncs).await) {
                let synced = synced?;
                wrote |= synced.wrote;
                self.is_rerouted |= synced.wrote && reroutes(&objects.recorder.plan, wanted);
                self.unwaited |=
                    synced.wrote && objects.targets.access.of(wanted.target()).disposable;
                unready.extend((!synced.facts.ready).then(|| Arc::clone(wanted)));
            }
        }
        self.active |= wrote;
        self.unwaited |= self.progress.is_run_unwaited;
        for wanted in unready {
            self.start_waiting(wanted).await?;
        }
        Ok(wrote)
    }

    async fn start_waiting(&mut self, wanted: Arc<Wanted>) -> Result<()> {
        let objects = self.objects.clone();
        let progress = self.progress.clone();
        let desired = &objects.recorder.context.desired;
        let mode =
            deferral::wait_mode(desired, &objects.targets, &wanted, progress.no_wait).await?;
        let awaited =
            Some(wanted.clone()).filter(|it| kinds::of(it.key()).lifetime != Lifetime::Job);
        let is_rerouted = self.is_rerouted;
        // Post hooks have to wait that long anyway, and the pods may need them to stay up.
        let holds_at_once = self.post.is_some() || matches!(mode, WaitMode::AfterDependents);
        let wait = async move {
            let rolled_out = objects
                .waits
                .until_rolled_out(&wanted, is_rerouted, &progress);
            let Some(rest) = progress.within_deadline(rolled_out).await? else {
                return Ok(None);
            };
            let hold = async move {
                progress
                    .within_deadline(rest.until_held(&wanted, &progress))
                    .await
            };
            match hold.in_current_span().boxed() {
                hold if holds_at_once => hold.await.map(|()| None),
                hold => Ok(Some(hold)),
            }
        };
        match mode {
            WaitMode::Never => self.unwaited = true,
            WaitMode::WithItsPods => {}
            WaitMode::Now => {
                self.active = true;
                let wait = self.waits.spawn(wait.in_current_span());
                self.awaited.extend(awaited.map(|it| (it, wait)));
            }
            WaitMode::AfterDependents => {
                self.deferred
                    .spawn(wait.map(|it| it.map(drop)).in_current_span());
            }
        }
        Ok(())
    }
}

/// Whether `wanted` is a Service that is new, or gets another selector.
fn reroutes(plan: &Plan, wanted: &Wanted) -> bool {
    let live = || plan.objects.get(&wanted.entry_id)?.live();
    wanted.key().is("", "Service")
        && live().is_none_or(|it| it["spec"]["selector"] != wanted.body()["spec"]["selector"])
}
