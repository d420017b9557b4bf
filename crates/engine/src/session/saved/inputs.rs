//! Digests of what a plan is made from: files, vars and secrets.
//!
//! Their key is in the state's Secret. A project that has never been applied has none, so
//! there each input that may hold a credential is hashed as a password would be.

use std::collections::BTreeMap;

use lodestate_model::{credentials, project::SecretSource};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{
    error::{Error, Result},
    plan::{terms::Digester, vars},
    session::planning::Planned,
};

/// scrypt's cost, as a power of two. Each hash takes 32 MiB.
const COST: u8 = 15;

pub(super) struct Inputs {
    /// By what a message calls each.
    pub(super) digests: BTreeMap<String, String>,
    /// For the plan's terms. Its key takes all that those are made from to know.
    pub(super) digester: Digester,
}

impl Inputs {
    pub(super) fn of(planned: &Planned, salt: &str) -> Result<Self> {
        let context = &planned.prepared.context;
        let state_key = context.state.values.digest_key.as_ref();
        let keyed = Digester(format!("{salt}{}", state_key.map_or("", String::as_str)));
        let mut inputs = Self {
            digests: BTreeMap::new(),
            digester: keyed.clone(),
        };
        let mut add = |name: String, content: &[u8], is_sensitive: &dyn Fn() -> bool| {
            let mut hash: [u8; 32] = Sha256::digest(content).into();
            if state_key.is_none() && is_sensitive() {
                let cost = scrypt::Params::new(COST, 8, 1).map_err(Error::new)?;
                scrypt::scrypt(content, salt.as_bytes(), &cost, &mut hash).map_err(Error::new)?;
                inputs.digester.0 += &hex::encode(hash);
            }
            let digest = keyed.digest(json!([name, hex::encode(hash)]));
            inputs.digests.insert(name, digest);
            Result::<()>::Ok(())
        };
        let source = &planned.source;
        for (name, content) in source.files.bundle().files() {
            let may_hold_credential = || {
                let text = String::from_utf8_lossy(content);
                ["Secret", "secret.v1"].iter().any(|it| text.contains(it))
                    || !credentials::within(&text).is_empty()
            };
            add(name.to_owned(), content, &may_hold_credential)?;
        }
        for (name, value) in source.vars() {
            let is_private = || vars::is_private(context, &source.project, &name, &value);
            add(format!("--var {name}"), value.as_bytes(), &is_private)?;
        }
        let evaluator = &planned.prepared.pass.evaluator;
        let used = |name: &String| {
            evaluator
                .instances
                .iter()
                .any(|it| it.secrets.contains(name))
        };
        for (name, secret) in source.project.secrets.iter().filter(|(name, _)| used(name)) {
            if !matches!(secret, SecretSource::Generated(_)) {
                let value = evaluator.secrets.get(name).unwrap_or_default();
                add(format!("the secret `{name}`"), value.as_bytes(), &|| true)?;
            }
        }
        Ok(inputs)
    }

    /// How they differ from the `saved` ones.
    pub(super) fn differences(&self, saved: &BTreeMap<String, String>) -> Vec<String> {
        let present = self
            .digests
            .iter()
            .filter_map(|(name, digest)| match saved.get(name) {
                None => Some(format!("{name} is new")),
                Some(before) => (before != digest).then(|| format!("{name} has changed")),
            });
        let gone = saved
            .keys()
            .filter(|name| !self.digests.contains_key(*name));
        present
            .chain(gone.map(|name| format!("{name} is no longer read")))
            .collect()
    }
}
