//! Telling a change that needs a new object from one that is simply invalid.

use super::{owned::stamped, step::Subject};
use crate::{
    FieldChange, Result,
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
    // The server validates a new object before it finds the name taken.
    let body = stamped(subject.outlook.run, subject.wanted);
    match subject.api.put(&subject.resource, subject.wanted.key(), &body, Write::DryRun).await {
        Err(invalid)
            if matches!(invalid.code, 400 | 422)
                && !invalid.message.contains("already allocated")
                && !subject.wanted.pending =>
        {
            return Err(invalid.into());
        }
        _ => {}
    }
    // A StatefulSet and a claim blame their whole spec.
    let is_free = |path: &str| {
        ["spec.template", "spec.replicas", "spec.updateStrategy"].iter().any(|free| path.starts_with(free))
    };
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
