//! Where each secret's value comes from.

use indexmap::IndexMap;
use serde::Deserialize;

use super::{Expander, frame::Frame};
use crate::{
    project::{
        Diagnostic, SecretSource,
        read::Section,
        syntax::{Generated, SecretFields},
    },
    shape::schema_of,
    yaml::Kind,
};

const DEFAULT_SECRET_LENGTH: usize = 32;

impl Expander<'_> {
    /// The secrets whose sources are sound.
    pub(crate) fn secrets(&mut self, written: &Section) -> IndexMap<String, SecretSource> {
        let shape = self.shapes.add(&schema_of::<SecretFields>());
        let mut secrets = IndexMap::new();
        for (name, entry) in written {
            let before = self.problems.count();
            let spec = matches!(entry.value.kind, Kind::Map(_)).then(|| {
                let spec = self.resolve(&entry.value, &Frame::default());
                let spec = self.check(&spec, shape, &["secrets", name]);
                self.constant(&spec, "a secret's source")
            });
            let fields = spec
                .flatten()
                .and_then(|spec| SecretFields::deserialize(spec).ok());
            match fields.and_then(secret_source) {
                _ if self.problems.count() > before || entry.value.flawed => {}
                Some(source) => drop(secrets.insert(name.to_string(), source)),
                None => {
                    let help = "write one of `{generate: password}` or `{generate: hex}` (with an optional `length`), \
                        `{env: NAME}` and `{file: PATH}`, or run `lodestate secret set`";
                    let problem =
                        Diagnostic::new(format!("the secret `{name}` needs exactly one source"));
                    self.problems.report(problem.at(&entry.span).help(help));
                }
            }
        }
        secrets
    }
}

/// None unless the fields name exactly one source.
fn secret_source(fields: SecretFields) -> Option<SecretSource> {
    let SecretFields {
        generate,
        length,
        env,
        file,
        encrypted,
    } = fields;
    let file = file.map(|path| path.0);
    let has_empty_source = [&env, &file, &encrypted]
        .into_iter()
        .flatten()
        .any(String::is_empty);
    if has_empty_source || (length.is_some() && generate.is_none()) {
        return None;
    }
    let length = length.unwrap_or(DEFAULT_SECRET_LENGTH);
    let sources = [
        generate.map(|kind| match kind {
            Generated::Password => SecretSource::Password { length },
            Generated::Hex => SecretSource::Hex { length },
        }),
        env.map(SecretSource::Env),
        file.map(|path| SecretSource::File(path.into())),
        encrypted.map(SecretSource::Encrypted),
    ];
    let mut given = sources.into_iter().flatten();
    given.next().filter(|_| given.next().is_none())
}
