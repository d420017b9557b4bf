//! A read-only view of a cluster, served on loopback to `helm` for the length of one render.
//!
//! Helm never gets the cluster's credentials. It sees kinds that are only about to be
//! defined, which no flag of its own allows together with `lookup`, and each lookup is
//! noted, so that a later run can tell whether the render still holds.

use std::{
    collections::{BTreeMap, HashSet},
    convert::Infallible,
    net::Ipv4Addr,
    sync::Arc,
};

use bytes::Bytes;
use http::{Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use http_body_util::Full;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use lodestate_model::{
    Key,
    chart::{Release, Render},
    names,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{net::TcpListener, task::JoinSet};

use super::{
    capabilities::Capabilities,
    takeover::{RELEASE_NAME, RELEASE_NAMESPACE},
};
use crate::{
    error::{Error, Result},
    kube::Api,
    owner,
};

/// The [`fingerprint`] of each path that a chart looked up.
pub(super) type Lookups = BTreeMap<String, Option<String>>;

/// Open until it is dropped.
pub(super) struct LookupProxy {
    url: String,
    view: Arc<View>,
    _server: JoinSet<()>,
}

struct View {
    /// Keeps this machine's other users out. It is in the path since Helm sends tokens
    /// only over TLS.
    prefix: String,
    api: Arc<Api>,
    capabilities: Capabilities,
    own: Own,
    lookups: Mutex<Lookups>,
}

/// A release's own objects. Its chart tells them by the marks that Helm would have put on them.
pub(super) struct Own {
    release: String,
    namespace: String,
    keys: HashSet<Key>,
}

impl Own {
    pub(super) fn of(question: &Render, latest: Option<&Release>) -> Self {
        let manifests = latest.iter().flat_map(|it| &it.manifests);
        let marked = manifests.filter(|it| it.hook().is_none() && !it.is_from_crds());
        Self {
            release: question.release.clone(),
            namespace: question.namespace.clone(),
            keys: marked
                .map(|it| Self::key(&it.body, &question.namespace))
                .collect(),
        }
    }

    fn key(object: &Value, namespace: &str) -> Key {
        let mut key = Key::of("", object);
        if key.namespace.is_empty() {
            namespace.clone_into(&mut key.namespace);
        }
        key
    }

    fn mark(&self, found: &mut Value) {
        let head = json!({"apiVersion": found["apiVersion"], "kind": found["kind"].as_str().and_then(|it| it.strip_suffix("List"))});
        match found.get_mut("items").and_then(Value::as_array_mut) {
            Some(items) => items.iter_mut().for_each(|item| self.mark_one(item, &head)),
            None => self.mark_one(
                found,
                &json!({"apiVersion": found["apiVersion"], "kind": found["kind"]}),
            ),
        }
    }

    /// The items of a list lack the `apiVersion` and `kind` that `head` has.
    fn mark_one(&self, object: &mut Value, head: &Value) {
        let mut named = head.clone();
        named["metadata"] = object["metadata"].clone();
        if owner::project_of(object).is_some()
            && self.keys.contains(&Self::key(&named, &self.namespace))
        {
            let metadata = &mut object["metadata"];
            metadata["annotations"][RELEASE_NAME] = self.release.as_str().into();
            metadata["annotations"][RELEASE_NAMESPACE] = self.namespace.as_str().into();
            metadata["labels"]["app.kubernetes.io/managed-by"] = "Helm".into();
        }
    }
}

impl LookupProxy {
    pub(super) async fn open(api: Arc<Api>, capabilities: Capabilities, own: Own) -> Result<Self> {
        let failed = |error| {
            Error::new(format!(
                "cannot listen on loopback for helm's lookups: {error}"
            ))
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .await
            .map_err(failed)?;
        let mut token = [0; 24];
        getrandom::fill(&mut token).map_err(Error::new)?;
        let prefix = format!("/{}", hex::encode(token));
        let url = format!("http://{}{prefix}", listener.local_addr().map_err(failed)?);
        let view = Arc::new(View {
            prefix,
            api,
            capabilities,
            own,
            lookups: Mutex::default(),
        });
        let mut server = JoinSet::new();
        server.spawn(serve(listener, view.clone()));
        Ok(Self {
            url,
            view,
            _server: server,
        })
    }

    /// A kubeconfig that is of no use once the proxy has closed.
    pub(super) fn kubeconfig(&self) -> Value {
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lodestate",
            "clusters": [{"name": "lodestate", "cluster": {"server": self.url}}],
            "contexts": [{"name": "lodestate", "context": {"cluster": "lodestate"}}],
        })
    }

    pub(super) fn close(self) -> Lookups {
        std::mem::take(&mut self.view.lookups.lock())
    }
}

async fn serve(listener: TcpListener, view: Arc<View>) {
    let mut connections = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let view = view.clone();
        let service = service_fn(move |request| view.clone().respond(request));
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

impl View {
    async fn respond(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<Response<Full<Bytes>>, Infallible> {
        let failure = |code: StatusCode, reason: &str, message: String| {
            let status = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure",
                "code": code.as_u16(), "reason": reason, "message": message});
            (code, status)
        };
        let path = request
            .uri()
            .path()
            .strip_prefix(&self.prefix)
            .filter(|_| request.method() == Method::GET);
        let (code, body) = match path {
            None => failure(
                StatusCode::FORBIDDEN,
                "Forbidden",
                "a chart may only read".into(),
            ),
            Some(path) => match self.read(path).await {
                Ok(Some(found)) => (StatusCode::OK, found),
                Ok(None) => failure(
                    StatusCode::NOT_FOUND,
                    "NotFound",
                    format!("{path} was not found"),
                ),
                Err(error) => failure(StatusCode::BAD_REQUEST, "BadRequest", error.to_string()),
            },
        };
        let mut response = Response::new(Full::from(body.to_string()));
        *response.status_mut() = code;
        response.headers_mut().insert(
            CONTENT_TYPE,
            http::HeaderValue::from_static("application/json"),
        );
        Ok(response)
    }

    async fn read(&self, path: &str) -> Result<Option<Value>> {
        if let Some(document) = self.capabilities.discovery(path) {
            return Ok(Some(document));
        }
        if !path.starts_with("/api") {
            return Ok(None);
        }
        let mut found = self.api.get_path(path).await?;
        self.lookups
            .lock()
            .insert(path.to_owned(), fingerprint(found.as_ref()));
        found.iter_mut().for_each(|it| self.own.mark(it));
        Ok(found)
    }
}

/// A digest of an object or a list, less what changes by itself. An empty list is as good as none.
pub(super) fn fingerprint(found: Option<&Value>) -> Option<String> {
    fn steady(object: &Value) -> Value {
        let mut object = object.clone();
        for (part, field) in [
            ("metadata", "resourceVersion"),
            ("metadata", "managedFields"),
        ] {
            object
                .get_mut(part)
                .and_then(Value::as_object_mut)
                .map(|part| part.remove(field));
        }
        let conditions = object
            .pointer_mut("/status/conditions")
            .and_then(Value::as_array_mut);
        for condition in conditions
            .into_iter()
            .flatten()
            .filter_map(Value::as_object_mut)
        {
            condition.retain(|field, _| !field.ends_with("Time"));
        }
        object
    }
    let found = found?;
    match found["items"].as_array() {
        Some(items) if items.is_empty() => None,
        Some(items) => Some(names::digest(&items.iter().map(steady).collect())),
        None => Some(names::digest(&steady(found))),
    }
}
