//! Making and listing an instance's backups, by Jobs that are made from its CronJob.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use lodestate_model::{
    Key,
    backups::{FOLDER, INCOMPLETE_TAG, LABEL, ORIGIN_TAG, RESTIC, SOURCE},
    json::{items, remove, text},
};
use serde::Serialize;
use serde_json::{Value, json};

use super::context::CommandContext;
use crate::{
    code::Code,
    error::{Error, Result},
    kinds::{Readiness, assess},
    monitor::{AppliedProject, schedule},
};

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// One backup of an instance.
#[derive(Clone, Debug, Serialize, ts_rs::TS)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Snapshot {
    /// Its id in the repository. The first eight digits are what restic shows.
    pub id: String,
    /// When it was begun.
    #[ts(type = "string")]
    pub time: Timestamp,
    /// How many bytes it restores.
    pub size: Option<u64>,
    /// The same for all snapshots of one life of the data: one server, or one volume.
    pub origin: String,
    /// False if it lacks files that could not be read.
    pub is_complete: bool,
}

/// The backups of one instance.
pub(crate) struct Backups<'a> {
    pub(super) context: &'a CommandContext,
    pub(super) instance: &'a str,
    pub(super) key: Key,
    pub(super) cron_job: Value,
}

impl<'a> Backups<'a> {
    pub(crate) async fn of(context: &'a CommandContext, instance: &str) -> Result<Self> {
        let applied = &context.applied;
        let mut found = cron_jobs(applied, instance).await?;
        if found.len() > 1 {
            let names = Vec::from_iter(found.iter().map(|(name, ..)| *name)).join(", ");
            return Err(Error::of(
                Code::Usage,
                format!("`{instance}` has several parts with backups: name one of {names}"),
            ));
        }
        let Some((instance, key, cron_job)) = found.pop() else {
            return Err(lack_of_backups(applied, instance).await?);
        };
        applied.require_nodes()?;
        Ok(Self {
            context,
            instance,
            key,
            cron_job,
        })
    }

    /// The spec of its Jobs, with these arguments for restic.
    pub(super) fn job(&self, args: &[&str]) -> Value {
        let mut spec = self.cron_job["spec"]["jobTemplate"]["spec"].clone();
        spec["template"]["spec"]["containers"][0]["args"] = json!(args);
        spec
    }

    /// Runs a Job to its end, deletes it, and returns what restic has printed.
    pub(super) async fn run(&self, purpose: &str, spec: Value) -> Result<String> {
        let context = self.context;
        let errand = context
            .start(&self.key, (&self.cron_job, false), purpose, spec)
            .await?;
        let running = async {
            if let Err(error) = errand.finish(&context.progress(self.instance)).await {
                return Err(match errand.has_passed(SOURCE).await {
                    true => error.about(
                        "the snapshot is restored, but a database could not be set up again",
                    ),
                    false => error,
                });
            }
            errand.log(RESTIC).await
        };
        let log = context.interruptible(running).await;
        let deleted = errand.delete().await;
        log.and_then(|log| deleted.map(|()| log))
    }

    /// Waits until none of its backups is running.
    pub(super) async fn until_idle(&self) -> Result<()> {
        let cluster = self.context.applied.cluster_of(&self.key)?;
        let progress = self.context.progress(self.instance);
        let waiting = async {
            let is_open = |job: &Value| matches!(assess(job, job), Readiness::Waiting(_));
            while let Some(job) = schedule::runs(&cluster.api, &self.cron_job)
                .await?
                .into_iter()
                .find(is_open)
            {
                progress.waiting(
                    None,
                    format!("{}: this backup is still running", Key::of("", &job)),
                );
                tokio::time::sleep(LOOK_EVERY).await;
            }
            Ok(())
        };
        self.context
            .interruptible(progress.within_deadline(waiting))
            .await
    }

    /// Makes one now, and returns the id of its snapshot. Its Job counts as a run of the CronJob.
    pub(crate) async fn make(&self) -> Result<String> {
        let context = self.context;
        self.until_idle().await?;
        let errand = context
            .start(
                &self.key,
                (&self.cron_job, true),
                "now",
                self.job(&["backup"]),
            )
            .await?;
        let progress = context.progress(self.instance);
        match context.interruptible(errand.finish(&progress)).await {
            Ok(()) => {}
            Err(error) if error.code() == Code::Interrupted => {
                return errand.delete().await.and(Err(error));
            }
            Err(error) => return Err(errand.fail(error).await),
        }
        let log = errand.log(RESTIC).await?;
        log.lines()
            .filter(|it| it.starts_with("The "))
            .for_each(|it| progress.notice(it));
        let id = log
            .lines()
            .find_map(|it| it.strip_prefix("snapshot ")?.strip_suffix(" saved"));
        id.map(str::to_owned)
            .ok_or_else(|| Error::new(format!("{} has ended, and names no snapshot", errand.key)))
    }

    /// Its snapshots, oldest first.
    pub(crate) async fn list(&self) -> Result<Vec<Snapshot>> {
        let mut spec = self.job(&["list"]);
        // It needs only the repository, and so has no reason to wait for a backup or a volume.
        remove(&mut spec, "/template/metadata", &["labels"]);
        remove(&mut spec, "/template/spec", &["initContainers", "affinity"]);
        let pod = &mut spec["template"]["spec"];
        let mut mounts = items(&pod["containers"][0]["volumeMounts"]).to_vec();
        mounts.retain(|it| !text(&it["mountPath"]).starts_with(FOLDER));
        let is_mounted = |volume: &&Value| mounts.iter().any(|it| it["name"] == volume["name"]);
        pod["volumes"] = items(&pod["volumes"])
            .iter()
            .filter(is_mounted)
            .cloned()
            .collect();
        pod["containers"][0]["volumeMounts"] = mounts.into();
        let variables = items(&pod["containers"][0]["env"]).iter();
        let source = variables
            .filter(|it| it["name"] == "SOURCE")
            .map(|it| it["value"].clone())
            .next();

        let log = self.run("list", spec).await?;
        let all = log
            .lines()
            .rev()
            .find_map(|it| serde_json::from_str::<Vec<Value>>(it).ok());
        let all = all.ok_or_else(|| Error::new("restic has printed no list of snapshots"))?;
        let (own, others): (Vec<_>, Vec<_>) = all
            .iter()
            .partition(|it| source.as_ref() == Some(&it["hostname"]));
        if own.is_empty() && !others.is_empty() {
            let names = BTreeSet::from_iter(others.iter().map(|it| text(&it["hostname"])));
            let names = Vec::from_iter(names).join(", ");
            self.context.applied.reporter.notice(format!(
                "the repository has snapshots only of others: {names}"
            ));
        }
        let mut snapshots = Vec::from_iter(own.into_iter().filter_map(Snapshot::of));
        snapshots.sort_by_key(|it| it.time);
        Ok(snapshots)
    }
}

/// The CronJobs that back up an instance and its children.
async fn cron_jobs<'a>(
    applied: &'a AppliedProject,
    instance: &str,
) -> Result<Vec<(&'a str, Key, Value)>> {
    let is_cron_job = |key: &Key| key.is("batch", "CronJob");
    let mut found = applied.live_objects(instance, is_cron_job).await?;
    found.retain(|(.., live)| live["metadata"]["labels"][LABEL].is_string());
    Ok(found)
}

/// A database is backed up with its server, and a repository has the backups of its users.
async fn lack_of_backups(applied: &AppliedProject, instance: &str) -> Result<Error> {
    let mut others = Vec::new();
    for other in applied.instances.neighbours(instance).concat() {
        if !cron_jobs(applied, other).await?.is_empty() {
            others.push(format!("`{other}`"));
        }
    }
    let subjects = "of a whole database server, or of a workload's `storage`";
    let message = match others.is_empty() {
        true => format!(
            "`{instance}` has no backups. They are {subjects}: wire a `restic.repository.v1` to its input `resticRepo`, and apply"
        ),
        false => format!(
            "backups are {subjects}, and `{instance}` has none of its own. Of the instances that it is wired to, name {}",
            others.join(" or ")
        ),
    };
    Ok(Error::of(Code::NotFound, message))
}

impl Snapshot {
    fn of(listed: &Value) -> Option<Self> {
        let tags = || items(&listed["tags"]).iter().map(text);
        Some(Self {
            id: listed["id"].as_str()?.to_owned(),
            time: text(&listed["time"]).parse().ok()?,
            size: listed["summary"]["total_bytes_processed"].as_u64(),
            origin: tags()
                .find_map(|it| it.strip_prefix(ORIGIN_TAG))
                .unwrap_or_default()
                .to_owned(),
            is_complete: tags().all(|it| it != INCOMPLETE_TAG),
        })
    }
}
