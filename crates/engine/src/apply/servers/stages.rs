//! From a plan's steps to a report. A stage that fails ends them all.

use std::sync::Arc;

use futures::future::join_all;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{context::StepContext, joining, leaving, lock::ServerLock, readiness, upgrading};
use crate::{
    apply::{Prepared, outcomes::Outcomes, progress::Waiting},
    error::{Error, Result},
    event::Event,
    plan::{
        Operation,
        steps::{Procedure, Step, Task, describe},
    },
    report::{Outcome, Report},
};

/// Which of a plan's steps are meant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum When {
    BeforeObjects,
    AfterObjects,
}

impl When {
    fn stages(self, procedure: &Procedure) -> &[Vec<Step>] {
        match self {
            Self::BeforeObjects => &procedure.before,
            Self::AfterObjects => &procedure.after,
        }
    }

    /// Whether `procedure` has any.
    pub(crate) fn has_steps(self, procedure: &Procedure) -> bool {
        !self.stages(procedure).is_empty()
    }
}

pub(crate) async fn take_steps(
    prepared: &Prepared,
    when: When,
    lock: Option<&ServerLock>,
    waiting: &Waiting,
    interrupt: &CancellationToken,
) -> Report {
    let outcomes = Outcomes::new(prepared.context.clone(), waiting.reporter.clone());
    let all = async {
        for procedure in prepared
            .plan
            .procedures
            .iter()
            .filter(|it| when.has_steps(it))
        {
            let context = StepContext::new(prepared, procedure, waiting, &outcomes);
            let stages = when.stages(procedure);
            if !take_stages(&context, stages, lock, prepared.plan.scope.destroy).await? {
                break;
            }
        }
        Ok(())
    };
    let ended = interrupt.run_until_cancelled(all).await;
    let error = ended.unwrap_or_else(|| Err(Error::interrupted())).err();
    let steps = prepared
        .plan
        .procedures
        .iter()
        .flat_map(|it| when.stages(it))
        .flatten();
    let names = Vec::from_iter(
        steps
            .filter(|it| it.is_change())
            .map(|it| it.instance.as_str()),
    );
    outcomes.report(Vec::new(), &names, error)
}

/// Returns whether all have succeeded.
async fn take_stages(
    context: &StepContext<'_>,
    stages: &[Vec<Step>],
    lock: Option<&ServerLock>,
    destroys: bool,
) -> Result<bool> {
    let outcomes = context.outcomes;
    let steps = || stages.iter().flatten();
    context.fetch_programs(steps()).await?;
    match destroys {
        true => leaving::give_up(context, steps()).await?,
        false => context.save_pins(context.site.exists()),
    }
    for (index, stage) in stages.iter().enumerate() {
        lock.map(ServerLock::require).transpose()?;
        let mut work = Vec::new();
        for step in stage {
            let span = tracing::debug_span!("instance", name = step.instance);
            work.push(Box::pin(take(context, step)).instrument(span));
        }
        let results = join_all(work).await;
        let later = || stages[index + 1..].iter().flatten();
        let mut failed = None;
        for (step, result) in stage.iter().zip(results) {
            if let Err(error) = result {
                outcomes.fail(&step.instance, error.about(describe(step).object));
                failed = Some(&step.instance);
            }
        }
        for step in stage.iter().filter(|it| it.is_change()) {
            let is_gone = destroys || matches!(&step.task, Task::Leave(it) if it.cause.is_none());
            if later().all(|it| it.instance != step.instance) {
                outcomes.end(
                    &step.instance,
                    if is_gone {
                        Outcome::Removed
                    } else {
                        Outcome::Ready
                    },
                );
            }
        }
        if let Some(cause) = failed {
            later().for_each(|it| outcomes.skip(&it.instance, cause, &format!("`{cause}` failed")));
            return Ok(false);
        }
    }
    if steps().any(|it| matches!(it.task, Task::Init(_) | Task::UpgradeControlPlane { .. })) {
        readiness::dns(context).await;
    }
    Ok(true)
}

async fn take(context: &StepContext<'_>, step: &Step) -> Result<()> {
    if step.is_change() {
        context.outcomes.begin(&step.instance);
        context.announce(&step.instance);
        let reason = match step.task {
            Task::Init(_) => "kubeadm init".to_owned(),
            Task::Join(..) => "kubeadm join".to_owned(),
            Task::Leave(_) => format!("the removal of Node {}", step.node),
            Task::Reset { .. } => "kubeadm reset".to_owned(),
            _ => describe(step).object,
        };
        context.outcomes.reporter.emit(Event::Waiting {
            instance: step.instance.clone(),
            reason,
        });
    }
    match (&step.task, step.machine.as_ref().map(Arc::clone)) {
        (Task::InstallAddons(_), _) => joining::install_addons(context).await?,
        (Task::Leave(how), _) => leaving::leave(context, step, how).await?,
        (Task::Keep(..), _) | (_, None) => {}
        (Task::Install(_), Some(machine)) => joining::install(context, &machine).await?,
        (Task::LoadImages(all), Some(machine)) => {
            joining::load_images(context, &machine, all).await?
        }
        (Task::Init(_), Some(machine)) => joining::init(context, &machine).await?,
        (Task::Join(..), Some(machine)) => joining::join(context, &machine).await?,
        (Task::Configure(_), Some(machine)) => joining::set_up(context, &machine).await?,
        (Task::Schedule(open), Some(machine)) => {
            joining::schedule(context, &machine, *open).await?
        }
        (Task::MakeVolumes(count), Some(machine)) => {
            joining::make_volumes(context, &machine, *count).await?
        }
        (Task::EraseVolumes(all), Some(machine)) => {
            leaving::erase_volumes(context, &machine, all).await?
        }
        (Task::Reset { disks, .. }, Some(machine)) => {
            leaving::reset(context, &machine, *disks).await?
        }
        (Task::Uncordon, Some(machine)) => leaving::uncordon(context, &machine.node).await?,
        (Task::RenewCertificates(_), Some(machine)) => upgrading::renew(context, &machine).await?,
        (Task::RenewKubeletCertificate, Some(machine)) => {
            upgrading::renew_kubelet(context, &machine).await?
        }
        (Task::UpgradeControlPlane { from, to, is_first }, Some(machine)) => {
            upgrading::control_plane(context, &machine, from, to, *is_first).await?;
        }
        (Task::UpgradeKubelet { from, to, drains }, Some(machine)) => {
            upgrading::kubelet(context, &machine, from, to, *drains).await?;
        }
    }
    context.outcomes.did(Operation::Step(step));
    Ok(())
}
