//! The values of a project's secrets.

use std::{collections::HashMap, path::Path};

use lodestate_model::{
    Masker, SecretScope,
    json::text,
    names,
    project::{Files, Generated, Project, SecretSource},
};
use serde_json::json;

use crate::{
    ciphertext,
    code::Code,
    encryption,
    error::{Error, Result},
    state::{Drafts, Section, StoredValue, ValueKey},
};

const PASSWORD: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
pub(super) const HEX: &[u8] = b"0123456789abcdef";

/// A secret that cannot be had is an error only for the instances that use it.
#[derive(Clone, Default)]
pub(crate) struct Secrets {
    values: HashMap<String, Result<String>>,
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
    pub(crate) fn read(project: &Project, files: &dyn Files, masker: &Masker) -> Self {
        let mut secrets = Self::default();
        for (name, source) in &project.secrets {
            if let Some(value) = fetch(source, files) {
                secrets.set(name, value, masker);
            }
        }
        secrets
    }

    /// Gives a mock value to each secret that has none, for commands that deploy nothing.
    pub(crate) fn with_mocks(mut self, project: &Project, masker: &Masker) -> Self {
        for name in project.secrets.keys() {
            if self.get(name).is_err() {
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
            let alphabet = if settings.is_hex { HEX } else { PASSWORD };
            let key = ValueKey::new(Section::Secrets, name);
            let anothers = stored(name).filter(is_anothers);
            let former = settings.renamed_from.as_deref().and_then(stored);
            let value = drafts.update(&key, false, |own| {
                let own = own.filter(|own| anothers.is_none_or(|it| *it.value != **own));
                match own.or(former.map(|former| &*former.value)) {
                    Some(kept) => Ok(kept.clone()),
                    None => random(alphabet, settings.length).map(Into::into),
                }
            })?;
            let is_kept = stored(name).or(former).is_some_and(|it| *it.value == value);
            if is_kept && !fits(text(&value), settings) {
                self.warnings.push(format!(
                    "the generated secret `{name}` keeps its value, though `generate` or `length` has \
                     changed. To get a new one, give the secret another name"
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
    value.len() == settings.length && is_hex == settings.is_hex
}

/// `None` for a secret that is generated.
pub(crate) fn fetch(source: &SecretSource, files: &dyn Files) -> Option<Result<String>> {
    let value = match source {
        SecretSource::Env(variable) => read_variable(variable),
        SecretSource::File(path) => read_file(path, files)
            .map_err(|error| error.about(format!("cannot read {}", path.display()))),
        SecretSource::Encrypted(ciphertext) => encryption::decrypt(ciphertext),
        SecretSource::Generated(_) => return None,
    };
    let value = value.and_then(|value| ciphertext::refuse_secret(&value).map(|()| value));
    Some(value.map_err(|error| error.or_code(Code::SecretUnavailable)))
}

fn read_variable(variable: &str) -> Result<String> {
    let fault = match std::env::var(variable) {
        Ok(value) if !value.trim().is_empty() => return Ok(value),
        // CI systems turn a missing secret into an empty variable.
        Ok(_) => "is empty",
        Err(std::env::VarError::NotPresent) => "is not set",
        Err(std::env::VarError::NotUnicode(_)) => "is not UTF-8 text",
    };
    Err(Error::new(format!(
        "the environment variable {variable} {fault}"
    )))
}

/// A secret is its file's bytes, and is never converted from another encoding.
fn read_file(path: &Path, files: &dyn Files) -> Result<String> {
    let bytes = files.read(path).map_err(Error::new)?;
    let (text, malformed) = encoding_rs::UTF_8.decode_with_bom_removal(&bytes);
    // No variable or argument can hold a zero byte.
    if malformed || text.contains('\0') {
        return Err(Error::new(
            "it is not UTF-8 text: save it as UTF-8, or as base64 if it is a binary key",
        ));
    }
    // A command that fails leaves the file that its output was meant for empty.
    if text.trim().is_empty() {
        return Err(Error::new("it is empty"));
    }
    // Editors end a password with a line break; a key of several lines needs its last one.
    let line = text.trim_end_matches(['\r', '\n']);
    Ok(if line.contains('\n') {
        text.into_owned()
    } else {
        line.to_owned()
    })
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
