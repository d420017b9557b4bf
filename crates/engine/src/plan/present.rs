//! Turning decisions into the masked plan that people see.

use std::collections::BTreeSet;

use lodestate_model::{Key, Target, later, project::Instance};

use super::{How, Removal, Step, Work, diff, removal::successor};
use crate::{Action, Change, FieldChange, run::Run, secrets::STORED_PREFIX, state::InstanceRecord};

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
        crate::exposure::hide_displaced(field);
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
        let mut fields = match self.how {
            _ if !with_fields => Vec::new(),
            How::Create { .. } => diff::created(wanted.body()),
            _ => self.fields.clone(),
        };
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

/// Suggests `renamedFrom` where an instance has gone, and a new one of its type creates the same kinds or
/// takes over its objects without its stored values. Warns of renamed secrets too.
pub(super) fn likely_renames(work: &Work, changes: &[Change]) -> Vec<String> {
    let (run, Ok(state)) = (&work.run, work.run.state()) else { return Vec::new() };
    let inventory = state.inventory.lock();
    let kinds = |instance: &str, actions: &[Action]| -> BTreeSet<_> {
        let own = changes.iter().filter(|it| it.instance == instance && actions.contains(&it.action));
        own.map(|change| &change.kind).filter(|kind| *kind != "Namespace").collect()
    };
    let takes_over = |index: usize, old: &String| {
        let mut objects = work.pass.result(index).into_iter().flat_map(|result| &result.objects);
        objects.any(|wanted| {
            let had = inventory.entries.get(&wanted.slot).is_some_and(|entry| entry.instances.contains(old));
            had && !crate::kinds::is_namespace(wanted.key())
        })
    };
    let suggest = |(old, record): (&String, &InstanceRecord)| {
        let removed = kinds(old, &[Action::Delete, Action::Keep]);
        let resembles = |(index, new): &(usize, &Instance)| {
            if new.component.meta.id != record.component || inventory.instances.contains_key(&new.name) {
                return false;
            }
            let (created, remembered) =
                (kinds(&new.name, &[Action::Create]), work.pass.result(*index).map(|it| &it.remembered));
            let loses_values =
                remembered.is_some_and(|kept| record.values.iter().any(|name| !kept.contains(name)));
            // A StatefulSet's claims are removed by name, but not created.
            let alike = created.is_subset(&removed)
                && removed.difference(&created).all(|kind| *kind == "PersistentVolumeClaim");
            (alike && !created.is_empty()) || (loses_values && takes_over(*index, old))
        };
        let (_, new) = run.project.instances.iter().enumerate().find(resembles)?;
        let (old, new) = old.split('/').zip(new.name.split('/')).find(|(old, new)| old != new)?;
        Some(format!(
            "`{old}` goes and `{new}` is new. If that is a rename, set `renamedFrom: {old}` on `{new}` to keep its \
             objects and stored values"
        ))
    };
    let gone = inventory.instances.iter().filter(|(name, _)| {
        !work.names.contains(*name) && work.covers(name) && successor(run, name).is_none()
    });
    let mut warnings: BTreeSet<_> = gone.take(20).filter_map(suggest).collect();
    drop(inventory);
    warnings.extend(renamed_secrets(work, changes));
    warnings.into_iter().collect()
}

/// A generated secret is stored under its name, so a new name is a new password.
fn renamed_secrets(work: &Work, changes: &[Change]) -> Vec<String> {
    let (run, Ok(state)) = (&work.run, work.run.state()) else { return Vec::new() };
    if !changes.iter().any(|change| change.kind == "Secret" && change.action == Action::Update) {
        return Vec::new();
    }
    let stored = state.values.lock();
    let names = stored.keys().filter_map(|name| name.strip_prefix(STORED_PREFIX));
    let warn = |name| {
        format!(
            "the generated secret `{name}` has left the project. If that is a rename, the new name gets a new \
             value: keep the name `{name}` to keep the value"
        )
    };
    names.filter(|name| !run.project.secrets.contains_key(*name)).map(warn).collect()
}
