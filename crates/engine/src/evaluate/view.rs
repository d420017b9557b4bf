//! The world as one instance sees it, and which secrets reach it from there.

use std::{
    any::TypeId,
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use futures::future::try_join_all;
use jiff::Timestamp;
use lodestate_model::{
    Exchange, Fact, Identity, Key, Observer, Question, Remembered, SecretScope, Summary, Target,
    chart::Render,
    json::items,
    later, names,
    question::{Get, List},
};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;

use super::{evaluated::Unknowns, evaluator::Evaluator};
use crate::{
    error::Result,
    exposure,
    helm::Rendering,
    kinds,
    state::{Section, ValueKey},
};

pub(super) struct View<'a> {
    evaluator: &'a Evaluator,
    exchange: &'a Exchange,
    identity: &'a Identity,
    /// The secrets that a read may bring: the project's, and those of the instance's dependencies.
    nearby: [&'a SecretScope; 2],
    /// What is unknown in the outputs of the instance's dependencies.
    pub(super) unknowns: Unknowns,
    answers: HashMap<String, Arc<Value>>,
    pub(super) secrets: Mutex<SecretScope>,
    /// The stored values that the unit's current call has used.
    pub(super) remembered: Mutex<BTreeSet<ValueKey>>,
    /// The live objects that it has looked at.
    pub(super) observed: Vec<(Target, Value)>,
    /// The charts that it has had rendered, each with its question.
    pub(super) renders: Vec<(Value, Rendering)>,
}

enum Fetched {
    Object(Get, Option<Arc<Value>>),
    Chart(Rendering),
    Other(Arc<Value>),
}

fn question_id(topic: &str, question: &Value) -> String {
    format!("{topic}:{}", names::digest(question))
}

/// Whether a placeholder in the question for a chart's render can end up anywhere in the answer.
pub(super) fn blurs_render(question: &Value) -> bool {
    ["values", "release", "namespace"]
        .iter()
        .any(|field| later::within(&question[field]))
}

impl<'a> View<'a> {
    /// The view of an instance that knows `secrets`, and whose dependencies know `upstream`.
    pub(super) fn new(
        evaluator: &'a Evaluator,
        exchange: &'a Exchange,
        identity: &'a Identity,
        secrets: SecretScope,
        upstream: &'a SecretScope,
        unknowns: Unknowns,
    ) -> Self {
        Self {
            evaluator,
            exchange,
            identity,
            nearby: [&evaluator.secrets.all, upstream],
            unknowns,
            answers: HashMap::new(),
            secrets: Mutex::new(secrets),
            remembered: Mutex::default(),
            observed: Vec::new(),
            renders: Vec::new(),
        }
    }

    /// Fetches the answers for the unit's next call. False if the run may not reach far
    /// enough for one.
    pub(super) async fn fetch(&mut self, questions: Vec<(&'static str, Value)>) -> Result<bool> {
        let secrets = self.secrets.lock().clone();
        let mut fetches = Vec::new();
        for (topic, question) in &questions {
            fetches.push(self.fetch_one(topic, question, &secrets));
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
                    self.renders.push((question, rendering));
                    answer
                }
                Fetched::Other(answer) => answer,
            };
            self.answers.insert(id, answer);
        }
        self.remembered.get_mut().clear();
        Ok(true)
    }

    async fn fetch_one(
        &self,
        topic: &str,
        question: &Value,
        secrets: &SecretScope,
    ) -> Result<Option<(String, Fetched)>> {
        let Evaluator {
            sources, charts, ..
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
                Box::pin(charts.render(self.identity, question, secrets, is_provisional))
                    .await?
                    .map(Fetched::Chart)
            }
            _ => sources
                .answer(&id, topic, question, secrets)
                .await?
                .map(Fetched::Other),
        };
        Ok(fetched.map(|fetched| (id, fetched)))
    }

    /// A live object brings the secrets that it says it was written with, and those in a
    /// Secret's data.
    fn read_object(&self, live: &Value) {
        let exposed = exposure::recall(&self.evaluator.sources.targets.masker, live);
        self.secrets.lock().join(&exposed);
        if kinds::of(&Key::of("", live)).is_secret {
            self.receive(&live["data"]);
        }
    }

    fn receive(&self, value: &Value) {
        let mut secrets = self.secrets.lock();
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
        Some(answer)
    }

    fn facts(&self, topic: &str) -> Arc<[Fact]> {
        let topic = self.exchange.read(topic);
        self.secrets.lock().join(&topic.secrets);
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
        let key = match value.instance {
            Some(instance) => {
                ValueKey::new(Section::Instances, format!("{instance}:{}", value.name))
            }
            None => ValueKey::new(Section::Shared, value.name),
        };
        let kept = self
            .evaluator
            .drafts
            .update(&key, value.disposable, update)?;
        self.remembered.lock().insert(key);
        Ok(kept)
    }

    fn now(&self) -> Timestamp {
        self.evaluator.now
    }

    fn conceal(&self, secret: &str) {
        self.secrets
            .lock()
            .extend(self.evaluator.sources.targets.masker.learn(secret));
    }

    fn is_secret(&self, text: &str) -> bool {
        self.secrets.lock().finds(text)
    }
}
