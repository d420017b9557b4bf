//! What a script needs around it.

use indexmap::IndexMap;
use lodestate_model::network::Endpoint;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use crate::{
    FileSource, Variable, Volume, VolumeMount,
    files::{self, FileEntry},
};

/// What a script needs around it. Several of these can be merged, so that one can be shared.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, remote = "Self")]
#[schemars(rename = "ScriptEnvironment")]
#[non_exhaustive]
pub struct ScriptEnvironment {
    /// Packages that the pre-install scripts need.
    pub pre_install_packages: Vec<String>,
    /// Scripts to run before `packages` are installed, such as one that adds a repository, by name.
    pub pre_install_scripts: IndexMap<String, String>,
    /// Packages to install.
    pub packages: Vec<String>,
    /// Scripts to run before `main`, by name.
    pub setup_scripts: IndexMap<String, String>,
    /// Scripts to run once at the end, by name: after success, after failure and on SIGTERM.
    pub cleanup_scripts: IndexMap<String, String>,
    /// More files for `/scripts`, by name: text, or `{from}` with a file or folder on disk. One
    /// from disk may have an absolute path instead.
    #[serde(rename = "files")]
    file_entries: IndexMap<String, FileEntry>,
    /// More files for `/scripts`, as text by file name.
    #[serde(skip)]
    pub files: IndexMap<String, String>,
    /// Files and folders from disk, by their name in `/scripts` or by absolute path.
    #[serde(skip)]
    pub files_from: IndexMap<String, FileSource>,
    /// Volumes to add to the pod.
    pub volumes: Vec<Volume>,
    /// Volumes to mount.
    pub volume_mounts: Vec<VolumeMount>,
    /// Variables, by name.
    pub environment: IndexMap<String, Variable>,
    /// All that the pod may connect to, besides DNS. With packages, list their mirrors too.
    pub allowed_endpoints: Option<Vec<Endpoint>>,
}

impl<'de> Deserialize<'de> for ScriptEnvironment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut needs = Self::deserialize(deserializer)?;
        files::sort(
            &mut needs.file_entries,
            &mut needs.files,
            &mut needs.files_from,
        );
        Ok(needs)
    }
}

impl ScriptEnvironment {
    /// Adds `other`. Lists are joined; of two entries with one name, the later replaces
    /// the earlier in its place.
    pub fn merge(&mut self, other: Self) {
        self.pre_install_packages.extend(other.pre_install_packages);
        self.pre_install_scripts.extend(other.pre_install_scripts);
        self.packages.extend(other.packages);
        self.setup_scripts.extend(other.setup_scripts);
        self.cleanup_scripts.extend(other.cleanup_scripts);
        self.files
            .retain(|name, _| !other.files_from.contains_key(name));
        self.files_from
            .retain(|name, _| !other.files.contains_key(name));
        self.files.extend(other.files);
        self.files_from.extend(other.files_from);
        self.volumes.extend(other.volumes);
        self.volume_mounts.extend(other.volume_mounts);
        self.environment.extend(other.environment);
        if let Some(endpoints) = other.allowed_endpoints {
            self.allowed_endpoints
                .get_or_insert_default()
                .extend(endpoints);
        }
    }
}
