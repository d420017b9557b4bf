//! Deciding about an object that the project owns: create, update, adopt or replace.

use std::{collections::BTreeSet, sync::Arc};

use lodestate_model::{Mode, later};
use serde_json::Value;

use super::{
    adoption, diff, immutable,
    quirks::{self, Preparation},
    step::{How, Known, Step, Subject, UNCHECKED},
    yielding,
};
use crate::{
    Action, Error, Result,
    evaluate::Wanted,
    kinds,
    kube::{Write, fields},
    owner::{self, MANAGER},
    ready::{Readiness, assess},
    run::Run,
    state,
};

pub(super) fn merely_used(wanted: &Arc<Wanted>) -> Step {
    Step::settled(wanted, Known { ready: true, foreign: true, ..Known::default() })
}

/// The manifest with our marks on it.
pub(crate) fn stamped(run: &Run, wanted: &Wanted) -> Value {
    let mut body = wanted.body().clone();
    run.owner.stamp(&mut body);
    body
}

/// The manifest that creates the object and can never change one that exists.
pub(crate) fn creation(run: &Run, wanted: &Wanted) -> Value {
    let mut body = stamped(run, wanted);
    // An apply ignores this version when there is no object, and conflicts with any object that there is.
    body["metadata"]["resourceVersion"] = "1".into();
    body
}

pub(super) async fn decide(subject: &Subject<'_>, live: Option<Value>) -> Result<Step> {
    let (run, wanted) = (subject.outlook.run, subject.wanted);
    let live = match live {
        Some(live) if !kinds::is_terminating(&live) => live,
        leaving => return create(subject, leaving).await,
    };
    let ours = run.owner.owns(&live, subject.entry.as_ref().and_then(|entry| entry.uid.as_deref()));
    if !ours && wanted.object.mode == Mode::Ensure {
        return Ok(merely_used(wanted));
    }
    if ours && kinds::is_job(wanted.key()) && matches!(assess(&live, &live), Readiness::Failed(_)) {
        let fields = diff::between(&live, &diff::overlaid(&live, wanted.body()));
        return immutable::replace(subject, live, fields, "its last run failed").await;
    }
    // A count that was left to an autoscaler is ours again once that is gone.
    let replicas = &wanted.body()["spec"]["replicas"];
    let is_yielding = !replicas.is_null() && *replicas != live["spec"]["replicas"];
    if let Some(step) = subject.still_sealed(&live).filter(|_| ours && !is_yielding) {
        return Ok(step);
    }
    let metadata = &live["metadata"];
    let made_for_state = metadata["labels"][state::LABEL] == "namespace"
        && metadata["annotations"][owner::ANNOTATION].is_null();
    let other = (!ours && !made_for_state).then(|| owner::describe_other(&live));
    let mut step = update(subject, live, !ours).await?;
    if let Some(other) = other {
        let name = run.name(wanted.instance);
        if !run.options.adopt.covers(name) {
            step.refusal =
                Some(format!("{} exists and {other}. Pass --adopt={name} to take it over", wanted.key()));
        }
        step.action = step.action.filter(|action| *action == Action::Replace).or(Some(Action::Adopt));
        step.notes.insert(0, format!("it {other}"));
    }
    Ok(step)
}

async fn create(subject: &Subject<'_>, leaving: Option<Value>) -> Result<Step> {
    let (outlook, wanted, key) = (subject.outlook, subject.wanted, subject.wanted.key());
    let recorded = subject.entry.as_ref();
    let expires = kinds::is_job(key) && wanted.body()["spec"]["ttlSecondsAfterFinished"].is_number();
    if let Some(entry) = recorded.filter(|entry| expires && entry.done == Some(wanted.deed())) {
        let known =
            Known { uid: entry.uid.clone(), done: entry.done.clone(), ready: true, ..Known::default() };
        return Ok(Step::settled(wanted, known));
    }
    let note = match &leaving {
        Some(_) => Some("it is being deleted, and is created again once it is gone"),
        None if recorded.is_some_and(|entry| entry.uid.is_some() && !expires) => {
            Some("deleted outside Lodestate")
        }
        None => None,
    };
    let mut checked = outlook.applying || leaving.is_some();
    if !checked && !key.namespace.is_empty() && subject.cluster.lacks_namespace(&key.namespace).await? {
        if outlook.claims.owner(&kinds::namespace_of(key)).is_none() {
            return Err(Error::new(format!(
                "the namespace {} does not exist, and no instance creates it",
                key.namespace
            )));
        }
    } else if !checked {
        match subject
            .api
            .apply(&subject.resource, key, stamped(outlook.run, wanted), MANAGER, Write::DryRun)
            .await
        {
            Err(error) if !subject.may_pass_later(&error) => return Err(error.into()),
            answer => checked = answer.is_ok(),
        }
    }
    let mut step = Step::creation(wanted, leaving);
    step.notes.extend(note.into_iter().chain((!checked).then_some(UNCHECKED)).map(str::to_owned));
    Ok(step)
}

async fn update(subject: &Subject<'_>, live: Value, adopting: bool) -> Result<Step> {
    let (run, wanted) = (subject.outlook.run, subject.wanted);
    let mut body = stamped(run, wanted);
    body["metadata"]["uid"] = live["metadata"]["uid"].clone();
    if yielding::give_way(subject, &live, &mut body).await? {
        // Values copied from the live object must not overwrite newer ones.
        body["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
    }
    let mut preparations = quirks::needed(wanted.key(), &live, &body);
    let mut trial = body.clone();
    trial["metadata"].as_object_mut().map(|metadata| metadata.shift_remove("resourceVersion"));
    preparations.iter().for_each(|preparation| preparation.hold_back(&live, &mut trial));
    let mut answer = subject.api.apply(&subject.resource, wanted.key(), &trial, MANAGER, Write::DryRun).await;
    if let (true, Ok(merged)) = (adopting, &answer) {
        answer = adoption::without_dropped_fields(subject, &live, merged).await;
    }
    let (mut after, checked) = match answer {
        Ok(after) => (after, true),
        Err(error) => {
            let guess = diff::overlaid(&live, wanted.body());
            let fields = diff::between(&live, &guess);
            if let Some(frozen) = immutable::changed_fields(subject, &error, &fields).await? {
                return immutable::replace(
                    subject,
                    live,
                    fields,
                    &format!("{frozen} cannot be changed in place"),
                )
                .await;
            }
            if !subject.may_pass_later(&error) {
                return Err(error.into());
            }
            (guess, false)
        }
    };
    preparations.iter().for_each(|preparation| preparation.foresee(&body, &mut after));
    unassign(&live, &body, &mut after);
    let fields = diff::between(&live, &after);
    let marked = live["metadata"]["labels"][owner::LABEL] == body["metadata"]["labels"][owner::LABEL]
        && live["metadata"]["annotations"][owner::ANNOTATION]
            == body["metadata"]["annotations"][owner::ANNOTATION];
    // Without a dry run, a field that was dropped goes unseen.
    if fields.is_empty() && marked && checked && !adopting {
        return Ok(Step::settled(wanted, Known::of(run, wanted, &live)));
    }
    let mut notes: Vec<_> = preparations.iter().filter_map(Preparation::note).map(str::to_owned).collect();
    if adopting {
        preparations.insert(0, Preparation::Inherit);
    } else {
        // Whoever removes a field leaves no trace in the object.
        let outside =
            subject.is_asked_as_before() && fields.iter().any(|field| field.path != "spec.replicas");
        let culprit = editors(&live, &after).or(outside.then(|| "changed outside Lodestate".to_owned()));
        notes.extend(culprit.filter(|_| checked));
        notes.extend((!marked).then(|| "its ownership marks were removed".to_owned()));
    }
    notes.extend((!checked).then(|| UNCHECKED.to_owned()));
    Ok(Step { notes, ..Step::new(wanted, Action::Update, How::Update { live, body, preparations }, fields) })
}

/// A dry run makes up the addresses and ports that the real write will be given.
fn unassign(live: &Value, body: &Value, after: &mut Value) {
    if body["kind"] != "Service" {
        return;
    }
    let assigned = |port: &Value| {
        [live, body]
            .iter()
            .flat_map(|side| kinds::items(&side["spec"]["ports"]))
            .any(|other| other["nodePort"] == *port)
    };
    let ports = after.pointer_mut("/spec/ports").and_then(Value::as_array_mut).into_iter().flatten();
    ports
        .filter_map(|port| port.get_mut("nodePort"))
        .filter(|port| !assigned(port))
        .for_each(|port| *port = later::TEXT.into());
}

/// Who has changed the fields that the apply takes back.
pub(super) fn editors(live: &Value, after: &Value) -> Option<String> {
    let others: BTreeSet<_> =
        fields::entries(live).map(fields::manager).filter(|manager| *manager != MANAGER).collect();
    let loses = |manager: &&str| {
        !fields::owned(live, |name| name == *manager)
            .is_subset(&fields::owned(after, |name| name == *manager))
    };
    let editors: Vec<_> = others.into_iter().filter(loses).collect();
    (!editors.is_empty()).then(|| format!("edited by {}", editors.join(" and ")))
}
