//! All that the planner can find out about the world: it gets, lists and dry-runs, and
//! cannot write.

use std::sync::Arc;

use futures::future::BoxFuture;
use lodestate_model::{Key, Masker, Target};
use serde_json::Value;

use crate::{
    error::Result,
    exposure,
    kube::{Api, ApiError, Cluster, Discovery, Resource, Selection, Write},
    provider::Stored,
    targets::{Capabilities, Targets},
};

pub(crate) type Reply<'a, T> = BoxFuture<'a, Result<T, ApiError>>;

pub(crate) trait Observed: Send + Sync {
    fn capabilities(&self, target: &Target) -> Capabilities;

    fn cluster<'a>(&'a self, target: &'a Target)
    -> BoxFuture<'a, Result<Box<dyn ObservedCluster>>>;

    /// An object of a provider.
    fn external<'a>(
        &'a self,
        target: &'a Target,
        key: &'a Key,
    ) -> BoxFuture<'a, Result<Option<Stored>>>;
}

/// A cluster, as one target's credentials reach it.
pub(crate) trait ObservedCluster: Send + Sync {
    fn discovery(&self) -> Arc<Discovery>;

    /// Whether a unit made the credentials, so that this very run may still grant their rights.
    fn has_derived_credentials(&self) -> bool;

    /// The object; `None` only if the server says that there is none.
    fn get<'a>(
        &'a self,
        resource: &'a Resource,
        key: &'a Key,
        read: Read,
    ) -> Reply<'a, Option<Arc<Value>>>;

    /// The selected objects, without their managed fields.
    fn list<'a>(
        &'a self,
        resource: &'a Resource,
        selection: &'a Selection,
    ) -> Reply<'a, Vec<Value>>;

    /// The server's OpenAPI definitions for the API version of `resource`, if it gives them.
    fn schemas<'a>(&'a self, resource: &'a Resource) -> BoxFuture<'a, Option<Arc<Value>>>;

    /// What the server would make of a write.
    fn dry_run<'a>(
        &'a self,
        resource: &'a Resource,
        key: &'a Key,
        write: DryRun<'a>,
    ) -> Reply<'a, Value>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Read {
    /// As the run last saw it. That is with the cluster's full rights.
    Cached,
    Fresh,
    /// Fresh, and with the target's own rights.
    AsTarget,
}

pub(crate) enum DryRun<'a> {
    /// Server-side apply, by a field manager.
    Apply(Value, &'a str),
    Create(&'a Value),
    /// An edit of the live object into the second.
    Edit(&'a Value, &'a Value),
}

impl Observed for Targets {
    fn capabilities(&self, target: &Target) -> Capabilities {
        self.access.of(target)
    }

    fn cluster<'a>(
        &'a self,
        target: &'a Target,
    ) -> BoxFuture<'a, Result<Box<dyn ObservedCluster>>> {
        Box::pin(async move {
            let connection = Connection {
                cluster: self.clusters.get(target)?,
                api: self.clusters.api(target).await?,
                derived: self.clusters.is_derived(target),
                is_read_only: self.is_read_only,
                masker: self.masker.clone(),
            };
            Ok(Box::new(connection) as Box<dyn ObservedCluster>)
        })
    }

    fn external<'a>(
        &'a self,
        target: &'a Target,
        key: &'a Key,
    ) -> BoxFuture<'a, Result<Option<Stored>>> {
        Box::pin(self.read(target, key))
    }
}

struct Connection {
    cluster: Arc<Cluster>,
    api: Arc<Api>,
    derived: bool,
    is_read_only: bool,
    masker: Masker,
}

impl ObservedCluster for Connection {
    fn discovery(&self) -> Arc<Discovery> {
        self.cluster.discovery()
    }

    fn has_derived_credentials(&self) -> bool {
        self.derived
    }

    fn get<'a>(
        &'a self,
        resource: &'a Resource,
        key: &'a Key,
        read: Read,
    ) -> Reply<'a, Option<Arc<Value>>> {
        Box::pin(async move {
            let live = match read {
                Read::Cached => self.cluster.live(resource, key).await?,
                Read::Fresh => self.cluster.refreshed(resource, key).await?,
                Read::AsTarget => self.api.get(resource, key).await?.map(Arc::new),
            };
            // A diff is about to show its old values.
            live.iter()
                .for_each(|live| drop(exposure::recall(&self.masker, live)));
            Ok(live)
        })
    }

    fn list<'a>(
        &'a self,
        resource: &'a Resource,
        selection: &'a Selection,
    ) -> Reply<'a, Vec<Value>> {
        Box::pin(self.cluster.api.list_stripped(resource, selection))
    }

    fn dry_run<'a>(
        &'a self,
        resource: &'a Resource,
        key: &'a Key,
        write: DryRun<'a>,
    ) -> Reply<'a, Value> {
        let answer: Reply<'a, Value> = match write {
            _ if self.is_read_only || self.cluster.is_absent => {
                Box::pin(async { Err(ApiError::not_asked()) })
            }
            DryRun::Apply(body, manager) => {
                Box::pin(self.api.apply(resource, key, body, manager, Write::DryRun))
            }
            DryRun::Create(body) => Box::pin(self.api.put(resource, key, body, Write::DryRun)),
            DryRun::Edit(live, edited) => Box::pin(self.api.try_edit(resource, key, live, edited)),
        };
        Box::pin(async { answer.await.map_err(ApiError::of_dry_run) })
    }

    fn schemas<'a>(&'a self, resource: &'a Resource) -> BoxFuture<'a, Option<Arc<Value>>> {
        Box::pin(self.cluster.schemas(resource))
    }
}
