//! The entity `restic.repository.v1`, and how a pod gets at it.

use std::collections::BTreeMap;

use lodestate_model::{Error, Result, SecretText, backups::RESTIC, entity};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Content, Secret, Slot, helper, merge, native::lean};

/// Where a repository on a volume is mounted.
pub(super) const PATH: &str = "/repository";
const VOLUME: &str = "repository";
/// Any user but root would do.
const USER: u32 = 999;

/// A restic repository.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = entity("restic.repository.v1", "#8d6e63"))]
#[non_exhaustive]
pub struct Repository {
    /// Where it is, as restic's `--repo` takes it.
    pub location: String,
    /// The variables that open it: its password, and the keys for S3.
    pub credentials: BTreeMap<String, SecretText>,
    /// An image that has restic.
    pub image: String,
    /// The region of its bucket.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// The volume that it is on, unless it is in S3.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) volume: Option<RepositoryVolume>,
    /// The flags of `restic forget` that say what is kept.
    pub(super) retention: Vec<String>,
    /// The `resources` of restic's containers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) resources: Option<Value>,
}

/// The volume of a repository.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct RepositoryVolume {
    /// The id of its cluster.
    pub(super) cluster_id: String,
    /// Its PersistentVolumeClaim's namespace.
    pub(super) namespace: String,
    /// That PersistentVolumeClaim's name.
    pub(super) claim: String,
}

impl Repository {
    /// What the Secret of a pod that uses it holds.
    pub(super) fn content(&self) -> Content {
        Content::text(
            self.credentials
                .iter()
                .map(|(name, it)| (name, it.expose())),
        )
    }

    /// The spec of a Job that runs `script` with the credentials in `secret`.
    ///
    /// restic's files can be read only by who wrote them, so on a volume that is always root.
    pub(super) fn job(
        &self,
        secret: &Secret,
        script: &str,
        needs_root: bool,
        seconds: i64,
    ) -> Value {
        let user = if needs_root || self.volume.is_some() {
            0
        } else {
            USER
        };
        let mut container = helper::container(RESTIC, &self.image, script, user);
        let region = self
            .region
            .iter()
            .map(|it| helper::variable("AWS_DEFAULT_REGION", it));
        let variables =
            Vec::from_iter(region.chain([helper::variable("RESTIC_REPOSITORY", &self.location)]));
        let settings = json!({"env": variables, "envFrom": [{"secretRef": {"name": secret.name()}}], "resources": self.resources});
        merge(&mut container, lean(settings));
        let mut spec = helper::job(json!({}), container, seconds);
        if let Some(volume) = &self.volume {
            let pod = json!({
                "containers": [{"name": RESTIC, "volumeMounts": [{"name": VOLUME, "mountPath": PATH}]}],
                "volumes": [{"name": VOLUME, "persistentVolumeClaim": {"claimName": volume.claim}}],
            });
            merge(&mut spec["template"]["spec"], pod);
        }
        spec
    }

    /// Fails unless the pods of `workload` can mount it.
    pub(super) fn require_reach(&self, workload: &Slot<'_>) -> Result<()> {
        let is_beside = |it: &&RepositoryVolume| {
            it.cluster_id == workload.cluster().id
                && it.namespace == workload.resource().namespace()
        };
        self.volume.as_ref().filter(|it| !is_beside(it)).map_or(Ok(()), |volume| {
            Err(Error::new(format!(
                "the repository is on the claim {}/{}, which no pod of another namespace or cluster can mount: put \
                 both into one `namespace`, or keep the repository in S3",
                volume.namespace, volume.claim
            )))
        })
    }
}
