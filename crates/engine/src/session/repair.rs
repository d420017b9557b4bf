//! The plan for a project whose own cluster is down. Its objects cannot be seen, so it has only
//! steps on servers, such as the renewal of certificates that have expired.

use std::{collections::BTreeMap, sync::Arc};

use super::{open::Connected, preparing::context_of, setup::Setup, source::Source};
use crate::{
    apply::Prepared,
    error::Result,
    evaluate::{Keeping, Pass},
    kubeadm::Need,
    options::Permits,
    plan::{Plan, Scope, servers},
    state::Parts,
};

/// None if no step would help.
pub(super) async fn prepare(
    source: &Source,
    setup: &Setup,
    destroy: bool,
) -> Result<Option<(Connected, Prepared)>> {
    let setup = &setup.needing(Need::Repair);
    let connected = Connected::new(source, setup).await?;
    let state = connected.read_state(Parts::Whole).await?;
    let evaluator =
        connected
            .opened
            .evaluator(state.clone(), BTreeMap::new(), Keeping::UsedOutputs)?;
    let evaluator = Arc::new(evaluator.with_generated_secrets()?);
    let instances = &evaluator.instances;
    let pass = Pass::run_all(&evaluator, &instances.with_dependencies(|it| it.connects)).await?;
    let permits = Permits::of(&setup.options, |names| {
        instances.members(&state.inventory, names)
    });
    let scope = Scope::new(instances, &state, &setup.options.targets, &permits, destroy)?;

    let mut plan = Plan::default();
    let sites = evaluator.sources.sites.all();
    let down = sites.iter().filter(|it| it.exists() && it.inside.is_none());
    for site in down.filter(|it| scope.includes(&it.wanted.instance)) {
        plan.add_procedure(servers::repair(site, instances, destroy, &permits));
    }
    plan.scope = scope;
    plan.inputs = source.files.digest();
    if !plan.has_changes() && plan.refusals.is_empty() {
        return Ok(None);
    }
    let desired = Arc::new(pass.desired()?.into_nothing());
    let context = context_of(
        source, &connected, &evaluator, state, desired, permits, None,
    )?;
    let prepared = Prepared {
        plan: Arc::new(plan),
        context: Arc::new(context),
        pass,
    };
    Ok(Some((connected, prepared)))
}
