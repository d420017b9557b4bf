//! Which of an instance's `beforeRollout` Jobs have to run.

use std::sync::Arc;

use lodestate_model::{Key, json::text};
use serde_json::Value;

use super::context::Context;
use crate::{
    evaluate::{Evaluated, Wanted},
    kinds::pods,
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
