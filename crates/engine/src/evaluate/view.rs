//! The world as one instance sees it, and which secrets reach it from there.

use std::{
    any::TypeId,
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use futures::future::try_join_all;
use jiff::Timestamp;
use lodestate_model::{
    Exchange, Fact, Identity, Key, Observer, Question, Remembered, SecretScope, Summary, Target,
    chart::Render,
    json::{items, text},
    kustomize::Build,
    names,
    question::{Documents, Get, List},
    unknown,
};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::{
    call::Prepared,
    decoy,
    evaluated::{Followed, Unknowns},
    evaluator::Evaluator,
    look_alikes::LookAlikes,
    vars,
};
use crate::{
    error::Result,
    exposure,
    helm::{Rendering, Secrecy},
    inputs::documents,
    kinds,
    state::{Section, StoredValue, ValueKey},
};

pub(super) struct View<'a> {
    pub(super) evaluator: &'a Evaluator,
    exchange: &'a Exchange,
    identity: &'a Identity,
    /// The secrets that a read may bring: the project's, and those of the instance's dependencies.
    nearby: Vec<&'a SecretScope>,
    /// What is unknown in the outputs of the instance's dependencies.
    pub(super) unknowns: Unknowns,
    pub(super) answers: HashMap<String, Arc<Value>>,
    /// The secrets that its call holds.
    pub(super) given: &'a SecretScope,
    /// Those of them that have no decoy, and all that it has met since.
    certain: Mutex<SecretScope>,
    look_alikes: LookAlikes,
    /// The files that it has read and that hold nothing.
    pub(super) empty_files: Mutex<BTreeSet<String>>,
    /// The stored values that the unit's current call has used.
    pub(super) remembered: Mutex<BTreeSet<ValueKey>>,
    /// The Secrets and ConfigMaps whose content the unit's current call has asked for.
    pub(super) followed: Mutex<BTreeMap<Key, Followed>>,
    /// The live objects that it has looked at.
    pub(super) observed: Vec<(Target, Value)>,
    /// The charts that it has had rendered, each with its question.
    pub(super) renders: Vec<(Value, Rendering)>,
    /// The result of a kustomization that was built with a placeholder.
    pub(super) blurred_build: Mutex<Option<Arc<Value>>>,
}

enum Fetched {
    Object(Get, Option<Arc<Value>>),
    Chart(Rendering),
    Other(Arc<Value>),
}

fn question_id(topic: &str, question: &Value) -> String {
    format!("{topic}:{}", names::digest(question))
}

/// Where state keeps a unit's value.
pub(super) fn value_key(value: Remembered<'_>) -> ValueKey {
    match value.instance {
        Some(instance) => ValueKey::new(Section::Instances, format!("{instance}:{}", value.name)),
        None => ValueKey::new(Section::Shared, value.name),
    }
}

/// Whether a placeholder in the question for a chart's render can end up anywhere in the answer.
pub(super) fn blurs_render(question: &Value) -> bool {
    ["values", "release", "namespace"]
        .iter()
        .any(|field| unknown::within(&question[field]))
}

impl<'a> View<'a> {
    /// The view of an instance with this `call`, and whose dependencies know `upstream`.
    pub(super) fn new(
        evaluator: &'a Evaluator,
        exchange: &'a Exchange,
        identity: &'a Identity,
        call: &'a Prepared,
        upstream: &[&'a SecretScope],
        unknowns: Unknowns,
    ) -> Self {
        Self {
            evaluator,
            exchange,
            identity,
            nearby: [&[&evaluator.secrets.all][..], upstream].concat(),
            unknowns,
            answers: HashMap::new(),
            given: &call.given,
            certain: Mutex::new(call.certain.clone()),
            look_alikes: LookAlikes::of(call),
            empty_files: Mutex::default(),
            remembered: Mutex::default(),
            followed: Mutex::default(),
            observed: Vec::new(),
            renders: Vec::new(),
            blurred_build: Mutex::default(),
        }
    }

    /// Every secret that has reached the instance.
    pub(super) fn secrets(&self) -> SecretScope {
        let mut secrets = self.certain();
        secrets.join(self.given);
        secrets
    }

    /// Those that a decoy cannot tell from look-alikes.
    pub(super) fn certain(&self) -> SecretScope {
        self.certain.lock().clone()
    }

    /// Fetches the answers for the unit's next call. False if the run may not reach far
    /// enough for one. `decoy_values` are those of the next chart, as the unit gives them
    /// with decoys.
    pub(super) async fn fetch(
        &mut self,
        questions: Vec<(&'static str, Value)>,
        decoy_values: Option<&Value>,
    ) -> Result<bool> {
        let secrets = self.secrets();
        let mut fetches = Vec::new();
        for (topic, question) in &questions {
            fetches.push(self.fetch_one(topic, question, &secrets, decoy_values));
        }
        let Some(fetched) = try_join_all(fetches)
            .await?
            .into_iter()
            .collect::<Option<Vec<_>>>()
        else {
            return Ok(false);
        };
        for ((_, question), (id, fetched)) in questions.into_iter().zip(fetched) {
            let answer = match fetched {
                Fetched::Object(Get { target, object }, live) => {
                    live.iter().for_each(|live| self.read_object(live));
                    self.observed.push((target, object));
                    live.unwrap_or_default()
                }
                Fetched::Chart(rendering) => {
                    let answer = rendering.answer.clone();
                    if rendering.looks_up {
                        self.receive(&answer);
                    }
                    rendering.hidden.iter().for_each(|text| self.conceal(text));
                    self.empty_files
                        .get_mut()
                        .extend(rendering.risks.empty_parts.clone());
                    self.renders.push((question, rendering));
                    answer
                }
                Fetched::Other(answer) => answer,
            };
            self.answers.insert(id, answer);
        }
        self.remembered.get_mut().clear();
        self.followed.get_mut().clear();
        Ok(true)
    }

    async fn fetch_one(
        &self,
        topic: &str,
        question: &Value,
        secrets: &SecretScope,
        decoy_values: Option<&Value>,
    ) -> Result<Option<(String, Fetched)>> {
        let Evaluator {
            sources,
            charts,
            drafts,
            ..
        } = self.evaluator;
        let id = question_id(topic, question);
        let fetched = match topic {
            Get::TOPIC => {
                let question = Get::deserialize(question)?;
                let live = Box::pin(sources.get(&question)).await?;
                Some(Fetched::Object(question, live))
            }
            Render::TOPIC => {
                let is_provisional =
                    self.unknowns.opaque || (self.unknowns.in_outputs && blurs_render(question));
                let values = &question["values"];
                let mut with_decoys = decoy_values.unwrap_or(values).clone();
                match decoy_values {
                    Some(_) => decoy::substitute(&mut with_decoys, &self.certain()),
                    None => decoy::substitute(&mut with_decoys, secrets),
                }
                let secrecy = Secrecy {
                    secrets,
                    decoy_values: Some(with_decoys).filter(|it| it != values),
                    decoy_credentials: decoy::for_credentials(values, secrets),
                };
                let question = vars::added_to(question, self.evaluator, &self.identity.instance);
                let render = charts.render(self.identity, &question, &secrecy, is_provisional);
                let masker = &sources.targets.masker;
                Box::pin(render)
                    .await
                    .inspect_err(|_| exposure::learn_credentials(masker, values))?
                    .map(Fetched::Chart)
            }
            _ => {
                let stored = (topic == Build::TOPIC).then(|| drafts.get(&self.build_key()));
                let stored = stored.flatten().map(|it| it.value);
                let answer = sources.answer(&id, topic, question, secrets, stored);
                answer.await?.map(Fetched::Other)
            }
        };
        Ok(fetched.map(|fetched| (id, fetched)))
    }

    /// Where state keeps the result of the instance's kustomization.
    fn build_key(&self) -> ValueKey {
        value_key(Remembered {
            instance: Some(&self.identity.original),
            name: "kustomization",
            disposable: true,
        })
    }

    /// Takes in the result of a kustomization, and keeps it for later runs.
    fn read_build(&self, question: &Value, answer: &Arc<Value>) {
        let built = &answer["Ok"];
        self.conceal_all(&built["secrets"]);
        let empty = items(&built["empty_files"]).iter();
        self.empty_files
            .lock()
            .extend(empty.map(|it| text(it).to_owned()));
        if unknown::within(question) {
            *self.blurred_build.lock() = Some(answer.clone());
        }
        let value = StoredValue::new(answer.clone(), true);
        self.evaluator.drafts.set(self.build_key(), value);
        self.remembered.lock().insert(self.build_key());
    }

    fn conceal_all(&self, texts: &Value) {
        items(texts).iter().for_each(|it| self.conceal(text(it)));
    }

    /// A live object brings the secrets that it says it was written with, and those in a
    /// Secret's data.
    fn read_object(&self, live: &Value) {
        let exposed = exposure::recall(&self.evaluator.sources.targets.masker, live);
        self.certain.lock().join(&exposed);
        if kinds::of(&Key::of("", live)).is_secret {
            self.receive(&live["data"]);
        }
    }

    fn receive(&self, value: &Value) {
        let mut secrets = self.certain.lock();
        self.nearby
            .iter()
            .for_each(|nearby| secrets.receive(nearby, value));
    }
}

impl Observer for View<'_> {
    fn answer(&self, topic: &str, question: &Value) -> Option<Arc<Value>> {
        let sources = &self.evaluator.sources;
        // With no cluster there is nothing to fetch, which spares most units their second call.
        if topic == Get::TOPIC && !sources.targets.access.clusters().reachable {
            return Some(Arc::default());
        }
        let id = question_id(topic, question);
        let answer = self
            .answers
            .get(&id)
            .cloned()
            .or_else(|| sources.known(&id))?;
        if topic == List::TOPIC {
            items(&answer["Items"])
                .iter()
                .for_each(|live| self.read_object(live));
        }
        if topic == Build::TOPIC {
            self.read_build(question, &answer);
        }
        for document in items(&answer).iter().filter(|_| topic == Documents::TOPIC) {
            self.conceal_all(&document["secrets"]);
        }
        let is_empty = |document: &&Value| documents::is_empty(&document["value"]);
        if topic == Documents::TOPIC && items(&answer).iter().any(|it| is_empty(&it)) {
            let (empty, others): (Vec<_>, Vec<_>) = items(&answer).iter().partition(is_empty);
            let origins = empty.into_iter().map(|it| &it["origin"]);
            let alone = origins.filter(|origin| others.iter().all(|it| it["origin"] != **origin));
            self.empty_files
                .lock()
                .extend(alone.map(|origin| sources.files.name(text(origin))));
            return Some(Arc::new(others.into_iter().cloned().collect()));
        }
        Some(answer)
    }

    fn facts(&self, topic: &str) -> Arc<[Fact]> {
        let topic = self.exchange.read(topic);
        self.certain.lock().join(&topic.secrets);
        topic.facts
    }

    fn summary(&self, topic: &str, sort: TypeId, make: &dyn Fn(&[Fact]) -> Summary) -> Summary {
        self.facts(topic);
        self.exchange.summary(topic, sort, make)
    }

    fn remember(
        &self,
        value: Remembered<'_>,
        update: &mut dyn FnMut(Option<&Value>) -> lodestate_model::Result<Value>,
    ) -> lodestate_model::Result<Value> {
        let key = value_key(value);
        let kept = self
            .evaluator
            .drafts
            .update(&key, value.disposable, update)?;
        self.remembered.lock().insert(key);
        Ok(kept)
    }

    fn content(&self, key: &Key) -> Option<String> {
        let mut followed = self.followed.lock();
        let known = followed.entry(key.clone());
        known
            .or_insert_with(|| self.evaluator.contents.of(key))
            .digest
            .clone()
    }

    fn referenced(&self) -> &[Vec<Value>] {
        let Evaluator {
            project,
            instances,
            referenced,
            ..
        } = self.evaluator;
        let index = instances.index_of(&self.identity.instance);
        index.map_or(&[], |it| {
            &referenced.get_or_init(|| project.referenced_paths())[it]
        })
    }

    fn now(&self) -> Timestamp {
        self.evaluator.now
    }

    fn conceal(&self, secret: &str) {
        self.certain
            .lock()
            .extend(self.evaluator.sources.targets.masker.learn(secret));
    }

    fn is_secret(&self, text: &str) -> bool {
        self.certain.lock().finds(text)
            || (self.given.finds(text) && !self.look_alikes.has(None, text))
    }

    fn secrets_in(&self, text: &str) -> Vec<String> {
        let spans = self.secrets().spans(text).into_iter();
        spans.map(|span| text[span].to_owned()).collect()
    }

    fn is_secret_in(&self, field: &str, text: &str) -> bool {
        self.certain.lock().finds(text)
            || (self.is_secret(text) && !self.look_alikes.has(Some(field), text))
    }
}
