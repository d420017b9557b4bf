//! A project as its state describes it, with a connection to each of its clusters that answers.

use std::sync::Arc;

use lodestate_model::{Key, Object, Target};
use serde_json::Value;

use crate::{
    code::Code,
    error::{Error, Result},
    evaluate::Instances,
    kube::{Cluster, Resource},
    kubeadm::Site,
    log_mask::Gap,
    options::{is_within, require_known},
    reporter::Reporter,
    state::{EntryId, Parts, Place, State, StateStore},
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
    /// The clusters that it connects to, each with its own credentials.
    pub(crate) clusters: Vec<Target>,
    /// The providers that it connects to.
    pub(crate) providers: Vec<Target>,
    /// The clusters that it makes of servers.
    pub(crate) sites: Vec<Arc<Site>>,
    pub(crate) reporter: Reporter,
    /// Why the state's values could not be read, if so.
    pub(crate) unread_values: Option<Error>,
    /// The project's secrets whose values cannot be had here, each with the cause.
    pub(crate) missing_secrets: Vec<(String, Error)>,
}

impl AppliedProject {
    /// Reads the state with its generated secrets, so that they are masked in what
    /// containers print. A user who may not read those gets the inventory alone, and the cause.
    pub(crate) async fn read_state(
        store: &dyn StateStore,
        reporter: &Reporter,
    ) -> Result<(State, Option<Error>)> {
        match store.load(Parts::Whole).await {
            Ok(state) => {
                state
                    .values
                    .secrets()
                    .for_each(|secret| reporter.masker.add(secret));
                Ok((state, None))
            }
            Err(cause) => Ok((store.load(Parts::Inventory).await?, Some(cause))),
        }
    }

    pub(super) async fn reload(&mut self) -> Result<()> {
        let (state, unread_values) = Self::read_state(&*self.store, &self.reporter).await?;
        self.unread_values = unread_values;
        self.targets
            .clusters
            .expect(state.inventory.entries.keys().map(|entry_id| &entry_id.key));
        self.state = Arc::new(state);
        Ok(())
    }

    pub(super) async fn reload_if_stale(&mut self) -> Result<()> {
        if self.unread_values.is_some() || self.store.is_stale().await? {
            self.reload().await?;
        }
        Ok(())
    }

    /// Why a secret that may reach `instance` or its children is not known, if one is not.
    pub(super) fn gap(&self, instance: &str) -> Option<Gap> {
        if let Some(cause) = self
            .unread_values
            .clone()
            .filter(|_| self.state.inventory.has_values)
        {
            return Some(Gap::of(cause));
        }
        if self.missing_secrets.is_empty() {
            return None;
        }
        let is_selected = self.selection(instance).ok()?;
        let reaching = self.instances.with_dependencies(|it| is_selected(&it.name));
        let mut reaching = self
            .instances
            .iter()
            .zip(reaching)
            .filter(|(_, reaches)| *reaches);
        reaching.find_map(|(source, _)| {
            let (name, cause) = self
                .missing_secrets
                .iter()
                .find(|(name, _)| source.secrets.contains(name))?;
            Some(Gap {
                cause: cause
                    .clone()
                    .about(format!("the secret `{name}` has no value")),
                is_lack: true,
            })
        })
    }

    /// Whether `instance` is `name`, or one of its members or children.
    pub(crate) fn selection(
        &self,
        name: &str,
    ) -> Result<impl Fn(&str) -> bool + Send + Sync + use<>> {
        let members = self
            .instances
            .members(&self.state.inventory, &[name.to_owned()]);
        let declared = self.instances.iter().map(|instance| &instance.name);
        let known = declared.chain(self.state.inventory.instances.keys());
        members
            .iter()
            .try_for_each(|it| require_known(it, known.clone()))?;
        Ok(move |instance: &str| members.iter().any(|it| is_within(instance, it)))
    }

    pub(crate) fn cluster_of(&self, key: &Key) -> Result<Arc<Cluster>> {
        let cluster = self.targets.clusters.by_id(&key.target);
        cluster.ok_or_else(|| self.unconnected(key))
    }

    pub(crate) fn target_of(&self, key: &Key) -> Result<&Target> {
        let target = self.clusters.iter().find(|it| it.id == key.target);
        target.ok_or_else(|| self.unconnected(key))
    }

    pub(super) fn provider_of(&self, key: &Key) -> Result<&Target> {
        let provider = self.providers.iter().find(|it| it.id == key.target);
        provider.ok_or_else(|| self.unconnected(key))
    }

    fn unconnected(&self, key: &Key) -> Error {
        let name = self.state.inventory.targets.get(&key.target);
        let name = name.unwrap_or(&key.target);
        Error::of(
            Code::ClusterUnavailable,
            format!("no connection to `{name}`; `lodestate plan` says why"),
        )
    }

    pub(super) fn is_outside_clusters(&self, key: &Key) -> bool {
        self.providers.iter().any(|it| it.id == key.target) || key.group == Object::DNS_GROUP
    }

    pub(crate) fn require_nodes(&self) -> Result<()> {
        self.has_nodes()
            .then_some(())
            .ok_or_else(|| Error::of(Code::NotFound, NO_NODE))
    }

    /// The live objects of an instance and of its children whose keys `pick` picks, each with
    /// its instance. Those that are only kept do not count.
    pub(crate) async fn live_objects(
        &self,
        instance: &str,
        pick: impl Fn(&Key) -> bool,
    ) -> Result<Vec<(&str, Key, Value)>> {
        let is_selected = self.selection(instance)?;
        let mut found: Vec<(&str, Key, Value)> = Vec::new();
        for (EntryId { key, .. }, entry) in &self.state.inventory.entries {
            let user = entry.instances.iter().find(|it| is_selected(it));
            let is_new = found.iter().all(|(_, other, _)| other != key);
            if let Some(user) = user.filter(|_| entry.kept.is_none() && is_new && pick(key)) {
                let resource = Resource::builtin(&entry.api_version, &key.kind);
                let live = self.cluster_of(key)?.api.get(&resource, key).await;
                let live = live.map_err(|error| Error::from(error).about(key))?;
                found.extend(live.map(|it| (user.as_str(), key.clone(), it)));
            }
        }
        Ok(found)
    }

    pub(super) fn has_nodes(&self) -> bool {
        self.targets.access.clusters().has_nodes
    }
}
