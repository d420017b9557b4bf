//! Turns links and hubs into inputs.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value};

use super::{
    Counterpart, Notes,
    format::{HubLink, Link, Project},
};
use crate::{Port, network};

type Counterparts<'a> = IndexMap<&'a str, Counterpart<'a>>;

/// The optional inputs that Highstate's components have too, so that its hubs inject into them.
const SHARED_OPTIONAL: [&str; 9] = [
    "accessPoint",
    "apiEndpoints",
    "dnsProviders",
    "endpoints",
    "extraNamespaces",
    "k8sCluster",
    "resources",
    "resticRepo",
    "tlsIssuers",
];

/// The port that stands for Highstate's port `name`.
fn port<'a>(ports: &'a [Port], name: &str) -> Option<&'a Port> {
    let other = match name {
        "l3Endpoints" | "l4Endpoints" | "l7Endpoints" => "endpoints",
        "repo" => "repository",
        "workload" => "existing",
        _ => name,
    };
    [name, other]
        .iter()
        .find_map(|name| ports.iter().find(|port| port.name == *name))
}

/// The `inputs` of the instance with this Highstate id.
pub(super) fn inputs(
    id: &str,
    source: &Project,
    counterparts: &Counterparts<'_>,
    notes: &mut Notes,
) -> Map<String, Value> {
    let instance = &source.instances[id];
    let component = counterparts[id].component;
    let mut wirer = Wirer {
        id,
        source,
        counterparts,
        notes,
        wired: IndexMap::new(),
    };
    for (name, links) in &instance.inputs {
        if let Some(input) = wirer.input(name) {
            links.iter().for_each(|link| wirer.connect(link, input));
        }
    }
    let injected = wirer.bundled(&instance.injection_inputs);
    let is_shared = |input: &&Port| {
        input.required
            || SHARED_OPTIONAL.contains(&input.name.as_str())
            || (input.name == "namespace" && component.meta.id == "k8s.reduced-access-cluster.v1")
    };
    for input in component.inputs().iter().filter(is_shared) {
        wirer.offer(&injected, input);
    }
    for (name, hubs) in &instance.hub_inputs {
        let links = wirer.bundled(hubs);
        if let Some(input) = wirer.input(name) {
            wirer.offer(&links, input);
        }
    }
    wirer.finish()
}

struct Wirer<'a> {
    id: &'a str,
    source: &'a Project,
    counterparts: &'a Counterparts<'a>,
    notes: &'a mut Notes,
    /// By the input's name: whether it takes several, and its wires.
    wired: IndexMap<&'a str, (bool, IndexSet<String>)>,
}

impl<'a> Wirer<'a> {
    fn note(&mut self, message: String) {
        self.notes.add(Some(self.id), message);
    }

    fn input(&mut self, name: &str) -> Option<&'a Port> {
        let component = self.counterparts[self.id].component;
        let input = port(component.inputs(), name);
        if input.is_none() {
            self.note(format!(
                "the input `{name}` is left out: `{}` has none like it",
                component.meta.id
            ));
        }
        input
    }

    /// The name of a link's instance and its output, if both have counterparts.
    fn output(&self, link: &Link) -> Option<(&'a str, &'a Port)> {
        let counterpart = self.counterparts.get(link.instance_id.as_str())?;
        Some((
            &counterpart.name,
            port(counterpart.component.outputs(), &link.output)?,
        ))
    }

    fn connect(&mut self, link: &Link, input: &'a Port) {
        let Some((instance, output)) = self.output(link) else {
            let output = &link.output;
            let from = &link.instance_id;
            return self.note(format!(
                "`{}` loses `{output}` of {from}, which is not carried over",
                input.name
            ));
        };
        let path = [instance, &output.name]
            .into_iter()
            .chain(link.path.as_deref())
            .collect::<Vec<_>>()
            .join(".");
        self.wired
            .entry(&input.name)
            .or_insert((input.multiple, IndexSet::new()))
            .1
            .insert(path);
    }

    /// Every link in these hubs and in those that feed them.
    fn bundled(&mut self, hubs: &'a [HubLink]) -> Vec<&'a Link> {
        let mut ids: IndexSet<_> = hubs.iter().map(|hub| &hub.hub_id).collect();
        let mut links = IndexSet::new();
        for next in 0.. {
            let Some(id) = ids.get_index(next).copied() else {
                break;
            };
            let Some(hub) = self.source.hubs.get(id) else {
                self.note(format!(
                    "the hub {id} is left out: the file does not have it"
                ));
                continue;
            };
            links.extend(&hub.inputs);
            ids.extend(hub.injection_inputs.iter().map(|hub| &hub.hub_id));
        }
        let (usable, lost): (Vec<_>, Vec<_>) = links
            .into_iter()
            .partition(|link| self.output(link).is_some());
        for Link {
            output,
            instance_id,
            ..
        } in lost
        {
            self.note(format!(
                "a hub offered it `{output}` of {instance_id}, which is not carried over"
            ));
        }
        usable
    }

    /// Connects those of a hub's links that are of the input's own type, as Highstate does.
    fn offer(&mut self, links: &[&Link], input: &'a Port) {
        let Some(wanted) = &input.entity else { return };
        let own = self.id;
        for link in links.iter().filter(|link| link.instance_id != own) {
            let Some(entity) = self
                .output(link)
                .and_then(|(_, output)| output.entity.as_ref())
            else {
                continue;
            };
            let fits = match &link.path {
                Some(path) => entity.field_of(&wanted.id) == Some(path),
                // One input here stands for Highstate's three levels of endpoints.
                None => {
                    entity.id == wanted.id || (wanted.id == network::L3 && entity.is(network::L3))
                }
            };
            if fits {
                self.connect(link, input);
            }
        }
    }

    fn finish(mut self) -> Map<String, Value> {
        let mut inputs = Map::new();
        for (name, (multiple, wires)) in std::mem::take(&mut self.wired) {
            let mut wires: Vec<_> = wires.into_iter().collect();
            if !multiple && wires.len() > 1 {
                let rest = wires.split_off(1).join("`, `");
                self.note(format!(
                    "`{name}` takes one entity, so it has `{}` and not `{rest}`",
                    wires[0]
                ));
            }
            inputs.insert(
                name.to_owned(),
                if multiple {
                    wires.into()
                } else {
                    wires.concat().into()
                },
            );
        }
        inputs
    }
}
