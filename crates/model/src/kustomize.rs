//! The question that has a kustomization built.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{FilePath, Question};

/// Builds a kustomization with `kustomize`. The result is kept in state, and given again
/// while this and the files that it reads stay the same.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Build {
    /// The folder that has the `kustomization.yaml`.
    pub path: FilePath,
    /// Images to replace in what that gives. One that matches nothing is an error.
    #[serde(default)]
    pub images: Vec<Image>,
    /// Changes to what that gives. One that matches nothing is an error.
    #[serde(default)]
    pub patches: Vec<Patch>,
    /// Whether a kustomization may name single files outside its own folder, as under Flux.
    #[serde(default)]
    pub load_restrictor: LoadRestrictor,
}

/// Which files a kustomization may name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum LoadRestrictor {
    /// Those in or under its folder.
    #[default]
    RootOnly,
    /// Any.
    None,
}

/// An image, and what takes its place.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "KustomizeImage")]
pub struct Image {
    /// Its name, with no tag.
    pub name: String,
    /// Its new name.
    pub new_name: Option<String>,
    /// Its new tag.
    pub new_tag: Option<String>,
    /// Its digest, in place of a tag.
    pub digest: Option<String>,
}

/// A change to some objects.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "KustomizePatch")]
pub struct Patch {
    /// The objects to change. Default: the one with the `kind` and `metadata.name` of the patch.
    pub target: Option<Selector>,
    /// A strategic merge patch (a map) or a JSON patch (a list), as data or as YAML text.
    pub patch: Value,
}

/// The objects that have all of the given fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "KustomizeTarget")]
pub struct Selector {
    /// Their kind.
    pub kind: Option<String>,
    /// Their name, with or without a prefix and suffix. A regular expression will do.
    pub name: Option<String>,
    /// Their namespace.
    pub namespace: Option<String>,
    /// Their API group.
    pub group: Option<String>,
    /// Their API version, without the group.
    pub version: Option<String>,
    /// Their labels, such as `app=web`.
    pub label_selector: Option<String>,
    /// Their annotations, likewise.
    pub annotation_selector: Option<String>,
}

/// What a kustomization gives.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Built {
    /// A digest of all that it was made from.
    pub inputs: String,
    /// The objects.
    pub objects: Vec<Value>,
    /// The decrypted values that stand in those, outside Secrets.
    pub secrets: Vec<String>,
    /// The files of resources that hold none.
    pub empty_files: Vec<String>,
}

/// Why a kustomization gives nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fault {
    /// The dotted path of the field of [`Build`] that is to blame.
    pub at: String,
    /// What is wrong.
    pub message: String,
}

impl Question for Build {
    const TOPIC: &'static str = "kustomize";
    type Answer = Result<Built, Fault>;
}

/// The name of a generated Secret or ConfigMap without its hash, if it ends in one. That has
/// ten hex digits, of which five are replaced by consonants.
pub fn without_hash(name: &str) -> Option<&str> {
    let (stem, hash) = name.rsplit_once('-')?;
    let is_hash = hash.len() == 10 && hash.chars().all(|it| "2456789bcdfghkmt".contains(it));
    is_hash.then_some(stem)
}
