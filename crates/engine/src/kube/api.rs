//! Requests to one API server with one set of credentials: limited, retried and fenced.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::Method;
use kube::client::Body;
use lodestate_model::{Key, json::entries};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};
use tokio::{sync::Semaphore, time::Instant};
use tracing::Instrument;

use super::{
    absent,
    call::{Answer, Call, Write, attempt, read, unanswered},
    config,
    connector::Protocol,
    credentials::Credentials,
    deletion::Deletion,
    error::{ApiError, Result, parse},
    fence::Fence,
    fields::{self, MANAGER},
    resource::{Resource, Selection},
    transport, warnings,
    watch_pool::{WatchPool, WatchSlot},
};
use crate::{
    error::Error,
    retry::{self, Attempt, Backoff, Retry},
};

/// How long a request is retried, from its first failure, outside [`with_deadline`].
const RETRY_FOR: Duration = Duration::from_secs(15);
const PAGE_SIZE: &str = "2000";
const JSON: &str = "application/json";
const METADATA: &str =
    "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

tokio::task_local!(static DEADLINE: Instant);

/// Runs `work`, retrying its requests until `deadline` rather than for the usual time.
pub(crate) fn with_deadline<T>(
    deadline: Instant,
    work: impl Future<Output = T>,
) -> impl Future<Output = T> {
    DEADLINE.scope(deadline, work)
}

/// One page of a list. Its items stay text, which is a tenth the size of a parsed tree.
#[derive(Default, Deserialize)]
struct Page {
    #[serde(default)]
    metadata: Value,
    items: Option<Vec<Box<RawValue>>>,
}

/// A client for one API server.
pub(crate) struct Api {
    client: kube::Client,
    /// With a connection for each request: for logs, exec and the lease.
    streaming: kube::Client,
    watches: WatchPool,
    /// Limits the requests in flight. Streams do not count.
    limit: Semaphore,
    fence: Fence,
}

impl Api {
    /// A client for a kubeconfig with one context, with at most `parallel` requests in flight.
    pub(crate) async fn new(
        selected: &Value,
        parallel: usize,
        fence: Fence,
    ) -> Result<Self, Error> {
        let settings = config::settings(selected).await?;
        let server = settings.server;
        let credentials = Arc::new(Credentials::new(settings.user, settings.for_plugin).await?);
        Ok(Self {
            client: transport::client(&server, &credentials, Protocol::Http2)?,
            streaming: transport::client(&server, &credentials, Protocol::Http1)?,
            watches: WatchPool::new(move || {
                transport::client(&server, &credentials, Protocol::Http2)
            }),
            limit: Semaphore::new(parallel),
            fence,
        })
    }

    /// One for a cluster that does not exist yet. Its fence never opens.
    pub(super) fn absent() -> Self {
        Self {
            client: absent::client(),
            streaming: absent::client(),
            watches: WatchPool::new(|| Ok(absent::client())),
            limit: Semaphore::new(Semaphore::MAX_PERMITS),
            fence: Fence::default(),
        }
    }

    /// The client for logs and exec.
    pub(crate) fn streams(&self) -> kube::Client {
        transport::traced(self.streaming.clone())
    }

    /// The body at `path`.
    pub(crate) async fn fetch(&self, path: &str, accept: &str) -> Result<Bytes> {
        self.send(&Call::get(path, accept)).await
    }

    pub(super) fn watch_slot(&self) -> Result<WatchSlot> {
        self.watches.slot()
    }

    /// Makes one attempt to open the watch at `url`, and gives its stream of events.
    pub(super) async fn open_watch(&self, url: &str, slot: &WatchSlot) -> Attempt<Body, ApiError> {
        let _turn = self.watches.opening.acquire().await;
        let exchange = async {
            let response = slot
                .client
                .send(Call::get(url, JSON).request(None)?)
                .await
                .map_err(unanswered)?;
            if response.status().is_success() {
                Ok(Answer::Success(response.status(), response.into_body()))
            } else {
                read(response).await.map(Answer::Refusal)
            }
        };
        attempt(exchange).await
    }

    /// The object; `None` only if the server says that there is none.
    pub(crate) async fn get(&self, resource: &Resource, key: &Key) -> Result<Option<Value>> {
        self.get_path(&resource.path(key)).await
    }

    /// Like [`Self::get`], for the lease, which cannot wait behind other requests.
    pub(crate) async fn get_at_once(
        &self,
        resource: &Resource,
        key: &Key,
    ) -> Result<Option<Value>> {
        let path = resource.path(key);
        let call = Call {
            write: Some(Write::Unfenced),
            ..Call::get(&path, JSON)
        };
        found(self.send(&call).await)
    }

    /// The object or list at `path`; `None` only if the server says that there is none.
    pub(crate) async fn get_path(&self, path: &str) -> Result<Option<Value>> {
        found(self.fetch(path, JSON).await)
    }

    /// The selected objects, each with its `apiVersion` and `kind`.
    pub(crate) async fn list(
        &self,
        resource: &Resource,
        selection: &Selection,
    ) -> Result<Vec<Value>> {
        let (items, _) = self.list_raw(resource, selection).await?;
        items.iter().map(|item| resource.parse(item)).collect()
    }

    /// Like [`Self::list`], without the objects' managed fields.
    pub(crate) async fn list_stripped(
        &self,
        resource: &Resource,
        selection: &Selection,
    ) -> Result<Vec<Value>> {
        let (items, _) = self.list_raw(resource, selection).await?;
        let stripped = |item: Box<RawValue>| {
            let mut object = resource.parse(&item)?;
            fields::strip(&mut object);
            Ok(object)
        };
        items.into_iter().map(stripped).collect()
    }

    /// The selected objects as JSON text, and the resource version of the list.
    pub(super) async fn list_raw(
        &self,
        resource: &Resource,
        selection: &Selection,
    ) -> Result<(Vec<Box<RawValue>>, String)> {
        let accept = if selection.metadata_only {
            METADATA
        } else {
            JSON
        };
        let mut items = Vec::new();
        let mut token = String::new();
        loop {
            let url = selection.url(resource, &[("limit", PAGE_SIZE), ("continue", &token)]);
            let page: Page = match self.fetch(&url, accept).await {
                // The snapshot behind the token was compacted: start again.
                Err(error) if error.code == 410 && !token.is_empty() => {
                    items.clear();
                    token.clear();
                    continue;
                }
                answer => parse(&answer?)?,
            };
            items.extend(page.items.unwrap_or_default());
            let text = |field: &str| page.metadata[field].as_str().unwrap_or_default().to_owned();
            token = text("continue");
            if token.is_empty() {
                return Ok((items, text("resourceVersion")));
            }
        }
    }

    /// Server-side apply, taking over any field that `body` sets. A body that is passed
    /// by value is freed before the request waits for the request limit.
    pub(crate) async fn apply(
        &self,
        resource: &Resource,
        key: &Key,
        body: impl Serialize,
        manager: &str,
        write: Write,
    ) -> Result<Value> {
        let url = write_url(&resource.path(key), manager, write) + "&force=true";
        self.write(
            Method::PATCH,
            &url,
            "application/apply-patch+yaml",
            body,
            write,
        )
        .await
    }

    /// Sends a JSON merge patch.
    pub(crate) async fn merge(
        &self,
        resource: &Resource,
        key: &Key,
        patch: &Value,
        manager: &str,
    ) -> Result<Value> {
        let url = write_url(&resource.path(key), manager, Write::Real);
        self.write(
            Method::PATCH,
            &url,
            "application/merge-patch+json",
            patch,
            Write::Real,
        )
        .await
    }

    /// What the server would make of the object if it were edited into `edited`. Unlike a
    /// PUT, this takes no right beyond `patch`.
    pub(crate) async fn try_edit(
        &self,
        resource: &Resource,
        key: &Key,
        live: &Value,
        edited: &Value,
    ) -> Result<Value> {
        let path = |field: &str| lodestate_model::json::pointer([field]);
        let gone = entries(live).filter(|(field, _)| edited.get(*field).is_none());
        // Any version will do, since its controller keeps writing its status.
        let (version, aside) = ("/metadata/resourceVersion", "/lodestate.dev~1version");
        let mut steps = vec![json!({"op": "copy", "from": version, "path": aside})];
        steps.extend(gone.map(|(field, _)| json!({"op": "remove", "path": path(field)})));
        steps.extend(
            entries(edited)
                .map(|(field, value)| json!({"op": "add", "path": path(field), "value": value})),
        );
        steps.push(json!({"op": "move", "from": aside, "path": version}));
        let url = write_url(&resource.path(key), MANAGER, Write::DryRun);
        self.write(
            Method::PATCH,
            &url,
            "application/json-patch+json",
            steps,
            Write::DryRun,
        )
        .await
    }

    /// Creates `body`, or replaces the object if `body` has a resource version.
    pub(crate) async fn put(
        &self,
        resource: &Resource,
        key: &Key,
        body: &Value,
        write: Write,
    ) -> Result<Value> {
        let (method, path) = match body["metadata"]["resourceVersion"] {
            Value::Null => (Method::POST, resource.collection(&key.namespace)),
            _ => (Method::PUT, resource.path(key)),
        };
        self.write(method, &write_url(&path, MANAGER, write), JSON, body, write)
            .await
    }

    /// Deletes the object. Returns it if it is still terminating.
    pub(crate) async fn delete(
        &self,
        resource: &Resource,
        key: &Key,
        deletion: Deletion<'_>,
    ) -> Result<Option<Value>> {
        let path = resource.path(key);
        match self
            .write(
                Method::DELETE,
                &path,
                JSON,
                deletion.options(),
                deletion.write,
            )
            .await
        {
            Err(error) if error.is_not_found() => Ok(None),
            answer => {
                Ok(Some(answer?)
                    .filter(|object| object["metadata"]["deletionTimestamp"].is_string()))
            }
        }
    }

    async fn write(
        &self,
        method: Method,
        url: &str,
        content_type: &str,
        body: impl Serialize,
        write: Write,
    ) -> Result<Value> {
        let body = Some((content_type, encode(body)?));
        let call = Call {
            method,
            url,
            accept: JSON,
            body,
            write: Some(write),
        };
        parse(&self.send(&call).await?)
    }

    fn send(&self, call: &Call<'_>) -> impl Future<Output = Result<Bytes>> {
        let backoff = || {
            DEADLINE
                .try_get()
                .map_or_else(|_| Backoff::within(RETRY_FOR), Backoff::until)
        };
        let attempt = move || async move {
            // The lease's own writes must not queue behind thousands of others.
            let is_urgent = call.write == Some(Write::Unfenced);
            let _permit = if is_urgent {
                None
            } else {
                self.limit.acquire().await.ok()
            };
            // Boxed, so that the thousands that wait for a permit take no room for it.
            Box::pin(self.send_once(call)).await
        };
        retry::request(backoff, attempt).instrument(call.span())
    }

    async fn send_once(&self, call: &Call<'_>) -> Attempt<Bytes, ApiError> {
        let exchange = |limit: Option<Duration>| async move {
            // If the shared connection has died unnoticed, the lease must not go with it.
            let client = if call.write == Some(Write::Unfenced) {
                &self.streaming
            } else {
                &self.client
            };
            let response = client
                .send(call.request(limit)?)
                .await
                .map_err(unanswered)?;
            let response = read(response).await?;
            if response.status().is_success() {
                if call.write.is_some() {
                    warnings::note(response.headers());
                }
                Ok(Answer::Success(response.status(), response.into_body()))
            } else {
                Ok(Answer::Refusal(response))
            }
        };
        let mut attempt = match call.write {
            Some(Write::Real) => {
                attempt(self.fence.guard_within(|limit| exchange(Some(limit)))).await
            }
            _ => attempt(exchange(None)).await,
        };
        // A plan need not wait for a webhook whose pods this very project may start.
        if let Err((error, retry)) = &mut attempt.result
            && call.write == Some(Write::DryRun)
            && error.is_webhook_down()
        {
            *retry = Retry::Never;
        }
        attempt
    }
}

fn found(answer: Result<Bytes>) -> Result<Option<Value>> {
    match answer {
        Err(error) if error.is_not_found() => Ok(None),
        answer => parse(&answer?).map(Some),
    }
}

fn write_url(path: &str, manager: &str, write: Write) -> String {
    let manager: String = url::form_urlencoded::byte_serialize(manager.as_bytes()).collect();
    let dry_run = if write == Write::DryRun {
        "&dryRun=All"
    } else {
        ""
    };
    format!("{path}?fieldManager={manager}&fieldValidation=Strict{dry_run}")
}

fn encode(body: impl Serialize) -> Result<Bytes> {
    serde_json::to_vec(&body)
        .map(Bytes::from)
        .map_err(ApiError::local)
}

#[cfg(test)]
mod tests {
    use std::{fmt::Write as _, sync::Arc};

    use http::{Request, Response};
    use parking_lot::Mutex;
    use tracing::{
        Dispatch, Event, Metadata, Subscriber, field::Field, span, subscriber::NoSubscriber,
    };

    use super::*;

    /// A client whose server gives each of `statuses` in turn, and quotes the request's body.
    fn answering(statuses: &'static [u16]) -> Api {
        let mut statuses = statuses.iter();
        let server = tower::service_fn(move |request: Request<Body>| {
            let status = *statuses.next().unwrap();
            async move { Response::builder().status(status).body(request.into_body()) }
        });
        let client = kube::Client::new(server, "default");
        Api {
            streaming: client.clone(),
            watches: WatchPool::new(|| Ok(absent::client())),
            client,
            limit: Semaphore::new(1),
            fence: Fence::default(),
        }
    }

    /// Notes each span and event as a line, without its duration.
    struct Lines(Arc<Mutex<Vec<String>>>);

    impl Lines {
        fn note(&self, start: &str, record: impl FnOnce(&mut dyn tracing::field::Visit)) {
            let mut line = start.to_owned();
            record(
                &mut |field: &Field, value: &dyn std::fmt::Debug| match field.name() {
                    "ms" => line.push_str(" ms"),
                    name => write!(line, " {name}={value:?}").unwrap(),
                },
            );
            self.0.lock().push(line);
        }
    }

    impl Subscriber for Lines {
        fn enabled(&self, metadata: &Metadata<'_>) -> bool {
            metadata.target().starts_with("lodestate")
        }
        fn new_span(&self, span: &span::Attributes<'_>) -> span::Id {
            self.note(span.metadata().name(), |visitor| span.record(visitor));
            span::Id::from_u64(1)
        }
        fn event(&self, event: &Event<'_>) {
            self.note("event", |visitor| event.record(visitor));
        }
        fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
        fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
        fn enter(&self, _: &span::Id) {}
        fn exit(&self, _: &span::Id) {}
    }

    #[tokio::test]
    async fn a_request_is_one_span_with_an_event_for_each_attempt_and_no_body() {
        let lines = Arc::default();
        // With a single subscriber, tracing lets whichever thread first reaches an event
        // turn it off for all.
        let _second = Dispatch::new(NoSubscriber::new());
        let _guard = tracing::subscriber::set_default(Lines(Arc::clone(&lines)));
        let secrets = Resource::builtin("v1", "Secret");
        let key = secrets.key("", "shop", "key");
        let body = json!({"message": "hunter2"});
        let error = answering(&[503, 422])
            .apply(&secrets, &key, body, MANAGER, Write::DryRun)
            .await
            .unwrap_err();
        assert_eq!(error.message, "hunter2");
        let expected = [
            r#"request method="PATCH" path="/api/v1/namespaces/shop/secrets/key" dry_run=true"#,
            "event status=503 ms retry=true",
            "event status=422 ms retry=false",
        ];
        assert_eq!(*lines.lock(), expected);
    }

    #[tokio::test]
    async fn a_request_that_waits_for_the_limit_is_small() {
        let size = size_of_val(&answering(&[]).fetch("/version", JSON));
        assert!(size <= 512, "{size} bytes");
    }
}
