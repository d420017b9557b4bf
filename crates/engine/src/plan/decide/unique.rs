//! Finding the project's objects that hold something unique, such as a node port or a host,
//! for which the server refuses another.

use lodestate_model::Key;

use super::resolved::{Phase, Resolved};
use crate::{
    kinds,
    kube::ApiError,
    plan::{decision::Blocked, observed::Read},
};

/// None if no object of the project is seen to be the cause of `refusal`.
pub(super) async fn holders(resolved: &Resolved<'_>, refusal: &ApiError) -> Option<Blocked> {
    let message = &refusal.message;
    let is_allocated = message.contains("already allocated");
    if resolved.phase == Phase::Apply || !(is_allocated || message.contains("denied")) {
        return None;
    }
    let key = resolved.wanted.key();
    let claims = kinds::of(key).claims;
    let wanted = claims(resolved.wanted.body());
    let words = message.split(|it: char| !it.is_alphanumeric() && !"-.*".contains(it));
    let words = Vec::from_iter(words.map(|word| word.trim_end_matches('.')));
    let entry_ids = resolved.context.state.inventory.entries.keys();
    let is_sibling =
        |it: &&Key| it.target == key.target && it.is(&key.group, &key.kind) && *it != key;
    let mut by = Vec::new();
    for other in entry_ids
        .filter(|it| it.patcher.is_none())
        .map(|it| &it.key)
        .filter(is_sibling)
    {
        let Ok(Some(live)) = resolved
            .cluster
            .get(&resolved.resource, other, Read::Cached)
            .await
        else {
            continue;
        };
        let mut shared = claims(&live);
        shared.retain(|claim| wanted.contains(claim));
        let Key {
            namespace, name, ..
        } = other;
        let has_path = words.windows(2).any(|pair| pair == [namespace, name])
            && message.contains(&format!("{namespace}/{name}"));
        let is_named = (has_path || message.contains(&format!("\"{name}\"")))
            && *name != key.name
            && *name != key.namespace;
        let is_cause = match &shared[..] {
            [] => is_named && wanted.is_empty() && kinds::of(key).pod_template.is_none(),
            shared => {
                is_allocated || is_named || shared.iter().any(|it| words.contains(&it.as_str()))
            }
        };
        by.extend(is_cause.then(|| other.clone()));
    }
    (!by.is_empty()).then(|| Blocked {
        by,
        is_by_admission: !is_allocated,
        refusal: crate::exposure::without_credentials(
            refusal.clone().into(),
            resolved.wanted.body(),
        )
        .about(key),
    })
}
