//! HTTP clients for one cluster.

use std::sync::Arc;

use http::{Request, Response, StatusCode, header::AUTHORIZATION};
use hyper::body::Incoming;
use kube::{
    Client, Config,
    client::{Body, ConfigExt},
};
use parking_lot::Mutex;
use tokio::time::Instant;
use tower::{BoxError, ServiceBuilder, ServiceExt};
use tracing::Instrument;

use super::{
    connector::{self, Pool, Protocol},
    credentials::{Credential, Credentials},
    error::{ApiError, Result},
};
use crate::retry;

/// A client that proves itself with `credentials`, and with nothing in `config`.
pub(super) fn client(
    config: &Config,
    credentials: &Arc<Credentials>,
    protocol: Protocol,
) -> Result<Client> {
    let sender = Arc::new(Sender {
        config: config.clone(),
        credentials: credentials.clone(),
        protocol,
        pool: Mutex::default(),
    });
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(config.extra_headers_layer().map_err(ApiError::local)?)
        .service_fn(move |request| sender.clone().send(request));
    Ok(Client::new(service, config.default_namespace.clone()))
}

struct Sender {
    config: Config,
    credentials: Arc<Credentials>,
    protocol: Protocol,
    /// With the credential whose certificate its connections show.
    pool: Mutex<Option<(Arc<Credential>, Pool)>>,
}

impl Sender {
    /// After a 401, sends the request once more if there is another credential by then.
    async fn send(self: Arc<Self>, request: Request<Body>) -> Result<Response<Incoming>, BoxError> {
        let (head, body) = request.into_parts();
        let body = body.collect_bytes().await?;
        let send = async |credential: &Arc<Credential>| {
            let mut request = Request::from_parts(head.clone(), Body::from(body.clone()));
            request.headers_mut().extend(
                credential
                    .authorization
                    .clone()
                    .map(|it| (AUTHORIZATION, it)),
            );
            self.pool_for(credential)?.oneshot(request).await
        };
        let first = self.credentials.get(None).await?;
        let response = send(&first).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        match self.credentials.get(Some(&first)).await? {
            same if same.proves_as(&first) => Ok(response),
            renewed => send(&renewed).await,
        }
    }

    fn pool_for(&self, credential: &Arc<Credential>) -> Result<Pool> {
        let mut slot = self.pool.lock();
        if let Some((_, pool)) = slot
            .as_ref()
            .filter(|(it, _)| it.identity == credential.identity)
        {
            return Ok(pool.clone());
        }
        let pool = connector::pool(&self.config, credential.identity.as_deref(), self.protocol)
            .map_err(|error| ApiError::local(format!("the kubeconfig is not usable: {error}")))?;
        *slot = Some((credential.clone(), pool.clone()));
        Ok(pool)
    }
}

/// Wraps `client` so that each request is traced, for callers that use kube's typed API.
pub(super) fn traced(client: Client) -> Client {
    let namespace = client.default_namespace().to_owned();
    let send = move |request: http::Request<Body>| {
        let method = request.method().as_str();
        let span = tracing::debug_span!("request", method, path = request.uri().path());
        let client = client.clone();
        let exchange = async move {
            let began = Instant::now();
            let response = client.send(request).await;
            let status = match &response {
                Ok(response) => Ok(response.status().as_u16()),
                Err(error) => Err(ApiError::from_transport(error).summary()),
            };
            retry::trace(began, &status, false);
            response
        };
        exchange.instrument(span)
    };
    Client::new(tower::service_fn(send), namespace)
}
