//! A small REST client. Objects are named by apiVersion, kind, namespace (`""` for none) and name.

use std::collections::HashMap;
use std::sync::Mutex;

use serde_json::Value;

use crate::cluster::Cluster;
use crate::wait::{RUNTIME, wait_for};

const MERGE_PATCH: &str = "application/merge-patch+json";

/// The plural name, and whether it is namespaced, of each apiVersion and kind seen so far.
pub(crate) type Discovery = Mutex<HashMap<(String, String), (String, bool)>>;

impl Cluster {
    /// The object, or `None` if it or its kind does not exist.
    #[track_caller]
    pub fn get(&self, api_version: &str, kind: &str, namespace: &str, name: &str) -> Option<Value> {
        self.unless_missing(
            "GET",
            &format!("{}/{name}", self.collection(api_version, kind, namespace)?),
        )
    }

    /// The objects of a kind in a namespace, or with `""` in all of them.
    #[track_caller]
    pub fn list(&self, api_version: &str, kind: &str, namespace: &str) -> Vec<Value> {
        let Some(path) = self.collection(api_version, kind, namespace) else {
            return Vec::new();
        };
        let Some(mut list) = self.unless_missing("GET", &path) else {
            return Vec::new();
        };
        let Value::Array(mut items) = list["items"].take() else {
            return Vec::new();
        };
        // The server leaves these out of the items of built-in kinds.
        for item in &mut items {
            (item["apiVersion"], item["kind"]) = (api_version.into(), kind.into());
        }
        items
    }

    /// Applies an object on the server, taking over any field that another manager holds.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        let path = format!(
            "{}/{}?force=true&",
            self.collection_of(object),
            text(&object["metadata"]["name"])
        );
        self.write("PATCH", &path, "application/apply-patch+yaml", object)
    }

    /// Creates an object.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.write(
            "POST",
            &format!("{}?", self.collection_of(object)),
            "application/json",
            object,
        )
    }

    /// Changes an object by JSON merge patch. A name of `NAME/status` changes its status.
    #[track_caller]
    pub fn patch(
        &self,
        api_version: &str,
        kind: &str,
        namespace: &str,
        name: &str,
        patch: &Value,
    ) -> Value {
        self.write(
            "PATCH",
            &format!("{}/{name}?", self.served(api_version, kind, namespace)),
            MERGE_PATCH,
            patch,
        )
    }

    /// Asks for an object's deletion without waiting for it. Gives whether it existed.
    #[track_caller]
    pub fn delete(&self, api_version: &str, kind: &str, namespace: &str, name: &str) -> bool {
        let Some(path) = self.collection(api_version, kind, namespace) else {
            return false;
        };
        self.unless_missing(
            "DELETE",
            &format!("{path}/{name}?propagationPolicy=Background"),
        )
        .is_some()
    }

    /// What a pod's only container has printed, or nothing if it has not started.
    pub fn logs(&self, namespace: &str, pod: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/pods/{pod}/log");
        let (status, body) = self.send("GET", &path, "text/plain", String::new());
        if status == 200 { body } else { String::new() }
    }

    /// Any request; a PATCH is a merge patch. Gives the status and the body, as a string
    /// if it is not JSON.
    pub fn request(&self, method: &str, path: &str, body: Option<&Value>) -> (u16, Value) {
        let content_type = if method == "PATCH" {
            MERGE_PATCH
        } else {
            "application/json"
        };
        let (status, body) = self.send(
            method,
            path,
            content_type,
            body.map(Value::to_string).unwrap_or_default(),
        );
        (
            status,
            serde_json::from_str(&body).unwrap_or(Value::String(body)),
        )
    }

    #[track_caller]
    fn unless_missing(&self, method: &str, path: &str) -> Option<Value> {
        match self.request(method, path, None) {
            (200..300, body) => Some(body),
            (404, _) => None,
            (status, body) => panic!("{method} {path} was answered {status}: {body}"),
        }
    }

    /// `path` ends where a query parameter can follow.
    #[track_caller]
    fn write(&self, method: &str, path: &str, content_type: &str, body: &Value) -> Value {
        let path = format!("{path}fieldManager={}", self.manager);
        let (status, body) = self.send(method, &path, content_type, body.to_string());
        assert!(
            status < 300,
            "{method} {path} was answered {status}: {body}"
        );
        serde_json::from_str(&body).unwrap()
    }

    fn send(&self, method: &str, path: &str, content_type: &str, body: String) -> (u16, String) {
        let access = self.access();
        let request = self
            .shared
            .client
            .request(method.parse().unwrap(), format!("{}{path}", access.server));
        let request = request
            .bearer_auth(&access.token)
            .header("content-type", content_type)
            .body(body);
        // The server sheds load with 429, as it does while the cache of a new kind fills.
        wait_for("the API server to take a request", || {
            RUNTIME.block_on(async {
                let reply = request.try_clone().unwrap().send().await.unwrap();
                let status = reply.status().as_u16();
                (status != 429).then_some((status, reply.text().await.unwrap()))
            })
        })
    }

    #[track_caller]
    fn collection_of(&self, object: &Value) -> String {
        self.served(
            text(&object["apiVersion"]),
            text(&object["kind"]),
            text(&object["metadata"]["namespace"]),
        )
    }

    /// A kind is served a moment after its definition is written.
    #[track_caller]
    fn served(&self, api_version: &str, kind: &str, namespace: &str) -> String {
        wait_for(&format!("{api_version} {kind} to be served"), || {
            self.collection(api_version, kind, namespace)
        })
    }

    fn collection(&self, api_version: &str, kind: &str, namespace: &str) -> Option<String> {
        let base = format!(
            "/{}/{api_version}",
            if api_version.contains('/') {
                "apis"
            } else {
                "api"
            }
        );
        let key = (api_version.to_owned(), kind.to_owned());
        let known = self.shared.discovery.lock().unwrap().get(&key).cloned();
        let (plural, namespaced) = known.or_else(|| {
            let group = self.unless_missing("GET", &base)?;
            let mut resources = group["resources"].as_array()?.iter();
            let found =
                resources.find(|it| it["kind"] == kind && !text(&it["name"]).contains('/'))?;
            let entry = (text(&found["name"]).to_owned(), found["namespaced"] == true);
            self.shared
                .discovery
                .lock()
                .unwrap()
                .insert(key, entry.clone());
            Some(entry)
        })?;
        Some(if namespaced && !namespace.is_empty() {
            format!("{base}/namespaces/{namespace}/{plural}")
        } else {
            format!("{base}/{plural}")
        })
    }
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
