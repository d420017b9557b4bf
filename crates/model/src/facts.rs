//! What instances tell each other, and the rule by which a project is evaluated until
//! that settles. The engine and [`crate::Rehearsal`] both loop by this.

use std::{
    any::{Any, TypeId},
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    Error, Mode, Object, Result, SecretScope,
    clients::{self, Guarded},
    pods::HostPods,
    question::Defined,
};

/// Facts settle in two or three passes unless a unit contradicts itself.
const MOST_PASSES: usize = 12;

/// Something that was made of the facts under one topic.
pub type Summary = Arc<dyn Any + Send + Sync>;

/// Something that one instance tells all the others.
#[derive(Clone, Debug, PartialEq)]
pub struct Fact {
    /// Who shared it.
    pub instance: String,
    /// What was shared.
    pub value: Value,
}

/// What was shared under one topic.
#[derive(Clone, Default)]
pub struct Topic {
    /// The facts, ordered by instance name.
    pub facts: Arc<[Fact]>,
    /// The secrets that stand in them, and so reach whoever reads them.
    pub secrets: SecretScope,
}

/// One instance's facts, each with its topic, and the secrets that the instance knows.
type Shared = (Vec<(String, Value)>, SecretScope);

/// The facts of one pass over a project. Units read what the pass before shared, so the
/// order in which they are called does not matter.
#[derive(Default)]
pub struct Exchange {
    passes_before: usize,
    topics: Arc<HashMap<String, Topic>>,
    /// By instance. One that this pass does not call keeps its facts: they may be why its
    /// dependency failed.
    shared: Mutex<BTreeMap<String, Arc<Shared>>>,
    topics_read: Mutex<HashSet<String>>,
    /// What units have made of the facts, by topic and type.
    summaries: Mutex<HashMap<(String, TypeId), Summary>>,
}

impl Exchange {
    /// What the pass before shared under `topic`. If this pass changes it, there will be another.
    pub fn read(&self, topic: &str) -> Topic {
        self.topics_read.lock().insert(topic.to_owned());
        self.topics.get(topic).cloned().unwrap_or_default()
    }

    /// What `make` makes of the facts under `topic`, made once for each `sort`.
    pub fn summary(&self, topic: &str, sort: TypeId, make: &dyn Fn(&[Fact]) -> Summary) -> Summary {
        let facts = self.read(topic).facts;
        self.summaries
            .lock()
            .entry((topic.to_owned(), sort))
            .or_insert_with(|| make(&facts))
            .clone()
    }

    /// Takes an instance's `facts`, and adds one for each CustomResourceDefinition that it owns,
    /// and for each object whose pods are in the host network or are a server's clients. It was
    /// `given` these args and inputs.
    pub fn share(
        &self,
        instance: &str,
        mut facts: Vec<(String, Value)>,
        given: [&Value; 2],
        objects: &[Object],
        secrets: &SecretScope,
    ) {
        let [servers, carriers] = [Guarded::TOPIC, clients::CARRIERS].map(|it| self.read(it).facts);
        facts.extend(clients::facts_of(
            instance, given, objects, &servers, &carriers,
        ));
        for object in objects {
            let host_pods =
                HostPods::of(object).map(|pods| (HostPods::topic(&object.target.id), json!(pods)));
            facts.extend(host_pods);
            if object.mode == Mode::Own && Defined::is_crd(&object.body) {
                facts.push((
                    Defined::topic(&object.target.id),
                    json!(Defined::of(&object.body)),
                ));
            }
        }
        if facts.is_empty() {
            self.shared.lock().remove(instance);
        } else {
            self.shared
                .lock()
                .insert(instance.to_owned(), Arc::new((facts, secrets.clone())));
        }
    }

    /// Labels the pods of those `objects` that a server could not admit otherwise. This
    /// comes after they were shared, so that the label is no part of what tells them.
    pub fn label_clients(&self, objects: &mut [Object]) {
        let servers = self.read(Guarded::TOPIC).facts;
        if servers.is_empty() {
            return;
        }
        let lacks_labels = objects.iter().any(clients::lacks_labels);
        let servers = servers
            .iter()
            .filter(|it| lacks_labels || it.value["is_foreign"] == true);
        let with_clients = |server: Guarded| {
            let clients = self.read(&server.clients()).facts;
            (server, clients)
        };
        let servers = servers.flat_map(|it| Guarded::deserialize(&it.value));
        clients::label(&Vec::from_iter(servers.map(with_clients)), objects);
    }

    /// Ends a pass. Returns the exchange for another, or `None` if all that was read
    /// still holds and nothing else `is_outdated`.
    pub fn next_pass(&self, is_outdated: bool) -> Result<Option<Self>> {
        let next = Self {
            passes_before: self.passes_before + 1,
            ..self.settled()
        };
        let facts =
            |exchange: &Self, topic: &String| exchange.topics.get(topic).map(|it| it.facts.clone());
        if !is_outdated
            && self
                .topics_read
                .lock()
                .iter()
                .all(|topic| facts(self, topic) == facts(&next, topic))
        {
            return Ok(None);
        }
        if next.passes_before == MOST_PASSES {
            return Err(Error::new(
                "what the instances share with each other never settles: one of their components is not pure",
            ));
        }
        Ok(Some(next))
    }

    /// An exchange that starts from all that has been shared so far.
    pub fn settled(&self) -> Self {
        let shared = self.shared.lock().clone();
        let mut gathered = HashMap::<&String, (Vec<Fact>, SecretScope)>::new();
        for (instance, (facts, known)) in shared.iter().map(|(instance, it)| (instance, &**it)) {
            for (topic, value) in facts {
                let (facts, secrets) = gathered.entry(topic).or_default();
                secrets.receive(known, value);
                facts.push(Fact {
                    instance: instance.clone(),
                    value: value.clone(),
                });
            }
        }
        let topics = gathered.into_iter().map(|(topic, (facts, secrets))| {
            (
                topic.clone(),
                Topic {
                    facts: facts.into(),
                    secrets,
                },
            )
        });
        Self {
            topics: Arc::new(topics.collect()),
            shared: Mutex::new(shared),
            ..Self::default()
        }
    }
}
