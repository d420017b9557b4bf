//! A pool of connections to one API server, through its proxy if it has one.

use std::{sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::FutureExt;
use http::{Request, Response, Uri};
use hyper::{
    body::Incoming,
    rt::{Read, Write},
};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_timeout::TimeoutConnector;
use hyper_util::{
    client::legacy::{
        Client,
        connect::{
            Connection, HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{Config, client::Body};
use rustls::ClientConfig;
use tokio::sync::RwLock;
use tower::{BoxError, Service, ServiceExt, util::BoxCloneSyncService};

use super::tls;

/// Ample time for the pool to give a new connection to the requests that wait.
const HAND_OUT: Duration = Duration::from_secs(1);

pub(super) type Pool = BoxCloneSyncService<Request<Body>, Response<Incoming>, BoxError>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    /// A connection for each request, which can be upgraded.
    Http1,
    /// All requests share one connection, where the server offers that.
    Http2,
}

/// Connections that show the client certificate in `identity`.
pub(super) fn pool(
    config: &Config,
    identity: Option<&[u8]>,
    protocol: Protocol,
) -> Result<Pool, BoxError> {
    let settings = tls::settings(config, identity)?;
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    let Some(proxy) = &config.proxy_url else {
        return over(tcp, config, settings, protocol);
    };
    let proxy = &match proxy.scheme() {
        Some(_) => proxy.clone(),
        None => format!("http://{proxy}").parse()?,
    };
    let url = url::Url::parse(&proxy.to_string())?;
    let decoded = |part| {
        percent_encoding::percent_decode_str(part)
            .decode_utf8_lossy()
            .into_owned()
    };
    let login = (!url.username().is_empty()).then(|| {
        (
            decoded(url.username()),
            decoded(url.password().unwrap_or_default()),
        )
    });
    match url.scheme() {
        "socks5" | "socks5h" => {
            let mut socks = SocksV5::new(proxy.clone(), tcp);
            if let Some((name, password)) = login {
                socks = socks.with_auth(name, password);
            }
            over(socks, config, settings, protocol)
        }
        "http" | "https" => {
            let to_proxy = HttpsConnectorBuilder::new().with_tls_config(settings.clone());
            let mut tunnel = Tunnel::new(
                proxy.clone(),
                to_proxy.https_or_http().enable_http1().wrap_connector(tcp),
            );
            if let Some((name, password)) = login {
                tunnel = tunnel.with_auth(
                    format!("Basic {}", STANDARD.encode(format!("{name}:{password}")))
                        .try_into()?,
                );
            }
            over(tunnel, config, settings, protocol)
        }
        other => {
            Err(format!("its proxy's scheme is `{other}`, and not http, https or socks5").into())
        }
    }
}

fn over<C>(
    connector: C,
    config: &Config,
    settings: ClientConfig,
    protocol: Protocol,
) -> Result<Pool, BoxError>
where
    C: Service<Uri> + Clone + Send + Sync + 'static,
    C::Response: Connection + Read + Write + Send + Unpin,
    C::Future: Send,
    C::Error: Into<BoxError>,
{
    let mut tls = HttpsConnectorBuilder::new()
        .with_tls_config(settings)
        .https_or_http();
    if let Some(name) = &config.tls_server_name {
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.clone().try_into()?));
    }
    let connector = match protocol {
        Protocol::Http1 => tls.enable_http1().wrap_connector(connector),
        Protocol::Http2 => tls.enable_http1().enable_http2().wrap_connector(connector),
    };
    let attempt = Arc::default();
    let connector = tower::service_fn(move |uri| {
        let connecting = connector.clone().oneshot(uri);
        match protocol {
            Protocol::Http1 => connecting.boxed(),
            Protocol::Http2 => unless_shared(Arc::clone(&attempt), connecting).boxed(),
        }
    });
    let mut connector = TimeoutConnector::new(connector);
    connector.set_connect_timeout(config.connect_timeout);
    let client = Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .http2_keep_alive_interval(Duration::from_secs(15))
        .build(connector);
    Ok(Pool::new(client.map_err(BoxError::from)))
}

/// Until the server has agreed to HTTP/2, each request asks for a connection, and their handshakes
/// are a quarter of a short run. So one goes first, and holds `attempt`, where it notes whether
/// its connection can be shared. The pool then gives that to the other requests too.
async fn unless_shared<T: Connection>(
    attempt: Arc<RwLock<bool>>,
    connecting: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, BoxError> {
    if let Ok(mut is_shared) = attempt.try_write() {
        *is_shared = false;
        let connection = connecting.await?;
        *is_shared = connection.connected().is_negotiated_h2();
        return Ok(connection);
    }
    if *attempt.read().await {
        tokio::time::sleep(HAND_OUT).await;
    }
    connecting.await
}
