//! Policies in the one form that translators read.

use std::net::IpAddr;

use lodestate_model::{
    Context, Error, Result,
    network::{Endpoint, L4Endpoint, Subnet},
};
use serde_json::Value;

use super::{NATIVE, PolicyArgs, PolicyTranslator, PortRange, nodes, peers::Peers, services};
use crate::{Cluster, Metadata, Resource, Selector, Slot, native::joined};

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
    /// What [`Peer::Dns`] stands for in its cluster. Empty if no rule needs that.
    pub dns_servers: Vec<Rule>,
    /// The DNS domain of that cluster's Services.
    pub cluster_domain: String,
    /// The argument that allows the API server, until that has been found.
    api_server: Option<String>,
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
    /// The pods with these labels, in every namespace.
    PodsAnywhere(Selector),
    /// The cluster's nodes, which have these addresses, and the pods in their network.
    Nodes(Vec<IpAddr>),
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
            dns_servers: Vec::new(),
            cluster_domain: cluster.domain().to_owned(),
            api_server: args
                .allow_kube_api_server
                .then(|| "allowKubeApiServer".to_owned()),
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
        Ok(policy)
    }

    /// `rule`, or if that is for DNS, the rules for the cluster's servers.
    pub fn concrete<'a>(&'a self, rule: &'a Rule) -> &'a [Rule] {
        match rule.peer {
            Peer::Dns => &self.dns_servers,
            _ => std::slice::from_ref(rule),
        }
    }

    /// Places the arguments of its rules under `parent`.
    pub(crate) fn under(mut self, parent: &str) -> Self {
        let rules = self.ingress.iter_mut().chain(&mut self.egress).flatten();
        for argument in rules
            .map(|rule| &mut rule.argument)
            .chain(&mut self.api_server)
        {
            *argument = format!("{parent}.{argument}");
        }
        self
    }

    pub(crate) fn allow_dns(&mut self) {
        add(
            &mut self.egress,
            vec![Rule {
                peer: Peer::Dns,
                ports: services::dns_ports(53),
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
        mut self,
        cx: &mut Context<'_>,
        cluster: &Cluster,
        namespace: &str,
        name: &str,
    ) -> Result<Resource> {
        if let Some(argument) = self.api_server.take() {
            add(
                &mut self.egress,
                services::api_server(cx, cluster, &argument)?,
            );
        }
        let mut egress = self.egress.iter().flatten();
        if egress.any(|rule| matches!(rule.peer, Peer::Dns | Peer::Fqdn(_))) {
            self.dns_servers = services::dns_servers(cx, cluster)?;
        }
        for rule in self.egress.iter().flatten() {
            services::refuse_their_names(cx, cluster, namespace, rule)?;
        }
        nodes::account_for(cx, cluster, namespace, &mut self)?;
        if self.ingress.is_none() && self.egress.is_none() {
            return Err(Error::new(
                "this network policy does nothing: add a rule, `isolateIngress` or `isolateEgress`",
            ));
        }
        let reference = cluster.network_policy_impl_ref.as_ref();
        let translator =
            cx.implementation::<dyn PolicyTranslator>(reference.map_or(NATIVE, |r| &r.name))?;
        let (kind, fields) =
            translator.translate(&self, reference.map_or(&Value::Null, |r| &r.data))?;
        Slot::new(cluster, kind, Some(namespace), name)
            .with_metadata(&self.metadata)
            .declare(cx, fields)
    }
}

/// Adds rules, leaving out repeats: the endpoints of one Service port all mean the same pods.
pub(super) fn add(direction: &mut Option<Vec<Rule>>, new: Vec<Rule>) {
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
