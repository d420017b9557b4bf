//! A project as its state describes it, with a connection to each of its clusters that answers.

use std::sync::Arc;

use lodestate_model::{Key, Object};

use crate::{
    code::Code,
    error::{Error, Result},
    evaluate::Instances,
    kube::Cluster,
    options::require_known,
    reporter::Reporter,
    state::{Parts, Place, State, StateStore},
    targets::Targets,
};

pub(super) const NO_NODE: &str = "the sandbox has no node, so no pod runs there";

#[derive(Clone)]
pub(crate) struct AppliedProject {
    /// The project's id.
    pub(crate) id: String,
    pub(crate) instances: Arc<Instances>,
    pub(crate) state: Arc<State>,
    pub(crate) place: Arc<Place>,
    pub(crate) store: Arc<dyn StateStore>,
    pub(crate) targets: Arc<Targets>,
    /// The ids of the providers that it connects to.
    pub(crate) providers: Vec<String>,
    pub(crate) reporter: Reporter,
}

impl AppliedProject {
    /// Reads the state with its generated secrets, so that they are masked in what
    /// containers print. A user who may not read those gets the inventory alone.
    pub(crate) async fn read_state(
        store: &dyn StateStore,
        reporter: &Reporter,
    ) -> Result<(State, Parts)> {
        match store.load(Parts::Whole).await {
            Ok(state) => {
                state
                    .values
                    .secrets()
                    .for_each(|secret| reporter.masker.add(secret));
                Ok((state, Parts::Whole))
            }
            Err(_) => Ok((store.load(Parts::Inventory).await?, Parts::Inventory)),
        }
    }

    pub(super) async fn reload(&mut self) -> Result<()> {
        let (state, _) = Self::read_state(&*self.store, &self.reporter).await?;
        self.targets
            .clusters
            .expect(state.inventory.entries.keys().map(|entry_id| &entry_id.key));
        self.state = Arc::new(state);
        Ok(())
    }

    pub(super) fn require_instance(&self, name: &str) -> Result<()> {
        let declared = self.instances.iter().map(|instance| &instance.name);
        require_known(name, declared.chain(self.state.inventory.instances.keys()))
    }

    pub(super) fn cluster_of(&self, key: &Key) -> Result<Arc<Cluster>> {
        self.targets.clusters.by_id(&key.target).ok_or_else(|| {
            let name = self
                .state
                .inventory
                .targets
                .get(&key.target)
                .unwrap_or(&key.target);
            Error::of(
                Code::ClusterUnavailable,
                format!("no connection to `{name}`; `lodestate plan` says why"),
            )
        })
    }

    pub(super) fn is_outside_clusters(&self, key: &Key) -> bool {
        self.providers.contains(&key.target) || key.group == Object::DNS_GROUP
    }

    pub(super) fn has_nodes(&self) -> bool {
        self.targets.access.clusters().has_nodes
    }
}
