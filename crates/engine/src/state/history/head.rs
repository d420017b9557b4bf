//! The one object that each revision has to itself.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::revision::Revision;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Head {
    /// The lineage of the state that it belongs to.
    pub(crate) lineage: String,
    pub(crate) summary: Revision,
    /// Whether it has made all its changes, and so can have failed only while it waited.
    pub(crate) is_written: bool,
    /// A keyed digest of each secret that was not generated, by its name.
    pub(crate) secret_digests: BTreeMap<String, String>,
    /// What it did.
    pub(crate) log: Blob,
    /// What it takes to apply it again, beside its files. None for a destroy.
    pub(crate) recipe: Option<Blob>,
    pub(crate) files: Vec<Blob>,
}

/// Gzipped JSON.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Blob {
    /// In base64.
    Inline(String),
    /// The digests of the parts that it is cut into. Revisions share those that are alike.
    Parts(Vec<String>),
}

impl Head {
    pub(crate) fn number(&self) -> u64 {
        self.summary.revision
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = &String> {
        let blobs = self.files.iter().chain(&self.recipe).chain([&self.log]);
        blobs.flat_map(|blob| match blob {
            Blob::Inline(_) => &[][..],
            Blob::Parts(parts) => parts,
        })
    }
}
