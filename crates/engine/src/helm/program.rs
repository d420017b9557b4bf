//! Running `helm`.

use lodestate_download::Progress;
use tokio::{
    process::Command,
    sync::{OnceCell, SemaphorePermit},
};

use crate::{
    error::{Error, Result},
    process::{self, Tool},
};

/// The `helm` of a run.
#[derive(Default)]
pub(super) struct Program {
    tool: Tool,
    cluster_flag: OnceCell<Result<Option<&'static str>>>,
}

/// A [`Program`], and whom to tell if it has to be downloaded.
pub(super) struct Helm<'a> {
    program: &'a Program,
    progress: Progress,
}

impl<'a> Helm<'a> {
    pub(super) fn new(program: &'a Program, progress: Progress) -> Self {
        Self { program, progress }
    }

    /// Waits for a turn. Hold it while preparing a command too: that takes files and sockets.
    pub(super) async fn turn(&self) -> Result<SemaphorePermit<'a>> {
        self.program.tool.turn().await
    }

    /// A command that has the user's repositories and credentials, but none of their
    /// cluster settings.
    pub(super) async fn command(&self) -> Result<Command> {
        let find = lodestate_download::helm(&self.progress);
        let mut command = Command::new(self.program.tool.path(find).await?);
        for (name, _) in std::env::vars_os() {
            if name
                .to_str()
                .is_some_and(|name| name.starts_with("HELM_KUBE") || name == "HELM_DEBUG")
            {
                command.env_remove(name);
            }
        }
        Ok(command)
    }

    /// Helm 3 asks the cluster for its capabilities only under a flag that Helm 4 refuses.
    pub(super) async fn cluster_flag(&self) -> Result<Option<&'static str>> {
        let ask = || async {
            let version = run(self.command().await?.args(["version", "--short"]), "").await?;
            match version
                .strip_prefix("v3.")
                .and_then(|rest| rest.split('.').next()?.parse::<u32>().ok())
            {
                Some(..13) => Err(Error::new(format!(
                    "helm {} cannot render with `lookup`: upgrade it to 3.13 or later, or take it off PATH",
                    version.trim()
                ))),
                minor => Ok(minor.map(|_| "--validate")),
            }
        };
        self.program.cluster_flag.get_or_init(ask).await.clone()
    }
}

/// Runs a command with `input` on its standard input. Gives its output, or fails with its
/// complaint.
pub(super) async fn run(command: &mut Command, input: &str) -> Result<String> {
    let output = process::run("helm", command, input.as_bytes()).await?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    match complaint(&String::from_utf8_lossy(&output.stderr)) {
        complaint if complaint.is_empty() => {
            Err(Error::new(format!("helm ended with {}", output.status)))
        }
        complaint => Err(Error::new(complaint)),
    }
}

/// Helm's error, without the warnings before it and the advice on Helm's flags after it.
fn complaint(stderr: &str) -> String {
    let start = stderr
        .match_indices("Error: ")
        .find(|(at, _)| *at == 0 || stderr[..*at].ends_with('\n'));
    let error = start.map_or(stderr, |(at, word)| &stderr[at + word.len()..]);
    error
        .replace("Use --debug flag to render out invalid YAML", "")
        .trim()
        .to_owned()
}
