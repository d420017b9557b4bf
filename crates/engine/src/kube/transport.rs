//! HTTP clients for one cluster.

use std::time::Duration;

use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    Client, Config,
    client::{AuthError, Body, ClientBuilder, ConfigExt, middleware::AuthLayer},
};
use tower::{BoxError, ServiceBuilder, buffer::BufferLayer};

/// kube's own client: HTTP/1.1, which proxies and connection upgrades need.
pub(super) fn plain(mut config: Config) -> Result<Client, BoxError> {
    install_crypto();
    Ok(match take_plugin(&mut config)? {
        Some(token) => {
            let cloneable = BufferLayer::<http::Request<Body>>::new(1024);
            ClientBuilder::try_from(config)?.with_layer(&cloneable).with_layer(&token).build()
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
    let mut tls =
        HttpsConnectorBuilder::new().with_tls_config(config.rustls_client_config()?).https_or_http();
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

/// Runs the exec plugin, if there is one, and takes it out of `config` if it gives a token. Left there, it
/// would be run three times for each client.
fn take_plugin(config: &mut Config) -> Result<Option<AuthLayer>, BoxError> {
    let Some(plugin) = &config.auth_info.exec else { return Ok(None) };
    // kube's own messages quote what the plugin printed, which may be a token.
    let explain = |error| -> BoxError {
        let cause = match error {
            kube::Error::Auth(AuthError::AuthExecStart(error)) => format!("cannot be run: {error}"),
            kube::Error::Auth(AuthError::AuthExecParse(_)) => "printed no ExecCredential".to_owned(),
            kube::Error::Auth(AuthError::AuthExecRun { out, .. }) => {
                format!("failed ({}) {}", out.status, String::from_utf8_lossy(&out.stderr))
            }
            other => return other.into(),
        };
        let command = plugin.command.as_deref().unwrap_or_default();
        format!("its exec plugin {command} {}", cause.trim_end()).into()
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
