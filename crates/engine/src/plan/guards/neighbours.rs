//! The HTTPRoutes that are not the project's, and the ports on which routes meet.

use std::collections::{BTreeSet, HashMap};

use lodestate_model::{Key, Target, json::items, listeners::GROUP};
use serde_json::Value;

use super::live;
use crate::{
    error::Result,
    kinds::routes,
    owner,
    plan::{context::Context, delete_check},
};

/// A Gateway, and the port there if that is known.
pub(super) type Port = (Key, Option<u64>);

/// An HTTPRoute of someone else's.
pub(super) struct Neighbour {
    /// How a message names it.
    pub(super) name: String,
    pub(super) route: Value,
    pub(super) ports: BTreeSet<Port>,
}

/// What one plan has learnt of them.
#[derive(Default)]
pub(super) struct Neighbours {
    /// The listeners of each Gateway: those that it has, and those that the project adds.
    listeners: HashMap<Key, Vec<Value>>,
    by_target: HashMap<String, Vec<Neighbour>>,
}

impl Neighbours {
    /// Those in the cluster of `key`. There are none if routes may not be listed.
    pub(super) async fn beside(
        &mut self,
        context: &Context,
        target: &Target,
        key: &Key,
    ) -> Result<&[Neighbour]> {
        if !self.by_target.contains_key(&key.target) {
            let cluster = context.observed.cluster(target).await?;
            let listed = delete_check::routes::list(&*cluster, "HTTPRoute").await?;
            let mut all = Vec::new();
            for route in listed.unwrap_or_default() {
                let key = Key::of(&key.target, &route);
                let name = match owner::project_of(&route) {
                    Some(owner) if owner == context.owner.name() => continue,
                    _ if context.desired.owner(&key).is_some() => continue,
                    Some(owner) => format!("the project `{}`, with {key},", owner::id_in(owner)),
                    None => key.to_string(),
                };
                let ports = self.ports(context, &key, &route).await?;
                all.push(Neighbour { name, route, ports });
            }
            self.by_target.insert(key.target.clone(), all);
        }
        Ok(&self.by_target[&key.target])
    }

    /// Where `route` takes requests.
    pub(super) async fn ports(
        &mut self,
        context: &Context,
        key: &Key,
        route: &Value,
    ) -> Result<BTreeSet<Port>> {
        let mut ports = BTreeSet::new();
        for (gateway, parent) in routes::parents(key, route) {
            if !self.listeners.contains_key(&gateway) {
                let live = live::read(context, &gateway, &format!("{GROUP}/v1")).await?;
                let wanted = context.desired.objects.values().map(|it| &it.wanted);
                let bodies = wanted.filter(|it| *it.key() == gateway).map(|it| it.body());
                let all = bodies
                    .chain(live.as_deref())
                    .flat_map(|it| items(&it["spec"]["listeners"]));
                self.listeners
                    .insert(gateway.clone(), all.cloned().collect());
            }
            let is_meant = |listener: &&Value| {
                [("sectionName", "name"), ("port", "port")]
                    .iter()
                    .all(|(given, own)| parent[given].is_null() || parent[given] == listener[own])
            };
            let meant = self.listeners[&gateway].iter().filter(is_meant);
            let mut numbers = Vec::from_iter(meant.map(|it| it["port"].as_u64()));
            numbers.extend(numbers.is_empty().then_some(None));
            ports.extend(numbers.into_iter().map(|it| (gateway.clone(), it)));
        }
        Ok(ports)
    }
}
