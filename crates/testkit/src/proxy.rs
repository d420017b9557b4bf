//! A loopback proxy before a cluster that logs requests and injects faults.

mod relay;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use lodestate_sandbox::internal::Access;
use tokio::task::JoinHandle;

use self::relay::Relay;
use crate::cluster::Cluster;
use crate::scratch::scratch_file;
use crate::wait::eventually;

/// A request that reached the proxy.
#[derive(Debug, Clone)]
pub struct Request {
    /// Such as `PATCH`.
    pub method: String,
    /// The path as the API server sees it, without the proxy's prefix.
    pub path: String,
    /// What follows the `?`, still encoded.
    pub query: String,
    /// The body, as text.
    pub body: String,
}

impl Request {
    /// Whether it can change the cluster: not a read, a dry run or a question about rights.
    pub fn is_write(&self) -> bool {
        // A delete carries its options in the body.
        let dry_run = self.query.contains("dryRun=")
            || self.method == "DELETE" && self.body.contains("\"dryRun\":[");
        let question = [
            "/apis/authorization.k8s.io/",
            "/apis/authentication.k8s.io/",
        ];
        ["POST", "PUT", "PATCH", "DELETE"].contains(&self.method.as_str())
            && !dry_run
            && !question.iter().any(|group| self.path.starts_with(group))
    }

    /// Whether it opens a watch.
    pub fn is_watch(&self) -> bool {
        self.query
            .split('&')
            .any(|pair| pair == "watch=true" || pair == "watch=1")
    }
}

/// What the proxy does with a request.
pub enum Action {
    /// Forward it.
    Pass,
    /// Forward it after a pause.
    Delay(Duration),
    /// Answer with this code and a Kubernetes `Status`, without forwarding.
    Status(u16),
    /// Answer with this code and body, without forwarding.
    Reply(u16, String),
    /// Reset it: the stream on HTTP/2, the connection on HTTP/1.1.
    Reset(Moment),
    /// Close the whole connection, with every other request on it.
    Disconnect,
    /// Neither forward nor answer.
    Hang,
    /// Forward it, wait for the server's answer, and let the closure decide. `Pass` then
    /// delivers that answer.
    After(Box<dyn FnOnce() -> Action + Send>),
}

/// When a fault strikes a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    /// The server never sees it.
    Before,
    /// The server has taken it, and the client never hears so.
    After,
}

/// Speaks TLS, HTTP/1.1 and HTTP/2, and streams watches and logs. It does not carry `exec`.
pub struct Proxy {
    relay: Arc<Relay>,
    listener: JoinHandle<()>,
    access: Access,
    kubeconfig: PathBuf,
}

impl Proxy {
    /// Starts a proxy that passes everything.
    pub fn new(cluster: &Cluster) -> Self {
        Self::with_prefix(cluster, "")
    }

    /// Starts a proxy that serves the API under a path such as `/clusters/one`, and nowhere else.
    pub fn with_prefix(cluster: &Cluster, prefix: &str) -> Self {
        let relay = Arc::new(Relay::new(cluster, prefix));
        let (address, authority, listener) = relay.listen();
        let access = Access {
            server: format!("https://{address}{prefix}"),
            authority,
            ..cluster.access().clone()
        };
        Self {
            relay,
            listener,
            kubeconfig: scratch_file("kubeconfig", &access.kubeconfig("test")),
            access,
        }
    }

    /// The path of a kubeconfig that leads through the proxy, as the cluster's user.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The proxy's URL, authority and token. Its certificate is for `127.0.0.1`,
    /// `localhost` and `proxy.test`.
    pub fn access(&self) -> &Access {
        &self.access
    }

    /// Decides on each request from now on, one at a time. The rule may block, and may
    /// use the cluster.
    pub fn rule(&self, rule: impl FnMut(&Request) -> Action + Send + 'static) {
        *self.relay.rule.lock().unwrap() = Box::new(rule);
    }

    /// Passes everything from now on, and waits for the server to answer the writes that
    /// it has been sent.
    pub fn pass(&self) {
        eventually("writes in flight", || {
            self.relay.writing.load(Ordering::SeqCst) == 0
        });
        self.rule(|_| Action::Pass);
    }

    /// Fails this share of all requests with 429, 500, or a reset before or after the
    /// server has taken them.
    pub fn fail_randomly(&self, seed: u64, share: f64) {
        let mut random = fastrand::Rng::with_seed(seed);
        self.rule(
            move |_| match (random.f64() < share).then(|| random.u8(..4)) {
                None => Action::Pass,
                Some(0) => Action::Status(429),
                Some(1) => Action::Status(500),
                Some(2) => Action::Reset(Moment::Before),
                Some(_) => Action::Reset(Moment::After),
            },
        );
    }

    /// Hangs the `nth` write from now, counted from 1, and all that follows. The closure
    /// tells if it has come.
    pub fn hold_at_write(&self, nth: usize, moment: Moment) -> impl Fn() -> bool + use<> {
        let held = Arc::new(AtomicBool::new(false));
        let flag = held.clone();
        let mut writes = 0;
        self.rule(move |request| {
            if writes >= nth {
                return Action::Hang;
            }
            writes += usize::from(request.is_write());
            if writes < nth {
                return Action::Pass;
            }
            let flag = flag.clone();
            let hold = move || {
                flag.store(true, Ordering::SeqCst);
                Action::Hang
            };
            if moment == Moment::Before {
                hold()
            } else {
                Action::After(Box::new(hold))
            }
        });
        move || held.load(Ordering::SeqCst)
    }

    /// Closes every open connection, and so every watch. New ones are accepted.
    pub fn disconnect(&self) {
        self.relay
            .connections
            .lock()
            .unwrap()
            .drain(..)
            .for_each(|connection| connection.abort());
    }

    /// Every request since the start or [`Proxy::clear`], whatever became of it.
    pub fn requests(&self) -> Vec<Request> {
        self.relay.log.lock().unwrap().clone()
    }

    /// Those of [`Proxy::requests`] that are writes.
    pub fn writes(&self) -> Vec<Request> {
        self.requests()
            .into_iter()
            .filter(Request::is_write)
            .collect()
    }

    /// Empties the log.
    pub fn clear(&self) {
        self.relay.log.lock().unwrap().clear();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.listener.abort();
        self.disconnect();
    }
}
