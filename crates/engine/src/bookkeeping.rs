//! Commands that change or copy state and leave every object alone.

use serde_json::Value;

use crate::{
    Error, Result, Session,
    evaluate::find_state,
    options::is_within,
    plan::{records::sweep_values, require_known},
    run::{Reach, Run},
    state::State,
};

impl Session {
    /// Drops these instances from state and leaves their objects alone. Returns the objects.
    pub async fn forget(&self, instances: &[String]) -> Result<Vec<String>> {
        let run = Run::new(self, Reach::Clusters)?;
        let place = self.guarded(find_state(&run)).await?;
        let forget = async {
            let state = State::load(place.clone(), true).await?;
            let is_forgotten = |name: &String| instances.iter().any(|instance| is_within(name, instance));
            let mut objects = Vec::new();
            {
                let (mut inventory, mut values) = (state.inventory.lock(), state.values.lock());
                instances.iter().try_for_each(|name| {
                    require_known(name, inventory.instances.keys()).map_err(|error| error.about("in state"))
                })?;
                inventory.instances.retain(|name, _| !is_forgotten(name));
                inventory.entries.retain(|slot, entry| {
                    entry.instances.retain(|name| !is_forgotten(name));
                    objects.extend(entry.instances.is_empty().then(|| slot.key.to_string()));
                    !entry.instances.is_empty()
                });
                // The objects that stay may go on using the generated secrets.
                let is_left = !inventory.is_empty();
                sweep_values(&mut inventory, &mut values, |_| is_left);
            }
            state.save().await.map(|()| objects)
        };
        self.locked(&run, &place, self.guarded(forget)).await
    }

    /// The whole state, generated secrets included and unmasked.
    pub async fn export_state(&self) -> Result<Value> {
        self.guarded(async {
            let run = Run::new(self, Reach::Clusters)?;
            let state = State::load(find_state(&run).await?, true).await?;
            if state.inventory.lock().is_empty() {
                return Err(Error::new(format!(
                    "the project `{}` has no state in the namespace {}",
                    self.project.id(),
                    state.place.namespace
                )));
            }
            state.export(self.project.id())
        })
        .await
    }

    /// Restores an export. State that is already there is overwritten only if `replace` is set.
    pub async fn import_state(&self, export: &Value, replace: bool) -> Result<()> {
        let run = Run::new(self, Reach::Clusters)?;
        let place = self.guarded(find_state(&run)).await?;
        let import = async {
            let state = State::blank(place.clone());
            state.import(&self.project.id(), export, replace).await?;
            state.save().await
        };
        self.locked(&run, &place, self.guarded(import)).await?;
        self.pin(&run);
        Ok(())
    }
}
