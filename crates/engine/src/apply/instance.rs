//! Applying one instance: write what is known, learn what the server assigned, write the rest, wait.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::future::join_all;
use lodestate_model::{Key, later};
use tokio::task::JoinSet;

use super::{
    Applying,
    deferral::{self, Patience},
    wait::{self, Progress},
};
use crate::{
    Error, Outcome, Result,
    evaluate::{Evaluated, Wanted},
    kinds,
    state::Slot,
};

/// How often an instance looks for a value that no readiness rule announces.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// One instance being applied.
struct Job {
    applying: Arc<Applying>,
    index: usize,
    progress: Arc<Progress>,
    /// The slots that have been dealt with, each with the digest of its manifest.
    handled: HashSet<(Slot, String)>,
    waits: JoinSet<Result<()>>,
    /// Whether anything was written or waited for.
    active: bool,
    /// Whether something that is not ready was not waited for.
    unwaited: bool,
    /// Whether a wait was left to run on.
    deferred: bool,
}

impl Applying {
    pub(super) async fn instance(self: Arc<Self>, index: usize) -> Result<()> {
        let (run, name) = (self.run.clone(), self.run.name(index).to_owned());
        let progress = Arc::new(Progress::new(&run, &name, Some(&run.project.instances[index].settings)));
        let mut job = Job {
            applying: self.clone(),
            index,
            progress: progress.clone(),
            handled: HashSet::new(),
            waits: JoinSet::new(),
            active: false,
            unwaited: false,
            deferred: false,
        };
        let evaluated = progress
            .within_deadline(Box::pin(job.converge()))
            .await
            .inspect_err(|error| self.finish(&name, Outcome::failed(error)))?;
        let record = self.work.record(index, &evaluated);
        run.state()?.inventory.lock().instances.insert(name.clone(), record);
        self.pass.settle(index, evaluated);
        match (job.active, job.unwaited || run.options.sandbox || run.options.no_wait) {
            _ if job.deferred => {}
            (false, _) => self.finish(&name, Outcome::Unchanged),
            (true, true) => self.finish(&name, Outcome::Applied),
            (true, false) => self.finish(&name, Outcome::Ready),
        }
        Ok(())
    }
}

impl Job {
    async fn converge(&mut self) -> Result<Arc<Evaluated>> {
        let applying = self.applying.clone();
        let evaluated = self.first_evaluation().await?;
        let hooks = applying.run_pre_hooks(self.index, &evaluated, &self.progress).await?;
        let evaluated = self.converge_objects(evaluated).await?;
        if let Some(due) = hooks {
            self.active = true;
            applying.run_post_hooks(due, &self.progress).await?;
        }
        Ok(evaluated)
    }

    async fn converge_objects(&mut self, mut evaluated: Arc<Evaluated>) -> Result<Arc<Evaluated>> {
        let applying = self.applying.clone();
        let sandbox = applying.run.options.sandbox;
        loop {
            let mut wrote = self.write(&evaluated, false).await?;
            if sandbox && !wrote && self.waits.is_empty() {
                // In a sandbox, what has not come by now never will.
                wrote = self.write(&evaluated, true).await?;
            }
            if wrote && !evaluated.observed.is_empty() {
                evaluated = self.evaluate().await?;
                continue;
            }
            let lacks_values =
                evaluated.provisional && applying.awaited[self.index] && !self.deferred && !sandbox;
            if !lacks_values {
                self.progress.done("");
            }
            if self.waits.is_empty() && !lacks_values {
                if wrote && sandbox {
                    continue;
                }
                break;
            }
            if self.waits.is_empty() {
                let observed: Vec<_> = evaluated
                    .observed
                    .iter()
                    .map(|(target, object)| Key::of(&target.id, object).to_string())
                    .collect();
                self.progress.waiting(
                    "",
                    format!("an address or other value of {} is not assigned yet", observed.join(" or ")),
                );
            }
            tokio::select! {
                Some(ended) = self.waits.join_next() => ended.map_err(Error::new)??,
                () = tokio::time::sleep(LOOK_EVERY), if lacks_values => {}
            }
            if !evaluated.observed.is_empty() && (lacks_values || self.waits.is_empty()) {
                self.refresh(&evaluated, lacks_values).await?;
                evaluated = self.evaluate().await?;
            }
        }
        match evaluated.objects.iter().find(|wanted| wanted.pending && !sandbox) {
            Some(wanted) => Err(Error::new(format!(
                "{} still holds a value that is {}: it comes from an object that will not be ready until this instance is",
                wanted.key(),
                later::TEXT.trim_matches(['(', ')'])
            ))),
            None => Ok(evaluated),
        }
    }

    /// The plan's evaluation, unless a dependency has turned out otherwise than planned.
    async fn first_evaluation(&self) -> Result<Arc<Evaluated>> {
        let (applying, planned) = (&self.applying, &self.applying.work.pass);
        let as_planned = |dependency: &usize| {
            let pair = applying.pass.result(*dependency).zip(planned.result(*dependency));
            pair.is_some_and(|(real, planned)| {
                Arc::ptr_eq(real, planned)
                    || (real.unsettled == planned.unsettled && real.outputs == planned.outputs)
            })
        };
        let dependencies_as_planned =
            applying.run.project.instances[self.index].dependencies.iter().all(as_planned);
        let Some(evaluated) = planned.result(self.index) else { return self.evaluate().await };
        // What this run has set going may have changed the objects of others that the instance looks at.
        let may_have_changed = !applying.written.lock().is_empty()
            && (self.refresh(evaluated, false).await? | applying.run.charts.look_again(self.index));
        if dependencies_as_planned && !may_have_changed {
            Ok(evaluated.clone())
        } else {
            self.evaluate().await
        }
    }

    async fn evaluate(&self) -> Result<Arc<Evaluated>> {
        self.applying.pass.evaluate(self.index).await?.ok_or_else(|| Error::new("it could not be evaluated"))
    }

    /// Reads the observed objects anew: those of others, and the instance's `own` on request. Returns
    /// whether there were any.
    async fn refresh(&self, evaluated: &Evaluated, own: bool) -> Result<bool> {
        let mut any = false;
        for (target, object) in &evaluated.observed {
            let (cluster, key) = (self.applying.run.cluster(target)?, Key::of(&target.id, object));
            if !own && evaluated.objects.iter().any(|wanted| wanted.slot == Slot::owned(&key)) {
                continue;
            }
            any = true;
            if let Some(resource) = cluster.discovery().nearest(&key, kinds::text(&object["apiVersion"]))? {
                cluster.fresh(&resource, &resource.key(&key.target, &key.namespace, &key.name)).await?;
            }
        }
        Ok(any)
    }

    /// Deals with the objects that are new or different since the last call, a rank at a time, and starts
    /// waiting for them. Returns whether any was written.
    async fn write(&mut self, evaluated: &Evaluated, pending_too: bool) -> Result<bool> {
        let applying = self.applying.clone();
        let is_new = |wanted: &&Arc<Wanted>| {
            (pending_too || !wanted.pending)
                && self.handled.insert((wanted.slot.clone(), wanted.digest.clone()))
        };
        let mut due: Vec<_> = evaluated.objects.iter().filter(is_new).cloned().collect();
        applying.intend(due.iter().filter(|wanted| applying.may_write(wanted)).collect()).await?;
        let reads = evaluated
            .reads
            .iter()
            .filter(|wanted| !wanted.pending && self.handled.insert((wanted.slot.clone(), String::new())));
        due.extend(reads.cloned());
        let (mut wrote, mut unready) = (false, Vec::new());
        let ranks: Vec<_> =
            due.chunk_by(|one, other| kinds::rank(one.key()) == kinds::rank(other.key())).collect();
        for rank in ranks {
            let mut writes = Vec::new();
            for wanted in rank {
                writes.push(applying.settle(wanted, &self.progress));
            }
            for (wanted, done) in rank.iter().zip(join_all(writes).await) {
                let done = done?;
                wrote |= done.wrote;
                unready.extend((!done.known.ready).then(|| wanted.clone()));
            }
        }
        self.active |= wrote;
        for wanted in unready {
            self.start_waiting(wanted).await?;
        }
        Ok(wrote)
    }

    async fn start_waiting(&mut self, wanted: Arc<Wanted>) -> Result<()> {
        let (applying, progress, index) = (self.applying.clone(), self.progress.clone(), self.index);
        let patience = deferral::patience(&applying.work, index, &wanted).await?;
        let wait =
            async move { progress.within_deadline(wait::until_ready(&applying, &progress, &wanted)).await };
        match patience {
            Patience::None => self.unwaited = true,
            Patience::Now => {
                self.active = true;
                self.waits.spawn(wait);
            }
            Patience::AfterDependents => {
                self.deferred = true;
                self.applying.deferred.lock().entry(index).or_default().spawn(wait);
            }
        }
        Ok(())
    }
}
