//! The projects that keep their state in one cluster.

use std::{collections::BTreeMap, sync::Arc};

use futures::future::BoxFuture;
use futures::future::join_all;
use jiff::Timestamp;
use lodestate_model::{Target, json::text, project::StateSettings, question::Connect};
use serde::Serialize;

use super::{open::Connected, setup::Setup, source::Source};
use crate::{
    error::{Error, Result},
    event::Events,
    kube::{Cluster, Fence, Resource, Selection},
    options::Options,
    reporter::Reporter,
    revision::{Command, RunOutcome},
    state::{self, KubernetesStore, Parts, Place, StateStore},
    targets::{Access, Targets},
};

/// A project, or one environment of it, as its state describes it.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Listed {
    /// The project's name.
    pub project: String,
    /// The environment, if there is one.
    pub environment: Option<String>,
    /// The namespace of its state.
    pub state_namespace: String,
    /// When that was first written.
    pub created_at: Option<Timestamp>,
    /// When the last run with changes began.
    pub applied_at: Option<Timestamp>,
    /// Who ran that.
    pub applied_by: Option<String>,
    /// Its revision.
    pub revision: Option<u64>,
    /// What sort of run it was.
    pub command: Option<Command>,
    /// How it ended.
    pub outcome: Option<RunOutcome>,
    /// How many objects the project has, kept ones included.
    pub objects: usize,
    /// Why its state cannot be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// Those in the cluster that kubectl would use, or in one `namespace` of it.
pub fn list<'a>(
    options: &'a Options,
    events: Events,
    namespace: Option<&'a str>,
) -> BoxFuture<'a, Result<Vec<Listed>>> {
    Box::pin(async move {
        let reporter = Reporter::new(options, events);
        let listing = async {
            let cluster = current_cluster(options, &reporter).await?;
            in_cluster(
                &cluster,
                namespace,
                StateSettings::DEFAULT_NAMESPACE,
                &reporter,
            )
            .await
        };
        listing.await.map_err(|error| reporter.error(error))
    })
}

/// The cluster that kubectl would use, for a command that has no project.
pub(super) async fn current_cluster(
    options: &Options,
    reporter: &Reporter,
) -> Result<Arc<Cluster>> {
    let targets = Targets::new(
        "",
        Access::for_run(options),
        options,
        Fence::default(),
        reporter,
    );
    // Only the id would take the right to read `kube-system`, and nothing here needs it.
    let question = Connect {
        instance: "cluster".to_owned(),
        kubeconfig: None,
        context: None,
        id: Some("listed".to_owned()),
    };
    let it = targets.connect(&question, true).await?;
    targets.clusters.get(&Target::new(
        Target::KUBERNETES,
        &it.id,
        &it.name,
        it.kubeconfig,
    ))
}

/// Those in the cluster that has the project's state.
pub(super) async fn beside(
    source: &Source,
    setup: &Setup,
    namespace: Option<&str>,
) -> Result<Vec<Listed>> {
    let Connected { place, .. } = Connected::new(source, setup).await?;
    in_cluster(&place.cluster, namespace, &place.namespace, &setup.reporter).await
}

/// Someone who may not look everywhere is shown the `usual` namespace.
async fn in_cluster(
    cluster: &Arc<Cluster>,
    namespace: Option<&str>,
    usual: &str,
    reporter: &Reporter,
) -> Result<Vec<Listed>> {
    let list = async |namespace: &str| {
        let selection = Selection {
            labels: state::LABEL.to_owned(),
            metadata_only: true,
            ..Selection::within(namespace)
        };
        cluster
            .api
            .list(&Resource::builtin("v1", "ConfigMap"), &selection)
            .await
    };
    let documents = match list(namespace.unwrap_or_default()).await {
        Err(error) if error.is_forbidden() && namespace.is_none() => {
            reporter.notice(format!(
                "You may not list the ConfigMaps of all namespaces, so this is only {usual}"
            ));
            list(usual).await
        }
        listed => listed,
    };
    let mut places = BTreeMap::new();
    for document in
        documents.map_err(|error| Error::from(error).about("cannot list the projects"))?
    {
        let metadata = &document["metadata"];
        let id = text(&metadata["labels"][state::LABEL]);
        let place = Place::new(cluster.clone(), text(&metadata["namespace"]), id);
        if place.name() == text(&metadata["name"]) {
            let created = text(&metadata["creationTimestamp"]).parse().ok();
            places.insert((id.to_owned(), place.namespace.clone()), (place, created));
        }
    }
    let described = places
        .into_values()
        .map(|(place, created)| describe(place, created, reporter));
    Ok(join_all(described).await)
}

async fn describe(place: Place, created_at: Option<Timestamp>, reporter: &Reporter) -> Listed {
    let place = Arc::new(place);
    let read = KubernetesStore::new(place.clone())
        .load(Parts::Inventory)
        .await;
    let inventory = read.as_ref().ok().map(|state| &state.inventory);
    let applied = inventory.and_then(|it| it.applied.as_ref());
    let run = applied.and_then(|it| it.run.as_ref());
    let id = run.map_or(&place.project, |it| &it.project);
    let (project, environment) = id
        .split_once('.')
        .map_or((&**id, None), |(name, it)| (name, Some(it)));
    Listed {
        project: project.to_owned(),
        environment: environment.map(str::to_owned),
        state_namespace: place.namespace.clone(),
        created_at,
        applied_at: applied.map(|it| it.at),
        applied_by: applied.map(|it| it.by.clone()),
        revision: run.map(|it| it.revision),
        command: run.map(|it| it.command),
        outcome: run.map(|it| it.outcome),
        objects: inventory.map_or(0, |it| it.entries.len()),
        error: read.as_ref().err().map(|it| reporter.mask(&it.to_string())),
    }
}
