//! Which of an instance's `beforeRollout` Jobs have to run, and what becomes of the others.

use std::sync::Arc;

use lodestate_model::{
    Key,
    json::{items, text},
    pods::MIGRATION_GATE,
};
use serde_json::Value;

use super::{context::Context, removal::Removal};
use crate::{
    code::Code,
    error::Error,
    evaluate::{Evaluated, Wanted},
    hint::Hint,
    kinds::{Readiness, assess, pods},
    report::Action,
};

/// Those that have not succeeded with their image yet. A rollback runs none. Only these are
/// wanted, so what is left of any other is pruned.
pub(crate) fn due<'a>(
    context: &'a Context,
    evaluated: &'a Evaluated,
) -> impl Iterator<Item = &'a Arc<Wanted>> {
    let done = &context.state.inventory.migrations;
    let all = evaluated
        .migrations
        .iter()
        .filter(|_| context.rollback.is_none());
    all.filter(|job| !done.has_run(job.key(), image(job.key(), job.body())))
}

pub(crate) fn image<'a>(key: &Key, job: &'a Value) -> &'a str {
    text(&pods::spec(key, job)["containers"][0]["image"])
}

/// For a `live` object that is to be pruned. If it is a migration that an earlier run has left,
/// it is not cut off half way, and its success is not forgotten.
pub(super) fn wind_up(removal: &mut Removal, live: &Value) {
    let key = &removal.entry_id.key;
    let gates = items(&pods::spec(key, live)["readinessGates"]);
    if gates.iter().all(|it| it["conditionType"] != MIGRATION_GATE) {
        return;
    }
    match assess(live, live) {
        Readiness::Ready => removal.migrated = Some(image(key, live).to_owned()),
        Readiness::Failed(_) => {}
        _ => removal.set(Action::Keep, "it is a migration, and is still running"),
    }
}

/// A rollback runs no migration, so it cannot go to a revision that has failed before its own.
pub(super) fn refusals(context: &Context) -> Vec<Error> {
    let done = &context.state.inventory.migrations;
    let jobs = context.desired.results().flat_map(|(_, it)| &it.migrations);
    let refusal = |job: &Arc<Wanted>| {
        let rollback = context.sparing(&job.instance).filter(|it| !it.is_good)?;
        let image = image(job.key(), job.body());
        let message = format!(
            "revision {} has not migrated `{}` for {image}, and a rollback runs no migration. Apply that \
             version instead",
            rollback.revision, job.instance
        );
        let refusal = Error::of(Code::NotReady, message);
        (!done.has_run(job.key(), image))
            .then(|| refusal.hint(Hint::Force(Some(job.instance.clone()))))
    };
    jobs.filter_map(refusal).collect()
}
