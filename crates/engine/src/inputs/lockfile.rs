//! `lodestate.lock`: the digests of downloads, and which clusters and which state each
//! project is meant for.

use std::{
    collections::BTreeMap,
    io::ErrorKind,
    path::{Path, PathBuf},
};

use lodestate_model::{
    project::{Files, Project},
    yaml,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{
    code::Code,
    disk::{Disk, Staged},
    error::{Error, Result},
    hint::Hint,
    kube::Fingerprint,
};

/// Format 1 is this one without lineages.
const FORMAT: u64 = 2;
const HEADER: &str = "# Written by Lodestate. Commit it; `--repin` changes it.\n";

/// A lock file's content.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Pinned {
    format: u64,
    projects: BTreeMap<String, Pins>,
    downloads: BTreeMap<String, String>,
}

impl Pinned {
    /// The digest or commit that the download `name` is pinned to.
    pub(super) fn digest(&self, name: &str) -> Option<String> {
        self.downloads.get(name).cloned()
    }

    /// A revision's pins, with the fingerprints and host keys that its clusters and servers have
    /// `now`. They may have been restored or reinstalled since, and pinned anew.
    pub(crate) fn recognising(mut self, now: Self) -> Self {
        for (project, now) in now.projects {
            let Some(then) = self.projects.get_mut(&project) else {
                continue;
            };
            let is_same = |(instance, _): &(String, _)| {
                then.clusters.get(instance) == now.clusters.get(instance)
            };
            then.fingerprints
                .extend(now.fingerprints.into_iter().filter(is_same));
            then.host_keys.extend(now.host_keys);
        }
        self
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Pins {
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<StatePin>,
    clusters: BTreeMap<String, String>,
    /// Of the clusters whose id is set by hand, and so says nothing.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    fingerprints: BTreeMap<String, Fingerprint>,
    /// Of servers, by their hosts as `known_hosts` would name them.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    host_keys: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct StatePin {
    cluster: String,
    namespace: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lineage: Option<String>,
}

/// What a run does with the pins of clusters and state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Pinning {
    /// Whether it accepts what differs from the file, downloads included.
    pub(crate) repin: bool,
    /// Whether its clusters are thrown away afterwards, and so are neither checked nor pinned.
    pub(crate) disposable: bool,
}

/// The pins as they were read, and those that this run adds.
pub(crate) struct LockFile {
    /// None for the pins of a revision, which are never written back.
    path: Option<PathBuf>,
    project: String,
    pinning: Pinning,
    pinned: Pinned,
    seen: Mutex<Seen>,
}

#[derive(Clone, Default)]
struct Seen {
    pins: Pins,
    downloads: BTreeMap<String, String>,
}

impl LockFile {
    pub(crate) fn open(project: &Project, files: &dyn Files, pinning: Pinning) -> Result<Self> {
        let path = path_of(&project.file);
        let pinned = read(&path, files)?;
        Ok(Self {
            path: Some(path),
            ..Self::of(project, pinned, pinning)
        })
    }

    /// One that is on no disk.
    pub(crate) fn of(project: &Project, pinned: Pinned, pinning: Pinning) -> Self {
        Self {
            pinned,
            path: None,
            project: project.id(),
            pinning,
            seen: Mutex::default(),
        }
    }

    /// The pins that hold for this run, for its revision.
    pub(crate) fn in_force(&self) -> Pinned {
        let mut pinned = self.merged(&self.pinned);
        pinned
            .projects
            .retain(|project, _| *project == self.project);
        pinned
    }

    /// The pins that this run must keep to.
    fn pins(&self) -> Option<&Pins> {
        let Pinning { repin, disposable } = self.pinning;
        self.pinned
            .projects
            .get(&self.project)
            .filter(|_| !repin && !disposable)
    }

    /// Checks that `instance` still reaches the cluster that it reached before.
    pub(crate) fn pin_cluster(&self, instance: &str, id: &str, name: &str) -> Result<()> {
        let pinned = self.pins().and_then(|pins| pins.clusters.get(instance));
        if let Some(pinned) = pinned.filter(|pinned| *pinned != id) {
            return Err(mismatch(format!(
                "`{name}` is not the cluster that this project was applied to: its id is {id}, and \
                 lodestate.lock has {pinned}. Switch the kube context"
            )));
        }
        self.seen
            .lock()
            .pins
            .clusters
            .insert(instance.to_owned(), id.to_owned());
        Ok(())
    }

    /// The id that the file has for the cluster of `instance`, even if the run makes new pins.
    pub(crate) fn cluster(&self, instance: &str) -> Option<&str> {
        let pins = self.pinned.projects.get(&self.project)?;
        pins.clusters.get(instance).map(String::as_str)
    }

    /// Likewise, the key of a `host`.
    pub(crate) fn host_key(&self, host: &str) -> Option<&str> {
        let pins = self.pinned.projects.get(&self.project)?;
        pins.host_keys.get(host).map(String::as_str)
    }

    pub(crate) fn pin_host_key(&self, host: &str, key: &str) {
        let pins = &mut self.seen.lock().pins;
        pins.host_keys.insert(host.to_owned(), key.to_owned());
    }

    pub(crate) fn is_repinning(&self) -> bool {
        self.pinning.repin
    }

    /// Like [`Self::pin_cluster`], for a cluster whose id is set by hand.
    pub(crate) fn pin_fingerprint(
        &self,
        instance: &str,
        found: Fingerprint,
        name: &str,
    ) -> Result<()> {
        let pinned = self.pins().and_then(|pins| pins.fingerprints.get(instance));
        if pinned.is_some_and(|pinned| pinned.contradicts(&found)) {
            return Err(mismatch(format!(
                "`{name}` is not the cluster that this project was applied to, though `id` says so: its \
                 fingerprint is not the one in lodestate.lock. Switch the kube context"
            )));
        }
        let whole = pinned.cloned().unwrap_or_default().or(found);
        self.seen
            .lock()
            .pins
            .fingerprints
            .insert(instance.to_owned(), whole);
        Ok(())
    }

    /// For a run that finds no state in the cluster of `holder`. If that has an id set by
    /// hand and no fingerprint yet, nothing else can tell that it is the wrong one.
    pub(crate) fn allow_no_state(&self, holder: &str) -> Result<()> {
        let is_unchecked =
            |pins: &Pins| pins.state.is_some() && !pins.fingerprints.contains_key(holder);
        if self.pins().is_some_and(is_unchecked)
            && self.seen.lock().pins.fingerprints.contains_key(holder)
        {
            return Err(mismatch(format!(
                "lodestate.lock says that this project has been applied, but the cluster of `{holder}` has no \
                 state for it. Switch the kube context"
            )));
        }
        Ok(())
    }

    /// Checks that state is looked for where it was written.
    pub(crate) fn pin_state(&self, cluster: &str, namespace: &str) -> Result<()> {
        let pinned = self.pins().and_then(|pins| pins.state.as_ref());
        if let Some(pinned) = pinned.filter(|it| it.cluster != cluster || it.namespace != namespace)
        {
            return Err(mismatch(format!(
                "lodestate.lock says that this project's state is in the namespace {} of the cluster {}, not \
                 in {namespace} of {cluster}. To move it, run `state export` with the old settings and \
                 `state import --repin` with the new",
                pinned.namespace, pinned.cluster
            )));
        }
        let lineage = pinned.and_then(|pinned| pinned.lineage.clone());
        let pin = StatePin {
            cluster: cluster.to_owned(),
            namespace: namespace.to_owned(),
            lineage,
        };
        self.seen.lock().pins.state = Some(pin);
        Ok(())
    }

    /// The lineage that the project's state has, or had before it was destroyed.
    pub(crate) fn lineage(&self) -> Option<&str> {
        self.pins()?.state.as_ref()?.lineage.as_deref()
    }

    /// Checks that the state in the pinned place is still the same one.
    pub(crate) fn pin_lineage(&self, lineage: &str) -> Result<()> {
        if let Some(pinned) = self.lineage().filter(|pinned| *pinned != lineage) {
            return Err(mismatch(format!(
                "this is not the state that this project was applied with: its lineage is {lineage}, and \
                 lodestate.lock has {pinned}. Either another project is named `{}` too, and one of them needs \
                 another name, or the state was made anew from a checkout whose lock file you lack",
                self.project
            )));
        }
        if let Some(pin) = &mut self.seen.lock().pins.state {
            pin.lineage = Some(lineage.to_owned());
        }
        Ok(())
    }

    /// Whether nothing ties this checkout to the state that it finds.
    pub(crate) fn is_unpinned(&self) -> bool {
        let Pinning { repin, disposable } = self.pinning;
        !repin && !disposable && self.pins().is_none_or(|pins| pins.state.is_none())
    }

    /// The sha256 that the download `name` must have, if it is pinned.
    pub(crate) fn digest(&self, name: &str) -> Option<&str> {
        self.pinned
            .downloads
            .get(name)
            .map(String::as_str)
            .filter(|_| !self.pinning.repin)
    }

    /// The exact version under which a chart's archive with this digest is pinned. The
    /// names of its versions start with `prefix`.
    pub(crate) fn version_of(&self, prefix: &str, sha256: &str) -> Option<&str> {
        let alike = self
            .pinned
            .downloads
            .iter()
            .filter(|(_, digest)| *digest == sha256);
        alike
            .filter_map(|(name, _)| name.strip_prefix(prefix))
            .find(|it| lodestate_model::chart::is_exact(it))
    }

    /// The digest of each download that this run has used.
    pub(crate) fn downloads(&self) -> BTreeMap<String, String> {
        self.seen.lock().downloads.clone()
    }

    pub(crate) fn pin_download(&self, name: &str, sha256: &str) {
        self.seen
            .lock()
            .downloads
            .insert(name.to_owned(), sha256.to_owned());
    }

    /// Whether this run has met something that the file, as it was read, does not pin.
    pub(crate) fn has_new_pins(&self) -> bool {
        self.path.is_some() && self.merged(&self.pinned) != self.pinned
    }

    /// Adds this run's pins to the file, if there are new ones.
    pub(crate) fn save(&self) -> Result<()> {
        self.rewrite(|before| self.merged(before))
    }

    /// Adds only its host keys, for a cluster that is not made yet.
    pub(crate) fn save_host_keys(&self) -> Result<()> {
        self.rewrite(|before| {
            let mut after = before.clone();
            let keys = self.seen.lock().pins.host_keys.clone();
            let project = after.projects.entry(self.project.clone()).or_default();
            project.host_keys.extend(keys);
            after
        })
    }

    /// Takes the cluster of `instance`, which has this `id` and is no more, out of the file.
    pub(crate) fn forget_cluster(&self, instance: &str, id: &str) -> Result<()> {
        self.rewrite(|before| {
            let mut after = before.clone();
            if let Some(pins) = after.projects.get_mut(&self.project) {
                pins.clusters.remove(instance);
                pins.state.take_if(|it| it.cluster == id);
            }
            after
        })
    }

    /// Takes the project out of the file.
    pub(crate) fn unpin(&self) -> Result<()> {
        self.rewrite(|before| {
            let mut after = before.clone();
            after
                .projects
                .retain(|project, _| self.pinning.disposable || *project != self.project);
            after
        })
    }

    fn rewrite(&self, edit: impl FnOnce(&Pinned) -> Pinned) -> Result<()> {
        let Some(path) = &self.path else {
            return Ok(());
        };
        // Another environment may have been applied from this folder meanwhile.
        let before = read(path, &Disk)?;
        let mut after = edit(&before);
        if after == before {
            return Ok(());
        }
        after.format = FORMAT;
        let text = format!("{HEADER}{}", yaml::to_string(&serde_json::to_value(after)?));
        Staged::new(path, &text)
            .and_then(Staged::commit)
            .map_err(|error| {
                Error::of(
                    Code::File,
                    format!("cannot write {}: {}", path.display(), error.kind()),
                )
            })
    }

    fn merged(&self, content: &Pinned) -> Pinned {
        let mut content = content.clone();
        let Seen { pins, downloads } = self.seen.lock().clone();
        content.downloads.extend(downloads);
        if pins.state.is_some() && !self.pinning.disposable {
            let project = content.projects.entry(self.project.clone()).or_default();
            project.state = pins.state;
            project.clusters.extend(pins.clusters);
            project.fingerprints.extend(pins.fingerprints);
            project.host_keys.extend(pins.host_keys);
        }
        content
    }
}

fn mismatch(message: String) -> Error {
    Error::of(Code::PinMismatch, message).hint(Hint::Repin)
}

/// The lock file of the project with this main file.
pub(super) fn path_of(project: &Path) -> PathBuf {
    project.with_file_name("lodestate.lock")
}

pub(super) fn read(path: &Path, files: &dyn Files) -> Result<Pinned> {
    let name = path.display().to_string();
    let broken = |error: &dyn std::fmt::Display| {
        let advice = "Restore it from git, or delete it to pin afresh";
        Error::of(Code::File, format!("cannot read {name}: {error}. {advice}"))
    };
    let bytes = match files.read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Pinned::default()),
        read => read.map_err(|error| broken(&error))?,
    };
    let documents = yaml::documents(&name, &bytes).map_err(|error| broken(&error.message))?;
    let Some(document) = documents.first() else {
        return Ok(Pinned::default());
    };
    if document["format"]
        .as_u64()
        .is_some_and(|format| format > FORMAT)
    {
        let message = format!("{name} was written by a newer Lodestate: upgrade to use it");
        return Err(Error::of(Code::NewerFormat, message));
    }
    Pinned::deserialize(document).map_err(|error| broken(&error))
}
