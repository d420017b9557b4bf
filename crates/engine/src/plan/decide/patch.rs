//! Deciding about a patch of someone else's object.

use serde_json::{Value, json};

use super::{prediction, resolved::Resolved, rivals::Merge};
use crate::{
    code::Code,
    error::{Error, Result},
    hint::Hint,
    kube::fields,
    object, owner,
    plan::{
        decision::{Decision, KubernetesWrite, ObservedFacts, UNCHECKED, Writes},
        diff,
        observed::DryRun,
        rewrite::{Rewrite, second_hand},
    },
    report::Action,
};

pub(super) async fn decide(resolved: &Resolved<'_>, live: &Value) -> Result<Decision> {
    if let Some(decision) = resolved.still_in_sync(live) {
        return Ok(decision);
    }
    let Resolved {
        context,
        wanted,
        recorded,
        ..
    } = resolved;
    let patcher = wanted.entry_id.patcher.as_deref().unwrap_or_default();
    let patch = |rewrite: Rewrite, fields| {
        Decision::new(
            wanted,
            Action::Patch,
            Writes::Kubernetes(KubernetesWrite::Patch(rewrite.into())),
            fields,
        )
    };
    let mut rewrite = Rewrite::new(
        context,
        &wanted.entry_id,
        &recorded.overwritten,
        live,
        wanted.body().clone(),
    );
    let after = match resolved
        .dry_run(DryRun::Apply(rewrite.body.clone(), patcher))
        .await
    {
        Err(error) if error.was_not_asked() => {
            let schemas = resolved.cluster.schemas(&resolved.resource).await;
            let patched = Merge::patched(live, &rewrite.body);
            let after = prediction::settled(live, patched, schemas.as_deref());
            let changes = diff::between(live, &after);
            let entry = recorded.entry.as_ref();
            if changes.is_empty()
                && entry.is_some_and(|it| it.uid == object::uid(live) && wanted.is_done_in(it))
            {
                return Ok(Decision::unchanged(wanted, ObservedFacts::of(wanted, live)));
            }
            return Ok(patch(rewrite, changes).noting(UNCHECKED));
        }
        Err(error) if resolved.may_pass_later(&error) => {
            return Ok(patch(rewrite, diff::created(wanted.body())).noting(UNCHECKED));
        }
        after => after?,
    };
    let held = fields::owned(live, |manager| manager == patcher);
    let holds = fields::owned(&after, |manager| manager == patcher);
    let changes = diff::between(live, &after);
    // Setting what another patch has set changes nothing now, and keeps it there when
    // that one goes.
    if changes.is_empty() && held == holds && rewrite.restored.is_empty() {
        return Ok(Decision::unchanged(wanted, ObservedFacts::of(wanted, live)));
    }

    let ours = context.owner.patcher_prefix();
    let by_this_project = fields::owned(live, |manager| manager.starts_with(&ours));
    let by_other_projects = fields::owned(live, |it| context.owner.is_foreign_patcher(it));
    let by_anyone = fields::owned(live, |_| true);
    let by_its_project = fields::owned(live, |manager| manager == fields::MANAGER);
    let is_foreign = context.owner.other_project(live).is_some();
    let mut contested = Vec::new();
    let mut overridden = Vec::new();
    for path in fields::leaves(&holds).filter(|path| !rewrite.restored.contains(*path)) {
        let Some(new) = fields::get(wanted.body(), path) else {
            continue;
        };
        let old = fields::get(live, path);
        rewrite.sets.insert(path.clone(), new.clone());
        let agreed = by_other_projects.contains(path) && old == fields::get(&after, path);
        let found = old.filter(|_| !agreed && *new != json!({})).cloned();
        let mut records = [path.clone(), second_hand(path)].into_iter();
        let is_recorded = records.any(|it| recorded.overwritten.contains_key(&it));
        // What a patch has put back on leaving belongs to nobody.
        let is_left_behind = old.is_some() && is_recorded && !by_anyone.contains(path);
        if by_other_projects.contains(path) && !by_this_project.contains(path) {
            rewrite.overwrites.insert(second_hand(path), found);
        } else if !by_this_project.contains(path) && !is_left_behind {
            rewrite.overwrites.insert(second_hand(path), None);
            rewrite.overwrites.insert(path.clone(), found);
        }
        if by_other_projects.contains(path) && !agreed {
            contested.push(fields::display(path));
        } else if is_foreign && by_its_project.contains(path) && old != fields::get(&after, path) {
            overridden.push(fields::display(path));
        }
    }
    let message = if !contested.is_empty() && !context.may_take(&wanted.instance) {
        Some(format!(
            "another project's patch sets {} differently",
            contested.join(", ")
        ))
    } else if !overridden.is_empty() && context.is_preview {
        Some(format!(
            "it {}, which sets {}",
            owner::describe_other(live),
            overridden.join(", ")
        ))
    } else {
        None
    };
    let refusal = message.map(|message| {
        let refusal = Error::of(Code::NotOwned, message).about(wanted.key());
        context.with_way_on(refusal, Hint::AdoptFields(wanted.instance.clone()))
    });
    let entry = recorded.entry.as_ref();
    let was_applied = entry.is_some_and(|it| it.uid.is_some() && wanted.is_done_in(it));
    let note = if changes.is_empty() {
        Some("its values are there already".to_owned())
    } else {
        diff::editors(live, &after).filter(|_| was_applied)
    };
    Ok(Decision {
        refusal,
        notes: note.into_iter().collect(),
        ..patch(rewrite, changes)
    })
}
