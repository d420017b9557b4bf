//! Requests to one API server with one set of credentials: limited, retried and fenced.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Method, Request, header};
use kube::client::Body;
use lodestate_model::Key;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json, value::RawValue};
use tokio::{
    sync::{OnceCell, Semaphore},
    time::Instant,
};

use super::{ApiError, Resource, config, fields, transport};
use crate::Error;

type Result<T> = std::result::Result<T, ApiError>;

/// How long a request is retried when no instance's deadline applies.
const PATIENCE: Duration = Duration::from_secs(15);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(65);
const PAGE: &str = "2000";
const JSON: &str = "application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

tokio::task_local!(static DEADLINE: Instant);

/// Runs `work`, retrying its requests until `deadline` rather than for the usual time.
pub(crate) fn with_deadline<T>(deadline: Instant, work: impl Future<Output = T>) -> impl Future<Output = T> {
    DEADLINE.scope(deadline, work)
}

/// Lets writes through only while the run is sure to hold its lease.
#[derive(Clone, Default)]
pub(crate) struct Fence(Arc<Mutex<Option<Instant>>>);

impl Fence {
    pub(crate) fn open_until(&self, end: Option<Instant>) {
        *self.0.lock() = end;
    }

    pub(crate) fn check(&self) -> Result<()> {
        match *self.0.lock() {
            Some(end) if Instant::now() < end => Ok(()),
            _ => Err(ApiError::local(
                "this run does not hold the project's lock, so it stopped writing: run it again",
            )),
        }
    }
}

/// Whether a write is meant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Write {
    DryRun,
    Real,
    /// A real write that needs no lease, because it is about the lease.
    Unfenced,
}

/// Which objects of a kind are listed or watched.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Selection {
    /// Empty for all.
    pub(crate) namespace: String,
    pub(crate) labels: String,
    pub(crate) fields: String,
    pub(crate) metadata_only: bool,
}

impl Selection {
    pub(crate) fn within(namespace: &str) -> Self {
        Self { namespace: namespace.to_owned(), ..Self::default() }
    }

    pub(super) fn url(&self, resource: &Resource, more: &[(&str, &str)]) -> String {
        let pairs = [("labelSelector", self.labels.as_str()), ("fieldSelector", &self.fields)];
        let pairs = pairs.iter().chain(more).filter(|(_, value)| !value.is_empty());
        let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        format!("{}?{query}", resource.collection(&self.namespace))
    }
}

#[derive(Default, Deserialize)]
struct Page {
    #[serde(default)]
    metadata: Value,
    items: Option<Vec<Box<RawValue>>>,
}

pub(crate) struct Api {
    config: kube::Config,
    client: kube::Client,
    streams: OnceCell<kube::Client>,
    limit: Semaphore,
    fence: Fence,
}

impl Api {
    /// A client for a kubeconfig with one context.
    pub(crate) async fn new(selected: &Value, parallel: usize, fence: Fence) -> crate::Result<Self> {
        let config = config::settings(selected).await?;
        let client = build(config.clone(), transport::multiplexed).await.map_err(Error::from)?;
        Ok(Self { config, client, streams: OnceCell::new(), limit: Semaphore::new(parallel), fence })
    }

    /// The client for watches, logs and exec, which must not use up the requests' HTTP/2 streams.
    pub(crate) async fn streams(&self) -> Result<&kube::Client> {
        self.streams.get_or_try_init(|| build(self.config.clone(), transport::plain)).await
    }

    /// The body at `path`.
    pub(crate) async fn fetch(&self, path: &str, accept: &str) -> Result<Bytes> {
        self.send(Method::GET, path, accept, None, Write::Unfenced).await
    }

    /// The object; `None` only if the server says that there is none.
    pub(crate) async fn get(&self, resource: &Resource, key: &Key) -> Result<Option<Value>> {
        match self.fetch(&resource.path(key), JSON).await {
            Err(error) if error.is_not_found() => Ok(None),
            answer => parse(&answer?).map(Some),
        }
    }

    /// The selected objects, each with its `apiVersion` and `kind`.
    pub(crate) async fn list(&self, resource: &Resource, selection: &Selection) -> Result<Vec<Value>> {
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
        let accept = if selection.metadata_only { METADATA } else { JSON };
        let (mut items, mut token) = (Vec::new(), String::new());
        loop {
            let url = selection.url(resource, &[("limit", PAGE), ("continue", &token)]);
            let page: Page = match self.fetch(&url, accept).await {
                // The snapshot behind the token was compacted: start again.
                Err(error) if error.code == 410 && !token.is_empty() => {
                    (items, token) = Default::default();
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

    /// Server-side apply, taking over any field that `body` sets. A body that is given away is freed before
    /// the request waits for its turn.
    pub(crate) async fn apply(
        &self,
        resource: &Resource,
        key: &Key,
        body: impl Serialize,
        manager: &str,
        write: Write,
    ) -> Result<Value> {
        let url = write_url(&resource.path(key), manager, write) + "&force=true";
        self.write(Method::PATCH, &url, "application/apply-patch+yaml", body, write).await
    }

    pub(crate) async fn merge(
        &self,
        resource: &Resource,
        key: &Key,
        patch: &Value,
        manager: &str,
    ) -> Result<Value> {
        let url = write_url(&resource.path(key), manager, Write::Real);
        self.write(Method::PATCH, &url, "application/merge-patch+json", patch, Write::Real).await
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
        self.write(method, &write_url(&path, crate::owner::MANAGER, write), JSON, body, write).await
    }

    /// Deletes the object if it meets `preconditions`. Returns it if it lingers.
    pub(crate) async fn delete(
        &self,
        resource: &Resource,
        key: &Key,
        preconditions: Value,
        propagation: &str,
        write: Write,
    ) -> Result<Option<Value>> {
        let options = json!({"preconditions": preconditions, "propagationPolicy": propagation});
        match self.write(Method::DELETE, &resource.path(key), JSON, &options, write).await {
            Err(error) if error.is_not_found() => Ok(None),
            answer => Ok(Some(answer?).filter(|object| object["metadata"]["deletionTimestamp"].is_string())),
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
        let body = encode(body)?;
        parse(&self.send(method, url, JSON, Some((content_type, body)), write).await?)
    }

    async fn send(
        &self,
        method: Method,
        url: &str,
        accept: &str,
        body: Option<(&str, Bytes)>,
        write: Write,
    ) -> Result<Bytes> {
        let mut deadline = DEADLINE.try_get().ok();
        let mut pause = Duration::from_millis(40);
        loop {
            let mut request = Request::builder().method(&method).uri(url).header(header::ACCEPT, accept);
            request = request.header(header::USER_AGENT, concat!("lodestate/", env!("CARGO_PKG_VERSION")));
            let request = match &body {
                Some((kind, bytes)) => {
                    request.header(header::CONTENT_TYPE, *kind).body(Body::from(bytes.clone()))
                }
                None => request.body(Body::empty()),
            };
            let (error, wait) = {
                // The lease's own writes must not queue behind thousands of others.
                let urgent = write == Write::Unfenced && body.is_some();
                let _turn = if urgent { None } else { self.limit.acquire().await.ok() };
                if write == Write::Real {
                    self.fence.check()?;
                }
                // Boxed, so that the thousands that wait for their turn take no room for it.
                match Box::pin(self.attempt(request.map_err(ApiError::local)?)).await {
                    Ok(bytes) => return Ok(bytes),
                    Err(failure) => failure,
                }
            };
            let wait = wait.unwrap_or_else(|| pause.mul_f64(0.5 + fastrand::f64()));
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + PATIENCE);
            // A plan need not wait for a webhook whose pods this very project may start.
            let pointless = write == Write::DryRun && error.is_webhook_down();
            if !error.passing || pointless || Instant::now() + wait > deadline {
                return Err(error);
            }
            tokio::time::sleep(wait).await;
            pause = (pause * 2).min(Duration::from_millis(1500));
        }
    }

    /// One try. A failure comes with how long the server asks to be left alone.
    async fn attempt(
        &self,
        request: Request<Body>,
    ) -> std::result::Result<Bytes, (ApiError, Option<Duration>)> {
        let exchange = async {
            let (head, body) = self.client.send(request).await?.into_parts();
            Ok::<_, kube::Error>((head, body.collect_bytes().await?))
        };
        let answer = tokio::time::timeout(ATTEMPT_TIMEOUT, exchange).await;
        let answer = answer.map_err(|error| (ApiError::from_transport(&error), None))?;
        let (head, body) = answer.map_err(|error| (ApiError::from_transport(&error), None))?;
        if head.status.is_success() {
            return Ok(body);
        }
        let seconds =
            head.headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
        let wait = seconds.filter(|seconds| *seconds > 0).map(|seconds| Duration::from_secs(seconds.min(10)));
        Err((ApiError::from_response(head.status.as_u16(), &body), wait))
    }
}

/// Building a client may run an exec plugin, which blocks.
async fn build(
    config: kube::Config,
    how: fn(kube::Config) -> std::result::Result<kube::Client, tower::BoxError>,
) -> Result<kube::Client> {
    let built = tokio::task::spawn_blocking(move || how(config)).await.map_err(ApiError::local)?;
    built.map_err(|error| ApiError::local(format!("cannot use the kubeconfig's credentials: {error}")))
}

fn write_url(path: &str, manager: &str, write: Write) -> String {
    let manager: String = url::form_urlencoded::byte_serialize(manager.as_bytes()).collect();
    let dry_run = if write == Write::DryRun { "&dryRun=All" } else { "" };
    format!("{path}?fieldManager={manager}&fieldValidation=Strict{dry_run}")
}

fn encode(body: impl Serialize) -> Result<Bytes> {
    serde_json::to_vec(&body).map(Bytes::from).map_err(ApiError::local)
}

pub(super) fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|error| {
        ApiError::local(format!("the cluster's answer is not what Kubernetes sends: {error}"))
    })
}
