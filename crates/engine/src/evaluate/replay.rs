//! Calling a unit once more, with decoys for its short secrets or with other placeholders.

use std::{any::TypeId, collections::HashMap, sync::Arc};

use jiff::Timestamp;
use lodestate_model::{
    Component, Context, Evaluation, Fact, Identity, Key, Masker, Object, Observer, Question,
    Registry, Remembered, Role, SecretScope, Summary, chart::Render, json, project::Call,
    question::Get,
};
use parking_lot::Mutex;
use serde_json::Value;

use super::{
    decoy,
    view::{View, value_key},
};

/// What a unit has made of the decoys.
pub(super) struct Outcome {
    /// None if it has failed, or has asked something that only real values can.
    pub(super) result: Option<(Evaluation, Value)>,
    /// The values of each chart that it has asked for, in order.
    pub(super) chart_values: Vec<Value>,
}

impl Outcome {
    /// Gives the objects that are named by their content the names that they have in
    /// `real`. Their digests are keyed, and would make the rest of a name look as if made
    /// from a secret.
    pub(super) fn named_as(mut self, real: &Evaluation) -> Self {
        let names = |evaluation: &Evaluation| {
            let objects = evaluation.objects.iter();
            let derived = objects.filter(|it| matches!(it.role, Some(Role::Content(_))));
            Vec::from_iter(derived.map(|it| it.key().name))
        };
        if let Some((decoy, _)) = &mut self.result {
            let renamed = HashMap::<_, _>::from_iter(names(decoy).into_iter().zip(names(real)));
            for object in decoy.objects.iter_mut().filter(|_| !renamed.is_empty()) {
                json::for_each_text(&mut object.body, &mut |text| {
                    if let Some(name) = renamed.get(text) {
                        text.clone_from(name);
                    }
                });
            }
        }
        self
    }
}

/// Calls the unit with decoys. It gets the answers of the real call, and leaves no trace.
pub(super) fn run(
    component: &Component,
    identity: &Identity,
    registry: &Registry,
    call: &Call,
    view: &View<'_>,
) -> Outcome {
    let masker = Masker::default();
    let mut decoys = SecretScope::default();
    decoys.extend(
        view.given
            .texts()
            .filter_map(|it| masker.learn(&decoy::of(it))),
    );
    let observer = Replay {
        view,
        decoys,
        chart_values: Mutex::default(),
    };
    let mut cx = Context::new(identity, registry, &observer);
    let outputs = component.run(&mut cx, &call.args, &call.inputs);
    let evaluation = cx.finish();
    let outputs = outputs.ok().filter(|_| evaluation.questions.is_empty());
    Outcome {
        result: outputs.map(|outputs| (evaluation, outputs)),
        chart_values: observer.chart_values.into_inner(),
    }
}

/// The objects that the unit declares with other placeholders. It leaves no trace either.
pub(super) fn with_other_placeholders(
    component: &Component,
    identity: &Identity,
    registry: &Registry,
    call: &Call,
    view: &View<'_>,
) -> Vec<Object> {
    let observer = Replay {
        view,
        decoys: SecretScope::default(),
        chart_values: Mutex::default(),
    };
    let mut cx = Context::new(identity, registry, &observer).with_other_placeholders();
    let outputs = component.run(&mut cx, &call.args, &call.inputs);
    outputs.map(|_| cx.finish().objects).unwrap_or_default()
}

struct Replay<'a> {
    view: &'a View<'a>,
    decoys: SecretScope,
    chart_values: Mutex<Vec<Value>>,
}

impl Observer for Replay<'_> {
    fn answer(&self, topic: &str, question: &Value) -> Option<Arc<Value>> {
        if topic != Render::TOPIC {
            let missing = || (topic == Get::TOPIC).then(Arc::default);
            return self.view.answer(topic, question).or_else(missing);
        }
        let mut asked = self.chart_values.lock();
        asked.push(question["values"].clone());
        let (real, rendering) = self.view.renders.get(asked.len() - 1)?;
        if real["values"] == question["values"] {
            return Some(rendering.answer.clone());
        }
        rendering.with_decoys().map(Arc::new)
    }

    fn facts(&self, topic: &str) -> Arc<[Fact]> {
        self.view.facts(topic)
    }

    fn summary(&self, topic: &str, sort: TypeId, make: &dyn Fn(&[Fact]) -> Summary) -> Summary {
        self.view.summary(topic, sort, make)
    }

    fn remember(
        &self,
        value: Remembered<'_>,
        update: &mut dyn FnMut(Option<&Value>) -> lodestate_model::Result<Value>,
    ) -> lodestate_model::Result<Value> {
        let stored = self.view.evaluator.drafts.get(&value_key(value));
        update(stored.as_ref().map(|stored| &*stored.value))
    }

    fn content(&self, key: &Key) -> Option<String> {
        self.view.content(key)
    }

    fn referenced(&self) -> &[Vec<Value>] {
        self.view.referenced()
    }

    fn now(&self) -> Timestamp {
        self.view.now()
    }

    fn conceal(&self, _: &str) {}

    fn is_secret(&self, text: &str) -> bool {
        self.decoys.finds(text) || self.view.is_secret(text)
    }

    fn is_secret_in(&self, field: &str, text: &str) -> bool {
        self.decoys.finds(text) || self.view.is_secret_in(field, text)
    }
}
