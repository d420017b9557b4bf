//! Reads that can be checked again, and writes that never overwrite someone else's.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use lodestate_engine::{Checkouts, Disk, Staged};
use lodestate_model::project::{Files, GitFolder};

use crate::{Error, Result};

/// What each file and folder held when the loader asked; `None` if it could not be read.
#[derive(Default)]
pub(super) struct Reads {
    files: BTreeMap<PathBuf, Option<Vec<u8>>>,
    folders: BTreeMap<PathBuf, Option<Vec<PathBuf>>>,
}

impl Reads {
    pub(super) fn content(&self, file: &Path) -> Option<&[u8]> {
        self.files.get(file)?.as_deref()
    }

    pub(super) fn still_hold(&self, files: &Checkouts) -> bool {
        self.files
            .iter()
            .all(|(file, content)| files.read(file).ok() == *content)
            && self
                .folders
                .iter()
                .all(|(folder, paths)| listing(files, folder).ok() == *paths)
    }
}

/// The disk, with a record of what was read from it.
pub(super) struct Recorder<'a> {
    pub(super) checkouts: &'a Checkouts,
    pub(super) reads: RefCell<Reads>,
}

impl Files for Recorder<'_> {
    fn checkout(&self, folder: &GitFolder, dir: &Path) -> io::Result<PathBuf> {
        self.checkouts.checkout(folder, dir)
    }

    fn read(&self, file: &Path) -> io::Result<Vec<u8>> {
        let content = self.checkouts.read(file);
        self.reads
            .borrow_mut()
            .files
            .entry(file.to_owned())
            .or_insert_with(|| content.as_ref().ok().cloned());
        content
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let paths = listing(self.checkouts, folder);
        self.reads
            .borrow_mut()
            .folders
            .insert(folder.to_owned(), paths.as_ref().ok().cloned());
        paths
    }
}

fn listing(files: &Checkouts, folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = files.list(folder)?;
    paths.sort();
    Ok(paths)
}

/// One file's part in an edit. `None` stands for no file.
pub(super) struct Change {
    pub(super) file: PathBuf,
    pub(super) before: Option<String>,
    pub(super) after: Option<String>,
}

impl Change {
    pub(super) fn reversed(self) -> Self {
        Self {
            file: self.file,
            before: self.after,
            after: self.before,
        }
    }

    /// Whether the file is as this change expects it.
    pub(super) fn fits(&self) -> bool {
        match Disk.read(&self.file) {
            Ok(content) => self
                .before
                .as_ref()
                .is_some_and(|before| before.as_bytes() == content),
            Err(error) => self.before.is_none() && error.kind() == ErrorKind::NotFound,
        }
    }

    fn stage(&self) -> io::Result<Option<Staged>> {
        let Some(content) = &self.after else {
            return Ok(None);
        };
        if fs::metadata(&self.file).is_ok_and(|metadata| metadata.permissions().readonly()) {
            return Err(ErrorKind::PermissionDenied.into());
        }
        Staged::new(&self.file, content).map(Some)
    }

    fn failed(&self, error: impl std::fmt::Display) -> Error {
        Error::new(format!("cannot write {}: {error}", self.file.display()))
    }
}

/// Replaces each file atomically, unless one of them has changed.
pub(super) fn commit(changes: &[Change]) -> Result<()> {
    let staged = changes
        .iter()
        .map(|change| change.stage().map_err(|error| change.failed(error)));
    let staged = staged.collect::<Result<Vec<_>>>()?;
    // Editors take no lock, so the check comes after all that is slow, right before the renames.
    if let Some(change) = changes.iter().find(|change| !change.fits()) {
        return Err(overtaken(&change.file));
    }
    for (change, content) in changes.iter().zip(staged) {
        let remove = || fs::canonicalize(&change.file).and_then(fs::remove_file);
        content
            .map_or_else(remove, Staged::commit)
            .map_err(|error| change.failed(error))?;
    }
    Ok(())
}

pub(super) fn overtaken(file: &Path) -> Error {
    let name = file.file_name().unwrap_or_default().display();
    Error::stale(format!(
        "{name} has just been changed elsewhere, so this edit was not made: look again, and repeat it"
    ))
}
