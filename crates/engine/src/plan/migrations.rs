//! Which of an instance's `beforeRollout` Jobs have to run, and what becomes of the others.

use std::{collections::BTreeSet, sync::Arc};

use lodestate_model::{
    Key,
    json::{items, text},
    pods::ONE_OFF_GATE,
};
use serde_json::Value;

use super::{context::Context, removal::Removal};
use crate::{
    code::Code,
    error::Error,
    evaluate::{Evaluated, Wanted},
    hint::Hint,
    kinds::{Readiness, assess, data::stood_for, pods},
    report::Action,
};

/// Those that have not succeeded with their [`version`] yet. A rollback runs none. Only these are
/// wanted, so what is left of any other is pruned.
pub(crate) fn due<'a>(
    context: &'a Context,
    evaluated: &'a Evaluated,
) -> impl Iterator<Item = &'a Arc<Wanted>> {
    let all = evaluated
        .migrations
        .iter()
        .filter(|_| context.rollback.is_none());
    all.filter(|job| !has_run(context, job))
}

fn has_run(context: &Context, job: &Wanted) -> bool {
    let version = version(context, &job.instance, image(job.key(), job.body()));
    context
        .state
        .inventory
        .migrations
        .has_run(job.key(), &version)
}

/// What a migration of `instance` runs once for: its `image`, and the databases that the instance
/// refers to. A database of another name, or on another volume, is empty.
pub(crate) fn version(context: &Context, instance: &str, image: &str) -> String {
    let desired = &context.desired;
    let needed = desired
        .instances
        .get(instance)
        .into_iter()
        .flat_map(|it| desired.instances.needs(it));
    let objects = needed
        .filter_map(|it| desired.result(it))
        .flat_map(|it| &it.objects);
    let databases = objects.filter_map(|it| stood_for(it.body()));
    let databases =
        databases.map(|(what, it)| format!(", {what} on {}", it.claim.unwrap_or_default()));
    image.to_owned() + &String::from_iter(BTreeSet::from_iter(databases))
}

pub(crate) fn image<'a>(key: &Key, job: &'a Value) -> &'a str {
    text(&pods::spec(key, job)["containers"][0]["image"])
}

/// For a `live` object that is to be pruned. A migration is not cut off half way, and its success
/// is not forgotten. To a rollback, which nobody may have reviewed, any Job may be one.
pub(super) fn wind_up(context: &Context, removal: &mut Removal, live: &Value) {
    let key = &removal.entry_id.key;
    let mut gates = items(&pods::spec(key, live)["readinessGates"]).iter();
    let is_migration = gates.any(|it| it["conditionType"] == ONE_OFF_GATE);
    let is_hook = live["metadata"]["annotations"]["helm.sh/hook"].is_string();
    if !key.is("batch", "Job") || !(is_migration || (context.rollback.is_some() && !is_hook)) {
        return;
    }
    match assess(live, live) {
        Readiness::Ready if is_migration => removal.migrated = Some(image(key, live).to_owned()),
        Readiness::Waiting(_) if live["status"]["active"].as_u64() > Some(0) || is_migration => {
            removal.set(Action::Keep, "it is still running");
        }
        _ => {}
    }
}

/// A rollback runs no migration, so it cannot go to a revision that has failed before its own.
pub(super) fn refusals(context: &Context) -> Vec<Error> {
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
        (!has_run(context, job)).then(|| refusal.hint(Hint::Force(Some(job.instance.clone()))))
    };
    jobs.filter_map(refusal).collect()
}
