//! State in its cluster: the inventory in ConfigMaps, the values in Secrets.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::{
    document::Document,
    gzip,
    history::History,
    inventory::Inventory,
    place::Place,
    snapshot::State,
    store::{Parts, StateStore},
    values::Values,
};
use crate::{
    code::Code,
    error::{Error, Result},
};

pub(crate) struct KubernetesStore {
    place: Arc<Place>,
    documents: tokio::sync::Mutex<Documents>,
}

struct Documents {
    inventory: Document,
    values: Document,
}

impl KubernetesStore {
    pub(crate) fn new(place: Arc<Place>) -> Self {
        let documents = Documents {
            inventory: Document::new("ConfigMap"),
            values: Document::new("Secret"),
        };
        Self {
            place,
            documents: documents.into(),
        }
    }

    async fn read(&self, parts: Parts) -> Result<State> {
        let place = &*self.place;
        let Documents { inventory, values } = &mut *self.documents.lock().await;
        let read_values = async {
            if parts == Parts::Whole {
                values.load::<Values>(place).await
            } else {
                Ok(None)
            }
        };
        // Both are located even if one is damaged, so that an import can overwrite them.
        let (inventory, values) = tokio::join!(inventory.load::<Inventory>(place), read_values);
        let mut inventory = inventory?.unwrap_or_default();
        let values = values?;
        let object = format!("{}/{}", place.namespace, place.name());
        if parts == Parts::Whole && inventory.has_values && values.is_none() {
            let message = format!(
                "the Secret {object} with this project's generated values is missing, and applying would make \
                 new ones. Restore it with `lodestate state import --replace`, or delete the ConfigMap of that \
                 name to start afresh"
            );
            return Err(Error::of(Code::StateLost, message));
        }
        let values = values.unwrap_or_default();
        if let (Some(one), Some(other)) = (&inventory.lineage, &values.lineage)
            && one != other
        {
            let message = format!(
                "the ConfigMap and the Secret {object} are parts of different states: restore both with \
                 `lodestate state import --replace`"
            );
            return Err(Error::of(Code::StateDamaged, message));
        }
        inventory.lineage = inventory.lineage.or_else(|| values.lineage.clone());
        Ok(State { inventory, values })
    }
}

impl StateStore for KubernetesStore {
    fn load(&self, parts: Parts) -> BoxFuture<'_, Result<State>> {
        Box::pin(async move {
            match self.read(parts).await {
                // The two reads may have fallen on either side of another run's first or
                // last write.
                Err(error) if error.code() == Code::StateLost => self.read(parts).await,
                read => read,
            }
        })
    }

    fn is_stale(&self) -> BoxFuture<'_, Result<bool>> {
        Box::pin(async {
            let Documents { inventory, values } = &*self.documents.lock().await;
            let (inventory, values) = tokio::try_join!(
                inventory.is_stale(&self.place),
                values.is_stale(&self.place)
            )?;
            Ok(inventory || values)
        })
    }

    /// Values are written first and removed last, so that no inventory refers to values
    /// that are not there. The history goes before both, or nothing would lead to it.
    fn save(&self, state: Arc<State>, parts: Parts) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let has_values = !state.values.is_empty()
                || (state.values.has_inventory_aids() && !state.is_empty());
            let write_values = has_values && parts == Parts::Whole;
            let values = write_values
                .then(|| gzip::pack(&state.values))
                .transpose()
                .map_err(Error::new)?;
            let inventory = (!state.is_empty())
                .then(|| gzip::pack(&state.inventory))
                .transpose()
                .map_err(Error::new)?;
            // While it is shared, the journal's next change would have to copy it.
            drop(state);

            let mut documents = self.documents.lock().await;
            if inventory.is_none() {
                History::read(&self.place).await?.clear().await?;
            }
            if values.is_some() {
                documents.values.save(&self.place, values).await?;
            }
            documents.inventory.save(&self.place, inventory).await?;
            if !has_values {
                documents.values.save(&self.place, None).await?;
            }
            Ok(())
        })
    }
}
