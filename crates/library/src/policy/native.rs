//! The translation to a native NetworkPolicy.

use lodestate_model::{Error, Result, network::Subnet};
use serde_json::{Value, json};

use super::{NetworkPolicy, Peer, PolicyTranslator, Rule};
use crate::{Kind, Selector, native::lean};

const PRIVATE_V4: [&str; 6] = [
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.168.0.0/16",
];
const PRIVATE_V6: [&str; 3] = ["::1/128", "fc00::/7", "fe80::/10"];

pub(super) struct Native;

impl PolicyTranslator for Native {
    fn translate(&self, policy: &NetworkPolicy, _: &Value) -> Result<(Kind, Value)> {
        let mut spec = json!({"podSelector": policy.selector.native()});
        let mut types = Vec::new();
        for (r#type, side, rules) in [
            ("Ingress", "from", &policy.ingress),
            ("Egress", "to", &policy.egress),
        ] {
            let Some(rules) = rules else { continue };
            types.push(r#type);
            if !rules.is_empty() {
                spec[r#type.to_lowercase()] = rules
                    .iter()
                    .flat_map(|rule| policy.concrete(rule))
                    .map(|rule| translate(policy, rule, side))
                    .collect::<Result<_>>()?;
            }
        }
        spec["policyTypes"] = json!(types);
        let annotations = lean(json!({"kubernetes.io/description": policy.description}));
        Ok((
            Kind::NETWORK_POLICY,
            json!({"metadata": lean(json!({"annotations": annotations})), "spec": spec}),
        ))
    }
}

fn translate(policy: &NetworkPolicy, rule: &Rule, side: &str) -> Result<Value> {
    let block = |subnet: Subnet| json!([{"ipBlock": {"cidr": subnet}}]);
    let public = |name: String, remedy: &str| {
        if policy.allow_fqdn_fallback {
            return Ok(json!([
                {"ipBlock": {"cidr": "0.0.0.0/0", "except": PRIVATE_V4}},
                {"ipBlock": {"cidr": "::/0", "except": PRIVATE_V6}},
            ]));
        }
        let message = format!(
            "a native NetworkPolicy cannot name the host `{name}`: {remedy}, or set the policy's \
             `allowFqdnFallback: true` to open every public address on this rule's ports"
        );
        Err(Error::new(message).at(&rule.argument))
    };
    let peers = match &rule.peer {
        Peer::All => Value::Null,
        Peer::Subnet(subnet) => block(*subnet),
        Peer::Fqdn(name) => public(name.clone(), "give its addresses")?,
        Peer::Pods {
            namespace,
            selector,
        } => pods(namespace.as_deref(), selector),
        Peer::PodsAnywhere(selector) => {
            json!([{"namespaceSelector": {}, "podSelector": selector.native()}])
        }
        Peer::Nodes(addresses) if !addresses.is_empty() => addresses
            .iter()
            .map(|it| json!({"ipBlock": {"cidr": Subnet::from(*it)}}))
            .collect(),
        // An empty list of peers would mean everyone.
        Peer::Nodes(_) | Peer::Dns => {
            return Err(Error::new("this rule's peer has no address").at(&rule.argument));
        }
        Peer::ApiServer(endpoint) => match endpoint.host.address() {
            Some(address) => block(address.into()),
            None => public(
                endpoint.host.to_string(),
                "set the cluster's quirk `fallbackKubeApiAccess`",
            )?,
        },
    };
    let ports = rule.ports.iter();
    let ports = ports.map(|range| {
        lean(json!({"port": range.port, "endPort": range.end, "protocol": range.protocol.native()}))
    });
    Ok(lean(
        json!({side: peers, "ports": ports.collect::<Value>()}),
    ))
}

fn pods(namespace: Option<&str>, selector: &Selector) -> Value {
    let mut peer = json!({});
    if let Some(namespace) = namespace {
        peer["namespaceSelector"] =
            json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
    }
    if namespace.is_none() || !selector.is_empty() {
        peer["podSelector"] = selector.native();
    }
    json!([peer])
}
