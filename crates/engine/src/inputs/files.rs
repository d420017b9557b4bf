//! The one way to a project's files. It records what was read, so a run knows its inputs.

use std::{
    collections::BTreeMap,
    io,
    path::{Component, Path, PathBuf},
};

use lodestate_model::project::Files;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::disk::Disk;

/// The files that one plan is made from: the project, composites, manifests, charts,
/// secret files and the lock file. Kubeconfigs and age keys are credentials, and not
/// inputs.
pub(crate) struct InputFiles {
    /// The project's folder.
    root: PathBuf,
    /// By the path from `root`.
    seen: Mutex<BTreeMap<(PathBuf, Look), Seen>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Look {
    Read,
    List,
    Glob,
}

#[derive(Clone)]
enum Seen {
    /// The path as it was asked for, and a digest of what was found; none if nothing was.
    Digest(PathBuf, Option<[u8; 32]>),
    /// What a pipe gave. It cannot be read twice.
    Stream(Vec<u8>),
}

impl InputFiles {
    /// For the project with this main file, which is given by an absolute path.
    pub(crate) fn of(project: &Path) -> Self {
        Self {
            root: project.parent().unwrap_or(project).to_owned(),
            seen: Mutex::default(),
        }
    }

    /// For the next plan: it has read nothing, but knows what pipes have given.
    pub(crate) fn afresh(&self) -> Self {
        let mut seen = self.seen.lock().clone();
        seen.retain(|_, seen| matches!(seen, Seen::Stream(_)));
        Self {
            root: self.root.clone(),
            seen: Mutex::new(seen),
        }
    }

    pub(crate) fn is_folder(&self, path: &Path) -> bool {
        path.is_dir()
    }

    pub(crate) fn is_file(&self, path: &Path) -> bool {
        path.is_file()
    }

    /// The files that match `pattern`, in order. Hidden ones match only a literal dot.
    pub(crate) fn glob(&self, pattern: &Path) -> io::Result<Vec<PathBuf>> {
        let found = glob(pattern);
        self.note(pattern, Look::Glob, found.as_deref().ok().map(digest_paths));
        found
    }

    /// A digest of all that has been read.
    pub(crate) fn digest(&self) -> String {
        let mut hasher = Sha256::new();
        for ((name, _), seen) in self.seen.lock().iter() {
            hasher.update(digest_paths(std::slice::from_ref(name)));
            match seen {
                Seen::Digest(_, digest) => hasher.update(digest.unwrap_or_default()),
                Seen::Stream(content) => hasher.update(Sha256::digest(content)),
            }
        }
        hex::encode(hasher.finalize())
    }

    /// An input that is no longer as it was read, by its path from the project's folder.
    pub(crate) fn changed(&self) -> Option<PathBuf> {
        let seen = self.seen.lock();
        let ((name, _), _) = seen.iter().find(|((_, look), seen)| {
            let Seen::Digest(path, before) = seen else {
                return false;
            };
            let now = match look {
                Look::Read => Disk
                    .read(path)
                    .ok()
                    .map(|content| Sha256::digest(content).into()),
                Look::List => list(path).ok().as_deref().map(digest_paths),
                Look::Glob => glob(path).ok().as_deref().map(digest_paths),
            };
            now != *before
        })?;
        Some(name.clone())
    }

    /// What the user would call the file or URL at `location`.
    pub(crate) fn name(&self, location: &str) -> String {
        let inside = Path::new(location).strip_prefix(&self.root);
        inside.map_or(location.to_owned(), |path| path.display().to_string())
    }

    fn note(&self, path: &Path, look: Look, digest: Option<[u8; 32]>) {
        let seen = Seen::Digest(path.to_owned(), digest);
        self.seen
            .lock()
            .entry((self.relative(path), look))
            .or_insert(seen);
    }

    fn relative(&self, path: &Path) -> PathBuf {
        let shared = self
            .root
            .components()
            .zip(path.components())
            .take_while(|(a, b)| a == b)
            .count();
        let up = self
            .root
            .components()
            .skip(shared)
            .map(|_| Component::ParentDir);
        up.chain(path.components().skip(shared)).collect()
    }
}

impl Files for InputFiles {
    fn read(&self, file: &Path) -> io::Result<Vec<u8>> {
        let key = (self.relative(file), Look::Read);
        if let Some(Seen::Stream(content)) = self.seen.lock().get(&key) {
            return Ok(content.clone());
        }
        let read = Disk.read(file);
        match &read {
            Ok(content) if !file.is_file() => {
                drop(self.seen.lock().insert(key, Seen::Stream(content.clone())))
            }
            _ => self.note(
                file,
                Look::Read,
                read.as_ref()
                    .ok()
                    .map(|content| Sha256::digest(content).into()),
            ),
        }
        read
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<PathBuf>> {
        let found = list(dir);
        self.note(dir, Look::List, found.as_deref().ok().map(digest_paths));
        found
    }
}

fn list(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Disk.list(dir)?;
    paths.sort();
    Ok(paths)
}

fn glob(pattern: &Path) -> io::Result<Vec<PathBuf>> {
    // The project's own folder may have brackets or stars in its name.
    let base = pattern
        .ancestors()
        .skip(1)
        .find(|ancestor| ancestor.exists())
        .unwrap_or(Path::new(""));
    let rest = pattern.strip_prefix(base).unwrap_or(pattern);
    let pattern = Path::new(&glob::Pattern::escape(&base.to_string_lossy())).join(rest);
    let options = glob::MatchOptions {
        require_literal_leading_dot: true,
        ..glob::MatchOptions::new()
    };
    let matches = glob::glob_with(&pattern.to_string_lossy(), options);
    let matches = matches.map_err(|error| io::Error::other(error.msg))?;
    let mut files = matches
        .collect::<Result<Vec<_>, _>>()
        .map_err(io::Error::other)?;
    files.retain(|file| file.is_file());
    Ok(files)
}

fn digest_paths(paths: &[PathBuf]) -> [u8; 32] {
    let mut hasher = Sha256::new();
    for path in paths {
        hasher.update(path.as_os_str().as_encoded_bytes());
        hasher.update([0]);
    }
    hasher.finalize().into()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_change_is_noticed_only_in_what_was_read_and_is_named_from_the_projects_folder() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        fs::create_dir(path("app")).unwrap();
        fs::write(path("values.yaml"), "a: 1").unwrap();
        let files = InputFiles::of(&path("app/lodestate.yaml"));
        files.read(&path("values.yaml")).unwrap();
        assert_eq!(files.glob(&path("app/*.yaml")).unwrap(), [] as [PathBuf; 0]);

        fs::write(path("app/notes.txt"), "").unwrap();
        fs::write(path("values.yaml"), "a: 1").unwrap();
        assert_eq!(files.changed(), None);

        fs::write(path("app/new.yaml"), "").unwrap();
        assert_eq!(files.changed(), Some("*.yaml".into()));
        fs::remove_file(path("app/new.yaml")).unwrap();
        fs::write(path("values.yaml"), "a: 2").unwrap();
        assert_eq!(files.changed(), Some("../values.yaml".into()));
        assert_eq!(files.afresh().changed(), None);
    }
}
