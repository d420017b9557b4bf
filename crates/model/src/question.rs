//! What a unit can ask of the world. The engine fetches the answer and calls the unit again.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{SecretText, Target, json};

/// A request for something that a pure function cannot find out.
pub trait Question: Serialize {
    /// Tells the engine who answers it: one of its own topics, or the name of a provider.
    const TOPIC: &'static str;
    /// What comes back.
    type Answer: DeserializeOwned;
}

/// Connects to a cluster.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Connect {
    /// The instance that asks. Under `--sandbox`, each gets a control plane of its own.
    pub instance: String,
    /// The kubeconfig's text; none for what kubectl would use.
    pub kubeconfig: Option<SecretText>,
    /// The context to use instead of the current one.
    pub context: Option<String>,
    /// The cluster's id, for users who may not read `kube-system`.
    pub id: Option<String>,
}

/// A cluster that answered, or a placeholder when the command runs with no cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Connected {
    /// The uid of `kube-system`, unless an id was given.
    pub id: String,
    /// The name of the context's cluster.
    pub name: String,
    /// The API server's URL; none with no cluster.
    pub server: Option<String>,
    /// Its version, such as `v1.34.3`; none if that is not known.
    pub version: Option<String>,
    /// A kubeconfig with that one context, which works from any directory.
    pub kubeconfig: SecretText,
    /// Whether it can run pods. A bare control plane cannot.
    pub has_nodes: bool,
}

impl Question for Connect {
    const TOPIC: &'static str = "connect";
    type Answer = Connected;
}

/// Reads one object. Units ask this through [`crate::Context::live`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Get {
    /// Its cluster.
    pub target: Target,
    /// Its `apiVersion`, `kind`, and `metadata` with name and namespace.
    pub object: Value,
}

impl Question for Get {
    const TOPIC: &'static str = "get";
    type Answer = Option<Value>;
}

/// Lists the objects of a kind.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct List {
    /// Their cluster.
    pub target: Target,
    /// Their `apiVersion`.
    pub api_version: String,
    /// Their kind.
    pub kind: String,
    /// Their namespace; none for all.
    pub namespace: Option<String>,
    /// The name of the only one that is wanted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

impl List {
    /// Asks for the objects of a kind in one namespace, or in all.
    pub fn new(target: &Target, api_version: &str, kind: &str, namespace: Option<&str>) -> Self {
        let namespace = namespace.map(str::to_owned);
        Self {
            target: target.clone(),
            api_version: api_version.to_owned(),
            kind: kind.to_owned(),
            namespace,
            name: None,
        }
    }

    /// Asks for the one with this name. Unlike [`crate::Context::live`], that may be forbidden.
    #[must_use]
    pub fn named(self, name: &str) -> Self {
        Self {
            name: Some(name.to_owned()),
            ..self
        }
    }
}

/// The answer to [`List`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Listed {
    /// The objects; none if the cluster does not serve the kind.
    Items(Vec<Value>),
    /// The user may not list them.
    Forbidden,
    /// The command runs with no cluster.
    Offline,
}

impl Question for List {
    const TOPIC: &'static str = "list";
    type Answer = Listed;
}

/// Asks which versions of a kind a cluster serves now. See also [`crate::Context::api_versions`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Versions {
    /// The cluster.
    pub target: Target,
    /// The kind's group.
    pub group: String,
    /// The kind.
    pub kind: String,
}

impl Question for Versions {
    const TOPIC: &'static str = "versions";
    /// None with no cluster.
    type Answer = Option<BTreeSet<String>>;
}

/// Reads YAML or JSON documents, which mean what they mean to kubectl.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Documents {
    /// Where they are.
    pub sources: Vec<Source>,
}

/// A file, folder, glob or URL. One that yields no file is an error.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Source {
    /// An absolute path or glob, or a URL.
    pub location: String,
    /// A URL's digest; without one, the lock file pins it on first use.
    pub sha256: Option<String>,
}

/// One document that is not empty.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Document {
    /// The file or URL that holds it, for messages.
    pub origin: String,
    /// Its content.
    pub value: Value,
    /// The values in it that were encrypted, and that stand outside a Secret's data.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<String>,
}

impl Question for Documents {
    const TOPIC: &'static str = "documents";
    type Answer = Vec<Document>;
}

/// A kind that a CustomResourceDefinition of this project defines. The engine shares one
/// for each CRD, under [`Defined::topic`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Defined {
    /// Its group.
    pub group: String,
    /// Its kind.
    pub kind: String,
    /// The versions that are served.
    pub versions: Vec<String>,
    /// Whether its objects have a namespace.
    pub namespaced: bool,
}

impl Defined {
    /// The topic of the CRDs for the cluster with this id.
    pub fn topic(cluster: &str) -> String {
        format!("definitions/{cluster}")
    }

    /// Whether a manifest is a CustomResourceDefinition.
    pub fn is_crd(manifest: &Value) -> bool {
        manifest["kind"] == "CustomResourceDefinition"
            && json::text(&manifest["apiVersion"]).starts_with("apiextensions.k8s.io/")
    }

    /// What a CustomResourceDefinition defines.
    pub fn of(definition: &Value) -> Self {
        let spec = &definition["spec"];
        let text = |value| json::text(value).to_owned();
        let served = json::items(&spec["versions"])
            .iter()
            .filter(|version| version["served"] == true);
        Self {
            group: text(&spec["group"]),
            kind: text(&spec["names"]["kind"]),
            versions: served.map(|version| text(&version["name"])).collect(),
            namespaced: spec["scope"] != "Cluster",
        }
    }
}
