//! One run of one project: the engine's front door.
#![allow(unused_variables)]

use std::sync::Arc;

use futures::future::BoxFuture;
use lodestate_model::{Masker, project::Project};
use serde_json::{Map, Value};

use crate::{Error, Events, Options, Plan, Rendered, Report, Result};

/// Asks whether a plan that had to be made again may be applied.
pub type Approve = Arc<dyn Fn(Plan) -> BoxFuture<'static, bool> + Send + Sync>;

/// One run of one project. Clones are handles on the same run.
#[derive(Clone)]
pub struct Session(Masker);

impl Session {
    /// A run that has not touched anything yet.
    pub fn new(project: Arc<Project>, options: Options, events: Events) -> Self {
        Self(Masker::default())
    }

    /// The secrets that the run has met so far.
    pub fn masker(&self) -> &Masker {
        &self.0
    }

    /// Calls every unit with no cluster, network or secrets, and returns the warnings.
    pub async fn validate(&self) -> Result<Vec<String>> {
        Err(Error::Interrupted)
    }

    /// The wanted objects, with no cluster.
    pub async fn render(&self) -> Result<Vec<Rendered>> {
        Err(Error::Interrupted)
    }

    /// What `apply` would change. Writes nothing.
    pub async fn plan(&self) -> Result<Plan> {
        Err(Error::Interrupted)
    }

    /// What `destroy` would remove. Only the instances that hold credentials need to be valid.
    pub async fn plan_destroy(&self) -> Result<Plan> {
        Err(Error::Interrupted)
    }

    /// Carries out a plan of either sort. Call it for a plan without changes too: it waits for what is
    /// not ready, and writes nothing. If another run got in between, the plan is made again and put to
    /// `approve`. Failed instances are in the report, not an error.
    pub async fn apply(&self, plan: &Plan, approve: Approve) -> Result<Report> {
        Err(Error::Interrupted)
    }

    /// Each instance's outputs as last applied, by instance name.
    pub async fn outputs(&self) -> Result<Map<String, Value>> {
        Err(Error::Interrupted)
    }

    /// Drops these instances from state and leaves their objects alone. Returns the objects.
    pub async fn forget(&self, instances: &[String]) -> Result<Vec<String>> {
        Err(Error::Interrupted)
    }

    /// The whole state, generated secrets included and unmasked.
    pub async fn export_state(&self) -> Result<Value> {
        Err(Error::Interrupted)
    }

    /// Restores an export. State that is already there is overwritten only if `replace` is set.
    pub async fn import_state(&self, export: &Value, replace: bool) -> Result<()> {
        Err(Error::Interrupted)
    }

    /// Asks the run to stop. It finishes its bookkeeping, frees the lock and returns
    /// [`Error::Interrupted`].
    pub fn interrupt(&self) {}
}
