//! The engine's front door. Each command puts together what it needs of evaluate, plan,
//! apply and state.

mod applying;
mod forget;
mod helm_release;
mod history;
mod inspect;
mod listing;
mod offline;
mod omitted_vars;
mod open;
mod operating;
mod planning;
mod preparing;
mod recipe;
mod recording;
mod repair;
mod rollback;
mod saved;
mod setup;
mod snapshot;
mod source;
mod state_commands;
mod state_elsewhere;
mod stepping;

use std::{path::Path, sync::Arc};

pub use applying::{Approve, Review};
use futures::{FutureExt, future::BoxFuture, stream::BoxStream};
pub use helm_release::helm_release;
pub use listing::{Listed, list};
use lodestate_model::{Masker, project::Project};
pub use planning::Planned;
pub use rollback::Back;
pub use saved::SavedPlan;
use serde_json::{Map, Value};
pub use source::{Loader, loader};
use tokio_util::sync::CancellationToken;

use self::{setup::Setup, source::Source};
use crate::{
    error::Result,
    event::Events,
    inputs::{Checkouts, InputFiles, sops::Sops},
    kube::Fence,
    monitor::{
        Status,
        exec::ExecTarget,
        logs::{self, LogLine, LogOptions},
        status,
    },
    options::{Options, Permit},
    private_folder,
    report::{Rendered, Report, Retired},
    reporter::Reporter,
    revision::{Revision, RevisionDetails},
};

/// Work on one project with one set of options. Clones are handles on the same work.
///
/// Its methods return boxed futures. The body of an `async fn` is compiled again in each
/// crate that awaits it, and these lead to most of the engine.
#[derive(Clone)]
pub struct Session {
    source: Source,
    setup: Setup,
}

impl Session {
    /// A session that looks at a project which has been loaded already. It does not know the
    /// project's files, so to apply it takes [`Self::load`]. Without a `loader`, recorded
    /// vars have no effect.
    pub fn new(
        project: Arc<Project>,
        loader: Option<Loader>,
        options: Options,
        events: Events,
    ) -> Self {
        Self::of(Source::given(project, loader), options, events)
    }

    /// A session on the project whose main `file` has this absolute path. The session
    /// knows which files `loader` has read, and calls it again whenever it has to make a
    /// plan again. A project with errors will do for the commands that work from state.
    pub fn load(file: &Path, loader: Loader, options: Options, events: Events) -> Result<Self> {
        let mut files = InputFiles::of(file);
        files.seals.0.clone_from(&options.sealed_folder);
        if options.repin {
            files.checkouts = Arc::new(Checkouts::repinning());
        }
        let load = || Source::load(&loader, files, Vec::new());
        let source = tracing::debug_span!("step", name = "load").in_scope(load)?;
        Ok(Self::of(source, options, events))
    }

    fn of(source: Source, options: Options, events: Events) -> Self {
        let reporter = Reporter::new(&options, events);
        let options = Arc::new(options);
        private_folder::clear_abandoned();
        Self {
            source,
            setup: Setup {
                options,
                sops: Arc::new(Sops::new(reporter.masker.clone(), reporter.downloads())),
                reporter,
                fence: Fence::default(),
                interrupt: CancellationToken::new(),
                connections: Arc::default(),
                need: Default::default(),
                kept_lease: Arc::default(),
            },
        }
    }

    /// The project as it was first loaded.
    pub fn project(&self) -> &Project {
        &self.source.project
    }

    /// The secrets that the session has met so far.
    pub fn masker(&self) -> &Masker {
        &self.setup.reporter.masker
    }

    /// Asks the work under way to stop. It saves state and frees the lock.
    pub fn interrupt(&self) {
        self.setup.interrupt.cancel();
    }

    /// Calls every unit with no cluster or network, and returns the warnings.
    pub fn validate(&self) -> BoxFuture<'_, Result<Vec<String>>> {
        self.run(offline::validate(&self.source, &self.setup))
    }

    /// The wanted objects, with no cluster.
    pub fn render(&self) -> BoxFuture<'_, Result<Vec<Rendered>>> {
        self.run(offline::render(&self.source, &self.setup))
    }

    /// What `apply` would change. Writes nothing.
    pub fn plan(&self) -> BoxFuture<'_, Result<Planned>> {
        self.run(planning::make(
            self.source.clone(),
            &self.setup,
            false,
            None,
        ))
    }

    /// What `destroy` would remove. Only the instances that hold credentials need to be valid.
    pub fn plan_destroy(&self) -> BoxFuture<'_, Result<Planned>> {
        self.run(planning::make(self.source.clone(), &self.setup, true, None))
    }

    /// `planned` as it can be kept for a later apply.
    pub fn save(&self, planned: &Planned) -> Result<SavedPlan> {
        self.present(saved::save(planned, &self.setup))
    }

    /// The plan that `saved` approves. The session must have its environment, vars and flags.
    pub fn plan_saved<'a>(&'a self, saved: &'a SavedPlan) -> BoxFuture<'a, Result<Planned>> {
        self.run(saved::plan(&self.source, &self.setup, saved))
    }

    /// Carries out a plan of either sort, and nothing beyond it unless `approve` agrees
    /// to a new one. Call it for a plan without changes too: it waits for what is not
    /// ready, and writes nothing.
    ///
    /// However the run ends, the report says what it has done.
    pub fn apply(
        &self,
        planned: Planned,
        review: Review,
        approve: Approve,
    ) -> BoxFuture<'_, Report> {
        applying::apply(&self.setup, planned, review, approve).boxed()
    }

    /// Frees the lock that a failed apply has kept for a rollback, unless that has.
    pub fn unlock(&self) -> BoxFuture<'_, ()> {
        Box::pin(async move {
            let lease = self.setup.kept_lease.lock().take();
            if let Some(lease) = lease {
                lease.release().await;
            }
        })
    }

    /// The revisions that are kept, oldest first.
    pub fn history(&self) -> BoxFuture<'_, Result<Vec<Revision>>> {
        self.run(history::all(&self.source, &self.setup))
    }

    /// One revision, and what it did.
    pub fn revision(&self, number: u64) -> BoxFuture<'_, Result<RevisionDetails>> {
        self.run(history::one(&self.source, &self.setup, number))
    }

    /// A session on an earlier revision: to plan and apply that is a rollback. It is
    /// interrupted along with this one.
    pub fn rollback(&self, back: Back) -> BoxFuture<'_, Result<Self>> {
        Box::pin(async move {
            let source = self
                .run(rollback::load(&self.source, &self.setup, back))
                .await?;
            let revision = source.replay.iter().map(|it| &it.revision);
            let partial = revision.filter(|it| it.is_partial);
            let mut options = Options {
                targets: partial.flat_map(|it| it.targets.clone()).collect(),
                delete_data: Permit::Nobody,
                reset_vars: true,
                keeps_lock_after_failure: false,
                ..Options::clone(&self.setup.options)
            };
            if let Back::FromFailure(failed) = back {
                // What was permitted was the plan that has failed.
                options.adopt = Permit::Nobody;
                options.replace = Permit::Nobody;
                options.reset = Permit::Nobody;
                options.repin = false;
                options.message = failed.map(|number| format!("revision {number} failed"));
            }
            let setup = Setup {
                options: Arc::new(options),
                ..self.setup.clone()
            };
            Ok(Self { source, setup })
        })
    }

    /// The projects in the cluster that has this one's state, or in one `namespace` of it.
    pub fn list<'a>(&'a self, namespace: Option<&'a str>) -> BoxFuture<'a, Result<Vec<Listed>>> {
        self.run(listing::beside(&self.source, &self.setup, namespace))
    }

    /// Each instance's outputs as last applied, by instance name.
    pub fn outputs(&self) -> BoxFuture<'_, Result<Map<String, Value>>> {
        self.run(inspect::outputs(&self.source, &self.setup))
    }

    /// The health of the project, or of one instance and its children: first as it is
    /// now, and then whenever it changes. The stream outlasts lost connections and later
    /// applies. Dropping it ends the watches.
    pub fn monitor<'a>(
        &'a self,
        instance: Option<&'a str>,
    ) -> BoxFuture<'a, Result<BoxStream<'static, Status>>> {
        self.run(async move {
            status::watch(
                inspect::applied(&self.source, &self.setup).await?.0,
                instance,
            )
            .await
        })
    }

    /// The first of what [`Self::monitor`] gives, with no watch.
    pub fn status<'a>(&'a self, instance: Option<&'a str>) -> BoxFuture<'a, Result<Status>> {
        self.run(async move {
            let (applied, _) = inspect::applied(&self.source, &self.setup).await?;
            status::once(applied, instance).await
        })
    }

    /// The logs of the pods of some instances and of their children. With none, those of all.
    ///
    /// An error in the stream is about one container, and the others go on. Dropping it
    /// ends the work.
    pub fn logs<'a>(
        &'a self,
        instances: &'a [String],
        options: LogOptions,
    ) -> BoxFuture<'a, Result<BoxStream<'static, Result<LogLine>>>> {
        self.run(async move {
            logs::stream(
                &inspect::applied(&self.source, &self.setup).await?.0,
                instances,
                options,
            )
            .await
        })
    }

    /// The server or cluster that an instance gives, or else its running pods and those of its children.
    pub fn exec_target<'a>(&'a self, instance: &'a str) -> BoxFuture<'a, Result<ExecTarget>> {
        self.run(inspect::exec_target(&self.source, &self.setup, instance))
    }

    /// The value that an apply generated for the secret `name`, unmasked.
    pub fn generated_secret<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<String>> {
        self.run(state_commands::generated_secret(
            &self.source,
            &self.setup,
            name,
        ))
    }

    /// The stored values that nothing wants any more.
    pub fn retired_values(&self) -> BoxFuture<'_, Result<Vec<Retired>>> {
        self.run(state_commands::retired_values(&self.source, &self.setup))
    }

    /// The whole state, generated secrets included and unmasked.
    pub fn export_state(&self) -> BoxFuture<'_, Result<Value>> {
        self.run(state_commands::export(&self.source, &self.setup))
    }

    /// Restores an export. State that is already there is overwritten only if `replace` is set.
    pub fn import_state<'a>(
        &'a self,
        export: &'a Value,
        replace: bool,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            self.present(state_commands::import(&self.source, &self.setup, export, replace).await)
        })
    }

    /// Drops these instances from state and leaves their objects running. Returns the objects.
    pub fn forget<'a>(&'a self, instances: &'a [String]) -> BoxFuture<'a, Result<Vec<String>>> {
        Box::pin(
            async move { self.present(forget::forget(&self.source, &self.setup, instances).await) },
        )
    }

    /// Runs `work` that holds no lease, and so can be dropped at any moment.
    fn run<'a, T>(
        &'a self,
        work: impl Future<Output = Result<T>> + Send + 'a,
    ) -> BoxFuture<'a, Result<T>> {
        Box::pin(async move { self.present(self.setup.interruptible(work).await) })
    }

    fn present<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| self.setup.reporter.error(error))
    }
}
