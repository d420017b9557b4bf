//! Policies as people write them.

use lodestate_model::{
    network::{Endpoint, Subnet},
    shape::Restriction,
};
use schemars::JsonSchema;
use serde::Deserialize;

use super::PolicyPort;
use crate::{Metadata, Namespace, Reference, Selector, Service};

/// Which connections some pods may accept and make. Once there is a rule for a direction,
/// whatever no rule of any policy allows in that direction is refused.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct PolicyArgs {
    /// The pods that it governs. Default: a workload's own, else all in the namespace.
    #[schemars(transform = Restriction::error)]
    pub selector: Option<Selector>,
    /// What it is for.
    pub description: Option<String>,
    /// Connections that the pods may accept.
    #[schemars(transform = Restriction::error)]
    pub ingress_rule: Option<IngressRule>,
    /// More of them. An empty list allows none.
    #[schemars(transform = Restriction::empty)]
    pub ingress_rules: Option<Vec<IngressRule>>,
    /// Connections that the pods may make.
    #[schemars(transform = Restriction::error)]
    pub egress_rule: Option<EgressRule>,
    /// More of them. An empty list allows none.
    #[schemars(transform = Restriction::empty)]
    pub egress_rules: Option<Vec<EgressRule>>,
    /// Refuses incoming connections that no rule allows, even if this policy has no ingress rule.
    #[schemars(transform = Restriction::error)]
    pub isolate_ingress: bool,
    /// Refuses outgoing connections that no rule allows, even if this policy has no egress rule.
    #[schemars(transform = Restriction::error)]
    pub isolate_egress: bool,
    /// Adds an egress rule for the cluster's DNS, on UDP and TCP.
    pub allow_kube_dns: bool,
    /// Adds an egress rule for the API server: at the quirk `fallbackKubeApiAccess`, else
    /// at the addresses behind the Service `kubernetes`.
    pub allow_kube_api_server: bool,
    /// Where policies cannot name hosts, opens every public address on the ports of a
    /// rule that names one. Without it, such a rule is an error.
    pub allow_fqdn_fallback: bool,
    /// The policy's labels and annotations.
    pub metadata: Option<Metadata>,
}

/// Who may connect. Peers are alternatives, but namespaces and selectors given together
/// must both hold.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct IngressRule {
    /// Anyone, inside or outside the cluster.
    pub from_all: bool,
    /// A range of addresses, such as `10.0.0.0/8`.
    pub from_cidr: Option<Subnet>,
    /// More ranges.
    pub from_cidrs: Vec<Subnet>,
    /// An endpoint's address, or the pods behind it if it is a Service's in this cluster.
    pub from_endpoint: Option<Endpoint>,
    /// More endpoints.
    pub from_endpoints: Vec<Endpoint>,
    /// The pods of a Service in this cluster.
    pub from_service: Option<Service>,
    /// More Services.
    pub from_services: Vec<Service>,
    /// The pods of a namespace.
    #[schemars(transform = Restriction::error)]
    pub from_namespace: Option<Reference<Namespace>>,
    /// More namespaces.
    #[schemars(transform = Restriction::empty)]
    pub from_namespaces: Option<Vec<Reference<Namespace>>>,
    /// The pods with these labels, in the rule's namespaces or else in the policy's own.
    #[schemars(transform = Restriction::error)]
    pub from_selector: Option<Selector>,
    /// More selectors.
    #[schemars(transform = Restriction::empty)]
    pub from_selectors: Option<Vec<Selector>>,
    /// The pods' port that they may connect to. Default: all.
    #[schemars(transform = Restriction::error)]
    pub to_port: Option<PolicyPort>,
    /// More ports.
    #[schemars(transform = Restriction::empty)]
    pub to_ports: Option<Vec<PolicyPort>>,
    /// Whether its selector holds in every namespace.
    #[serde(skip)]
    pub(crate) is_from_any_namespace: bool,
}

/// What may be connected to. Peers are alternatives, but namespaces and selectors given
/// together must both hold.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct EgressRule {
    /// Anything, inside or outside the cluster.
    pub to_all: bool,
    /// A range of addresses, such as `10.0.0.0/8`.
    pub to_cidr: Option<Subnet>,
    /// More ranges.
    pub to_cidrs: Vec<Subnet>,
    /// A host name, in which `*` stands for any part of one label.
    pub to_fqdn: Option<String>,
    /// More host names.
    pub to_fqdns: Vec<String>,
    /// An endpoint, on its own port if it has one. That of a Service in this cluster
    /// means the Service's pods, on the target port.
    pub to_endpoint: Option<Endpoint>,
    /// More endpoints.
    pub to_endpoints: Vec<Endpoint>,
    /// A Service, on each of its ports.
    pub to_service: Option<Service>,
    /// More Services.
    pub to_services: Vec<Service>,
    /// The pods of a namespace.
    #[schemars(transform = Restriction::error)]
    pub to_namespace: Option<Reference<Namespace>>,
    /// More namespaces.
    #[schemars(transform = Restriction::empty)]
    pub to_namespaces: Option<Vec<Reference<Namespace>>>,
    /// The pods with these labels, in the rule's namespaces or else in the policy's own.
    #[schemars(transform = Restriction::error)]
    pub to_selector: Option<Selector>,
    /// More selectors.
    #[schemars(transform = Restriction::empty)]
    pub to_selectors: Option<Vec<Selector>>,
    /// The port that may be connected to. Default: all. It narrows the ports of endpoints
    /// and Services.
    #[schemars(transform = Restriction::error)]
    pub to_port: Option<PolicyPort>,
    /// More ports.
    #[schemars(transform = Restriction::empty)]
    pub to_ports: Option<Vec<PolicyPort>>,
}

impl PolicyArgs {
    /// Refuses every connection to and from the pods of a namespace, unless another
    /// policy allows it.
    pub fn isolate_namespace() -> Self {
        Self {
            isolate_ingress: true,
            isolate_egress: true,
            ..Self::default()
        }
    }

    /// Lets the pods of a namespace reach one another.
    pub fn allow_inside_namespace() -> Self {
        Self {
            ingress_rule: Some(IngressRule {
                from_selector: Some(Selector::default()),
                ..Default::default()
            }),
            egress_rule: Some(EgressRule {
                to_selector: Some(Selector::default()),
                ..Default::default()
            }),
            ..Self::default()
        }
    }

    /// Allows every connection, in both directions.
    pub fn allow_all() -> Self {
        Self {
            ingress_rule: Some(IngressRule {
                from_all: true,
                ..Default::default()
            }),
            egress_rule: Some(EgressRule {
                to_all: true,
                ..Default::default()
            }),
            ..Self::default()
        }
    }

    /// Allows connections to one endpoint.
    pub fn allow_endpoint(endpoint: impl Into<Endpoint>) -> Self {
        let rule = EgressRule {
            to_endpoint: Some(endpoint.into()),
            ..Default::default()
        };
        Self {
            egress_rule: Some(rule),
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use lodestate_model::SecretText;
    use serde_json::{Value, json};

    use super::*;
    use crate::{Cluster, NetworkPolicy, PolicyTranslator, policy::native::Native};

    #[test]
    fn the_one_liners_allow_what_they_say() {
        let rules = |args: PolicyArgs| {
            let policy =
                NetworkPolicy::normalise(&Cluster::new("id", "main", SecretText::default()), &args)
                    .unwrap();
            let spec = &Native.translate(&policy, &Value::Null).unwrap().1["spec"];
            json!([spec["policyTypes"], spec["ingress"], spec["egress"]])
        };
        let both = ["Ingress", "Egress"];
        let pods = json!([{"podSelector": {}}]);
        assert_eq!(
            rules(PolicyArgs::isolate_namespace()),
            json!([both, null, null])
        );
        assert_eq!(
            rules(PolicyArgs::allow_inside_namespace()),
            json!([both, [{"from": pods}], [{"to": pods}]])
        );
        assert_eq!(rules(PolicyArgs::allow_all()), json!([both, [{}], [{}]]));
        let database = json!({"to": [{"ipBlock": {"cidr": "10.0.0.1/32"}}], "ports": [{"port": 5432, "protocol": "TCP"}]});
        assert_eq!(
            rules(PolicyArgs::allow_endpoint(
                "10.0.0.1:5432".parse::<Endpoint>().unwrap()
            )),
            json!([["Egress"], null, [database]])
        );
    }
}
