//! Commands that change or copy state and leave every object alone.

use std::sync::Arc;

use lodestate_model::{Surface, project::Project};
use serde_json::Value;

use super::open::{Connected, Setup, Source};
use crate::{
    code::Code,
    error::{Error, Result},
    options::{is_within, require_known},
    owner::Owner,
    state::{
        Entry, Holders, InstanceRecord, Journal, Parts, Section, State, StateChange, StoredValue,
        ValueKey,
        export::{self, Home},
    },
};

/// Runs `work` while holding the lease.
async fn locked<T>(
    setup: &Setup,
    connected: &Connected,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let lease = setup.lock(&connected.place).await?;
    let result = setup.interruptible(work).await;
    lease.release().await;
    result
}

/// Returns the objects that are no longer in state.
pub(super) async fn forget(
    source: &Source,
    setup: &Setup,
    instances: &[String],
) -> Result<Vec<String>> {
    let connected = setup.interruptible(Connected::new(source, setup)).await?;
    let forget = async {
        let state = connected.read_state(Parts::Whole).await?;
        for name in instances {
            require_known(name, state.inventory.instances.keys())
                .map_err(|error| error.about("in state"))?;
        }
        let is_forgotten =
            |name: &String| instances.iter().any(|instance| is_within(name, instance));
        let entries = state.inventory.entries.iter();
        let left = entries.filter(|(_, entry)| entry.instances.iter().all(is_forgotten));
        let left = left.map(|(entry_id, _)| entry_id.key.to_string()).collect();
        let journal = Journal::new(
            connected.store.clone(),
            state.clone(),
            &connected.lineage_for(&state)?,
        );
        journal.record(without(&state, &source.project, is_forgotten));
        journal.commit().await.map(|()| left)
    };
    locked(setup, &connected, forget).await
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
                protect: false,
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

pub(super) async fn export(source: &Source, setup: &Setup) -> Result<Value> {
    let connected = Connected::new(source, setup).await?;
    let state = connected.read_state(Parts::Whole).await?;
    let project = source.project.id();
    let namespace = &connected.place.namespace;
    if state.is_empty() {
        let message = format!("the project `{project}` has no state in the namespace {namespace}");
        return Err(Error::of(Code::NoState, message));
    }
    let home = Home {
        instance: connected.opened.sources.state_holder.clone(),
        id: Some(connected.place.cluster.id.clone()),
        owner: Some(
            Owner::new(&project, namespace, state.inventory.owner.as_deref())
                .name()
                .clone(),
        ),
    };
    export::write(&project, &state, home)
}

pub(super) async fn import(
    source: &Source,
    setup: &Setup,
    export: &Value,
    replace: bool,
) -> Result<()> {
    let project = source.project.id();
    let (mut state, home) = export::read(&project, export)?;
    let connected = setup.interruptible(Connected::new(source, setup)).await?;
    let place = &connected.place;
    let own_name = Owner::new(&project, &place.namespace, None).name().clone();
    state.inventory.owner = state
        .inventory
        .owner
        .or(home.owner.filter(|former| *former != own_name));
    // The same instance with another id is a cluster that was rebuilt. Another instance
    // is a new place for state alone, and the objects stay where they are.
    if let Some(old) = home
        .id
        .filter(|_| home.instance == connected.opened.sources.state_holder)
    {
        state.move_cluster(&old, &place.cluster.id);
    }
    let import = async {
        let present = match connected.store.load(Parts::Whole).await {
            Ok(present) => Some(present.inventory.serial).filter(|_| !present.is_empty()),
            Err(error) if matches!(error.code(), Code::StateLost | Code::StateDamaged) => Some(0),
            Err(error) => return Err(error),
        };
        if present.is_some() && !replace {
            let message = "the cluster already has state for this project: export it first, then run \
                           `lodestate state import --replace`";
            return Err(Error::of(Code::StateConflict, message));
        }
        // A serial never comes twice.
        state.inventory.serial = state.inventory.serial.max(present.unwrap_or(0));
        let lineage = connected.lineage_for(&state)?;
        Journal::new(connected.store.clone(), Arc::new(state), &lineage)
            .commit()
            .await
    };
    locked(setup, &connected, import).await?;
    setup.save_pins(connected.lock_file());
    Ok(())
}

pub(super) async fn generated_secret(source: &Source, setup: &Setup, name: &str) -> Result<String> {
    let state = Connected::new(source, setup)
        .await?
        .read_state(Parts::Whole)
        .await?;
    let stored = state.values.get(&ValueKey::new(Section::Secrets, name));
    let missing = || {
        Error::of(
            Code::NoState,
            format!("`{name}` has no value yet: the first apply generates it"),
        )
    };
    stored
        .and_then(|stored| stored.value.as_str())
        .map(str::to_owned)
        .ok_or_else(missing)
}
