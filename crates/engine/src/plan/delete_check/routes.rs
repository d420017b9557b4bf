//! The routes of others that would stop with a Gateway, with its class, or with a certificate.

use lodestate_model::{
    Key,
    json::items,
    listeners::{self, Certificate, GROUP, Mark},
    offers,
};
use serde_json::Value;

use super::reason::Reason;
use crate::{
    error::Result,
    kinds::routes,
    kube::Selection,
    owner,
    plan::{context::Context, observed::ObservedCluster},
};

pub(super) async fn at_stake(
    context: &Context,
    cluster: &dyn ObservedCluster,
    key: &Key,
    live: &Value,
) -> Result<Option<Reason>> {
    let mut gateways = vec![live.clone()];
    if !routes::is_gateway(key) {
        gateways = list(cluster, "Gateway").await?.unwrap_or_default();
        gateways.retain(|it| it["spec"]["gatewayClassName"] == key.name.as_str());
    }
    if gateways.is_empty() {
        return Ok(None);
    }
    let reason = carried(context, cluster, &key.target, &gateways).await?;
    Ok(reason.map(|reason| Reason {
        is_traffic: true,
        ..reason
    }))
}

/// For an object that `gives` the certificates in these Secrets, which the project may have offered.
pub(super) async fn certified(
    context: &Context,
    cluster: &dyn ObservedCluster,
    key: &Key,
    gives: &[&str],
) -> Result<Option<Reason>> {
    let Some(gateways) = list(cluster, "Gateway").await? else {
        let doubt = "other projects' routes may need it, and Gateways may not be listed";
        return Ok(writer_of_outputs(context).map(|_| Reason::data(doubt, Vec::new())));
    };
    let needs_it = |mark: &Mark| {
        let is_it = |(namespace, name): &Certificate| {
            *namespace == key.namespace && gives.contains(&name.as_str())
        };
        mark.project != context.owner.project() && mark.secret.as_ref().is_some_and(is_it)
    };
    let mut marks = gateways
        .iter()
        .flat_map(|it| listeners::marks(it).into_values());
    Ok(marks.find(needs_it).map(|mark| Reason {
        // A certificate needs its issuer to be renewed, and a grant needs nothing.
        is_traffic: key.group != GROUP,
        ..Reason::firm(format!(
            "routes of the project `{}` are served with it, until that is applied again or destroyed",
            mark.project
        ))
    }))
}

/// The instance that has offered the project's outputs, if it has offered any.
pub(in crate::plan) fn writer_of_outputs(context: &Context) -> Option<&String> {
    let mut records = context.state.inventory.instances.iter();
    Some(records.find(|(_, it)| it.component == offers::WRITER)?.0)
}

async fn carried(
    context: &Context,
    cluster: &dyn ObservedCluster,
    target: &str,
    gateways: &[Value],
) -> Result<Option<Reason>> {
    let of_project = |project: &str| {
        Reason::firm(format!(
            "it carries routes of the project `{project}`, which have to go first"
        ))
    };
    let mut marks = gateways
        .iter()
        .flat_map(|it| listeners::marks(it).into_values());
    if let Some(mark) = marks.find(|mark| mark.project != context.owner.project()) {
        return Ok(Some(of_project(&mark.project)));
    }
    let keys = Vec::from_iter(gateways.iter().map(|gateway| Key::of(target, gateway)));
    let mut by_hand = Vec::new();
    for kind in ["HTTPRoute", "GRPCRoute", "TLSRoute", "TCPRoute", "UDPRoute"] {
        let Some(all) = list(cluster, kind).await? else {
            return Ok(counts_others(context, gateways).then(|| {
                Reason::data(
                    "it carries more routes than the project has, and those may not be listed",
                    Vec::new(),
                )
            }));
        };
        for route in all {
            let key = Key::of(target, &route);
            if routes::parents(&key, &route)
                .iter()
                .all(|(it, _)| !keys.contains(it))
            {
                continue;
            }
            match owner::project_of(&route) {
                Some(owner) if owner == context.owner.name() => {}
                Some(owner) => return Ok(Some(of_project(owner::id_in(owner)))),
                None => by_hand.push(key),
            }
        }
    }
    let text = by_hand
        .first()
        .map(|route| format!("it carries {route}, which is not the project's"));
    Ok(text.map(|text| Reason::data(text, by_hand)))
}

/// Whether a listener reports more routes than the project has in all.
fn counts_others(context: &Context, gateways: &[Value]) -> bool {
    let entries = context.state.inventory.entries.keys();
    let own = entries.filter(|it| routes::is_route(&it.key)).count() as u64;
    let mut listeners = gateways
        .iter()
        .flat_map(|it| items(&it["status"]["listeners"]));
    listeners.any(|it| it["attachedRoutes"].as_u64() > Some(own))
}

/// The objects of a kind of the Gateway API; none if they may not be listed.
pub(in crate::plan) async fn list(
    cluster: &dyn ObservedCluster,
    kind: &str,
) -> Result<Option<Vec<Value>>> {
    let discovery = cluster.discovery();
    let Some(resource) = discovery.versions(GROUP, kind).next() else {
        return Ok(Some(Vec::new()));
    };
    match cluster.list(resource, &Selection::default()).await {
        Err(error) if error.is_forbidden() => Ok(None),
        listed => Ok(Some(listed?)),
    }
}
