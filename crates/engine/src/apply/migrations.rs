//! Running a workload's `beforeRollout`: one attempt, and never beside another.

use std::sync::Arc;

use lodestate_model::HookPhase;

use super::hooks::Hooks;
use crate::{
    code::Code,
    error::Result,
    evaluate::Wanted,
    kinds::{self, Readiness, assess},
    kube::Resource,
    object::is_terminating,
    plan::{
        hooks::title,
        migrations::{image, version},
    },
    state::StateChange,
};

const PHASE: HookPhase = HookPhase::BeforeRollout;

/// Whether `wanted` is written before a migration, whose pod may need it. A Service waits, as it
/// may change what the old pods serve.
pub(super) fn comes_before(job: &Wanted, wanted: &Wanted) -> bool {
    let key = wanted.key();
    !wanted.pending && kinds::of(key).rank < kinds::of(job.key()).rank && !key.is("", "Service")
}

/// A Job that succeeds is deleted, and one that fails stays to be looked at.
pub(super) async fn run(hooks: &Hooks<'_>, job: &Arc<Wanted>) -> Result<()> {
    let recorder = &hooks.objects.recorder;
    let own = image(job.key(), job.body());
    let running = async {
        hooks.progress.start();
        recorder.introduce_hook(job);
        recorder.journal.commit().await?;
        let earlier = finish_earlier(hooks, job).await?;
        if earlier.as_deref() != Some(own) {
            if let Some(other) = earlier {
                record(hooks, job, other).await?;
            }
            hooks.run(job, PHASE).await?;
        }
        record(hooks, job, own.to_owned()).await?;
        hooks.discard(job, PHASE).await
    };
    running.await.map_err(|error| error.about(title(PHASE)))
}

/// Waits for the Job that a killed run has left. Returns its image if it has succeeded.
async fn finish_earlier(hooks: &Hooks<'_>, job: &Wanted) -> Result<Option<String>> {
    let objects = hooks.objects;
    let key = job.key();
    let cluster = objects.targets.clusters.get(job.target())?;
    let live = cluster
        .fresh(&Resource::builtin("batch/v1", "Job"), key)
        .await?;
    let uid = objects
        .recorder
        .journal
        .entry(&job.entry_id)
        .and_then(|it| it.uid);
    let owner = &objects.recorder.context.owner;
    let has_nodes = objects.targets.access.of(job.target()).has_nodes;
    let Some(live) =
        live.filter(|it| has_nodes && owner.owns(it, uid.as_deref()) && !is_terminating(it))
    else {
        return Ok(None);
    };
    let its_image = image(key, &live).to_owned();
    match assess(&live, &live) {
        Readiness::Ready => Ok(Some(its_image)),
        Readiness::Failed(_) => Ok(None),
        _ => {
            hooks.progress.notice(&format!(
                "waiting for {key}, which an earlier run has started"
            ));
            match objects.waits.until_ready(job, hooks.progress).await {
                Err(error)
                    if error.code() == Code::NotReady && its_image != image(key, job.body()) =>
                {
                    Ok(None)
                }
                ended => ended.map(|()| Some(its_image)),
            }
        }
    }
}

async fn record(hooks: &Hooks<'_>, job: &Wanted, image: String) -> Result<()> {
    let recorder = &hooks.objects.recorder;
    let instance = recorder.context.desired.instances.get(&job.instance);
    recorder
        .journal
        .record(instance.map(|it| StateChange::Migrated {
            instance: it.original.clone(),
            job: job.key().clone(),
            image: version(&recorder.context, &it.name, &image),
        }));
    recorder.journal.commit().await
}
