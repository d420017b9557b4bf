//! A workload's `storage`.

use k8s_openapi::api::core::v1 as core;
use lodestate_model::{Context, Error, Native, Result, names};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{
    Volume, WorkloadKind,
    pod::{Pod, path_label, require_absolute},
};
use crate::{Claim, ClaimArgs, Kind, Reference, native::lean};

/// A folder to write to: a size such as `10Gi`, a new PersistentVolumeClaim's details, `{claim}`,
/// `{hostPath}` or `{emptyDir}`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Storage {
    /// The size of a ReadWriteOnce PersistentVolumeClaim of the default class.
    Size(String),
    /// A folder or file of the pod's node.
    #[serde(rename_all = "camelCase")]
    #[non_exhaustive]
    HostPath {
        /// Its absolute path there.
        host_path: String,
        /// What must be there, such as `Directory`, `DirectoryOrCreate` or `Socket`. Default: anything.
        r#type: Option<String>,
        /// Whether it is only read.
        #[serde(default)]
        read_only: bool,
    },
    /// Scratch space, which goes with the pod.
    #[serde(rename_all = "camelCase")]
    #[non_exhaustive]
    Scratch {
        /// `{}`, or its `medium` and `sizeLimit`.
        empty_dir: Native<core::EmptyDirVolumeSource>,
    },
    /// A new PersistentVolumeClaim's details, or an existing PersistentVolumeClaim.
    #[serde(rename_all = "camelCase")]
    Details {
        /// What follows the workload's name in the PersistentVolumeClaim's, or names a
        /// StatefulSet's template. Default: made from the path. With it, the path can
        /// change.
        name: Option<String>,
        /// How much it holds. A larger size grows it, if its class allows that.
        size: Option<String>,
        /// Its storage class. Default: the cluster's.
        class: Option<String>,
        /// How it can be mounted. Default: `[ReadWriteOnce]`.
        access_modes: Option<Vec<String>>,
        /// An existing PersistentVolumeClaim, in place of the other fields.
        claim: Option<Box<Reference<Claim>>>,
    },
}

impl Pod<'_> {
    pub(super) fn add_storage(
        &mut self,
        cx: &mut Context<'_>,
        kind: WorkloadKind,
        path: &str,
        storage: &Storage,
    ) -> Result<()> {
        require_absolute(path)?;
        if self.mounts.iter().any(|mount| mount["mountPath"] == path) {
            return Err(Error::new(format!(
                "`{path}` is mounted twice: it is in `files` too"
            )));
        }
        let wanted = storage.name(path)?;
        let is_new = !matches!(storage, Storage::Details { claim: Some(_), .. });
        if is_new && !self.storage_names.insert(wanted.clone()) {
            return Err(Error::new(format!(
                "two entries would share the volume `{wanted}`: give one another `name`"
            )));
        }
        let mut mount = json!({"name": null, "mountPath": path});
        let name = match storage {
            Storage::HostPath {
                host_path,
                r#type,
                read_only,
            } => {
                if !host_path.starts_with('/') {
                    let message = "this is a path on the node, so it must be absolute. For a file of the project, use `files`";
                    return Err(Error::new(message).at("hostPath"));
                }
                // A rolling update would have two pods write to it at once.
                self.exclusive_storage |= !read_only;
                if *read_only {
                    mount["readOnly"] = true.into();
                }
                self.add_volume(
                    &wanted,
                    json!({"hostPath": lean(json!({"path": host_path, "type": r#type}))}),
                )
            }
            Storage::Scratch { empty_dir } => {
                self.add_volume(&wanted, json!({"emptyDir": empty_dir.value}))
            }
            Storage::Details {
                claim: Some(claim),
                name: None,
                size: None,
                class: None,
                access_modes: None,
            } => match &**claim {
                Reference::Entity(claim) => Volume::Claim(claim.clone()).add_to(self, None)?,
                Reference::Name(claim) => {
                    self.exclusive_storage = true;
                    self.add_volume(
                        claim,
                        json!({"persistentVolumeClaim": {"claimName": claim}}),
                    )
                }
            },
            Storage::Details { claim: Some(_), .. } => {
                return Err(Error::new(
                    "`claim` names an existing claim, so it takes no `name`, `size`, `class` or `accessModes`",
                ));
            }
            _ if kind == WorkloadKind::StatefulSet => {
                self.claim_templates.push(
                    json!({"metadata": {"name": wanted}, "spec": storage.claim().spec(true)?}),
                );
                wanted
            }
            _ => {
                let claim = Claim::declare(
                    cx,
                    &self.companion(Kind::CLAIM, &format!("-{wanted}")),
                    &storage.claim(),
                )?;
                Volume::Claim(claim).add_to(self, Some(&wanted))?
            }
        };
        mount["name"] = name.into();
        self.mounts.push(mount);
        Ok(())
    }
}

impl Storage {
    /// It must follow from the entry alone: a PersistentVolumeClaim that changed its name
    /// would lose its data.
    pub(crate) fn name(&self, path: &str) -> Result<String> {
        match self {
            Self::Details { name: Some(name), .. } if names::is_label(name) => Ok(name.clone()),
            Self::Details { name: Some(name), .. } => Err(Error::new(format!(
                "`{name}` cannot name a volume: use at most 63 lower-case letters, digits and dashes"
            ))
            .at("name")),
            _ => Ok(path_label(path)),
        }
    }

    pub(crate) fn claim(&self) -> ClaimArgs {
        let mut claim = ClaimArgs::default();
        match self {
            Self::HostPath { .. } | Self::Scratch { .. } => {}
            Self::Size(size) => claim.size = Some(size.clone()),
            Self::Details {
                size,
                class,
                access_modes,
                ..
            } => {
                claim.size.clone_from(size);
                let fields = [
                    ("storageClassName", json!(class)),
                    ("accessModes", json!(access_modes)),
                ];
                let given = fields.into_iter().filter(|(_, value)| !value.is_null());
                claim
                    .native
                    .values
                    .extend(given.map(|(name, value)| (name.to_owned(), value)));
            }
        }
        claim
    }
}
