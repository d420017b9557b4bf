//! List and watch: keeping a view of some objects current.
//!
//! `kube::runtime::watcher` does not fit. It gives no sign that a broken watch has
//! resumed, so [`View::error`] could not be cleared. It never lists again after a watch
//! is refused, with 403 or 410. And its lists would pass by the request limit and the
//! retries of [`Api`].

use std::{
    collections::{BTreeMap, HashMap},
    io,
    sync::Arc,
    time::Duration,
};

use futures::TryStreamExt;
use http_body_util::BodyExt;
use kube::{client::Body, core::WatchEvent};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    io::AsyncBufReadExt,
    sync::watch,
    time::{Instant, sleep, timeout_at},
};
use tokio_util::io::StreamReader;
use tracing::Instrument;

use super::{
    api::Api,
    error::{ApiError, Result, malformed, parse},
    fields,
    resource::{Resource, Selection},
};
use crate::retry::{self, Attempt, Backoff, Retry};

/// The server is asked to end each watch after this long.
const SERVER_TIMEOUT: Duration = Duration::from_secs(240);
/// A watch that the server has not ended by this time has a dead connection.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(250);
/// A watch that stayed open for this long resets the backoff.
const HEALTHY_AFTER: Duration = Duration::from_secs(10);
/// Rights seldom change, so there is no hurry after a 403.
const FORBIDDEN_PAUSE: Duration = Duration::from_secs(30);

/// An object's namespace and name.
type Name = (String, String);

/// What a feed knows at one moment.
#[derive(Default)]
pub(crate) struct View {
    /// The objects, without their managed fields.
    pub(crate) objects: BTreeMap<Name, Arc<Value>>,
    /// The last state of those that were deleted, once any object is followed.
    pub(super) deleted: HashMap<Name, Arc<Value>>,
    /// A thousand waits that each woke at every event would take a million looks.
    followers: Mutex<HashMap<Name, watch::Sender<()>>>,
    /// Whether a list has succeeded.
    pub(crate) synced: bool,
    /// Why the view may be out of date.
    pub(crate) error: Option<ApiError>,
}

impl View {
    /// Tells of each change to this object, and to the state of the feed itself.
    pub(super) fn follow(&self, name: Name) -> watch::Receiver<()> {
        self.followers.lock().entry(name).or_default().subscribe()
    }

    fn set_error(&mut self, error: Option<ApiError>) {
        self.error = error;
        let followers = self.followers.get_mut().values();
        followers.for_each(|it| it.send_replace(()));
    }
}

/// The task that writes a [`View`].
pub(super) struct Watcher {
    api: Arc<Api>,
    resource: Resource,
    selection: Selection,
    view: watch::Sender<View>,
    /// The resource version from which to watch; `None` if a list must come first.
    version: Option<String>,
    backoff: Backoff,
}

impl Watcher {
    pub(super) fn new(
        api: Arc<Api>,
        resource: Resource,
        selection: Selection,
        view: watch::Sender<View>,
    ) -> Self {
        Self {
            api,
            resource,
            selection,
            view,
            version: None,
            backoff: Backoff::within(Duration::MAX),
        }
    }

    /// Lists, watches from the list's resource version, and never ends.
    ///
    /// A watch that timed out, lost its connection or met 429 resumes from the last
    /// version that it saw. Any other failure leads to a new list, so the view also
    /// follows what can be listed but not watched.
    pub(super) async fn run(mut self) {
        loop {
            let retry = match self.list_and_watch().await {
                Ok(()) => Retry::Soon,
                Err((error, retry)) => self.note_failure(error, retry),
            };
            sleep(self.backoff.pause(retry).unwrap_or_default()).await;
        }
    }

    /// Lists, and no more.
    pub(super) async fn list_once(mut self) {
        if let Err(error) = self.list().await {
            self.view.send_modify(|view| view.set_error(Some(error)));
        }
    }

    /// Shows the failure in the view, and decides how and when to go on.
    fn note_failure(&mut self, error: ApiError, retry: Retry) -> Retry {
        let can_resume = error.retryable && matches!(error.code, 0 | 429);
        if !can_resume {
            self.version = None;
        }
        let retry = match retry {
            _ if error.is_forbidden() => Retry::After(FORBIDDEN_PAUSE),
            Retry::Never => Retry::Soon,
            retry => retry,
        };
        // 410 only says that the resource version was compacted, which the next list mends.
        if error.code != 410 {
            self.view.send_modify(|view| view.set_error(Some(error)));
        }
        retry
    }

    async fn list_and_watch(&mut self) -> Result<(), (ApiError, Retry)> {
        let version = match self.version.clone() {
            Some(version) => version,
            None => self.list().await.map_err(|error| (error, Retry::Soon))?,
        };
        let span = tracing::debug_span!(
            "request",
            method = "WATCH",
            path = self.resource.collection(&self.selection.namespace),
        );
        self.watch(&version).instrument(span).await
    }

    /// Replaces the view's objects, and returns the resource version of the list.
    async fn list(&mut self) -> Result<String> {
        let (items, version) = self.api.list_raw(&self.resource, &self.selection).await?;
        let objects = items
            .iter()
            .map(|item| self.resource.parse(item).map(entry))
            .collect::<Result<_>>()?;
        self.view.send_modify(|view| {
            view.objects = objects;
            view.synced = true;
            view.set_error(None);
        });
        self.version = Some(version.clone());
        Ok(version)
    }

    /// Runs one watch request to its end.
    async fn watch(&mut self, version: &str) -> Result<(), (ApiError, Retry)> {
        let seconds = SERVER_TIMEOUT.as_secs().to_string();
        let query = [
            ("watch", "true"),
            ("allowWatchBookmarks", "true"),
            ("timeoutSeconds", &seconds),
            ("resourceVersion", version),
        ];
        let url = self.selection.url(&self.resource, &query);
        let slot = self
            .api
            .watch_slot()
            .map_err(|error| (error, Retry::Soon))?;
        let Attempt {
            began,
            status,
            result,
        } = self.api.open_watch(&url, &slot).await;
        retry::trace(began, &status, result.is_err());
        let events = result?;
        if self.view.borrow().error.is_some() {
            self.view.send_modify(|view| view.set_error(None));
        }

        let opened = Instant::now();
        let ended = timeout_at(opened + CLIENT_TIMEOUT, self.read(events))
            .await
            .unwrap_or(Ok(()));
        let error = ended.as_ref().err();
        tracing::debug!(
            status = error.map(|error| error.code).filter(|code| *code != 0),
            error = error.filter(|error| error.code == 0).map(ApiError::summary),
            ms = began.elapsed().as_millis(),
            retry = true,
            "watch ended",
        );
        if opened.elapsed() >= HEALTHY_AFTER {
            self.backoff = Backoff::within(Duration::MAX);
        }
        ended.map_err(|error| (error, Retry::Soon))
    }

    async fn read(&mut self, events: Body) -> Result<()> {
        let mut lines =
            StreamReader::new(events.into_data_stream().map_err(io::Error::other)).lines();
        while let Some(line) = lines
            .next_line()
            .await
            .map_err(|error| ApiError::from_transport(&error))?
        {
            self.version = Some(record(&self.view, parse(line.as_bytes())?)?);
        }
        Ok(())
    }
}

/// Brings the view up to date with one event, and returns the event's resource version.
fn record(view: &watch::Sender<View>, event: WatchEvent<Value>) -> Result<String> {
    let (object, is_deleted) = match event {
        WatchEvent::Added(object) | WatchEvent::Modified(object) => (object, false),
        WatchEvent::Deleted(object) => (object, true),
        WatchEvent::Bookmark(bookmark) => return Ok(bookmark.metadata.resource_version),
        WatchEvent::Error(status) => {
            let code = if status.code == 0 { 500 } else { status.code };
            return Err(ApiError::from_response(
                code,
                &serde_json::to_vec(&status).map_err(malformed)?,
            ));
        }
    };
    let version = object["metadata"]["resourceVersion"]
        .as_str()
        .unwrap_or_default()
        .to_owned();
    let (name, object) = entry(object);
    view.send_modify(|view| {
        let followers = view.followers.get_mut();
        followers.get(&name).inspect(|it| it.send_replace(()));
        if is_deleted {
            view.objects.remove(&name);
            if !followers.is_empty() {
                view.deleted.insert(name, object);
            }
        } else {
            view.objects.insert(name, object);
        }
    });
    Ok(version)
}

/// An object as a view holds it, with its namespace and name.
fn entry(mut object: Value) -> (Name, Arc<Value>) {
    fields::strip(&mut object);
    let text = |field: &str| {
        object["metadata"][field]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    };
    ((text("namespace"), text("name")), Arc::new(object))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn events_update_the_view_and_give_the_version_to_resume_from() {
        let (sender, view) = watch::channel(View::default());
        let send = |kind: &str, object: Value| {
            record(
                &sender,
                serde_json::from_value(json!({"type": kind, "object": object})).unwrap(),
            )
        };
        let pod = |version: &str| {
            let metadata = json!({"namespace": "shop", "name": "web", "resourceVersion": version, "managedFields": []});
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata})
        };
        let name = ("shop".to_owned(), "web".to_owned());

        assert_eq!(send("ADDED", pod("1")).unwrap(), "1");
        assert_eq!(send("BOOKMARK", pod("2")).unwrap(), "2");
        let held = json!({"namespace": "shop", "name": "web", "resourceVersion": "1"});
        assert_eq!(view.borrow().objects[&name]["metadata"], held);

        send("DELETED", pod("2")).unwrap();
        assert!(view.borrow().deleted.is_empty());
        let follower = view.borrow().follow(name.clone());
        let bystander = view.borrow().follow(("shop".into(), "api".into()));
        assert_eq!(send("DELETED", pod("3")).unwrap(), "3");
        assert!(follower.has_changed().unwrap() && !bystander.has_changed().unwrap());
        assert!(view.borrow().objects.is_empty());
        assert_eq!(
            view.borrow().deleted[&name]["metadata"]["resourceVersion"],
            "3"
        );

        let expired =
            json!({"kind": "Status", "status": "Failure", "code": 410, "message": "too old"});
        assert_eq!(send("ERROR", expired).unwrap_err().code, 410);
    }
}
