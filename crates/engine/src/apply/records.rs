//! Creating a record set in the same write that deletes those that cannot stand beside it,
//! so that a name which changes between A and CNAME resolves all the while.

use super::recorder::Recorder;
use crate::{
    error::Result,
    evaluate::Wanted,
    kinds,
    plan::{Marks, approval::beyond},
    provider::Stored,
    report::Action,
    state::EntryId,
    targets::Targets,
};

pub(super) async fn create(
    recorder: &Recorder,
    targets: &Targets,
    wanted: &Wanted,
    after: &Stored,
) -> Result<()> {
    let key = wanted.key();
    let mut rivals = Vec::new();
    for rival in kinds::rival_records(key) {
        let entry_id = EntryId::owned(&rival);
        let Some(entry) = recorder.journal.entry(&entry_id) else {
            continue;
        };
        let marks = Marks::of(&recorder.context, Some(&entry));
        let found = targets.read(wanted.target(), &rival).await?;
        let Some(found) = found.filter(|it| marks.include_all(&it.owners)) else {
            continue;
        };
        // An address that the plan did not know may have turned out to be a host name.
        let removal = recorder.plan.removals.get(&entry_id);
        if removal.is_none_or(|it| it.action != Some(Action::Delete)) {
            return Err(beyond(&rival, "it is no longer wanted"));
        }
        rivals.push((rival, found));
    }
    let written = targets.replace(wanted.target(), &rivals, key, after).await;
    written.map_err(|error| error.about(key))
}
