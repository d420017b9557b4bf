//! New values for generated secrets and passwords, on request.

use lodestate_model::{data, names, project::SecretSource};

use super::{
    evaluator::Evaluator,
    secrets::{HEX, generate, random},
};
use crate::{
    code::Code,
    error::{Error, Result},
    options::is_within,
    state::{Section, StoredValue, ValueKey},
};

impl Evaluator {
    /// Drafts a new value for the generated secret `name`, and for the password of each instance
    /// that `name` stands for. This comes before the generated secrets are added.
    pub(crate) fn rotate(&self, name: &str) -> Result<()> {
        let state = &self.drafts.state;
        let mut renewed = Vec::new();
        if let Some(SecretSource::Generated(settings)) = self.project.secrets.get(name) {
            renewed.push((ValueKey::new(Section::Secrets, name), generate(settings)?));
        }
        let members = self.instances.members(&state.inventory, &[name.to_owned()]);
        let is_meant = |instance: &str| members.iter().any(|it| is_within(instance, it));
        let instances = Vec::from_iter(self.instances.iter().filter(|it| is_meant(&it.name)));
        for instance in &instances {
            let key = ValueKey::new(
                Section::Instances,
                format!("{}:{}", instance.original, data::PASSWORD),
            );
            let old = state.values.get(&key).filter(|it| it.retired.is_none());
            if let Some(old) = old.and_then(|it| it.value.as_str()) {
                self.sources.targets.masker.add(old);
                renewed.push((key, random(HEX, old.len())?));
            }
        }
        if renewed.is_empty() {
            let generated = instances.iter().flat_map(|it| &it.generated).next();
            return Err(self.nothing_to_rotate(name, !instances.is_empty(), generated));
        }
        for (key, value) in renewed {
            self.drafts
                .set(key, StoredValue::new(serde_json::Value::from(value), false));
        }
        Ok(())
    }

    /// `generated` is a secret that the instance of this `name` uses.
    fn nothing_to_rotate(
        &self,
        name: &str,
        is_instance: bool,
        generated: Option<&String>,
    ) -> Error {
        let message = match generated {
            Some(secret) => format!(
                "`{name}` has no password of its own. It uses a generated secret: `lodestate secret rotate {secret}`"
            ),
            None if self.project.secrets.contains_key(name) => {
                format!(
                    "the secret `{name}` is not generated: give it a new value where it comes from, and apply"
                )
            }
            None if is_instance => {
                format!("`{name}` has no generated password, or has not been applied yet")
            }
            None => {
                let known = self
                    .project
                    .secrets
                    .keys()
                    .chain(self.instances.iter().map(|it| &it.name));
                let nearest = names::nearest(name, known.map(String::as_str));
                let suggestion = nearest
                    .map(|it| format!(": did you mean `{it}`?"))
                    .unwrap_or_default();
                format!("there is no secret or instance `{name}`{suggestion}")
            }
        };
        Error::of(Code::SecretUnavailable, message)
    }
}
