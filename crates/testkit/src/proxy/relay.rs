//! The proxy's server: it accepts connections and carries out actions.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_TYPE, HOST, TRANSFER_ENCODING};
use http::request::Parts;
use http::{Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use lodestate_sandbox::internal::certificates;
use reqwest::Body;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_rustls::TlsAcceptor;

use super::{Action, Moment, Request};
use crate::cluster::Cluster;
use crate::wait::RUNTIME;

type Rule = Box<dyn FnMut(&Request) -> Action + Send>;
/// hyper resets a request whose service fails.
type Outcome = Result<Response<Body>, Box<dyn std::error::Error + Send + Sync>>;

pub(super) struct Relay {
    pub(super) rule: Mutex<Rule>,
    pub(super) log: Mutex<Vec<Request>>,
    pub(super) connections: Mutex<Vec<JoinHandle<()>>>,
    /// The writes that the server has been sent and has not answered.
    pub(super) writing: AtomicUsize,
    client: reqwest::Client,
    upstream: String,
    prefix: String,
}

impl Relay {
    pub(super) fn new(cluster: &Cluster, prefix: &str) -> Self {
        Self {
            rule: Mutex::new(Box::new(|_| Action::Pass)),
            log: Mutex::default(),
            connections: Mutex::default(),
            writing: AtomicUsize::new(0),
            // A watch may be silent for as long as it likes.
            client: cluster
                .access()
                .client()
                .unwrap()
                .read_timeout(Duration::from_secs(3600))
                .build()
                .unwrap(),
            upstream: cluster.access().server.clone(),
            prefix: prefix.to_owned(),
        }
    }

    /// Gives the address, the authority to trust, and the task that accepts connections.
    pub(super) fn listen(self: &Arc<Self>) -> (SocketAddr, String, JoinHandle<()>) {
        let identity = certificates(&["127.0.0.1", "localhost", "proxy.test"]).unwrap();
        let chain = vec![CertificateDer::from_pem_slice(identity.certificate.as_bytes()).unwrap()];
        let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).unwrap();
        let provider = rustls::crypto::CryptoProvider::get_default()
            .expect("installed with the client")
            .clone();
        let mut config = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .unwrap();
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let tls = TlsAcceptor::from(Arc::new(config));

        let listener = RUNTIME
            .block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
            .unwrap();
        let address = listener.local_addr().unwrap();
        let relay = self.clone();
        let task = RUNTIME.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let mut connections = relay.connections.lock().unwrap();
                connections.push(tokio::spawn(relay.clone().serve(tls.clone(), stream)));
            }
        });
        (address, identity.authority, task)
    }

    async fn serve(self: Arc<Self>, tls: TlsAcceptor, stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        let Ok(stream) = tls.accept(stream).await else {
            return;
        };
        let close = Arc::new(Notify::new());
        let service =
            hyper::service::service_fn(|request| self.clone().handle(request, close.clone()));
        let server = auto::Builder::new(TokioExecutor::new());
        tokio::select! {
            _ = server.serve_connection(TokioIo::new(stream), service) => {}
            () = close.notified() => {}
        }
    }

    async fn handle(
        self: Arc<Self>,
        request: http::Request<Incoming>,
        close: Arc<Notify>,
    ) -> Outcome {
        let (parts, body) = request.into_parts();
        let Some(path) = parts.uri.path().strip_prefix(&self.prefix) else {
            return status(404);
        };
        let body = body.collect().await?.to_bytes();
        let request = Request {
            method: parts.method.to_string(),
            path: path.to_owned(),
            query: parts.uri.query().unwrap_or_default().to_owned(),
            body: String::from_utf8_lossy(&body).into_owned(),
        };
        self.log.lock().unwrap().push(request.clone());
        let relay = self.clone();
        let judged = request.clone();
        let mut action = spawn_blocking(move || relay.rule.lock().unwrap()(&judged)).await?;

        let mut answer = None;
        let forward = || self.clone().forward(&request, &parts, body.clone());
        loop {
            action = match action {
                Action::Pass => {
                    return match answer {
                        Some(answer) => Ok(answer),
                        None => forward().await?,
                    };
                }
                Action::Status(code) => return status(code),
                Action::Reply(code, body) => return reply(code, body),
                Action::Reset(Moment::Before) => return Err("reset by the rule".into()),
                Action::Reset(Moment::After) => {
                    Action::After(Box::new(|| Action::Reset(Moment::Before)))
                }
                Action::Hang => std::future::pending().await,
                Action::Delay(pause) => {
                    tokio::time::sleep(pause).await;
                    Action::Pass
                }
                Action::Disconnect => {
                    close.notify_one();
                    Action::Hang
                }
                Action::After(decide) => {
                    if answer.is_none() {
                        answer = Some(forward().await??);
                    }
                    spawn_blocking(decide).await?
                }
            };
        }
    }

    /// A task of its own, so that a write is seen through even if its client dies.
    fn forward(
        self: Arc<Self>,
        request: &Request,
        parts: &Parts,
        body: Bytes,
    ) -> JoinHandle<Outcome> {
        let mut headers = parts.headers.clone();
        for name in [HOST, CONNECTION, TRANSFER_ENCODING] {
            headers.remove(name);
        }
        let url = format!("{}{}?{}", self.upstream, request.path, request.query);
        let outgoing = self
            .client
            .request(parts.method.clone(), url)
            .headers(headers)
            .body(body);
        let writes = usize::from(request.is_write());
        self.writing.fetch_add(writes, Ordering::SeqCst);
        tokio::spawn(async move {
            let answer = outgoing.send().await;
            self.writing.fetch_sub(writes, Ordering::SeqCst);
            let mut answer = Response::<Body>::from(answer?);
            *answer.version_mut() = http::Version::default();
            Ok(answer)
        })
    }
}

fn status(code: u16) -> Outcome {
    let reason = match code {
        410 => "Expired".to_owned(),
        422 => "Invalid".to_owned(),
        500 => "InternalError".to_owned(),
        _ => StatusCode::from_u16(code)?
            .canonical_reason()
            .unwrap_or_default()
            .replace(' ', ""),
    };
    let status = json!({
        "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure",
        "code": code, "reason": reason, "message": format!("injected {code} {reason}"),
    });
    reply(code, status.to_string())
}

fn reply(code: u16, body: String) -> Outcome {
    Ok(Response::builder()
        .status(code)
        .header(CONTENT_TYPE, "application/json")
        .body(body.into())?)
}
