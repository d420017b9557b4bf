//! A Job that is part of no project: it is made, waited for and deleted by one command.

use std::{sync::Arc, time::Duration};

use lodestate_model::{
    Key, Target,
    json::{items, text},
    names,
};
use serde_json::{Value, json};

use super::{jobs, progress::Progress, wait::until_live_is_ready};
use crate::{
    error::{Error, Result},
    kube::{Cluster, Deletion, Resource, Selection, Write, fields::MANAGER},
    targets::Targets,
};

const LOOK_EVERY: Duration = Duration::from_millis(200);
/// If the command is killed, the finished Job stays so long for its log.
const LIFETIME_SECONDS: u64 = 600;

pub(crate) struct Errand<'a> {
    targets: &'a Targets,
    target: &'a Target,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) key: Key,
    job: Value,
}

impl<'a> Errand<'a> {
    /// Creates a Job with this `spec` for `owner`, and names it after that and its `purpose`. If
    /// it `is_a_run` of that CronJob, it stays as those do.
    pub(crate) async fn start(
        (targets, target): (&'a Targets, &'a Target),
        (owner, is_a_run): (&Value, bool),
        purpose: &str,
        mut spec: Value,
    ) -> Result<Self> {
        let cluster = targets.clusters.get(target)?;
        let metadata = &owner["metadata"];
        let name = format!(
            "{}-{purpose}-{:05x}",
            text(&metadata["name"]),
            fastrand::u32(..1 << 20)
        );
        let key = resource().key(
            &target.id,
            text(&metadata["namespace"]),
            &names::shorten(&name, names::LABEL_LIMIT),
        );
        if !is_a_run && spec["ttlSecondsAfterFinished"].is_null() {
            spec["ttlSecondsAfterFinished"] = LIFETIME_SECONDS.into();
        }
        let reference = json!({
            "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": metadata["name"], "uid": metadata["uid"],
            "controller": is_a_run,
        });
        // With no label of its own, it would get its pods'.
        let metadata = json!({
            "name": key.name, "namespace": key.namespace, "labels": {"lodestate.dev/command": purpose},
            "ownerReferences": [reference],
        });
        let body =
            json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec});
        let job = cluster
            .api
            .apply(&resource(), &key, body, MANAGER, Write::Unfenced)
            .await;
        let job = job.map_err(|error| Error::from(error).about(format!("cannot create {key}")))?;
        Ok(Self {
            targets,
            target,
            cluster,
            key,
            job,
        })
    }

    /// Waits until it has succeeded. Its pod must start by the deadline of `progress`, and then has
    /// as long as the Job gives it.
    pub(crate) async fn finish(&self, progress: &Progress) -> Result<()> {
        let mut finished = Box::pin(self.finished(progress));
        let starting = async {
            tokio::select! {
                ended = &mut finished => ended.map(|()| true),
                started = self.until_pod(has_started) => started.map(|_| false),
            }
        };
        match progress.within_deadline(starting).await? {
            true => Ok(()),
            false => finished.await,
        }
    }

    /// Ends when it does, or fails with the reason why its pod does not start.
    pub(crate) async fn finished(&self, progress: &Progress) -> Result<()> {
        until_live_is_ready(self.targets, self.target, &self.job, progress).await
    }

    /// Its pod, once `pick` picks that.
    pub(crate) async fn until_pod(&self, pick: impl Fn(&Value) -> bool) -> Result<Value> {
        let selection = Selection {
            labels: format!("job-name={}", self.key.name),
            ..Selection::within(&self.key.namespace)
        };
        loop {
            let pods = self
                .cluster
                .api
                .list(&Resource::builtin("v1", "Pod"), &selection)
                .await?;
            if let Some(pod) = pods.into_iter().find(&pick) {
                return Ok(pod);
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// Its pod, which it is known to have had.
    pub(crate) async fn pod(&self) -> Result<Value> {
        let pod = tokio::time::timeout(LOOK_EVERY * 50, self.until_pod(|_| true)).await;
        pod.map_err(|_| Error::new(format!("the pod of {} is gone", self.key)))?
    }

    /// Whether its pod has an init container of this name that has succeeded.
    pub(crate) async fn has_passed(&self, container: &str) -> bool {
        let pod = self.pod().await.unwrap_or_default();
        let mut statuses = items(&pod["status"]["initContainerStatuses"]).iter();
        statuses.any(|it| it["name"] == container && it["state"]["terminated"]["exitCode"] == 0)
    }

    /// What a `container` of its pod has printed, unmasked.
    pub(crate) async fn log(&self, container: &str) -> Result<String> {
        let pod = self.pod().await?;
        let path = Resource::builtin("v1", "Pod").path(&Key::of("", &pod));
        let log = self
            .cluster
            .api
            .fetch(&format!("{path}/log?container={container}"), "*/*")
            .await;
        let log = log.map_err(|error| {
            Error::from(error).about(format!("cannot read the log of {}", self.key))
        })?;
        Ok(String::from_utf8_lossy(&log).into_owned())
    }

    /// Ends it as a failure, which stays on record.
    pub(crate) async fn fail(&self, cause: Error) -> Error {
        jobs::stop(self.targets, self.target, &self.key, cause).await
    }

    /// Deletes it, and stops its pod if that runs.
    pub(crate) async fn delete(&self) -> Result<()> {
        let deleted = self
            .cluster
            .api
            .delete(&resource(), &self.key, Deletion::of(&self.job).unfenced())
            .await;
        deleted
            .map(drop)
            .map_err(|error| Error::from(error).about(format!("cannot delete {}", self.key)))
    }
}

fn resource() -> Resource {
    Resource::builtin("batch/v1", "Job")
}

fn has_started(pod: &Value) -> bool {
    let lists = ["initContainerStatuses", "containerStatuses"].map(|it| items(&pod["status"][it]));
    lists
        .into_iter()
        .flatten()
        .any(|it| it["state"]["waiting"].is_null())
}
