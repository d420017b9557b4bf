//! The clusters that tests run against.

use std::fs;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};

use lodestate_download::Error;
use lodestate_sandbox::internal::{Access, Launch, stop_all};

use crate::command::{Output, run};
use crate::needs::{silent, skip, tool};
use crate::node::Node;
use crate::objects::Discovery;
use crate::scratch::{scratch, scratch_file};
use crate::wait::RUNTIME;

/// The control plane that all tests of this process share. It has no node, so no pod runs.
#[track_caller]
pub fn control_plane() -> Option<&'static Cluster> {
    static SHARED: LazyLock<Result<Cluster, String>> = LazyLock::new(Cluster::on_loopback);
    SHARED.as_ref().map_or_else(skip, Some)
}

/// The cluster with a real node that all tests of this process share. It needs root.
#[track_caller]
pub fn node() -> Option<&'static Cluster> {
    static SHARED: LazyLock<Result<Cluster, String>> = LazyLock::new(Node::start);
    SHARED.as_ref().map_or_else(skip, Some)
}

/// A running cluster, as seen by one user: an administrator, unless it came from
/// [`Cluster::account`].
#[derive(Clone)]
pub struct Cluster {
    pub(crate) shared: Arc<Shared>,
    pub(crate) manager: String,
    access: Access,
    kubeconfig: PathBuf,
}

pub(crate) struct Shared {
    pub(crate) dir: PathBuf,
    pub(crate) client: reqwest::Client,
    pub(crate) discovery: Discovery,
    pub(crate) node: Option<Node>,
}

impl Drop for Shared {
    fn drop(&mut self) {
        stop_all(&self.dir);
        let _ = fs::remove_dir_all(&self.dir);
    }
}

impl Cluster {
    /// A private control plane that stops when dropped, for a test that changes the whole cluster.
    ///
    /// It costs a few seconds of processor time, so prefer [`control_plane`].
    #[track_caller]
    pub fn fresh() -> Option<Self> {
        Self::on_loopback().map_or_else(skip, Some)
    }

    fn on_loopback() -> Result<Self, String> {
        let dir = scratch("cluster");
        let address = Ipv4Addr::LOCALHOST;
        Self::start(
            &Launch {
                dir,
                context: "test".into(),
                address,
                wrapper: Vec::new(),
            },
            None,
        )
    }

    /// An error is a reason to skip. A control plane that is there but does not start is a failure.
    pub(crate) fn start(launch: &Launch, node: Option<Node>) -> Result<Self, String> {
        let access = match RUNTIME.block_on(launch.start(&silent())) {
            Ok(access) => access,
            Err(lodestate_sandbox::Error::Cache(
                error @ (Error::Platform | Error::Download { .. } | Error::Status { .. }),
            )) => {
                return Err(error.to_string());
            }
            Err(error) => panic!("{error}"),
        };
        let dir = launch.dir.clone();
        let client = access.client().unwrap().build().unwrap();
        let shared = Arc::new(Shared {
            dir,
            client,
            discovery: Discovery::default(),
            node,
        });
        Ok(Self {
            shared,
            manager: "testkit".into(),
            access,
            kubeconfig: launch.dir.join("kubeconfig"),
        })
    }

    /// The path of this user's kubeconfig. Its one context, cluster and user are all called `test`.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The server's URL, its authority and this user's token, for a test that writes its
    /// own kubeconfig.
    pub fn access(&self) -> &Access {
        &self.access
    }

    /// The same cluster, with writes made under another field manager.
    pub fn as_manager(&self, manager: &str) -> Self {
        Self {
            manager: manager.to_owned(),
            ..self.clone()
        }
    }

    /// The same cluster, as the user whom this token stands for.
    pub fn with_token(&self, token: &str) -> Self {
        let access = Access {
            token: token.to_owned(),
            ..self.access.clone()
        };
        Self {
            kubeconfig: scratch_file("kubeconfig", &access.kubeconfig("test")),
            access,
            ..self.clone()
        }
    }

    /// Runs kubectl. Assert on the result: a failure alone does not panic.
    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> Output {
        run(self.command("kubectl").args(args))
    }

    /// Runs helm. Assert on the result: a failure alone does not panic.
    #[track_caller]
    pub fn helm(&self, args: &[&str]) -> Output {
        run(self.command("helm").args(args))
    }

    /// Runs a command in a pod's first container. `pod` may also be `deployment/NAME`.
    #[track_caller]
    pub fn exec(&self, namespace: &str, pod: &str, command: &[&str]) -> Output {
        run(self
            .command("kubectl")
            .args(["exec", "-n", namespace, pod, "--"])
            .args(command))
    }

    /// A command for one of the pinned [`tool`]s that knows this cluster, and nothing of
    /// the user's settings.
    pub fn command(&self, name: &str) -> Command {
        let mut command = Command::new(tool(name));
        command
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", self.shared.dir.join("home"));
        command.env("KUBECONFIG", &self.kubeconfig);
        command
    }
}
