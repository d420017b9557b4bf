//! Recognising a release that Helm installed, and reading Helm's record of it.

use std::io::Write;

use base64::{Engine, engine::general_purpose::STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use lodestate_model::{Key, chart::Render, json::text, yaml};
use serde_json::Value;

use crate::{
    error::Result,
    kube::{Cluster, Resource, Selection},
};

/// The annotations by which Helm knows the objects of a release.
pub(crate) const RELEASE_NAME: &str = "meta.helm.sh/release-name";
pub(crate) const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
/// The label selector of Helm's records. Each revision of a release has one.
pub(crate) const RECORDS: &str = "owner=helm";
const SEPARATOR: &str = "\n---\n";

/// One revision of a release, as Helm's record has it.
pub(crate) struct HelmRevision(pub(crate) Value);

impl HelmRevision {
    /// Reads a record. Helm writes base64 of gzipped JSON, which a Secret encodes once more.
    pub(crate) fn read(record: &Value) -> Option<Self> {
        let mut packed = STANDARD.decode(text(&record["data"]["release"])).ok()?;
        if record["kind"] == "Secret" {
            packed = STANDARD.decode(packed).ok()?;
        }
        serde_json::from_reader(GzDecoder::new(&packed[..]))
            .ok()
            .map(Self)
    }

    /// The objects that `helm uninstall` would delete, as their manifests name them.
    pub(crate) fn objects(&self) -> Vec<Key> {
        self.documents().flat_map(keys).collect()
    }

    /// The `data.release` for a record of this `kind` that lacks the objects that `leaves` picks.
    pub(crate) fn without(&self, kind: &str, leaves: impl Fn(&Key) -> bool) -> Option<String> {
        let staying = self.documents().filter(|it| !keys(it).iter().any(&leaves));
        let mut revision = self.0.clone();
        revision["manifest"] = Vec::from_iter(staying).join(SEPARATOR).into();
        let mut packer = GzEncoder::new(Vec::new(), Compression::best());
        packer.write_all(revision.to_string().as_bytes()).ok()?;
        let packed = STANDARD.encode(packer.finish().ok()?);
        Some(if kind == "Secret" {
            STANDARD.encode(packed)
        } else {
            packed
        })
    }

    fn documents(&self) -> impl Iterator<Item = &str> {
        text(&self.0["manifest"]).split(SEPARATOR)
    }
}

fn keys(document: &str) -> Vec<Key> {
    let bodies = yaml::documents("", document.as_bytes()).unwrap_or_default();
    bodies.iter().map(|body| Key::of("", body)).collect()
}

/// The number of the revision that a record is of.
pub(crate) fn revision_of(record: &Value) -> Option<u64> {
    record["metadata"]["labels"]["version"]
        .as_str()?
        .parse()
        .ok()
}

/// The latest revision in Helm's own record of this release, if it has one that the user may see.
pub(super) async fn helms_revision(cluster: &Cluster, question: &Render) -> Result<Option<u64>> {
    let labels = format!(
        "{RECORDS},name={},status in (deployed,superseded)",
        question.release
    );
    let selection = Selection {
        labels,
        metadata_only: true,
        ..Selection::within(&question.namespace)
    };
    let records = match cluster
        .api
        .list(&Resource::builtin("v1", "Secret"), &selection)
        .await
    {
        Err(error) if error.is_forbidden() => Vec::new(),
        records => records?,
    };
    Ok(records.iter().filter_map(revision_of).max())
}

/// Whether a live object is still part of Helm's release. A record can outlast all of them.
pub(super) fn is_helms(live: &Value, question: &Render) -> bool {
    live["metadata"]["annotations"][RELEASE_NAME] == question.release.as_str()
}
