//! What a unit is called with, and which secrets reach it that way.

use std::{
    cell::RefCell,
    collections::{BTreeSet, HashMap},
    sync::{Arc, OnceLock},
};

use lodestate_model::{
    SecretScope,
    project::{Call, Scope},
    unknown,
};
use serde_json::Value;

use super::{decoy, evaluated::Evaluated, evaluator::Evaluator};
use crate::{
    ciphertext,
    error::{Error, Result},
};

/// A call, and the secrets in it.
pub(super) struct Prepared {
    pub(super) call: Call,
    /// Those that the instance names, and those that have come along with another's outputs.
    pub(super) given: SecretScope,
    /// Those of them that have no decoy.
    pub(super) certain: SecretScope,
    /// The same call with decoys, if any secret has one.
    pub(super) decoy: Option<Call>,
}

/// What references can refer to. It notes whose outputs they have used.
struct Referable<'a> {
    evaluator: &'a Evaluator,
    results: &'a [OnceLock<Arc<Evaluated>>],
    /// By the name of their secret; none for the real call.
    decoys: Option<HashMap<&'a str, String>>,
    used: RefCell<BTreeSet<usize>>,
}

impl Scope for Referable<'_> {
    fn secret(&self, name: &str) -> Option<&str> {
        let successor = self.evaluator.sources.successors.get(name);
        let name = successor.map_or(name, String::as_str);
        let decoy = self.decoys.as_ref().and_then(|decoys| decoys.get(name));
        let real = || self.evaluator.secrets.get(name).ok();
        decoy.map(String::as_str).or_else(real)
    }

    fn is_unset(&self, name: &str) -> bool {
        self.evaluator.secrets.is_unset(name)
    }

    fn forward(&self, index: usize) -> Option<Value> {
        self.evaluator.forwards.get(index)
    }

    fn outputs(&self, instance: usize) -> Option<&Value> {
        self.used.borrow_mut().insert(instance);
        let result = self.results[instance].get()?;
        let decoy = result.decoy.as_ref().filter(|_| self.decoys.is_some());
        Some(decoy.map_or(&result.outputs, |decoy| &decoy.outputs))
    }
}

/// What each forward reference stands for, given the `results` of a pass.
pub(super) fn forward_values(
    evaluator: &Evaluator,
    results: &[OnceLock<Arc<Evaluated>>],
) -> Vec<Option<Value>> {
    evaluator.project.forward_values(&Referable {
        evaluator,
        results,
        decoys: None,
        used: RefCell::default(),
    })
}

/// The call of the instance with this index, given the `results` so far.
pub(super) fn prepare(
    evaluator: &Evaluator,
    results: &[OnceLock<Arc<Evaluated>>],
    index: usize,
) -> Result<Prepared> {
    let Evaluator {
        project,
        instances,
        secrets,
        sources,
        ..
    } = evaluator;
    let named = &instances[index].secrets;
    Error::join(named.iter().filter_map(|name| {
        let error = secrets
            .fault(name)?
            .about(format!("the secret `{name}` has no value"));
        Some(error.locate(|message| project.locate_secret(name, message)))
    }))?;
    let mut referable = Referable {
        evaluator,
        results,
        decoys: None,
        used: RefCell::default(),
    };
    let call = project.call(index, &referable)?;
    ciphertext::refuse_within(&call.args)?;
    let is_real =
        |value: &Value| !unknown::within(value) && !secrets.mocks.finds(&value.to_string());
    project.check_rules(index, &referable, &is_real)?;

    let mut given = SecretScope::default();
    let mut certain = SecretScope::default();
    let mut decoys = HashMap::new();
    for name in named.iter().filter(|it| !secrets.is_unset(it)) {
        let value = secrets.get(name)?;
        let secret = sources.targets.masker.learn(value);
        given.extend(secret.clone());
        if value.len() > decoy::LONGEST_WORD || decoy::of(value) == value {
            certain.extend(secret);
        } else {
            decoys.insert(name.as_str(), decoy::of(value));
        }
    }
    for source in referable
        .used
        .take()
        .into_iter()
        .filter_map(|used| results[used].get())
    {
        let mut brought = SecretScope::default();
        brought.receive(&source.secrets_in_outputs, &call.inputs);
        brought.receive(&source.secrets_in_outputs, &call.args);
        given.join(&brought);
        match &source.decoy {
            Some(decoy) => certain.join(&brought.among(&decoy.certain)),
            None => certain.join(&brought),
        }
    }
    referable.decoys = Some(decoys);
    let has_decoys = given.texts().count() > certain.texts().count();
    let decoy = has_decoys.then(|| project.call(index, &referable).ok());
    Ok(Prepared {
        call,
        given,
        certain,
        decoy: decoy.flatten(),
    })
}
