//! What differs in a cluster that has no nodes, where no pod ever runs.

use lodestate_model::unknown;
use serde_json::{Value, json};

/// The API server would call the webhooks' pods, and fail every request that they match.
pub(super) fn drop_webhooks(body: &mut Value) -> bool {
    body["webhooks"] = json!([]);
    true
}

pub(super) fn drop_conversion(body: &mut Value) -> bool {
    if let Some(conversion) = body.pointer_mut("/spec/conversion") {
        *conversion = json!({"strategy": "None"});
    }
    true
}

/// An aggregated API that never answers would hold up the deletion of every namespace.
pub(super) fn is_served_locally(body: &mut Value) -> bool {
    !body["spec"]["service"].is_object()
}

pub(super) fn address_load_balancer(live: &mut Value) {
    if live["spec"]["type"] == "LoadBalancer" {
        live["status"] = json!({"loadBalancer": {"ingress": [{"ip": unknown::ADDRESS}]}});
    }
}

pub(super) fn address_gateway(live: &mut Value) {
    live["status"] = json!({"addresses": [{"type": "IPAddress", "value": unknown::ADDRESS}]});
}
