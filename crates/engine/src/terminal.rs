//! Commands inside an instance's pods.

use std::sync::Arc;

use futures::future::BoxFuture;
use kube::api::{AttachParams, TerminalSize};
use lodestate_model::{Port, SecretText, later};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::{
    Error, Pod, Result, Session, evaluate,
    kinds::{items, text},
    monitor::{self, workload::Workload},
    run::Run,
    walk::with_dependencies,
};

const CLUSTER: &str = "k8s.cluster.v1";
const FALLBACK_SHELL: &str = "sh";
const BUFFER: usize = 64 << 10;

/// What can be entered under an instance's name.
pub enum Entrance {
    /// A cluster, by its kubeconfig. Keep that private.
    Cluster(SecretText),
    /// Running pods, at least one. Of each workload, those that are ready come first.
    Pods(Vec<Door>),
}

/// A running pod that commands can be run in.
pub struct Door {
    /// The pod.
    pub pod: Pod,
    workload: Arc<Workload>,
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

impl Session {
    /// The cluster that an instance gives, or else its running pods and those of its children.
    pub async fn entrance(&self, instance: &str) -> Result<Entrance> {
        let run = self.observe().await?;
        if let Some(kubeconfig) = self.guarded(kubeconfig_of(&run, instance)).await? {
            return Ok(Entrance::Cluster(kubeconfig));
        }
        let mut doors = Vec::new();
        for workload in Workload::of_instance(&run, instance).await?.into_iter().map(Arc::new) {
            let mut pods: Vec<_> = workload.pods().iter().map(|pod| workload.describe(pod)).collect();
            pods.retain(|pod| !pod.containers.is_empty() && pod.state != "Terminating");
            pods.sort_by_key(|pod| !pod.ready);
            doors.extend(pods.into_iter().map(|pod| Door { pod, workload: workload.clone() }));
        }
        match doors.is_empty() {
            true if run.options.sandbox => Err(Error::new(monitor::NO_NODE)),
            true => {
                Err(Error::new(format!("`{instance}` has no running pod; see `lodestate status {instance}`")))
            }
            false => Ok(Entrance::Pods(doors)),
        }
    }
}

/// Kubeconfigs are never stored, so the instance is evaluated. `None` if it does not output a cluster.
async fn kubeconfig_of(run: &Arc<Run>, name: &str) -> Result<Option<SecretText>> {
    let instances = &run.project.instances;
    let Some(index) = instances.iter().position(|instance| instance.name == name) else { return Ok(None) };
    let is_cluster = |port: &&Port| port.entity.as_ref().is_some_and(|entity| entity.is(CLUSTER));
    let Some(port) = instances[index].component.outputs().iter().find(is_cluster) else { return Ok(None) };
    let pass = evaluate::evaluate_all(run, &with_dependencies(&run.project, |it| it == index)).await?;
    let kubeconfig = pass.result(index).and_then(|result| result.outputs[&port.name]["kubeconfig"].as_str());
    match kubeconfig.filter(|text| !text.contains(later::TEXT)) {
        Some(text) => Ok(Some(SecretText::new(text))),
        None => Err(Error::new(format!("`{name}` has no credentials yet; apply it first"))),
    }
}

impl Door {
    /// Starts a command in the pod.
    pub async fn exec(&self, options: ExecOptions) -> Result<Exec> {
        let Pod { name, containers, .. } = &self.pod;
        let found =
            containers.iter().find(|it| options.container.as_ref().is_none_or(|wanted| wanted == *it));
        let container = found.ok_or_else(|| {
            let wanted = options.container.as_deref().unwrap_or_default();
            Error::new(format!("no container `{wanted}` runs in {name}; these do: {}", containers.join(", ")))
        })?;
        let command =
            if options.command.is_empty() { vec![self.shell(container).await] } else { options.command };
        let params =
            AttachParams::default().container(container).stdin(true).tty(options.tty).stderr(!options.tty);
        self.start(command, params).await
    }

    /// Tries the workload's shell with no input, on which any shell ends at once and without complaint.
    async fn shell(&self, container: &str) -> String {
        if let Some(shell) = self.workload.shell.clone().filter(|shell| shell != FALLBACK_SHELL)
            && let Ok(trial) =
                self.start(vec![shell.clone()], AttachParams::default().container(container)).await
            && let Ok(0) = trial.exit.await
        {
            return shell;
        }
        FALLBACK_SHELL.to_owned()
    }

    async fn start(&self, command: Vec<String>, params: AttachParams) -> Result<Exec> {
        let subject = format!("cannot run `{}` in {}", command[0], self.pod.name);
        let client = self.workload.cluster.api.streams().await?.clone();
        let params =
            params.max_stdin_buf_size(BUFFER).max_stdout_buf_size(BUFFER).max_stderr_buf_size(BUFFER);
        let pods = kube::Api::<k8s_openapi::api::core::v1::Pod>::namespaced(client, &self.pod.namespace);
        let mut process = pods
            .exec(&self.pod.name, command, &params)
            .await
            .map_err(|error| monitor::refusal(error).about(&subject))?;
        let reader = |pipe: Option<_>| -> Box<dyn AsyncRead + Send + Unpin> {
            match pipe {
                Some(pipe) => Box::new(pipe),
                None => Box::new(tokio::io::empty()),
            }
        };
        let (mut sizes, status) = (process.terminal_size(), process.take_status());
        Ok(Exec {
            stdin: match process.stdin() {
                Some(pipe) => Box::new(pipe),
                None => Box::new(tokio::io::sink()),
            },
            stdout: reader(process.stdout()),
            stderr: reader(process.stderr()),
            resize: Box::new(move |width, height| {
                // A full queue means that the connection is stuck, and then the size does not matter.
                let _ = sizes.as_mut().map(|sizes| sizes.try_send(TerminalSize { width, height }));
            }),
            exit: Box::pin(async move {
                let status = futures::future::OptionFuture::from(status).await.flatten();
                drop(process);
                let status = status
                    .ok_or_else(|| Error::new("the connection to the pod ended before the command did"))?;
                exit_code(&serde_json::to_value(status)?).map_err(|error| error.about(subject))
            }),
        })
    }
}

fn exit_code(status: &serde_json::Value) -> Result<i32> {
    let cause = items(&status["details"]["causes"]).iter().find(|cause| cause["reason"] == "ExitCode");
    match cause.and_then(|cause| text(&cause["message"]).parse().ok()) {
        Some(code) => Ok(code),
        None if status["status"] == "Success" => Ok(0),
        None => Err(Error::new(text(&status["message"]))),
    }
}
