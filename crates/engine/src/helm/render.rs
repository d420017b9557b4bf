//! Deciding whether a chart is rendered at all, as what, and what it keeps from before.

use std::sync::Arc;

use futures::future::{try_join, try_join_all};
use lodestate_model::{
    chart::{Manifest, Release},
    json::text,
};
use serde_json::Value;

use super::{
    random,
    record::Record,
    takeover,
    template::{Revision, Template},
};
use crate::{error::Result, kube::Cluster};

/// What is known of a release before it is rendered.
pub(super) struct Past {
    /// The revision that was last applied in full.
    pub applied: Option<Revision>,
    /// Its latest render, from state or from earlier in this run.
    pub latest: Option<Arc<Record>>,
    /// Whether that render's lookups would find what they found.
    pub lookups_hold: bool,
}

/// Renders a chart whose latest render, if there is one, may no longer hold.
pub(super) async fn renew(
    template: &Template<'_>,
    cluster: Option<&Cluster>,
    past: &Past,
) -> Result<Arc<Record>> {
    let Template {
        question,
        files,
        capabilities,
        ..
    } = template;
    let latest = past.latest.as_deref();
    if let Some(latest) =
        latest.filter(|latest| latest.inputs == Record::inputs(question, &files.digest))
    {
        // Only the cluster has changed. Rendered as it was last time, the chart shows
        // whether that matters.
        let (mut fresh, lookups) = template.render(latest.revision).await?;
        if past.lookups_hold {
            let before = current(&fresh, vec![None; fresh.manifests.len()], Some(latest));
            random::hold_checksums(&mut fresh, &before);
        }
        let same = fresh.manifests == latest.release.manifests
            || random::explains(
                &fresh,
                &template.render(latest.revision).await?.0,
                &latest.release,
            );
        if same {
            let rendered = (latest.release.clone(), lookups);
            let record = Record::new(question, files, capabilities, latest.revision, rendered);
            return Ok(Arc::new(record.following(Some(latest))));
        }
    }

    let helms = match (past.applied, cluster) {
        (None, Some(cluster)) if question.installed => {
            takeover::helms_revision(cluster, question).await?
        }
        _ => None,
    };
    // Keeping Helm's revision keeps the pods whose templates show it.
    let upgrade = past.applied.map(|applied| applied.number + 1).or(helms);
    let mut revision = upgrade.map_or(Revision::INSTALL, |number| Revision {
        number,
        upgrade: true,
    });
    let (mut release, lookups) = loop {
        if revision == Revision::INSTALL && latest.is_none() {
            break template.render(revision).await?;
        }
        let ((mut fresh, lookups), (twin, _)) =
            try_join(template.render(revision), template.render(revision)).await?;
        let taking_over = helms.is_some() && revision.upgrade;
        let mut reads = Vec::new();
        for manifest in &fresh.manifests {
            reads.push(live(cluster, manifest, &question.namespace));
        }
        let live = try_join_all(reads).await?;
        if taking_over
            && !live
                .iter()
                .flatten()
                .any(|live| takeover::is_helms(live, question))
        {
            revision = Revision::INSTALL;
            continue;
        }
        let current = current(&fresh, live, latest);
        random::keep_random_values(&mut fresh, &twin, &current);
        if taking_over {
            random::hold_checksums(&mut fresh, &current);
            fresh.warnings.push(takeover::advice(question));
        }
        break (fresh, lookups);
    };
    random::mask_notes(&mut release);
    let record = Record::new(question, files, capabilities, revision, (release, lookups));
    Ok(Arc::new(record.following(latest)))
}

async fn live(
    cluster: Option<&Cluster>,
    manifest: &Manifest,
    namespace: &str,
) -> Result<Option<Value>> {
    let (Some(cluster), false) = (cluster, manifest.is_from_crds()) else {
        return Ok(None);
    };
    let body = &manifest.body;
    let discovery = cluster.discovery();
    let Some(resource) = discovery.exact(text(&body["apiVersion"]), text(&body["kind"])) else {
        return Ok(None);
    };
    let metadata = &body["metadata"];
    let key = resource.key(
        &cluster.id,
        metadata["namespace"].as_str().unwrap_or(namespace),
        text(&metadata["name"]),
    );
    Ok(cluster
        .live(resource, &key)
        .await?
        .map(Arc::unwrap_or_clone))
}

/// Each object as it is in the cluster, or else as it was last rendered.
fn current(
    fresh: &Release,
    live: Vec<Option<Value>>,
    latest: Option<&Record>,
) -> Vec<Option<Value>> {
    let rendered = |manifest| latest?.counterpart(manifest).cloned();
    fresh
        .manifests
        .iter()
        .zip(live)
        .map(|(manifest, live)| live.or_else(|| rendered(manifest)))
        .collect()
}
