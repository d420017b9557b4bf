//! The translation to a CiliumNetworkPolicy.

use lodestate_model::Result;
use serde_json::{Value, json};

use super::{NetworkPolicy, Peer, PolicyTranslator, PortRange, Rule};
use crate::native::items;
use crate::{Kind, Selector, native::lean};

const NAMESPACE_LABEL: &str = "k8s:io.kubernetes.pod.namespace";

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
            spec["egress"] = closed(egress(policy, rules));
        }
        Ok((KIND, json!({"spec": spec})))
    }
}

/// Cilium learns a name's addresses by watching lookups, so a rule for a name needs one
/// for DNS. If the policy does not allow DNS as a whole, it allows the lookup of those
/// names alone.
fn egress(policy: &NetworkPolicy, rules: &[Rule]) -> Vec<Value> {
    let (dns, others): (Vec<_>, Vec<_>) = rules.iter().partition(|rule| rule.peer == Peer::Dns);
    let names = others.iter().filter_map(|rule| match &rule.peer {
        Peer::Fqdn(name) => Some(name),
        _ => None,
    });
    let mut lookups = Vec::from_iter(names.flat_map(|name| searches(name, &policy.cluster_domain)));
    if !dns.is_empty() && !lookups.is_empty() {
        lookups = vec![fqdn("*")];
    }
    let mut all = Vec::from_iter(others.iter().map(|rule| translate(rule, "to")));
    for server in policy
        .dns_servers
        .iter()
        .filter(|_| !dns.is_empty() || !lookups.is_empty())
    {
        let mut rule = translate(server, "to");
        if !lookups.is_empty() {
            rule["toPorts"][0]["rules"] = json!({"dns": lookups});
        }
        // The address of a cache may be one of the node's own.
        let on_node = matches!(server.peer, Peer::Subnet(_))
            .then(|| json!({"toEntities": ["host"], "toPorts": rule["toPorts"]}));
        all.extend([rule].into_iter().chain(on_node));
    }
    all
}

/// The lookups for `name`. A pod first tries it under each domain of its search list, which
/// ends in those of its node, and musl gives up at the first that is refused.
fn searches(name: &str, cluster_domain: &str) -> Vec<Value> {
    let longest = (cluster_domain.split('.').count() + 2).max(4);
    (0..=longest)
        .map(|labels| fqdn(&format!("{name}{}", ".*".repeat(labels))))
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
        Peer::PodsAnywhere(selector) => ("Endpoints", anywhere(selector)),
        Peer::Nodes(_) => ("Entities", json!(["host", "remote-node"])),
        Peer::Dns => ("Entities", json!(["none"])),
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

/// Unless a selector speaks of the namespace, Cilium takes the policy's own.
fn anywhere(selector: &Selector) -> Value {
    let mut selector = selector.native();
    let mut expressions = items(&selector["matchExpressions"]).to_vec();
    expressions.push(json!({"key": NAMESPACE_LABEL, "operator": "Exists"}));
    selector["matchExpressions"] = expressions.into();
    json!([selector])
}

fn pods(namespace: Option<&str>, selector: &Selector) -> Value {
    let mut selector = selector.native();
    if let Some(namespace) = namespace {
        selector["matchLabels"][NAMESPACE_LABEL] = namespace.into();
    }
    json!([selector])
}
