//! Commands inside an instance's pods.

use std::sync::Arc;

use futures::future::BoxFuture;
use kube::api::{AttachParams, TerminalSize};
use lodestate_model::{
    SecretText,
    json::{items, text},
};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};

use super::{
    applied::{AppliedProject, NO_NODE},
    backups::is_for_backups,
    masking::{PodMask, Watcher},
    report::Pod,
    streams,
    workload::Workload,
};
use crate::{
    code::Code,
    error::{Error, Result},
    kinds::{self, ReadyBy},
    ssh::Shell,
};

const FALLBACK_SHELL: &str = "sh";
const BUFFER: usize = 64 << 10;

/// What can be entered under an instance's name.
pub enum ExecTarget {
    /// A cluster, by its kubeconfig. Keep that private.
    Cluster(SecretText),
    /// A server.
    Server(Shell),
    /// Running pods, at least one. Of each workload, those that are ready come first.
    Pods(Vec<PodHandle>),
}

/// A running pod that commands can be run in.
pub struct PodHandle {
    /// The pod.
    pub pod: Pod,
    pub(super) manifest: Arc<Value>,
    workload: Arc<Workload>,
    watcher: Arc<Watcher>,
}

/// What to run in a pod.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ExecOptions {
    /// The container; none for the pod's default one.
    pub container: Option<String>,
    /// The program and its arguments; none for the workload's shell, or `sh` if it lacks that.
    pub command: Vec<String>,
    /// Whether it gets a terminal, on which stderr is part of stdout.
    pub tty: bool,
}

/// A command that runs in a pod. What it prints is not masked.
#[non_exhaustive]
pub struct Exec {
    /// Its input. Shut this down to end the input.
    pub stdin: Box<dyn AsyncWrite + Send + Unpin>,
    /// Its output. The command stalls unless this and `stderr` are read.
    pub stdout: Box<dyn AsyncRead + Send + Unpin>,
    /// Its errors.
    pub stderr: Box<dyn AsyncRead + Send + Unpin>,
    /// Tells its terminal of a new size, in columns and rows.
    pub resize: Box<dyn FnMut(u16, u16) + Send>,
    /// Its exit code. Dropping this closes the connection.
    pub exit: BoxFuture<'static, Result<i32>>,
}

/// The running pods of an instance and of its children. There is at least one.
pub(crate) async fn running_pods(
    applied: &AppliedProject,
    instance: &str,
) -> Result<Vec<PodHandle>> {
    let mut handles = Vec::new();
    let watcher = Watcher::new(applied, instance);
    for workload in Workload::of_instance(applied, instance)
        .await?
        .into_iter()
        .map(Arc::new)
    {
        let own = workload.pods().into_iter().filter(|it| !is_for_backups(it));
        let mut pods = Vec::from_iter(own.map(|it| PodHandle::new(&workload, it, &watcher)));
        pods.retain(|it| !it.pod.containers.is_empty() && it.pod.state != "Terminating");
        pods.sort_by_key(|it| !it.pod.ready);
        handles.extend(pods);
    }
    if !handles.is_empty() {
        return Ok(handles);
    }
    let [mut servers, _] = applied.instances.neighbours(instance);
    servers.retain(|it| keeps_pods(applied, it));
    let message = match servers.is_empty() || keeps_pods(applied, instance) {
        true => format!("`{instance}` has no running pod; see `lodestate status {instance}`"),
        false => format!(
            "`{instance}` has no running pod of its own; it uses `{}`",
            servers.join("` and `")
        ),
    };
    Err(Error::of(
        Code::NotFound,
        if applied.has_nodes() {
            &message
        } else {
            NO_NODE
        },
    ))
}

/// Whether it has a workload that keeps pods running.
fn keeps_pods(applied: &AppliedProject, instance: &str) -> bool {
    let mut entries = applied.state.inventory.entries.iter();
    entries.any(|(id, it)| {
        kinds::of(&id.key).ready_by == ReadyBy::Rollout
            && it.instances.iter().any(|it| it == instance)
    })
}

impl PodHandle {
    pub(crate) fn new(
        workload: &Arc<Workload>,
        manifest: Arc<Value>,
        watcher: &Arc<Watcher>,
    ) -> Self {
        Self {
            pod: workload.describe(&manifest),
            manifest,
            workload: workload.clone(),
            watcher: watcher.clone(),
        }
    }

    /// The client for streams to the pods of its namespace.
    pub(crate) fn streams(&self) -> kube::Api<k8s_openapi::api::core::v1::Pod> {
        kube::Api::namespaced(self.workload.cluster.api.streams(), &self.pod.namespace)
    }

    /// The mask for what commands print in the pod. Fails if it would let secrets through.
    pub async fn mask(&self) -> Result<PodMask> {
        let mask = self
            .watcher
            .mask(&self.workload.cluster, self.manifest.clone());
        mask.await.map(PodMask::interactive)
    }

    /// Starts a command in the pod.
    pub async fn exec(&self, options: ExecOptions) -> Result<Exec> {
        let container = self.container(options.container.as_deref())?;
        let command = if options.command.is_empty() {
            vec![self.shell(container).await]
        } else {
            options.command
        };
        self.start(command, attached(container, options.tty)).await
    }

    /// Starts the workload's shell on a terminal. A shell outlives its connection, so with it
    /// comes what hangs it up. That does nothing in an image without `sh`.
    pub async fn terminal(&self, container: Option<&str>) -> Result<(Exec, BoxFuture<'_, ()>)> {
        let container = self.container(container)?;
        let shell = self.shell(container).await;
        let sh = |script: &str, argument: &str| {
            Vec::from([FALLBACK_SHELL, "-c", script, argument].map(str::to_owned))
        };
        let launch = sh(r#"echo $$; exec "$0""#, &shell);
        let mut exec = self.start(launch, attached(container, true)).await?;
        let (mut output, mut line) = (BufReader::new(exec.stdout), String::new());
        let _ = output.read_line(&mut line).await;
        exec.stdout = Box::new(output);
        let Ok(process_id) = line.trim().parse::<u32>() else {
            let exec = self.start(vec![shell], attached(container, true)).await?;
            return Ok((exec, Box::pin(async {})));
        };
        let kill = sh(r#"kill -HUP "$0""#, &process_id.to_string());
        let hang_up = async move {
            let params = AttachParams::default().container(container);
            if let Ok(killing) = self.start(kill, params).await {
                let _ = killing.exit.await;
            }
        };
        Ok((exec, Box::pin(hang_up)))
    }

    fn container(&self, wanted: Option<&str>) -> Result<&str> {
        let Pod {
            name, containers, ..
        } = &self.pod;
        let mut running = containers.iter().map(String::as_str);
        let found = running.find(|it| wanted.is_none_or(|wanted| wanted == *it));
        found.ok_or_else(|| {
            let wanted = wanted.unwrap_or_default();
            Error::of(
                Code::NotFound,
                format!(
                    "no container `{wanted}` runs in {name}; these do: {}",
                    containers.join(", ")
                ),
            )
        })
    }

    /// Tries the workload's shell with no input, on which any shell ends at once and
    /// without complaint.
    async fn shell(&self, container: &str) -> String {
        if let Some(shell) = self
            .workload
            .shell
            .clone()
            .filter(|shell| shell != FALLBACK_SHELL)
            && let Ok(trial) = self
                .start(
                    vec![shell.clone()],
                    AttachParams::default().container(container),
                )
                .await
            && let Ok(0) = trial.exit.await
        {
            return shell;
        }
        FALLBACK_SHELL.to_owned()
    }

    async fn start(&self, command: Vec<String>, params: AttachParams) -> Result<Exec> {
        let subject = format!("cannot run `{}` in {}", command[0], self.pod.name);
        let params = params
            .max_stdin_buf_size(BUFFER)
            .max_stdout_buf_size(BUFFER)
            .max_stderr_buf_size(BUFFER);
        let mut process = self
            .streams()
            .exec(&self.pod.name, command, &params)
            .await
            .map_err(|error| streams::refusal(error).about(&subject))?;
        let reader = |pipe: Option<_>| -> Box<dyn AsyncRead + Send + Unpin> {
            match pipe {
                Some(pipe) => Box::new(pipe),
                None => Box::new(tokio::io::empty()),
            }
        };
        let mut sizes = process.terminal_size();
        let status = process.take_status();
        Ok(Exec {
            stdin: match process.stdin() {
                Some(pipe) => Box::new(pipe),
                None => Box::new(tokio::io::sink()),
            },
            stdout: reader(process.stdout()),
            stderr: reader(process.stderr()),
            resize: Box::new(move |width, height| {
                // A full queue means that the connection is stuck, and then the size does
                // not matter.
                let _ = sizes
                    .as_mut()
                    .map(|sizes| sizes.try_send(TerminalSize { width, height }));
            }),
            exit: Box::pin(async move {
                let status = futures::future::OptionFuture::from(status).await.flatten();
                drop(process);
                let status = status.ok_or_else(|| {
                    Error::of(
                        Code::ClusterUnavailable,
                        "the connection to the pod ended before the command did",
                    )
                })?;
                exit_code(&serde_json::to_value(status)?).map_err(|error| error.about(subject))
            }),
        })
    }
}

fn attached(container: &str, tty: bool) -> AttachParams {
    let params = AttachParams::default().container(container);
    params.stdin(true).tty(tty).stderr(!tty)
}

fn exit_code(status: &Value) -> Result<i32> {
    let cause = items(&status["details"]["causes"])
        .iter()
        .find(|cause| cause["reason"] == "ExitCode");
    match cause.and_then(|cause| text(&cause["message"]).parse().ok()) {
        Some(code) => Ok(code),
        None if status["status"] == "Success" => Ok(0),
        None => Err(Error::new(text(&status["message"]))),
    }
}
