//! Commands that change or copy state and leave every object alone.

use std::sync::Arc;

use lodestate_model::project::SecretSource;
use serde_json::Value;

use super::{
    open::{Connected, require_environment},
    setup::Setup,
    source::Source,
};
use crate::{
    code::Code,
    error::{Error, Result},
    owner::Owner,
    report::Retired,
    state::{
        Journal, Parts, Section, ValueKey,
        export::{self, Home},
    },
};

/// Runs `work` while holding the lease.
pub(super) async fn locked<T>(
    setup: &Setup,
    connected: &Connected,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let lease = setup.lock(&connected.place).await?;
    let result = setup.interruptible(work).await;
    lease.release().await;
    result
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
    require_environment(&source.project)?;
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
        let lineage = connected.lineage_for(&state, None)?;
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
    let former = match source.project.secrets.get(name) {
        Some(SecretSource::Generated(generated)) => generated.renamed_from.as_deref(),
        _ => None,
    };
    let mut names = [name].into_iter().chain(former);
    let stored = names.find_map(|name| state.values.get(&ValueKey::new(Section::Secrets, name)));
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

pub(super) async fn retired_values(source: &Source, setup: &Setup) -> Result<Vec<Retired>> {
    let connected = Connected::new(source, setup).await?;
    let state = connected.read_state(Parts::Whole).await?;
    let retired = state.values.iter().filter_map(|(key, stored)| {
        Some(Retired {
            instances: stored.retired.as_ref()?.instances.clone(),
            description: key.to_string(),
            secret: (key.section == Section::Secrets).then_some(key.name),
        })
    });
    Ok(retired.collect())
}
