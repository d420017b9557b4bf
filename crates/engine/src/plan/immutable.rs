//! Telling a change that needs a new object from one that is simply invalid, and what replacing takes.

use serde_json::Value;

use super::{
    keep::{Reason, Survey, has_keep_policy},
    owned::stamped,
    step::{How, Step, Subject},
    volumes::Volumes,
};
use crate::{
    Action, FieldChange, Result, kinds,
    kube::{ApiError, Write},
};

/// How the API server and common validation rules say that a field cannot change.
const SIGNS: &[&str] = &[
    "immutable",
    "may not change",
    "cannot change roleRef",
    "updates to statefulset spec for fields other than",
    "may not be changed in an update",
    "updates to parameters are forbidden",
    "updates to provisioner are forbidden",
    "updates to reclaimPolicy are forbidden",
    "can not be less than",
];

/// The fields of a StatefulSet that can change in place.
const CHANGEABLE: &[&str] = &[
    "spec.minReadySeconds",
    "spec.ordinals",
    "spec.persistentVolumeClaimRetentionPolicy",
    "spec.replicas",
    "spec.revisionHistoryLimit",
    "spec.template",
    "spec.updateStrategy",
];

/// The immutable fields that `error` is about, in words, if nothing else is wrong with the wanted object.
pub(super) async fn changed_fields(
    subject: &Subject<'_>,
    error: &ApiError,
    changes: &[FieldChange],
) -> Result<Option<String>> {
    // The server quotes the offending value before it says what is wrong, and the value may say anything.
    let verdict = |message: &str| {
        message
            .rsplit_once("\": ")
            .or(message.rsplit_once("}: "))
            .map_or(message, |(_, verdict)| verdict)
            .to_owned()
    };
    let is_frozen = |(field, message): &&(String, String)| {
        let said = if message.starts_with("Forbidden") { message.clone() } else { verdict(message) };
        field != "metadata.uid" && SIGNS.iter().any(|sign| said.contains(sign))
    };
    let frozen: Vec<_> = error.causes.iter().filter(is_frozen).map(|(field, _)| field.as_str()).collect();
    if error.code != 422 || frozen.is_empty() {
        return Ok(None);
    }
    // The server admits and validates a new object before it finds the name taken. The old one must not be
    // deleted for one that would be refused, unless that is over what the old one holds.
    let body = stamped(subject.outlook.run, subject.wanted);
    if let Err(refused) = subject.api.put(&subject.resource, subject.wanted.key(), &body, Write::DryRun).await
        && !refused.is_conflict()
        && !["already allocated", "exceeded quota"].iter().any(|sign| refused.message.contains(sign))
        && !subject.may_pass_later(&refused)
    {
        return Err(refused.into());
    }
    // A StatefulSet and a claim blame their whole spec.
    let is_free = |path: &str| CHANGEABLE.iter().any(|free| path.starts_with(free));
    let within_spec: Vec<_> = changes
        .iter()
        .map(|change| change.path.as_str())
        .filter(|path| path.starts_with("spec.") && !is_free(path))
        .collect();
    let mut named: Vec<_> =
        frozen
            .into_iter()
            .flat_map(|field| {
                if field == "spec" && !within_spec.is_empty() { within_spec.clone() } else { vec![field] }
            })
            .collect();
    named.dedup();
    Ok(Some(named.join(", ")))
}

/// The step that deletes `live` and creates it again, refused unless the flags allow that.
pub(super) async fn replace(
    subject: &Subject<'_>,
    live: Value,
    fields: Vec<FieldChange>,
    reason: &str,
) -> Result<Step> {
    let (run, wanted, key) = (subject.outlook.run, subject.wanted, subject.wanted.key());
    let name = run.name(wanted.instance);
    // A Job is there to be run, and running it again is all that replacing it does.
    let may_replace = kinds::is_job(key) || run.options.replace.covers(name);
    let way_out = match obstacle(subject, &live).await? {
        Some(Reason { text, firm: true }) => {
            Some(format!("It cannot be replaced, because {text}: undo the change"))
        }
        Some(Reason { text, .. }) if !(may_replace && run.options.delete_data.covers(name)) => Some(format!(
            "Pass --replace={name} and --delete-data={name} to delete it and create it again: {text}"
        )),
        _ => (!may_replace).then(|| format!("Pass --replace={name} to delete it and create it again")),
    };
    let refusal = way_out.map(|way_out| format!("{key}: {reason}. {way_out}"));
    Ok(Step { refusal, ..Step::new(wanted, Action::Replace, How::Replace { live }, fields).noting(reason) })
}

/// What speaks against deleting `live`.
async fn obstacle(subject: &Subject<'_>, live: &Value) -> Result<Option<Reason>> {
    let (run, key) = (subject.outlook.run, subject.wanted.key());
    let sharers = subject.outlook.claims.owner(key).into_iter().flat_map(|claim| &claim.instances);
    let protected =
        sharers.chain([&subject.wanted.instance]).any(|index| run.project.instances[*index].settings.protect);
    if has_keep_policy(live) {
        Ok(Some(Reason::firm("it has the resource policy `keep`")))
    } else if protected && !kinds::is_job(key) {
        Ok(Some(Reason::firm("it is protected")))
    } else if kinds::is_storage(key) {
        Ok(Some(Reason::data("its data would be lost")))
    } else if kinds::is_container(key) {
        Ok(Survey::new(run, &[], Vec::new())?.reason(&run.owner, &subject.cluster, key, live).await)
    } else {
        Volumes::default().at_stake(&subject.cluster, key, live).await
    }
}
