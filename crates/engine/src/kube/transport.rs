//! HTTP clients for one cluster.

use std::time::Duration;

use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{Body, ClientBuilder, ConfigExt, middleware::AuthLayer},
};
use tokio::time::Instant;
use tower::{BoxError, ServiceBuilder, buffer::BufferLayer};
use tracing::Instrument;

use super::error::{ApiError, plugin_failure};
use crate::retry;

/// kube's own client: HTTP/1.1, which proxies and connection upgrades need.
pub(super) fn plain(mut config: Config) -> Result<Client, BoxError> {
    install_crypto();
    Ok(match take_plugin(&mut config)? {
        Some(token) => {
            let cloneable = BufferLayer::<http::Request<Body>>::new(1024);
            ClientBuilder::try_from(config)?
                .with_layer(&cloneable)
                .with_layer(&token)
                .build()
        }
        None => Client::try_from(config)?,
    })
}

/// A client that sends all its requests over one HTTP/2 connection where the server offers that.
pub(super) fn multiplexed(mut config: Config) -> Result<Client, BoxError> {
    if config.proxy_url.is_some() {
        return plain(config);
    }
    install_crypto();
    let auth = match take_plugin(&mut config)? {
        None => config.auth_layer()?,
        token => token,
    };
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    let mut tls = HttpsConnectorBuilder::new()
        .with_tls_config(config.rustls_client_config()?)
        .https_or_http();
    if let Some(name) = &config.tls_server_name {
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.clone().try_into()?));
    }
    let http: legacy::Client<_, Body> = legacy::Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .http2_keep_alive_interval(Duration::from_secs(15))
        .build(tls.enable_http1().enable_http2().wrap_connector(tcp));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(auth)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace))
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

/// Runs the exec plugin, if there is one, and takes it out of `config` if it gives a
/// token. Left there, it would be run three times for each client.
fn take_plugin(config: &mut Config) -> Result<Option<AuthLayer>, BoxError> {
    let Some(plugin) = &config.auth_info.exec else {
        return Ok(None);
    };
    let command = plugin.command.as_deref().unwrap_or_default();
    let explain = |error: kube::Error| -> BoxError {
        if let kube::Error::Auth(error) = &error
            && let Some(cause) = plugin_failure(error)
        {
            return format!("its exec plugin {command} {cause}").into();
        }
        error.into()
    };
    let token = config.auth_layer().map_err(explain)?;
    if token.is_some() {
        config.auth_info.exec = None;
    }
    Ok(token)
}

fn install_crypto() {
    // This fails only when a provider is installed already.
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but it is the provider that kube uses"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
}
