//! Deleting the data that a Secret stands for, such as a database in a server.

use lodestate_model::data::{self, Deletion};
use serde_json::Value;

use super::{errand::Errand, objects::Objects, progress::Progress};
use crate::{
    error::Result, kube::Resource, object::decode, plan::Removal, report::Action, state::EntryId,
};

/// Runs the Job that the `live` object of `removal` has for that, if it has one.
pub(super) async fn delete(
    objects: &Objects,
    removal: &Removal,
    live: &Value,
    progress: &Progress,
) -> Result<()> {
    let Objects {
        recorder, targets, ..
    } = objects;
    let key = &removal.entry_id.key;
    let what = live["metadata"]["annotations"][data::ANNOTATION].as_str();
    let deletion =
        what.and_then(|_| serde_json::from_str(&decode(&live["data"][data::DELETION])).ok());
    let (Some(what), Some(Deletion { job, claim })) = (what, deletion) else {
        return Ok(());
    };
    if !targets.access.of(&removal.target).has_nodes {
        return Ok(());
    }
    let api = targets.clusters.api(&removal.target).await?;
    if let Some(claim) = claim {
        let claim = Resource::pvcs().key(&key.target, &key.namespace, &claim);
        let removal = recorder.plan.removals.get(&EntryId::owned(&claim));
        let goes_too = removal.is_some_and(|it| it.action == Some(Action::Delete));
        if goes_too || api.get(&Resource::pvcs(), &claim).await?.is_none() {
            return Ok(());
        }
    }
    let errand = Errand::start((targets, &removal.target), (live, false), "drop", job).await?;
    let ended = errand.finish(progress).await;
    if ended.is_ok() {
        let said = errand.log(data::CONTAINER).await.unwrap_or_default();
        said.lines().for_each(|it| progress.notice(it));
    }
    errand.delete().await?;
    ended.map_err(|error| {
        error
            .about(format!("cannot delete {what}"))
            .add_line(format!(
                "That takes its server to be running, with the password of the last apply: if that has changed, apply first. \
                 To leave it there, run `lodestate forget {}`",
                removal.instance()
            ))
    })
}
