//! The values of a project's secrets.

use std::{collections::HashMap, path::Path};

use lodestate_model::{
    Masker, SecretScope, names,
    project::{Files, Project, SecretSource},
};
use serde_json::json;

use crate::{
    code::Code,
    encryption,
    error::{Error, Result},
    state::{Drafts, Section, ValueKey},
};

const PASSWORD: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
const HEX: &[u8] = b"0123456789abcdef";

/// A secret that cannot be had is an error only for the instances that use it.
#[derive(Clone, Default)]
pub(crate) struct Secrets {
    values: HashMap<String, Result<String>>,
    /// All of those that have a value.
    pub(super) all: SecretScope,
    /// The stored values of those that are generated.
    pub(crate) generated: Vec<ValueKey>,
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
        for (name, source) in &project.secrets {
            let (alphabet, length) = match *source {
                SecretSource::Password { length } => (PASSWORD, length),
                SecretSource::Hex { length } => (HEX, length),
                _ => continue,
            };
            let key = ValueKey::new(Section::Secrets, name);
            let value = drafts.update(&key, false, |stored| match stored {
                Some(stored) => Ok(stored.clone()),
                None => random(alphabet, length).map(Into::into),
            })?;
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

    pub(super) fn get(&self, name: &str) -> Result<&str> {
        match self.values.get(name) {
            Some(Ok(value)) => Ok(value),
            Some(Err(error)) => Err(error.clone()),
            None => Err(Error::new(
                "it is kept in state, so the cluster that holds the state cannot use it",
            )),
        }
    }
}

/// `None` for a secret that is generated.
fn fetch(source: &SecretSource, files: &dyn Files) -> Option<Result<String>> {
    let value = match source {
        SecretSource::Env(variable) => read_variable(variable),
        SecretSource::File(path) => read_file(path, files)
            .map_err(|error| error.about(format!("cannot read {}", path.display()))),
        SecretSource::Encrypted(ciphertext) => encryption::decrypt(ciphertext),
        SecretSource::Password { .. } | SecretSource::Hex { .. } => return None,
    };
    Some(value.map_err(|error| error.or_code(Code::SecretUnavailable)))
}

fn read_variable(variable: &str) -> Result<String> {
    let fault = match std::env::var(variable) {
        Ok(value) if !value.is_empty() => return Ok(value),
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
    // Editors end a password with a line break; a key of several lines needs its last one.
    let line = text.trim_end_matches(['\r', '\n']);
    Ok(if line.contains('\n') {
        text.into_owned()
    } else {
        line.to_owned()
    })
}

fn random(alphabet: &[u8], length: usize) -> Result<String> {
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
