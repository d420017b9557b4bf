//! Calling one instance's unit.

use std::{any::TypeId, collections::HashMap, sync::Arc};

use futures::future::try_join_all;
use jiff::Timestamp;
use lodestate_model::{
    Context, Evaluation, Fact, Identity, Masker, Mode, Observer, Question, Summary,
    chart::Render,
    later, names,
    project::{Call, Diagnostics, Scope},
    question::{Defined, Get},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Evaluated, Pass, answer::answer, wanted};
use crate::{Error, Result, helm, kinds, plan::hooks, run::Reach, state::Outputs};

/// A unit that still has questions after this many calls asks a new one every time.
const MOST_CALLS: usize = 200;

/// The world as one instance sees it.
struct View<'a> {
    pass: &'a Pass,
    answers: HashMap<String, Arc<Value>>,
}

fn question_id(topic: &str, question: &Value) -> String {
    format!("{topic}:{}", names::digest(question))
}

impl Pass {
    /// What the instance wants; `None` if the run may not reach far enough to find out.
    pub(crate) async fn evaluate(&self, index: usize) -> Result<Option<Arc<Evaluated>>> {
        let (run, instance) = (&self.run, &self.run.project.instances[index]);
        if instance.dependencies.iter().any(|dependency| self.result(*dependency).is_none()) {
            return Ok(None);
        }
        let (call, identity) = (self.call(index)?, run.identity(index));
        let mut view = View { pass: self, answers: HashMap::new() };
        let (mut observed, mut renders) = (Vec::new(), Vec::new());
        for _ in 0..MOST_CALLS {
            let (outputs, mut evaluation) = {
                let mut cx = Context::new(&identity, &run.project.registry, &view);
                (instance.component.run(&mut cx, &call.args, &call.inputs), cx.finish())
            };
            if evaluation.questions.is_empty() {
                self.share(index, &mut evaluation);
                hooks::remember(&identity, renders, &mut evaluation);
                let outputs =
                    outputs.map_err(|error| Diagnostics(vec![run.project.locate(index, &error)]))?;
                return self
                    .conclude(index, &identity, outputs, evaluation, observed)
                    .map(|done| Some(Arc::new(done)));
            }
            let mut fetches = Vec::new();
            for (topic, question) in &evaluation.questions {
                if *topic == Get::TOPIC {
                    let Get { mut target, object } = Get::deserialize(question)?;
                    run.share_credentials(&mut target);
                    observed.push((target, object));
                } else if *topic == Render::TOPIC {
                    renders.push(helm::stored_name(run, index, &Render::deserialize(question)?));
                }
                fetches.push(self.fetch(index, topic, question));
            }
            let Some(fetched) = try_join_all(fetches).await?.into_iter().collect::<Option<Vec<_>>>() else {
                return Ok(None);
            };
            view.answers.extend(fetched);
        }
        Err(Error::new("its component never stops asking questions"))
    }

    async fn fetch(
        &self,
        index: usize,
        topic: &str,
        question: &Value,
    ) -> Result<Option<(String, Arc<Value>)>> {
        let (id, fetch) = (question_id(topic, question), answer(&self.run, index, topic, question));
        // Live objects and charts have caches of their own, which an apply keeps current.
        let fetched = if [Get::TOPIC, Render::TOPIC].contains(&topic) {
            fetch.await
        } else {
            self.run.answers.get(id.clone(), fetch).await
        };
        Ok(fetched?.map(|fetched| (id, fetched)))
    }

    fn call(&self, index: usize) -> Result<Call> {
        let run = &self.run;
        let lacking = run.project.instances[index].secrets.iter().filter_map(|name| {
            let error = run.secrets.get(name).err()?;
            Some(run.project.locate_secret(name, format!("the secret `{name}` has no value: {error}")))
        });
        match lacking.collect::<Vec<_>>() {
            lacking if lacking.is_empty() => Ok(run.project.call(index, self)?),
            lacking => Err(Diagnostics(lacking).into()),
        }
    }

    fn share(&self, index: usize, evaluation: &mut Evaluation) {
        let mut facts = std::mem::take(&mut evaluation.facts);
        for object in evaluation
            .objects
            .iter()
            .filter(|object| object.mode == Mode::Own && kinds::is_definition(&object.key()))
        {
            facts.push((Defined::topic(&object.target.id), json!(Defined::of(&object.body))));
        }
        self.shared.lock().insert(index, facts);
    }

    /// The facts under `topic`. Whoever reads them is evaluated again if they change.
    pub(super) fn read_facts(&self, topic: &str) -> Arc<[Fact]> {
        self.topics_read.lock().insert(topic.to_owned());
        self.facts.get(topic).cloned().unwrap_or_default()
    }

    fn conclude(
        &self,
        index: usize,
        identity: &Identity,
        outputs: Value,
        mut evaluation: Evaluation,
        observed: Vec<(lodestate_model::Target, Value)>,
    ) -> Result<Evaluated> {
        let run = &self.run;
        let mut dependencies = run.project.instances[index]
            .dependencies
            .iter()
            .filter_map(|dependency| self.result(*dependency));
        let tainted = evaluation.provisional || dependencies.any(|dependency| dependency.unsettled);
        let wanted =
            wanted::prepare(self, index, identity, std::mem::take(&mut evaluation.objects), tainted)?;
        let (hooks, rest): (Vec<_>, Vec<_>) =
            wanted.into_iter().partition(|wanted| wanted.object.hook.is_some());
        let (reads, objects) = rest.into_iter().partition(|wanted| wanted.object.mode == Mode::Read);

        let present = |mut value: Value| {
            if tainted || run.options.sandbox {
                later::mark(&mut value);
            }
            run.masker.json(&mut value);
            value
        };
        let mut surface = evaluation.surface;
        for text in surface.urls.iter_mut().chain(&mut surface.notes) {
            *text = kinds::text(&present(text.as_str().into())).to_owned();
        }
        evaluation.remembered.sort();
        evaluation.remembered.dedup();
        let unsettled = tainted && later::within(&outputs);
        let kept = match (&run.kept_outputs, &outputs) {
            (Some(kept), Value::Object(all)) => {
                kept[index].iter().filter_map(|name| Some((name.clone(), all.get(name)?.clone()))).collect()
            }
            _ => outputs.clone(),
        };
        // With no cluster there is no state to keep them in, and masking them is a tenth of the work.
        let stored = if run.reach == Reach::Clusters { present(outputs) } else { Value::Null };
        Ok(Evaluated {
            stored_outputs: Outputs(serde_json::value::to_raw_value(&stored)?.into()),
            unsettled,
            outputs: kept,
            objects,
            reads,
            hooks,
            observed,
            provided: evaluation.provided,
            surface,
            warnings: evaluation.warnings,
            remembered: evaluation.remembered,
            provisional: evaluation.provisional,
        })
    }
}

impl Scope for Pass {
    fn secret(&self, name: &str) -> Option<&str> {
        self.run.secrets.get(name).ok()
    }

    fn outputs(&self, instance: usize) -> Option<&Value> {
        self.result(instance).map(|result| &result.outputs)
    }
}

impl Observer for View<'_> {
    fn answer(&self, topic: &str, question: &Value) -> Option<Arc<Value>> {
        // With no cluster there is nothing to fetch, which spares most units their second call.
        if topic == Get::TOPIC && self.pass.run.reach != Reach::Clusters {
            return Some(Arc::default());
        }
        let id = question_id(topic, question);
        self.answers.get(&id).cloned().or_else(|| self.pass.run.answers.peek(&id)?.ok()?)
    }

    fn facts(&self, topic: &str) -> Arc<[Fact]> {
        self.pass.read_facts(topic)
    }

    fn summary(&self, topic: &str, sort: TypeId, make: &dyn Fn(&[Fact]) -> Summary) -> Summary {
        let facts = self.pass.read_facts(topic);
        self.pass.summaries.lock().entry((topic.to_owned(), sort)).or_insert_with(|| make(&facts)).clone()
    }

    fn remember(
        &self,
        name: &str,
        update: &mut dyn FnMut(Option<&Value>) -> lodestate_model::Result<Value>,
    ) -> lodestate_model::Result<Value> {
        let mut values = self.pass.run.values().lock();
        let value = update(values.get(name).map(AsRef::as_ref))?;
        values.insert(name.to_owned(), Arc::new(value.clone()));
        Ok(value)
    }

    fn now(&self) -> Timestamp {
        self.pass.run.now
    }

    fn masker(&self) -> &Masker {
        &self.pass.run.masker
    }
}
