//! A native policy allows exactly what its rules describe.
//!
//! Random policies are judged twice on every connection of a small world: as written, and
//! as Kubernetes specifies for the NetworkPolicy that they become. Neither judge shares
//! code with the translation.

use std::net::IpAddr;

use ipnet::IpNet;
use proptest::{collection::vec, option, prelude::*, sample::select, test_runner::RngSeed};

use super::*;
use crate::native::items;

/// One end of a connection. A pod has a namespace and one label; a host outside has an address.
#[derive(Clone, Copy, Debug)]
enum Party {
    Pod {
        namespace: &'static str,
        label: (&'static str, &'static str),
    },
    Host {
        address: &'static str,
        public: bool,
    },
}

type Port = (u64, &'static str);

const PARTIES: [Party; 12] = [
    Party::Pod {
        namespace: "shop",
        label: ("app", "a"),
    },
    Party::Pod {
        namespace: "shop",
        label: ("app", "b"),
    },
    Party::Pod {
        namespace: "shop",
        label: ("k8s-app", "kube-dns"),
    },
    Party::Pod {
        namespace: "back",
        label: ("app", "a"),
    },
    Party::Pod {
        namespace: "back",
        label: ("app", "b"),
    },
    Party::Pod {
        namespace: "kube-system",
        label: ("k8s-app", "kube-dns"),
    },
    Party::Pod {
        namespace: "kube-system",
        label: ("app", "a"),
    },
    Party::Host {
        address: "10.1.0.1",
        public: false,
    },
    Party::Host {
        address: "100.64.0.1",
        public: false,
    },
    Party::Host {
        address: "203.0.113.1",
        public: true,
    },
    Party::Host {
        address: "fd00::1",
        public: false,
    },
    Party::Host {
        address: "2001:db8::1",
        public: true,
    },
];
const NUMBERS: [u64; 6] = [53, 80, 81, 82, 6443, 8080];
/// Every pod gives its TCP port 8080 this name.
const NAMED: &str = "http";

fn within(party: Party, cidr: &str) -> bool {
    matches!(party, Party::Host { address, .. } if cidr.parse::<IpNet>().unwrap().contains(&address.parse::<IpAddr>().unwrap()))
}

fn is_named(name: &str, (number, _): Port, destination: Party) -> bool {
    name == NAMED && number == 8080 && matches!(destination, Party::Pod { .. })
}

/// Judges by the NetworkPolicy API's own rules.
mod kubernetes {
    use super::*;

    pub(super) fn allows(
        spec: &Value,
        outgoing: bool,
        own: Party,
        peer: Party,
        port: Port,
    ) -> bool {
        let (r#type, rules, side) = if outgoing {
            ("Egress", "egress", "to")
        } else {
            ("Ingress", "ingress", "from")
        };
        let governed = matches!(own, Party::Pod { namespace: "shop", label } if selects(&spec["podSelector"], label));
        if !governed || !items(&spec["policyTypes"]).contains(&r#type.into()) {
            return true;
        }
        let destination = if outgoing { peer } else { own };
        items(&spec[rules]).iter().any(|rule| {
            any_or_empty(&rule[side], |entry| matches_peer(entry, peer))
                && any_or_empty(&rule["ports"], |entry| {
                    matches_port(entry, port, destination)
                })
        })
    }

    fn any_or_empty(list: &Value, matches: impl Fn(&Value) -> bool) -> bool {
        items(list).is_empty() || items(list).iter().any(matches)
    }

    fn selects(selector: &Value, (key, value): (&str, &str)) -> bool {
        let expression = |it: &Value| {
            assert_eq!(it["operator"], "NotIn");
            it["key"] != key || !items(&it["values"]).contains(&value.into())
        };
        selector["matchLabels"]
            .as_object()
            .into_iter()
            .flatten()
            .all(|(k, v)| k == key && v == value)
            && items(&selector["matchExpressions"]).iter().all(expression)
    }

    fn matches_peer(entry: &Value, peer: Party) -> bool {
        if let Some(block) = entry.get("ipBlock") {
            let holds = |cidr: &Value| within(peer, cidr.as_str().unwrap());
            return holds(&block["cidr"]) && !items(&block["except"]).iter().any(holds);
        }
        assert_ne!(entry, &json!({}), "the server refuses an empty peer");
        let Party::Pod { namespace, label } = peer else {
            return false;
        };
        let in_namespace = |selector| selects(selector, ("kubernetes.io/metadata.name", namespace));
        entry
            .get("namespaceSelector")
            .map_or(namespace == "shop", in_namespace)
            && selects(&entry["podSelector"], label)
    }

    fn matches_port(entry: &Value, port: Port, destination: Party) -> bool {
        entry["protocol"].as_str().unwrap_or("TCP") == port.1
            && match (entry["port"].as_str(), entry["port"].as_u64()) {
                (Some(name), _) => is_named(name, port, destination),
                (_, Some(first)) => {
                    (first..=entry["endPort"].as_u64().unwrap_or(first)).contains(&port.0)
                }
                _ => true,
            }
    }
}

/// An argument as it is written, and what it means.
type Written<Of> = (Value, fn(Of) -> bool);

fn selectors() -> impl Strategy<Value = Written<(&'static str, &'static str)>> + Clone {
    let not_a = json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["a"]}]});
    let all: Vec<Written<_>> = vec![
        (json!({}), |_| true),
        (json!({"app": "a"}), |label| label == ("app", "a")),
        (json!({"matchLabels": {"app": "b"}}), |label| {
            label == ("app", "b")
        }),
        (not_a, |label| label != ("app", "a")),
    ];
    select(all)
}

#[derive(Clone, Debug)]
struct Rule {
    all: bool,
    cidrs: Vec<&'static str>,
    namespaces: Vec<&'static str>,
    selectors: Vec<Written<(&'static str, &'static str)>>,
    /// The Service `back/api`, which sends port 80 to port 8080 of the pods `app=a`.
    service: bool,
    /// An outside address, with or without a TCP port.
    endpoint: Option<(&'static str, Option<u64>)>,
    fqdn: bool,
    ports: Vec<Written<(Port, Party)>>,
}

fn rules(outgoing: bool) -> impl Strategy<Value = Vec<Rule>> {
    let ports: Vec<Written<(Port, Party)>> = vec![
        (json!(80), |(port, _)| port == (80, "TCP")),
        (json!("80-81"), |(port, _)| matches!(port, (80 | 81, "TCP"))),
        (json!({"port": 53, "protocol": "UDP"}), |(port, _)| {
            port == (53, "UDP")
        }),
        (
            json!({"range": [81, 8080], "protocol": "udp"}),
            |(port, _)| matches!(port, (81..=8080, "UDP")),
        ),
        (json!(NAMED), |(port, to)| {
            port.1 == "TCP" && is_named(NAMED, port, to)
        }),
    ];
    let rare = || proptest::bool::weighted(0.2);
    let cidrs = vec(
        select(vec![
            "10.0.0.0/8",
            "0.0.0.0/0",
            "203.0.113.0/24",
            "fd00::/8",
        ]),
        0..2,
    );
    let endpoint = option::weighted(
        0.3,
        (
            select(vec!["10.1.0.1", "2001:db8::1"]),
            option::of(select(vec![80, 82])),
        ),
    );
    let pods = (
        vec(select(vec!["shop", "back"]), 0..3),
        vec(selectors(), 0..3),
    );
    let rule = (
        rare(),
        cidrs,
        pods,
        rare(),
        endpoint,
        rare(),
        vec(select(ports), 0..3),
    )
        .prop_map(
            move |(all, cidrs, (namespaces, selectors), service, endpoint, fqdn, ports)| Rule {
                all,
                cidrs,
                namespaces,
                selectors,
                service,
                endpoint,
                fqdn: fqdn && outgoing,
                ports,
            },
        );
    vec(rule, 0..3)
}

impl Rule {
    fn args(&self, side: &str, service: &Value) -> Value {
        let endpoint = self
            .endpoint
            .map(|(host, port)| json!({"host": host, "port": port}));
        crate::native::lean(json!({
            format!("{side}All"): self.all,
            format!("{side}Cidrs"): self.cidrs,
            format!("{side}Namespaces"): self.namespaces,
            format!("{side}Selectors"): self.selectors.iter().map(|it| it.0.clone()).collect::<Value>(),
            format!("{side}Service"): self.service.then_some(service),
            format!("{side}Endpoint"): endpoint,
            "toFqdn": self.fqdn.then_some("a.test"),
            "toPorts": self.ports.iter().map(|it| it.0.clone()).collect::<Value>(),
        }))
    }

    fn opens(&self, port: Port, destination: Party) -> bool {
        self.ports.is_empty()
            || self
                .ports
                .iter()
                .any(|(_, means)| means((port, destination)))
    }

    /// A Service's port is meant by its own number or its target's. The pods' names for
    /// ports do not count.
    fn opens_service(&self) -> bool {
        [80, 8080]
            .iter()
            .any(|number| self.opens((*number, "TCP"), PARTIES[7]))
    }

    fn allows(&self, outgoing: bool, own: Party, peer: Party, port: Port) -> bool {
        let open = self.opens(port, if outgoing { peer } else { own });
        let listed = match peer {
            Party::Pod { namespace, label } => {
                let in_namespace = if self.namespaces.is_empty() {
                    namespace == "shop"
                } else {
                    self.namespaces.contains(&namespace)
                };
                let labelled = self.selectors.is_empty()
                    || self.selectors.iter().any(|(_, means)| means(label));
                in_namespace && labelled && self.namespaces.len() + self.selectors.len() > 0
            }
            Party::Host { public, .. } => {
                (self.fqdn && public) || self.cidrs.iter().any(|cidr| within(peer, cidr))
            }
        };
        let by_service = self.service
            && matches!(
                peer,
                Party::Pod {
                    namespace: "back",
                    label: ("app", "a")
                }
            )
            && if outgoing {
                port == (8080, "TCP") && self.opens_service()
            } else {
                open
            };
        let by_endpoint = self.endpoint.is_some_and(|(host, own_port)| {
            let on_port = !outgoing || own_port.is_none_or(|number| port == (number, "TCP"));
            matches!(peer, Party::Host { address, .. } if address == host) && on_port
        });
        by_service || (open && (self.all || listed || by_endpoint))
    }

    /// Whether it names something, and each Service or endpoint that it names is left with a port.
    fn is_usable(&self, outgoing: bool) -> bool {
        let pod = PARTIES[0];
        let named = self.all || self.service || self.fqdn || self.endpoint.is_some();
        let service = !self.service || self.opens_service();
        let endpoint = self
            .endpoint
            .and_then(|(_, port)| port)
            .is_none_or(|port| self.opens((port, "TCP"), pod));
        (named || self.cidrs.len() + self.namespaces.len() + self.selectors.len() > 0)
            && (!outgoing || (service && endpoint))
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(400) })]

    #[test]
    fn a_native_policy_allows_exactly_what_its_rules_describe(
        (selector, governs) in selectors(),
        ingress in rules(false),
        egress in rules(true),
        [isolate_ingress, isolate_egress, dns, api] in any::<[bool; 4]>(),
    ) {
        let mut stage = Stage::new();
        let service = stage.run("api", SERVICE, "{namespace: back, selector: {app: a}, port: {port: 80, targetPort: 8080}}");
        let service = &service.outputs["service"];
        let args = crate::native::lean(json!({
            "selector": selector,
            "ingressRules": ingress.iter().map(|rule| rule.args("from", service)).collect::<Value>(),
            "egressRules": egress.iter().map(|rule| rule.args("to", service)).collect::<Value>(),
            "isolateIngress": isolate_ingress, "isolateEgress": isolate_egress,
            "allowKubeDns": dns, "allowKubeApiServer": api, "allowFqdnFallback": true,
        }));
        let directions = [
            (false, &ingress, isolate_ingress || !ingress.is_empty()),
            (true, &egress, isolate_egress || dns || api || !egress.is_empty()),
        ];
        let usable = directions.iter().all(|(outgoing, rules, _)| rules.iter().all(|rule| rule.is_usable(*outgoing)));
        let rendered = stage.wired("web", POLICY, args, json!({}));
        prop_assert_eq!(rendered.is_ok(), usable && (directions[0].2 || directions[1].2), "{:?}", rendered.as_ref().err());
        let Ok(rendered) = rendered else { return Ok(()) };
        let spec = &rendered.manifest("NetworkPolicy", "web")["spec"];

        let ports = NUMBERS.iter().flat_map(|number| [(*number, "TCP"), (*number, "UDP")]);
        let connections = ports.flat_map(|port| PARTIES.map(|peer| (peer, port)));
        for (peer, port) in connections {
            let is_dns = matches!(peer, Party::Pod { namespace: "kube-system", label: ("k8s-app", _) }) && port.0 == 53;
            let is_api = matches!(peer, Party::Host { address: "203.0.113.1", .. }) && port == (6443, "TCP");
            for (own, (outgoing, rules, isolated)) in [0, 1, 3].iter().flat_map(|own| directions.map(|it| (PARTIES[*own], it))) {
                let governed = isolated && matches!(own, Party::Pod { namespace: "shop", label } if governs(label));
                let described = !governed
                    || (outgoing && ((dns && is_dns) || (api && is_api)))
                    || rules.iter().any(|rule| rule.allows(outgoing, own, peer, port));
                let enforced = kubernetes::allows(spec, outgoing, own, peer, port);
                prop_assert_eq!(enforced, described, "outgoing {} {:?} {:?} {:?} in {}", outgoing, own, peer, port, spec);
            }
        }
    }
}
