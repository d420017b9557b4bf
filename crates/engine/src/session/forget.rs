//! Giving up instances while their objects stay.

use std::{collections::BTreeMap, sync::Arc};

use futures::future::join_all;
use lodestate_model::{
    Key, Surface,
    json::{items, text},
    project::Project,
};
use serde_json::{Value, json};

use super::{open::Connected, setup::Setup, source::Source, state_commands::locked};
use crate::{
    error::{Error, Result},
    evaluate::Instances,
    evaluate::{Keeping, Pass},
    helm::takeover::{self, HelmRevision},
    kube::{Resource, Write, fields::MANAGER},
    options::{is_within, require_known},
    owner,
    state::{
        Entry, Holders, InstanceRecord, Journal, Parts, Section, State, StateChange, StoredValue,
        ValueKey,
    },
    targets::Targets,
};

/// Returns the objects that are no longer in state.
pub(super) async fn forget(
    source: &Source,
    setup: &Setup,
    instances: &[String],
) -> Result<Vec<String>> {
    let connecting = Connected::as_applied(source, setup, Parts::Whole);
    let (source, connected, _) = setup.interruptible(connecting).await?;
    let forget = async {
        let state = connected.read_state(Parts::Whole).await?;
        let instances =
            Instances::of(&source.project, &state.inventory).members(&state.inventory, instances);
        for name in &instances {
            require_known(name, state.inventory.instances.keys())
                .map_err(|error| error.about("in state"))?;
        }
        let is_forgotten =
            |name: &String| instances.iter().any(|instance| is_within(name, instance));
        let entries = state.inventory.entries.iter();
        let left: Vec<_> = entries
            .filter(|(_, entry)| entry.instances.iter().all(is_forgotten))
            .collect();
        connect(&connected, &state).await?;
        let targets = &connected.opened.sources.targets;
        let releases = helm_releases(&state, is_forgotten);
        let mut restored = Vec::new();
        for release in &releases {
            restored.extend(restore(targets, release).await?.then_some(&release.key));
        }
        let mut releasing = Vec::new();
        for (entry_id, entry) in left
            .iter()
            .filter(|(entry_id, _)| entry_id.patcher.is_none())
        {
            releasing.push(let_go(targets, &entry_id.key, entry, &releases));
        }
        for error in join_all(releasing)
            .await
            .into_iter()
            .filter_map(Result::err)
        {
            setup
                .reporter
                .notice(format!("It keeps the project's label: {error}"));
        }
        let left = left
            .iter()
            .map(|(entry_id, _)| entry_id.key.to_string())
            .collect();
        let journal = Journal::new(
            connected.store.clone(),
            state.clone(),
            &connected.lineage_for(&state, None)?,
        );
        journal.record(without(&state, &source.project, is_forgotten));
        journal.record(
            restored
                .into_iter()
                .map(|key| StateChange::Value(key.clone(), None)),
        );
        journal.commit().await.map(|()| left)
    };
    locked(setup, &connected, forget).await
}

/// Connects to every cluster that answers. One that is gone for good is a reason to forget.
async fn connect(connected: &Connected, state: &Arc<State>) -> Result<()> {
    let evaluator =
        connected
            .opened
            .evaluator(state.clone(), BTreeMap::new(), Keeping::UsedOutputs)?;
    let evaluator = Arc::new(evaluator.with_generated_secrets()?);
    let connecting = evaluator.instances.with_dependencies(|it| it.connects);
    Pass::run(&evaluator, &connecting).await.map(drop)
}

/// A release that was adopted from Helm.
struct HelmRelease<'a> {
    key: ValueKey,
    cluster: String,
    records: &'a [Value],
    /// The objects of its newest revision.
    objects: Vec<Key>,
}

/// The retired records of the releases that the forgotten instances have adopted.
fn helm_releases(state: &State, is_forgotten: impl Fn(&String) -> bool) -> Vec<HelmRelease<'_>> {
    let records = || {
        state
            .inventory
            .instances
            .iter()
            .filter(|(name, _)| is_forgotten(name))
    };
    let mut releases = Vec::new();
    for (key, stored) in state
        .values
        .iter()
        .filter(|(key, _)| key.section == Section::HelmRecords)
    {
        let mut holders = stored.retired.iter().flat_map(|it| &it.instances);
        let render = ValueKey::new(Section::Charts, &key.name);
        let is_theirs = records().any(|(_, record)| record.uses(&render))
            || holders
                .any(|holder| records().any(|(name, it)| name == holder || it.original == *holder));
        let records = items(&stored.value);
        let newest = records
            .iter()
            .max_by_key(|record| takeover::revision_of(record));
        if let Some(cluster) = key.name.rsplitn(3, '/').nth(2).filter(|_| is_theirs) {
            releases.push(HelmRelease {
                cluster: cluster.to_owned(),
                objects: newest
                    .and_then(HelmRevision::read)
                    .map(|it| it.objects())
                    .unwrap_or_default(),
                records,
                key,
            });
        }
    }
    releases
}

/// Gives Helm its record back. False if the cluster is out of reach.
async fn restore(targets: &Targets, release: &HelmRelease<'_>) -> Result<bool> {
    let Some(cluster) = targets.clusters.by_id(&release.cluster) else {
        return Ok(false);
    };
    for record in release.records {
        let resource = Resource::builtin("v1", text(&record["kind"]));
        let key = Key::of(&cluster.id, record);
        match cluster.api.put(&resource, &key, record, Write::Real).await {
            Err(error) if error.is_not_found() => return Ok(false),
            Err(error) if !error.is_conflict() => {
                return Err(Error::from(error).about(format!("cannot restore Helm's record {key}")));
            }
            _ => {}
        }
    }
    Ok(true)
}

/// Takes the project's label off an object, or an inventory that is rebuilt would have it
/// again. One of Helm's `releases` gets Helm's marks back.
async fn let_go(
    targets: &Targets,
    key: &Key,
    entry: &Entry,
    releases: &[HelmRelease<'_>],
) -> Result<()> {
    let (Some(cluster), Some(uid)) = (targets.clusters.by_id(&key.target), &entry.uid) else {
        return Ok(());
    };
    let Some(resource) = cluster.discovery().nearest(key, &entry.api_version)? else {
        return Ok(());
    };
    let mut metadata = json!({"uid": uid, "labels": {owner::LABEL: null}});
    let mut manager = MANAGER;
    let is_same = |other: &Key| other.is(&key.group, &key.kind) && other.name == key.name;
    if let Some(release) = releases.iter().find(|it| it.objects.iter().any(is_same)) {
        let record = &release.records[0]["metadata"];
        metadata["labels"]["app.kubernetes.io/managed-by"] = "Helm".into();
        metadata["annotations"] = json!({
            takeover::RELEASE_NAME: record["labels"]["name"],
            takeover::RELEASE_NAMESPACE: record["namespace"],
        });
        manager = "helm";
    }
    match cluster
        .api
        .merge(&resource, key, &json!({"metadata": metadata}), manager)
        .await
    {
        // It is gone, or another object has its name.
        Err(error) if error.is_not_found() || error.is_conflict() || error.code == 422 => Ok(()),
        written => written
            .map(drop)
            .map_err(|error| Error::from(error).about(key)),
    }
}

/// The changes that take some instances out of `state`. Their objects may go on using
/// their stored values, so those are retired.
fn without(
    state: &State,
    project: &Project,
    is_forgotten: impl Fn(&String) -> bool,
) -> Vec<StateChange> {
    let mut changes = Vec::new();
    for (entry_id, entry) in state
        .inventory
        .entries
        .iter()
        .filter(|(_, it)| it.instances.iter().any(&is_forgotten))
    {
        let instances: Vec<_> = entry
            .instances
            .iter()
            .filter(|name| !is_forgotten(name))
            .cloned()
            .collect();
        let entry = (!instances.is_empty()).then(|| Entry {
            instances,
            ..entry.clone()
        });
        changes.push(StateChange::Entry(entry_id.clone(), entry));
    }
    let is_declared = |name: &String| {
        project
            .instances
            .iter()
            .any(|instance| instance.name == *name)
    };
    let stays = |name: &String| !is_forgotten(name) || is_declared(name);
    let records = || state.inventory.instances.iter();
    let is_used =
        |key: &ValueKey| records().any(|(name, record)| stays(name) && record.values.contains(key));
    for (name, record) in records().filter(|(name, _)| is_forgotten(name)) {
        // One that is still in the project will take its objects back, and needs their
        // names and values. It loses its releases, or their delete hooks would run when
        // it leaves the project.
        let is_needed =
            is_declared(name) && (record.original != *name || !record.values.is_empty());
        let stub = || InstanceRecord {
            outputs: None,
            surface: Surface::default(),
            releases: Vec::new(),
            ..record.clone()
        };
        changes.push(StateChange::Instance(name.clone(), is_needed.then(stub)));
        for key in record.values.iter().filter(|key| !is_used(key)) {
            let retired = Some(Holders {
                instances: vec![name.clone()],
                originals: Vec::from_iter(Some(record.original.clone()).filter(|it| it != name)),
                ..Holders::default()
            });
            let data = state.values.get(key).filter(|value| !value.disposable);
            changes.push(StateChange::Value(
                key.clone(),
                data.map(|value| StoredValue {
                    retired,
                    ..value.clone()
                }),
            ));
        }
    }
    changes.push(StateChange::Tidy);
    changes
}
