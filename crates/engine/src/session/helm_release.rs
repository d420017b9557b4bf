//! Reading a release that Helm has installed, to import it.

use futures::future::BoxFuture;
use lodestate_model::{json::text, names};
use serde_json::Value;

use super::listing::current_cluster;
use crate::{
    code::Code,
    error::{Error, Result},
    event::Events,
    helm::takeover::{self, HelmRevision},
    kube::{Cluster, Resource, Selection},
    options::Options,
    reporter::Reporter,
};

/// The revisions of the release `name` whose records are in `namespace`, oldest first and as
/// Helm has them. They hold its secrets. Nothing is written.
pub fn helm_release<'a>(
    options: &'a Options,
    events: Events,
    namespace: &'a str,
    name: &'a str,
) -> BoxFuture<'a, Result<Vec<Value>>> {
    Box::pin(async move {
        let reporter = Reporter::new(options, events);
        let reading = async {
            revisions(
                &*current_cluster(options, &reporter).await?,
                namespace,
                name,
            )
            .await
        };
        reading.await.map_err(|error| reporter.error(error))
    })
}

async fn revisions(cluster: &Cluster, namespace: &str, name: &str) -> Result<Vec<Value>> {
    let mut records = records(cluster, namespace, &format!(",name={name}"), false).await?;
    if records.is_empty() {
        let message = format!("Helm has no record of a release `{name}` in {namespace}");
        return Err(
            Error::of(Code::NotFound, message).advise(whereabouts(cluster, namespace, name).await)
        );
    }
    records.sort_by_key(takeover::revision_of);
    let read = |record: &Value| {
        let damaged = || {
            Error::new(format!(
                "Helm's record {} cannot be read",
                text(&record["metadata"]["name"])
            ))
        };
        HelmRevision::read(record)
            .map(|it| it.0)
            .ok_or_else(damaged)
    };
    records.iter().map(read).collect()
}

/// Helm keeps them in Secrets, unless it is told to use ConfigMaps.
async fn records(
    cluster: &Cluster,
    namespace: &str,
    labels: &str,
    metadata_only: bool,
) -> Result<Vec<Value>> {
    let selection = Selection {
        labels: format!("{}{labels}", takeover::RECORDS),
        metadata_only,
        ..Selection::within(namespace)
    };
    let list = async |kind| {
        let listed = cluster
            .api
            .list(&Resource::builtin("v1", kind), &selection)
            .await;
        listed.map_err(|error| Error::from(error).about("cannot list Helm's records"))
    };
    match list("Secret").await? {
        none if none.is_empty() => Ok(list("ConfigMap").await.unwrap_or_default()),
        found => Ok(found),
    }
}

/// Flux may keep a release's record in another namespace than its objects.
async fn whereabouts(cluster: &Cluster, namespace: &str, name: &str) -> String {
    let all = records(cluster, "", "", true).await.unwrap_or_default();
    let id = |it: &Value| {
        format!(
            "{}/{}",
            text(&it["metadata"]["namespace"]),
            text(&it["metadata"]["labels"]["name"])
        )
    };
    let ids = Vec::from_iter(all.iter().map(id));
    let namesake = ids
        .iter()
        .map(String::as_str)
        .find(|it| it.ends_with(&format!("/{name}")));
    match namesake.or_else(|| names::nearest(&format!("{namespace}/{name}"), ids.iter().map(String::as_str))) {
        Some(near) => format!("Did you mean {near}?"),
        None => "`helm list --all-namespaces` shows the releases. What Argo CD has installed has no record".to_owned(),
    }
}
