//! Rebuilding a lost inventory from the objects that the project's field manager owns.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use lodestate_model::{Key, Mode, Target};
use serde_json::Value;

use super::{
    context::{Context, Recovered},
    observed::{ObservedCluster, Read},
    records,
};
use crate::{
    error::Result,
    evaluate::{Desired, Wanted},
    kinds,
    kube::{Resource, Selection},
    object,
    owner::{self, Owner},
    state::{Entry, EntryId, InstanceRecord, State, StateChange},
};

/// The instance of the objects that are found and that none wants. No other can have this name.
const UNCLAIMED: &str = "lost+found";

/// The state with its inventory rebuilt; none unless there is evidence that one was lost.
/// `wants` is the project as an apply sees it.
pub(crate) async fn rebuild(
    context: &Context,
    wants: &Desired,
) -> Result<Option<(State, Recovered)>> {
    let old = &context.state;
    if old.has_inventory()
        || !(old.has_values_document() || has_applied_object(context, wants).await)
    {
        return Ok(None);
    }
    let mut recovered = Recovered::default();
    let mut entries: BTreeMap<_, _> = old.values.unlabelled.iter().cloned().collect();
    let mut state = State::clone(old);
    for target in wants.targets.values() {
        let name = wants.target_name(&target.id).to_owned();
        state.apply(StateChange::TargetName {
            id: target.id.clone(),
            name,
        });
        if target.is_cluster() {
            for (key, live) in search(context, wants, target, &mut recovered.warnings).await? {
                entries.insert(EntryId::owned(&key), entry_of(wants, &key, &live));
            }
        }
    }
    if entries.is_empty() {
        return Ok(None);
    }
    let holders: BTreeSet<_> = entries
        .values()
        .flat_map(|entry| &entry.instances)
        .collect();
    for name in holders
        .iter()
        .filter(|name| wants.instances.get(name).is_none())
    {
        let record = InstanceRecord {
            original: (*name).clone(),
            ..InstanceRecord::default()
        };
        state.apply(StateChange::Instance((*name).clone(), Some(record)));
    }
    for (index, result) in wants.results() {
        let mut record = records::instance(&wants.instances, index, result);
        record.outputs = None;
        // With the stored values at hand, one that they lack is new. Without them, any may
        // have been in use.
        if old.has_values_document() {
            record.values.retain(|key| old.values.get(key).is_some());
            record.secrets = None;
        }
        state.apply(StateChange::Instance(
            wants.instances[index].name.clone(),
            Some(record),
        ));
    }
    recovered.warnings.push(format!(
        "the inventory in the namespace {} is lost, and is rebuilt from the objects in the cluster. Those that no \
         instance wants are listed under `{UNCLAIMED}`",
        context.state_namespace.name
    ));
    recovered.entries.extend(entries.keys().cloned());
    state.inventory.entries = entries;
    Ok(Some((state, recovered)))
}

fn is_ours(owner: &Owner, live: &Value) -> bool {
    owner.has_marked(live) && owner.owns(live, None)
}

/// Whether an object that the project wants is the project's already. The plan makes the
/// same reads, and reports those that fail.
async fn has_applied_object(context: &Context, wants: &Desired) -> bool {
    let is_applied = async |wanted: &Wanted| {
        let cluster = context.observed.cluster(wanted.target()).await.ok()?;
        let discovery = cluster.discovery();
        let resource = discovery.exact(wanted.object.api_version(), &wanted.key().kind)?;
        let live = cluster
            .get(resource, wanted.key(), Read::Cached)
            .await
            .ok()??;
        Some(is_ours(&context.owner, &live))
    };
    let mut looks = Vec::new();
    for wanted in wants.objects.values().map(|declared| &declared.wanted) {
        let is_owned = wanted.object.mode == Mode::Own && wanted.target().is_cluster();
        if is_owned && !kinds::is_namespace(wanted.key()) {
            looks.push(Box::pin(is_applied(wanted)));
        }
    }
    join_all(looks).await.contains(&Some(true))
}

/// The project's objects in one cluster, of whatever kind.
async fn search(
    context: &Context,
    wants: &Desired,
    target: &Target,
    warnings: &mut Vec<String>,
) -> Result<Vec<(Key, Value)>> {
    let cluster = context.observed.cluster(target).await?;
    let discovery = cluster.discovery();
    let keys = wants.owned_keys().filter(|key| key.target == target.id);
    let namespaces: BTreeSet<_> = keys.map(|key| key.namespace.as_str()).collect();
    let resources: Vec<_> = discovery.preferred().filter(|it| it.stored).collect();
    let mut searches = Vec::new();
    for resource in &resources {
        searches.push(search_kind(
            &context.owner,
            &*cluster,
            &target.id,
            resource,
            &namespaces,
        ));
    }
    let mut found = Vec::new();
    let mut unlisted = BTreeSet::from_iter(discovery.unavailable.iter().map(String::as_str));
    for (resource, result) in resources.iter().zip(join_all(searches).await) {
        match result? {
            Some(objects) => found.extend(objects),
            None => drop(unlisted.insert(&resource.plural)),
        }
    }
    if let Some(first) = unlisted.first() {
        warnings.push(format!(
            "the project's objects could not be looked for among {} kinds that cannot be listed, such as {first}",
            unlisted.len()
        ));
    }
    Ok(found)
}

/// Those of one kind: in the whole cluster, or else in the project's `namespaces`. None
/// if the user may list neither.
async fn search_kind(
    owner: &Owner,
    cluster: &dyn ObservedCluster,
    id: &str,
    resource: &Resource,
    namespaces: &BTreeSet<&str>,
) -> Result<Option<Vec<(Key, Value)>>> {
    let mut listed = None;
    let own = namespaces
        .iter()
        .filter(|it| resource.namespaced && !it.is_empty());
    for namespace in [&""].into_iter().chain(own) {
        let selection = Selection {
            labels: owner.selector(),
            metadata_only: true,
            ..Selection::within(namespace)
        };
        match cluster.list(resource, &selection).await {
            Err(error) if error.is_forbidden() || error.is_not_found() => continue,
            list => listed.get_or_insert_with(Vec::new).extend(list?),
        }
        if namespace.is_empty() {
            break;
        }
    }
    let Some(listed) = listed else {
        return Ok(None);
    };
    let mut found = Vec::new();
    for object in listed
        .iter()
        .filter(|it| owner.has_marked(it) && !object::is_terminating(it))
    {
        let key = Key::of(id, object);
        // Controllers copy the marks, but not the field manager, which a list leaves out.
        let live = cluster.get(resource, &key, Read::Cached).await?;
        if let Some(live) = live.filter(|live| is_ours(owner, live)) {
            let identity = serde_json::json!({"apiVersion": live["apiVersion"], "metadata": {
                "uid": live["metadata"]["uid"], "annotations": {owner::PROTECTED: live["metadata"]["annotations"][owner::PROTECTED]},
            }});
            found.push((key, identity));
        }
    }
    Ok(Some(found))
}

fn entry_of(wants: &Desired, key: &Key, live: &Value) -> Entry {
    let declared = wants.owner(key);
    let mode = declared.map_or(Mode::Own, |declared| declared.wanted.object.mode);
    let indices = declared
        .into_iter()
        .flat_map(|declared| declared.instances.iter().copied());
    let hooked = wants
        .results()
        .filter(|(_, result)| result.hooks.iter().any(|it| it.key() == key));
    let mut instances: Vec<_> = indices
        .chain(hooked.map(|(index, _)| index))
        .map(|index| wants.instances[index].name.clone())
        .collect();
    if instances.is_empty() {
        instances.push(UNCLAIMED.to_owned());
    }
    let api_version = lodestate_model::json::text(&live["apiVersion"]);
    Entry {
        uid: object::uid(live),
        ..Entry::new(api_version, mode, instances, owner::is_protected(live))
    }
}
