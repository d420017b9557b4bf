//! Lodestate's visual designer: a server on loopback, and the web app that it serves.
//!
//! The project's files are the only truth. The page asks for edits, the server makes them
//! in the text, and whatever is then on disk is loaded and sent back.
//!
//! This crate is a part of `lodestate` and not a stable API: only what that crate exports
//! keeps working.
// The compiler follows a plan down to the HTTP client to see that it is `Send`.
#![recursion_limit = "256"]

mod error;
mod live;
mod numbers;
mod project;
mod run;
mod server;
#[cfg(test)]
mod typescript;

use std::{net::Ipv4Addr, path::PathBuf, sync::Arc, time::Duration};

use lodestate_engine::Options;
use lodestate_model::{Registry, project::LoadOptions};
use tokio::{net::TcpListener, sync::watch};

pub use self::error::Error;
use self::{error::Result, project::Workspace, run::Runner, server::Guard};

/// How long the shells of open terminals get to end with the designer.
const HANG_UP: Duration = Duration::from_secs(5);

/// The project to design, and how to deploy it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Settings {
    /// The absolute path of the project's main file.
    pub file: PathBuf,
    /// The components that it may use.
    pub registry: Arc<Registry>,
    /// Its environment and vars.
    pub load: LoadOptions,
    /// The options of every plan and apply. Secrets are masked whatever these say.
    pub engine: Options,
}

impl Settings {
    /// Settings with default options.
    pub fn new(file: PathBuf, registry: Arc<Registry>) -> Self {
        Self {
            file,
            registry,
            load: LoadOptions::default(),
            engine: Options::default(),
        }
    }
}

/// A designer that has its port and is about to serve.
pub struct Designer {
    listener: TcpListener,
    guard: Guard,
    settings: Settings,
}

/// What every request can reach.
struct Shared {
    workspace: Workspace,
    runner: Runner,
    health: watch::Sender<live::Report>,
    /// Each open terminal listens to this until it has ended its shell.
    is_closing: watch::Sender<bool>,
}

impl Designer {
    /// Listens on a loopback port; 0 picks a free one. Fails if this build has no web app.
    pub async fn bind(mut settings: Settings, port: u16) -> Result<Self> {
        server::require_app()?;
        settings.engine.show_secrets = false;
        settings.engine.is_at_terminal = false;
        settings.engine.hints = Some(run::permits::word);
        let refused = |error| {
            Error::new(format!(
                "cannot listen on port {port}: {error}; choose another with --port"
            ))
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .await
            .map_err(refused)?;
        let guard = Guard::new(listener.local_addr().map_err(refused)?.port())?;
        Ok(Self {
            listener,
            guard,
            settings,
        })
    }

    /// The address to open. It holds this run's token, and so grants all that the user may do.
    pub fn url(&self) -> String {
        self.guard.url()
    }

    /// Serves until `stop` resolves, and then until a run that is under way has stopped cleanly.
    pub async fn serve(self, stop: impl Future<Output = ()>) -> Result<()> {
        let shared = Arc::new(Shared {
            workspace: Workspace::open(self.settings),
            runner: Runner::default(),
            health: watch::Sender::default(),
            is_closing: watch::Sender::default(),
        });
        let server = axum::serve(self.listener, server::router(shared.clone(), self.guard));
        let result = tokio::select! {
            result = server.into_future() => result.map_err(|error| Error::new(format!("the server failed: {error}"))),
            () = shared.workspace.follow() => Ok(()),
            () = live::follow(&shared) => Ok(()),
            () = stop => Ok(()),
        };
        shared.runner.stop();
        shared.is_closing.send_replace(true);
        shared.runner.until_idle().await;
        let _ = tokio::time::timeout(HANG_UP, shared.is_closing.closed()).await;
        result
    }
}
