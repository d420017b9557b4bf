//! The connections that watches share. With one for each, a project with many namespaces would
//! run out of open files.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::error::{ApiError, Result};

/// HTTP/2 asks servers to allow 100 streams on a connection, and one beyond their limit would
/// wait for another to end.
const STREAMS: usize = 50;
/// Until a client has its connection, each request opens one.
const OPENING: usize = 16;

pub(super) struct WatchPool {
    connect: Box<dyn Fn() -> Result<kube::Client> + Send + Sync>,
    /// Each with the streams that it has left.
    clients: Mutex<Vec<(kube::Client, Arc<Semaphore>)>>,
    /// Limits the watches that are being opened.
    pub(super) opening: Semaphore,
}

/// Room for one watch, until it is dropped.
pub(super) struct WatchSlot {
    pub(super) client: kube::Client,
    _stream: OwnedSemaphorePermit,
}

impl WatchPool {
    pub(super) fn new(connect: impl Fn() -> Result<kube::Client> + Send + Sync + 'static) -> Self {
        Self {
            connect: Box::new(connect),
            clients: Mutex::default(),
            opening: Semaphore::new(OPENING),
        }
    }

    pub(super) fn slot(&self) -> Result<WatchSlot> {
        let mut clients = self.clients.lock();
        let has_room = |(_, streams): &(_, Arc<Semaphore>)| streams.available_permits() > 0;
        let index = clients.iter().position(has_room).unwrap_or(clients.len());
        if index == clients.len() {
            clients.push(((self.connect)()?, Arc::new(Semaphore::new(STREAMS))));
        }
        let (client, streams) = clients[index].clone();
        Ok(WatchSlot {
            client,
            _stream: streams.try_acquire_owned().map_err(ApiError::local)?,
        })
    }
}
