//! From a project and its state to a plan: evaluate, then plan.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::task::JoinSet;
use tracing::{Instrument, debug_span};

use super::{open::Connected, setup::Setup, source::Source};
use crate::{
    apply::Prepared,
    error::Result,
    evaluate::{Desired, Evaluator, Keeping, Pass},
    options::Permits,
    plan::{self, Context, Plan, Recovered, Scope, records::RecordOperation, recovery, vars},
    state::State,
};

/// A plan that the user has seen, without the connections and observations that it was made with.
pub(super) struct Approved {
    pub(super) plan: Arc<Plan>,
    /// The time that its units were told.
    pub(super) now: Timestamp,
    /// The lineage that it would write state with.
    pub(super) lineage: String,
    /// The instance of a cluster whose servers the run has changed since.
    pub(super) changed_cluster: Option<String>,
}

impl Approved {
    pub(super) fn of(prepared: &Prepared) -> Self {
        Self {
            plan: prepared.plan.clone(),
            now: prepared.pass.evaluator.now,
            lineage: prepared.context.lineage.clone(),
            changed_cluster: None,
        }
    }
}

pub(super) async fn prepare(
    source: &Source,
    connected: &Connected,
    state: Arc<State>,
    setup: &Setup,
    destroy: bool,
    approved: Option<&Approved>,
) -> Result<Prepared> {
    let lock = connected.lock_file();
    if let Some(holder) = connected
        .opened
        .sources
        .state_holder
        .as_ref()
        .filter(|_| state.is_empty() && !destroy)
    {
        lock.allow_no_state(holder)?;
    }
    let proposed = approved
        .map(|approved| approved.plan.proposed_values(&state))
        .unwrap_or_default();
    let mut evaluator =
        connected
            .opened
            .evaluator(state.clone(), proposed, Keeping::UsedOutputs)?;
    evaluator.now = approved.map_or(evaluator.now, |approved| approved.now);
    // A plan that is made again has the new values from the approved one, or from state.
    for name in setup.options.rotate.iter().filter(|_| approved.is_none()) {
        evaluator.rotate(name)?;
    }
    let evaluator = Arc::new(evaluator.with_generated_secrets()?);
    let permits = Permits::of(&setup.options, |names| {
        evaluator.instances.members(&state.inventory, names)
    });
    let targets = &setup.options.targets;
    let scope_in =
        |state: &State| Scope::new(&evaluator.instances, state, targets, &permits, destroy);
    let mut scope = scope_in(&state)?;

    let _reading = read_ahead(connected, &state, &scope);
    let pass = evaluate(&evaluator, &scope)
        .instrument(debug_span!("step", name = "evaluate"))
        .await?;
    let desired = Arc::new(if destroy {
        pass.desired()?.into_nothing()
    } else {
        pass.desired()?
    });
    let mut context = context_of(
        source,
        connected,
        &evaluator,
        state,
        desired.clone(),
        permits.clone(),
        approved,
    )?;
    // Without a pin or an inventory, only what the project wants can tell what is its own.
    let wants = if destroy && (lock.is_unpinned() || !context.state.has_inventory()) {
        Arc::new(evaluate_leniently(&evaluator).await?)
    } else {
        desired
    };
    if let Some((rebuilt, recovered)) = recovery::rebuild(&context, &wants).await? {
        scope = scope_in(&rebuilt)?;
        context.state = Arc::new(rebuilt);
        context.recovered = recovered;
    }
    scope.widen(&context.desired);
    let context = Arc::new(context);
    let planning = plan::plan(&context, scope, lock.is_unpinned().then_some(&*wants));
    let (mut plan, failures) = planning
        .instrument(debug_span!("step", name = "plan"))
        .await?;
    evaluator.check(failures)?;
    plan.inputs = source.files.digest();
    if !destroy {
        vars::record(
            &context,
            &source.project,
            setup.options.reset_vars,
            &mut plan,
        );
    }
    // So a run that has changed only servers is a revision too.
    if let Some(cluster) = approved.and_then(|it| it.changed_cluster.as_ref()) {
        let record = RecordOperation::of_instance(cluster, "its servers have changed");
        plan.records.push(record);
    }
    plan.repins = setup.options.repin && !destroy && !plan.has_changes() && lock.has_new_pins();
    Ok(Prepared {
        plan: Arc::new(plan),
        context,
        pass,
    })
}

pub(super) fn context_of(
    source: &Source,
    connected: &Connected,
    evaluator: &Evaluator,
    state: Arc<State>,
    desired: Arc<Desired>,
    permits: Permits,
    approved: Option<&Approved>,
) -> Result<Context> {
    Ok(Context {
        desired,
        lineage: connected.lineage_for(&state, approved.map(|approved| &*approved.lineage))?,
        state,
        state_namespace: connected.state_namespace(),
        observed: evaluator.sources.targets.clone(),
        owner: evaluator.owner.clone(),
        permits,
        recovered: Recovered::default(),
        is_preview: source.project.is_preview,
        rollback: source.replay.as_ref().map(|it| it.rollback.clone()),
        sites: evaluator.sources.sites.all(),
    })
}

async fn evaluate(evaluator: &Arc<Evaluator>, scope: &Scope) -> Result<Arc<Pass>> {
    let instances = &evaluator.instances;
    // A destroy works from state, and needs only the credentials.
    if scope.destroy {
        return Pass::run_all(
            evaluator,
            &instances.with_dependencies(|instance| instance.connects),
        )
        .await;
    }
    // Even with targets everything is evaluated, or an object that has moved away would
    // look unwanted.
    let (pass, mut failures) = Pass::run(evaluator, &vec![true; instances.len()]).await?;
    failures.retain(|(index, _)| scope.selected[*index]);
    evaluator.check(failures).map(|()| pass)
}

/// What those instances want that can be evaluated, for a command that needs no valid project.
async fn evaluate_leniently(evaluator: &Arc<Evaluator>) -> Result<Desired> {
    let (pass, _) = Pass::run(evaluator, &vec![true; evaluator.instances.len()]).await?;
    Ok(pass.gather().0)
}

/// Has the state's cluster list the project's objects while the project is evaluated, if
/// all are needed. Dropping the result stops that.
fn read_ahead(connected: &Connected, state: &State, scope: &Scope) -> JoinSet<()> {
    let mut task = JoinSet::new();
    if scope.is_whole() && !scope.destroy {
        let cluster = &connected.place.cluster;
        let objects = state
            .inventory
            .entries
            .iter()
            .map(|(entry_id, entry)| (&entry_id.key, entry.api_version.as_str()));
        task.spawn(cluster.clone().read_ahead(cluster.lists_of(objects)));
    }
    task
}
