//! Telling a change that needs a new object from one that is simply invalid, and what
//! replacing takes.

use std::sync::Arc;

use serde_json::Value;

use super::resolved::Resolved;
use crate::{
    code::Code,
    error::{Error, Result},
    hint::Hint,
    kinds::{self, Lifetime},
    kube::ApiError,
    plan::{
        decision::{Decision, KubernetesWrite, Writes},
        delete_check::{Candidate, DeleteCheck, Purpose, Verdict},
        observed::DryRun,
        removal::Removal,
    },
    report::{Action, FieldChange},
    state::Holders,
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

pub(super) fn is_over_immutable(error: &ApiError) -> bool {
    !immutable_causes(error).is_empty()
}

fn immutable_causes(error: &ApiError) -> Vec<&str> {
    // The server quotes the offending value before it says what is wrong, and the value
    // may say anything.
    let verdict = |message: &str| {
        message
            .rsplit_once("\": ")
            .or(message.rsplit_once("}: "))
            .map_or(message, |(_, verdict)| verdict)
            .to_owned()
    };
    let is_immutable = |(field, message): &&(String, String)| {
        let said = if message.starts_with("Forbidden") {
            message.clone()
        } else {
            verdict(message)
        };
        field != "metadata.uid" && SIGNS.iter().any(|sign| said.contains(sign))
    };
    error
        .causes
        .iter()
        .filter(is_immutable)
        .map(|(field, _)| field.as_str())
        .collect()
}

/// The immutable fields that `error` is about, in words, if nothing else is wrong with
/// the wanted object.
pub(super) async fn immutable_fields(
    resolved: &Resolved<'_>,
    error: &ApiError,
    changes: &[FieldChange],
) -> Result<Option<String>> {
    let immutable = immutable_causes(error);
    if error.code != 422 || immutable.is_empty() {
        return Ok(None);
    }
    check_successor(resolved).await?;
    // A StatefulSet and a PersistentVolumeClaim blame their whole spec.
    let mutable = kinds::of(resolved.wanted.key()).mutable_fields;
    let is_free = |path: &str| mutable.iter().any(|free| path.starts_with(free));
    let within_spec: Vec<_> = changes
        .iter()
        .map(|change| change.path.as_str())
        .filter(|path| path.starts_with("spec.") && !is_free(path))
        .collect();
    let mut named: Vec<_> = immutable
        .into_iter()
        .flat_map(|field| {
            if field == "spec" && !within_spec.is_empty() {
                within_spec.clone()
            } else {
                vec![field]
            }
        })
        .collect();
    named.dedup();
    Ok(Some(named.join(", ")))
}

/// The server admits and validates a new object before it finds the name taken. The
/// old one must not be deleted for one that would be refused, unless that is over what
/// the old one holds.
pub(super) async fn check_successor(resolved: &Resolved<'_>) -> Result<()> {
    let body = resolved.marked();
    if let Err(refused) = resolved.dry_run(DryRun::Create(&body)).await
        && !refused.may_be_over_namesake()
        && !resolved.may_pass_later(&refused)
    {
        return Err(refused.into());
    }
    Ok(())
}

/// The decision to delete `live` and create it again, refused unless the user has permitted that.
pub(super) async fn decide(
    resolved: &Resolved<'_>,
    live: Arc<Value>,
    fields: Vec<FieldChange>,
    reason: &str,
) -> Result<Decision> {
    let Resolved {
        context, wanted, ..
    } = resolved;
    let key = wanted.key();
    let instances = &context.desired.instances;
    let sharers = context
        .desired
        .owner(key)
        .into_iter()
        .flat_map(|declared| &declared.instances);
    let mut holders = Holders::default();
    for instance in sharers
        .map(|index| &instances[*index])
        .chain(instances.get(&wanted.instance))
    {
        holders.protect |= instance.settings.protect;
        holders
            .instances
            .extend(Some(instance.name.clone()).filter(|name| !holders.instances.contains(name)));
    }
    let check = if kinds::of(key).is_container() {
        DeleteCheck::among(
            context,
            Removal::neighbours(&[], &context.state.inventory, Vec::new()),
        )
    } else {
        DeleteCheck::new(context)
    };
    let candidate = Candidate {
        purpose: Purpose::Replace,
        target: wanted.target(),
        key,
        live: &live,
        holders: &holders,
    };
    let verdict = check.object(&candidate).await?;

    // A Job is there to be run, and running it again is all that replacing it does.
    let may_replace = kinds::of(key).lifetime == Lifetime::Job
        || context.permits.replace.allows(&wanted.instance)
        || (context.rollback.as_ref()).is_some_and(|it| it.replaceable.contains(&key.to_string()));
    let refuse = |code| Error::of(code, reason).about(key);
    let refusal = match &verdict {
        Verdict::Keep(obstacle) if obstacle.firm => Some(refuse(Code::HoldsData).advise(format!(
            "It cannot be replaced, because {}: undo the change",
            obstacle.text
        ))),
        Verdict::Delete(_) if may_replace => None,
        Verdict::Delete(None) => {
            Some(refuse(Code::NeedsReplace).hint(Hint::Replace(wanted.instance.clone())))
        }
        Verdict::Keep(loss) | Verdict::Delete(Some(loss)) => {
            let hint = Hint::ReplaceData {
                instance: holders.instances.join(","),
                loss: loss.text.clone(),
            };
            Some(refuse(Code::HoldsData).hint(hint))
        }
    };
    let writes = Writes::Kubernetes(KubernetesWrite::Replace { live });
    let mut decision = Decision {
        refusal,
        ..Decision::new(wanted, Action::Replace, writes, fields).noting(reason)
    };
    if let Verdict::Delete(Some(loss)) = verdict {
        decision.at_stake = loss.at_stake;
        decision.notes.push(loss.text);
    }
    Ok(decision)
}
