//! The values of a project's secrets.

use std::{collections::HashMap, sync::OnceLock};

use lodestate_model::{
    Masker, names,
    project::{Project, SecretSource},
    yaml,
};
use serde_json::json;

use crate::{
    Error, Result, Session,
    evaluate::find_state,
    run::{Reach, Run},
    state::{State, Values},
};

/// What the names of generated secrets start with among the stored values.
pub(crate) const STORED_PREFIX: &str = "secret:";

const PASSWORD: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
const HEX: &[u8] = b"0123456789abcdef";

/// A secret that cannot be had is an error only for the instances that use it.
pub(crate) struct Secrets {
    values: HashMap<String, OnceLock<Result<String>>>,
    /// Knows what stands in for secrets when there is no cluster, which is masked even on request.
    pub(crate) stand_ins: Masker,
}

impl Secrets {
    /// Reads the secrets that do not come from state.
    pub(crate) fn read(project: &Project, reach: Reach, masker: &Masker) -> Self {
        let stand_ins = Masker::default();
        let read = |(name, source): (&String, &SecretSource)| {
            let value = match (fetch(source), reach) {
                (Some(Ok(value)), _) => Some(Ok(value)),
                (other, Reach::Clusters) => other,
                _ => {
                    let stand_in = names::digest(&json!(["stand-in", name]));
                    stand_ins.add(&stand_in);
                    Some(Ok(stand_in))
                }
            };
            if let Some(Ok(value)) = &value {
                masker.add(value);
            }
            (name.clone(), value.map(OnceLock::from).unwrap_or_default())
        };
        Self { values: project.secrets.iter().map(read).collect(), stand_ins }
    }

    /// Takes the generated secrets from `stored`, and adds to it those that are new.
    pub(crate) fn generate(&self, project: &Project, stored: &mut Values, masker: &Masker) -> Result<()> {
        for (name, source) in &project.secrets {
            let (alphabet, length) = match *source {
                SecretSource::Password { length } => (PASSWORD, length),
                SecretSource::Hex { length } => (HEX, length),
                _ => continue,
            };
            let fresh = json!(random(alphabet, length)?);
            let value = stored.entry(format!("{STORED_PREFIX}{name}")).or_insert(fresh.into());
            if let (Some(cell), Some(value)) = (self.values.get(name), value.as_str()) {
                cell.get_or_init(|| Ok(value.to_owned()));
            }
        }
        // Those that have left the project may still be in live objects.
        let generated = stored.iter().filter(|(name, _)| name.starts_with(STORED_PREFIX));
        generated.filter_map(|(_, value)| value.as_str()).for_each(|value| masker.add(value));
        Ok(())
    }

    pub(crate) fn get(&self, name: &str) -> Result<&str> {
        match self.values.get(name).and_then(OnceLock::get) {
            Some(Ok(value)) => Ok(value),
            Some(Err(error)) => Err(error.clone()),
            None => Err(Error::new("it is kept in state, so the cluster that holds the state cannot use it")),
        }
    }
}

impl Session {
    /// The value that an apply generated for the secret `name`, unmasked.
    pub async fn generated_secret(&self, name: &str) -> Result<String> {
        self.guarded(async {
            let state = State::load(find_state(&Run::new(self, Reach::Clusters)?).await?, true).await?;
            let stored = state.values.lock().get(&format!("{STORED_PREFIX}{name}")).cloned();
            let value = stored.and_then(|value| value.as_str().map(str::to_owned));
            value
                .ok_or_else(|| Error::new(format!("`{name}` has no value yet: the first apply generates it")))
        })
        .await
    }
}

/// `None` for a secret that is generated.
fn fetch(source: &SecretSource) -> Option<Result<String>> {
    Some(match source {
        SecretSource::Env(variable) => match std::env::var(variable) {
            Ok(value) if !value.is_empty() => Ok(value),
            // CI systems turn a missing secret into an empty variable.
            Ok(_) => Err(Error::new(format!("the environment variable {variable} is empty"))),
            Err(std::env::VarError::NotPresent) => {
                Err(Error::new(format!("the environment variable {variable} is not set")))
            }
            Err(_) => Err(Error::new(format!("the environment variable {variable} is not UTF-8 text"))),
        },
        SecretSource::File(path) => {
            read_file(path).map_err(|error| error.about(format!("cannot read {}", path.display())))
        }
        SecretSource::Encrypted(ciphertext) => crate::encryption::decrypt(ciphertext),
        SecretSource::Password { .. } | SecretSource::Hex { .. } => return None,
    })
}

fn read_file(path: &std::path::Path) -> Result<String> {
    let text = yaml::decode(&crate::documents::read(path)?).map_err(|_| Error::new("it is not text"))?;
    // Editors end a password with a line break; a key of several lines needs its last one.
    let line = text.trim_end_matches(['\r', '\n']);
    Ok(if line.contains('\n') { text } else { line.to_owned() })
}

fn random(alphabet: &[u8], length: usize) -> Result<String> {
    // Bytes past the last whole multiple of the alphabet would favour its first letters.
    let fair = 256 - 256 % alphabet.len();
    let mut text = String::new();
    while text.len() < length {
        let mut bytes = [0; 64];
        getrandom::fill(&mut bytes)
            .map_err(|error| Error::new(format!("the system gives no randomness: {error}")))?;
        let picks = bytes.into_iter().map(usize::from).filter(|byte| *byte < fair);
        text.extend(picks.map(|byte| char::from(alphabet[byte % alphabet.len()])));
    }
    text.truncate(length);
    Ok(text)
}
