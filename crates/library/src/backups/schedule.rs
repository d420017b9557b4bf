//! The CronJob that backs one instance up.

use jiff::SignedDuration;
use lodestate_model::{
    Context, Error, Result,
    backups::{FOLDER, LABEL, RESTIC},
    json::drop_nulls,
    names,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Repository;
use crate::{Kind, Secret, Slot, helper, merge};

const SCRIPT: &str = include_str!("scripts/restic.sh");
const DEFAULT_SCHEDULE: &str = "0 3 * * *";
const DEFAULT_TIMEOUT: SignedDuration = SignedDuration::from_hours(6);
/// What a backup's pod has of its workload's, to pull images and to get onto its nodes.
const POD_FIELDS: [&str; 3] = ["imagePullSecrets", "nodeSelector", "tolerations"];

/// The args of whatever has the input `resticRepo`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct BackupArgs {
    /// When it is backed up, in UTC. Default: `0 3 * * *`.
    backup_schedule: Option<String>,
    /// How long a backup or a restore may take. Default: `6h`.
    backup_timeout: Option<String>,
}

/// What is backed up.
pub(crate) struct BackupSource {
    /// Tells this life of the data from an earlier one, whose snapshots are never expired.
    /// Without it, the `source` finds that out.
    pub(crate) origin: Option<String>,
    /// For a database, the container that dumps and loads it. Otherwise it is volumes.
    pub(crate) source: Option<Value>,
    /// Is merged into the pod's template.
    pub(crate) template: Value,
    /// Those of the CronJob.
    pub(crate) annotations: Value,
}

/// What a volume of the workload is called in the backup's pod, which has some of its own.
pub(crate) fn volume_name(name: &str) -> String {
    names::shorten(&format!("backup-{name}"), names::LABEL_LIMIT)
}

impl BackupArgs {
    /// The one that is `wired`. These args would do nothing without it.
    pub(crate) fn repository<'a>(
        &self,
        wired: Option<&'a Repository>,
    ) -> Result<Option<&'a Repository>> {
        if wired.is_none() && self.backup_schedule.is_some() {
            let message = "there is nowhere to keep backups: wire a `restic.repository.v1` to the input `resticRepo`";
            return Err(Error::new(message).at("backupSchedule"));
        }
        Ok(wired)
    }

    /// Declares the CronJob beside `workload`, which has been declared.
    pub(crate) fn declare(
        &self,
        cx: &mut Context<'_>,
        workload: &Slot<'_>,
        repository: &Repository,
        subject: BackupSource,
    ) -> Result<()> {
        repository
            .require_reach(workload)
            .map_err(|error| error.at("inputs.resticRepo"))?;
        let slot = workload.sibling(Kind::CRON_JOB, "-backup");
        let name = slot.resource().name();
        let secret = Secret::declare(cx, &slot.sibling(Kind::SECRET, ""), &repository.content())?;
        let mut job = repository.job(&secret, SCRIPT, subject.source.is_none(), self.seconds()?);

        let mut variables = vec![
            helper::variable("SOURCE", &format!("{}/{}", cx.project(), cx.name())),
            helper::variable("RETENTION", &repository.retention.join(" ")),
        ];
        variables.extend(subject.origin.map(|it| helper::variable("ORIGIN", &it)));
        // Every node has the same system, so no two of these pods run at once, whoever starts them.
        let alone = json!({"topologyKey": "kubernetes.io/os", "labelSelector": {"matchLabels": {LABEL: name}}});
        let mut pod = json!({
            "containers": [{"name": RESTIC, "args": ["backup", "patiently"], "env": variables}],
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [alone]}},
        });
        if let Some(mut source) = subject.source {
            let dump =
                json!({"volumeMounts": [{"name": volume_name("dump"), "mountPath": FOLDER}]});
            merge(&mut pod["containers"][0], dump.clone());
            merge(&mut source, dump);
            source["args"] = json!(["dump"]);
            pod["initContainers"] = json!([source]);
            pod["volumes"] = json!([{"name": volume_name("dump"), "emptyDir": {}}]);
        }
        if let Some(body) = workload.declared(cx) {
            for field in POD_FIELDS {
                pod[field] = body["spec"]["template"]["spec"]
                    .get(field)
                    .cloned()
                    .unwrap_or_default();
            }
        }
        drop_nulls(&mut pod);
        merge(
            &mut job["template"],
            json!({"metadata": {"labels": {LABEL: name}}, "spec": pod}),
        );
        merge(&mut job["template"], subject.template);
        let spec = json!({
            "schedule": self.backup_schedule.as_deref().unwrap_or(DEFAULT_SCHEDULE),
            "timeZone": "Etc/UTC", "suspend": false, "concurrencyPolicy": "Forbid",
            "successfulJobsHistoryLimit": 1, "jobTemplate": {"spec": job},
        });
        let mut metadata = json!({"labels": {LABEL: name}, "annotations": subject.annotations});
        drop_nulls(&mut metadata);
        slot.declare(cx, json!({"metadata": metadata, "spec": spec}))
            .map(drop)
    }

    fn seconds(&self) -> Result<i64> {
        let timeout = self
            .backup_timeout
            .as_deref()
            .map_or(Ok(DEFAULT_TIMEOUT), str::parse);
        let seconds = timeout.ok().map(|it| it.as_secs()).filter(|it| *it > 0);
        seconds.ok_or_else(|| {
            Error::new("write a time with a unit, such as `90m` or `12h`").at("backupTimeout")
        })
    }
}
