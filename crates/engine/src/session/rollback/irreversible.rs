//! What the revisions since the target have done that a rollback cannot undo.

use std::collections::HashSet;

use lodestate_model::{MASK, json::any_text};

use crate::{
    report::{Action, Change},
    revision::{Revision, RunOutcome},
    session::recipe::Log,
};

/// More effects of one revision than this are counted.
const MOST_NAMED: usize = 8;

/// The warnings of a rollback to `target`, given the `later` revisions that are kept, and
/// the number of the `last` one.
pub(super) fn warnings(target: &Revision, later: &[(&Revision, Log)], last: u64) -> Vec<String> {
    let number = target.revision;
    let mut warnings = Vec::new();
    if !target.is_good() {
        warnings.push(format!("revision {number} did not succeed"));
    }
    if target.is_partial {
        let targets = target.targets.join("`, `");
        warnings.push(format!(
            "revision {number} applied only `{targets}`, so only that goes back"
        ));
    }
    for (revision, log) in later {
        if revision.is_good() && revision.is_partial && revision.revision < last {
            warnings.push(format!(
                "this also takes back revision {}, which succeeded: it applied only `{}`, so it cannot stand for the rest",
                revision.revision,
                revision.targets.join("`, `")
            ));
        }
        let mut effects = Vec::from_iter(log.changes.iter().filter_map(effect));
        if effects.len() > MOST_NAMED {
            let rest = effects.split_off(MOST_NAMED).len();
            effects.push(format!(
                "{rest} more, which `lodestate history {}` shows",
                revision.revision
            ));
        }
        let has = match revision.outcome {
            RunOutcome::Unfinished => "may have",
            _ => "has",
        };
        if !effects.is_empty() {
            warnings.push(format!(
                "a rollback cannot undo that revision {} {has} {}",
                revision.revision,
                effects.join(", ")
            ));
        }
    }
    if last - number > later.len() as u64 {
        warnings.push(format!(
            "not all the revisions since {number} are kept, so they may have run more Jobs or deleted more data"
        ));
    }
    warnings
}

/// The instances that have failed whenever the `later` revisions changed them. Their new
/// credentials may be the very fault, unless another instance has taken some on too.
pub(super) fn unproven(later: &[(&Revision, Log)]) -> HashSet<String> {
    let changes = later.iter().flat_map(|(_, log)| {
        let all = log.changes.iter();
        all.map(|it| (it, log.failed.contains(&it.instance)))
    });
    let (failed, proven): (Vec<_>, Vec<_>) = changes.partition(|(_, has_failed)| *has_failed);
    let has_credential = |change: &Change| {
        let mut values = change.fields.iter().filter_map(|it| it.after.as_ref());
        change.kind == "Secret" || values.any(|it| any_text(it, &mut |text| text.contains(MASK)))
    };
    let names = failed.into_iter().map(|(it, _)| it.instance.clone());
    names
        .filter(|name| {
            proven
                .iter()
                .all(|(it, _)| it.instance != *name && !has_credential(it))
        })
        .collect()
}

fn effect(change: &Change) -> Option<String> {
    let Change {
        action,
        kind,
        object,
        ..
    } = change;
    match (action, kind.as_str()) {
        (Action::Run, "Job" | "Pod") | (Action::Create | Action::Replace, "Job") => {
            Some(format!("run {object}"))
        }
        (Action::Delete | Action::Replace, "PersistentVolumeClaim" | "PersistentVolume") => {
            Some(format!("deleted the data of {object}"))
        }
        (Action::Delete | Action::Replace, "CustomResourceDefinition") => {
            Some(format!("deleted the objects of {object}"))
        }
        (Action::Drop, _) => Some(format!("dropped the {object}")),
        _ => None,
    }
}
