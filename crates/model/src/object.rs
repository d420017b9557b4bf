//! The one object type that units declare and the engine manages.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::SecretText;

/// Where objects live: a cluster, or an outside provider such as a DNS server.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Target {
    /// Who talks to it: [`Target::KUBERNETES`], or the name of a provider of the engine.
    pub provider: String,
    /// What identifies it whatever its address and credentials are. Stored in state.
    pub id: String,
    /// Its name in messages.
    pub name: String,
    /// A kubeconfig, or a provider's settings as JSON text. Never stored.
    pub credentials: SecretText,
    /// Whether its credentials are known only after apply. Its objects are planned
    /// through any other connection to it, and written only once they are known.
    #[doc(hidden)]
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pending: bool,
}

impl Target {
    /// The provider of clusters.
    pub const KUBERNETES: &str = "kubernetes";

    /// A target that `provider` reaches with `credentials`.
    pub fn new(provider: &str, id: &str, name: &str, credentials: SecretText) -> Self {
        Self {
            provider: provider.to_owned(),
            id: id.to_owned(),
            name: name.to_owned(),
            credentials,
            pending: false,
        }
    }

    /// Whether this is a Kubernetes cluster.
    pub fn is_cluster(&self) -> bool {
        self.provider == Self::KUBERNETES
    }
}

/// What an instance does with an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Mode {
    /// Creates, updates and deletes it. Several instances may own one object if they
    /// declare it alike.
    Own,
    /// Owns it if it is missing, and merely uses it if it is someone else's. An ensured
    /// Namespace is dropped when the instance puts nothing into it.
    Ensure,
    /// Sets some fields of an object that must exist, and undoes that on removal.
    Patch,
    /// Needs it to exist and be ready, and never writes it.
    Read,
}

/// What makes two objects the same one. The API version is not part of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    /// The id of its [`Target`].
    pub target: String,
    /// Its API group; empty for the core group.
    pub group: String,
    /// Its kind.
    pub kind: String,
    /// Its namespace, or its zone for a DNS record; empty when it has none.
    pub namespace: String,
    /// Its name.
    pub name: String,
}

impl Key {
    /// The key of a manifest in the target with this id.
    pub fn of(target: &str, body: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let api_version = body["apiVersion"].as_str().unwrap_or_default();
        Self {
            target: target.to_owned(),
            group: crate::names::api_group(api_version).to_owned(),
            kind: text(&body["kind"]),
            namespace: text(&body["metadata"]["namespace"]),
            name: text(&body["metadata"]["name"]),
        }
    }

    /// Whether it has this group and kind.
    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group == group
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            // A record's name already ends in its zone.
            namespace if namespace.is_empty() || self.group == Object::DNS_GROUP => {
                write!(formatter, "{} {}", self.kind, self.name)
            }
            namespace => write!(formatter, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

/// An object that an instance wants.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Object {
    /// Where it lives.
    pub target: Target,
    /// What the instance does with it.
    pub mode: Mode,
    /// The manifest. Outside a cluster it has the same shape, with everything of note under `spec`.
    pub body: Value,
    /// The namespace that it gets if it names none and its kind turns out to have one.
    pub default_namespace: Option<String>,
    /// When it is a chart's hook, how it is run.
    #[doc(hidden)]
    pub hook: Option<Hook>,
    /// What the library knows about an object that it has built.
    #[doc(hidden)]
    pub role: Option<Role>,
    /// The files from disk that it holds, which a plan lists.
    #[doc(hidden)]
    pub files: Vec<String>,
}

/// How the engine treats one of the library's own objects.
#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// A workload's ConfigMap or Secret, or a generated one of Kustomize. Its name is this stem and a digest of its content.
    Content(String),
    /// The patch by which an instance's routes use a Gateway: its [`crate::listeners`] marks, and
    /// the listeners that follow from those alone.
    Listeners,
    /// A network policy for a chart's pods, which is in force before its hooks run.
    Policy,
    /// A CRD from a chart's `crds/`. If there is one that is someone else's, that is used as it is.
    SharedCrd,
    /// A workload that keeps pods running.
    Rollout,
    /// A Job, which runs again only if one of these changes.
    Job {
        /// Its spec as it was before it got the library's defaults.
        described: Box<Value>,
        /// A digest of the project's Secrets and ConfigMaps that it merely names, if it does.
        named: Option<String>,
    },
}

impl Object {
    /// The API group under which DNS records are declared. No cluster serves it.
    #[doc(hidden)]
    pub const DNS_GROUP: &str = "dns.lodestate.dev";

    /// An object with this manifest.
    pub fn new(target: &Target, mode: Mode, body: Value) -> Self {
        Self {
            target: target.clone(),
            mode,
            body,
            default_namespace: None,
            hook: None,
            role: None,
            files: Vec::new(),
        }
    }

    /// An object that is only read. `namespace` is `None` for a cluster-scoped kind.
    pub fn read(
        target: &Target,
        api_version: &str,
        kind: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Self {
        let mut body = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
        if let Some(namespace) = namespace {
            body["metadata"]["namespace"] = namespace.into();
        }
        Self::new(target, Mode::Read, body)
    }

    /// Its identity.
    pub fn key(&self) -> Key {
        Key::of(&self.target.id, &self.body)
    }

    /// Its `apiVersion`.
    pub fn api_version(&self) -> &str {
        self.body["apiVersion"].as_str().unwrap_or_default()
    }
}

/// Makes an object a step of a release rather than a permanent part of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hook {
    /// When it runs.
    pub phases: Vec<HookPhase>,
    /// Lighter hooks of a phase run first.
    pub weight: i64,
    /// When it is deleted.
    pub deletions: Vec<HookDeletion>,
}

/// A moment in the life of an instance, named as in Helm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum HookPhase {
    /// Before its objects are first created.
    PreInstall,
    /// After its objects are first ready.
    PostInstall,
    /// Before its objects change.
    PreUpgrade,
    /// After its changed objects are ready.
    PostUpgrade,
    /// Before its objects are deleted.
    PreDelete,
    /// After its objects are gone.
    PostDelete,
    /// Before its objects go back to an earlier revision.
    PreRollback,
    /// After those are ready.
    PostRollback,
    /// Before its workloads get an image for the first time. No chart can name it.
    #[serde(rename = "beforeRollout")]
    BeforeRollout,
}

impl Hook {
    /// Whether no apply or destroy runs it.
    pub fn is_only_for_rollback(&self) -> bool {
        let mut phases = self.phases.iter();
        phases.all(|it| matches!(it, HookPhase::PreRollback | HookPhase::PostRollback))
    }
}

/// When a hook's object is deleted, named as in Helm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum HookDeletion {
    /// Just before it runs again.
    BeforeHookCreation,
    /// Once its phase has succeeded.
    HookSucceeded,
    /// When it has failed.
    HookFailed,
}
