//! A CNAME cannot stand beside other records, and only the project's own can make way.

use futures::future::try_join_all;
use lodestate_model::Key;

use crate::{
    code::Code,
    error::{Error, Result},
    evaluate::Wanted,
    kinds,
    plan::{Marks, context::Context, decision::Writes, operations::Plan},
    report::Action,
    state::EntryId,
};

pub(super) async fn refusals(context: &Context, plan: &Plan) -> Result<Vec<Error>> {
    let mut checks = Vec::new();
    for decision in plan.objects.values() {
        if matches!(decision.writes, Writes::Provider { before: None, .. })
            && !decision.wanted.pending
        {
            for rival in kinds::rival_records(decision.wanted.key()) {
                checks.push(check(context, plan, &decision.wanted, rival));
            }
        }
    }
    Ok(try_join_all(checks).await?.into_iter().flatten().collect())
}

async fn check(
    context: &Context,
    plan: &Plan,
    wanted: &Wanted,
    rival: Key,
) -> Result<Option<Error>> {
    let entry_id = EntryId::owned(&rival);
    let removal = plan
        .removals
        .get(&entry_id)
        .filter(|it| it.action == Some(Action::Delete));
    let marks = Marks::of(context, removal.map(|it| &it.entry));
    let obstacle = match context.desired.owner(&rival) {
        Some(other) => format!(
            "`{}` wants {rival}: give one of them another name",
            other.wanted.instance
        ),
        None => match context.observed.external(wanted.target(), &rival).await? {
            None => return Ok(None),
            Some(found) if removal.is_some() && marks.include_all(&found.owners) => {
                return Ok(None);
            }
            Some(found) if found.owners.is_empty() => format!("{rival} is there: remove it first"),
            Some(found) => format!(
                "{rival} belongs to {}: drop it there first",
                found.owners.join(" and ")
            ),
        },
    };
    let message = format!(
        "{}: a CNAME must be alone under its name, and {obstacle}",
        wanted.key()
    );
    Ok(Some(Error::of(Code::NotOwned, message)))
}
