//! A workload's `files` and `storage`.

use indexmap::IndexMap;
use lodestate_model::{Context, Error, Result, names};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{
    Volume, WorkloadKind,
    pod::{Pod, label},
};
use crate::{Claim, ClaimArgs, Content, Kind, Reference, data};

/// A persistent folder: a size such as `10Gi`, a new PersistentVolumeClaim's details, or `{claim}`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Storage {
    /// The size of a ReadWriteOnce PersistentVolumeClaim of the default class.
    Size(String),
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
    /// Mounts each file by itself, so that the rest of its folder stays as the image has it.
    pub(super) fn add_files(
        &mut self,
        cx: &mut Context<'_>,
        files: &IndexMap<String, String>,
    ) -> Result<()> {
        files.keys().try_for_each(|path| require_absolute(path))?;
        let (secret, plain): (Vec<_>, Vec<_>) = files
            .iter()
            .partition(|(path, text)| cx.is_secret_in(path, text));
        for (files, is_secret) in [(plain, false), (secret, true)] {
            if files.is_empty() {
                continue;
            }
            let content = Content::text(files.iter().map(|(path, text)| (file_key(path), *text)));
            let slot = if is_secret {
                self.companion(Kind::SECRET, "-secret-files")
            } else {
                self.companion(Kind::CONFIG_MAP, "-files")
            };
            let volume = data::derive(cx, &slot, &content, &content)?;
            let name = volume.add_to(self, None)?;
            let mount = |path| json!({"name": name, "mountPath": path, "subPath": file_key(path), "readOnly": true});
            self.mounts
                .extend(files.iter().map(|(path, _)| mount(path)));
        }
        Ok(())
    }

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
        let name = match storage {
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
        self.mounts.push(json!({"name": name, "mountPath": path}));
        Ok(())
    }
}

impl Storage {
    /// It must follow from the entry alone: a PersistentVolumeClaim that changed its name
    /// would lose its data.
    fn name(&self, path: &str) -> Result<String> {
        let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'/');
        match self {
            Self::Details { name: Some(name), .. } if names::is_label(name) => Ok(name.clone()),
            Self::Details { name: Some(name), .. } => Err(Error::new(format!(
                "`{name}` cannot name a volume: use at most 63 lower-case letters, digits and dashes"
            ))
            .at("name")),
            _ if path.bytes().all(is_plain) => Ok(label(path, "")),
            _ => Ok(label(path, &names::digest(&path.into()))),
        }
    }

    fn claim(&self) -> ClaimArgs {
        let mut claim = ClaimArgs::default();
        match self {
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

fn require_absolute(path: &str) -> Result<()> {
    if !path.starts_with('/') || path.trim_matches('/').is_empty() {
        return Err(Error::new(format!(
            "`{path}` must be an absolute path below `/`, such as `/etc/app`"
        )));
    }
    Ok(())
}

/// The key of a file in its ConfigMap or Secret: its path, where a key can spell that.
fn file_key(path: &str) -> String {
    let plain = path
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"/.-".contains(&byte));
    match path.strip_prefix('/') {
        Some(rest) if plain && rest.len() <= 253 && !rest.starts_with('.') => {
            rest.replace('/', "_")
        }
        _ => label(path, &names::digest(&path.into())),
    }
}
