//! Deleting the data that a Secret stands for, such as a database in a server.

use lodestate_model::{
    data::{self, Deletion},
    json::for_each_text,
};
use serde_json::Value;

use super::{errand::Errand, objects::Objects, progress::Progress};
use crate::{
    error::Result, kinds::data::stood_for, kube::Resource, plan::Removal, report::Action,
    state::EntryId,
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
    let Some((
        what,
        Deletion {
            mut job,
            claim,
            login,
        },
    )) = stood_for(live)
    else {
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
    // A kept Secret is never updated, so one that is still wanted has today's password.
    let mut wanted = recorder
        .context
        .desired
        .objects
        .values()
        .map(|it| &it.wanted);
    let current = wanted.find(|it| {
        (&it.key().target, &it.key().namespace) == (&key.target, &key.namespace)
            && stood_for(it.body()).is_some_and(|(_, other)| other.login == login)
    });
    if let Some(current) = current {
        for_each_text(&mut job, &mut |text| {
            if *text == key.name {
                text.clone_from(&current.key().name);
            }
        });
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
                "That takes its server to be running, with the password that its instance was last applied with. \
                 To leave it there, run `lodestate forget {}`",
                removal.instance()
            ))
    })
}
