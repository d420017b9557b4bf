//! What has to be written before an object, whichever instance it belongs to.

use lodestate_model::{Key, Role};

use crate::{
    evaluate::{Declared, Desired, Wanted},
    kinds,
    plan::{Decision, Plan},
};

/// In their order: the Namespace, the CRD and the content that `wanted` needs, and for a hook the
/// network policies of its pods. Only those count that `plan` changes.
pub(super) fn of<'a>(desired: &Desired, plan: &'a Plan, wanted: &Wanted) -> Vec<&'a Decision> {
    let key = wanted.key();
    let changing = |declared: Option<&Declared>| {
        let decision = plan.objects.get(&declared?.wanted.entry_id)?;
        decision.action.map(|_| decision.as_ref())
    };
    let mut first = Vec::from_iter(changing(desired.owner(&kinds::namespace_of(key))));
    first.extend(changing(desired.crd(key)));
    if !desired.written_ahead.is_empty() {
        let is_ahead = |it: &Key| desired.written_ahead.contains(it);
        let content = kinds::pods::content(key, wanted.body())
            .into_iter()
            .filter(is_ahead);
        let content = content.filter_map(|it| changing(desired.owner(&it)));
        first.extend(content.filter(|it| !it.wanted.pending));
    }
    if wanted.object.hook.is_some() {
        let is_its_policy = |it: &&Decision| {
            it.wanted.object.role == Some(Role::Policy) && it.wanted.instance == wanted.instance
        };
        let policies = plan
            .objects
            .values()
            .map(AsRef::as_ref)
            .filter(is_its_policy);
        first.extend(policies.filter(|it| it.action.is_some() && !it.wanted.pending));
    }
    first
}
