//! The folders of composites that a project takes from git.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use lodestate_model::{
    paths::normalised,
    project::{Files, GitFolder},
};
use parking_lot::Mutex;

use super::{
    git::{self, Repository},
    lockfile::{self, Pinned},
    seal::{self, Seals},
};
use crate::{
    code::Code,
    disk::Disk,
    error::{Error, Result},
    hint::Hint,
};

/// The disk, and the folders that are fetched into its cache. A ref means one commit for as
/// long as this lasts.
pub struct Checkouts {
    pins: Pins,
    /// By the names that the lock file has for them.
    commits: Mutex<BTreeMap<String, String>>,
    failure: Mutex<Option<Error>>,
}

enum Pins {
    /// Those of the lock file with this path.
    File(PathBuf),
    /// None, since the user has asked for new ones.
    New,
    /// Those of a revision, which has the files too.
    Revision(Pinned),
}

impl Checkouts {
    /// For the project with this main file, and by its lock file.
    pub fn of(project: &Path) -> Self {
        Self::new(Pins::File(lockfile::path_of(project)))
    }

    pub(crate) fn repinning() -> Self {
        Self::new(Pins::New)
    }

    pub(super) fn of_revision(pins: Pinned) -> Self {
        Self::new(Pins::Revision(pins))
    }

    fn new(pins: Pins) -> Self {
        Self {
            pins,
            commits: Mutex::default(),
            failure: Mutex::default(),
        }
    }

    /// The commits that have been used, by the names that the lock file has for them.
    pub(crate) fn commits(&self) -> BTreeMap<String, String> {
        self.commits.lock().clone()
    }

    /// Why the last folder that could not be had was not. The loader gets only its text.
    pub(crate) fn failure(&self) -> Option<Error> {
        self.failure.lock().clone()
    }

    fn find(&self, folder: &GitFolder, dir: &Path) -> Result<PathBuf> {
        let name = git::pin_name(&folder.git, &folder.reference);
        let pinned = match &self.pins {
            Pins::File(path) => lockfile::read(path, &Disk)?.digest(&name),
            Pins::New => None,
            Pins::Revision(pins) => pins.digest(&name),
        };
        git::check_pin(&name, pinned.as_deref())?;
        let known = pinned.or_else(|| self.commits.lock().get(&name).cloned());
        let inner = normalised(&Path::new("/").join(folder.path.as_deref().unwrap_or_default()));
        let inner = inner.strip_prefix("/").unwrap_or(&inner);
        let cache = lodestate_download::cache_dir()?;
        let is_replayed = matches!(self.pins, Pins::Revision(_));
        let commit = match known {
            Some(commit) if is_replayed || seal::folder(&cache, &commit, inner).is_dir() => commit,
            known => {
                let wanted = Wanted {
                    folder,
                    url: url_of(&folder.git, dir),
                    inner,
                    pinned: known.as_deref(),
                    cache: &cache,
                };
                wait_for(wanted.fetch())?
            }
        };
        let place = seal::folder(&cache, &commit, inner);
        self.commits.lock().insert(name, commit);
        Ok(place)
    }
}

impl Files for Checkouts {
    fn read(&self, file: &Path) -> io::Result<Vec<u8>> {
        Seals::default().admit(file).and_then(|()| Disk.read(file))
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<PathBuf>> {
        Seals::default().admit(dir).and_then(|()| Disk.list(dir))
    }

    fn checkout(&self, folder: &GitFolder, dir: &Path) -> io::Result<PathBuf> {
        self.find(folder, dir).map_err(|error| {
            let text = error.to_string();
            *self.failure.lock() = Some(error);
            io::Error::other(text)
        })
    }
}

/// A folder that is not in the cache.
struct Wanted<'a> {
    folder: &'a GitFolder,
    url: String,
    inner: &'a Path,
    pinned: Option<&'a str>,
    cache: &'a Path,
}

impl Wanted<'_> {
    /// Puts it there, and returns its commit. Submodules are left out, since they could name
    /// any repository that the user may read.
    async fn fetch(&self) -> Result<String> {
        let reference = &self.folder.reference;
        let name = format!("`{reference}` of {}", self.folder.repository());
        let failed = |error: Error| {
            let cause = error
                .to_string()
                .replace(&self.url, &self.folder.repository());
            let cause = cause.lines().next().unwrap_or_default();
            let message = format!(
                "cannot fetch {name}: {}",
                cause.trim_start_matches("fatal: ")
            );
            Error::of(Code::Download, message)
        };
        let scratch = self.cache.join(seal::CACHE);
        let repository = Repository::new(&self.url, &scratch).await.map_err(failed)?;
        let is_short_id = (7..64).contains(&reference.len())
            && reference.len() != 40
            && reference.bytes().all(|it| it.is_ascii_hexdigit());
        let latest = repository
            .fetch(reference)
            .await
            .map_err(|error| match is_short_id {
                true => failed(error).advise("A commit has to be given by its whole id"),
                false => failed(error),
            })?;
        let commit = self.pinned.unwrap_or(&latest);
        // A branch is meant to move on, and leaves the pinned commit in its history.
        if commit != latest
            && !repository
                .is_on_branch(commit, reference)
                .await
                .map_err(failed)?
        {
            let message = format!(
                "{name} has been moved to the commit {latest:.12}, and lodestate.lock has {commit:.12}. Find out why"
            );
            return Err(Error::of(Code::PinMismatch, message).hint(Hint::Repin));
        }
        repository.check_out(commit).await.map_err(failed)?;
        let top = repository.folder().canonicalize().map_err(Error::new)?;
        let found = top.join(self.inner);
        if !found.is_dir() || found.canonicalize().is_ok_and(|real| real != found) {
            let message = format!("{name} has no folder `{}`", self.inner.display());
            return Err(Error::of(Code::File, message));
        }
        repository.keep(self.inner, &seal::folder(self.cache, commit, self.inner))?;
        Ok(commit.to_owned())
    }
}

/// To git, what has no colon before its first slash is a path. That starts at `dir`.
fn url_of(written: &str, dir: &Path) -> String {
    match written.split('/').next().is_some_and(|it| it.contains(':')) {
        true => written.to_owned(),
        false => dir.join(written).display().to_string(),
    }
}

/// The loader is not asynchronous, and may be called on a runtime's thread, which cannot block on one.
fn wait_for<T: Send>(work: impl Future<Output = Result<T>> + Send) -> Result<T> {
    let run = || {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime
            .enable_all()
            .build()
            .map_err(Error::new)?
            .block_on(work)
    };
    let ended = std::thread::scope(|scope| scope.spawn(run).join());
    ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
