//! What a unit is called with, and which secrets reach it that way.

use std::{
    cell::RefCell,
    collections::BTreeSet,
    sync::{Arc, OnceLock},
};

use lodestate_model::{
    SecretScope,
    project::{Call, Scope},
};
use serde_json::Value;

use super::{evaluated::Evaluated, evaluator::Evaluator};
use crate::error::{Error, Result};

/// What references can refer to. It notes whose outputs they have used.
struct Referable<'a> {
    evaluator: &'a Evaluator,
    results: &'a [OnceLock<Arc<Evaluated>>],
    used: RefCell<BTreeSet<usize>>,
}

impl Scope for Referable<'_> {
    fn secret(&self, name: &str) -> Option<&str> {
        self.evaluator.secrets.get(name).ok()
    }

    fn outputs(&self, instance: usize) -> Option<&Value> {
        self.used.borrow_mut().insert(instance);
        self.results[instance].get().map(|result| &result.outputs)
    }
}

/// The args and inputs of the instance with this index, given the `results` so far. Its
/// secrets are those that it names, and those that have come along with another's
/// outputs.
pub(super) fn prepare(
    evaluator: &Evaluator,
    results: &[OnceLock<Arc<Evaluated>>],
    index: usize,
) -> Result<(Call, SecretScope)> {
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
            .get(name)
            .err()?
            .about(format!("the secret `{name}` has no value"));
        Some(error.locate(|message| project.locate_secret(name, message)))
    }))?;
    let referable = Referable {
        evaluator,
        results,
        used: RefCell::default(),
    };
    let call = project.call(index, &referable)?;

    let mut given = SecretScope::default();
    let values = named.iter().filter_map(|name| secrets.get(name).ok());
    given.extend(values.filter_map(|value| sources.targets.masker.learn(value)));
    for source in referable
        .used
        .into_inner()
        .into_iter()
        .filter_map(|used| results[used].get())
    {
        given.receive(&source.secrets_in_outputs, &call.inputs);
        given.receive(&source.secrets_in_outputs, &call.args);
    }
    Ok((call, given))
}
