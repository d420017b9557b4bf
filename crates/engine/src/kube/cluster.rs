//! One cluster, with what a run has learned about it.
//!
//! A project's objects are read with one list for each kind, so that the requests of a
//! run that changes nothing do not grow with the number of objects. [`Cluster::live`]
//! looks for the ConfigMap `shop/web` in this order:
//!
//! 1. Among the objects that this run has read singly, or written.
//! 2. In the list of ConfigMaps with the project's label: that of `shop`, or that of all namespaces if the
//!    project has ConfigMaps in many.
//! 3. Nowhere, if the namespace `shop` does not exist.
//! 4. With a GET, since it may exist without the label.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::future::join_all;
use lodestate_model::{Key, servers::Version};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::time::Instant;

use super::{
    absent,
    api::{Api, with_deadline},
    cached::Cached,
    coalesce::Reads,
    discovery::Discovery,
    error::{ApiError, Result, parse},
    feed::{Feed, Feeds, Updates},
    resource::{Resource, Selection},
};
use crate::{memo::Memo, retry::Backoff};

/// A kind found in no more namespaces than this is listed in each, which spares the
/// server a pass over everybody else's objects.
const FEW_NAMESPACES: usize = 3;
/// This many namespaces without the project's label are read one by one. After that, all
/// are listed.
const MAX_NAMESPACE_GETS: usize = 8;
const KUBE_SYSTEM: &str = "kube-system";

type List = (Resource, Selection);
/// Objects by namespace and name.
type Listing = HashMap<(String, String), Cached>;

pub(crate) struct Cluster {
    pub(crate) id: String,
    /// Its answer to `/version`; null if the user may not ask.
    pub(crate) version: Value,
    /// Whether it is yet to be made. It then has no object, and takes no dry run.
    pub(crate) is_absent: bool,
    pub(crate) api: Arc<Api>,
    /// The label selector of the project's objects.
    selector: String,
    feeds: Feeds,
    discovery: Mutex<Arc<Discovery>>,
    /// Held while discovery is fetched again.
    discovering: tokio::sync::Mutex<()>,
    /// For each group and kind, the namespaces in which the project has objects.
    expected: Mutex<HashMap<(String, String), BTreeSet<String>>>,
    listings: Memo<List, Result<Arc<Listing>>>,
    /// The `components` of the OpenAPI documents, by API version.
    schemas: Memo<String, Option<Arc<Value>>>,
    /// Objects that were read singly or written. These are newer than any listing.
    singles: Memo<Key, Result<Option<Arc<Cached>>>>,
    /// The reads for [`Self::refreshed`].
    refreshes: Memo<Key, Arc<Reads>>,
    /// How many namespaces without the project's label were looked up. `None` after
    /// [`Self::saw`], which ends the use of the list of all namespaces: it may lack those
    /// that were created since.
    other_namespaces: Mutex<Option<usize>>,
}

impl Cluster {
    /// Connects. `id` is asked of the cluster unless it is given.
    pub(crate) async fn connect(api: Arc<Api>, id: Option<&str>, selector: String) -> Result<Self> {
        let identify = async {
            if let Some(id) = id {
                return Ok(id.to_owned());
            }
            let namespaces = Resource::namespaces();
            match api
                .get(&namespaces, &namespaces.key("", "", KUBE_SYSTEM))
                .await
            {
                Ok(Some(system)) => Ok(system["metadata"]["uid"]
                    .as_str()
                    .unwrap_or_default()
                    .to_owned()),
                Err(error) if !error.is_forbidden() => Err(error),
                _ => Err(ApiError::local(
                    "you may not read the namespace kube-system, whose uid identifies the cluster: \
                     set the arg `id` to that uid, or to any name that you use for this cluster alone",
                )),
            }
        };
        let version = async {
            match api.get_path("/version").await {
                Err(error) if error.is_forbidden() => Ok(None),
                version => version,
            }
        };
        let (id, discovery, version) = tokio::try_join!(identify, Discovery::fetch(&api), version)?;
        Ok(Self::new(
            id,
            version.unwrap_or_default(),
            api,
            discovery,
            selector,
        ))
    }

    /// One that does not exist yet, and is to have this `version`.
    pub(crate) fn absent(id: &str, version: Version, selector: String) -> Self {
        let version = json!({"major": "1", "minor": version.minor.to_string(), "gitVersion": format!("v{version}")});
        let discovery = Discovery::serving(absent::resources());
        Self {
            is_absent: true,
            ..Self::new(
                id.to_owned(),
                version,
                Arc::new(Api::absent()),
                discovery,
                selector,
            )
        }
    }

    fn new(
        id: String,
        version: Value,
        api: Arc<Api>,
        discovery: Discovery,
        selector: String,
    ) -> Self {
        Self {
            id,
            version,
            is_absent: false,
            api,
            selector,
            feeds: Feeds::default(),
            discovery: Mutex::new(Arc::new(discovery)),
            discovering: tokio::sync::Mutex::default(),
            expected: Mutex::default(),
            listings: Memo::default(),
            schemas: Memo::default(),
            singles: Memo::default(),
            refreshes: Memo::default(),
            other_namespaces: Mutex::new(Some(0)),
        }
    }

    pub(crate) fn discovery(&self) -> Arc<Discovery> {
        self.discovery.lock().clone()
    }

    /// Repeats discovery until the cluster serves this kind, or `timeout` has passed.
    pub(crate) async fn discover(
        &self,
        api_version: &str,
        kind: &str,
        timeout: Duration,
    ) -> Result<()> {
        let is_served = || self.discovery().exact(api_version, kind).is_some();
        if timeout.is_zero() || is_served() {
            return Ok(());
        }
        let mut backoff = Backoff::within(timeout);
        loop {
            {
                // Whoever held the lock before may have found this kind too.
                let _lock = self.discovering.lock().await;
                if !is_served() {
                    let discovery = Discovery::fetch(&self.api).await?;
                    *self.discovery.lock() = Arc::new(discovery);
                }
            }
            if is_served() || !backoff.wait().await {
                return Ok(());
            }
        }
    }

    /// The `components` of the OpenAPI document that has `resource`, if the server gives it.
    pub(crate) async fn schemas(&self, resource: &Resource) -> Option<Arc<Value>> {
        let read = async {
            let path = format!("/openapi/v3{}", resource.root());
            let answer = with_deadline(Instant::now(), self.api.fetch(&path, "application/json"))
                .await
                .ok()?;
            // The paths are most of it.
            let parts: HashMap<&str, &RawValue> = parse(&answer).ok()?;
            parse(parts.get("components")?.get().as_bytes())
                .ok()
                .map(Arc::new)
        };
        self.schemas.get(resource.api_version.clone(), read).await
    }

    /// Notes which objects the project has here, which decides the lists that are read.
    pub(crate) fn expect<'a>(&self, keys: impl Iterator<Item = &'a Key>) {
        let mut expected: HashMap<_, BTreeSet<_>> = HashMap::new();
        for key in keys.filter(|key| key.target == self.id) {
            expected
                .entry((key.group.clone(), key.kind.clone()))
                .or_default()
                .insert(key.namespace.clone());
        }
        *self.expected.lock() = expected;
    }

    /// The lists in which these objects are looked for first, each object given with its
    /// API version.
    pub(crate) fn lists_of<'a>(
        &self,
        objects: impl Iterator<Item = (&'a Key, &'a str)>,
    ) -> HashSet<List> {
        let discovery = self.discovery();
        let list = |(key, api_version): (&Key, &str)| {
            let resource = discovery.exact(api_version, &key.kind)?;
            let widest = self.selections(key).into_iter().next()?;
            Some((resource.clone(), widest))
        };
        objects
            .filter(|(key, _)| key.target == self.id)
            .filter_map(list)
            .collect()
    }

    /// Reads lists before they are needed. A failure is kept for whoever needs that list.
    pub(crate) async fn read_ahead(self: Arc<Self>, lists: HashSet<List>) {
        join_all(
            lists
                .iter()
                .map(|(resource, selection)| self.listing(resource, selection.clone())),
        )
        .await;
    }

    /// The object as this run last saw it, reading it if need be.
    pub(crate) async fn live(&self, resource: &Resource, key: &Key) -> Result<Option<Arc<Value>>> {
        let tree = |cached: Arc<Cached>| cached.tree(|text| parse(text.get().as_bytes()));
        if let Some(cached) = self.singles.peek(key) {
            return match cached?.map(tree).transpose()? {
                Some(object) if object["apiVersion"] != resource.api_version.as_str() => {
                    Ok(self.fresh(resource, key).await?.map(Arc::new))
                }
                object => Ok(object),
            };
        }
        if let Some(listed) = self.listed(resource, key).await? {
            return Ok(Some(listed));
        }
        if !key.namespace.is_empty() && self.lacks_namespace(&key.namespace).await? {
            return Ok(None);
        }
        let read = async {
            self.unlisted(resource, key)
                .await?
                .as_deref()
                .map(Cached::of)
                .transpose()
        };
        self.singles
            .get(key.clone(), read)
            .await?
            .map(tree)
            .transpose()
    }

    /// Reads an object that is in none of the project's lists.
    async fn unlisted(&self, resource: &Resource, key: &Key) -> Result<Option<Arc<Value>>> {
        let is_one_of_many = key.is("", "Namespace")
            && self.other_namespaces.lock().as_mut().is_some_and(|count| {
                *count += 1;
                *count > MAX_NAMESPACE_GETS
            });
        // A proxy that shows each tenant only some namespaces leaves out Kubernetes' own.
        if is_one_of_many
            && let Ok(Some(all)) = self.listing(resource, Selection::default()).await
            && all.contains_key(&(String::new(), KUBE_SYSTEM.to_owned()))
        {
            return find(&all, resource, key);
        }
        Ok(self.api.get(resource, key).await?.map(Arc::new))
    }

    /// The object as it is now.
    pub(crate) async fn fresh(&self, resource: &Resource, key: &Key) -> Result<Option<Value>> {
        let object = self.api.get(resource, key).await?;
        self.saw(key, object.as_ref());
        Ok(object)
    }

    /// The same, where many may ask at once, as routes do about their Gateway. A read that has
    /// begun since this call will do.
    pub(crate) async fn refreshed(
        &self,
        resource: &Resource,
        key: &Key,
    ) -> Result<Option<Arc<Value>>> {
        let reads = self
            .refreshes
            .get(key.clone(), async { Arc::default() })
            .await;
        match reads
            .unless_overtaken(Box::pin(self.fresh(resource, key)))
            .await?
        {
            Some(object) => Ok(object.map(Arc::new)),
            None => Box::pin(self.live(resource, key)).await,
        }
    }

    /// Notes a newer state of an object.
    pub(crate) fn saw(&self, key: &Key, object: Option<&Value>) {
        *self.other_namespaces.lock() = None;
        self.singles
            .set(key.clone(), object.map(Cached::of).transpose());
    }

    /// Whether the namespace is known to be missing or terminating.
    pub(crate) async fn lacks_namespace(&self, name: &str) -> Result<bool> {
        let namespaces = Resource::namespaces();
        match Box::pin(self.live(&namespaces, &namespaces.key(&self.id, "", name))).await {
            Err(error) if error.is_forbidden() => Ok(false),
            namespace => Ok(namespace?
                .is_none_or(|namespace| namespace["metadata"]["deletionTimestamp"].is_string())),
        }
    }

    /// The feed of the selected objects, once its first list has succeeded or failed.
    pub(crate) async fn feed(
        &self,
        resource: &Resource,
        selection: &Selection,
        updates: Updates,
    ) -> Arc<Feed> {
        let feed = self.feeds.get(&self.api, resource, selection, updates);
        // The sender lasts until one of these holds, so this wait cannot fail.
        let _ = feed
            .view
            .clone()
            .wait_for(|view| view.synced || view.error.is_some())
            .await;
        feed
    }

    /// The feed that holds `key`: that of the project's objects if it is `ours`, else one
    /// of its own.
    pub(crate) async fn feed_of(
        &self,
        resource: &Resource,
        key: &Key,
        ours: bool,
        updates: Updates,
    ) -> Arc<Feed> {
        if ours {
            for selection in self.selections(key) {
                let feed = self.feed(resource, &selection, updates).await;
                if !feed
                    .view
                    .borrow()
                    .error
                    .as_ref()
                    .is_some_and(ApiError::is_forbidden)
                {
                    return feed;
                }
            }
        }
        self.feed(resource, &Selection::only(key), updates).await
    }

    /// Where the project's objects of this kind are looked for, widest first.
    fn selections(&self, key: &Key) -> Vec<Selection> {
        let expected = self.expected.lock();
        let Some(namespaces) = expected.get(&(key.group.clone(), key.kind.clone())) else {
            return Vec::new();
        };
        let labelled = |namespace| Selection {
            labels: self.selector.clone(),
            ..Selection::within(namespace)
        };
        let mut selections = Vec::new();
        if namespaces.len() > FEW_NAMESPACES {
            selections.push(labelled(""));
        }
        if namespaces.contains(&key.namespace) {
            selections.push(labelled(&key.namespace));
        }
        selections
    }

    /// Looks in the first of the project's lists that may be read.
    async fn listed(&self, resource: &Resource, key: &Key) -> Result<Option<Arc<Value>>> {
        for selection in self.selections(key) {
            if let Some(listing) = self.listing(resource, selection).await? {
                return find(&listing, resource, key);
            }
        }
        Ok(None)
    }

    /// The selected objects, read once; `None` if they cannot be listed.
    async fn listing(
        &self,
        resource: &Resource,
        selection: Selection,
    ) -> Result<Option<Arc<Listing>>> {
        let list = (resource.clone(), selection.clone());
        match self
            .listings
            .get(list, self.list(resource, &selection))
            .await
        {
            Err(error) if error.is_forbidden() || error.is_not_found() || error.code == 405 => {
                Ok(None)
            }
            listing => listing.map(Some),
        }
    }

    async fn list(&self, resource: &Resource, selection: &Selection) -> Result<Arc<Listing>> {
        #[derive(Deserialize)]
        struct Head {
            metadata: Name,
        }
        #[derive(Deserialize)]
        struct Name {
            #[serde(default)]
            namespace: String,
            name: String,
        }
        let named = |item: Box<RawValue>| {
            let Head { metadata } = parse(item.get().as_bytes())?;
            Ok(((metadata.namespace, metadata.name), Cached::new(item)))
        };
        let (items, _) = self.api.list_raw(resource, selection).await?;
        items
            .into_iter()
            .map(named)
            .collect::<Result<_>>()
            .map(Arc::new)
    }
}

fn find(listing: &Listing, resource: &Resource, key: &Key) -> Result<Option<Arc<Value>>> {
    let cached = listing.get(&(key.namespace.clone(), key.name.clone()));
    cached
        .map(|cached| cached.tree(|text| resource.parse(text)))
        .transpose()
}
