//! A session's connections, and the tunnels through them. They outlast each of its plans.

use std::{
    collections::HashMap,
    net::Ipv4Addr,
    sync::{Arc, Weak},
    time::Duration,
};

use lodestate_model::servers::Server;
use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::Instant,
};

use super::{connection::Connection, host_key::Trust};
use crate::{
    error::{Error, Result},
    memo::Memo,
};

/// A server that has not answered is not waited for again so soon.
const REMEMBER_FAILURE: Duration = Duration::from_secs(30);

/// The last attempt to connect, and when it ended.
type Attempt = Option<(Result<Arc<Connection>>, Instant)>;

#[derive(Default)]
pub(crate) struct Connections {
    /// By the settings of the login.
    attempts: Mutex<HashMap<String, Arc<tokio::sync::Mutex<Attempt>>>>,
    /// The local port of each, by its servers and its port there.
    tunnels: Memo<String, Result<u16>>,
    listeners: Mutex<JoinSet<()>>,
}

impl Connections {
    /// The connection to `server`, which is opened if it is not open.
    pub(crate) async fn get(&self, server: &Server, trust: &Trust) -> Result<Arc<Connection>> {
        let slot = self
            .attempts
            .lock()
            .entry(login_of(server))
            .or_default()
            .clone();
        let mut attempt = slot.lock().await;
        let connection = match &*attempt {
            Some((Ok(open), _)) if open.is_open() => open.clone(),
            Some((Err(error), at)) if at.elapsed() < REMEMBER_FAILURE => return Err(error.clone()),
            _ => {
                let opened = Connection::open(server, trust).await.map(Arc::new);
                *attempt = Some((opened.clone(), Instant::now()));
                opened?
            }
        };
        match trust.key().is_none_or(|key| key == connection.host_key) {
            true => Ok(connection),
            false => Err(trust.mismatch(&connection.host_key)),
        }
    }

    /// The same for a `server` whose settings have its host key.
    pub(crate) async fn to(&self, server: &Server) -> Result<Arc<Connection>> {
        self.get(server, &Trust::of(server, Trust::FirstUse)).await
    }

    pub(crate) fn is_unused(&self) -> bool {
        self.attempts.lock().is_empty()
    }

    /// A port on loopback that leads to `port` on the first of `servers` that can be reached.
    pub(crate) async fn tunnel(self: &Arc<Self>, servers: Vec<Server>, port: u16) -> Result<u16> {
        let id = json!([Vec::from_iter(servers.iter().map(login_of)), port]).to_string();
        let open = async {
            let unavailable = |error| Error::new(format!("cannot listen on loopback: {error}"));
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await;
            let listener = listener.map_err(unavailable)?;
            let local = listener.local_addr().map_err(unavailable)?.port();
            let serving = serve(listener, Arc::downgrade(self), servers.into(), port);
            self.listeners.lock().spawn(serving);
            Ok(local)
        };
        self.tunnels.get(id, open).await
    }
}

fn login_of(server: &Server) -> String {
    let mut ssh = server.ssh.clone();
    ssh.host_key = None;
    json!([server.ssh_host(), ssh]).to_string()
}

async fn serve(listener: TcpListener, pool: Weak<Connections>, servers: Arc<[Server]>, port: u16) {
    let mut streams = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        while streams.try_join_next().is_some() {}
        streams.spawn(relay(client, pool.clone(), servers.clone(), port));
    }
}

async fn relay(mut client: TcpStream, pool: Weak<Connections>, servers: Arc<[Server]>, port: u16) {
    let _ = client.set_nodelay(true);
    for server in servers.iter() {
        let dial = async {
            let connection = pool.upgrade()?.to(server).await.ok()?;
            connection.dial(port).await.ok()
        };
        if let Some(mut stream) = dial.await {
            let _ = tokio::io::copy_bidirectional(&mut client, &mut stream).await;
            return;
        }
    }
}
