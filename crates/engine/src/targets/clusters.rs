//! A run's connections to clusters.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use lodestate_model::{Key, SecretText, Target, json::text, servers::Version};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::time::Instant;

use crate::{
    code::Code,
    error::{Error, Result},
    kube::{Api, Cluster, Fence, config, with_deadline},
    memo::Memo,
};

/// A cluster that does not answer at all is reported sooner than a request is given up.
const FIRST_CONTACT: Duration = Duration::from_secs(6);
const RECONNECT_EVERY: Duration = Duration::from_secs(5);

pub(crate) struct Clusters {
    pub(crate) fence: Fence,
    /// How many requests may be under way to each.
    parallel: usize,
    /// The label selector of the project's objects.
    selector: String,
    /// By kubeconfig.
    attempts: Memo<String, Result<Arc<Cluster>>>,
    /// The clusters that instances have connected to, each with its kubeconfig, oldest first.
    connected: Mutex<Vec<(SecretText, Arc<Cluster>)>>,
    /// Those that did not answer.
    unanswered: Mutex<Vec<Attempt>>,
    /// Clients for credentials that units made themselves, as for reduced access.
    derived: Memo<String, Result<Arc<Api>>>,
    /// Where the project has objects, as keys without names.
    expected: Mutex<HashSet<Key>>,
    /// For each API server that is reached through SSH, by its URL, the port on loopback.
    tunnels: Mutex<HashMap<String, u16>>,
}

/// What it takes to connect to a cluster.
#[derive(Clone)]
struct Attempt {
    kubeconfig: SecretText,
    id: Option<String>,
    api: Arc<Api>,
}

impl Clusters {
    pub(super) fn new(fence: Fence, parallel: usize, selector: String) -> Self {
        Self {
            fence,
            parallel,
            selector,
            attempts: Memo::default(),
            connected: Mutex::default(),
            unanswered: Mutex::default(),
            derived: Memo::default(),
            expected: Mutex::default(),
            tunnels: Mutex::default(),
        }
    }

    /// Has every connection to the API server at `url` go by a `port` on loopback.
    pub(crate) fn tunnel(&self, url: &str, port: u16) {
        self.tunnels.lock().insert(url.to_owned(), port);
    }

    /// A `kubeconfig` with one context, as it works on this machine for as long as the session lasts.
    pub(crate) fn tunnelled(&self, kubeconfig: &Value) -> Value {
        let mut own = kubeconfig.clone();
        if let Some(server) = own.pointer_mut("/clusters/0/cluster/server")
            && let Some(port) = self.tunnels.lock().get(text(server))
        {
            *server = format!("https://127.0.0.1:{port}").into();
        }
        own
    }

    /// Adds a cluster that is yet to be made. It is found by its `id`.
    pub(crate) fn add_absent(&self, id: &str, version: Version) {
        let cluster = Cluster::absent(id, version, self.selector.clone());
        self.connected
            .lock()
            .push((SecretText::new(id), Arc::new(cluster)));
    }

    /// Connects by a kubeconfig with one context. The cluster is asked for its `id`
    /// unless that is given.
    pub(super) async fn connect(
        &self,
        kubeconfig: &Value,
        id: Option<&str>,
    ) -> Result<Arc<Cluster>> {
        let open = async {
            let attempt = Attempt {
                kubeconfig: SecretText::new(kubeconfig.to_string()),
                id: id.map(str::to_owned),
                api: Arc::new(self.new_api(kubeconfig).await?),
            };
            let opened = self.open(&attempt).await;
            if opened
                .as_ref()
                .is_err_and(|error| error.code() == Code::ClusterUnavailable)
            {
                self.unanswered.lock().push(attempt);
            }
            opened
        };
        self.attempts.get(kubeconfig.to_string(), open).await
    }

    /// Tries the clusters that did not answer, until one does. Never ends if there is none.
    pub(crate) async fn reconnect(&self) {
        loop {
            tokio::time::sleep(RECONNECT_EVERY).await;
            let unanswered = self.unanswered.lock().clone();
            for tried in unanswered {
                if self.open(&tried).await.is_ok() {
                    return self
                        .unanswered
                        .lock()
                        .retain(|it| it.kubeconfig != tried.kubeconfig);
                }
            }
        }
    }

    async fn open(&self, attempt: &Attempt) -> Result<Arc<Cluster>> {
        let connect = Cluster::connect(
            attempt.api.clone(),
            attempt.id.as_deref(),
            self.selector.clone(),
        );
        let cluster = Arc::new(with_deadline(Instant::now() + FIRST_CONTACT, connect).await?);
        let expected = self.expected.lock();
        cluster.expect(expected.iter());
        self.connected
            .lock()
            .push((attempt.kubeconfig.clone(), cluster.clone()));
        Ok(cluster)
    }

    async fn new_api(&self, kubeconfig: &Value) -> Result<Api> {
        let api = Api::new(
            &self.tunnelled(kubeconfig),
            self.parallel,
            self.fence.clone(),
        )
        .await;
        api.map_err(|error| error.or_code(Code::Kubeconfig))
    }

    /// Tells every cluster which objects the project has there, so that they are read in lists.
    pub(crate) fn expect<'a>(&self, keys: impl Iterator<Item = &'a Key>) {
        let mut expected = self.expected.lock();
        *expected = keys
            .map(|key| Key {
                name: String::new(),
                ..key.clone()
            })
            .collect();
        for (_, cluster) in self.connected.lock().iter() {
            cluster.expect(expected.iter());
        }
    }

    /// The first connection to the cluster with this id.
    pub(crate) fn by_id(&self, id: &str) -> Option<Arc<Cluster>> {
        let connected = self.connected.lock();
        connected
            .iter()
            .find(|(_, cluster)| cluster.id == id)
            .map(|(_, cluster)| cluster.clone())
    }

    /// The connection that has the very credentials of `target`.
    fn direct(&self, target: &Target) -> Option<Arc<Cluster>> {
        let connected = self.connected.lock();
        let (_, cluster) = connected
            .iter()
            .find(|(kubeconfig, _)| *kubeconfig == target.credentials)?;
        Some(cluster.clone())
    }

    /// The cluster through which `target` is read.
    pub(crate) fn get(&self, target: &Target) -> Result<Arc<Cluster>> {
        self.direct(target)
            .or_else(|| self.by_id(&target.id))
            .ok_or_else(|| {
                Error::of(
                    Code::Stranded,
                    format!(
                        "no instance of this project connects to the cluster `{}`",
                        target.name
                    ),
                )
            })
    }

    /// Whether `target` has credentials that a unit made, whose rights this very run may
    /// still grant.
    pub(crate) fn is_derived(&self, target: &Target) -> bool {
        self.direct(target).is_none()
    }

    /// The client through which `target` is written: always with its own credentials,
    /// once they exist.
    pub(crate) async fn api(&self, target: &Target) -> Result<Arc<Api>> {
        if target.pending || !self.is_derived(target) {
            return Ok(self.get(target)?.api.clone());
        }
        let text = target.credentials.expose();
        let open = async {
            let config = config::parse(
                &format!("the kubeconfig of `{}`", target.name),
                text.as_bytes(),
            )?;
            self.new_api(&config::select(&config, None)?)
                .await
                .map(Arc::new)
        };
        self.derived.get(text.to_owned(), open).await
    }

    /// Notes a newer state of an object, for every connection to its cluster.
    pub(crate) fn saw(&self, key: &Key, object: Option<&Value>) {
        let connected = self.connected.lock().clone();
        for (_, cluster) in connected
            .iter()
            .filter(|(_, cluster)| cluster.id == key.target)
        {
            cluster.saw(key, object);
        }
    }
}
