//! Turns one written rule into normal ones.
//!
//! In a native policy an empty list means "all", so every list that ends up empty here is an error.

use std::collections::BTreeMap;

use lodestate_model::{
    Error, Result,
    network::{Endpoint, Host, Subnet, Visibility},
};

use super::{EgressRule, IngressRule, Peer, PolicyPort, PortRange, Rule};
use crate::{
    Cluster, NameOrNumber, Namespace, Reference, Selector, Service, ServiceOrigin, native::joined,
};

/// The normal rules of one written rule.
pub(super) struct Peers<'a> {
    cluster: &'a Cluster,
    argument: &'a str,
    ports: Vec<PortRange>,
    rules: Vec<Rule>,
}

impl<'a> Peers<'a> {
    pub(super) fn ingress(
        cluster: &'a Cluster,
        rule: &IngressRule,
        argument: &'a str,
    ) -> Result<Vec<Rule>> {
        let mut peers = Self {
            cluster,
            argument,
            ports: ports(&rule.to_port, &rule.to_ports)?,
            rules: Vec::new(),
        };
        if let Some(selector) = rule
            .from_selector
            .as_ref()
            .filter(|_| rule.is_from_any_namespace)
        {
            peers.allow(Peer::PodsAnywhere(selector.clone()));
            return Ok(peers.rules);
        }
        peers.plain(rule.from_all, rule.from_cidr.iter().chain(&rule.from_cidrs));
        peers.pods(
            given(
                "fromNamespaces",
                &rule.from_namespace,
                &rule.from_namespaces,
            )?,
            given("fromSelectors", &rule.from_selector, &rule.from_selectors)?,
        )?;
        for endpoint in peers.reachable(rule.from_endpoint.iter().chain(&rule.from_endpoints))? {
            match peers.locate(endpoint)?.0 {
                Peer::Fqdn(name) => {
                    return Err(Error::new(format!(
                        "no policy can tell that a connection comes from `{name}`: use `fromCidr`"
                    )));
                }
                peer => peers.allow(peer),
            }
        }
        for (path, service) in joined("fromService", &rule.from_service, &rule.from_services) {
            peers.allow(peers.pods_of(service).map_err(|error| error.at(&path))?);
        }
        peers.finish("fromAll")
    }

    pub(super) fn egress(
        cluster: &'a Cluster,
        rule: &EgressRule,
        argument: &'a str,
    ) -> Result<Vec<Rule>> {
        let mut peers = Self {
            cluster,
            argument,
            ports: ports(&rule.to_port, &rule.to_ports)?,
            rules: Vec::new(),
        };
        peers.plain(rule.to_all, rule.to_cidr.iter().chain(&rule.to_cidrs));
        peers.pods(
            given("toNamespaces", &rule.to_namespace, &rule.to_namespaces)?,
            given("toSelectors", &rule.to_selector, &rule.to_selectors)?,
        )?;
        for (path, name) in joined("toFqdn", &rule.to_fqdn, &rule.to_fqdns) {
            if !matches!(name.replace('*', "x").parse(), Ok(Host::Name(_))) {
                return Err(Error::new(format!(
                    "`{name}` is not a host name; an address goes in `toCidr`"
                ))
                .at(&path));
            }
            peers.allow(Peer::Fqdn(name.trim_end_matches('.').to_ascii_lowercase()));
        }
        peers.destinations(rule.to_endpoint.iter().chain(&rule.to_endpoints), None)?;
        for (path, service) in joined("toService", &rule.to_service, &rule.to_services) {
            let allowed = match service.endpoints.as_slice() {
                [] => peers.pods_of(service).map(|pods| peers.allow(pods)),
                endpoints => peers.destinations(endpoints.iter().map(AsRef::as_ref), Some(service)),
            };
            allowed.map_err(|error| error.at(&path))?;
        }
        peers.finish("toAll")
    }

    pub(super) fn endpoints(
        cluster: &'a Cluster,
        endpoints: &[Endpoint],
        argument: &'a str,
    ) -> Result<Vec<Rule>> {
        let mut peers = Self {
            cluster,
            argument,
            ports: Vec::new(),
            rules: Vec::new(),
        };
        peers.destinations(endpoints.iter(), None)?;
        Ok(peers.rules)
    }

    fn allow(&mut self, peer: Peer) {
        self.allow_on(peer, self.ports.clone());
    }

    fn allow_on(&mut self, peer: Peer, ports: Vec<PortRange>) {
        self.rules.push(Rule {
            peer,
            ports,
            argument: self.argument.to_owned(),
        });
    }

    fn finish(self, all: &str) -> Result<Vec<Rule>> {
        if self.rules.is_empty() {
            return Err(Error::new(format!(
                "this rule names no peer: add one, or `{all}: true` to mean everyone"
            )));
        }
        Ok(self.rules)
    }

    fn plain<'s>(&mut self, all: bool, subnets: impl Iterator<Item = &'s Subnet>) {
        all.then_some(Peer::All)
            .into_iter()
            .chain(subnets.copied().map(Peer::Subnet))
            .for_each(|peer| self.allow(peer));
    }

    fn pods(
        &mut self,
        namespaces: Vec<&Reference<Namespace>>,
        selectors: Vec<&Selector>,
    ) -> Result<()> {
        if namespaces.is_empty() && selectors.is_empty() {
            return Ok(());
        }
        let mut names = Vec::new();
        for namespace in namespaces {
            namespace
                .entity()
                .map_or(Ok(()), |entity| entity.require_cluster(self.cluster))?;
            names.push(Some(
                Namespace::named(self.cluster, namespace.name())?
                    .name()
                    .to_owned(),
            ));
        }
        let every_pod = Selector::default();
        let selectors = if selectors.is_empty() {
            vec![&every_pod]
        } else {
            selectors
        };
        for namespace in if names.is_empty() { vec![None] } else { names } {
            for selector in &selectors {
                self.allow(Peer::Pods {
                    namespace: namespace.clone(),
                    selector: Selector::clone(selector),
                });
            }
        }
        Ok(())
    }

    fn pods_of(&self, service: &Service) -> Result<Peer> {
        service.require_cluster(self.cluster)?;
        selected(
            service.namespace(),
            service.name(),
            service.selector.clone(),
        )
    }

    /// Allows each endpoint on its own port, if the rule's ports include that.
    fn destinations<'e>(
        &mut self,
        endpoints: impl Iterator<Item = &'e Endpoint>,
        of: Option<&Service>,
    ) -> Result<()> {
        let endpoints = self.reachable(endpoints)?;
        let before = self.rules.len();
        for endpoint in &endpoints {
            let (peer, target) = self.locate(endpoint)?;
            let (Some(own), Some(target)) = (endpoint.port, target) else {
                self.allow(peer);
                continue;
            };
            let ports = of.iter().flat_map(|service| &service.ports);
            let named = ports.filter(|port| port.port == own && port.protocol == endpoint.protocol);
            let names = named.filter_map(|port| port.name.clone().map(NameOrNumber::Name));
            let mut aliases = names.chain([NameOrNumber::Number(own), target.clone()]);
            let covered = |alias| {
                self.ports
                    .iter()
                    .any(|range| range.covers(&alias, endpoint.protocol))
            };
            if self.ports.is_empty() || aliases.any(covered) {
                self.allow_on(peer, vec![PortRange::single(target, endpoint.protocol)]);
            }
        }
        if self.rules.len() == before && !endpoints.is_empty() {
            let listed = endpoints
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join(", ");
            return Err(Error::new(format!(
                "the rule's ports include none of {listed}: change `toPort`, or leave it out"
            )));
        }
        Ok(())
    }

    /// Leaves out the endpoints inside other clusters, unless that leaves a Service with none.
    fn reachable<'e>(
        &self,
        endpoints: impl Iterator<Item = &'e Endpoint>,
    ) -> Result<Vec<&'e Endpoint>> {
        let foreign = |endpoint: &Endpoint| {
            let origin = ServiceOrigin::of(endpoint)
                .filter(|origin| origin.cluster_id != self.cluster.id)?;
            Some((origin.cluster_name, origin.namespace, origin.name))
        };
        let (hidden, reachable): (Vec<_>, Vec<_>) = endpoints.partition(|endpoint| {
            endpoint.visibility == Visibility::Internal && foreign(endpoint).is_some()
        });
        let is_lost = |service: &_| {
            reachable
                .iter()
                .all(|endpoint| foreign(endpoint).as_ref() != Some(service))
        };
        match hidden.into_iter().filter_map(foreign).find(is_lost) {
            Some((cluster, namespace, name)) => Err(Error::new(format!(
                "Service {namespace}/{name} is internal to cluster `{cluster}`, out of reach of cluster `{}`: make it `external`",
                self.cluster.name
            ))),
            None => Ok(reachable),
        }
    }

    /// The peer and port that a packet for `endpoint` has once a Service has forwarded
    /// it, which is when policies see it.
    fn locate(&self, endpoint: &Endpoint) -> Result<(Peer, Option<NameOrNumber>)> {
        let host = match ServiceOrigin::of(endpoint)
            .filter(|origin| origin.cluster_id == self.cluster.id)
        {
            Some(ServiceOrigin {
                external_name: Some(name),
                ..
            }) => name.parse()?,
            Some(origin) => {
                let pods = selected(&origin.namespace, &origin.name, origin.selector)?;
                return Ok((pods, Some(origin.target_port)));
            }
            None => endpoint.host.clone(),
        };
        let peer = match host {
            Host::Name(name) => Peer::Fqdn(name),
            Host::Address(address) => Peer::Subnet(address.to_canonical().into()),
        };
        Ok((peer, endpoint.port.map(NameOrNumber::Number)))
    }
}

fn selected(namespace: &str, name: &str, labels: BTreeMap<String, String>) -> Result<Peer> {
    if labels.is_empty() {
        return Err(Error::new(format!(
            "Service {namespace}/{name} has no selector, so a policy cannot follow it: name the addresses behind it"
        )));
    }
    Ok(Peer::Pods {
        namespace: Some(namespace.to_owned()),
        selector: Selector::labels(labels),
    })
}

/// Joins a singular and a plural that restrict a rule, so that an empty plural cannot widen it.
fn given<'a, T>(plural: &str, one: &'a Option<T>, many: &'a Option<Vec<T>>) -> Result<Vec<&'a T>> {
    let all: Vec<_> = one.iter().chain(many.iter().flatten()).collect();
    if all.is_empty() && many.is_some() {
        return Err(Error::new(format!(
            "`{plural}` is empty, so it matches nothing: fill it, or remove it"
        ))
        .at(plural));
    }
    Ok(all)
}

fn ports(one: &Option<PolicyPort>, many: &Option<Vec<PolicyPort>>) -> Result<Vec<PortRange>> {
    given("toPorts", one, many)?;
    let all = joined("toPort", one, many.as_deref().unwrap_or_default());
    all.map(|(path, port)| port.normalise().map_err(|error| error.at(&path)))
        .collect()
}
