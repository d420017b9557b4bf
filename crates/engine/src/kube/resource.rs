//! Kinds, selections of their objects, and the URLs of both.

use lodestate_model::names::api_group;
use lodestate_model::{Key, json::text};
use serde_json::{Value, value::RawValue};

use super::error::{Result, parse};

/// One kind at one version.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Resource {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    pub(crate) plural: String,
    pub(crate) namespaced: bool,
    /// Whether its objects can be listed and deleted, unlike reviews and metrics.
    pub(crate) stored: bool,
}

impl Resource {
    /// A namespaced kind that every cluster serves, for use without discovery.
    pub(crate) fn builtin(api_version: &str, kind: &str) -> Self {
        let ending = if kind.ends_with("ss") { "es" } else { "s" };
        let plural = kind.to_lowercase() + ending;
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            plural,
            namespaced: true,
            stored: true,
        }
    }

    /// The same kind with no namespace.
    pub(crate) fn cluster_scoped(self) -> Self {
        Self {
            namespaced: false,
            ..self
        }
    }

    /// The built-in kind of `object`, which names its namespace if it has one.
    pub(crate) fn of(object: &Value) -> Self {
        Self {
            namespaced: object["metadata"]["namespace"].is_string(),
            ..Self::builtin(text(&object["apiVersion"]), text(&object["kind"]))
        }
    }

    pub(crate) fn namespaces() -> Self {
        Self::builtin("v1", "Namespace").cluster_scoped()
    }

    pub(crate) fn crds() -> Self {
        Self::builtin("apiextensions.k8s.io/v1", "CustomResourceDefinition").cluster_scoped()
    }

    pub(crate) fn pvcs() -> Self {
        Self::builtin("v1", "PersistentVolumeClaim")
    }

    pub(crate) fn group(&self) -> &str {
        api_group(&self.api_version)
    }

    pub(crate) fn version(&self) -> &str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }

    /// The key of an object of this kind in the cluster with the id `target`.
    pub(crate) fn key(&self, target: &str, namespace: &str, name: &str) -> Key {
        let namespace = if self.namespaced { namespace } else { "" };
        Key {
            target: target.into(),
            group: self.group().into(),
            kind: self.kind.clone(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// The URL path of its API version.
    pub(super) fn root(&self) -> String {
        let root = if self.api_version.contains('/') {
            "apis"
        } else {
            "api"
        };
        format!("/{root}/{}", self.api_version)
    }

    /// The URL path of the objects in `namespace`, or in all namespaces if that is empty.
    pub(crate) fn collection(&self, namespace: &str) -> String {
        let root = self.root();
        match namespace {
            "" => format!("{root}/{}", self.plural),
            namespace => {
                format!("{root}/namespaces/{}/{}", segment(namespace), self.plural)
            }
        }
    }

    /// The URL path of one object.
    pub(crate) fn path(&self, key: &Key) -> String {
        format!("{}/{}", self.collection(&key.namespace), segment(&key.name))
    }

    /// Parses an item of a list, and adds the `apiVersion` and `kind` that the server
    /// leaves out there.
    pub(super) fn parse(&self, item: &RawValue) -> Result<Value> {
        let mut object: serde_json::Map<String, Value> = parse(item.get().as_bytes())?;
        object.insert("apiVersion".into(), self.api_version.as_str().into());
        object.insert("kind".into(), self.kind.as_str().into());
        Ok(object.into())
    }
}

/// Escapes a name for a URL path.
fn segment(name: &str) -> String {
    url::form_urlencoded::byte_serialize(name.as_bytes())
        .collect::<String>()
        .replace('+', "%20")
}

/// Which objects of a kind are listed or watched.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Selection {
    /// Empty for all namespaces.
    pub(crate) namespace: String,
    /// A label selector.
    pub(crate) labels: String,
    /// A field selector.
    pub(crate) fields: String,
    pub(crate) metadata_only: bool,
}

impl Selection {
    pub(crate) fn within(namespace: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            ..Self::default()
        }
    }

    /// Only the object at `key`.
    pub(crate) fn only(key: &Key) -> Self {
        // RBAC objects may have names with characters that mean something in a selector.
        let name = key
            .name
            .replace('\\', "\\\\")
            .replace(',', "\\,")
            .replace('=', "\\=");
        Self {
            fields: format!("metadata.name={name}"),
            ..Self::within(&key.namespace)
        }
    }

    /// The URL of a list or a watch, with `more` in its query. Empty parameters are left out.
    pub(super) fn url(&self, resource: &Resource, more: &[(&str, &str)]) -> String {
        let pairs = [
            ("labelSelector", self.labels.as_str()),
            ("fieldSelector", &self.fields),
        ];
        let pairs = pairs
            .iter()
            .chain(more)
            .filter(|(_, value)| !value.is_empty());
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(pairs)
            .finish();
        format!("{}?{query}", resource.collection(&self.namespace))
    }
}
