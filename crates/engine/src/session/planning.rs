//! Making the plan of a session, with the recorded vars that hold.

use std::sync::Arc;

use lodestate_model::project::Project;

use super::{
    omitted_vars,
    open::Connected,
    preparing::{Approved, prepare},
    repair,
    setup::Setup,
    source::Source,
};
use crate::{
    apply::Prepared, code::Code, error::Result, kubeadm::Need, plan::view::Viewer,
    report::PlanView, reporter::Reporter, state::Parts,
};

const UNCHECKED: &str = "this plan is read-only, so the server could not check it: not its validation, \
    admission policies and quotas, not the defaults that it would add, and not the right to write. Fields are \
    checked against its schemas";

/// A plan that can be applied.
#[derive(Clone)]
pub struct Planned {
    pub(super) reporter: Reporter,
    pub(super) source: Source,
    pub(super) connected: Arc<Connected>,
    pub(super) prepared: Prepared,
}

impl Planned {
    fn new(source: Source, connected: Connected, prepared: Prepared, setup: &Setup) -> Self {
        Self {
            reporter: setup.reporter.clone(),
            source,
            connected: Arc::new(connected),
            prepared,
        }
    }

    /// What it would do. That has a copy of every new object, so it is made on demand.
    pub fn view(&self) -> PlanView {
        let viewer = Viewer {
            context: &self.prepared.context,
            reporter: &self.reporter,
        };
        viewer.plan(self.source.project.id(), &self.prepared.plan)
    }
}

/// Plans an apply, or a `destroy`. One that follows an `approved` plan keeps its random
/// values and its time.
pub(super) async fn make(
    source: Source,
    setup: &Setup,
    destroy: bool,
    approved: Option<&Approved>,
) -> Result<Planned> {
    // A rollback leaves servers as they are.
    if source.replay.is_some() {
        return whole(source, setup, destroy, approved).await;
    }
    match whole(
        source.clone(),
        &setup.needing(Need::Plan),
        destroy,
        approved,
    )
    .await
    {
        Err(error)
            if error.code() == Code::ClusterUnavailable && !setup.connections.is_unused() =>
        {
            let repair = Box::pin(repair::prepare(&source, setup, destroy)).await;
            let (connected, prepared) = repair.ok().flatten().ok_or(error)?;
            Ok(Planned::new(source, connected, prepared, setup))
        }
        planned => planned,
    }
}

async fn whole(
    source: Source,
    setup: &Setup,
    destroy: bool,
    approved: Option<&Approved>,
) -> Result<Planned> {
    let resets = setup.options.reset_vars;
    let (source, connected, state) = if destroy {
        Connected::as_applied(&source, setup, Parts::Whole).await?
    } else {
        let is_kept: fn(&Project, &str) -> bool = match resets {
            true => |_, _| false,
            false => |project, name| project.vars.get(name).is_some_and(|it| it.is_kept),
        };
        // A var that only state has a value for is an error until that is read.
        if !source
            .project
            .vars
            .keys()
            .any(|name| is_kept(&source.project, name))
        {
            source.require_valid()?;
        }
        let found = Connected::with_state(source, setup, Parts::Whole, is_kept).await?;
        found.0.require_valid()?;
        if approved.is_none() {
            found.0.mention_environment(&setup.reporter);
        }
        found
    };
    if let Some(expected) = &source.expected {
        expected.require(&connected.stamp(&state))?;
    }
    let mut prepared = prepare(&source, &connected, state, setup, destroy, approved).await?;
    if !destroy && !resets {
        let refusal = Box::pin(omitted_vars::refusal(&source, setup, &prepared)).await?;
        let plan = Arc::get_mut(&mut prepared.plan);
        plan.into_iter()
            .for_each(|plan| drop(plan.refusals.splice(..0, refusal.clone())));
    }
    if setup.options.read_only {
        let plan = Arc::get_mut(&mut prepared.plan);
        plan.into_iter()
            .for_each(|plan| plan.warnings.push(UNCHECKED.to_owned()));
    }
    Ok(Planned::new(source, connected, prepared, setup))
}
