//! Calling units with no cluster, for tests.

use std::{
    any::TypeId,
    cell::RefCell,
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    Context, Error, Evaluation, Exchange, Fact, Identity, Masker, Mode, Object, Observer, Question,
    Registry, Remembered, Result, SecretScope, SecretText, Summary, Surface,
    files::{File, ReadFiles},
    question::{Connect, Connected, Get, List, Listed, Versions},
    unknown,
};

type Answerer = Box<dyn Fn(&Value) -> Value>;

/// Calls units as the engine would, against a world that the test describes.
///
/// Unless told otherwise it answers like `lodestate render`: there is no cluster, and no
/// object exists. Facts and remembered values last from one [`run`](Self::run) to the
/// next, so running an instance again shows it what the others have shared since. Args
/// are not checked against schemas.
///
/// ```
/// # use lodestate_model::*;
/// # use serde_json::{Value, json};
/// struct Greeting;
/// impl Unit for Greeting {
///     const META: Meta = Meta::new("acme.greeting.v1", "Greeting", "Greets.");
///     type Args = Value;
///     type Inputs = NoInputs;
///     type Outputs = Value;
///     fn run(cx: &mut Context<'_>, _: Value, _: NoInputs) -> Result<Value> {
///         Ok(json!({"text": format!("hello from {}", cx.name())}))
///     }
/// }
/// let mut registry = Registry::default();
/// registry.add::<Greeting>();
/// let hi = Rehearsal::new(registry).run("hi", "acme.greeting.v1", json!({}), json!({}))?;
/// assert_eq!(hi.outputs["text"], "hello from hi");
/// # Ok::<(), Error>(())
/// ```
pub struct Rehearsal {
    registry: Registry,
    namespace: Option<String>,
    now: Timestamp,
    answers: HashMap<&'static str, Answerer>,
    live: Vec<Value>,
    /// By their absolute paths.
    files: BTreeMap<String, Vec<u8>>,
    exchange: Exchange,
    /// By instance and name.
    memory: RefCell<HashMap<(Option<String>, String), Value>>,
    masker: Masker,
}

impl Rehearsal {
    /// A project named `test` with these components, on 1 January 2030.
    pub fn new(registry: Registry) -> Self {
        Self {
            registry,
            namespace: None,
            now: Timestamp::constant(1_893_456_000, 0),
            answers: HashMap::new(),
            live: Vec::new(),
            files: BTreeMap::new(),
            exchange: Exchange::default(),
            memory: RefCell::default(),
            masker: Masker::default(),
        }
    }

    /// Sets the project's namespace.
    pub fn namespace(&mut self, namespace: &str) -> &mut Self {
        self.namespace = Some(namespace.to_owned());
        self
    }

    /// Sets the time.
    pub fn at(&mut self, now: Timestamp) -> &mut Self {
        self.now = now;
        self
    }

    /// Makes `text` a secret that every instance knows.
    pub fn secret(&mut self, text: &str) -> &mut Self {
        self.masker.add(text);
        self
    }

    /// Puts an object into every cluster, in place of any with its kind, namespace and name.
    pub fn live(&mut self, object: Value) -> &mut Self {
        self.live.retain(|other| !same(other, &object));
        self.live.push(object);
        self
    }

    /// Puts a file on the disk, at an absolute path.
    pub fn file(&mut self, path: &str, content: impl Into<Vec<u8>>) -> &mut Self {
        self.files.insert(path.to_owned(), content.into());
        self
    }

    /// Gives one answer to every question of type `Q`.
    pub fn answer<Q: Question>(&mut self, answer: impl Serialize) -> &mut Self {
        let answer = json!(answer);
        self.answer_with::<Q>(move |_| answer.clone())
    }

    /// Answers each question of type `Q`, given as JSON, with what `answer` makes of it.
    pub fn answer_with<Q: Question>(
        &mut self,
        answer: impl Fn(&Value) -> Value + 'static,
    ) -> &mut Self {
        self.answers.insert(Q::TOPIC, Box::new(answer));
        self
    }

    /// Calls the component with the type id `component` as the instance `name`, until its
    /// facts settle.
    pub fn run(
        &mut self,
        name: &str,
        component: &str,
        args: Value,
        inputs: Value,
    ) -> Result<Rehearsed> {
        let unit = self.registry.component(component).cloned();
        let unit =
            unit.ok_or_else(|| Error::new(format!("there is no component `{component}`")))?;
        let identity = Identity {
            project: "test".to_owned(),
            instance: name.to_owned(),
            original: name.to_owned(),
            namespace: self.namespace.clone(),
            is_preview: false,
        };
        self.exchange = self.exchange.settled();
        loop {
            let mut cx = Context::new(&identity, &self.registry, self);
            let outputs = unit.run(&mut cx, &args, &inputs);
            let Evaluation {
                objects,
                questions,
                facts,
                surface,
                warnings,
                provisional,
                ..
            } = cx.finish();
            if let Some((topic, _)) = questions.first() {
                return Err(Error::new(format!(
                    "the rehearsal has no answer to `{topic}` questions"
                )));
            }
            self.exchange.share(
                name,
                facts,
                [&args, &inputs],
                &objects,
                &SecretScope::default(),
            );
            match self.exchange.next_pass(false)? {
                Some(next) => self.exchange = next,
                None => {
                    return Ok(Rehearsed {
                        objects,
                        outputs: outputs?,
                        surface,
                        warnings,
                        provisional,
                    });
                }
            }
        }
    }

    fn read(&self, path: &str) -> Result<Vec<File>, String> {
        let file = |(own, content): (&String, &Vec<u8>)| {
            let rest = own.strip_prefix(path)?;
            let name = rest.strip_prefix('/').or(rest.is_empty().then_some(""))?;
            Some(File::new(name, content.clone()))
        };
        let found = Vec::from_iter(self.files.iter().filter_map(file));
        match found.is_empty() {
            true => Err(format!("{path} does not exist")),
            false => Ok(found),
        }
    }

    fn list(&self, question: &Value) -> Listed {
        let namespace = &question["namespace"];
        let wanted = |object: &&Value| {
            object["kind"] == question["kind"]
                && (question["name"].is_null() || object["metadata"]["name"] == question["name"])
                && (namespace.is_null() || object["metadata"]["namespace"] == *namespace)
        };
        let items: Vec<_> = self.live.iter().filter(wanted).cloned().collect();
        if items.is_empty() {
            Listed::Offline
        } else {
            Listed::Items(items)
        }
    }
}

fn same(one: &Value, other: &Value) -> bool {
    ["/kind", "/metadata/name", "/metadata/namespace"]
        .iter()
        .all(|path| {
            one.pointer(path).and_then(Value::as_str) == other.pointer(path).and_then(Value::as_str)
        })
}

#[doc(hidden)]
impl Observer for Rehearsal {
    fn answer(&self, topic: &str, question: &Value) -> Option<Arc<Value>> {
        let answer = match (self.answers.get(topic), topic) {
            (Some(answer), _) => answer(question),
            (None, Get::TOPIC) => json!(
                self.live
                    .iter()
                    .find(|object| same(object, &question["object"]))
            ),
            (None, List::TOPIC) => json!(self.list(question)),
            (None, ReadFiles::TOPIC) => json!(self.read(question["path"].as_str()?)),
            (None, Versions::TOPIC) => Value::Null,
            (None, Connect::TOPIC) => {
                let name = question["instance"].as_str()?;
                json!(Connected {
                    id: question["id"]
                        .as_str()
                        .map_or_else(|| format!("{name}-id"), str::to_owned),
                    name: name.to_owned(),
                    server: None,
                    version: None,
                    kubeconfig: SecretText::default(),
                    has_nodes: true,
                })
            }
            (None, _) => return None,
        };
        Some(Arc::new(answer))
    }

    fn facts(&self, topic: &str) -> Arc<[Fact]> {
        self.exchange.read(topic).facts
    }

    fn summary(&self, topic: &str, sort: TypeId, make: &dyn Fn(&[Fact]) -> Summary) -> Summary {
        self.exchange.summary(topic, sort, make)
    }

    fn remember(
        &self,
        value: Remembered<'_>,
        update: &mut dyn FnMut(Option<&Value>) -> Result<Value>,
    ) -> Result<Value> {
        let key = (value.instance.map(str::to_owned), value.name.to_owned());
        let kept = update(self.memory.borrow().get(&key))?;
        self.memory.borrow_mut().insert(key, kept.clone());
        Ok(kept)
    }

    fn now(&self) -> Timestamp {
        self.now
    }

    fn conceal(&self, secret: &str) {
        self.masker.add(secret);
    }

    fn is_secret(&self, text: &str) -> bool {
        self.masker.finds(text)
    }
}

/// What a rehearsed instance declared.
#[derive(Debug)]
#[non_exhaustive]
pub struct Rehearsed {
    /// The objects that it wants.
    pub objects: Vec<Object>,
    /// Its outputs, which can be passed on as another instance's inputs.
    pub outputs: Value,
    /// What it shows to people.
    pub surface: Surface,
    /// What it warned of.
    pub warnings: Vec<String>,
    /// Whether it used a placeholder for a value that is known only after apply.
    pub provisional: bool,
}

impl Rehearsed {
    /// The manifest with this kind and name; null if there is none.
    pub fn manifest(&self, kind: &str, name: &str) -> &Value {
        let mut bodies = self.objects.iter().map(|object| &object.body);
        bodies
            .find(|body| body["kind"] == kind && body["metadata"]["name"] == name)
            .unwrap_or(&Value::Null)
    }

    /// The objects as YAML documents, for a snapshot. Unknown values are marked, and
    /// secrets are not masked.
    pub fn yaml(&self) -> String {
        let document = |object: &Object| {
            let mut body = object.body.clone();
            unknown::mark(&mut body);
            let mode = if object.mode == Mode::Own {
                String::new()
            } else {
                format!("# {:?}\n", object.mode)
            };
            mode + &crate::yaml::to_string(&body)
        };
        self.objects
            .iter()
            .map(document)
            .collect::<Vec<_>>()
            .join("---\n")
    }
}
