//! A unit's only door to the world.

use std::{
    any::{Any, TypeId},
    collections::BTreeSet,
    net::Ipv4Addr,
    sync::Arc,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{
    Error, Fact, Key, Object, Question, Registry, Result, Summary, Surface, Target,
    question::{Defined, Get, Versions},
    unknown,
};

/// What stands behind a [`Context`]: the engine, or a test.
pub trait Observer {
    /// The answer to a question, if it has been fetched.
    fn answer(&self, topic: &str, question: &Value) -> Option<Arc<Value>>;

    /// What the project's instances shared under `topic` when they were last evaluated.
    fn facts(&self, topic: &str) -> Arc<[Fact]>;

    /// What `make` makes of [`Self::facts`], made once for each `sort` while those stay the same.
    fn summary(&self, topic: &str, sort: TypeId, make: &dyn Fn(&[Fact]) -> Summary) -> Summary;

    /// Replaces a stored value by what `update` makes of it, as one step, and returns that.
    fn remember(
        &self,
        value: Remembered<'_>,
        update: &mut dyn FnMut(Option<&Value>) -> Result<Value>,
    ) -> Result<Value>;

    /// A digest of what the project puts into this Secret or ConfigMap, if anything, or
    /// the placeholder for text.
    fn content(&self, _: &Key) -> Option<String> {
        None
    }

    /// The paths in the instance's outputs that the project refers to.
    fn referenced(&self) -> &[Vec<Value>] {
        &[]
    }

    /// The time at which the run began.
    fn now(&self) -> Timestamp;

    /// Adds a secret to those that the instance knows.
    fn conceal(&self, secret: &str);

    /// Whether `text` holds a secret that the instance knows.
    fn is_secret(&self, text: &str) -> bool;

    /// The same for a `text` that the args have under the key `field`.
    fn is_secret_in(&self, _field: &str, text: &str) -> bool {
        self.is_secret(text)
    }

    /// The secrets that the instance knows and that stand in `text`.
    fn secrets_in(&self, _text: &str) -> Vec<String> {
        Vec::new()
    }
}

/// Which stored value a unit means.
#[derive(Clone, Copy, Debug)]
pub struct Remembered<'a> {
    /// The first name of the instance that it belongs to; none if instances share it.
    pub instance: Option<&'a str>,
    /// Its name.
    pub name: &'a str,
    /// Whether a new one would do as well, so that it need not be kept once it is unused.
    pub disposable: bool,
}

/// Which instance a unit is called for.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    /// The project's name, followed by `.` and the environment if there is one.
    pub project: String,
    /// The instance's name, such as `app/db`.
    pub instance: String,
    /// The name that it had first: its own, unless it was renamed.
    pub original: String,
    /// The project's namespace, if it names one.
    pub namespace: Option<String>,
    /// Whether its environment is a preview.
    pub is_preview: bool,
}

/// Everything that one call of a unit declared.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Evaluation {
    /// The objects that it wants.
    pub objects: Vec<Object>,
    /// The questions that are still open, by topic. While there are any, the rest means nothing.
    pub questions: Vec<(&'static str, Value)>,
    /// What it shared, by topic.
    pub facts: Vec<(String, Value)>,
    /// The clusters and providers whose credentials it holds.
    pub provided: Vec<Target>,
    /// What it shows to people.
    pub surface: Surface,
    /// What the user should know.
    pub warnings: Vec<String>,
    /// Whether it used a placeholder for a value that is known only after apply.
    pub provisional: bool,
}

/// Collects what a unit declares, and answers what it asks.
pub struct Context<'a> {
    identity: &'a Identity,
    registry: &'a Registry,
    observer: &'a dyn Observer,
    evaluation: Evaluation,
    has_other_placeholders: bool,
}

impl<'a> Context<'a> {
    /// A context for one call of one instance's unit.
    #[doc(hidden)]
    pub fn new(identity: &'a Identity, registry: &'a Registry, observer: &'a dyn Observer) -> Self {
        Self {
            identity,
            registry,
            observer,
            evaluation: Evaluation::default(),
            has_other_placeholders: false,
        }
    }

    /// The same with another port and address as placeholders. What a unit declares alike
    /// with both holds neither, whatever it looks like.
    #[doc(hidden)]
    #[must_use]
    pub fn with_other_placeholders(self) -> Self {
        Self {
            has_other_placeholders: true,
            ..self
        }
    }

    /// What the unit declared.
    #[doc(hidden)]
    pub fn finish(self) -> Evaluation {
        self.evaluation
    }

    /// The project's name, followed by `.` and the environment if there is one.
    pub fn project(&self) -> &'a str {
        &self.identity.project
    }

    /// Whether the environment is a preview, which must take nothing over that it has not made.
    pub fn is_preview(&self) -> bool {
        self.identity.is_preview
    }

    /// The instance's name, for messages.
    pub fn instance(&self) -> &'a str {
        &self.identity.instance
    }

    /// The default name of the instance's objects. It survives a rename, and may need shortening.
    pub fn name(&self) -> String {
        self.identity.original.replace('/', "-")
    }

    /// The namespace for objects that name none: the project's, else one named as the
    /// instance. The children of a composite share their parent's.
    pub fn default_namespace(&self) -> &'a str {
        let own = || self.identity.original.split('/').next().unwrap_or_default();
        self.identity.namespace.as_deref().unwrap_or_else(own)
    }

    /// Declares an object.
    pub fn add(&mut self, object: Object) {
        self.evaluation.objects.push(object);
    }

    /// The objects declared so far, for builders that adjust one another's work.
    #[doc(hidden)]
    pub fn objects(&mut self) -> &mut Vec<Object> {
        &mut self.evaluation.objects
    }

    /// Says that this instance holds the credentials of `target`, so that objects there
    /// can be removed after the instances that declared them are gone.
    pub fn provide(&mut self, target: &Target) {
        self.evaluation.provided.push(target.clone());
    }

    /// Asks a question. Until it is answered this is an error, to be passed on with `?`.
    pub fn ask<Q: Question>(&mut self, question: &Q) -> Result<Q::Answer> {
        let answer = self.lookup(Q::TOPIC, serde_json::to_value(question)?);
        let answer = answer
            .ok_or_else(|| Error::new(format!("the `{}` question has no answer yet", Q::TOPIC)))?;
        Ok(Q::Answer::deserialize(&*answer)?)
    }

    /// The object as its cluster has it now; `None` if it is not there yet, or there is no cluster.
    ///
    /// In a plan this is the object *before* the change, so take from it only what the
    /// server assigns, and use a placeholder for what is missing. In an apply, the unit
    /// is called again once its objects are written and ready.
    pub fn live(&mut self, object: &Object) -> Option<Arc<Value>> {
        let metadata = &object.body["metadata"];
        let namespace = metadata["namespace"]
            .as_str()
            .or(object.default_namespace.as_deref());
        let identity = json!({
            "apiVersion": object.body["apiVersion"],
            "kind": object.body["kind"],
            "metadata": {"name": metadata["name"], "namespace": namespace},
        });
        let question = json!(Get {
            target: object.target.clone(),
            object: identity
        });
        self.lookup(Get::TOPIC, question)
            .filter(|live| !live.is_null())
    }

    /// A digest of what any instance of the project puts into this Secret or ConfigMap.
    /// It is not keyed. This instance is applied after those.
    #[doc(hidden)]
    pub fn content(&mut self, key: &Key) -> Option<String> {
        let content = self.observer.content(key)?;
        self.evaluation.provisional |= content == unknown::TEXT;
        Some(content)
    }

    /// The paths in this instance's outputs that the project refers to. A step is a key or an index.
    #[doc(hidden)]
    pub fn referenced(&self) -> &'a [Vec<Value>] {
        self.observer.referenced()
    }

    /// The versions of a kind that the cluster serves, or will once this project is
    /// applied. `None` if there is no cluster to ask and the project does not define the
    /// kind.
    pub fn api_versions(
        &mut self,
        target: &Target,
        group: &str,
        kind: &str,
    ) -> Result<Option<BTreeSet<String>>> {
        let facts = self.shared(&Defined::topic(&target.id));
        match facts
            .iter()
            .find(|fact| fact.value["kind"] == kind && fact.value["group"] == group)
        {
            Some(fact) => Ok(Some(
                Defined::deserialize(&fact.value)?
                    .versions
                    .into_iter()
                    .collect(),
            )),
            None => self.ask(&Versions {
                target: target.clone(),
                group: group.into(),
                kind: kind.into(),
            }),
        }
    }

    pub(crate) fn is_waiting(&self) -> bool {
        !self.evaluation.questions.is_empty()
    }

    fn lookup(&mut self, topic: &'static str, question: Value) -> Option<Arc<Value>> {
        let answer = self.observer.answer(topic, &question);
        if answer.is_none() {
            self.evaluation.questions.push((topic, question));
        }
        answer
    }

    /// A placeholder for text that is known only after apply.
    pub fn later_text(&mut self) -> &'static str {
        self.evaluation.provisional = true;
        unknown::TEXT
    }

    /// A placeholder for an address that is known only after apply.
    pub fn later_address(&mut self) -> Ipv4Addr {
        self.evaluation.provisional = true;
        (unknown::ADDRESS.to_bits() - u32::from(self.has_other_placeholders)).into()
    }

    /// A placeholder for a port that is known only after apply.
    pub fn later_port(&mut self) -> u16 {
        self.evaluation.provisional = true;
        unknown::PORT - u16::from(self.has_other_placeholders)
    }

    /// Tells every instance of the project something, such as "I want this listener". It
    /// counts even if the unit then fails.
    pub fn share(&mut self, topic: &str, value: Value) {
        self.evaluation.facts.push((topic.to_owned(), value));
    }

    /// What all instances, this one included, share under `topic`, ordered by instance name.
    ///
    /// The project is evaluated again until these stop changing. They are empty the first
    /// time, and only the last evaluation's errors count.
    pub fn shared(&self, topic: &str) -> Arc<[Fact]> {
        self.observer.facts(topic)
    }

    /// [`Self::shared`] as a `T`, which is made once for all the instances that ask. If
    /// each went through the facts of all, the time would be quadratic.
    #[doc(hidden)]
    pub fn summary<T>(&self, topic: &str) -> Arc<T>
    where
        T: for<'f> From<&'f [Fact]> + Any + Send + Sync,
    {
        let kept = self
            .observer
            .summary(topic, TypeId::of::<T>(), &|facts| Arc::new(T::from(facts)));
        kept.downcast()
            .unwrap_or_else(|_| Arc::new(T::from(&self.shared(topic))))
    }

    /// A value of this instance that is kept in the state's Secrets, such as a generated
    /// key. `update` gets the stored value, if any, and returns the one to keep. It may
    /// use randomness.
    pub fn remember<T: Serialize + DeserializeOwned>(
        &mut self,
        name: &str,
        update: impl FnMut(Option<T>) -> Result<T>,
    ) -> Result<T> {
        self.keep(
            Remembered {
                instance: Some(&self.identity.original),
                name,
                disposable: false,
            },
            update,
        )
    }

    /// Like [`Self::remember`], for a value that all instances know by one name.
    pub fn remember_shared<T: Serialize + DeserializeOwned>(
        &mut self,
        name: &str,
        update: impl FnMut(Option<T>) -> Result<T>,
    ) -> Result<T> {
        self.keep(
            Remembered {
                instance: None,
                name,
                disposable: false,
            },
            update,
        )
    }

    /// Like [`Self::remember_shared`], for a value whose loss costs nothing, such as a
    /// certificate that can be issued again. It is dropped once no instance uses it,
    /// where other values are retired.
    pub fn remember_disposable<T: Serialize + DeserializeOwned>(
        &mut self,
        name: &str,
        update: impl FnMut(Option<T>) -> Result<T>,
    ) -> Result<T> {
        self.keep(
            Remembered {
                instance: None,
                name,
                disposable: true,
            },
            update,
        )
    }

    fn keep<T: Serialize + DeserializeOwned>(
        &self,
        value: Remembered<'_>,
        mut update: impl FnMut(Option<T>) -> Result<T>,
    ) -> Result<T> {
        let kept = self.observer.remember(value, &mut |stored| {
            Ok(serde_json::to_value(update(
                stored.map(T::deserialize).transpose()?,
            )?)?)
        })?;
        Ok(serde_json::from_value(kept)?)
    }

    /// Keeps `secret` out of everything that is printed or stored in the open.
    pub fn conceal(&self, secret: &str) {
        self.observer.conceal(secret);
    }

    /// Whether `text` holds a secret, and so belongs in a Secret. Only the secrets that
    /// have reached this instance count: by a reference, an input, a read, or
    /// [`Self::conceal`].
    pub fn is_secret(&self, text: &str) -> bool {
        self.observer.is_secret(text)
    }

    /// Like [`Self::is_secret`], for a `text` that the args have under the key `field`, or in a
    /// list there. That tells the user `postgres` from a password that happens to be the same.
    pub fn is_secret_in(&self, field: &str, text: &str) -> bool {
        self.observer.is_secret_in(field, text)
    }

    /// The secrets that make [`Self::is_secret`] true of `text`.
    #[doc(hidden)]
    pub fn secrets_in(&self, text: &str) -> Vec<String> {
        self.observer.secrets_in(text)
    }

    /// The time at which the run began.
    pub fn now(&self) -> Timestamp {
        self.observer.now()
    }

    /// The implementation of the capability `C` that has this name.
    pub fn implementation<C: ?Sized + 'static>(&self, name: &str) -> Result<&'a C> {
        self.registry.implementation(name)
    }

    /// The instance's URLs, notes, terminals and expiries.
    pub fn surface(&mut self) -> &mut Surface {
        &mut self.evaluation.surface
    }

    /// Tells the user something without failing.
    pub fn warn(&mut self, message: impl Into<String>) {
        self.evaluation.warnings.push(message.into());
    }
}
