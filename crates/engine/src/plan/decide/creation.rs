//! Checking at plan that an object can be created.

use std::sync::Arc;

use lodestate_model::Role;

use super::{
    resolved::{Phase, Resolved},
    unique,
};
use crate::{
    code::Code,
    error::{Error, Result},
    evaluate::{Desired, Wanted},
    exposure, kinds,
    kube::{Resource, fields::MANAGER, schema},
    object::is_terminating,
    plan::{
        context::{Context, Recorded},
        decision::{Decision, UNCHECKED},
        observed::{DryRun, Read},
    },
};

/// Dry-runs the creation, unless that has to wait for something else that the run creates.
pub(super) async fn check(resolved: &Resolved<'_>, mut decision: Decision) -> Result<Decision> {
    let key = resolved.wanted.key();
    if lacks_namespace(resolved).await? {
        if resolved
            .context
            .desired
            .owner(&kinds::namespace_of(key))
            .is_none()
        {
            let message = format!(
                "the namespace {} does not exist, and no instance creates it",
                key.namespace
            );
            return Err(Error::of(Code::NotFound, message));
        }
    } else {
        let Err(error) = resolved
            .dry_run(DryRun::Apply(resolved.marked(), MANAGER))
            .await
        else {
            return Ok(decision);
        };
        decision.blocked = Box::pin(unique::holders(resolved, &error)).await;
        if decision.blocked.is_none() && !resolved.may_pass_later(&error) {
            return Err(error.into());
        }
    }
    Box::pin(check_schema(resolved)).await?;
    Ok(decision.noting(UNCHECKED))
}

/// Checks a hook as a new object, whether or not there is one of its name. What is missing
/// for it, an earlier hook may make.
pub(crate) async fn check_hook(
    context: &Context,
    wanted: &Arc<Wanted>,
    crd_changes: bool,
) -> Result<()> {
    let key = wanted.key();
    let check = async {
        let cluster = context.observed.cluster(wanted.target()).await?;
        let Some(resource) = cluster
            .discovery()
            .exact(wanted.object.api_version(), &key.kind)
            .cloned()
        else {
            return check_by_crd(&context.desired, wanted).unwrap_or(Ok(()));
        };
        let resolved = Resolved {
            context,
            phase: Phase::Plan { crd_changes },
            wanted,
            recorded: &Recorded::of(&context.state, &wanted.entry_id),
            cluster,
            resource,
        };
        if !lacks_namespace(&resolved).await? {
            match resolved.dry_run(DryRun::Create(&resolved.marked())).await {
                Err(error) if error.may_be_over_namesake() => return Ok(()),
                Err(error) if resolved.may_pass_later(&error) => {}
                answer => return answer.map(drop).map_err(Error::from),
            }
        }
        check_schema(&resolved).await
    };
    check
        .await
        .map_err(|error| exposure::without_credentials(error, wanted.body()).about(key))
}

async fn lacks_namespace(resolved: &Resolved<'_>) -> Result<bool> {
    let key = resolved.wanted.key();
    let comes_with_cluster = kinds::is_permanent(&kinds::namespace_of(key));
    if key.namespace.is_empty() || (comes_with_cluster && resolved.context.lacks_cluster(key)) {
        return Ok(false);
    }
    match resolved
        .cluster
        .get(
            &Resource::namespaces(),
            &kinds::namespace_of(key),
            Read::Cached,
        )
        .await
    {
        Err(error) if error.is_forbidden() => Ok(false),
        live => Ok(live?.is_none_or(|live| is_terminating(&live))),
    }
}

/// For a manifest that the server cannot dry-run yet.
pub(super) async fn check_schema(resolved: &Resolved<'_>) -> Result<()> {
    let Resolved {
        context, wanted, ..
    } = resolved;
    // The one in the cluster may be someone else's, and stay.
    let is_shared = context
        .desired
        .crd(wanted.key())
        .is_some_and(|it| it.wanted.object.role == Some(Role::SharedCrd));
    let stays = is_shared && resolved.phase == (Phase::Plan { crd_changes: false });
    if let Some(verdict) = check_by_crd(&context.desired, wanted).filter(|_| !stays) {
        return verdict;
    }
    match resolved.cluster.schemas(&resolved.resource).await {
        Some(document) => refuse(&schema::faults(&document, wanted.body())),
        None => Ok(()),
    }
}

/// None unless the project has the CustomResourceDefinition of `wanted`.
pub(super) fn check_by_crd(desired: &Desired, wanted: &Wanted) -> Option<Result<()>> {
    let crd = &desired
        .crd(wanted.key())
        .filter(|it| kinds::is_crd(it.wanted.key()))?
        .wanted;
    Some(refuse(&schema::faults_by_crd(
        crd.body(),
        wanted.body(),
        desired.has_mutating_webhook,
    )))
}

fn refuse(faults: &[String]) -> Result<()> {
    match faults {
        [] => Ok(()),
        _ => Err(Error::of(
            Code::InvalidObject,
            faults[..faults.len().min(10)].join("; "),
        )),
    }
}
