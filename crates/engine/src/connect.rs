//! The clusters of a run.

use std::{collections::HashMap, sync::Arc, time::Duration};

use lodestate_model::{
    Key, SecretText, Target, later,
    question::{Connect, Connected},
};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use crate::{
    Error, Result,
    kube::{Api, Cluster, Fence, config, with_deadline},
    memo::Memo,
    run::{Reach, Run},
};

const DEFAULT_PARALLEL: usize = 32;
/// A cluster that does not answer at all is reported sooner than a request is given up.
const FIRST_CONTACT: Duration = Duration::from_secs(6);

pub(crate) struct Connections {
    pub(crate) fence: Fence,
    /// The clusters that instances connected to, by kubeconfig.
    connected: Memo<String, Result<Arc<Cluster>>>,
    /// The first connection to each cluster, by id.
    first: Mutex<HashMap<String, Arc<Cluster>>>,
    /// Clients for credentials that units made themselves, as for reduced access.
    derived: Memo<String, Result<Arc<Api>>>,
}

impl Connections {
    pub(crate) fn new(fence: Fence) -> Self {
        Self { fence, connected: Memo::default(), first: Mutex::default(), derived: Memo::default() }
    }

    fn all(&self) -> impl Iterator<Item = Arc<Cluster>> {
        self.connected.values().into_iter().flatten()
    }

    fn direct(&self, target: &Target) -> Option<Arc<Cluster>> {
        self.connected.peek(&target.credentials.expose().to_owned())?.ok()
    }
}

impl Run {
    pub(crate) async fn connect(self: &Arc<Self>, question: Connect) -> Result<Connected> {
        if self.reach != Reach::Clusters {
            return Ok(Connected {
                id: question.id.unwrap_or_else(|| format!("(id of {})", question.instance)),
                name: question.instance,
                server: None,
                kubeconfig: SecretText::new(later::TEXT),
                sandbox: self.options.sandbox,
            });
        }
        let selected = self.kubeconfig(&question).await?;
        let text = selected.to_string();
        config::credentials(&selected).chain([text.as_str()]).for_each(|secret| self.masker.add(secret));
        let field = |value: &Value| value.as_str().map(str::to_owned);
        let entry = &selected["clusters"][0];
        let (name, server) = (field(&entry["name"]).unwrap_or_default(), field(&entry["cluster"]["server"]));
        let open = async {
            let api = self.new_api(&selected).await?;
            let connect = Cluster::connect(api, question.id.as_deref(), self.owner.selector());
            Ok(Arc::new(with_deadline(Instant::now() + FIRST_CONTACT, connect).await?))
        };
        let cluster = self.connections.connected.get(text.clone(), open).await;
        let cluster = cluster.map_err(|error| {
            // State is read before any other cluster is tried.
            let way_out = if self.state.get().is_some() {
                ". If it is gone for good, run `lodestate forget` on its instances and remove them from the project"
            } else {
                ""
            };
            Error::new(format!("cluster `{name}` at {}: {error}{way_out}", server.as_deref().unwrap_or("no server")))
        })?;
        if !self.options.sandbox {
            self.lock.pin_cluster(&question.instance, &cluster.id, &name)?;
        }
        self.connections.first.lock().entry(cluster.id.clone()).or_insert_with(|| cluster.clone());
        self.expect_inventory();
        Ok(Connected {
            id: cluster.id.clone(),
            name,
            server,
            kubeconfig: SecretText::new(text),
            sandbox: self.options.sandbox,
        })
    }

    async fn kubeconfig(self: &Arc<Self>, question: &Connect) -> Result<Value> {
        if self.options.sandbox {
            let holds_state =
                self.project.state.cluster.is_some_and(|index| self.name(index) == question.instance);
            let name = if holds_state {
                "default".to_owned()
            } else {
                format!("cluster-{}", question.instance.replace('/', "-"))
            };
            let plane = lodestate_sandbox::up(&name, &self.downloads()).await?;
            return config::select(&config::find(Some(&plane.kubeconfig()))?, None);
        }
        match &question.kubeconfig {
            Some(text) => config::select(
                &config::parse("the arg `kubeconfig`", text.expose().as_bytes())?,
                question.context.as_deref(),
            ),
            None => {
                let context = question.context.as_ref().or(self.options.context.as_ref());
                config::select(
                    &config::find(self.options.kubeconfig.as_deref())?,
                    context.map(String::as_str),
                )
            }
        }
    }

    async fn new_api(&self, selected: &Value) -> Result<Api> {
        let parallel = self.options.parallel.unwrap_or(DEFAULT_PARALLEL).clamp(1, 1000);
        Api::new(selected, parallel, self.connections.fence.clone()).await
    }

    /// Tells every cluster which objects the inventory has there, so that they are read in lists.
    pub(crate) fn expect_inventory(&self) {
        if let Some(state) = self.state.get() {
            let inventory = state.inventory.lock();
            self.connections
                .all()
                .for_each(|cluster| cluster.expect(inventory.entries.keys().map(|slot| &slot.key)));
        }
    }

    /// The cluster through which `target` is read.
    pub(crate) fn cluster(&self, target: &Target) -> Result<Arc<Cluster>> {
        let first = || self.connections.first.lock().get(&target.id).cloned();
        let unknown =
            || Error::new(format!("no instance of this project connects to the cluster `{}`", target.name));
        self.connections.direct(target).or_else(first).ok_or_else(unknown)
    }

    /// Whether `target` has credentials that a unit made, whose rights this very run may still grant.
    pub(crate) fn is_derived(&self, target: &Target) -> bool {
        self.connections.direct(target).is_none()
    }

    /// The client through which `target` is written: always with its own credentials, once they exist.
    pub(crate) async fn api(&self, target: &Target) -> Result<Arc<Api>> {
        let text = target.credentials.expose();
        if !self.is_derived(target) || text.contains(later::TEXT) {
            return Ok(self.cluster(target)?.api.clone());
        }
        let open = async {
            let config = config::parse(&format!("the kubeconfig of `{}`", target.name), text.as_bytes())?;
            self.new_api(&config::select(&config, None)?).await.map(Arc::new)
        };
        self.connections.derived.get(text.to_owned(), open).await
    }

    /// Notes a newer state of an object, for every connection to its cluster.
    pub(crate) fn saw(&self, key: &Key, object: Option<&Value>) {
        self.connections
            .all()
            .filter(|cluster| cluster.id == key.target)
            .for_each(|cluster| cluster.saw(key, object));
    }
}
