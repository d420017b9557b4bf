//! The databases that other projects have made on a server.

use lodestate_model::{Key, data::SERVER};
use serde_json::Value;

use super::{reason::Reason, routes::writer_of_outputs};
use crate::{
    error::Result,
    kube::{Resource, Selection},
    owner,
    plan::{context::Context, observed::ObservedCluster},
};

/// For a `live` workload that may be such a server. They are known by the Jobs that have made them.
pub(super) async fn at_stake(
    context: &Context,
    cluster: &dyn ObservedCluster,
    live: &Value,
) -> Result<Option<Reason>> {
    let tag = live["metadata"]["annotations"][SERVER].as_str();
    let Some(tag) = tag.filter(|_| writer_of_outputs(context).is_some()) else {
        return Ok(None);
    };
    let selection = Selection {
        labels: format!("{SERVER}={tag}"),
        ..Selection::default()
    };
    let jobs = match cluster
        .list(&Resource::builtin("batch/v1", "Job"), &selection)
        .await
    {
        Err(error) if error.is_forbidden() => return Ok(None),
        listed => listed?,
    };
    Ok(jobs.iter().find_map(|job| {
        let project = context.owner.other_project(job)?;
        Some(Reason {
            is_traffic: true,
            ..Reason::firm(format!(
                "the project `{}` has a database on it, by {}, which has to go first",
                owner::id_in(project),
                Key::of("", job)
            ))
        })
    }))
}
