//! Policies in the one form that translators read.

use lodestate_model::{
    Context, Error, Result,
    network::{Endpoint, L4Endpoint, Protocol, Subnet},
};
use serde_json::Value;

use super::{NATIVE, PolicyArgs, PolicyTranslator, PortRange, peers::Peers};
use crate::{Cluster, Metadata, NameOrNumber, Resource, Selector, Slot, native::joined};

/// A policy whose endpoints and Services are resolved, and whose rules each have one peer.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct NetworkPolicy {
    /// The pods that it governs.
    pub selector: Selector,
    /// What it is for.
    pub description: Option<String>,
    /// The incoming connections that it allows; `None` if it leaves that direction alone.
    pub ingress: Option<Vec<Rule>>,
    /// The outgoing connections that it allows; `None` if it leaves that direction alone.
    pub egress: Option<Vec<Rule>>,
    /// Whether every public address may stand for a host name that cannot be expressed.
    pub allow_fqdn_fallback: bool,
    metadata: Metadata,
}

/// Allows connections with one peer.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rule {
    /// The other side.
    pub peer: Peer,
    /// The destination's ports; none for all.
    pub ports: Vec<PortRange>,
    /// The argument that it came from, for [`Error::at`].
    pub argument: String,
}

/// The other side of a connection.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Peer {
    /// Anyone.
    All,
    /// A range of addresses.
    Subnet(Subnet),
    /// A host name, which may hold `*`.
    Fqdn(String),
    /// Pods.
    Pods {
        /// Their namespace; `None` for the policy's own.
        namespace: Option<String>,
        /// Their labels.
        selector: Selector,
    },
    /// The cluster's DNS.
    Dns,
    /// The API server, at one of its endpoints.
    ApiServer(L4Endpoint),
}

impl NetworkPolicy {
    /// Declares a policy, in the form that the cluster enforces.
    pub fn declare(
        cx: &mut Context<'_>,
        cluster: &Cluster,
        namespace: &str,
        name: &str,
        args: &PolicyArgs,
    ) -> Result<Resource> {
        Self::normalise(cluster, args)?.enforce(cx, cluster, namespace, name)
    }

    pub(crate) fn normalise(cluster: &Cluster, args: &PolicyArgs) -> Result<Self> {
        let mut policy = Self {
            selector: args.selector.clone().unwrap_or_default(),
            description: args.description.clone(),
            ingress: (args.isolate_ingress || args.ingress_rules.is_some()).then(Vec::new),
            egress: (args.isolate_egress || args.egress_rules.is_some()).then(Vec::new),
            allow_fqdn_fallback: args.allow_fqdn_fallback,
            metadata: args.metadata.clone().unwrap_or_default(),
        };
        for (path, rule) in joined(
            "ingressRule",
            &args.ingress_rule,
            args.ingress_rules.as_deref().unwrap_or_default(),
        ) {
            add(
                &mut policy.ingress,
                Peers::ingress(cluster, rule, &path).map_err(|error| error.at(&path))?,
            );
        }
        for (path, rule) in joined(
            "egressRule",
            &args.egress_rule,
            args.egress_rules.as_deref().unwrap_or_default(),
        ) {
            add(
                &mut policy.egress,
                Peers::egress(cluster, rule, &path).map_err(|error| error.at(&path))?,
            );
        }
        if args.allow_kube_dns {
            policy.allow_dns();
        }
        if args.allow_kube_api_server {
            add(&mut policy.egress, api_server(cluster)?);
        }
        Ok(policy)
    }

    /// Places the arguments of its rules under `parent`.
    pub(crate) fn under(mut self, parent: &str) -> Self {
        for rule in self.ingress.iter_mut().chain(&mut self.egress).flatten() {
            rule.argument = format!("{parent}.{}", rule.argument);
        }
        self
    }

    pub(crate) fn allow_dns(&mut self) {
        let ports = [Protocol::Udp, Protocol::Tcp]
            .map(|protocol| PortRange::single(NameOrNumber::Number(53), protocol));
        add(
            &mut self.egress,
            vec![Rule {
                peer: Peer::Dns,
                ports: ports.into(),
                argument: "allowKubeDns".to_owned(),
            }],
        );
    }

    pub(crate) fn allow_endpoints(
        &mut self,
        cluster: &Cluster,
        endpoints: &[Endpoint],
        argument: &str,
    ) -> Result<()> {
        add(
            &mut self.egress,
            Peers::endpoints(cluster, endpoints, argument).map_err(|error| error.at(argument))?,
        );
        Ok(())
    }

    pub(crate) fn enforce(
        &self,
        cx: &mut Context<'_>,
        cluster: &Cluster,
        namespace: &str,
        name: &str,
    ) -> Result<Resource> {
        if self.ingress.is_none() && self.egress.is_none() {
            return Err(Error::new(
                "this network policy does nothing: add a rule, `isolateIngress` or `isolateEgress`",
            ));
        }
        let reference = cluster.network_policy_impl_ref.as_ref();
        let translator =
            cx.implementation::<dyn PolicyTranslator>(reference.map_or(NATIVE, |r| &r.name))?;
        let (kind, fields) =
            translator.translate(self, reference.map_or(&Value::Null, |r| &r.data))?;
        Slot::new(cluster, kind, Some(namespace), name)
            .with_metadata(&self.metadata)
            .declare(cx, fields)
    }
}

/// Adds rules, leaving out repeats: the endpoints of one Service port all mean the same pods.
fn add(direction: &mut Option<Vec<Rule>>, new: Vec<Rule>) {
    let rules = direction.get_or_insert_default();
    for rule in new {
        if !rules
            .iter()
            .any(|other| other.ports == rule.ports && other.peer == rule.peer)
        {
            rules.push(rule);
        }
    }
}

fn api_server(cluster: &Cluster) -> Result<Vec<Rule>> {
    const ARGUMENT: &str = "allowKubeApiServer";
    let mut endpoints = match &cluster.quirks.fallback_kube_api_access {
        Some(access) => {
            vec![Endpoint::new(access.server_ip).with_port(access.server_port, Protocol::Tcp)]
        }
        None => cluster.api_endpoints.clone(),
    };
    // Names only matter when there is no address, since not every policy can hold them.
    if endpoints
        .iter()
        .any(|endpoint| endpoint.host.address().is_some())
    {
        endpoints.retain(|endpoint| endpoint.host.address().is_some());
    }
    if endpoints.is_empty() {
        let message = format!(
            "cluster `{}` has no API endpoint: set its quirk `fallbackKubeApiAccess`",
            cluster.name
        );
        return Err(Error::new(message).at(ARGUMENT));
    }
    let rule = |endpoint: L4Endpoint| Rule {
        ports: vec![PortRange::single(
            NameOrNumber::Number(endpoint.port()),
            endpoint.protocol,
        )],
        peer: Peer::ApiServer(endpoint),
        argument: ARGUMENT.to_owned(),
    };
    Ok(endpoints.into_iter().map(rule).collect())
}
