//! Ports, and the names by which services reach each other.
//!
//! In Compose a name leads to every port of its container. A Service with an address of its own
//! has only the declared ones. So unless those are known to be all that others use, the name is a
//! headless Service, and the published ports get a second one.

use std::{net::IpAddr, ops::RangeInclusive, path::Path};

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::{
    fields::{listed, push, set, take},
    service::{Converter, Draft},
    variables::marks,
};
use crate::{
    json::{entries, for_each_text, items, text},
    names,
};

const NODE_PORTS: RangeInclusive<u16> = 30_000..=32_767;
/// A longer range would take a good part of the node ports.
const MOST_PORTS: usize = 100;

pub(super) struct Port {
    number: u16,
    is_udp: bool,
    is_published: bool,
    /// The number that it was published under.
    outer: Option<u16>,
}

impl Port {
    /// As a container's or Service's, whose number is the field `key`.
    fn written(&self, key: &str, node_port: Option<u16>) -> Value {
        if !self.is_udp && node_port.is_none() {
            return self.number.into();
        }
        let mut port = json!({key: self.number});
        set(&mut port, "protocol", self.is_udp.then_some("UDP"));
        set(&mut port, "nodePort", node_port);
        port
    }

    fn node_port(&self) -> Option<u16> {
        self.outer.filter(|it| NODE_PORTS.contains(it))
    }
}

/// Sets `port`, or `ports` if there are several.
fn set_ports(map: &mut Value, mut ports: Vec<Value>) {
    match ports.len() {
        1 => map["port"] = ports.remove(0),
        _ => set(map, "ports", Some(ports)),
    }
}

/// Where `text` has `name` as a whole host name.
fn mentions<'t>(text: &'t str, name: &'t str) -> impl Iterator<Item = usize> + 't {
    let is_in_name = |it: char| it.is_alphanumeric() || "_-.".contains(it);
    let starts = text.match_indices(name).map(|(at, _)| at);
    starts.filter(move |at| {
        !text[..*at].ends_with(is_in_name) && !text[at + name.len()..].starts_with(is_in_name)
    })
}

impl Converter<'_> {
    pub(super) fn ports(&mut self, draft: &mut Draft<'_>) -> Vec<Port> {
        let mut all: Vec<Port> = Vec::new();
        for (key, may_publish) in [("ports", true), ("expose", false)] {
            for written in listed(take(&mut draft.fields, key)) {
                let Some(ports) = self
                    .parse_ports(&written, may_publish)
                    .filter(|_| !draft.is_job)
                else {
                    self.note(draft, format!("an entry of `{key}` is not carried over: it is a Job's, no number, for SCTP, or a long range"));
                    continue;
                };
                for port in ports {
                    match all
                        .iter_mut()
                        .find(|it| (it.number, it.is_udp) == (port.number, port.is_udp))
                    {
                        Some(same) if !same.is_published => *same = port,
                        Some(same) if port.is_published && port.outer != same.outer => {
                            self.note(
                                draft,
                                format!("port {} is published only once", port.number),
                            );
                        }
                        Some(_) => {}
                        None => all.push(port),
                    }
                }
            }
        }
        set_ports(
            &mut draft.container,
            all.iter()
                .map(|it| it.written("containerPort", None))
                .collect(),
        );
        all
    }

    /// `[[ADDRESS:]OUTER:]INNER[/PROTOCOL]`, or the same as a map.
    fn parse_ports(&self, written: &Value, may_publish: bool) -> Option<Vec<Port>> {
        let filled = |value: &Value| self.variables.fill(text(value), |_| true);
        let [address, outer, inner, protocol] = if written.is_object() {
            ["host_ip", "published", "target", "protocol"].map(|it| filled(&written[it]))
        } else {
            let short = filled(written);
            let (ports, protocol) = short.split_once('/').unwrap_or((&short, ""));
            let mut parts = ports.rsplitn(3, ':');
            let [inner, outer, address] = [(); 3].map(|()| parts.next().unwrap_or_default());
            [address, outer, inner, protocol].map(str::to_owned)
        };
        let range = |text: &str| {
            let (first, last) = text.split_once('-').unwrap_or((text, text));
            Some(
                first.trim().parse::<u16>().ok().filter(|it| *it > 0)?
                    ..=last.trim().parse().ok()?,
            )
        };
        // One that is bound to an address was not meant for everyone, whichever that is.
        let bound = address.trim_matches(['[', ']']);
        let is_open =
            bound.is_empty() || bound.parse::<IpAddr>().is_ok_and(|it| it.is_unspecified());
        let mut outer = range(&outer).into_iter().flatten();
        let port = |number| Port {
            number,
            is_udp: protocol.eq_ignore_ascii_case("udp"),
            is_published: may_publish && is_open,
            outer: outer.next(),
        };
        Some(
            range(&inner)
                .filter(|it| it.len() <= MOST_PORTS && !protocol.eq_ignore_ascii_case("sctp"))?
                .map(port)
                .collect(),
        )
    }

    /// Gives the workload its Service, and adds those for published ports and for aliases.
    pub(super) fn expose(&mut self, draft: &mut Draft<'_>, ports: &[Port]) {
        let name = self.names[draft.service].clone();
        if name != draft.service {
            self.note(
                draft,
                format!(
                    "is called `{name}`. Change that in the files and images that name it as a host"
                ),
            );
        }
        let aliases = self.aliases(draft);
        if draft.is_job {
            return;
        }
        let published = Vec::from_iter(ports.iter().filter(|it| it.is_published));
        let public_ports = Vec::from_iter(
            published
                .iter()
                .map(|it| it.written("port", it.node_port())),
        );
        let is_headless = self.services.len() > 1
            && (ports.is_empty() || self.may_be_called_otherwise(draft.service, ports));
        set(
            &mut draft.args,
            "service.clusterIP",
            is_headless.then_some("None"),
        );
        let selector = json!({"app.kubernetes.io/name": name});
        if !published.is_empty() {
            let mut service = json!({"external": true});
            let is_own = !is_headless && published.len() == ports.len();
            if !is_own || published.iter().any(|it| it.node_port().is_some()) {
                set_ports(&mut service, public_ports);
            }
            if is_own {
                draft.args["service"] = service;
            } else {
                service["selector"] = selector.clone();
                let public = self.new_name(&format!("{name}-public"), "service");
                draft
                    .companions
                    .insert(public, json!({"type": "k8s.service.v1", "args": service}));
            }
        }
        let moved = published.iter().filter(|it| it.node_port().is_none());
        let moved = IndexSet::<_>::from_iter(moved.map(|it| it.number.to_string()));
        if !moved.is_empty() {
            let moved = Vec::from_iter(moved).join(", ");
            self.note(draft, format!("what it published ({moved}) gets node ports that the cluster picks. Without `external` it stays inside"));
        }
        for alias in aliases {
            let own = self.new_name(&alias, "alias");
            if own == alias {
                let args = json!({"clusterIP": "None", "selector": selector});
                draft
                    .companions
                    .insert(own, json!({"type": "k8s.service.v1", "args": args}));
            } else {
                self.note(
                    draft,
                    format!("its other name `{alias}` cannot be a Service's: call it `{name}`"),
                );
            }
        }
    }

    /// Its other names. Those that it has anyway count only if something mentions them.
    fn aliases(&mut self, draft: &mut Draft<'_>) -> IndexSet<String> {
        let resolved = |value: &Value| self.variables.resolve(value.as_str()?);
        let own = [
            take(&mut draft.fields, "container_name"),
            draft.fields["hostname"].clone(),
        ];
        let texts = self.texts_of_others(draft.service);
        let is_mentioned =
            |name: &String| texts.iter().any(|it| mentions(it, name).next().is_some());
        let mut aliases = IndexSet::from_iter(own.iter().filter_map(resolved).filter(is_mentioned));
        let networks = take(&mut draft.fields, "networks");
        aliases.extend(
            entries(&networks)
                .flat_map(|(_, it)| items(&it["aliases"]))
                .filter_map(resolved),
        );
        take(&mut draft.fields, "links");
        let links = self
            .services
            .values()
            .flat_map(|it| items(&it["links"]))
            .filter_map(resolved);
        aliases.extend(links.filter_map(|it| {
            Some(
                it.strip_prefix(draft.service)?
                    .strip_prefix(':')?
                    .to_owned(),
            )
        }));
        aliases.shift_remove(draft.service);

        let names_of = |networks: &Value| {
            IndexSet::<_>::from_iter(entries(networks).map(|(it, _)| it.clone()))
        };
        let is_apart = self.services.values().any(|it| {
            !it["networks"].is_null() && names_of(&it["networks"]) != names_of(&networks)
        });
        let is_special = entries(&networks).any(|(name, settings)| {
            entries(settings).any(|(key, _)| key != "aliases")
                || ["internal", "external"]
                    .iter()
                    .any(|it| !self.model["networks"][name][it].is_null())
        });
        if !networks.is_null() && (is_apart || is_special) {
            self.note(draft, "`networks` is not carried over: every pod reaches every other, unless a `networkPolicy` says otherwise");
        }
        let hostname = self.carry(draft, "hostname", |it| {
            names::is_label(it).then(|| it.to_owned())
        });
        if hostname.is_some() && draft.pod["hostNetwork"].is_null() {
            set(&mut draft.pod, "hostname", hostname);
        }
        aliases
    }

    /// Whether another service may use a port of `service` that is not among `ports`.
    fn may_be_called_otherwise(&self, service: &str, ports: &[Port]) -> bool {
        let is_declared = |after: &str| {
            let digits = after
                .strip_prefix(':')
                .unwrap_or_default()
                .split(|it: char| !it.is_ascii_digit())
                .next();
            ports
                .iter()
                .any(|it| digits == Some(&it.number.to_string()))
        };
        self.services
            .iter()
            .filter(|(it, _)| *it != service)
            .any(|(_, other)| {
                let texts = self.texts_of(other);
                let calls = texts
                    .iter()
                    .flat_map(|text| mentions(text, service).map(|at| &text[at + service.len()..]));
                let calls = Vec::from_iter(calls);
                let is_needed = other["depends_on"].get(service).is_some()
                    || items(&other["links"])
                        .iter()
                        .any(|it| text(it).split(':').next() == Some(service));
                !calls.iter().all(|it| is_declared(it)) || (calls.is_empty() && is_needed)
            })
    }

    fn texts_of_others(&self, service: &str) -> Vec<String> {
        let others = self.services.iter().filter(|(it, _)| *it != service);
        others
            .flat_map(|(_, fields)| self.texts_of(fields))
            .collect()
    }

    /// All that may name a host in a service: its variables, commands, env files and mounted files.
    fn texts_of(&self, fields: &Value) -> Vec<String> {
        let mut texts = Vec::new();
        for key in ["environment", "command", "entrypoint"] {
            for_each_text(&mut fields[key].clone(), &mut |it| {
                let values =
                    marks(it).filter_map(|name| self.variables.used.get(name)?.value.clone());
                texts.extend(values.chain([self.variables.fill(it, |_| true)]));
            });
        }
        let env_files = items(&fields["env_file"]).iter().map(|it| &it["path"]);
        let binds = entries(&fields["volumes"]).map(|(_, it)| &it["source"]);
        for path in env_files
            .chain(binds)
            .map(|it| Path::new(text(it)))
            .filter(|it| self.is_in_project(it))
        {
            texts.extend(self.survey(path).texts);
        }
        texts
    }

    /// `word` with the new names of the services that have one, where they stand as hosts: in a
    /// URL, before a port, or alone if it `is_host`.
    pub(super) fn with_new_hosts(
        &mut self,
        draft: &Draft<'_>,
        word: &str,
        is_host: bool,
    ) -> String {
        let mut word = word.to_owned();
        let renamed = Vec::from_iter(
            self.names
                .iter()
                .filter(|(old, new)| *old != new)
                .map(|(old, new)| (*old, new.clone())),
        );
        for (old, new) in renamed {
            let mut filled = self
                .variables
                .fill(&word, |value| mentions(value, old).next().is_some());
            let is_meant = |at: &usize| {
                let has_port = filled[at + old.len()..]
                    .strip_prefix(':')
                    .is_some_and(|it| it.starts_with(|first: char| first.is_ascii_digit()));
                let is_login = filled[*at..]
                    .split('/')
                    .next()
                    .is_some_and(|it| it.contains('@'));
                !is_login
                    && (has_port
                        || filled[..*at].ends_with("://")
                        || filled[..*at].ends_with('@')
                        || (is_host && filled == old))
            };
            let starts = Vec::from_iter(mentions(&filled, old).filter(is_meant));
            for at in starts.iter().rev() {
                filled.replace_range(*at..at + old.len(), &new);
            }
            if !starts.is_empty() {
                word = filled;
            } else if mentions(&filled, old).next().is_some() {
                self.note(
                    draft,
                    format!(
                        "a variable or command has `{old}`. If that is the host, write `{new}`"
                    ),
                );
            }
        }
        word
    }

    pub(super) fn name_resolution(&mut self, draft: &mut Draft<'_>) {
        let mode = self.carry(draft, "network_mode", |it| {
            ["host", "bridge"].into_iter().find(|mode| *mode == it)
        });
        if mode == Some("host") {
            draft.pod["hostNetwork"] = true.into();
            draft.pod["dnsPolicy"] = "ClusterFirstWithHostNet".into();
            // Two pods cannot have the node's ports at once.
            set(
                &mut draft.args,
                "spec.strategy.type",
                Some("Recreate").filter(|_| !draft.is_job),
            );
        }
        for entry in listed(take(&mut draft.fields, "extra_hosts")) {
            let entry = self.variables.resolve(text(&entry)).unwrap_or_default();
            let (host, address) = entry.split_once(['=', ':']).unwrap_or((&entry, ""));
            match address.trim_matches(['[', ']']).parse::<IpAddr>() {
                Ok(ip) => push(
                    &mut draft.pod,
                    "hostAliases",
                    json!({"ip": ip, "hostnames": [host]}),
                ),
                Err(_) => self.note(
                    draft,
                    format!(
                        "`{host}` of `extra_hosts` is not carried over, since it has no address"
                    ),
                ),
            }
        }
    }
}
