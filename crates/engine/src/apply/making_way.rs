//! Having an object that stays let go of something unique, which another is about to take.

use kube::api::PropagationPolicy;
use lodestate_model::{Key, Target};
use serde_json::{Value, json};

use super::{progress::Progress, write::Writer};
use crate::{
    error::{Error, Result},
    evaluate::Wanted,
    kinds,
    kube::{Api, Resource},
    object,
    plan::Plan,
    targets::Targets,
};

/// The objects of `plan` that give up node ports which `wanted` takes, each with those.
pub(super) fn port_holders<'a>(plan: &'a Plan, wanted: &Wanted) -> Vec<(&'a Wanted, Vec<u64>)> {
    let key = wanted.key();
    let allocated = kinds::of(key).allocated;
    let needed = allocated(wanted.body());
    let mut holders = Vec::new();
    for other in plan.objects.values().take_while(|_| !needed.is_empty()) {
        let holder = other.wanted.key();
        let is_sibling =
            holder != key && holder.target == key.target && holder.is(&key.group, &key.kind);
        let mut held = other
            .live()
            .filter(|_| is_sibling)
            .map(allocated)
            .unwrap_or_default();
        held.retain(|port| needed.contains(port) && !allocated(other.wanted.body()).contains(port));
        holders.extend((!held.is_empty()).then(|| (&*other.wanted, held)));
    }
    holders
}

/// Of the spare port. The next apply takes the field back.
const MANAGER: &str = "lodestate-spare";
/// How far from its own a spare node port is looked for. The cluster does not tell its range.
const REACH: u64 = 200;

/// Deletes `live` ahead of its replacement, unless that has been made already.
pub(super) async fn delete(
    writer: &Writer<'_>,
    wanted: &Wanted,
    live: &Value,
    progress: &Progress,
) -> Result<()> {
    let key = wanted.key();
    let cluster = writer.targets.clusters.get(wanted.target())?;
    if let Some(resource) = cluster
        .discovery()
        .nearest(key, wanted.object.api_version())?
        && let Some(now) = cluster
            .fresh(&resource, key)
            .await?
            .filter(|it| object::uid(it) == object::uid(live))
    {
        let deleted = writer
            .delete(
                wanted,
                &resource,
                &now,
                PropagationPolicy::Background,
                false,
                progress,
            )
            .await;
        deleted.map_err(|failed| failed.error.about(key))?;
    }
    Ok(())
}

/// Moves the Service `key` off these node `ports`. One that merely drops a port is given it again.
pub(super) async fn leave_ports(
    targets: &Targets,
    target: &Target,
    key: &Key,
    ports: &[u64],
) -> Result<()> {
    let api = targets.clusters.api(target).await?;
    for port in ports {
        leave_port(&api, key, *port)
            .await
            .map_err(|it| it.about(format!("cannot move {key} off the node port {port}")))?;
    }
    Ok(())
}

pub(super) async fn leave_port(api: &Api, key: &Key, port: u64) -> Result<()> {
    let services = Resource::builtin("v1", "Service");
    let mut failure = Error::new("there is no spare one");
    for spare in (1..=REACH)
        .rev()
        .flat_map(|distance| [port + distance, port.saturating_sub(distance)])
    {
        let Some(mut live) = api
            .get(&services, key)
            .await?
            .filter(|it| (kinds::of(key).allocated)(it).contains(&port))
        else {
            return Ok(());
        };
        let mut ports = live["spec"]["ports"].take();
        for own in ports
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter(|it| it["nodePort"] == port)
        {
            own["nodePort"] = Value::from(spare);
        }
        let patch = json!({"metadata": {"resourceVersion": live["metadata"]["resourceVersion"]}, "spec": {"ports": ports}});
        match api.merge(&services, key, &patch, MANAGER).await {
            Err(error) if error.code == 422 || error.is_conflict() => failure = error.into(),
            answer => return answer.map(drop).map_err(Error::from),
        }
    }
    Err(failure)
}
