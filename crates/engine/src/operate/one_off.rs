//! Running a command in a pod of its own, with a workload's image and settings.
//!
//! Whatever a container prints before someone attaches is lost, and its log mixes its two outputs.
//! So the container only *holds* the pod, and the command is run in it as by `terminal`. The holder
//! ends when its input does, so the pod goes even if this program is killed. In an image with no
//! shell the command is the container's own, and its log has to do.

use std::{sync::Arc, time::Duration};

use kube::api::{AttachParams, LogParams};
use lodestate_model::{
    Key,
    backups::LABEL,
    json::{items, remove, text},
    pods,
};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio_util::{compat::FuturesAsyncReadCompatExt, task::AbortOnDropHandle};

use super::context::CommandContext;
use crate::{
    apply::Errand,
    code::Code,
    error::{Error, Result},
    kinds::{self, ReadyBy},
    kube::Updates,
    monitor::{
        exec::{Exec, ExecOptions, PodHandle},
        masking::Watcher,
        streams,
        workload::Workload,
    },
};

/// The kubelet makes `$$` of `$$$$`. If nobody attaches, it gives up after five minutes.
const HOLDER: &str =
    "trap exit TERM; { sleep 300 && kill $$$$; } & read -r _; kill $!; while read -r _; do :; done";
/// Proxies close a connection that carries nothing.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
/// A Job's controller puts these on its template.
const JOB_LABELS: [&str; 4] = [
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-name",
    "controller-uid",
    "job-name",
];

/// What to run in a pod of its own.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct RunOptions {
    /// The name of the workload, if the instance has several.
    pub workload: Option<String>,
    /// The container, the command, and whether it gets a terminal.
    pub exec: ExecOptions,
}

/// Starts the command, hands it to `attend`, and deletes its pod when that is done.
pub(crate) async fn run<T>(
    context: &CommandContext,
    instance: &str,
    options: RunOptions,
    attend: impl AsyncFnOnce(Exec) -> T,
) -> Result<T> {
    let (key, live) = choose(context, instance, options.workload.as_deref()).await?;
    let source = Source {
        context,
        instance,
        key,
        live,
        options: options.exec,
    };
    let holder = ["sh", "-c", HOLDER].map(str::to_owned);
    let mut errand = source.start(&holder, false).await?;
    let mut started = context.interruptible(source.hold(&errand)).await;
    if matches!(started, Ok(None)) {
        errand.delete().await?;
        // The kubelet would expand `$(NAME)` in the user's words.
        let command = Vec::from_iter(
            source
                .options
                .command
                .iter()
                .map(|it| it.replace('$', "$$")),
        );
        errand = source.start(&command, source.options.tty).await?;
        started = context
            .interruptible(source.attach(&errand))
            .await
            .map(Some);
    }
    let ended = match started {
        Ok(Some(exec)) => Ok(attend(exec).await),
        Ok(None) => Err(Error::new("its pod did not start")),
        Err(error) => Err(error),
    };
    if let Err(error) = errand.delete().await {
        context.applied.reporter.notice(error.to_string());
    }
    ended
}

async fn choose(
    context: &CommandContext,
    instance: &str,
    name: Option<&str>,
) -> Result<(Key, Value)> {
    let has_pods = |key: &Key| kinds::of(key).pod_template.is_some() && key.kind != "Pod";
    let mut found = context.applied.live_objects(instance, has_pods).await?;
    found.retain(|(.., live)| live["metadata"]["labels"][LABEL].is_null());
    let names = Vec::from_iter(found.iter().map(|(_, key, _)| key.name.as_str())).join(", ");
    let keeps_running = |key: &Key| kinds::of(key).ready_by == ReadyBy::Rollout;
    match name {
        Some(name) => found.retain(|(_, key, _)| key.name == name),
        None if found.iter().any(|(_, key, _)| keeps_running(key)) => {
            found.retain(|(_, key, _)| keeps_running(key))
        }
        None => {}
    }
    match found.pop() {
        Some((_, key, live)) if found.is_empty() => {
            context.applied.require_nodes().map(|()| (key, live))
        }
        _ if names.is_empty() => Err(Error::of(
            Code::NotFound,
            format!("`{instance}` has no workload in state: apply it first"),
        )),
        _ => Err(Error::of(
            Code::Usage,
            format!("choose one of the workloads of `{instance}` with --workload: {names}"),
        )),
    }
}

/// The workload that the pod is made from.
struct Source<'a> {
    context: &'a CommandContext,
    instance: &'a str,
    key: Key,
    live: Value,
    options: ExecOptions,
}

impl<'a> Source<'a> {
    async fn start(&self, command: &[String], tty: bool) -> Result<Errand<'a>> {
        let template = pods::template(&self.live).unwrap_or(&Value::Null);
        let template = pods::one_off(template, self.options.container.as_deref(), command);
        let mut template = template.map_err(|error| Error::of(Code::NotFound, error))?;
        remove(&mut template, "/metadata/labels", &JOB_LABELS);
        let container = &mut template["spec"]["containers"][0];
        for (field, value) in [("stdin", true), ("stdinOnce", true), ("tty", tty)] {
            container[field] = value.into();
        }
        self.add_volumes(&mut template["spec"]).await?;
        let spec = json!({"backoffLimit": 0, "ttlSecondsAfterFinished": 30, "template": template});
        self.context
            .start(&self.key, (&self.live, false), "run", spec)
            .await
    }

    /// Gives the pod the claims of a running one, and that one's node, to which they are attached.
    async fn add_volumes(&self, pod: &mut Value) -> Result<()> {
        if kinds::pods::pvcs(&self.key, &self.live).is_empty() {
            return Ok(());
        }
        let first = self.live["spec"]["ordinals"]["start"].as_u64().unwrap_or(0);
        let own = items(&self.live["spec"]["volumeClaimTemplates"]).iter().map(|template| {
            let name = text(&template["metadata"]["name"]);
            json!({"name": name, "persistentVolumeClaim": {"claimName": format!("{name}-{}-{first}", self.key.name)}})
        });
        pod["volumes"] = items(&pod["volumes"]).iter().cloned().chain(own).collect();
        let workload = Workload::follow(
            &self.context.applied.cluster_of(&self.key)?,
            &self.key,
            Updates::Watched,
        )
        .await;
        let mut others = Vec::from_iter(workload.iter().flat_map(Workload::pods));
        others.retain(|it| it["status"]["phase"] == "Running");
        if let Some(other) = others.iter().min_by_key(|it| text(&it["metadata"]["name"])) {
            pod["nodeName"] = other["spec"]["nodeName"].clone();
        }
        Ok(())
    }

    /// The pod, once its container runs or has ended.
    async fn started(&self, errand: &Errand<'_>) -> Result<(PodHandle, Value)> {
        let has_started = |pod: &Value| state(pod).is_object() && state(pod)["waiting"].is_null();
        let progress = self.context.progress(self.instance);
        let starting = async {
            tokio::select! {
                biased;
                pod = errand.until_pod(has_started) => pod,
                Err(cause) = errand.finished(&progress) => {
                    errand.pod().await.ok().filter(has_started).ok_or(cause)
                }
            }
        };
        let pod = progress.within_deadline(Box::pin(starting)).await?;
        let workload = Workload::follow(&errand.cluster, &errand.key, Updates::Watched).await;
        let workload = Arc::new(workload.ok_or_else(|| Error::new("a Job has no pods"))?);
        let watcher = Watcher::new(&self.context.applied, self.instance);
        Ok((
            PodHandle::new(&workload, Arc::new(pod.clone()), &watcher),
            pod,
        ))
    }

    /// Runs the command beside the holder. None if there is no shell for that.
    async fn hold(&self, errand: &Errand<'_>) -> Result<Option<Exec>> {
        let (handle, pod) = self.started(errand).await?;
        if state(&pod)["running"].is_null() {
            return Ok(None);
        }
        let holder = handle
            .streams()
            .attach(&handle.pod.name, &input_of(&pod))
            .await;
        let mut holder =
            holder.map_err(|error| streams::refusal(error).about("cannot attach to its pod"))?;
        let mut input = holder
            .stdin()
            .ok_or_else(|| Error::new("its pod takes no input"))?;
        let holding = async move {
            let _holder = holder;
            while input.write_all(b"\n").await.is_ok() {
                tokio::time::sleep(KEEP_ALIVE).await;
            }
        };
        let holding = AbortOnDropHandle::new(tokio::spawn(holding));
        let mut exec = handle.exec(self.options.clone()).await?;
        let exit = exec.exit;
        exec.exit = Box::pin(async move {
            let _holding = holding;
            exit.await
        });
        Ok(Some(exec))
    }

    /// Joins the container whose own command it is.
    async fn attach(&self, errand: &Errand<'_>) -> Result<Exec> {
        let (handle, pod) = self.started(errand).await?;
        if state(&pod)["terminated"]["reason"] == "StartError" {
            let cause = text(&state(&pod)["terminated"]["message"]);
            return Err(Error::of(
                Code::NotReady,
                format!("cannot run `{}`: {cause}", self.options.command.join(" ")),
            ));
        }
        let (pods, name) = (handle.streams(), handle.pod.name.clone());
        let input = input_of(&pod).tty(self.options.tty);
        let mut process = match pods.attach(&name, &input).await {
            Ok(process) => Some(process),
            // It has ended already, and wants no input.
            Err(_) if state(&errand.pod().await?)["running"].is_null() => None,
            Err(error) => return Err(streams::refusal(error).about("cannot attach to its pod")),
        };
        let log = LogParams {
            container: input.container.clone(),
            follow: true,
            ..LogParams::default()
        };
        let log = pods
            .log_stream(&name, &log)
            .await
            .map_err(streams::refusal)?;
        let stdin = process.as_mut().and_then(kube::api::AttachedProcess::stdin);
        let exit = async move {
            let _process = process;
            loop {
                let pod = serde_json::to_value(pods.get(&name).await.map_err(streams::refusal)?)?;
                if let Some(code) = state(&pod)["terminated"]["exitCode"].as_i64() {
                    return i32::try_from(code).map_err(Error::new);
                }
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        };
        Ok(Exec {
            stdin: match stdin {
                Some(pipe) => Box::new(pipe),
                None => Box::new(tokio::io::sink()),
            },
            stdout: Box::new(Box::pin(log).compat()),
            stderr: Box::new(tokio::io::empty()),
            resize: Box::new(|_, _| ()),
            exit: Box::pin(exit),
        })
    }
}

/// The state of the one container of `pod` that is no init container.
fn state(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]["state"]
}

fn input_of(pod: &Value) -> AttachParams {
    let container = text(&pod["spec"]["containers"][0]["name"]);
    AttachParams::default()
        .container(container)
        .stdin(true)
        .stdout(false)
        .stderr(false)
}
