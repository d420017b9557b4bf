//! Telling clusters apart whose `id` is set by hand, with whatever rights the user has.

use lodestate_model::{json::text, names};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{cluster::Cluster, error::Result, resource::Resource};

/// What could be found out about a cluster, most telling first. Users with other rights
/// find other parts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Fingerprint {
    /// The uid of the namespace `kube-system`.
    #[serde(skip_serializing_if = "Option::is_none")]
    uid: Option<String>,
    /// A digest of the ConfigMap `kube-root-ca.crt`, which every namespace has.
    #[serde(skip_serializing_if = "Option::is_none")]
    root_ca: Option<String>,
    /// A digest of the authority in the kubeconfig, which may be a proxy's.
    #[serde(skip_serializing_if = "Option::is_none")]
    authority: Option<String>,
}

impl Fingerprint {
    /// `namespaces` are those in which the user is likely to have rights.
    pub(crate) async fn of(
        cluster: &Cluster,
        kubeconfig: &Value,
        namespaces: &[String],
    ) -> Result<Self> {
        let read = async |resource: Resource, namespace: &str, name: &str| match cluster
            .api
            .get(&resource, &resource.key("", namespace, name))
            .await
        {
            Err(error) if error.is_forbidden() => Ok(None),
            answer => answer,
        };
        let digest =
            |pem: &Value| Some(names::digest(&text(pem).trim().into())).filter(|_| pem.is_string());
        let system = read(Resource::namespaces(), "", "kube-system").await?;
        let mut root_ca = None;
        for namespace in namespaces.iter().map(String::as_str).chain(["default"]) {
            if let Some(map) = read(
                Resource::builtin("v1", "ConfigMap"),
                namespace,
                "kube-root-ca.crt",
            )
            .await?
            {
                root_ca = digest(&map["data"]["ca.crt"]);
                break;
            }
        }
        Ok(Self {
            uid: system.as_ref().and_then(crate::object::uid),
            root_ca,
            authority: digest(&kubeconfig["clusters"][0]["cluster"]["certificate-authority-data"]),
        })
    }

    /// Whether the most telling part that both have says that they are of different clusters.
    pub(crate) fn contradicts(&self, other: &Self) -> bool {
        let mut pairs = self.parts().into_iter().zip(other.parts());
        pairs.find_map(|(one, other)| Some(one.as_ref()? != other.as_ref()?)) == Some(true)
    }

    /// Itself, with the parts of `other` that it lacks.
    pub(crate) fn or(self, other: Self) -> Self {
        Self {
            uid: self.uid.or(other.uid),
            root_ca: self.root_ca.or(other.root_ca),
            authority: self.authority.or(other.authority),
        }
    }

    fn parts(&self) -> [&Option<String>; 3] {
        [&self.uid, &self.root_ca, &self.authority]
    }
}
