//! Deciding about an object that the project owns: create, update, adopt or replace.

use std::{collections::BTreeSet, sync::Arc};

use lodestate_model::{Key, Mode, Role, json::entries};
use serde_json::Value;

use super::{
    by_hand, creation, pods, replace,
    resolved::{Phase, Resolved},
    sparing, update,
};
use crate::{
    error::Result,
    helm::takeover::RELEASE_NAME,
    hint::Hint,
    kinds::{self, Lifetime, Readiness, assess, jobs},
    kube::fields::{self, Path},
    object::is_terminating,
    owner,
    plan::{
        context::Other,
        decision::{Decision, ObservedFacts},
        diff,
    },
    report::Action,
    state::{self, Entry},
};

pub(super) async fn decide(resolved: &Resolved<'_>, live: Option<Arc<Value>>) -> Result<Decision> {
    let Resolved {
        context,
        wanted,
        recorded,
        ..
    } = resolved;
    let own = live
        .as_ref()
        .filter(|it| context.owner.owns(it, recorded.uid()));
    if context.rollback.is_some() && own.is_some() == live.is_some() {
        let staying = own.filter(|it| !is_terminating(it));
        if let Some(decision) = Box::pin(sparing::object(resolved, staying)).await? {
            return Ok(decision);
        }
    }
    let live = match live {
        Some(live) if !is_terminating(&live) => live,
        leaving => return create(resolved, leaving).await,
    };
    let ours = context.owner.owns(&live, recorded.uid());
    if !ours && wanted.object.mode == Mode::Ensure {
        return Ok(Decision::foreign(wanted, true));
    }
    // As under Helm. Only one that Helm has left with no owner can be adopted.
    let annotations = &live["metadata"]["annotations"];
    let is_ownerless = owner::project_of(&live).is_none() && annotations[RELEASE_NAME].is_null();
    if !ours
        && wanted.object.role == Some(Role::SharedCrd)
        && !(is_ownerless && context.permits.adopt.allows(&wanted.instance))
    {
        let note = format!(
            "{} stays as it is: it {}",
            wanted.key(),
            owner::describe_other(&live)
        );
        return Ok(Decision::foreign(wanted, true).noting(note));
    }
    let is_job = kinds::of(wanted.key()).lifetime == Lifetime::Job;
    if ours && is_job && matches!(assess(&live, &live), Readiness::Failed(_)) {
        let fields = diff::between(&live, &diff::overlaid(&live, wanted.body()));
        return Box::pin(replace::decide(
            resolved,
            live,
            fields,
            "its last run failed",
        ))
        .await;
    }
    let mut added = BTreeSet::new();
    if ours && wanted.object.mode == Mode::Own {
        added = by_hand::added(wanted, &live);
    }
    let is_reset = context.permits.reset.allows(&wanted.instance);
    let reset = if is_reset {
        std::mem::take(&mut added)
    } else {
        BTreeSet::new()
    };
    let mut decision = existing(resolved, live.clone(), ours, reset).await?;
    // Some follow from a field that is put back, as a Service's traffic policy does from its type.
    added.retain(|path| {
        !decision.removes(path)
            && decision
                .fields
                .iter()
                .all(|it| it.path != fields::display(path))
    });
    if decision.action != Some(Action::Replace) {
        decision.added_by_hand = added
            .iter()
            .map(|path| by_hand::describe(&live, path))
            .collect();
    }
    if kinds::of(wanted.key()).pod_template.is_some() {
        Box::pin(pods::consider(resolved, &live, &mut decision)).await?;
    }
    Ok(decision)
}

/// `reset` are the fields to remove, though the project never set them.
async fn existing(
    resolved: &Resolved<'_>,
    live: Arc<Value>,
    ours: bool,
    reset: BTreeSet<Path>,
) -> Result<Decision> {
    let Resolved {
        context, wanted, ..
    } = resolved;
    // A count that was left to an autoscaler is ours again once that is gone.
    let replicas = &wanted.body()["spec"]["replicas"];
    let is_yielding = !replicas.is_null() && *replicas != live["spec"]["replicas"];
    if let Some(decision) = resolved
        .still_in_sync(&live)
        .filter(|_| ours && reset.is_empty() && !is_yielding && !resolved.protection_changes(&live))
    {
        return Ok(decision);
    }
    let other = (!ours && !is_unclaimed(wanted.key(), &live)).then(|| Other::of(&live));
    let mut decision = Box::pin(update::decide(resolved, live, !ours, reset)).await?;
    if let Some(other) = other {
        let hint = Hint::Adopt(wanted.instance.clone());
        let refusal = context.refuse_adoption(&wanted.instance, wanted.key(), &other, hint);
        decision.refusal = refusal.or(decision.refusal);
        if decision.action != Some(Action::Replace) {
            decision.action = Some(Action::Adopt);
        }
        decision.notes.insert(0, format!("it {}", other.words));
    }
    Ok(decision)
}

/// Whether Kubernetes or Lodestate has made `live` by itself, and nobody has laid claim to it since.
fn is_unclaimed(key: &Key, live: &Value) -> bool {
    let is_for_state = live["metadata"]["labels"][state::LABEL] == "namespace";
    let is_tool = |manager: &str| by_hand::is_tool(live, manager);
    // Nobody is on record for the edits of an object that was made with no field.
    let is_untouched = match fields::entries(live).next() {
        Some(_) => fields::owned(live, is_tool).is_empty(),
        None => entries(&diff::essence(live)).all(|(field, _)| field == "secrets"),
    };
    let is_automatic = kinds::is_in_every_namespace(key) && is_untouched;
    owner::project_of(live).is_none()
        && (is_for_state || is_automatic || kinds::is_remade_role(live))
}

async fn create(resolved: &Resolved<'_>, leaving: Option<Arc<Value>>) -> Result<Decision> {
    let wanted = resolved.wanted;
    let entry = resolved.recorded.entry.as_ref();
    let is_job = kinds::of(wanted.key()).lifetime == Lifetime::Job;
    let expires = is_job && wanted.body()["spec"]["ttlSecondsAfterFinished"].is_number();
    // A rollback records a Job as done though it leaves none.
    let may_be_gone = |entry: &&Entry| {
        expires || (is_job && entry.uid.is_none() && !resolved.context.forces(&wanted.instance))
    };
    if let Some(entry) = entry.filter(may_be_gone).filter(|it| wanted.is_done_in(it)) {
        // A run that did not wait for it has recorded it as done.
        let (events, selection) = jobs::warnings(&wanted.key().namespace);
        let events = resolved
            .cluster
            .list(&events, &selection)
            .await
            .unwrap_or_default();
        if let Some(failure) = jobs::failure_of(entry.uid.as_deref(), &events) {
            return Ok(Decision::creation(wanted, leaving).noting(&failure));
        }
        let done_digest = Some(wanted.done_digest());
        let facts = ObservedFacts {
            uid: entry.uid.clone(),
            done_digest,
            ready: true,
            ..ObservedFacts::default()
        };
        return Ok(Decision::unchanged(wanted, facts));
    }
    if leaving.is_some() {
        let decision = Decision::creation(wanted, leaving);
        return Ok(decision.noting("it is being deleted, and is created again once it is gone"));
    }
    let mut decision = Decision::creation(wanted, None);
    if !expires && resolved.recorded.uid().is_some() {
        decision = decision.noting("deleted outside Lodestate");
    }
    match resolved.phase {
        Phase::Apply => Ok(decision),
        Phase::Plan { .. } => creation::check(resolved, decision).await,
    }
}
