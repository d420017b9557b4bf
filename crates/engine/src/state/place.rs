//! The namespace of a cluster in which one project keeps its state and its lease.

use std::sync::Arc;

use serde_json::json;

use crate::{
    error::{Error, Result},
    kube::{ApiError, Cluster, Resource, Write},
};

/// Marks the objects that hold state, and a namespace that was made for them.
pub(crate) const LABEL: &str = "lodestate.dev/state";

/// Where one project's state is.
pub(crate) struct Place {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) namespace: String,
    /// The project's id, short enough for a label.
    pub(crate) project: String,
    /// Tells this run's writes from those of any other.
    pub(super) run: String,
}

impl Place {
    pub(crate) fn new(cluster: Arc<Cluster>, namespace: &str, project: &str) -> Self {
        Self {
            cluster,
            namespace: namespace.into(),
            project: project.into(),
            run: format!("{:012x}", fastrand::u64(..1 << 48)),
        }
    }

    /// The name of its ConfigMap, its Secret and its Lease.
    pub(crate) fn name(&self) -> String {
        format!("lodestate-{}", self.project)
    }

    /// The label selector of the objects that hold the state.
    pub(crate) fn selector(&self) -> String {
        format!("{LABEL}={}", self.project)
    }

    pub(super) async fn make_namespace(&self) -> Result<()> {
        let namespaces = Resource::namespaces();
        let key = namespaces.key(&self.cluster.id, "", &self.namespace);
        let body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": key.name, "labels": {LABEL: "namespace"}}});
        match self
            .cluster
            .api
            .put(&namespaces, &key, &body, Write::Unfenced)
            .await
        {
            Err(error) if !error.is_conflict() => Err(self.denied(error)),
            _ => Ok(()),
        }
    }

    pub(super) fn denied(&self, error: ApiError) -> Error {
        let is_forbidden = error.is_forbidden();
        let subject = format!("cannot use the state in the namespace {}", self.namespace);
        let error = Error::from(error).about(subject);
        if is_forbidden {
            return error.advise("Set `state.namespace` to a namespace in which you have rights");
        }
        error
    }
}
