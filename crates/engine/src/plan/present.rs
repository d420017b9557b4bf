//! Turning decisions into the masked plan that people see.

use std::collections::BTreeSet;

use lodestate_model::{Key, Target, later};

use super::{Removal, Step, Work, diff};
use crate::{Action, Change, FieldChange, run::Run};

/// A change as it may be shown. Everything in a plan or a report passes here.
pub(crate) fn change(
    run: &Run,
    instance: &str,
    action: Action,
    target: &Target,
    key: &Key,
    notes: &[String],
    mut fields: Vec<FieldChange>,
) -> Change {
    for field in fields.iter_mut().filter(|_| !run.options.show_secrets) {
        diff::hide_secret_data(key, field);
        field.before.iter_mut().chain(&mut field.after).for_each(|value| run.masker.json(value));
        field.path = run.mask(&field.path);
    }
    Change {
        instance: instance.to_owned(),
        action,
        object: run.mask(&key.to_string()),
        cluster: run.mask(&target.name),
        kind: key.kind.clone(),
        namespace: Some(run.mask(&key.namespace)).filter(|namespace| !namespace.is_empty()),
        name: run.mask(&key.name),
        notes: notes.iter().map(|note| run.mask(note)).collect(),
        fields,
    }
}

impl Step {
    pub(crate) fn change(&self, run: &Run, with_fields: bool) -> Option<Change> {
        let (wanted, action) = (&self.wanted, self.action?);
        let mut fields = if with_fields { self.fields.clone() } else { Vec::new() };
        if wanted.pending || run.options.sandbox {
            fields.iter_mut().filter_map(|field| field.after.as_mut()).for_each(later::mark);
        }
        Some(change(
            run,
            run.name(wanted.instance),
            action,
            &wanted.object.target,
            wanted.key(),
            &self.notes,
            fields,
        ))
    }
}

impl Removal {
    pub(crate) fn change(&self, run: &Run, with_fields: bool) -> Option<Change> {
        let fields = if with_fields { self.fields.clone() } else { Vec::new() };
        Some(change(
            run,
            self.instance(),
            self.action?,
            &self.target,
            &self.slot.key,
            self.note.as_slice(),
            fields,
        ))
    }
}

/// Suggests `renamedFrom` where an instance has gone and a new one of its type creates the same kinds.
pub(super) fn likely_renames(work: &Work, changes: &[Change]) -> Vec<String> {
    let Ok(state) = work.run.state() else { return Vec::new() };
    let recorded: Vec<_> = state
        .inventory
        .lock()
        .instances
        .iter()
        .map(|(name, record)| (name.clone(), record.component.clone()))
        .collect();
    let gone: Vec<_> = recorded.iter().filter(|(name, _)| !work.names.contains(name)).collect();
    let kinds = |instance: &str, actions: &[Action]| -> BTreeSet<_> {
        let own =
            changes.iter().filter(|change| change.instance == instance && actions.contains(&change.action));
        own.map(|change| &change.kind).filter(|kind| *kind != "Namespace").collect()
    };
    let suggest = |(old, component): &&(String, String)| {
        let removed = kinds(old, &[Action::Delete, Action::Keep]);
        let mut new = work
            .run
            .project
            .instances
            .iter()
            .filter(|instance| instance.component.meta.id == component && !removed.is_empty());
        let new = new.find(|instance| {
            !recorded.iter().any(|(name, _)| *name == instance.name)
                && kinds(&instance.name, &[Action::Create]) == removed
        })?;
        let root = |name: &'_ str| name.split('/').next().unwrap_or_default().to_owned();
        let (old, new) = (root(old), root(&new.name));
        (old != new).then(|| format!("`{old}` goes and `{new}` is new. If that is a rename, set `renamedFrom: {old}` on `{new}` to keep its objects"))
    };
    gone.iter().take(20).filter_map(suggest).collect::<BTreeSet<_>>().into_iter().collect()
}
