//! From an instance's name to its pods.

use std::sync::Arc;

use lodestate_model::{
    Key,
    json::{items, text},
};
use serde_json::Value;

use super::{applied::AppliedProject, report::Pod};
use crate::{
    code::Code,
    error::{Error, Result},
    kinds,
    kube::{Cluster, Feed, Resource, Selection, Updates},
    object::is_terminating,
    owner::PULLING,
};

/// An object that has pods, and a watch on them that all workloads of its namespace share.
pub(crate) struct Workload {
    pub(crate) key: Key,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) shell: Option<String>,
    pub(crate) feed: Arc<Feed>,
}

impl Workload {
    /// `None` for a kind that has no pods.
    pub(crate) async fn follow(
        cluster: &Arc<Cluster>,
        key: &Key,
        updates: Updates,
    ) -> Option<Self> {
        kinds::of(key).pod_template?;
        let feed = cluster
            .feed(
                &Resource::builtin("v1", "Pod"),
                &Selection::within(&key.namespace),
                updates,
            )
            .await;
        Some(Self {
            key: key.clone(),
            cluster: cluster.clone(),
            shell: None,
            feed,
        })
    }

    /// The workloads of an instance and of its children. There is at least one.
    pub(crate) async fn of_instance(applied: &AppliedProject, instance: &str) -> Result<Vec<Self>> {
        let is_selected = applied.selection(instance)?;
        let keys = {
            let inventory = &applied.state.inventory;
            let records = inventory
                .instances
                .iter()
                .filter(|(name, _)| is_selected(name));
            let terminals = records.flat_map(|(_, record)| &record.surface.terminals);
            let mut keys: indexmap::IndexMap<_, _> = terminals
                .map(|terminal| (terminal.workload.clone(), terminal.shell.clone()))
                .collect();
            for (entry_id, entry) in &inventory.entries {
                if entry.instances.iter().any(|name| is_selected(name)) {
                    keys.entry(entry_id.key.clone()).or_default();
                }
            }
            keys
        };
        let mut workloads = Vec::new();
        for (key, shell) in keys
            .into_iter()
            .filter(|(key, _)| kinds::of(key).pod_template.is_some())
        {
            let followed = Self::follow(&applied.cluster_of(&key)?, &key, Updates::Watched).await;
            workloads.extend(followed.map(|workload| Self { shell, ..workload }));
        }
        if let Some(error) = workloads
            .iter()
            .find_map(|workload| workload.feed.view.borrow().error.clone())
        {
            return Err(Error::from(error).about(format!("cannot list the pods of `{instance}`")));
        }
        if workloads.is_empty() {
            return Err(Error::of(
                Code::NotFound,
                format!("`{instance}` has no workload in state, and so no pods"),
            ));
        }
        Ok(workloads)
    }

    /// Its pods now, oldest first.
    pub(crate) fn pods(&self) -> Vec<Arc<Value>> {
        let mut pods: Vec<_> = self
            .feed
            .view
            .borrow()
            .objects
            .values()
            .filter(|pod| owns(&self.key, pod) && pod["metadata"]["labels"][PULLING].is_null())
            .cloned()
            .collect();
        pods.sort_by_cached_key(|pod| {
            ["creationTimestamp", "name"].map(|field| text(&pod["metadata"][field]).to_owned())
        });
        pods
    }

    pub(crate) fn describe(&self, pod: &Value) -> Pod {
        let statuses = || container_statuses(pod);
        let default =
            pod["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"].as_str();
        let default = default.unwrap_or(text(&pod["spec"]["containers"][0]["name"]));
        let running = statuses().filter(|status| status["state"]["running"].is_object());
        let mut containers: Vec<_> = running
            .map(|status| text(&status["name"]).to_owned())
            .collect();
        containers.sort_by_key(|name| name != default);
        let trouble = statuses().find_map(|status| {
            let reason = status["state"]["waiting"]["reason"]
                .as_str()
                .or(status["state"]["terminated"]["reason"].as_str());
            reason.filter(|reason| *reason != "Completed")
        });
        let leaving = is_terminating(pod);
        let ready = items(&pod["status"]["conditions"])
            .iter()
            .any(|it| it["type"] == "Ready" && it["status"] == "True");
        Pod {
            name: text(&pod["metadata"]["name"]).to_owned(),
            namespace: self.key.namespace.clone(),
            workload: self.key.name.clone(),
            state: leaving
                .then_some("Terminating")
                .or(trouble)
                .unwrap_or(text(&pod["status"]["phase"]))
                .to_owned(),
            ready: ready && !leaving,
            restarts: statuses()
                .filter_map(|status| status["restartCount"].as_u64())
                .sum(),
            containers,
        }
    }
}

/// Goes by owners rather than by selectors, which often match a chart's hooks and other
/// workloads too.
pub(crate) fn owns(workload: &Key, pod: &Value) -> bool {
    if workload.kind == "Pod" {
        return pod["metadata"]["name"] == workload.name;
    }
    items(&pod["metadata"]["ownerReferences"])
        .iter()
        .any(|owner| {
            let kind = text(&owner["kind"]);
            let name = text(&owner["name"]);
            let suffix = name
                .strip_prefix(&workload.name)
                .and_then(|rest| rest.strip_prefix('-'));
            match (workload.kind.as_str(), kind, suffix) {
                ("Deployment", "ReplicaSet", Some(hash)) => {
                    pod["metadata"]["labels"]["pod-template-hash"] == hash
                }
                // The suffix is the scheduled time in minutes since 1970.
                ("CronJob", "Job", Some(time)) => {
                    time.len() >= 8 && time.bytes().all(|byte| byte.is_ascii_digit())
                }
                _ => kind == workload.kind && name == workload.name,
            }
        })
}

/// Those of the init containers first.
pub(crate) fn container_statuses(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["status"]["initContainerStatuses"])
        .iter()
        .chain(items(&pod["status"]["containerStatuses"]))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_pod_belongs_to_its_owner_and_not_to_one_with_a_shorter_name() {
        let owned = |kind, name, owner_kind, owner| {
            let key = Key::of("", &json!({"kind": kind, "metadata": {"name": name}}));
            let owners = json!([{"kind": owner_kind, "name": owner}]);
            owns(
                &key,
                &json!({"metadata": {"labels": {"pod-template-hash": "5d"}, "ownerReferences": owners}}),
            )
        };
        assert!(owned("Deployment", "web", "ReplicaSet", "web-5d"));
        assert!(!owned("Deployment", "web", "ReplicaSet", "web-admin-5d"));
        assert!(!owned("Deployment", "web", "Job", "web"));
        assert!(owned("StatefulSet", "db", "StatefulSet", "db"));
        assert!(owned("CronJob", "backup", "Job", "backup-29970000"));
        assert!(!owned("CronJob", "backup", "Job", "backup-2"));
    }
}
