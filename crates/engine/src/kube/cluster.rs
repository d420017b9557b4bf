//! One cluster, with what a run has learned about it.
//!
//! A project's objects are read with one list for each kind, so that the requests of a run that
//! changes nothing do not grow with the number of objects.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use futures::future::join_all;
use lodestate_model::Key;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{Api, ApiError, Resource, Selection, api::parse, discovery::Discovery, feed::Feeds, seen::Seen};
use crate::{kinds, memo::Memo};

type Result<T> = std::result::Result<T, ApiError>;

/// A kind found in no more namespaces than this is listed in each, which spares the server a pass over
/// everybody else's objects.
const FEW_NAMESPACES: usize = 3;
/// So many namespaces that are new or someone else's are read one by one, before all are listed.
const LOOKS_BY_NAME: usize = 8;
const SYSTEM: &str = "kube-system";

type List = (Resource, Selection);
/// Objects by namespace and name.
type Listing = HashMap<(String, String), Seen>;

pub(crate) struct Cluster {
    pub(crate) id: String,
    pub(crate) api: Arc<Api>,
    /// The label selector of the project's objects.
    pub(super) selector: String,
    pub(super) feeds: Feeds,
    discovery: Mutex<Arc<Discovery>>,
    discovering: tokio::sync::Mutex<()>,
    /// For each group and kind, the namespaces in which the project has objects.
    expected: Mutex<HashMap<(String, String), BTreeSet<String>>>,
    listings: Memo<List, Result<Arc<Listing>>>,
    singles: Memo<Key, Result<Option<Arc<Seen>>>>,
    /// How many namespaces were looked for outside the project's own. `None` once the run has seen an
    /// object anew, since a list from before then may lack what has come in the meantime.
    other_namespaces: Mutex<Option<usize>>,
}

impl Cluster {
    /// Connects. `id` is asked of the cluster unless it is given.
    pub(crate) async fn connect(api: Api, id: Option<&str>, selector: String) -> Result<Self> {
        let identify = async {
            if let Some(id) = id {
                return Ok(id.to_owned());
            }
            let namespaces = Resource::namespaces();
            match api.get(&namespaces, &namespaces.key("", "", SYSTEM)).await {
                Ok(Some(system)) => Ok(system["metadata"]["uid"].as_str().unwrap_or_default().to_owned()),
                Err(error) if !error.is_forbidden() => Err(error),
                _ => Err(ApiError::local(
                    "you may not read the namespace kube-system, whose uid identifies the cluster: \
                     set the arg `id` to that uid, or to any name that you use for this cluster alone",
                )),
            }
        };
        let (id, discovery) = tokio::try_join!(identify, Discovery::fetch(&api))?;
        Ok(Self {
            id,
            api: Arc::new(api),
            selector,
            feeds: Feeds::default(),
            discovery: Mutex::new(Arc::new(discovery)),
            discovering: tokio::sync::Mutex::default(),
            expected: Mutex::default(),
            listings: Memo::default(),
            singles: Memo::default(),
            other_namespaces: Mutex::new(Some(0)),
        })
    }

    pub(crate) fn discovery(&self) -> Arc<Discovery> {
        self.discovery.lock().clone()
    }

    /// Asks what the cluster serves until that includes this kind, or `patience` is over.
    pub(crate) async fn discover(&self, api_version: &str, kind: &str, patience: Duration) -> Result<()> {
        let end = Instant::now() + patience;
        let is_served = || self.discovery().exact(api_version, kind).is_some();
        while !is_served() && Instant::now() < end {
            // One request serves all that wait for it.
            let _turn = self.discovering.lock().await;
            if !is_served() {
                let discovery = Discovery::fetch(&self.api).await?;
                *self.discovery.lock() = Arc::new(discovery);
            }
            if !is_served() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
        Ok(())
    }

    /// Learns which objects the project has here.
    pub(crate) fn expect<'a>(&self, keys: impl Iterator<Item = &'a Key>) {
        let mut expected: HashMap<_, BTreeSet<_>> = HashMap::new();
        for key in keys.filter(|key| key.target == self.id) {
            expected.entry((key.group.clone(), key.kind.clone())).or_default().insert(key.namespace.clone());
        }
        *self.expected.lock() = expected;
    }

    /// The lists in which these objects are looked for first, each object given with its API version.
    pub(crate) fn lists_of<'a>(&self, objects: impl Iterator<Item = (&'a Key, &'a str)>) -> HashSet<List> {
        let discovery = self.discovery();
        let list = |(key, api_version): (&Key, &str)| {
            Some((discovery.exact(api_version, &key.kind)?.clone(), self.selections(key).into_iter().next()?))
        };
        objects.filter(|(key, _)| key.target == self.id).filter_map(list).collect()
    }

    /// Reads lists before they are needed. A failure is kept for whoever needs that list.
    pub(crate) async fn read_ahead(self: Arc<Self>, lists: HashSet<List>) {
        join_all(lists.iter().map(|(resource, selection)| self.listing(resource, selection.clone()))).await;
    }

    /// The object as this run last saw it, reading it if need be.
    pub(crate) async fn live(&self, resource: &Resource, key: &Key) -> Result<Option<Arc<Value>>> {
        let tree = |seen: Arc<Seen>| seen.tree(|text| parse(text.get().as_bytes()));
        if let Some(seen) = self.singles.peek(key) {
            return match seen?.map(tree).transpose()? {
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
        let read = async { self.unlisted(resource, key).await?.as_deref().map(Seen::of).transpose() };
        self.singles.get(key.clone(), read).await?.map(tree).transpose()
    }

    /// Reads an object that is new or someone else's.
    async fn unlisted(&self, resource: &Resource, key: &Key) -> Result<Option<Arc<Value>>> {
        let is_one_of_many = kinds::is_namespace(key)
            && self.other_namespaces.lock().as_mut().is_some_and(|count| {
                *count += 1;
                *count > LOOKS_BY_NAME
            });
        // A proxy that shows each tenant only some namespaces leaves out Kubernetes' own.
        if is_one_of_many
            && let Ok(Some(all)) = self.listing(resource, Selection::default()).await
            && all.contains_key(&(String::new(), SYSTEM.to_owned()))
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

    /// Notes a newer state of an object.
    pub(crate) fn saw(&self, key: &Key, object: Option<&Value>) {
        *self.other_namespaces.lock() = None;
        self.singles.set(key.clone(), object.map(Seen::of).transpose());
    }

    /// Whether the namespace is known to be missing or on its way out.
    pub(crate) async fn lacks_namespace(&self, name: &str) -> Result<bool> {
        let namespaces = Resource::namespaces();
        match Box::pin(self.live(&namespaces, &namespaces.key(&self.id, "", name))).await {
            Err(error) if error.is_forbidden() => Ok(false),
            namespace => {
                Ok(namespace?.is_none_or(|namespace| namespace["metadata"]["deletionTimestamp"].is_string()))
            }
        }
    }

    /// Where the project's objects of this kind are looked for, widest first.
    pub(super) fn selections(&self, key: &Key) -> Vec<Selection> {
        let expected = self.expected.lock();
        let namespaces = expected.get(&(key.group.clone(), key.kind.clone()));
        let wide = namespaces.is_some_and(|namespaces| namespaces.len() > FEW_NAMESPACES);
        let ours = |namespace| Selection { labels: self.selector.clone(), ..Selection::within(namespace) };
        let near = namespaces.is_some_and(|namespaces| namespaces.contains(&key.namespace));
        wide.then(|| ours("")).into_iter().chain(near.then(|| ours(&key.namespace))).collect()
    }

    async fn listed(&self, resource: &Resource, key: &Key) -> Result<Option<Arc<Value>>> {
        for selection in self.selections(key) {
            if let Some(listing) = self.listing(resource, selection).await? {
                return find(&listing, resource, key);
            }
        }
        Ok(None)
    }

    /// The selected objects, read once; `None` if they cannot be listed.
    async fn listing(&self, resource: &Resource, selection: Selection) -> Result<Option<Arc<Listing>>> {
        match self.listings.get((resource.clone(), selection.clone()), self.list(resource, &selection)).await
        {
            Err(error) if error.is_forbidden() || error.is_not_found() || error.code == 405 => Ok(None),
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
            Ok(((metadata.namespace, metadata.name), Seen::new(item)))
        };
        let (items, _) = self.api.list_raw(resource, selection).await?;
        items.into_iter().map(named).collect::<Result<_>>().map(Arc::new)
    }
}

fn find(listing: &Listing, resource: &Resource, key: &Key) -> Result<Option<Arc<Value>>> {
    let seen = listing.get(&(key.namespace.clone(), key.name.clone()));
    seen.map(|seen| seen.tree(|text| resource.parse(text))).transpose()
}
