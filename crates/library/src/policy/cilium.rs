//! The translation to a CiliumNetworkPolicy.

use lodestate_model::Result;
use serde_json::{Value, json};

use super::{DNS_LABEL, DNS_NAMESPACE, NetworkPolicy, Peer, PolicyTranslator, PortRange, Rule};
use crate::{Kind, Selector, native::lean};

const KIND: Kind = Kind::new("cilium.io/v2", "CiliumNetworkPolicy");
/// The most ports that the CRD takes in one entry of `toPorts`.
const PORTS_PER_ENTRY: usize = 40;

pub(super) struct Cilium;

impl PolicyTranslator for Cilium {
    fn translate(&self, policy: &NetworkPolicy, _: &Value) -> Result<(Kind, Value)> {
        let mut spec = lean(json!({"description": policy.description}));
        spec["endpointSelector"] = policy.selector.native();
        // To Cilium an empty list of rules leaves a direction open, and one empty rule closes it.
        let closed = |rules: Vec<Value>| {
            if rules.is_empty() {
                json!([{}])
            } else {
                rules.into()
            }
        };
        if let Some(rules) = &policy.ingress {
            spec["ingress"] = closed(rules.iter().map(|rule| translate(rule, "from")).collect());
        }
        if let Some(rules) = &policy.egress {
            spec["egress"] = closed(egress(rules));
        }
        Ok((KIND, json!({"spec": spec})))
    }
}

/// Cilium learns a name's addresses by watching lookups, so a rule for a name needs one
/// for DNS. If the policy does not allow DNS as a whole, it allows the lookup of those
/// names alone.
fn egress(rules: &[Rule]) -> Vec<Value> {
    let name = |rule: &Rule| {
        if let Peer::Fqdn(name) = &rule.peer {
            Some(fqdn(name))
        } else {
            None
        }
    };
    let names: Vec<_> = rules.iter().filter_map(name).collect();
    if names.is_empty() {
        return rules.iter().map(|rule| translate(rule, "to")).collect();
    }
    let lookups = if rules.iter().any(|rule| rule.peer == Peer::Dns) {
        vec![fqdn("*")]
    } else {
        names
    };
    let dns = json!({
        "toEndpoints": dns_pods(),
        "toPorts": [{
            "ports": [{"port": "53", "protocol": "UDP"}, {"port": "53", "protocol": "TCP"}],
            "rules": {"dns": lookups},
        }],
    });
    rules
        .iter()
        .filter(|rule| rule.peer != Peer::Dns)
        .map(|rule| translate(rule, "to"))
        .chain([dns])
        .collect()
}

fn translate(rule: &Rule, side: &str) -> Value {
    let (field, peers) = match &rule.peer {
        Peer::All => ("Entities", json!(["all"])),
        Peer::Subnet(subnet) => ("CIDR", json!([subnet])),
        Peer::Fqdn(name) => ("FQDNs", json!([fqdn(name)])),
        Peer::Pods {
            namespace,
            selector,
        } => ("Endpoints", pods(namespace.as_deref(), selector)),
        Peer::Dns => ("Endpoints", dns_pods()),
        // A CIDR rule does not match an address that Cilium knows as a node's.
        Peer::ApiServer(_) => ("Entities", json!(["kube-apiserver"])),
    };
    let port = |range: &PortRange| {
        lean(
            json!({"port": range.port.to_string(), "endPort": range.end, "protocol": range.protocol.native()}),
        )
    };
    let entries = rule
        .ports
        .chunks(PORTS_PER_ENTRY)
        .map(|ports| json!({"ports": ports.iter().map(port).collect::<Value>()}));
    lean(json!({format!("{side}{field}"): peers, "toPorts": entries.collect::<Value>()}))
}

fn fqdn(name: &str) -> Value {
    if name.contains('*') {
        json!({"matchPattern": name})
    } else {
        json!({"matchName": name})
    }
}

fn dns_pods() -> Value {
    pods(Some(DNS_NAMESPACE), &Selector::labels([DNS_LABEL]))
}

fn pods(namespace: Option<&str>, selector: &Selector) -> Value {
    let mut selector = selector.native();
    if let Some(namespace) = namespace {
        selector["matchLabels"]["k8s:io.kubernetes.pod.namespace"] = namespace.into();
    }
    json!([selector])
}
