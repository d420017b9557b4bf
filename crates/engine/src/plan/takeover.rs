//! Helm's record of a release whose objects the project has. As long as that lists them,
//! `helm uninstall` deletes them.

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
};

use indexmap::IndexMap;
use lodestate_model::{Key, Target, json::text};
use serde_json::Value;

use super::{
    context::Context,
    decision::Decision,
    observed::{ObservedCluster, Read},
};
use crate::{
    error::{Error, Result},
    helm::takeover::{self, HelmRevision},
    kinds,
    kube::{Resource, Selection},
    state::{EntryId, Section, ValueKey},
};

/// What becomes of one release's record.
pub(crate) struct Takeover {
    pub(crate) instance: String,
    pub(crate) target: Target,
    /// Where state keeps the record.
    pub(crate) key: ValueKey,
    /// A Secret or ConfigMap for each revision, oldest first.
    pub(crate) records: Vec<Arc<Value>>,
    /// If the rest of the release stays Helm's, the newest revision without the project's
    /// objects. Otherwise the whole record is retired into state.
    pub(crate) trimmed: Option<String>,
}

type Decisions = IndexMap<EntryId, Arc<Decision>>;

/// A release by its cluster, namespace and name.
type Release<'a> = (&'a str, &'a str, &'a str);

/// The takeovers that go with the writes among `decisions`, and the warnings about them.
pub(super) async fn decide(
    context: &Context,
    decisions: &Decisions,
) -> Result<(Vec<Takeover>, Vec<String>)> {
    let mut takeovers = Vec::new();
    let mut warnings = Vec::new();
    let mut listed = HashMap::new();
    for (release @ (id, namespace, name), (decision, is_own)) in candidates(context, decisions) {
        let target = decision.wanted.target();
        let cluster = context.observed.cluster(target).await?;
        if let Entry::Vacant(unlisted) = listed.entry((id, namespace)) {
            // Only an adoption is worth a look at the rare driver that uses ConfigMaps.
            let kinds = if is_adopted(decision) {
                &["Secret", "ConfigMap"][..]
            } else {
                &["Secret"]
            };
            unlisted.insert(list(&*cluster, namespace, kinds).await?);
        }
        let Some(heads) = &listed[&(id, namespace)] else {
            warnings.extend(is_adopted(decision).then(|| {
                format!("Helm's record of the release `{name}` may not be listed, so it stays: do not run `helm uninstall`")
            }));
            continue;
        };
        let mut records = Vec::new();
        for head in heads
            .iter()
            .filter(|it| it["metadata"]["labels"]["name"] == name)
        {
            let resource = Resource::builtin("v1", text(&head["kind"]));
            records.extend(
                cluster
                    .get(&resource, &Key::of(id, head), Read::Fresh)
                    .await?,
            );
        }
        records.sort_by_key(|record| takeover::revision_of(record));
        let Some(newest) = records.last() else {
            continue;
        };
        let revision = HelmRevision::read(newest);
        let objects = revision.iter().flat_map(HelmRevision::objects);
        let (ours, others): (Vec<_>, Vec<_>) =
            objects.partition(|it| is_wanted(context, release, it));
        let trimmed = match &revision {
            Some(_) if ours.is_empty() => continue,
            Some(revision) if !is_own && !others.is_empty() => {
                revision.without(text(&newest["kind"]), |object| ours.contains(object))
            }
            None if !is_own => continue,
            _ => None,
        };
        if trimmed.is_none() {
            warnings.extend(others.iter().map(|object| {
                format!("{object} is in Helm's release `{name}` and not in the project, so from now on nothing manages it")
            }));
        }
        takeovers.push(Takeover {
            instance: decision.wanted.instance.clone(),
            target: target.clone(),
            key: ValueKey::new(Section::HelmRecords, format!("{id}/{namespace}/{name}")),
            records,
            trimmed,
        });
    }
    Ok((takeovers, warnings))
}

fn is_adopted(decision: &Decision) -> bool {
    decision.basis.as_ref().is_some_and(|basis| !basis.ours)
}

/// The releases that Helm may have a record of, each with a write that concerns it, and
/// whether a chart of the project is that very release.
fn candidates<'a>(
    context: &'a Context,
    decisions: &'a Decisions,
) -> IndexMap<Release<'a>, (&'a Decision, bool)> {
    let desired = &context.desired;
    let is_new = |key: &Key| {
        let namespace = desired.owner(&kinds::namespace_of(key));
        let decision = namespace.and_then(|it| decisions.get(&it.wanted.entry_id));
        decision.is_some_and(|it| it.is_plain_creation())
    };
    let mut candidates = IndexMap::new();
    // A record of format 1 may be that of an adoption which left Helm's record in place.
    let is_format_1 = |instance: &str| {
        let record = context.state.inventory.instances.get(instance);
        record.is_some_and(|it| it.secrets.is_none())
    };
    let concerned = |it: &&Arc<Decision>| it.action.is_some() || is_format_1(&it.wanted.instance);
    for decision in decisions.values().filter(concerned) {
        let key = decision.wanted.key();
        if decision.wanted.entry_id.patcher.is_some() || kinds::is_namespace(key) || is_new(key) {
            continue;
        }
        let index = desired.instances.index_of(&decision.wanted.instance);
        let release = index.and_then(|index| desired.result(index)?.release.as_ref());
        let own = release.and_then(|it| {
            it.name
                .strip_prefix(&key.target)?
                .strip_prefix('/')?
                .split_once('/')
        });
        let annotated = decision
            .live()
            .filter(|_| is_adopted(decision))
            .and_then(|live| {
                let annotations = &live["metadata"]["annotations"];
                annotations[takeover::RELEASE_NAMESPACE]
                    .as_str()
                    .zip(annotations[takeover::RELEASE_NAME].as_str())
            });
        for (namespace, name) in own.into_iter().chain(annotated) {
            let release = (key.target.as_str(), namespace, name);
            let (chosen, is_own) = candidates.entry(release).or_insert((&**decision, false));
            *is_own |= own == Some((namespace, name));
            if is_adopted(decision) && !is_adopted(chosen) {
                *chosen = decision;
            }
        }
    }
    candidates
}

/// The metadata of Helm's records in a namespace; none if the user may not list Secrets.
async fn list(
    cluster: &dyn ObservedCluster,
    namespace: &str,
    kinds: &[&str],
) -> Result<Option<Vec<Value>>> {
    let selection = Selection {
        labels: takeover::RECORDS.to_owned(),
        metadata_only: true,
        ..Selection::within(namespace)
    };
    let mut heads = Vec::new();
    for kind in kinds {
        match cluster
            .list(&Resource::builtin("v1", kind), &selection)
            .await
        {
            Ok(more) => heads.extend(more),
            Err(error) if error.is_forbidden() && *kind == "Secret" => return Ok(None),
            Err(error) if error.is_forbidden() => {}
            Err(error) => return Err(Error::from(error).about("cannot list Helm's records")),
        }
    }
    Ok(Some(heads))
}

/// Whether the project owns an `object` of Helm's manifest, which may lack its namespace
/// or name one that it does not have.
fn is_wanted(context: &Context, (id, namespace, _): Release<'_>, object: &Key) -> bool {
    let default = if object.namespace.is_empty() {
        namespace
    } else {
        &object.namespace
    };
    [default, ""].into_iter().any(|namespace| {
        let key = Key {
            target: id.to_owned(),
            namespace: namespace.to_owned(),
            ..object.clone()
        };
        context.desired.owner(&key).is_some()
    })
}
