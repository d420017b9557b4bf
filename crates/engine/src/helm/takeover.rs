//! Recognising a release that Helm installed.

use lodestate_model::chart::Render;
use serde_json::Value;

use crate::{
    error::Result,
    kube::{Cluster, Resource, Selection},
};

/// The latest revision in Helm's own record of this release, if it has one that the user may see.
pub(super) async fn helms_revision(cluster: &Cluster, question: &Render) -> Result<Option<u64>> {
    let labels = format!("{},status in (deployed,superseded)", selector(question));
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
    Ok(records
        .iter()
        .filter_map(|record| {
            record["metadata"]["labels"]["version"]
                .as_str()?
                .parse()
                .ok()
        })
        .max())
}

/// Whether a live object is still part of Helm's release. A record can outlast all of them.
pub(super) fn is_helms(live: &Value, question: &Render) -> bool {
    live["metadata"]["annotations"]["meta.helm.sh/release-name"] == question.release.as_str()
}

/// What becomes of Helm's record.
pub(super) fn advice(question: &Render) -> String {
    format!(
        "Helm's record of the release `{}` is left as it is, so `helm uninstall` may still delete these objects. Once \
         they are adopted, drop it with: kubectl delete secret -n {} -l {}",
        question.release,
        question.namespace,
        selector(question)
    )
}

fn selector(question: &Render) -> String {
    format!("owner=helm,name={}", question.release)
}
