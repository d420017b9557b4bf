//! Shared watches: one list and one stream serve everybody who follows the same objects.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::{AsyncBufReadExt, StreamExt};
use lodestate_model::Key;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{sync::watch, task::AbortHandle, time::Instant};

use super::{Api, ApiError, Cluster, Resource, Selection, fields};

/// The server ends a watch after this many seconds, so that a dead connection is noticed.
const WATCH_SECONDS: u64 = 240;
/// How long a follower trusts a feed that has nothing to say about its object.
const DOUBT: Duration = Duration::from_secs(2);

pub(super) type Feeds = Mutex<HashMap<(Resource, Selection), Weak<Feed>>>;

/// What a feed knows at one moment.
#[derive(Default)]
pub(crate) struct View {
    /// The objects by namespace and name, without their managed fields.
    pub(crate) objects: HashMap<(String, String), Arc<Value>>,
    /// The last state of those that were deleted.
    pub(crate) deleted: HashMap<(String, String), Arc<Value>>,
    /// Whether a list has succeeded.
    pub(crate) synced: bool,
    /// Why the view may be out of date.
    pub(crate) error: Option<ApiError>,
}

/// A list that is kept current for as long as somebody holds it.
pub(crate) struct Feed {
    pub(crate) view: watch::Receiver<View>,
    task: AbortHandle,
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Cluster {
    /// The feed of the selected objects, once its first list has succeeded or failed.
    pub(crate) async fn feed(&self, resource: &Resource, selection: &Selection) -> Arc<Feed> {
        let feed = {
            let mut feeds = self.feeds.lock();
            let slot = feeds.entry((resource.clone(), selection.clone())).or_default();
            slot.upgrade().unwrap_or_else(|| {
                let (sender, view) = watch::channel(View::default());
                let task =
                    tokio::spawn(keep_current(self.api.clone(), resource.clone(), selection.clone(), sender));
                let feed = Arc::new(Feed { view, task: task.abort_handle() });
                *slot = Arc::downgrade(&feed);
                feed
            })
        };
        // The sender lives as long as the feed, so this wait cannot fail.
        let _ = feed.view.clone().wait_for(|view| view.synced || view.error.is_some()).await;
        feed
    }

    /// The feed that holds `key`: that of the project's objects if it is `ours`, else one of its own.
    pub(crate) async fn feed_of(&self, resource: &Resource, key: &Key, ours: bool) -> Arc<Feed> {
        for selection in if ours { self.selections(key) } else { Vec::new() } {
            let feed = self.feed(resource, &selection).await;
            if !feed.view.borrow().error.as_ref().is_some_and(ApiError::is_forbidden) {
                return feed;
            }
        }
        let fields = format!(
            "metadata.name={}",
            key.name.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=")
        );
        self.feed(resource, &Selection { fields, ..Selection::within(&key.namespace) }).await
    }
}

async fn keep_current(api: Arc<Api>, resource: Resource, selection: Selection, view: watch::Sender<View>) {
    loop {
        let Err(error) = list_and_watch(&api, &resource, &selection, &view).await;
        let pause = match error.code {
            410 => Duration::from_millis(100),
            403 => Duration::from_secs(30),
            _ => Duration::from_secs(1),
        };
        if error.code != 410 {
            view.send_modify(|view| view.error = Some(error));
        }
        tokio::time::sleep(pause).await;
    }
}

async fn list_and_watch(
    api: &Api,
    resource: &Resource,
    selection: &Selection,
    view: &watch::Sender<View>,
) -> Result<std::convert::Infallible, ApiError> {
    let (items, mut version) = api.list_raw(resource, selection).await?;
    let objects = items.iter().map(|item| resource.parse(item).map(named)).collect::<Result<_, _>>()?;
    view.send_modify(|view| (view.objects, view.synced, view.error) = (objects, true, None));
    loop {
        let seconds = WATCH_SECONDS.to_string();
        let query = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &seconds),
            ("resourceVersion", &version),
        ];
        let request =
            http::Request::get(selection.url(resource, &query)).body(Vec::new()).map_err(ApiError::local)?;
        let stream = api.streams().await?.request_stream(request).await.map_err(|error| match error {
            kube::Error::Api(status) => ApiError { code: status.code, ..ApiError::local(&status.message) },
            other => ApiError::from_transport(&other),
        })?;
        let mut lines = std::pin::pin!(stream.lines());
        let end = Instant::now() + Duration::from_secs(WATCH_SECONDS + 10);
        while let Ok(Some(line)) = tokio::time::timeout_at(end, lines.next()).await {
            let line = line.map_err(|error| ApiError::from_transport(&error))?;
            let mut event: serde_json::Map<String, Value> = super::api::parse(line.as_bytes())?;
            let object = event.swap_remove("object").unwrap_or_default();
            let kind = event.get("type").and_then(Value::as_str).unwrap_or_default();
            if kind == "ERROR" {
                let code = object["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(500);
                return Err(ApiError::from_response(code, object.to_string().as_bytes()));
            }
            version = object["metadata"]["resourceVersion"].as_str().unwrap_or_default().to_owned();
            let (name, object) = named(object);
            match kind {
                "BOOKMARK" => {}
                "DELETED" => view.send_modify(|view| {
                    view.objects.remove(&name);
                    view.deleted.insert(name, object);
                }),
                _ => view.send_modify(|view| drop(view.objects.insert(name, object))),
            }
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

fn named(mut object: Value) -> ((String, String), Arc<Value>) {
    fields::strip(&mut object);
    let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default().to_owned();
    ((text("namespace"), text("name")), Arc::new(object))
}

/// Follows one object onward from a known state, and never goes back to an older one.
pub(crate) struct Follow {
    cluster: Arc<Cluster>,
    resource: Resource,
    key: Key,
    _feed: Arc<Feed>,
    view: watch::Receiver<View>,
    /// The newest known state.
    pub(crate) object: Arc<Value>,
    /// Whether that was its last.
    pub(crate) gone: bool,
}

impl Follow {
    pub(crate) async fn start(
        cluster: &Arc<Cluster>,
        resource: &Resource,
        key: &Key,
        ours: bool,
        object: Arc<Value>,
    ) -> Self {
        let feed = cluster.feed_of(resource, key, ours).await;
        Self {
            cluster: cluster.clone(),
            resource: resource.clone(),
            key: key.clone(),
            view: feed.view.clone(),
            _feed: feed,
            object,
            gone: false,
        }
    }

    /// Waits until the object changes or goes. Safe to cancel.
    pub(crate) async fn changed(&mut self) -> Result<(), ApiError> {
        let name = (self.key.namespace.clone(), self.key.name.clone());
        let mut check_at = Instant::now() + DOUBT / 4;
        loop {
            let (current, last, healthy) = {
                let view = self.view.borrow_and_update();
                let same = |object: &&Arc<Value>| object["metadata"]["uid"] == self.object["metadata"]["uid"];
                (
                    view.objects.get(&name).filter(same).cloned(),
                    view.deleted.get(&name).filter(same).cloned(),
                    view.error.is_none(),
                )
            };
            let trusted = healthy && current.is_some();
            match (current, last) {
                (Some(current), _) if self.advance(current.clone()) => return Ok(()),
                // Leaving a label selection looks like a deletion too, so ask.
                (None, Some(last)) if !self.gone => {
                    let advanced = self.advance(last);
                    if self.ask().await? || advanced {
                        return Ok(());
                    }
                }
                _ => {}
            }
            tokio::select! {
                _ = self.view.changed() => {}
                () = tokio::time::sleep_until(check_at), if !trusted => {
                    check_at = Instant::now() + DOUBT;
                    if self.ask().await? {
                        return Ok(());
                    }
                }
            }
        }
    }

    /// Reads the object itself, for when the feed cannot speak for it.
    async fn ask(&mut self) -> Result<bool, ApiError> {
        let read = self.cluster.api.get(&self.resource, &self.key).await?;
        match read.filter(|object| object["metadata"]["uid"] == self.object["metadata"]["uid"]) {
            Some(object) => Ok(self.advance(Arc::new(object))),
            None => Ok(!std::mem::replace(&mut self.gone, true)),
        }
    }

    fn advance(&mut self, object: Arc<Value>) -> bool {
        let (known, seen) = (&self.object["metadata"], &object["metadata"]);
        let number = |metadata: &Value| {
            metadata["resourceVersion"].as_str().and_then(|text| text.parse::<u128>().ok())
        };
        // Aggregated servers need not use numbers.
        let newer = match (number(known), number(seen)) {
            (Some(known), Some(seen)) => seen > known,
            _ => {
                seen["resourceVersion"] != known["resourceVersion"]
                    && seen["generation"].as_i64() >= known["generation"].as_i64()
            }
        };
        if newer {
            self.object = object;
        }
        newer
    }
}
