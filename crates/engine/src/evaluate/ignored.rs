//! Rules of `ignoreFields` that are for no object.

use lodestate_model::names;

use super::{evaluated::Wanted, instances::Instance};

/// A warning for each. A composite's rule may be for another of its children, so there it takes a
/// misspelt kind.
pub(super) fn warnings(instance: &Instance, objects: &[Wanted]) -> Vec<String> {
    let keys = || objects.iter().map(Wanted::key);
    let mut warnings = Vec::new();
    for rule in &instance.settings.ignore_fields {
        if objects.is_empty() || keys().any(|it| rule.is_for(&it.kind, &it.name)) {
            continue;
        }
        let [kind, name] = [&rule.kind, &rule.name].map(|it| it.as_deref().unwrap_or_default());
        let mut kinds = keys().map(|it| it.kind.as_str());
        let meant = match kinds.find(|it| *it != kind && names::is_slip_for(kind, it)) {
            None if instance.name.contains('/') => continue,
            None => names::nearest(
                name,
                keys().map(|it| it.name.as_str()).filter(|it| *it != name),
            ),
            kind => kind,
        };
        let advice = meant
            .map(|it| format!(": did you mean `{it}`?"))
            .unwrap_or_default();
        let named = format!("{kind} {name}");
        warnings.push(format!(
            "`ignoreFields` names {}, and the instance has no such object{advice}",
            named.trim()
        ));
    }
    warnings
}
