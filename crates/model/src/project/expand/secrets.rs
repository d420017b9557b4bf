//! Where each secret's value comes from.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{Expander, frame::Frame};
use crate::{
    project::{Diagnostic, SecretSource, read::Section},
    yaml::Kind,
};

const DEFAULT_SECRET_LENGTH: usize = 32;

impl Expander<'_> {
    /// The secrets whose sources are sound.
    pub(crate) fn secrets(&mut self, written: &Section) -> IndexMap<String, SecretSource> {
        let shape = self.shapes.add(&json!({"properties": {
            "generate": {"enum": ["password", "hex"]},
            "length": {"type": "integer", "minimum": 8, "maximum": 4096},
            "env": {"type": "string"},
            "file": {"type": "string", "format": "path"},
            "encrypted": {"type": "string"},
        }}));
        let mut secrets = IndexMap::new();
        for (name, entry) in written {
            let before = self.problems.count();
            let spec = matches!(entry.value.kind, Kind::Map(_)).then(|| {
                let spec = self.resolve(&entry.value, &Frame::default());
                let spec = self.check(&spec, shape, &["secrets", name]);
                self.constant(&spec, "a secret's source")
            });
            match spec.flatten().as_ref().and_then(secret_source) {
                _ if self.problems.count() > before || entry.value.flawed => {}
                Some(source) => drop(secrets.insert(name.to_string(), source)),
                None => {
                    let help = "write one of `{generate: password}` or `{generate: hex}` (with an optional `length`), \
                        `{env: NAME}` and `{file: PATH}`, or run `lodestate secret set`";
                    let problem = Diagnostic::new(format!("the secret `{name}` needs exactly one source"));
                    self.problems.report(problem.at(&entry.span).help(help));
                }
            }
        }
        secrets
    }
}

fn secret_source(spec: &Value) -> Option<SecretSource> {
    let length = spec["length"].as_u64().and_then(|length| length.try_into().ok());
    let mut sources = spec.as_object()?.iter().filter(|(key, _)| *key != "length");
    let (key, value) = sources.next().filter(|_| sources.next().is_none())?;
    let text = value.as_str().filter(|text| !text.is_empty())?;
    Some(match (key.as_str(), length) {
        ("generate", _) if text == "hex" => {
            SecretSource::Hex { length: length.unwrap_or(DEFAULT_SECRET_LENGTH) }
        }
        ("generate", _) => SecretSource::Password { length: length.unwrap_or(DEFAULT_SECRET_LENGTH) },
        ("env", None) => SecretSource::Env(text.to_owned()),
        ("file", None) => SecretSource::File(text.into()),
        ("encrypted", None) => SecretSource::Encrypted(text.to_owned()),
        _ => return None,
    })
}
