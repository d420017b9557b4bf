//! What differs in a sandbox, where no pod ever runs.

use lodestate_model::{Key, later};
use serde_json::{Value, json};

use crate::kinds;

/// Switches off what would send the API server to a pod. Returns whether to apply the object at all.
pub(crate) fn switch_off(key: &Key, body: &mut Value) -> bool {
    if key.group == "admissionregistration.k8s.io" && key.kind.ends_with("WebhookConfiguration") {
        body["webhooks"] = json!([]);
    }
    if let Some(conversion) = body.pointer_mut("/spec/conversion").filter(|_| kinds::is_definition(key)) {
        *conversion = json!({"strategy": "None"});
    }
    !(key.is("apiregistration.k8s.io", "APIService") && body["spec"]["service"].is_object())
}

/// Gives a live object a placeholder for the address that no controller will ever assign.
pub(crate) fn assign_addresses(key: &Key, live: &mut Value) {
    if key.is("", "Service") && live["spec"]["type"] == "LoadBalancer" {
        live["status"] = json!({"loadBalancer": {"ingress": [{"ip": later::ADDRESS}]}});
    } else if key.is("gateway.networking.k8s.io", "Gateway") {
        live["status"] = json!({"addresses": [{"type": "IPAddress", "value": later::ADDRESS}]});
    }
}
