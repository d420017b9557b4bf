//! Restoring a snapshot. All of it is first put beside the data, and then takes that one's place.

use std::time::Duration;

use lodestate_model::{
    Key,
    backups::{AFTER_RESTORE, FOLDER, LABEL, RESTIC, STOPPED_FROM, STOPS, UNDONE},
    json::{items, text},
};
use serde_json::{Value, json};

use super::backups::{Backups, Snapshot};
use crate::{
    code::Code,
    error::{Error, Result},
    kinds::{Readiness, assess},
    kube::{Api, Resource, Selection},
    monitor::workload::owns,
};

const MANAGER: &str = "lodestate-restore";
const LOOK_EVERY: Duration = Duration::from_millis(300);

/// It takes the lease.
pub(crate) async fn restore(backups: &Backups<'_>, snapshot: &Snapshot) -> Result<()> {
    backups.until_idle().await?;
    let Key {
        target, namespace, ..
    } = &backups.key;
    let cluster = backups.context.applied.cluster_of(&backups.key)?;
    let annotations = &backups.cron_job["metadata"]["annotations"];
    let Some((kind, name)) = text(&annotations[STOPS]).split_once('/') else {
        return into_database(backups, &cluster.api, snapshot).await;
    };
    let resource = Resource::builtin("apps/v1", kind);
    let volumes = Volumes {
        backups,
        api: &cluster.api,
        workload: resource.key(target, namespace, name),
        resource,
    };
    volumes.restore(snapshot).await
}

/// One pod does it all, so that it comes to an end even if this program is killed.
async fn into_database(backups: &Backups<'_>, api: &Api, snapshot: &Snapshot) -> Result<()> {
    let mut spec = backups.job(&["fetch", &snapshot.id]);
    let pod = &mut spec["template"]["spec"];
    let mut steps = vec![pod["containers"][0].take(), pod["initContainers"][0].take()];
    steps[1]["args"] = json!(["load"]);
    let mut afterwards = Vec::new();
    if let Some(labels) = backups.cron_job["metadata"]["annotations"][AFTER_RESTORE].as_str() {
        let selection = Selection {
            labels: labels.to_owned(),
            ..Selection::within(&backups.key.namespace)
        };
        let jobs = api
            .list(&Resource::builtin("batch/v1", "Job"), &selection)
            .await?;
        for job in jobs.iter().filter(|it| assess(it, it) == Readiness::Ready) {
            let mut container = job["spec"]["template"]["spec"]["containers"][0].clone();
            container["name"] = format!("afterwards-{}", afterwards.len()).into();
            afterwards.push(container);
        }
    }
    if afterwards.is_empty() {
        afterwards.extend(steps.pop());
    }
    pod["containers"] = afterwards.into();
    pod["initContainers"] = steps.into();
    let restored = backups.run("restore", spec).await;
    restored.map(drop).map_err(|error| match error.code() {
        Code::Interrupted => error.add_line("The data is either all as it was, or all restored"),
        _ => error,
    })
}

/// The volumes of a workload, which has to stop while their content is swapped.
struct Volumes<'a> {
    backups: &'a Backups<'a>,
    api: &'a Api,
    resource: Resource,
    workload: Key,
}

impl Volumes<'_> {
    async fn restore(&self, snapshot: &Snapshot) -> Result<()> {
        let Backups {
            context, instance, ..
        } = self.backups;
        let live = self.live().await?;
        if live["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete" {
            let message = format!(
                "{} deletes its claims when it is scaled down, as a restore has to: apply `whenScaled: Retain` first",
                self.workload
            );
            return Err(Error::of(Code::HoldsData, message));
        }
        if let Some(pod) = self
            .users()
            .await?
            .iter()
            .find(|it| !owns(&self.workload, it))
        {
            let message = format!(
                "{} mounts a volume of `{instance}` too, and would have its files swapped while it runs: stop it first",
                Key::of("", pod)
            );
            return Err(Error::of(Code::HoldsData, message));
        }
        let log = self
            .backups
            .run("stage", self.backups.job(&["stage", &snapshot.id]))
            .await?;
        let progress = context.progress(instance);
        log.lines()
            .filter(|it| it.starts_with("The "))
            .for_each(|it| progress.notice(it));

        // From here on it is not interrupted: that would leave the workload stopped.
        let replicas = self.replicas().await?;
        self.scale(0, Some(replicas)).await?;
        let swapped = match progress.within_deadline(self.until_unused()).await {
            Ok(()) => self.swap().await?,
            unstopped => unstopped,
        };
        let live = self.scale(replicas, None).await?;
        swapped?;
        let ready = context.until_ready(instance, &self.workload, &live).await;
        ready.map_err(|error| error.about("the snapshot is restored, but the pods are not ready"))
    }

    async fn live(&self) -> Result<Value> {
        let live = self.api.get(&self.resource, &self.workload).await?;
        live.ok_or_else(|| {
            Error::of(
                Code::NotFound,
                format!("{} does not exist: apply first", self.workload),
            )
        })
    }

    /// How many it is meant to have, also after a restore that was killed.
    async fn replicas(&self) -> Result<u64> {
        let live = self.live().await?;
        let before = text(&live["metadata"]["annotations"][STOPPED_FROM])
            .parse()
            .ok();
        Ok(live["spec"]["replicas"]
            .as_u64()
            .filter(|it| *it > 0)
            .or(before)
            .unwrap_or(0))
    }

    async fn scale(&self, replicas: u64, stopped_from: Option<u64>) -> Result<Value> {
        let annotations = json!({STOPPED_FROM: stopped_from.map(|it| it.to_string())});
        let patch =
            json!({"metadata": {"annotations": annotations}, "spec": {"replicas": replicas}});
        let scaled = self
            .api
            .merge(&self.resource, &self.workload, &patch, MANAGER)
            .await;
        scaled.map_err(|error| {
            Error::from(error).about(format!("cannot scale {} to {replicas}", self.workload))
        })
    }

    /// The outer error is for when it is not known whether the files are all old or all new.
    async fn swap(&self) -> Result<Result<()>> {
        let Backups {
            context,
            instance,
            key,
            cron_job,
        } = self.backups;
        let errand = match context
            .start(key, (cron_job, false), "swap", self.backups.job(&["swap"]))
            .await
        {
            Ok(errand) => errand,
            Err(error) => return Ok(Err(error)),
        };
        let ended = errand.finish(&context.progress(instance)).await;
        let is_whole = match &ended {
            Ok(()) => true,
            // Its pod has not started.
            Err(error) if error.code() == Code::Timeout => true,
            Err(_) => errand.log(RESTIC).await.is_ok_and(|it| it.contains(UNDONE)),
        };
        match ended {
            Err(error) if !is_whole => Err(error.add_line(format!(
                "Its files may be half swapped, so {} stays stopped: run the restore again",
                self.workload
            ))),
            ended => errand.delete().await.map(|()| ended),
        }
    }

    async fn until_unused(&self) -> Result<()> {
        let progress = self.backups.context.progress(self.backups.instance);
        while let Some(pod) = self.users().await?.first() {
            progress.waiting(
                None,
                format!("{}: it has not stopped yet", Key::of("", pod)),
            );
            tokio::time::sleep(LOOK_EVERY).await;
        }
        Ok(())
    }

    /// The pods that have one of the volumes. Those of its backups take turns by themselves.
    async fn users(&self) -> Result<Vec<Value>> {
        let own = &self.backups.cron_job["spec"]["jobTemplate"]["spec"]["template"]["spec"];
        let mounts = items(&own["containers"][0]["volumeMounts"]);
        let is_restored = |volume: &&Value| {
            mounts.iter().any(|it| {
                it["name"] == volume["name"] && text(&it["mountPath"]).starts_with(FOLDER)
            })
        };
        let claims = Vec::from_iter(
            items(&own["volumes"])
                .iter()
                .filter(is_restored)
                .map(claim_of),
        );
        let selection = Selection {
            labels: format!("!{LABEL}"),
            fields: "status.phase!=Succeeded,status.phase!=Failed".to_owned(),
            ..Selection::within(&self.workload.namespace)
        };
        let mut pods = self
            .api
            .list(&Resource::builtin("v1", "Pod"), &selection)
            .await?;
        pods.retain(|pod| {
            items(&pod["spec"]["volumes"])
                .iter()
                .any(|it| claims.contains(&claim_of(it)))
        });
        Ok(pods)
    }
}

fn claim_of(volume: &Value) -> &Value {
    &volume["persistentVolumeClaim"]["claimName"]
}
