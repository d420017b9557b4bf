//! Where each secret's value comes from.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::Deserialize;

use super::{Expander, frame::Frame};
use crate::{
    project::{
        Diagnostic, Generated, SecretSource,
        expr::{Expr, Field},
        hole::{Deferred, Hole},
        read::{Composite, Section},
        syntax::SecretFields,
    },
    yaml::{Entry, Kind, Node},
};

const DEFAULT_SECRET_LENGTH: usize = 32;

impl Expander<'_> {
    /// Adds the project's own secrets.
    pub(crate) fn project_secrets(&mut self, written: &Section) {
        self.secrets = self.sources(written, &Frame::default());
    }

    /// Adds the secrets of the instance of `composite` that was first called `instance`, as
    /// `INSTANCE/NAME`, and lets its `frame` refer to them.
    pub(super) fn own_secrets(&mut self, composite: &Composite, instance: &str, frame: &mut Frame) {
        let in_full = |name: &str| format!("{instance}/{name}");
        for (name, source) in self.sources(&composite.secrets, frame) {
            let SecretSource::Generated(mut generated) = source else {
                let problem = Diagnostic::new("a composite's own secrets are all generated")
                    .help("take this one as an arg, to which the project gives its secret");
                self.problems
                    .report(problem.at(&composite.secrets[name.as_str()].span));
                continue;
            };
            generated.renamed_from = generated.renamed_from.as_deref().map(in_full);
            if !self.standalone {
                let source = SecretSource::Generated(generated);
                self.secrets.insert(in_full(&name), source);
            }
        }
        let field = |(name, entry): (&Arc<str>, &Entry)| {
            let hole = Hole::new(Deferred::Secret(in_full(name)));
            Field::new(name, Expr::new(&entry.span, hole.term()))
        };
        if let Some(given) = &mut frame.given {
            given.secrets = Expr::map(&composite.span, composite.secrets.iter().map(field));
        }
    }

    /// Those of the `written` secrets whose sources are sound.
    fn sources(&mut self, written: &Section, frame: &Frame) -> IndexMap<String, SecretSource> {
        let shape = self.secret_fields;
        let mut secrets = IndexMap::new();
        for (name, entry) in written {
            let before = self.problems.count();
            let spec = matches!(entry.value.kind, Kind::Map(_)).then(|| {
                let spec = self.resolve(&entry.value, frame);
                let spec = self.check(&spec, shape, &["secrets", name]);
                self.constant(&spec, "a secret's source")
            });
            let fields = spec
                .flatten()
                .and_then(|spec| SecretFields::deserialize(spec).ok());
            if let Some(problem) = fields.as_ref().and_then(|it| bad_rename(name, it, written)) {
                self.problems.report(problem.at(&entry.span));
            }
            match fields.and_then(secret_source) {
                _ if self.problems.count() > before || entry.value.flawed => {}
                Some(source) => drop(secrets.insert(name.to_string(), source)),
                None => {
                    let help = "write one of `{generate: password}` (or `hex` or `base64`, with an optional `length`), \
                        `{env: NAME}`, `{file: PATH}` and `{sops: FILE, key: PATH}`, or run `lodestate secret set`. \
                        Only the last three can be `optional`";
                    let problem =
                        Diagnostic::new(format!("the secret `{name}` needs exactly one source"));
                    self.problems.report(problem.at(&entry.span).help(help));
                }
            }
        }
        secrets
    }
}

fn bad_rename(name: &str, fields: &SecretFields, all: &Section) -> Option<Diagnostic> {
    let former = fields
        .renamed_from
        .as_deref()
        .filter(|former| *former != name)?;
    let claims_it =
        |entry: &&Entry| entry.value.get("renamedFrom").and_then(Node::text) == Some(former);
    let (message, help) = if fields.generate.is_none() {
        (
            format!("the secret `{name}` is not generated, so it has no stored value to keep"),
            "remove `renamedFrom`",
        )
    } else if all.contains_key(former) {
        (
            format!("there still is a secret called `{former}`"),
            "apply the rename first, and then remove `renamedFrom`",
        )
    } else if all.values().filter(claims_it).count() > 1 {
        (
            format!("two secrets are renamed from `{former}`"),
            "keep one `renamedFrom`",
        )
    } else {
        return None;
    };
    Some(Diagnostic::new(message).help(help))
}

/// None unless the fields name exactly one source.
fn secret_source(fields: SecretFields) -> Option<SecretSource> {
    let SecretFields {
        generate,
        length,
        renamed_from,
        env,
        file,
        encrypted,
        sops,
        key,
        optional,
    } = fields;
    let sops = sops.map(|path| path.0);
    let is_optional = optional == Some(true);
    let file = file.map(|path| path.0);
    let has_empty_source = [&env, &file, &encrypted, &sops, &key]
        .into_iter()
        .flatten()
        .any(String::is_empty);
    let has_stray_field = (length.is_some() && generate.is_none())
        || (key.is_some() && sops.is_none())
        || (is_optional && (generate.is_some() || encrypted.is_some()));
    if has_empty_source || has_stray_field {
        return None;
    }
    let sources = [
        generate.map(|alphabet| {
            SecretSource::Generated(Generated {
                alphabet,
                length: length.unwrap_or(DEFAULT_SECRET_LENGTH),
                renamed_from,
            })
        }),
        env.map(SecretSource::Env),
        file.map(|path| SecretSource::File(path.into())),
        encrypted.map(SecretSource::Encrypted),
        sops.map(|path| SecretSource::Sops {
            file: path.into(),
            key,
        }),
    ];
    let mut given = sources.into_iter().flatten();
    let only = given.next().filter(|_| given.next().is_none())?;
    Some(match is_optional {
        true => SecretSource::Optional(Box::new(only)),
        false => only,
    })
}
