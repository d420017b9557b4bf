//! Looking at a whole plan for harm that no single operation shows, such as a workload
//! that leaves its data behind. Each guard gives refusals or warnings. Only
//! [`hand_over_claims`] changes the plan, and only in its order.

mod contents;
mod databases;
mod empty_files;
mod guarded_paths;
mod identity;
mod ingresses;
mod likely_renames;
mod live;
mod mounts;
mod names;
mod neighbours;
mod offers;
mod old_credentials;
mod passwords;
mod patches;
mod records;
mod routes;
mod stranded;
mod variables;
mod volumes;

use super::{context::Context, operations::Plan};
use crate::{error::Error, error::Result, evaluate::Desired};

pub(super) use mounts::hand_over_claims;
pub(crate) use passwords::rotations;

/// Why `plan` must not be applied. `unpinned` is what the checkout wants, if no lock file
/// says that the state is its own.
pub(super) async fn refusals(
    context: &Context,
    plan: &Plan,
    unpinned: Option<&Desired>,
) -> Result<Vec<Error>> {
    let foreign = unpinned.and_then(|wants| identity::foreign_state(context, plan, wants));
    let mut refusals = Vec::from_iter(foreign.or_else(|| identity::lost_state(context, plan)));
    if refusals.is_empty() {
        refusals = names::refusals(context, plan);
    }
    // Each of those explains whatever the others would find.
    if refusals.is_empty() {
        match context.rollback {
            Some(_) => refusals.extend(old_credentials::refusals(context, plan)),
            None => refusals.extend(empty_files::refusals(context, plan)),
        }
        refusals.extend(databases::refusals(context, plan));
        refusals.extend(contents::refusals(context, plan));
        refusals.extend(passwords::refusals(context, plan).await?);
        refusals.extend(routes::refusals(context, plan).await?);
        refusals.extend(offers::refusals(context, plan).await?);
        refusals.extend(ingresses::refusals(context, plan).await?);
        refusals.extend(records::refusals(context, plan).await?);
        refusals.extend(volumes::refusals(context, plan).await?);
        refusals.extend(mounts::refusals(context, plan).await?);
    }
    Ok(refusals)
}

/// What the user should know of a plan that is not refused.
pub(super) async fn warnings(context: &Context, plan: &Plan) -> Result<Vec<String>> {
    let mut warnings = Vec::from_iter(likely_renames::warnings(context, plan));
    warnings.extend(offers::warning(context, plan));
    warnings.extend(guarded_paths::warnings(context, plan).await?);
    warnings.extend(stranded::warnings(context));
    warnings.extend(patches::warnings(context, plan).await?);
    Ok(warnings)
}
