//! `lodestate.lock`: the digests of downloads, and which clusters each project is meant for.

use std::{collections::BTreeMap, path::PathBuf};

use lodestate_model::{
    project::{Files, Project},
    yaml,
};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{Disk, Error, Result, Staged};

const FORMAT: u64 = 1;
const HEADER: &str = "# Written by Lodestate. Commit it; `--repin` changes it.\n";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Content {
    format: u64,
    projects: BTreeMap<String, Pins>,
    downloads: BTreeMap<String, String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Pins {
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<StatePin>,
    clusters: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct StatePin {
    cluster: String,
    namespace: String,
}

/// The pins as they were read, and those that this run adds.
pub(crate) struct LockFile {
    path: PathBuf,
    project: String,
    repin: bool,
    pinned: Content,
    seen: Mutex<(Pins, BTreeMap<String, String>)>,
}

impl LockFile {
    pub(crate) fn open(project: &Project, repin: bool) -> Result<Self> {
        let path = project.file.with_file_name("lodestate.lock");
        Ok(Self { pinned: read(&path)?, path, project: project.id(), repin, seen: Mutex::default() })
    }

    fn pins(&self) -> Option<&Pins> {
        self.pinned.projects.get(&self.project).filter(|_| !self.repin)
    }

    /// Checks that `instance` still reaches the cluster that it reached before.
    pub(crate) fn pin_cluster(&self, instance: &str, id: &str, name: &str) -> Result<()> {
        if let Some(pinned) =
            self.pins().and_then(|pins| pins.clusters.get(instance)).filter(|pinned| *pinned != id)
        {
            return Err(Error::new(format!(
                "`{name}` is not the cluster that this project was applied to: its id is {id}, and lodestate.lock \
                 has {pinned}. Switch the kube context, or pass --repin if the move is meant"
            )));
        }
        self.seen.lock().0.clusters.insert(instance.to_owned(), id.to_owned());
        Ok(())
    }

    /// Checks that state is looked for where it was written.
    pub(crate) fn pin_state(&self, cluster: &str, namespace: &str) -> Result<()> {
        let pin = StatePin { cluster: cluster.to_owned(), namespace: namespace.to_owned() };
        if let Some(pinned) =
            self.pins().and_then(|pins| pins.state.as_ref()).filter(|pinned| **pinned != pin)
        {
            return Err(Error::new(format!(
                "lodestate.lock says that this project's state is in the namespace {} of the cluster {}, not in \
                 {namespace} of {cluster}. To move it, run `state export` with the old settings and \
                 `state import --repin` with the new; to start afresh, pass --repin",
                pinned.namespace, pinned.cluster
            )));
        }
        self.seen.lock().0.state = Some(pin);
        Ok(())
    }

    /// The sha256 that the download `name` must have, if it is pinned.
    pub(crate) fn digest(&self, name: &str) -> Option<&str> {
        self.pinned.downloads.get(name).map(String::as_str).filter(|_| !self.repin)
    }

    pub(crate) fn pin_download(&self, name: &str, sha256: &str) {
        self.seen.lock().1.insert(name.to_owned(), sha256.to_owned());
    }

    /// Adds this run's pins to the file, if there are new ones.
    pub(crate) fn save(&self) -> Result<()> {
        // Another environment may have been applied from this folder meanwhile.
        let before = read(&self.path)?;
        let mut after = before.clone();
        let (pins, downloads) = self.seen.lock().clone();
        after.downloads.extend(downloads);
        if pins.state.is_some() {
            let project = after.projects.entry(self.project.clone()).or_default();
            project.state = pins.state;
            project.clusters.extend(pins.clusters);
        }
        if after == before {
            return Ok(());
        }
        after.format = FORMAT;
        let text = format!("{HEADER}{}", yaml::to_string(&serde_json::to_value(after)?));
        Staged::new(&self.path, &text)
            .and_then(Staged::commit)
            .map_err(|error| Error::new(format!("cannot write {}: {}", self.path.display(), error.kind())))
    }
}

fn read(path: &std::path::Path) -> Result<Content> {
    let broken = |error: &dyn std::fmt::Display| {
        Error::new(format!(
            "cannot read {}: {error}. Restore it from git, or delete it to pin afresh",
            path.display()
        ))
    };
    let bytes = match Disk.read(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Content::default()),
        read => read.map_err(|error| broken(&error))?,
    };
    let documents =
        yaml::documents(&path.display().to_string(), &bytes).map_err(|error| broken(&error.message))?;
    let Some(document) = documents.first() else { return Ok(Content::default()) };
    if document["format"].as_u64().is_some_and(|format| format > FORMAT) {
        return Err(Error::new(format!(
            "{} was written by a newer Lodestate: upgrade to use it",
            path.display()
        )));
    }
    Content::deserialize(document).map_err(|error| broken(&error))
}
