//! A workload's own Secrets and ConfigMaps are named by their content, so a changed file
//! is a new object. Here each is compared with the one that it takes the place of.

use std::{collections::HashSet, sync::Arc};

use lodestate_model::{Key, kustomize, unknown};

use super::{context::Context, decision::Predecessor, diff, observed::Read, operations::Plan};
use crate::{
    error::Result,
    evaluate::{Desired, Wanted},
    kinds::pods,
    kube::Resource,
    report::Action,
    state::EntryId,
};

/// `name` without the digest of its content.
fn stem(name: &str) -> &str {
    let name = name
        .strip_suffix(&format!("-{}", unknown::PORT))
        .unwrap_or(name);
    let is_digest =
        |digest: &str| digest.len() == 10 && digest.bytes().all(|it| it.is_ascii_hexdigit());
    match name.rsplit_once('-') {
        Some((stem, digest)) if is_digest(digest) => stem,
        _ => kustomize::without_hash(name).unwrap_or(name),
    }
}

/// What all the generations of the object at `key` have in common.
pub(super) fn lineage(key: &Key) -> Key {
    Key {
        name: stem(&key.name).to_owned(),
        ..key.clone()
    }
}

/// The lineage of each such object that is wanted.
pub(super) fn lineages(desired: &Desired) -> HashSet<Key> {
    let wanted = desired.objects.values().map(|it| &it.wanted);
    wanted
        .filter(|it| it.stem().is_some())
        .map(|it| lineage(it.key()))
        .collect()
}

pub(super) async fn compare(context: &Context, plan: &mut Plan) -> Result<()> {
    for (_, result) in context.desired.results() {
        for wanted in result.objects.iter().filter(|it| it.stem().is_some()) {
            let Some(old) = predecessor(context, plan, &result.objects, wanted) else {
                continue;
            };
            let cluster = context.observed.cluster(wanted.target()).await?;
            let live = match cluster
                .get(&Resource::builtin("v1", &old.kind), &old, Read::Cached)
                .await
            {
                Err(error) if error.is_forbidden() => None,
                live => live?,
            };
            let decision = plan
                .objects
                .get_mut(&wanted.entry_id)
                .and_then(Arc::get_mut);
            let Some((decision, live)) = decision.zip(live) else {
                continue;
            };
            decision.fields = diff::between(&live, wanted.body());
            decision.fields.retain(|field| {
                field.path.starts_with("data") || field.path.starts_with("binaryData")
            });
            decision.predecessor = Some(Predecessor {
                ours: context.owner.has_marked(&live),
                live: context.rollback.is_some().then_some(live),
            });
            decision.action.get_or_insert(Action::Record);
            decision.notes.push(format!("in place of {}", old.name));
        }
    }
    Ok(())
}

/// The one that the live workload among its `siblings` uses. Failing that, for a new
/// object, one in the inventory.
fn predecessor(
    context: &Context,
    plan: &Plan,
    siblings: &[Arc<Wanted>],
    wanted: &Wanted,
) -> Option<Key> {
    let action = plan.objects.get(&wanted.entry_id)?.action;
    let own = lineage(wanted.key());
    let is_earlier = |key: &Key| key != wanted.key() && lineage(key) == own;
    let used = |sibling: &Arc<Wanted>| {
        let live = plan.objects.get(&sibling.entry_id)?.live()?;
        pods::content(sibling.key(), live)
            .into_iter()
            .find(is_earlier)
    };
    let recorded = || {
        let following = context
            .state
            .inventory
            .entries
            .range(EntryId::owned(&own)..);
        let mut alike = following
            .map(|(id, _)| &id.key)
            .take_while(|it| it.name.starts_with(&own.name));
        alike.find(|it| is_earlier(it)).cloned()
    };
    match action {
        None => siblings.iter().find_map(used),
        Some(Action::Create) => siblings.iter().find_map(used).or_else(recorded),
        Some(_) => None,
    }
}
