//! Checks a new workload once its native fields are in, and fills the defaults that depend on them.

use lodestate_model::{Error, Result};
use serde_json::{Value, json};

use super::{WorkloadArgs, WorkloadKind, pod::Pod};
use crate::native::items;

pub(super) fn complete(
    kind: WorkloadKind,
    pod: &Pod<'_>,
    args: &WorkloadArgs,
    spec: &mut Value,
) -> Result<()> {
    if kind == WorkloadKind::CronJob && spec["schedule"].is_null() {
        return Err(Error::new("a CronJob needs a `schedule`, such as `0 3 * * *`").at("kind"));
    }
    let pod_spec = &kind.template(spec)["spec"];
    if items(&pod_spec["containers"]).is_empty() {
        return Err(Error::new("a workload needs a `container`"));
    }
    let claims = items(&spec["volumeClaimTemplates"])
        .iter()
        .map(|claim| &claim["metadata"]);
    let volumes: Vec<_> = items(&pod_spec["volumes"])
        .iter()
        .chain(claims)
        .map(|volume| &volume["name"])
        .collect();
    check(
        &pod_spec["containers"],
        args.main_containers().map(|(path, _)| path),
        &volumes,
    )?;
    check(
        &pod_spec["initContainers"],
        args.init_containers().map(|(path, _)| path),
        &volumes,
    )?;

    // A new pod on another node would wait for the volume, while the old one waits for the new.
    if kind == WorkloadKind::Deployment && pod.exclusive_storage && spec["strategy"].is_null() {
        spec["strategy"] = json!({"type": "Recreate"});
    }
    let pod_spec = &mut kind.template_mut(spec)["spec"];
    pod.mount_shared(pod_spec);
    let asks = [
        "serviceAccountName",
        "serviceAccount",
        "automountServiceAccountToken",
    ];
    if asks.iter().all(|field| pod_spec[field].is_null()) {
        pod_spec["automountServiceAccountToken"] = false.into();
    }
    Ok(())
}

/// `arguments` are those of the first containers; the rest came from `spec`.
fn check(
    containers: &Value,
    mut arguments: impl Iterator<Item = String>,
    volumes: &[&Value],
) -> Result<()> {
    for container in items(containers) {
        let argument = arguments.next().unwrap_or_else(|| "spec".to_owned());
        let name = container["name"].as_str().unwrap_or_default();
        if container["image"].is_null() {
            return Err(
                Error::new(format!("the container `{name}` needs an `image`")).at(&argument),
            );
        }
        if let Some(image) = container["image"]
            .as_str()
            .filter(|it| it.ends_with([':', '@']))
        {
            let message = format!("the image `{image}` of the container `{name}` has an empty tag");
            return Err(Error::new(message).at(&argument));
        }
        let mut mounted = items(&container["volumeMounts"])
            .iter()
            .map(|mount| &mount["name"]);
        if let Some(missing) = mounted
            .find(|name| !volumes.contains(name))
            .and_then(Value::as_str)
        {
            let message = format!(
                "the container `{name}` mounts `{missing}`, and the pod has no volume of that name"
            );
            return Err(Error::new(message).at(&argument));
        }
    }
    Ok(())
}
