//! Masking what a pod prints. It can print whatever it was given, not only the project's
//! secrets, and a line of it at a time.

use std::collections::{BTreeSet, HashSet};

use futures::future::join_all;
use lodestate_model::{
    Key, MASK, Masker, credentials,
    json::{entries, items, text},
    pods,
};
use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    code::Code,
    error::Error,
    exposure,
    hint::Hint,
    kube::{Api, Resource},
    object::decode,
    reporter::Reporter,
};

/// A shorter part of a secret is masked only where it is all that a line holds.
pub(crate) const SHORTEST_PART: usize = 6;
/// The keys that Secrets hold beside a password, and that logs would be unreadable without.
const PUBLIC_KEYS: &[&str] = &[
    "ca.crt",
    "database",
    "dbname",
    "host",
    "namespace",
    "port",
    "tls.crt",
    "user",
    "username",
];

/// Why some secrets are not known, and so cannot be masked.
#[derive(Clone)]
pub(crate) struct Gap {
    pub(crate) cause: Error,
    /// Whether the user merely lacks a right or a key, and nothing is broken.
    pub(crate) is_lack: bool,
}

impl Gap {
    pub(crate) fn of(cause: Error) -> Self {
        Self {
            is_lack: cause.code() == Code::Forbidden,
            cause,
        }
    }

    /// Whether logs may be shown all the same: to someone who reads them as they come.
    pub(crate) fn is_tolerable(&self, reporter: &Reporter) -> bool {
        self.is_lack && reporter.is_at_terminal
    }

    pub(crate) fn refusal(&self) -> Error {
        let message = format!("what the pods print cannot be masked: {}", self.cause);
        Error::of(Code::CannotMask, message).hint(Hint::ShowSecrets)
    }
}

/// The secrets of some pods. They stay apart from the session's, since a Secret may hold
/// ordinary words too.
#[derive(Default)]
pub(crate) struct LogMask {
    masker: Masker,
    short_lines: Mutex<HashSet<String>>,
    /// By uid.
    recalled_pods: Mutex<HashSet<String>>,
}

impl LogMask {
    /// Learns what `pod` has been given, and all that `reporter` knows by now.
    pub(crate) async fn learn(
        &self,
        api: &Api,
        pod: &Value,
        reporter: &Reporter,
    ) -> Result<(), Gap> {
        let spec = &pod["spec"];
        exposure::learn_credentials(&self.masker, spec);
        reporter
            .masker
            .texts()
            .iter()
            .for_each(|secret| self.add(secret));
        let secrets = Resource::builtin("v1", "Secret");
        let namespace = text(&pod["metadata"]["namespace"]);
        let uses = pods::uses(spec);
        let keys_of = |resource: &Resource| {
            let used = uses.iter().filter(|it| it.kind == resource.kind);
            BTreeSet::from_iter(used.map(|it| resource.key("", namespace, it.name)))
        };
        let uid = text(&pod["metadata"]["uid"]);
        if self.recalled_pods.lock().insert(uid.to_owned()) {
            let config_maps = Resource::builtin("v1", "ConfigMap");
            for key in keys_of(&config_maps) {
                self.recall(api, &config_maps, &key).await;
            }
            let mut owned = Some(pod.clone());
            while let Some((resource, key)) = owned.as_ref().and_then(controller) {
                owned = self.recall(api, &resource, &key).await;
            }
        }
        let keys = keys_of(&secrets);
        let mut reads = Vec::new();
        for key in &keys {
            reads.push(api.get(&secrets, key));
        }
        let mut gap = Ok(());
        for (key, read) in keys.iter().zip(join_all(reads).await) {
            match read {
                Ok(secret) => secret.iter().for_each(|secret| self.add_data(secret)),
                Err(error) => gap = Err(Gap::of(Error::from(error).about(key))),
            }
        }
        gap
    }

    /// Learns the secrets that stand in the plain fields of an object, which the project
    /// may no longer have. Returns the object, if it may be read.
    async fn recall(&self, api: &Api, resource: &Resource, key: &Key) -> Option<Value> {
        let live = api.get(resource, key).await.ok()??;
        let secrets = exposure::recall(&self.masker, &live);
        secrets.texts().for_each(|secret| self.add(secret));
        Some(live)
    }

    fn add_data(&self, secret: &Value) {
        for (key, data) in entries(&secret["data"]) {
            let content = decode(data);
            let is_public = PUBLIC_KEYS.contains(&key.as_str());
            if !is_public && (credentials::is_name(key) || content.trim().len() >= SHORTEST_PART) {
                self.add(&content);
            }
        }
    }

    fn add(&self, secret: &str) {
        self.masker.add(secret);
        let inner = credentials::within(secret)
            .into_iter()
            .map(|span| &secret[span]);
        for part in secret.lines().map(str::trim).chain(inner) {
            if part.len() >= SHORTEST_PART {
                self.masker.add(part);
            } else if part.contains(char::is_alphanumeric) {
                self.short_lines.lock().insert(part.to_owned());
            }
        }
    }

    /// `output` without its secrets.
    pub(crate) fn text(&self, output: &str) -> String {
        let short_lines = self.short_lines.lock();
        let masked = self.masker.text(output);
        let line = |line: &str| match line.trim() {
            short if short_lines.contains(short) => line.replace(short, MASK),
            _ => line.to_owned(),
        };
        masked.split_inclusive('\n').map(line).collect()
    }
}

/// The workload that has made `object`.
fn controller(object: &Value) -> Option<(Resource, Key)> {
    let metadata = &object["metadata"];
    let mut owners = items(&metadata["ownerReferences"]).iter();
    let owner = owners.find(|owner| owner["controller"] == true)?;
    let api_version = text(&owner["apiVersion"]);
    let resource = Resource::builtin(api_version, text(&owner["kind"]));
    let key = resource.key("", text(&metadata["namespace"]), text(&owner["name"]));
    ["apps/v1", "batch/v1"]
        .contains(&api_version)
        .then_some((resource, key))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_is_masked_a_line_or_a_password_at_a_time() {
        let mask = LogMask::default();
        mask.add("{\nid=7\npass=Xk29fjq8Zp\n}");
        mask.add("amqp://app:hunter2@mq");
        assert_eq!(
            mask.text("id=7\r\nid=70 {\nread pass=Xk29fjq8Zp\nXk29fjq8Zp, hunter2"),
            "(secret)\r\nid=70 {\nread (secret)\n(secret), (secret)"
        );
    }
}
