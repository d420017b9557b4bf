//! Commands that change or copy state and leave every object alone.

use lodestate_model::Surface;
use serde_json::{Value, json};

use crate::{
    Error, Result, Session,
    evaluate::find_state,
    options::is_within,
    plan::{hooks, records::sweep_values, require_known},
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
                // One that is still in the project will take its objects back, and needs their names and values.
                inventory.instances.retain(|name, record| {
                    if !is_forgotten(name) {
                        return true;
                    }
                    (record.outputs, record.surface) = (None, Surface::default());
                    // Or its delete hooks would run when it leaves the project.
                    record.values.retain(|value| !value.starts_with(hooks::PREFIX));
                    let is_declared = self.project.instances.iter().any(|instance| instance.name == *name);
                    is_declared && (record.original != *name || !record.values.is_empty())
                });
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
            let mut export = state.export(self.project.id())?;
            export["home"] =
                json!({"instance": self.holder(), "id": state.place.cluster.id, "owner": run.owner.name()});
            Ok(export)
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
            if let Some(former) = export["home"]["owner"].as_str().filter(|name| name != run.owner.name()) {
                state.inventory.lock().owner.get_or_insert_with(|| former.to_owned());
            }
            // The same instance with another id is a cluster that was rebuilt. Another instance is a new
            // place for state alone, and the objects stay where they are.
            if let Some(old) = export["home"]["id"].as_str()
                && export["home"]["instance"].as_str() == self.holder()
            {
                move_records(&state, old, &place.cluster.id);
            }
            state.save().await
        };
        self.locked(&run, &place, self.guarded(import)).await?;
        self.pin(&run);
        Ok(())
    }

    /// The name of the instance whose cluster holds the state.
    fn holder(&self) -> Option<&str> {
        self.project.state.cluster.map(|index| self.project.instances[index].name.as_str())
    }
}

/// Makes what state says about the cluster with the id `old` hold for `new`.
fn move_records(state: &State, old: &str, new: &str) {
    let (mut inventory, mut values) = (state.inventory.lock(), state.values.lock());
    if let Some(name) = inventory.targets.remove(old) {
        inventory.targets.insert(new.to_owned(), name);
    }
    for (mut slot, entry) in std::mem::take(&mut inventory.entries) {
        if slot.key.target == old {
            let overwritten = values.remove(&slot.overwritten());
            new.clone_into(&mut slot.key.target);
            values.extend(overwritten.map(|value| (slot.overwritten(), value)));
        }
        inventory.entries.insert(slot, entry);
    }
}
