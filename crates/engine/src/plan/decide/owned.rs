//! Deciding about an object that the project owns: create, update, adopt or replace.

use std::{collections::BTreeSet, sync::Arc};

use lodestate_model::{Key, Mode};
use serde_json::{Value, json};

use super::{
    adoption, by_hand, pods, replace,
    resolved::{Phase, Resolved},
    yielding,
};
use crate::{
    code::Code,
    error::{Error, Result},
    hint::Hint,
    kinds::{self, Lifetime, Preparation, Readiness, assess, jobs},
    kube::{
        Resource, Selection,
        fields::{self, MANAGER, Path},
    },
    object::is_terminating,
    owner,
    plan::{
        decision::{Decision, KubernetesWrite, ObservedFacts, UNCHECKED, Writes},
        diff,
        observed::{DryRun, Read},
        records,
    },
    report::Action,
    state,
};

pub(super) async fn decide(resolved: &Resolved<'_>, live: Option<Arc<Value>>) -> Result<Decision> {
    let Resolved {
        context,
        wanted,
        recorded,
        ..
    } = resolved;
    let live = match live {
        Some(live) if !is_terminating(&live) => live,
        leaving => return create(resolved, leaving).await,
    };
    let ours = context.owner.owns(&live, recorded.uid());
    if !ours && wanted.object.mode == Mode::Ensure {
        return Ok(Decision::foreign(wanted, true));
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
        decision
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
    if let Some(decision) = resolved.still_in_sync(&live).filter(|_| {
        ours && reset.is_empty() && !is_yielding && !protection_changes(resolved, &live)
    }) {
        return Ok(decision);
    }
    let metadata = &live["metadata"];
    let made_for_state = metadata["labels"][state::LABEL] == "namespace"
        && metadata["annotations"][owner::ANNOTATION].is_null();
    let other = (!ours && !made_for_state).then(|| owner::describe_other(&live));
    let mut decision = Box::pin(update(resolved, live, !ours, reset)).await?;
    if let Some(other) = other {
        if !context.permits.adopt.allows(&wanted.instance) {
            let refusal = Error::of(
                Code::NotOwned,
                format!("{} exists and {other}", wanted.key()),
            );
            decision.refusal = Some(refusal.hint(Hint::Adopt(wanted.instance.clone())));
        }
        if decision.action != Some(Action::Replace) {
            decision.action = Some(Action::Adopt);
        }
        decision.notes.insert(0, format!("it {other}"));
    }
    Ok(decision)
}

/// Whether `protect` has been set or lifted, and `live` does not say so yet.
fn protection_changes(resolved: &Resolved<'_>, live: &Value) -> bool {
    let protect = owner::is_protected(resolved.wanted.body());
    let entry = resolved.recorded.entry.as_ref();
    owner::is_protected(live) != protect && entry.is_some_and(|entry| entry.protect != protect)
}

async fn create(resolved: &Resolved<'_>, leaving: Option<Arc<Value>>) -> Result<Decision> {
    let wanted = resolved.wanted;
    let entry = resolved.recorded.entry.as_ref();
    let is_job = kinds::of(wanted.key()).lifetime == Lifetime::Job;
    let expires = is_job && wanted.body()["spec"]["ttlSecondsAfterFinished"].is_number();
    if let Some(entry) = entry.filter(|entry| expires && wanted.is_done_in(entry)) {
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
    if resolved.phase != Phase::Apply && !check_creation(resolved).await? {
        decision = decision.noting(UNCHECKED);
    }
    Ok(decision)
}

/// Dry-runs the creation. False if that has to wait for something else that the run creates.
async fn check_creation(resolved: &Resolved<'_>) -> Result<bool> {
    let key = resolved.wanted.key();
    if !key.namespace.is_empty() {
        let namespace = kinds::namespace_of(key);
        let is_missing = match resolved
            .cluster
            .get(&Resource::namespaces(), &namespace, Read::Cached)
            .await
        {
            Err(error) if error.is_forbidden() => false,
            live => live?.is_none_or(|live| is_terminating(&live)),
        };
        if is_missing && resolved.context.desired.owner(&namespace).is_none() {
            let message = format!(
                "the namespace {} does not exist, and no instance creates it",
                key.namespace
            );
            return Err(Error::of(Code::NotFound, message));
        }
        if is_missing {
            return Ok(false);
        }
    }
    match resolved
        .dry_run(DryRun::Apply(resolved.marked(), MANAGER))
        .await
    {
        Err(error) if !resolved.may_pass_later(&error) => Err(error.into()),
        answer => Ok(answer.is_ok()),
    }
}

/// Dry-runs the growth of a StatefulSet's PersistentVolumeClaims, which their class may forbid.
async fn check_growth(resolved: &Resolved<'_>, preparation: &Preparation) -> Result<()> {
    let Resolved {
        cluster, context, ..
    } = resolved;
    let set = resolved.wanted.key();
    let pvcs = Resource::pvcs();
    if !matches!(preparation, Preparation::Grow(_)) {
        return Ok(());
    }
    for pvc in cluster
        .list(&pvcs, &Selection::within(&set.namespace))
        .await?
    {
        let key = Key::of(&set.target, &pvc);
        let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": pvc["spec"]["storageClassName"]}});
        let class = context.desired.owner(&Key::of(&set.target, &class));
        let may_grow_by_then =
            class.is_some_and(|it| it.wanted.body()["allowVolumeExpansion"] == true);
        if let Some(size) = preparation
            .size_for(&set.name, &pvc)
            .filter(|_| !may_grow_by_then)
        {
            let body = json!({
                "apiVersion": "v1", "kind": key.kind, "metadata": {"name": key.name},
                "spec": {"resources": {"requests": {"storage": size}}},
            });
            let grown = cluster
                .dry_run(&pvcs, &key, DryRun::Apply(body, "lodestate-grow"))
                .await;
            grown.map_err(|error| Error::from(error).about(format!("cannot grow {key}")))?;
        }
    }
    Ok(())
}

async fn update(
    resolved: &Resolved<'_>,
    live: Arc<Value>,
    adopting: bool,
    reset: BTreeSet<Path>,
) -> Result<Decision> {
    let wanted = resolved.wanted;
    let kind = kinds::of(wanted.key());
    let mut body = resolved.marked();
    body["metadata"]["uid"] = live["metadata"]["uid"].clone();
    let copies_live_values = yielding::give_way(resolved, &live, &mut body).await?;
    let mut preparations = (kind.preparations)(&live, &body);
    for preparation in &preparations {
        check_growth(resolved, preparation).await?;
    }
    let mut trial = body.clone();
    preparations
        .iter()
        .for_each(|preparation| preparation.hold_back(&live, &mut trial));
    if copies_live_values {
        // They must not overwrite newer ones.
        body["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
    }

    let mut answer = resolved.dry_run(DryRun::Apply(trial, MANAGER)).await;
    // Only the library's defaults can have changed, and those are no reason to run it again.
    let entry = resolved.recorded.entry.as_ref();
    if answer.as_ref().is_err_and(|error| error.code == 422)
        && kind.lifetime == Lifetime::Job
        && entry.is_some_and(|entry| wanted.is_done_in(entry))
    {
        body["spec"]["template"] = live["spec"]["template"].clone();
        answer = resolved.dry_run(DryRun::Apply(body.clone(), MANAGER)).await;
    }
    match &answer {
        Ok(merged) if adopting => {
            answer = adoption::without_dropped_fields(resolved, &live, merged).await
        }
        Ok(merged) if !reset.is_empty() => {
            answer = adoption::without(resolved, merged, &reset).await
        }
        _ => {}
    }
    let checked = answer.is_ok();
    let mut after = match answer {
        Ok(after) => after,
        Err(error) => {
            let guess = diff::overlaid(&live, wanted.body());
            let fields = diff::between(&live, &guess);
            if let Some(immutable) = replace::immutable_fields(resolved, &error, &fields).await? {
                let reason = format!("{immutable} cannot be changed in place");
                return replace::decide(resolved, live, fields, &reason).await;
            }
            if !resolved.may_pass_later(&error) {
                return Err(error.into());
            }
            guess
        }
    };
    preparations
        .iter()
        .for_each(|preparation| preparation.copy_fields(&body, &mut after));
    (kind.mark_made_up)(&live, &body, &mut after);
    let fields = diff::between(&live, &after);
    let marked = resolved.context.owner.has_marked(&live);
    // Without a dry run, a field that was dropped goes unseen.
    let protection_changes = protection_changes(resolved, &live);
    if fields.is_empty() && marked && checked && !adopting && !protection_changes {
        return Ok(Decision::unchanged(
            wanted,
            ObservedFacts::of(wanted, &live),
        ));
    }

    let mut notes: Vec<_> = preparations
        .iter()
        .filter_map(Preparation::note)
        .map(str::to_owned)
        .collect();
    if adopting {
        preparations.insert(0, Preparation::Inherit);
    } else if !reset.is_empty() {
        notes.push("what was added by hand is removed".to_owned());
        preparations.insert(0, Preparation::Reset(reset));
    } else {
        // Whoever removes a field leaves no trace in the object.
        let outside =
            resolved.is_asked_as_before() && fields.iter().any(|it| it.path != "spec.replicas");
        let culprit =
            diff::editors(&live, &after).or(outside.then(|| "changed outside Lodestate".into()));
        notes.extend(culprit.filter(|_| checked));
        notes.extend((!marked).then(|| "its ownership marks were removed".to_owned()));
    }
    let protection = records::protection(owner::is_protected(wanted.body()));
    notes.extend((protection_changes && !adopting).then(|| protection.to_owned()));
    notes.extend((!checked).then(|| UNCHECKED.to_owned()));
    let writes = Writes::Kubernetes(KubernetesWrite::Update {
        live,
        body: body.into(),
        preparations,
    });
    Ok(Decision {
        notes,
        ..Decision::new(wanted, Action::Update, writes, fields)
    })
}
