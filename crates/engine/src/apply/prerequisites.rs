//! What has to be written before an object, whichever instance it belongs to.

use std::sync::Arc;

use lodestate_model::Role;

use super::{objects::Objects, progress::Progress, recorder::Recorder, write::CATCH_UP};
use crate::{
    error::Result,
    evaluate::{Declared, Wanted},
    kinds,
    plan::Decision,
};

/// Writes the Namespace, the CRD and the content that `wanted` needs, and for a hook the
/// network policies of its pods.
pub(super) async fn write(objects: &Objects, wanted: &Wanted, progress: &Progress) -> Result<()> {
    let Recorder { context, plan, .. } = &objects.recorder;
    let key = wanted.key();
    let changing = |declared: Option<&Declared>| {
        plan.objects
            .get(&declared?.wanted.entry_id)
            .filter(|decision| decision.action.is_some())
    };
    if let Some(namespace) = changing(context.desired.owner(&kinds::namespace_of(key))) {
        objects.ensure(namespace, progress).await?;
    }
    if let Some(crd) = changing(context.desired.crd(key))
        && !objects.ensure(crd, progress).await?.facts.ready
    {
        objects.waits.until_ready(&crd.wanted, progress).await?;
    }
    let ahead = &context.desired.written_ahead;
    if !ahead.is_empty() {
        for key in kinds::pods::content(key, wanted.body())
            .iter()
            .filter(|it| ahead.contains(it))
        {
            if let Some(content) =
                changing(context.desired.owner(key)).filter(|it| !it.wanted.pending)
            {
                objects.ensure(content, progress).await?;
            }
        }
    }
    if wanted.object.hook.is_some() {
        let decisions = plan
            .objects
            .values()
            .filter(|it| it.action.is_some() && !it.wanted.pending);
        let is_its_policy = |it: &&Arc<Decision>| {
            it.wanted.object.role == Some(Role::Policy) && it.wanted.instance == wanted.instance
        };
        for policy in decisions.filter(is_its_policy) {
            objects.ensure(policy, progress).await?;
        }
    }
    // What runs once may not get a second try at a Service that is about to answer.
    if kinds::of(key).runs_as_hook() {
        objects.waits.until_traffic_has_switched().await;
    }
    if wanted.target().is_cluster() {
        let cluster = objects.targets.clusters.get(wanted.target())?;
        cluster
            .discover(wanted.object.api_version(), &key.kind, CATCH_UP)
            .await?;
    }
    Ok(())
}
