//! A project's state, kept in its cluster: the inventory in ConfigMaps, stored values in Secrets.

mod document;
mod inventory;
mod lease;

use std::{collections::BTreeMap, sync::Arc};

pub(crate) use inventory::{Applied, Entry, InstanceRecord, Inventory, Outputs, Slot};
pub(crate) use lease::Lease;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::document::Document;
use crate::{
    Error, Result,
    kube::{Cluster, Resource, Write},
};

/// The version of everything in state. A change to what is stored needs a new one, and a migration.
pub(crate) const FORMAT: u64 = 1;
/// Marks the objects that hold state, and a namespace that was made for them.
pub(crate) const LABEL: &str = "lodestate.dev/state";

/// Generated secrets, units' stored values and what patches overwrote, by name.
pub(crate) type Values = BTreeMap<String, Arc<Value>>;

/// Where one project's state is.
pub(crate) struct Place {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) namespace: String,
    /// The project's id, short enough for a label.
    pub(crate) project: String,
    /// Tells this run's writes from those of any other.
    run: String,
}

impl Place {
    pub(crate) fn new(cluster: Arc<Cluster>, namespace: &str, project: &str) -> Self {
        Self {
            cluster,
            namespace: namespace.into(),
            project: project.into(),
            run: format!("{:012x}", fastrand::u64(..1 << 48)),
        }
    }

    async fn make_namespace(&self) -> Result<()> {
        let namespaces = Resource::namespaces();
        let key = namespaces.key(&self.cluster.id, "", &self.namespace);
        let body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": key.name, "labels": {LABEL: "namespace"}}});
        match self.cluster.api.put(&namespaces, &key, &body, Write::Unfenced).await {
            Err(error) if !error.is_conflict() => Err(self.denied(error)),
            _ => Ok(()),
        }
    }

    fn denied(&self, error: crate::kube::ApiError) -> Error {
        let help = if error.is_forbidden() {
            ". Set `state.namespace` to a namespace in which you have rights"
        } else {
            ""
        };
        Error::new(format!("cannot use the state in the namespace {}: {error}{help}", self.namespace))
    }
}

/// The state as this run wants it, and the way to store it.
pub(crate) struct State {
    pub(crate) place: Arc<Place>,
    pub(crate) inventory: Mutex<Inventory>,
    pub(crate) values: Mutex<Values>,
    stored: tokio::sync::Mutex<Stored>,
}

/// What the cluster has.
struct Stored {
    inventory: Document,
    values: Document,
    last_values: Values,
}

#[derive(Serialize, Deserialize)]
struct Export {
    format: u64,
    project: String,
    inventory: Inventory,
    values: Values,
}

impl State {
    /// Reads the state. Without `with_values` it needs no right to read Secrets, and must not be saved.
    pub(crate) async fn load(place: Arc<Place>, with_values: bool) -> Result<Self> {
        let (mut inventory, mut values) = (Document::new("ConfigMap"), Document::new("Secret"));
        let mut read = async || {
            let read_values =
                async { if with_values { values.load::<Values>(&place).await } else { Ok(None) } };
            let (listed, kept) = tokio::try_join!(inventory.load::<Inventory>(&place), read_values)?;
            let listed = listed.unwrap_or_default();
            let is_whole = kept.is_some() || !(with_values && listed.has_values);
            Ok::<_, Error>(is_whole.then(|| (listed, kept.unwrap_or_default())))
        };
        // The two reads may have fallen on either side of another run's first or last write.
        let whole = match read().await? {
            None => read().await?,
            whole => whole,
        };
        let Some((listed, kept)) = whole else {
            return Err(Error::new(format!(
                "the Secret {}/{} with this project's generated values is missing, and applying would make new ones. \
                 Restore it with `lodestate state import --replace`, or delete the ConfigMap of that name to start afresh",
                place.namespace,
                document::name(&place)
            )));
        };
        let stored = Stored { inventory, values, last_values: kept.clone() };
        Ok(Self { place, inventory: Mutex::new(listed), values: Mutex::new(kept), stored: stored.into() })
    }

    /// Whether another run has written since this one read.
    pub(crate) async fn is_stale(&self) -> Result<bool> {
        let stored = self.stored.lock().await;
        let (inventory, values) =
            tokio::try_join!(stored.inventory.is_stale(&self.place), stored.values.is_stale(&self.place))?;
        Ok(inventory || values)
    }

    /// Whether a destroy was cut short between removing the inventory and removing the values.
    pub(crate) async fn has_only_values(&self) -> bool {
        let stored = self.stored.lock().await;
        stored.values.exists() && !stored.inventory.exists()
    }

    pub(crate) async fn has_unsaved_values(&self) -> bool {
        let stored = self.stored.lock().await;
        *self.values.lock() != stored.last_values
    }

    /// Stores what has changed, or removes the state if nothing is left. Values go first: an object may
    /// be written only once what it was made from is safe.
    pub(crate) async fn save(&self) -> Result<()> {
        let mut stored = self.stored.lock().await;
        let values = self.values.lock().clone();
        let inventory = {
            let mut inventory = self.inventory.lock();
            inventory.has_values = !values.is_empty();
            (!inventory.is_empty()).then(|| serde_json::to_vec(&*inventory)).transpose()?
        };
        if !values.is_empty() && values != stored.last_values {
            stored.values.save(&self.place, Some(serde_json::to_vec(&values)?)).await?;
        }
        stored.inventory.save(&self.place, inventory).await?;
        if values.is_empty() {
            stored.values.save(&self.place, None).await?;
        }
        stored.last_values = values;
        Ok(())
    }

    pub(crate) fn export(&self, project: String) -> Result<Value> {
        let (inventory, values) = (self.inventory.lock().clone(), self.values.lock().clone());
        Ok(serde_json::to_value(Export { format: FORMAT, project, inventory, values })?)
    }

    /// Takes an export as the wanted state, and learns what it will overwrite.
    pub(crate) async fn import(&self, project: &str, export: &Value, replace: bool) -> Result<()> {
        check_format(export["format"].as_u64())?;
        let export = Export::deserialize(export)
            .map_err(|error| Error::new(format!("this is not a state export: {error}")))?;
        if export.project != project {
            return Err(Error::new(format!(
                "this is the state of the project `{}`, not of `{project}`",
                export.project
            )));
        }
        let mut stored = self.stored.lock().await;
        stored.values.locate(&self.place).await?;
        stored.inventory.locate(&self.place).await?;
        if !replace && (stored.inventory.exists() || stored.values.exists()) {
            return Err(Error::new(
                "the cluster already has state for this project: export it first, then pass --replace",
            ));
        }
        (*self.inventory.lock(), *self.values.lock()) = (export.inventory, export.values);
        Ok(())
    }

    /// State that has read nothing, so that an import can replace one that is damaged.
    pub(crate) fn blank(place: Arc<Place>) -> Self {
        let stored = Stored {
            inventory: Document::new("ConfigMap"),
            values: Document::new("Secret"),
            last_values: Values::new(),
        };
        Self { place, inventory: Mutex::default(), values: Mutex::default(), stored: stored.into() }
    }
}

fn check_format(format: Option<u64>) -> Result<()> {
    match format {
        Some(format) if format > FORMAT => Err(Error::new(format!(
            "this state has format {format}, written by a newer Lodestate; this one reads up to {FORMAT}. Upgrade Lodestate"
        ))),
        _ => Ok(()),
    }
}
