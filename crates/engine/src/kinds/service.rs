//! The ports and addresses that the API server allocates to a Service.

use lodestate_model::{
    json::{items, text},
    unknown,
};
use serde_json::Value;

/// No two Services of a cluster can have the same one.
pub(super) fn node_ports(service: &Value) -> Vec<u64> {
    items(&service["spec"]["ports"])
        .iter()
        .filter_map(|port| port["nodePort"].as_u64())
        .collect()
}

pub(super) fn claims(service: &Value) -> Vec<String> {
    let address = service["spec"]["clusterIP"]
        .as_str()
        .filter(|it| !matches!(*it, "" | "None"));
    let ports = node_ports(service).into_iter().map(|port| port.to_string());
    ports.chain(address.map(str::to_owned)).collect()
}

/// The server takes a missing `clusterIP` for the one that the Service has, also if that is none.
pub(super) fn headlessness(live: &Value, body: &Value) -> Option<&'static str> {
    let spec = &body["spec"];
    let wants_address = text(&spec["clusterIP"]).is_empty()
        && spec["clusterIPs"].is_null()
        && spec["type"] != "ExternalName";
    (live["spec"]["clusterIP"] == "None" && wants_address).then_some("/spec/clusterIP")
}

/// It does the same with `ipFamilyPolicy`.
pub(super) fn family_policy(body: &Value) -> Option<(&'static str, &'static str)> {
    let spec = &body["spec"];
    let has_no_default = spec["type"] == "ExternalName"
        || (spec["clusterIP"] == "None" && spec["selector"].is_null());
    (!has_no_default).then_some(("ipFamilyPolicy", "SingleStack"))
}

/// A dry run makes up the addresses and node ports that are in neither `live` nor `body`. The real
/// write gets others.
pub(super) fn mark_made_up(live: &Value, body: &Value, dry_run: &mut Value) {
    let spec = [
        "/spec/clusterIP",
        "/spec/clusterIPs",
        "/spec/healthCheckNodePort",
    ];
    for pointer in spec
        .into_iter()
        .filter(|it| live.pointer(it).or(body.pointer(it)).is_none())
    {
        if let Some(made_up) = dry_run.pointer_mut(pointer).filter(|it| it[0] != "None") {
            *made_up = unknown::SHOWN.into();
        }
    }
    let known = [node_ports(live), node_ports(body)].concat();
    let ports = dry_run
        .pointer_mut("/spec/ports")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten();
    for port in ports.filter_map(|port| port.get_mut("nodePort")) {
        if !port.as_u64().is_some_and(|port| known.contains(&port)) {
            *port = unknown::SHOWN.into();
        }
    }
}
