//! The engine's front door.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use lodestate_model::{Masker, later, project::Project};
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use crate::{
    Error, Event, Events, Options, Plan, Rendered, Report, Result, apply,
    evaluate::{self, Pass},
    kinds,
    kube::Fence,
    plan::{self, Claims, diff},
    run::{Reach, Run},
    state::{Lease, Place},
};

/// How long a run waits for another that is alive, unless `--timeout` says otherwise.
const LOCK_PATIENCE: Duration = Duration::from_secs(120);

/// Asks whether a plan that had to be made again may be applied.
pub type Approve = Arc<dyn Fn(Plan) -> BoxFuture<'static, bool> + Send + Sync>;

/// Work on one project with one set of options. Clones are handles on the same work.
#[derive(Clone)]
pub struct Session {
    pub(crate) project: Arc<Project>,
    pub(crate) options: Options,
    pub(crate) events: Events,
    pub(crate) fence: Fence,
    pub(crate) interrupt: CancellationToken,
    masker: Masker,
}

impl Session {
    /// A session that has not touched anything yet.
    pub fn new(project: Arc<Project>, options: Options, events: Events) -> Self {
        Self {
            project,
            options,
            events,
            fence: Fence::default(),
            interrupt: CancellationToken::new(),
            masker: Masker::default(),
        }
    }

    /// The secrets that the session has met so far.
    pub fn masker(&self) -> &Masker {
        &self.masker
    }

    /// Asks the work under way to stop. It finishes its bookkeeping, frees the lock and returns
    /// [`Error::Interrupted`].
    pub fn interrupt(&self) {
        self.interrupt.cancel();
    }

    /// Calls every unit with no cluster or network, and returns the warnings.
    pub async fn validate(&self) -> Result<Vec<String>> {
        let (pass, _) = self.evaluate_offline(Reach::Files).await?;
        let warnings = pass
            .results()
            .flat_map(|(index, result)| result.warnings.iter().map(move |warning| (index, warning)));
        Ok(warnings
            .map(|(index, warning)| pass.run.mask(&format!("{}: {warning}", pass.run.name(index))))
            .collect())
    }

    /// The wanted objects, with no cluster.
    pub async fn render(&self) -> Result<Vec<Rendered>> {
        let (pass, claims) = self.evaluate_offline(Reach::Downloads).await?;
        let run = &pass.run;
        let hooks = pass.results().flat_map(|(_, result)| &result.hooks);
        let mut wanted: Vec<_> = claims.slots.values().map(|claim| &claim.wanted).chain(hooks).collect();
        // Namespaces and definitions come first, so that kubectl could apply the result.
        wanted.sort_by_key(|wanted| (!kinds::is_container(wanted.key()), wanted.instance));
        let render = |wanted: &Arc<evaluate::Wanted>| {
            let mut object = wanted.body().clone();
            if wanted.pending {
                later::mark(&mut object);
            }
            if run.options.show_secrets {
                run.secrets.stand_ins.json(&mut object);
            } else {
                object
                    .get_mut("data")
                    .filter(|_| kinds::is_secret(wanted.key()))
                    .into_iter()
                    .for_each(diff::hide);
                run.masker.json(&mut object);
            }
            Rendered {
                instance: run.name(wanted.instance).to_owned(),
                mode: wanted.object.mode,
                manifest: object,
            }
        };
        let rendered = wanted.into_iter().map(render).collect();
        // They are freed on another thread, while the caller prints.
        tokio::task::spawn_blocking(move || drop((pass, claims)));
        Ok(rendered)
    }

    async fn evaluate_offline(&self, reach: Reach) -> Result<(Arc<Pass>, Claims)> {
        self.guarded(async {
            let run = Run::new(self, reach)?;
            for target in &self.options.targets {
                plan::require_known(target, self.project.instances.iter().map(|instance| &instance.name))?;
            }
            let pass = evaluate::evaluate_all(&run, &plan::select(&run)).await?;
            Claims::gather(&pass).map(|claims| (pass, claims))
        })
        .await
    }

    /// What `apply` would change. Writes nothing.
    pub async fn plan(&self) -> Result<Plan> {
        self.guarded(async { plan::for_apply(Run::new(self, Reach::Clusters)?).await }).await
    }

    /// What `destroy` would remove. Only the instances that hold credentials need to be valid.
    pub async fn plan_destroy(&self) -> Result<Plan> {
        self.guarded(async { plan::for_destroy(Run::new(self, Reach::Clusters)?).await }).await
    }

    /// Carries out a plan of either sort. Call it for a plan without changes too: it waits for what is
    /// not ready, and writes nothing. If another run got in between, the plan is made again and put to
    /// `approve`. Failed instances are in the report, not an error.
    pub async fn apply(&self, plan: &Plan, approve: Approve) -> Result<Report> {
        refuse(plan)?;
        let report = if plan.has_changes() || plan.work.outdated {
            self.locked(&plan.work.run, &plan.work.run.state()?.place, self.apply_locked(plan, approve)).await
        } else {
            self.pin(&plan.work.run);
            apply::carry_out(plan.work.clone(), false, &self.interrupt).await
        };
        report.map_err(|error| self.masked(error))
    }

    async fn apply_locked(&self, plan: &Plan, approve: Approve) -> Result<Report> {
        let mut work = plan.work.clone();
        if self.guarded(work.run.state()?.is_stale()).await? {
            work.run.emit(Event::Notice {
                message: "Another run has changed the project since the plan, so it is made again".into(),
            });
            let fresh = if plan.destroy { self.plan_destroy().await? } else { self.plan().await? };
            refuse(&fresh)?;
            work = fresh.work.clone();
            if fresh.has_changes()
                && fresh.changes != plan.changes
                && !self.guarded(async { Ok(approve(fresh).await) }).await?
            {
                return Err(Error::new("the new plan was not approved, so nothing was changed"));
            }
        }
        if !plan.destroy {
            self.pin(&work.run);
        }
        apply::carry_out(work, true, &self.interrupt).await
    }

    /// Each instance's outputs as last applied, by instance name. State has them masked, so showing
    /// secrets takes an evaluation of the project as it is now.
    pub async fn outputs(&self) -> Result<Map<String, Value>> {
        self.guarded(async {
            let run = Run::with_all_outputs(self)?;
            let state = evaluate::open_state(&run, self.options.show_secrets).await?;
            let mut outputs = Map::new();
            for (name, record) in &state.inventory.lock().instances {
                if let Some(stored) = &record.outputs {
                    outputs.insert(name.clone(), serde_json::from_str(stored.0.get())?);
                }
            }
            if self.options.show_secrets {
                let applied = crate::walk::with_dependencies(&run.project, |index| {
                    outputs.contains_key(run.name(index))
                });
                for (index, result) in evaluate::evaluate_all(&run, &applied).await?.results() {
                    outputs.insert(run.name(index).to_owned(), result.outputs.clone());
                }
            }
            Ok(run.project.outputs(outputs))
        })
        .await
    }

    /// Runs `work` while holding the lease of the state at `place`.
    pub(crate) async fn locked<T>(
        &self,
        run: &Run,
        place: &Arc<Place>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let waiting = |holder: &str| {
            run.emit(Event::Notice { message: format!("Waiting for the project's lock, held by {holder}") })
        };
        let lease = self
            .guarded(Lease::acquire(
                place,
                &self.fence,
                self.options.timeout.unwrap_or(LOCK_PATIENCE),
                waiting,
            ))
            .await?;
        let result = work.await;
        lease.release().await;
        result
    }

    /// Writes the lock file. A read-only checkout is no reason not to deploy.
    pub(crate) fn pin(&self, run: &Run) {
        if let Err(error) = run.lock.save() {
            run.emit(Event::Notice {
                message: format!("The cluster and the downloads are not pinned: {error}"),
            });
        }
    }

    /// Runs `work` until it ends or is interrupted, and masks its error.
    pub(crate) async fn guarded<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.interrupt
            .run_until_cancelled(work)
            .await
            .unwrap_or(Err(Error::Interrupted))
            .map_err(|error| self.masked(error))
    }

    fn masked(&self, mut error: Error) -> Error {
        let mask = |text: &mut String| *text = self.masker.text(text);
        match &mut error {
            _ if self.options.show_secrets => {}
            Error::Failed(message) => mask(message),
            Error::Project(all) => {
                all.0.iter_mut().flat_map(|one| one.help.iter_mut().chain([&mut one.message])).for_each(mask)
            }
            Error::Interrupted => {}
        }
        error
    }
}

fn refuse(plan: &Plan) -> Result<()> {
    if plan.refusals.is_empty() { Ok(()) } else { Err(Error::new(plan.refusals.join("\n"))) }
}
