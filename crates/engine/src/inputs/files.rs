//! The one way to a project's files. It records what was read, so a run knows its inputs,
//! and a rollback reads those of an earlier one.

use std::{
    collections::BTreeMap,
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use lodestate_model::{
    paths,
    project::{Files, GitFolder},
};
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::{
    bundle::{Bundle, Content, Found, Look},
    checkouts::Checkouts,
    lockfile::Pinned,
    seal::{self, Seals, is_under},
};
use crate::disk::Disk;

/// The files that one plan is made from: the project, composites, manifests, charts,
/// secret files and the lock file. Kubeconfigs and age keys are credentials, and not
/// inputs.
pub(crate) struct InputFiles {
    /// The project's folder.
    root: PathBuf,
    /// What takes the place of the disk, and the folder that has the files which that leaves out.
    replayed: Option<Arc<(Bundle, PathBuf)>>,
    pub(crate) checkouts: Arc<Checkouts>,
    pub(crate) seals: Seals,
    /// By the path from `root`.
    seen: Mutex<BTreeMap<(String, Look), Seen>>,
}

#[derive(Clone)]
struct Seen {
    found: Found,
    provider: Provider,
    /// Whether its content stays out of the bundle.
    is_private: bool,
    /// Whether it was read as an ordinary input, too or alone.
    is_input: bool,
}

#[derive(Clone, PartialEq)]
enum Provider {
    Disk(PathBuf),
    /// It cannot be read twice.
    Pipe,
    Bundle,
}

/// For secrets' files and the lock file. They come from the disk in a rollback too, and no
/// revision has them.
pub(crate) struct Private<'a>(&'a InputFiles);

impl InputFiles {
    /// For the project with this main file, which is given by an absolute path.
    pub(crate) fn of(project: &Path) -> Self {
        Self {
            root: project.parent().unwrap_or(project).to_owned(),
            replayed: None,
            checkouts: Arc::new(Checkouts::of(project)),
            seals: Seals::default(),
            seen: Mutex::default(),
        }
    }

    /// The same for a project whose files are in `bundle`, and whose private ones are in `checkout`.
    pub(crate) fn replaying(project: &Path, bundle: Bundle, pins: Pinned, checkout: &Path) -> Self {
        Self {
            checkouts: Arc::new(Checkouts::of_revision(pins)),
            replayed: Some(Arc::new((bundle, checkout.to_owned()))),
            ..Self::of(project)
        }
    }

    /// For the next plan: it has read nothing, but knows what pipes have given.
    pub(crate) fn afresh(&self) -> Self {
        let mut seen = self.seen.lock().clone();
        seen.retain(|_, seen| seen.provider == Provider::Pipe);
        Self {
            root: self.root.clone(),
            replayed: self.replayed.clone(),
            checkouts: self.checkouts.clone(),
            seals: self.seals.clone(),
            seen: Mutex::new(seen),
        }
    }

    pub(crate) fn private(&self) -> Private<'_> {
        Private(self)
    }

    pub(crate) fn is_folder(&self, path: &Path) -> bool {
        self.look(path, Look::IsFolder, false).is_ok()
    }

    pub(crate) fn is_file(&self, path: &Path) -> bool {
        self.look(path, Look::IsFile, false).is_ok()
    }

    pub(crate) fn is_executable(&self, path: &Path) -> bool {
        self.look(path, Look::IsExecutable, false).is_ok()
    }

    /// Whether it has been read as the file of a secret.
    pub(crate) fn is_private(&self, path: &Path) -> bool {
        let key = (self.relative(path), Look::Read);
        self.seen.lock().get(&key).is_some_and(|it| it.is_private)
    }

    /// Whether `path` ends up in the project's folder or in `within`, once its symbolic links
    /// are followed. What a revision has was checked when that was made.
    pub(crate) fn stays_within(&self, path: &Path, within: &Path) -> bool {
        self.replayed.is_some() || [&*self.root, within].iter().any(|it| is_under(path, it))
    }

    pub(crate) fn root(&self) -> &Path {
        &self.root
    }

    /// The files that match `pattern`, in order. Hidden ones match only a literal dot.
    pub(crate) fn glob(&self, pattern: &Path) -> io::Result<Vec<PathBuf>> {
        self.paths(pattern, Look::Glob)
    }

    /// All that has been found, but for what is private.
    pub(crate) fn bundle(&self) -> Bundle {
        let seen = self.seen.lock();
        let found = |seen: &Seen| match &seen.found {
            Found::Content(_) if seen.is_private => Found::Private,
            other => other.clone(),
        };
        let inputs = seen.iter().filter(|(_, seen)| seen.is_input);
        Bundle(inputs.map(|(key, it)| (key.clone(), found(it))).collect())
    }

    /// A digest of all that has been read.
    pub(crate) fn digest(&self) -> String {
        let mut hasher = Sha256::new();
        for ((name, _), seen) in self.seen.lock().iter() {
            if let Found::Content(content) = &seen.found {
                hasher.update(format!("{name}\0{}\0", content.0.len()));
                hasher.update(&content.0);
            }
        }
        hex::encode(hasher.finalize())
    }

    /// An input that is no longer as it was read, by its path from the project's folder.
    pub(crate) fn changed(&self) -> Option<String> {
        let seen = self.seen.lock();
        let ((name, _), _) = seen.iter().find(|((_, look), seen)| match &seen.provider {
            Provider::Disk(path) => {
                on_disk(path, *look, &self.seals).unwrap_or(Found::Nothing) != seen.found
            }
            Provider::Pipe | Provider::Bundle => false,
        })?;
        Some(name.clone())
    }

    /// What the user would call the file or URL at `location`.
    pub(crate) fn name(&self, location: &str) -> String {
        let path = Path::new(location);
        let inside = || path.strip_prefix(&self.root).unwrap_or(path);
        seal::name(path).unwrap_or_else(|| inside().display().to_string())
    }

    fn content(&self, file: &Path, is_private: bool) -> io::Result<Vec<u8>> {
        match self.look(file, Look::Read, is_private)? {
            Found::Content(content) => Ok(content.0.to_vec()),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    fn paths(&self, path: &Path, look: Look) -> io::Result<Vec<PathBuf>> {
        let Found::Paths { up, names } = self.look(path, look, false)? else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let base = path.ancestors().nth(up).unwrap_or(path);
        Ok(names.iter().map(|name| base.join(name)).collect())
    }

    /// Finds something out about `path`, and notes the first answer.
    fn look(&self, path: &Path, look: Look, mut is_private: bool) -> io::Result<Found> {
        let is_input = !is_private;
        let key = (self.relative(path), look);
        let piped = self.seen.lock().get(&key).cloned();
        let piped = piped.filter(|seen| seen.provider == Provider::Pipe);
        let (found, provider) = match (piped, self.replayed.as_ref().filter(|_| !is_private)) {
            (Some(seen), _) => (Ok(seen.found), Provider::Pipe),
            (None, Some(replayed)) => {
                let (bundle, checkout) = &**replayed;
                let found = match bundle.0.get(&key) {
                    None | Some(Found::Nothing) => Err(io::Error::new(
                        io::ErrorKind::NotFound,
                        "the revision lacks it",
                    )),
                    // A secret that needs the file fails by itself if that is missing.
                    Some(Found::Private) => {
                        is_private = true;
                        let content = Disk.read(&checkout.join(&key.0)).unwrap_or_default();
                        Ok(Found::Content(Content(content.into())))
                    }
                    Some(found) => Ok(found.clone()),
                };
                (found, Provider::Bundle)
            }
            (None, None) => match on_disk(path, look, &self.seals) {
                Ok(found @ Found::Content(_)) if !path.is_file() => (Ok(found), Provider::Pipe),
                found => (found, Provider::Disk(path.to_owned())),
            },
        };
        let mut all = self.seen.lock();
        let seen = all.entry(key).or_insert_with(|| Seen {
            found: found.as_ref().map_or(Found::Nothing, Found::clone),
            provider,
            is_private,
            is_input,
        });
        seen.is_private |= is_private;
        seen.is_input |= is_input;
        found
    }

    /// `path` from the project's folder, with `..` if it is outside.
    pub(crate) fn relative(&self, path: &Path) -> String {
        seal::name(path).unwrap_or_else(|| paths::relative(path, &self.root))
    }
}

impl Files for InputFiles {
    fn read(&self, file: &Path) -> io::Result<Vec<u8>> {
        self.content(file, false)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<PathBuf>> {
        self.paths(dir, Look::List)
    }

    fn checkout(&self, folder: &GitFolder, dir: &Path) -> io::Result<PathBuf> {
        self.checkouts.checkout(folder, dir)
    }
}

impl Files for Private<'_> {
    fn read(&self, file: &Path) -> io::Result<Vec<u8>> {
        self.0.content(file, true)
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<PathBuf>> {
        list(dir)
    }
}

fn on_disk(path: &Path, look: Look, seals: &Seals) -> io::Result<Found> {
    let from_path = |found: Vec<PathBuf>| {
        let mut bases = path.ancestors().enumerate();
        let base = bases.find(|(_, base)| found.iter().all(|it| it.starts_with(base)));
        let (up, base) = base.unwrap_or((0, path));
        let names = found
            .iter()
            .map(|it| it.strip_prefix(base).unwrap_or(it).to_owned());
        Found::Paths {
            up,
            names: names.collect(),
        }
    };
    // To ask what it is gives nothing away, and leaves the error to the read.
    if matches!(look, Look::Read | Look::List | Look::Glob) {
        seals.admit(path)?;
    }
    match look {
        Look::Read => Disk.read(path).map(|it| Found::Content(Content(it.into()))),
        Look::List => list(path).map(from_path),
        Look::Glob => glob(path).map(from_path),
        Look::IsFile if path.is_file() => Ok(Found::Present),
        Look::IsFolder if path.is_dir() => Ok(Found::Present),
        Look::IsExecutable if path.metadata()?.mode() & 0o100 != 0 => Ok(Found::Present),
        Look::IsFile | Look::IsFolder | Look::IsExecutable => Err(io::ErrorKind::NotFound.into()),
    }
}

fn list(dir: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Disk.list(dir)?;
    paths.sort();
    Ok(paths)
}

/// The files on the disk that match `pattern`, in order.
pub(crate) fn glob(pattern: &Path) -> io::Result<Vec<PathBuf>> {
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

    #[test]
    fn a_bundle_answers_as_the_files_did_and_has_nothing_that_was_read_in_private() {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        fs::write(path("a.yaml"), "a: 1").unwrap();
        fs::write(path("token"), "hunter2").unwrap();
        let ask = |files: &InputFiles| {
            let found = files.glob(&path("*.yaml")).unwrap();
            let kinds = [files.is_file(&found[0]), files.is_folder(&found[0])];
            let missing = files.read(&path("b.yaml")).unwrap_err().kind();
            (files.read(&found[0]).unwrap(), found, kinds, missing)
        };
        let files = InputFiles::of(&path("lodestate.yaml"));
        let answers = ask(&files);
        files.private().read(&path("token")).unwrap();
        files.read(&path("token")).unwrap();
        assert!(
            !serde_json::to_string(&files.bundle())
                .unwrap()
                .contains("hunter2")
        );

        fs::remove_file(path("a.yaml")).unwrap();
        fs::write(path("b.yaml"), "b: 1").unwrap();
        let replay = InputFiles::replaying(
            &path("lodestate.yaml"),
            files.bundle(),
            Pinned::default(),
            folder.path(),
        );
        assert_eq!(replay.read(&path("token")).unwrap(), b"hunter2");
        assert_eq!(ask(&replay), answers);
        assert_eq!(replay.changed(), None);
    }
}
