//! Rules whose other side is a node. To a network plugin, a pod in its node's network is
//! that node, and no pod selector matches it.

use std::net::IpAddr;

use lodestate_model::{
    Context, Error, Result,
    json::items,
    pods::HostPods,
    question::{List, Listed},
};
use serde::Deserialize;

use super::{CILIUM, NetworkPolicy, Peer, PortRange, Rule, normal::add};
use crate::{Cluster, NameOrNumber, Selector, native::protocol};

/// Gives `policy`, which is in `namespace`, the rules that it needs for nodes.
pub(super) fn account_for(
    cx: &mut Context<'_>,
    cluster: &Cluster,
    namespace: &str,
    policy: &mut NetworkPolicy,
) -> Result<()> {
    let facts = cx.shared(&HostPods::topic(&cluster.id));
    let all = Vec::from_iter(
        facts
            .iter()
            .filter_map(|it| HostPods::deserialize(&it.value).ok()),
    );
    let selected = |home: &str, selector: &Selector| {
        let is_meant = |it: &&HostPods| {
            it.namespace == home && !selector.is_empty() && selector.matches(&it.labels)
        };
        Vec::from_iter(all.iter().filter(is_meant))
    };
    if let Some(pods) = selected(namespace, &policy.selector).first() {
        return Err(Error::new(format!(
            "the pods of {} are in the host network, where no network policy governs them: leave them out of the policy",
            pods.workload
        )));
    }
    let is_cilium = cluster
        .network_policy_impl_ref
        .as_ref()
        .is_some_and(|it| it.name == CILIUM);
    for (is_egress, direction) in [(false, &mut policy.ingress), (true, &mut policy.egress)] {
        for rule in direction.clone().into_iter().flatten() {
            let more = match &rule.peer {
                Peer::Pods {
                    namespace: home,
                    selector,
                } => {
                    let selected = selected(home.as_deref().unwrap_or(namespace), selector);
                    let each = selected.into_iter().map(|pods| match is_egress {
                        true => to_host_pods(cx, cluster, pods, &rule),
                        false if is_cilium => Ok(Rule {
                            peer: Peer::Nodes(Vec::new()),
                            ..rule.clone()
                        }),
                        false => Err(from_host_pods(pods)),
                    });
                    each.collect()
                }
                Peer::Subnet(_) if is_cilium => in_subnet(cx, cluster, &rule).map(Vec::from_iter),
                _ => continue,
            };
            add(direction, more.map_err(|error| error.at(&rule.argument))?);
        }
    }
    Ok(())
}

/// The addresses of each node; none if they cannot be had.
fn addresses(cx: &mut Context<'_>, cluster: &Cluster, sorts: &[&str]) -> Result<Vec<Vec<IpAddr>>> {
    let Listed::Items(nodes) = cx.ask(&List::new(&cluster.target(), "v1", "Node", None))? else {
        return Ok(Vec::new());
    };
    let of_node = |node: &serde_json::Value| {
        let all = items(&node["status"]["addresses"]).iter();
        let wanted = all.filter(|it| sorts.iter().any(|sort| it["type"] == *sort));
        wanted
            .filter_map(|it| IpAddr::deserialize(&it["address"]).ok())
            .collect()
    };
    Ok(nodes.iter().map(of_node).collect())
}

fn to_host_pods(
    cx: &mut Context<'_>,
    cluster: &Cluster,
    pods: &HostPods,
    rule: &Rule,
) -> Result<Rule> {
    let refuse = |problem: &str| {
        Error::new(format!(
            "the pods of {} are in the host network, {problem}",
            pods.workload
        ))
    };
    let mut nodes = addresses(cx, cluster, &["InternalIP"])?.concat();
    nodes.sort();
    if nodes.is_empty() && (cluster.offline || cluster.nodeless) {
        nodes.push(cx.later_address().into());
    }
    if nodes.is_empty() {
        return Err(refuse(
            "and no node can be listed: name the nodes' range in `toCidr`",
        ));
    }
    // A node has no named ports, and has more ports than its pods'.
    let declared = pods.ports.iter().filter_map(|port| {
        let number = NameOrNumber::deserialize(&port["containerPort"]).ok()?;
        let protocol = Deserialize::deserialize(serde_json::json!(protocol(port))).ok()?;
        let name = port["name"]
            .as_str()
            .map(|it| NameOrNumber::Name(it.to_owned()));
        let is_named =
            |range: &PortRange| name.as_ref().is_some_and(|it| range.covers(it, protocol));
        (rule.ports.is_empty() || rule.ports.iter().any(is_named))
            .then(|| PortRange::single(number, protocol))
    });
    let numbered = rule
        .ports
        .iter()
        .filter(|it| matches!(it.port, NameOrNumber::Number(_)));
    let ports = Vec::from_iter(numbered.cloned().chain(declared));
    if ports.is_empty() {
        return Err(refuse(
            "so the rule would open every port of the nodes: give it a numbered `toPort`",
        ));
    }
    Ok(Rule {
        peer: Peer::Nodes(nodes),
        ports,
        ..rule.clone()
    })
}

fn from_host_pods(pods: &HostPods) -> Error {
    Error::new(format!(
        "the pods of {} are in the host network, and connect from an address of their node that depends on the network \
         plugin: name its range in `fromCidr`",
        pods.workload
    ))
}

/// To Cilium a node is no address, and it can only allow all nodes or none.
fn in_subnet(cx: &mut Context<'_>, cluster: &Cluster, rule: &Rule) -> Result<Option<Rule>> {
    let Peer::Subnet(subnet) = &rule.peer else {
        return Ok(None);
    };
    let nodes = addresses(cx, cluster, &["InternalIP", "ExternalIP"])?;
    let inside = nodes
        .iter()
        .filter(|own| own.iter().any(|it| subnet.contains(*it)));
    match inside.count() {
        0 => Ok(None),
        count if count == nodes.len() => Ok(Some(Rule {
            peer: Peer::Nodes(nodes.concat()),
            ..rule.clone()
        })),
        _ => Err(Error::new(format!(
            "{subnet} has some of the cluster's nodes, and Cilium matches no node by its address: name a range that has \
             all of them, or none"
        ))),
    }
}
