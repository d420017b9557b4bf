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

use self::{open::Setup, source::Source};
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
    pub async fn validate(&self) -> Result<Vec<String>> {
        self.run(offline::validate(&self.source, &self.setup)).await
    }

    /// The wanted objects, with no cluster.
    pub async fn render(&self) -> Result<Vec<Rendered>> {
        self.run(offline::render(&self.source, &self.setup)).await
    }

    /// What `apply` would change. Writes nothing.
    pub async fn plan(&self) -> Result<Planned> {
        self.run(planning::make(
            self.source.clone(),
            &self.setup,
            false,
            None,
        ))
        .await
    }

    /// What `destroy` would remove. Only the instances that hold credentials need to be valid.
    pub async fn plan_destroy(&self) -> Result<Planned> {
        self.run(planning::make(self.source.clone(), &self.setup, true, None))
            .await
    }

    /// `planned` as it can be kept for a later apply.
    pub fn save(&self, planned: &Planned) -> Result<SavedPlan> {
        self.present(saved::save(planned, &self.setup))
    }

    /// The plan that `saved` approves. The session must have its environment, vars and flags.
    pub async fn plan_saved(&self, saved: &SavedPlan) -> Result<Planned> {
        self.run(saved::plan(&self.source, &self.setup, saved))
            .await
    }

    /// Carries out a plan of either sort, and nothing beyond it unless `approve` agrees
    /// to a new one. Call it for a plan without changes too: it waits for what is not
    /// ready, and writes nothing.
    ///
    /// However the run ends, the report says what it has done.
    pub async fn apply(&self, planned: Planned, review: Review, approve: Approve) -> Report {
        applying::apply(&self.setup, planned, review, approve)
            .boxed()
            .await
    }

    /// Frees the lock that a failed apply has kept for a rollback, unless that has.
    pub async fn unlock(&self) {
        let lease = self.setup.kept_lease.lock().take();
        if let Some(lease) = lease {
            lease.release().await;
        }
    }

    /// The revisions that are kept, oldest first.
    pub async fn history(&self) -> Result<Vec<Revision>> {
        self.run(history::all(&self.source, &self.setup)).await
    }

    /// One revision, and what it did.
    pub async fn revision(&self, number: u64) -> Result<RevisionDetails> {
        self.run(history::one(&self.source, &self.setup, number))
            .await
    }

    /// A session on an earlier revision: to plan and apply that is a rollback. It is
    /// interrupted along with this one.
    pub async fn rollback(&self, back: Back) -> Result<Self> {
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
    }

    /// The projects in the cluster that has this one's state, or in one `namespace` of it.
    pub async fn list(&self, namespace: Option<&str>) -> Result<Vec<Listed>> {
        self.run(listing::beside(&self.source, &self.setup, namespace))
            .await
    }

    /// Each instance's outputs as last applied, by instance name.
    pub async fn outputs(&self) -> Result<Map<String, Value>> {
        self.run(inspect::outputs(&self.source, &self.setup)).await
    }

    /// The health of the project, or of one instance and its children: first as it is
    /// now, and then whenever it changes. The stream outlasts lost connections and later
    /// applies. Dropping it ends the watches.
    pub async fn monitor(&self, instance: Option<&str>) -> Result<BoxStream<'static, Status>> {
        self.run(async {
            status::watch(
                inspect::applied(&self.source, &self.setup).await?.0,
                instance,
            )
            .await
        })
        .await
    }

    /// The logs of the pods of some instances and of their children. With none, those of all.
    ///
    /// An error in the stream is about one container, and the others go on. Dropping it
    /// ends the work.
    pub async fn logs(
        &self,
        instances: &[String],
        options: LogOptions,
    ) -> Result<BoxStream<'static, Result<LogLine>>> {
        self.run(async {
            logs::stream(
                &inspect::applied(&self.source, &self.setup).await?.0,
                instances,
                options,
            )
            .await
        })
        .await
    }

    /// The server or cluster that an instance gives, or else its running pods and those of its children.
    pub async fn exec_target(&self, instance: &str) -> Result<ExecTarget> {
        self.run(inspect::exec_target(&self.source, &self.setup, instance))
            .await
    }

    /// The value that an apply generated for the secret `name`, unmasked.
    pub async fn generated_secret(&self, name: &str) -> Result<String> {
        self.run(state_commands::generated_secret(
            &self.source,
            &self.setup,
            name,
        ))
        .await
    }

    /// The stored values that nothing wants any more.
    pub async fn retired_values(&self) -> Result<Vec<Retired>> {
        self.run(state_commands::retired_values(&self.source, &self.setup))
            .await
    }

    /// The whole state, generated secrets included and unmasked.
    pub async fn export_state(&self) -> Result<Value> {
        self.run(state_commands::export(&self.source, &self.setup))
            .await
    }

    /// Restores an export. State that is already there is overwritten only if `replace` is set.
    pub async fn import_state(&self, export: &Value, replace: bool) -> Result<()> {
        self.present(state_commands::import(&self.source, &self.setup, export, replace).await)
    }

    /// Drops these instances from state and leaves their objects running. Returns the objects.
    pub async fn forget(&self, instances: &[String]) -> Result<Vec<String>> {
        self.present(forget::forget(&self.source, &self.setup, instances).await)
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
