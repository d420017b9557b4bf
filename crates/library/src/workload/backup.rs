//! Backups of a workload's `storage`.

use lodestate_model::{
    Context, Error, Result,
    backups::{FOLDER, RESTIC, STOPS},
    json::text,
};
use serde_json::{Value, json};

use super::{WorkloadArgs, WorkloadKind};
use crate::{
    Kind, Repository, Slot, Usage,
    backups::{self, BackupArgs, BackupSource},
    claim, merge,
    native::items,
};

/// On the pods that mount a workload's volumes, with its name.
const LABEL: &str = "lodestate.dev/volumes";

/// Declares the backups of the workload of `slot`, which has been declared with `args`.
pub(super) fn declare(
    cx: &mut Context<'_>,
    slot: &Slot<'_>,
    args: &WorkloadArgs,
    (repository, schedule): (&Repository, &BackupArgs),
) -> Result<()> {
    let body = slot.declared(cx).map(|it| it.clone()).unwrap_or_default();
    let kind = WorkloadKind::of(slot.resource()).unwrap_or_default();
    let pod = &kind.template(&body["spec"])["spec"];
    let claims = claims(slot, &body["spec"], pod, args);
    if claims.is_empty() {
        cx.warn("it has no claim under `storage`, so nothing of it is backed up");
        return Ok(());
    }
    check(slot, kind, &body["spec"], args).map_err(|error| error.at("inputs.resticRepo"))?;

    let name = slot.resource().name();
    if let Some(body) = slot.declared(cx) {
        merge(
            &mut body["spec"]["template"]["metadata"]["labels"],
            json!({LABEL: name}),
        );
    }
    // A volume is attached to its pod's node. With no such pod, the scheduler lets one that
    // matches its own term go anywhere.
    let beside = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {LABEL: name}}});
    let volume = |(name, claim): &(&str, String)| json!({"name": backups::volume_name(name), "persistentVolumeClaim": {"claimName": claim}});
    let mount = |(name, _): &(&str, String)| json!({"name": backups::volume_name(name), "mountPath": format!("{FOLDER}/{name}")});
    let namespace = Some(slot.resource().namespace());
    let uids = claims
        .iter()
        .map(|(_, it)| claim::uid(cx, &Slot::new(slot.cluster(), Kind::CLAIM, namespace, it)));
    let subject = BackupSource {
        origin: Some(Vec::from_iter(uids).join("+")),
        annotations: json!({STOPS: format!("{}/{name}", slot.resource().kind)}),
        source: None,
        template: json!({
            "metadata": {"labels": {LABEL: name}},
            "spec": {
                "affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [beside]}},
                "containers": [{"name": RESTIC, "volumeMounts": Vec::from_iter(claims.iter().map(mount))}],
                "volumes": Vec::from_iter(claims.iter().map(volume)),
            },
        }),
    };
    schedule.declare(cx, slot, repository, subject)
}

/// The folder of each volume of `storage` that is a PersistentVolumeClaim, with that one's.
fn claims<'a>(
    slot: &Slot<'_>,
    spec: &'a Value,
    pod: &'a Value,
    args: &WorkloadArgs,
) -> Vec<(&'a str, String)> {
    let mounts = items(&pod["containers"])
        .iter()
        .flat_map(|it| items(&it["volumeMounts"]));
    let mounts = mounts.filter(|it| args.storage.contains_key(text(&it["mountPath"])));
    let names = indexmap::IndexSet::<_>::from_iter(mounts.map(|it| text(&it["name"])));
    let workload = slot.resource().name();
    let claim_of = |name| {
        let claim = claim::of_volume(workload, spec, name)?;
        let is_named_as_claim = claim == name;
        let folder =
            Some(folder(workload, name)).filter(|it| is_named_as_claim && !names.contains(it));
        Some((folder.unwrap_or(name), claim))
    };
    names.iter().copied().filter_map(claim_of).collect()
}

/// What a snapshot calls the `volume` of `workload`. One that has become `{claim: web-data}` is
/// named as its claim, and must still be the `data` of earlier snapshots.
fn folder<'a>(workload: &str, volume: &'a str) -> &'a str {
    let of_deployment = volume.strip_prefix(&format!("{workload}-"));
    let of_template = || volume.strip_suffix(&format!("-{workload}-0"));
    of_deployment.or_else(of_template).unwrap_or(volume)
}

fn check(slot: &Slot<'_>, kind: WorkloadKind, spec: &Value, args: &WorkloadArgs) -> Result<()> {
    let has_several = spec["replicas"].as_u64() > Some(1) || args.autoscale.is_some();
    let fault = if slot.usage() != Usage::Create || !kind.is_exposable() {
        "a restore has to stop the pods, so backups are only for a Deployment or StatefulSet that the project creates"
    } else if has_several && !items(&spec["volumeClaimTemplates"]).is_empty() {
        "each pod of this StatefulSet has a volume of its own, and no snapshot has them all at one moment: use \
         the program's own backups, and set `resticRepo: null`"
    } else {
        return Ok(());
    };
    Err(Error::new(fault))
}
