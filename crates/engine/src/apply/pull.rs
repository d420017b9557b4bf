//! Pulling a workload's new images while its old pods still serve. If those had to stop
//! first, a slow pull would be downtime, and a wrong tag an outage.
//!
//! Only a pod can pull. So each node that runs an old pod gets one with the new images,
//! whose containers have a command that does not exist, and so never run.

use std::{collections::BTreeSet, time::Duration};

use futures::future::join_all;
use lodestate_model::{
    Key,
    json::{drop_nulls, items, text},
    names,
};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::progress::Progress;
use crate::{
    code::Code,
    error::{Error, Result},
    evaluate::Wanted,
    kinds::pods,
    kube::{Api, ApiError, Deletion, Resource, Selection, Write},
    owner::PULLING,
    targets::Targets,
};

const LOOK_EVERY: Duration = Duration::from_millis(200);
/// What such a pod has of the workload's, to get at the registry and past admission.
const POD_FIELDS: [&str; 6] = [
    "imagePullSecrets",
    "runtimeClassName",
    "securityContext",
    "serviceAccount",
    "serviceAccountName",
    "tolerations",
];

/// Returns once the nodes of the `live` workload's pods have the images of `wanted`.
/// Where no pod may be made for that, it says so and returns.
pub(super) async fn ahead(
    targets: &Targets,
    wanted: &Wanted,
    live: &Value,
    progress: &Progress,
) -> Result<()> {
    let key = wanted.key();
    let api = targets.clusters.api(wanted.target()).await?;
    let selection = Selection {
        labels: pods::selector(live),
        fields: "status.phase=Running".to_owned(),
        ..Selection::within(&key.namespace)
    };
    let spec = pods::spec(key, wanted.body());
    let is_new = |container: &&Value, old: &Value| {
        pods::containers(old).all(|it| it["image"] != container["image"])
    };
    let new: Vec<_> = pods::containers(spec)
        .filter(|it| is_new(it, pods::spec(key, live)))
        .collect();
    if new.is_empty() {
        return Ok(());
    }
    let pulling = async {
        let running = api
            .list(&Resource::builtin("v1", "Pod"), &selection)
            .await?;
        let lacking = running
            .iter()
            .filter(|pod| new.iter().any(|it| is_new(it, &pod["spec"])));
        let nodes: BTreeSet<_> = lacking.map(|pod| text(&pod["spec"]["nodeName"])).collect();
        let mut pulls = Vec::new();
        for node in nodes {
            pulls.push(on_node(
                &api,
                key,
                manifest(key, live, spec, &new, node),
                progress,
            ));
        }
        join_all(pulls)
            .await
            .into_iter()
            .collect::<Result<Vec<_>, _>>()
    };
    match pulling.await {
        Ok(_) => progress.done(Some(key)),
        Err(Failure::Image(cause)) => {
            let message = format!("{key}: {cause}. Its old pods are left running");
            return Err(Error::of(Code::NotReady, message));
        }
        Err(Failure::Pod(cause)) => {
            progress.notice(&format!(
                "the new image of {key} is not pulled ahead: {cause}"
            ));
        }
    }
    Ok(())
}

enum Failure {
    Image(String),
    /// It says nothing about the image.
    Pod(String),
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        Self::Pod(error.to_string())
    }
}

fn manifest(key: &Key, live: &Value, spec: &Value, containers: &[&Value], node: &str) -> Value {
    let container = |it: &&Value| {
        json!({
            "name": it["name"], "image": it["image"], "imagePullPolicy": it["imagePullPolicy"],
            "securityContext": it["securityContext"], "command": ["/lodestate-only-pulls-this-image"],
        })
    };
    let name = format!(
        "{}-pull-{:.6}",
        key.name,
        names::digest(&json!([key.kind, node]))
    );
    let mut pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": names::shorten(&name, names::LABEL_LIMIT),
            "namespace": key.namespace,
            "labels": {PULLING: "true", "sidecar.istio.io/inject": "false"},
            "annotations": {"linkerd.io/inject": "disabled"},
            // If the run is killed, it goes with the workload, or at the next pull.
            "ownerReferences": [{
                "apiVersion": live["apiVersion"], "kind": key.kind, "name": key.name, "uid": live["metadata"]["uid"],
            }],
        },
        "spec": {
            "nodeName": node,
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "containers": Vec::from_iter(containers.iter().map(container)),
        },
    });
    for field in POD_FIELDS {
        pod["spec"][field] = spec[field].clone();
    }
    drop_nulls(&mut pod);
    pod
}

async fn on_node(
    api: &Api,
    workload: &Key,
    mut pod: Value,
    progress: &Progress,
) -> Result<(), Failure> {
    let resource = Resource::builtin("v1", "Pod");
    let key = Key::of(&workload.target, &pod);
    let remove = async |pod: &Value| api.delete(&resource, &key, Deletion::of(pod)).await;
    let is_left_over = |it: &Value| it["metadata"]["labels"][PULLING] == "true";
    if let Some(left) = api.get(&resource, &key).await?.filter(is_left_over) {
        remove(&left).await?;
    }
    progress.start();
    let created = match api.put(&resource, &key, &pod, Write::Real).await {
        // A quota admits only pods that say what they need.
        Err(error) if error.message.contains("must specify") => {
            let little = json!({"cpu": "10m", "memory": "16Mi"});
            for container in pod["spec"]["containers"]
                .as_array_mut()
                .into_iter()
                .flatten()
            {
                container["resources"] = json!({"requests": little, "limits": little});
            }
            api.put(&resource, &key, &pod, Write::Real).await?
        }
        created => created?,
    };
    let pulled = until_pulled(api, workload, &key, progress).await;
    remove(&created).await?;
    pulled
}

async fn until_pulled(
    api: &Api,
    workload: &Key,
    key: &Key,
    progress: &Progress,
) -> Result<(), Failure> {
    let mut failing = None;
    loop {
        let pod = api.get(&Resource::builtin("v1", "Pod"), key).await?;
        let pod = pod.ok_or_else(|| Failure::Pod(format!("{key} was deleted")))?;
        let node = text(&pod["spec"]["nodeName"]);
        let statuses = items(&pod["status"]["containerStatuses"]);
        let reason = |status: &Value| text(&status["state"]["waiting"]["reason"]).to_owned();
        let is_open = |status: &&Value| {
            let reason = reason(status);
            reason.contains("Image") || reason == "ContainerCreating" || reason == "PodInitializing"
        };
        let open = statuses.iter().find(is_open);
        if open.is_none() && !statuses.is_empty() {
            return Ok(());
        }
        if pod["status"]["phase"] == "Failed" {
            return Err(Failure::Pod(text(&pod["status"]["message"]).to_owned()));
        }
        if failing.is_none() {
            progress.waiting(
                Some(workload),
                format!("{workload}: the node {node} pulls its new image"),
            );
        }
        if let Some(status) = statuses.iter().find(|it| reason(it).contains("Image")) {
            let (since, cause) = failing.get_or_insert_with(|| {
                let cause = format!(
                    "the node {node} cannot pull the image {}: {}: {}",
                    text(&status["image"]),
                    reason(status),
                    text(&status["state"]["waiting"]["message"])
                );
                progress.tell(format!("{workload}: {cause}"));
                (Instant::now(), cause)
            });
            progress.waiting(Some(workload), format!("{workload}: {cause}"));
            if since.elapsed() >= progress.fail_after {
                return Err(Failure::Image(cause.clone()));
            }
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
}
