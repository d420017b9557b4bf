//! What still needs a Secret or ConfigMap that a workload has given up.

use std::sync::Arc;

use lodestate_model::{Key, json::text};
use serde_json::Value;

use crate::{
    error::Result,
    kinds::{Readiness, assess, pods},
    kube::{Api, ApiError, Resource, Selection},
    memo::Memo,
    object::is_terminating,
};

/// The kinds whose objects start containers from a template that is no longer the workload's.
const KINDS: [(&str, &str); 3] = [
    ("v1", "Pod"),
    ("apps/v1", "ReplicaSet"),
    ("batch/v1", "Job"),
];

/// Lists each kind in a namespace at most once.
#[derive(Default)]
pub(super) struct Users(Memo<Key, Result<Arc<Vec<Value>>, ApiError>>);

impl Users {
    /// Why `content` has to stay, if it does.
    pub(super) async fn need(&self, api: &Api, content: &Key) -> Result<Option<String>> {
        for (api_version, kind) in KINDS {
            let resource = Resource::builtin(api_version, kind);
            let list = async {
                let all = api
                    .list_stripped(&resource, &Selection::within(&content.namespace))
                    .await?;
                Ok(Arc::new(
                    all.into_iter().filter(starts_containers).collect(),
                ))
            };
            let all = match self
                .0
                .get(resource.key(&content.target, &content.namespace, ""), list)
                .await
            {
                Err(error) if error.is_forbidden() && kind == "Pod" => {
                    return Ok(Some(
                        "a pod may need it, and you may not list those".to_owned(),
                    ));
                }
                // Their pods have told nearly all.
                Err(error) if error.is_forbidden() => continue,
                all => all?,
            };
            for object in all.iter() {
                let key = Key::of(&content.target, object);
                if pods::content(&key, object).contains(content) {
                    return Ok(Some(format!("{key} still needs it")));
                }
            }
        }
        Ok(None)
    }
}

fn starts_containers(object: &Value) -> bool {
    !is_terminating(object)
        && match text(&object["kind"]) {
            "Pod" => !matches!(text(&object["status"]["phase"]), "Succeeded" | "Failed"),
            "ReplicaSet" => object["spec"]["replicas"] != 0,
            _ => {
                object["spec"]["suspend"] == true
                    || matches!(assess(object, object), Readiness::Waiting(_))
            }
        }
}
