//! Who the clients of a database server are, so that its network policy admits no others.
//!
//! The server shares its host and passwords as *marks*. An instance whose args or inputs have
//! one is a client with all its pods. Its Secrets and ConfigMaps then *carry* the mark to any
//! pod that uses them.
//!
//! A server that is among its project's outputs cannot know its clients. It admits the pods with
//! a [label](Guarded::label), which each project that reads it puts on those that are.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Fact, Key, Mode, Object, Role,
    json::{any_text, entries},
    names, pods,
};

/// A shorter password may stand in a text by chance.
const SHORTEST_MARK: usize = 12;
/// For the pods of a client that have no label, as those of a CronJob may.
const OWN_LABEL: &str = "lodestate.dev/client";

/// The fact that a server admits only those who know it.
#[derive(Serialize, Deserialize)]
pub struct Guarded {
    /// The id of its cluster.
    pub cluster: String,
    /// The DNS name of its Service.
    pub host: String,
    /// The password of one of its users.
    pub password: String,
    /// Whether another project runs it.
    #[serde(default)]
    pub is_foreign: bool,
}

/// The fact that some pods are a server's clients.
#[derive(Serialize, Deserialize)]
pub struct Client {
    /// Their namespace; none for any.
    pub namespace: Option<String>,
    /// The labels that they keep from one release to the next.
    pub labels: Value,
    /// Whether they are in their node's network, where no selector matches them.
    pub is_on_host: bool,
}

/// The fact that a Secret or ConfigMap may hold a server's mark.
#[derive(Serialize, Deserialize)]
struct Carrier {
    object: Key,
    clients: String,
}

pub(crate) const CARRIERS: &str = "carriers";

impl Guarded {
    /// Where these facts are shared.
    pub const TOPIC: &str = "guarded-servers";

    /// Where its [`Client`]s are.
    pub fn clients(&self) -> String {
        format!("clients/{}/{}", self.cluster, self.host)
    }

    /// The label of its clients in other projects.
    pub fn label(&self) -> String {
        let digest = names::digest(&json!(self.host));
        format!("client.lodestate.dev/{digest:.16}")
    }

    /// Whether whoever has `text` knows it.
    pub fn is_marked_in(&self, text: &str) -> bool {
        let starts_name =
            |(at, _)| !text[..at].ends_with(|it: char| it.is_alphanumeric() || it == '-');
        text.match_indices(&self.host).any(starts_name)
            || (self.password.len() >= SHORTEST_MARK && text.contains(&self.password))
    }
}

/// The facts of `instance`, which was `given` these args and inputs, and declares `objects`.
pub(crate) fn facts_of(
    instance: &str,
    given: [&Value; 2],
    objects: &[Object],
    servers: &[Fact],
    carriers: &[Fact],
) -> Vec<(String, Value)> {
    let mut facts = Vec::new();
    let owned = || objects.iter().filter(|it| it.mode == Mode::Own);
    for fact in servers {
        let Ok(server) = Guarded::deserialize(&fact.value) else {
            continue;
        };
        let has_mark = |value: &&Value| any_text(value, &mut |text| server.is_marked_in(text));
        if fact.instance != instance && !given.iter().any(has_mark) {
            continue;
        }
        for object in owned().filter(|it| it.target.id == server.cluster) {
            facts.extend(client(object).map(|it| (server.clients(), it)));
            let is_derived = matches!(object.role, Some(Role::Content(_)));
            let key = placed(object);
            if (key.is("", "Secret") || key.is("", "ConfigMap")) && !is_derived {
                let carrier = Carrier {
                    object: key,
                    clients: server.clients(),
                };
                facts.push((CARRIERS.to_owned(), json!(carrier)));
            }
        }
    }
    for carrier in carriers
        .iter()
        .flat_map(|it| Carrier::deserialize(&it.value))
    {
        let users = owned().filter(|it| uses(it, &carrier.object));
        facts.extend(
            users
                .filter_map(client)
                .map(|it| (carrier.clients.clone(), it)),
        );
    }
    facts
}

/// Whether `object` has pods that only a [label of their own](OWN_LABEL) can tell from others.
pub(crate) fn lacks_labels(object: &Object) -> bool {
    client(object).is_some_and(|it| it["labels"][OWN_LABEL].is_string())
}

/// Gives the pods of `objects` the labels by which `servers` admit them. Each comes with its clients.
pub(crate) fn label(servers: &[(Guarded, Arc<[Fact]>)], objects: &mut [Object]) {
    for object in objects.iter_mut().filter(|it| it.mode == Mode::Own) {
        let (Some(own), Some(template)) = (client(object), pods::template_mut(&mut object.body))
        else {
            continue;
        };
        let admitting = servers
            .iter()
            .filter(|(_, clients)| clients.iter().any(|it| it.value == own));
        for (server, _) in admitting {
            if server.is_foreign {
                template["metadata"]["labels"][server.label()] = "true".into();
            } else if let Some(value) = own["labels"].get(OWN_LABEL) {
                template["metadata"]["labels"][OWN_LABEL] = value.clone();
            }
        }
    }
}

/// Its key once it is in its namespace.
fn placed(object: &Object) -> Key {
    let mut key = object.key();
    if key.namespace.is_empty() {
        key.namespace = object.default_namespace.clone().unwrap_or_default();
    }
    key
}

fn uses(workload: &Object, content: &Key) -> bool {
    let own = placed(workload);
    let used = pods::template(&workload.body).map(|it| pods::uses(&it["spec"]));
    let mut used = used.into_iter().flatten();
    own.target == content.target
        && own.namespace == content.namespace
        && used.any(|it| it.kind == content.kind && it.name == content.name)
}

/// None if it has no pods.
fn client(object: &Object) -> Option<Value> {
    let template = pods::template(&object.body)?;
    let key = placed(object);
    let by_name = match key.is("batch", "Job") && !key.name.is_empty() {
        true => json!({"job-name": key.name}),
        false => json!({OWN_LABEL: format!("{:.16}", names::digest(&json!([key.kind, key.name])))}),
    };
    let choices = [
        &object.body["spec"]["selector"]["matchLabels"],
        &template["metadata"]["labels"],
        &by_name,
    ];
    let labels = choices
        .into_iter()
        .find(|it| entries(it).next().is_some())?;
    Some(json!(Client {
        namespace: Some(key.namespace),
        labels: labels.clone(),
        is_on_host: template["spec"]["hostNetwork"] == true,
    }))
}
