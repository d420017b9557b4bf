//! The values of a project's secrets.

use std::collections::{HashMap, HashSet};

use base64::{Engine, engine::general_purpose::STANDARD};
use lodestate_model::{
    Masker, SecretScope,
    json::text,
    names,
    project::{Alphabet, Files, Generated, Project, SecretSource},
};
use serde_json::json;

use crate::{
    error::{Error, Result},
    inputs::{secrets::fetch, sops::Sops},
    state::{Drafts, Section, StoredValue, ValueKey},
};

const PASSWORD: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
pub(super) const HEX: &[u8] = b"0123456789abcdef";

/// A secret that cannot be had is an error only for the instances that use it.
#[derive(Clone, Default)]
pub(crate) struct Secrets {
    values: HashMap<String, Result<String>>,
    /// Those that are optional, and have no value.
    unset: HashSet<String>,
    /// All of those that have a value.
    pub(super) all: SecretScope,
    /// The stored values of those that are generated.
    pub(crate) generated: Vec<ValueKey>,
    /// What the user should know about those.
    pub(crate) warnings: Vec<String>,
    /// The mock values of a run with no cluster. They are masked even on request.
    pub(crate) mocks: SecretScope,
}

impl Secrets {
    /// Reads the secrets that do not come from state.
    pub(crate) async fn read(
        project: &Project,
        files: &(dyn Files + Sync),
        sops: Option<&Sops>,
        masker: &Masker,
    ) -> Self {
        let mut secrets = Self::default();
        for (name, source) in &project.secrets {
            match (fetch(source, files, sops).await.transpose(), source) {
                (Some(value), _) => secrets.set(name, value, masker),
                (None, SecretSource::Optional(_)) => drop(secrets.unset.insert(name.clone())),
                (None, _) => {}
            }
        }
        secrets
    }

    /// Gives a mock value to each secret that has none, for commands that deploy nothing.
    pub(crate) fn with_mocks(mut self, project: &Project, masker: &Masker) -> Self {
        for name in project.secrets.keys() {
            if self.fault(name).is_some() {
                let mock = names::digest(&json!(["mock", name]));
                self.mocks.extend(masker.learn(&mock));
                self.set(name, Ok(mock), masker);
            }
        }
        self
    }

    /// Takes the generated secrets from state, and drafts those that are new.
    pub(super) fn with_generated(
        mut self,
        project: &Project,
        drafts: &Drafts,
        masker: &Masker,
    ) -> Result<Self> {
        // Retired ones may still be in live objects.
        drafts
            .state
            .values
            .secrets()
            .for_each(|secret| masker.add(secret));
        let generated = project
            .secrets
            .iter()
            .filter_map(|(name, source)| match source {
                SecretSource::Generated(generated) => Some((name, generated)),
                _ => None,
            });
        let stored = |name: &str| {
            drafts
                .state
                .values
                .get(&ValueKey::new(Section::Secrets, name))
        };
        // A rename leaves a retired copy under the old name. That is not for a new secret
        // of that name, and replacing it loses nothing.
        let is_anothers = |stored: &&StoredValue| {
            let renamed_to = stored
                .retired
                .as_ref()
                .and_then(|it| it.renamed_to.as_ref());
            renamed_to.is_some_and(|new| project.secrets.contains_key(new))
        };
        for (name, settings) in generated {
            let key = ValueKey::new(Section::Secrets, name);
            let anothers = stored(name).filter(is_anothers);
            let former = settings.renamed_from.as_deref().and_then(stored);
            let value = drafts.update(&key, false, |own| {
                let own = own.filter(|own| anothers.is_none_or(|it| *it.value != **own));
                match own.or(former.map(|former| &*former.value)) {
                    Some(kept) => Ok(kept.clone()),
                    None => generate(settings).map(Into::into),
                }
            })?;
            let is_kept = stored(name).or(former).is_some_and(|it| *it.value == value);
            if is_kept && !fits(text(&value), settings) {
                self.warnings.push(format!(
                    "the generated secret `{name}` keeps its value, though `generate` or `length` has \
                     changed. To get a new one, run `lodestate secret rotate {name}`"
                ));
            }
            self.set(
                name,
                serde_json::from_value(value).map_err(Error::from),
                masker,
            );
            self.generated.push(key);
        }
        Ok(self)
    }

    fn set(&mut self, name: &str, value: Result<String>, masker: &Masker) {
        self.all
            .extend(value.as_ref().ok().and_then(|value| masker.learn(value)));
        self.values.insert(name.to_owned(), value);
    }

    /// The name and value of each that has one.
    pub(crate) fn named(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.values.iter();
        all.filter_map(|(name, value)| Some((name.as_str(), value.as_deref().ok()?)))
    }

    pub(super) fn is_unset(&self, name: &str) -> bool {
        self.unset.contains(name)
    }

    /// Why it has no value, though it needs one.
    pub(crate) fn fault(&self, name: &str) -> Option<Error> {
        self.get(name).err().filter(|_| !self.is_unset(name))
    }

    pub(crate) fn get(&self, name: &str) -> Result<&str> {
        match self.values.get(name) {
            Some(Ok(value)) => Ok(value),
            Some(Err(error)) => Err(error.clone()),
            None => Err(Error::new(
                "it is kept in state, so the cluster that holds the state cannot use it",
            )),
        }
    }
}

/// Whether these `settings` would make a value like this one.
fn fits(value: &str, settings: &Generated) -> bool {
    let is_hex = value.bytes().all(|byte| HEX.contains(&byte));
    match settings.alphabet {
        Alphabet::Base64 => STANDARD
            .decode(value)
            .is_ok_and(|it| it.len() == settings.length),
        alphabet => value.len() == settings.length && is_hex == (alphabet == Alphabet::Hex),
    }
}

pub(super) fn generate(settings: &Generated) -> Result<String> {
    match settings.alphabet {
        Alphabet::Password => random(PASSWORD, settings.length),
        Alphabet::Hex => random(HEX, settings.length),
        Alphabet::Base64 => {
            let bytes = hex::decode(random(HEX, 2 * settings.length)?).map_err(Error::new)?;
            Ok(STANDARD.encode(bytes))
        }
    }
}

pub(super) fn random(alphabet: &[u8], length: usize) -> Result<String> {
    // Bytes past the last whole multiple of the alphabet would favour its first letters.
    let fair = 256 - 256 % alphabet.len();
    let mut text = String::new();
    while text.len() < length {
        let mut bytes = [0; 64];
        getrandom::fill(&mut bytes)
            .map_err(|error| Error::new(format!("the system gives no randomness: {error}")))?;
        let picks = bytes
            .into_iter()
            .map(usize::from)
            .filter(|byte| *byte < fair);
        text.extend(picks.map(|byte| char::from(alphabet[byte % alphabet.len()])));
    }
    text.truncate(length);
    Ok(text)
}
