//! What a revision keeps beside its files: how to apply it again, and what it did.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use lodestate_model::{Key, names, project::SecretSource};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{evaluate::offers, inputs::Pinned, report::Change};

/// It holds no secret's value.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Recipe {
    /// Where its main file was. Absolute paths in the project then mean what they did.
    pub(super) file: String,
    pub(super) current_dir: String,
    /// The `--var` values that held, but for the `credential_vars`.
    pub(super) vars: Vec<(String, String)>,
    /// The vars that may be credentials, and whether a `--var` held for each.
    pub(super) credential_vars: BTreeMap<String, bool>,
    pub(super) pins: Pinned,
    /// The plain outputs of other projects that it used.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) outputs: offers::Values,
    /// The paths of files are from the project's folder, if they are in it.
    pub(super) secrets: BTreeMap<String, SecretSource>,
    /// The generated secrets whose place another has taken in this revision, each with that one.
    pub(super) rotations: BTreeMap<String, String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Log {
    /// While the run is under way, all that it has planned.
    pub(super) changes: Vec<Change>,
    pub(super) not_reached: Vec<Change>,
    pub(super) failures: Vec<String>,
    /// The instances that those are about.
    pub(super) failed: BTreeSet<String>,
    /// Those in the instances that succeeded, each as its workload and its image.
    pub(super) databases: BTreeSet<(Key, String)>,
}

/// `source` with the path of its file passed through `change`.
pub(super) fn with_path(
    source: &SecretSource,
    change: &dyn Fn(&PathBuf) -> PathBuf,
) -> SecretSource {
    match source {
        SecretSource::File(path) => SecretSource::File(change(path)),
        SecretSource::Sops { file, key } => SecretSource::Sops {
            file: change(file),
            key: key.clone(),
        },
        SecretSource::Optional(inner) => SecretSource::Optional(Box::new(with_path(inner, change))),
        other => other.clone(),
    }
}

/// How a revision knows a secret's value again.
pub(super) fn secret_digest(key: &str, value: &str) -> String {
    names::digest(&json!(["secret", key, value]))
}
