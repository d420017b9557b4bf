//! Which instances a run with `--target` speaks for.

use std::collections::HashSet;

use lodestate_model::names;

use crate::{Error, Permit, Result, options::is_within, run::Run, walk::with_dependencies};

/// The targeted instances of the project and their dependencies; all if there are no targets.
pub(crate) fn select(run: &Run) -> Vec<bool> {
    let targets = &run.options.targets;
    with_dependencies(&run.project, |index| {
        targets.is_empty() || targets.iter().any(|target| is_within(run.name(index), target))
    })
}

/// The names that the run speaks for, with those that only state knows; `None` for all.
pub(super) fn covered(run: &Run, selected: &[bool], destroy: bool) -> Result<Option<HashSet<String>>> {
    let (options, inventory) = (&run.options, run.state()?.inventory.lock());
    let known =
        || run.project.instances.iter().map(|instance| &instance.name).chain(inventory.instances.keys());
    let narrowed =
        [&options.adopt, &options.replace, &options.delete_data].into_iter().flat_map(
            |permit| match permit {
                Permit::Only(names) => names.as_slice(),
                _ => &[],
            },
        );
    for name in options.targets.iter().chain(narrowed) {
        require_known(name, known())?;
    }
    if options.targets.is_empty() {
        return Ok(None);
    }
    let mut covered: HashSet<_> = known()
        .filter(|name| options.targets.iter().any(|target| is_within(name, target)))
        .cloned()
        .collect();
    for (instance, selected) in run.project.instances.iter().zip(selected) {
        if *selected || covered.contains(&instance.name) {
            covered.extend([&instance.name].into_iter().chain(&instance.settings.renamed_from).cloned());
        }
    }
    loop {
        let dependents = inventory.instances.iter().filter(|(name, record)| {
            !covered.contains(*name) && record.dependencies.iter().any(|needed| covered.contains(needed))
        });
        let dependents: Vec<_> = dependents.map(|(name, _)| name.clone()).collect();
        if !destroy || dependents.is_empty() {
            break;
        }
        covered.extend(dependents);
    }
    Ok(Some(covered))
}

/// Checks that `name` is one of the `known` instances, or a composite of some.
pub(crate) fn require_known<'a>(name: &str, known: impl Iterator<Item = &'a String> + Clone) -> Result<()> {
    if known.clone().any(|instance| is_within(instance, name)) {
        return Ok(());
    }
    let nearest = names::nearest(name, known.map(String::as_str));
    let hint = nearest.map(|nearest| format!(": did you mean `{nearest}`?")).unwrap_or_default();
    Err(Error::new(format!("there is no instance `{name}`{hint}")))
}
