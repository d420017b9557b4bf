//! The logs of an instance's pods, through restarts and rollouts.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::{AsyncBufReadExt, stream::BoxStream};
use indexmap::IndexSet;
use jiff::Timestamp;
use lodestate_model::json::text;
use serde::Serialize;
use serde_json::Value;
use tokio::{sync::mpsc, task::JoinSet};

use super::{
    applied::{AppliedProject, NO_NODE},
    masking::Watcher,
    streams,
    workload::{Workload, container_statuses},
};
use crate::{
    code::Code,
    error::{Error, Result},
    kinds,
    reporter::Reporter,
};

const RECONNECT: Duration = Duration::from_secs(1);

/// Which logs are wanted.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LogOptions {
    /// Go on for ever, into new pods and restarted containers.
    pub follow: bool,
    /// Read each container's run before its last restart.
    pub previous: bool,
    /// Only containers of this name.
    pub container: Option<String>,
    /// Only this many of the lines that each container has printed so far.
    pub tail: Option<u32>,
    /// Only lines that are younger than this.
    pub since: Option<Duration>,
}

/// One line that a container printed.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LogLine {
    /// The instance, as it was asked for.
    pub instance: String,
    /// The pod.
    pub pod: String,
    /// The container.
    pub container: String,
    /// What tells this container from the others; none while it is the only one.
    pub prefix: Option<String>,
    /// When it was printed.
    pub time: Option<Timestamp>,
    /// The line without its end, masked.
    pub text: String,
}

/// The logs of the pods of some instances and of their children. With none, those of all.
pub(crate) async fn stream(
    applied: &AppliedProject,
    instances: &[String],
    options: LogOptions,
) -> Result<BoxStream<'static, Result<LogLine>>> {
    let inventory = &applied.state.inventory;
    let has_pods = inventory
        .entries
        .iter()
        .filter(|(id, it)| kinds::of(&id.key).pod_template.is_some() && it.kept.is_none());
    let all = IndexSet::<_>::from_iter(has_pods.flat_map(|(_, it)| it.instances.first()));
    let mut workloads: Vec<Followed> = Vec::new();
    for instance in instances
        .iter()
        .chain(all.into_iter().filter(|_| instances.is_empty()))
    {
        let watcher = Watcher::new(applied, instance);
        for workload in Workload::of_instance(applied, instance).await? {
            if workloads.iter().all(|it| it.workload.key != workload.key) {
                workloads.push(Followed {
                    instance: instance.clone(),
                    watcher: watcher.clone(),
                    workload: Arc::new(workload),
                });
            }
        }
    }
    if workloads.is_empty() {
        return Err(Error::of(
            Code::NotFound,
            "the project has no workload in state, and so no pods",
        ));
    }
    let logs = Logs {
        reporter: applied.reporter.clone(),
        workloads,
        is_of_several: instances.len() != 1,
        options,
    };
    logs.check(instances, applied.has_nodes())?;
    // Nothing is printed if the very first lines cannot be masked.
    if let Some((followed, pod)) = logs.pods().into_iter().next() {
        followed
            .watcher
            .mask(&followed.workload.cluster, pod)
            .await?;
    }
    Ok(streams::produce(|lines| async move {
        if logs.options.follow && !logs.options.previous {
            return logs.follow(lines).await;
        }
        for source in logs.sources() {
            source.send(false, &lines).await;
        }
    }))
}

type Lines = mpsc::Sender<Result<LogLine>>;

struct Logs {
    reporter: Reporter,
    workloads: Vec<Followed>,
    is_of_several: bool,
    options: LogOptions,
}

/// A workload, and the instance that it was asked for by.
struct Followed {
    instance: String,
    watcher: Arc<Watcher>,
    workload: Arc<Workload>,
}

impl Logs {
    fn pods(&self) -> Vec<(&Followed, Arc<Value>)> {
        self.workloads
            .iter()
            .flat_map(|it| it.workload.pods().into_iter().map(move |pod| (it, pod)))
            .collect()
    }

    /// Says why there is nothing to read, if that is so.
    fn check(&self, instances: &[String], has_nodes: bool) -> Result<()> {
        let (subject, status) = match instances {
            [only] => (format!("`{only}`"), format!("lodestate status {only}")),
            [] => ("the project".to_owned(), "lodestate status".to_owned()),
            _ => (
                format!("`{}`", instances.join("` or `")),
                "lodestate status".to_owned(),
            ),
        };
        let pods = self.pods();
        let specs = pods
            .iter()
            .flat_map(|(_, pod)| kinds::pods::containers(&pod["spec"]));
        let names: IndexSet<_> = specs.map(|container| text(&container["name"])).collect();
        if let Some(wanted) = self
            .options
            .container
            .as_deref()
            .filter(|it| !pods.is_empty() && !names.contains(it))
        {
            let names = Vec::from_iter(names).join(", ");
            return Err(Error::of(
                Code::NotFound,
                format!("{subject} has no container `{wanted}`; it has {names}"),
            ));
        }
        if !self.sources().is_empty() {
            return Ok(());
        }
        let problem = match pods.first() {
            _ if !has_nodes => return Err(Error::of(Code::NotFound, NO_NODE)),
            None => format!("{subject} has no pods"),
            Some(_) if self.options.previous => {
                format!("no container of {subject} has been restarted")
            }
            Some((Followed { workload, .. }, pod)) => {
                format!(
                    "no container of {subject} has started ({})",
                    workload.describe(pod).state
                )
            }
        };
        if !self.options.follow || self.options.previous {
            return Err(Error::of(
                Code::NotFound,
                format!("{problem}; see `{status}`"),
            ));
        }
        self.reporter.notice(format!("{problem}; waiting"));
        Ok(())
    }

    /// The runs of containers that have a log now.
    fn sources(&self) -> Vec<Source> {
        let pods = self.pods();
        let mut sources = Vec::new();
        for (followed, pod) in &pods {
            let wanted = |status: &&Value| {
                self.options
                    .container
                    .as_ref()
                    .is_none_or(|name| status["name"] == *name)
            };
            let statuses: Vec<_> = container_statuses(pod).filter(wanted).collect();
            for status in &statuses {
                let id = if self.options.previous {
                    &status["lastState"]["terminated"]
                } else {
                    status
                };
                let Some(id) = id["containerID"].as_str() else {
                    continue;
                };
                let name = text(&pod["metadata"]["name"]);
                let container = text(&status["name"]);
                let prefix = match (pods.len(), statuses.len()) {
                    (1, 1) if !self.is_of_several => None,
                    (_, 1) => Some(name.to_owned()),
                    _ => Some(format!("{name}/{container}")),
                };
                let container = container.to_owned();
                sources.push(Source {
                    watcher: followed.watcher.clone(),
                    pod: pod.clone(),
                    workload: followed.workload.clone(),
                    id: id.to_owned(),
                    options: self.options.clone(),
                    last: LogLine {
                        instance: followed.instance.clone(),
                        pod: name.to_owned(),
                        container,
                        prefix,
                        time: None,
                        text: String::new(),
                    },
                });
            }
        }
        sources
    }

    async fn follow(mut self, lines: Lines) {
        let mut seen = HashSet::new();
        let mut readers = JoinSet::new();
        let mut views: Vec<_> = self
            .workloads
            .iter()
            .map(|it| it.workload.feed.view.clone())
            .collect();
        loop {
            views.iter_mut().for_each(|view| view.mark_unchanged());
            for source in self
                .sources()
                .into_iter()
                .filter(|source| seen.insert(source.id.clone()))
            {
                let lines = lines.clone();
                readers.spawn(async move { source.send(true, &lines).await });
            }
            // What starts from now on is new, and is shown from its first line.
            (self.options.tail, self.options.since) = (None, None);
            while readers.try_join_next().is_some() {}
            streams::any_change(&mut views).await;
        }
    }
}

/// One run of one container.
struct Source {
    watcher: Arc<Watcher>,
    pod: Arc<Value>,
    workload: Arc<Workload>,
    id: String,
    options: LogOptions,
    /// Whose lines they are, and the time of the last one that was sent.
    last: LogLine,
}

impl Source {
    async fn send(mut self, follow: bool, lines: &Lines) {
        let mut reported = false;
        loop {
            let result = self.read(follow, lines).await;
            if let Err(error) = &result
                && error.code() == Code::CannotMask
            {
                let _ = lines.send(Err(error.clone())).await;
                return;
            }
            if follow {
                // The pod's status lags behind the end of its log.
                tokio::time::sleep(RECONNECT).await;
            }
            let status = self.status();
            if let Err(error) = &result
                && (!follow || status.is_some())
                && !std::mem::replace(&mut reported, true)
            {
                let error = error
                    .clone()
                    .about(format!("cannot read the log of {}", self.last.pod));
                let _ = lines.send(Err(error)).await;
            }
            if !follow || status.is_none_or(|status| status["state"]["running"].is_null()) {
                return;
            }
        }
    }

    /// The container's status, while this is its current run.
    fn status(&self) -> Option<Value> {
        let view = self.workload.feed.view.borrow();
        let pod = view
            .objects
            .get(&(self.workload.key.namespace.clone(), self.last.pod.clone()))?;
        container_statuses(pod)
            .find(|status| status["containerID"] == self.id)
            .cloned()
    }

    async fn read(&mut self, follow: bool, lines: &Lines) -> Result<()> {
        let mut mask = self
            .watcher
            .mask(&self.workload.cluster, self.pod.clone())
            .await?;
        let resumed = self.last.time;
        let params = kube::api::LogParams {
            container: Some(self.last.container.clone()),
            follow,
            previous: self.options.previous,
            timestamps: true,
            since_time: resumed,
            since_seconds: self
                .options
                .since
                .filter(|_| resumed.is_none())
                .map(|it| it.as_secs().max(1).cast_signed()),
            tail_lines: self
                .options
                .tail
                .filter(|_| resumed.is_none())
                .map(i64::from),
            ..Default::default()
        };
        let pods = kube::core::Request::new(format!(
            "/api/v1/namespaces/{}/pods",
            self.workload.key.namespace
        ));
        let request = pods.logs(&self.last.pod, &params).map_err(Error::new)?;
        let client = self.workload.cluster.api.streams();
        let mut body = Box::pin(
            client
                .request_stream(request)
                .await
                .map_err(streams::refusal)?,
        );
        let mut bytes = Vec::new();
        while body
            .read_until(b'\n', &mut bytes)
            .await
            .map_err(Error::new)?
            > 0
        {
            let line = String::from_utf8_lossy(&bytes);
            let stamped = line
                .split_once(' ')
                .and_then(|(time, rest)| Some((time.parse().ok()?, rest)));
            let (time, words) = stamped.map_or((None, &*line), |(time, rest)| (Some(time), rest));
            // The server resumes at a whole second, and so repeats lines.
            if resumed.is_none() || time > resumed {
                self.last.time = self.last.time.max(time);
                let text = mask.text(words.trim_end_matches(['\n', '\r'])).await?;
                let _ = lines
                    .send(Ok(LogLine {
                        time,
                        text,
                        ..self.last.clone()
                    }))
                    .await;
            }
            bytes.clear();
        }
        Ok(())
    }
}
