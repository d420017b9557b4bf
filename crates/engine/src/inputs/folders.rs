//! Reading a file or a whole folder for a unit, byte for byte.

use std::path::{Path, PathBuf};

use lodestate_model::{
    files::{File, ReadFiles},
    paths::normalised,
    project::Files,
};

use super::{
    files::InputFiles,
    sops::{Encrypted, Sops},
};
use crate::error::Result;

const MOST_FILES: usize = 10_000;
const MOST_MIB: usize = 64;
/// Only a link to a folder above it leads deeper.
const MOST_LEVELS: usize = 30;
/// What stands in a private key: in PEM, OpenSSH and PGP, and in one for age.
const KEY_MARKS: [&str; 3] = [
    "PRIVATE KEY-----",
    "PRIVATE KEY BLOCK-----",
    "AGE-SECRET-KEY-",
];

/// The answer to `question`. None if it takes `sops`, and there is none to be run.
pub(crate) async fn read(
    question: &ReadFiles,
    files: &InputFiles,
    sops: Option<&Sops>,
) -> Result<Option<Result<Vec<File>, String>>> {
    let path = Path::new(&question.path.0);
    let mut found = match Walk::from(files, path) {
        Ok(found) => found,
        Err(fault) => return Ok(Some(Err(fault))),
    };
    for (path, file) in found.iter_mut().filter(|_| question.decrypt) {
        if let Some(encrypted) = Encrypted::of(path, &file.content) {
            files.seals.allow_decrypting(path)?;
            let Some(sops) = sops else { return Ok(None) };
            let decrypted = sops.decrypt(&files.relative(path), encrypted).await?;
            file.content.clone_from(&decrypted.content);
            file.variables.clone_from(&decrypted.variables);
            file.is_secret = true;
        }
    }
    Ok(Some(Ok(found.into_iter().map(|(_, it)| it).collect())))
}

/// Where the symbolic links under `path` may lead, besides into the project. A path that is
/// outside the project as it is written has been chosen on purpose.
pub(crate) fn boundary<'a>(files: &'a InputFiles, path: &'a Path) -> &'a Path {
    if let Some(folder) = files.seals.around(path) {
        return folder;
    }
    match normalised(path).starts_with(normalised(files.root())) {
        true => files.root(),
        false => path,
    }
}

struct Walk<'a> {
    files: &'a InputFiles,
    boundary: &'a Path,
    found: Vec<(PathBuf, File)>,
    size: usize,
}

impl<'a> Walk<'a> {
    fn from(files: &'a InputFiles, path: &'a Path) -> Result<Vec<(PathBuf, File)>, String> {
        if !path.is_absolute() {
            return Err(format!(
                "`{}` is not the path of a file or folder",
                path.display()
            ));
        }
        let mut walk = Self {
            files,
            boundary: boundary(files, path),
            found: Vec::new(),
            size: 0,
        };
        walk.visit(path, &[])?;
        if walk.found.is_empty() {
            return Err(format!("the folder {} holds no file", walk.name(path)));
        }
        Ok(walk.found)
    }

    fn name(&self, path: &Path) -> String {
        self.files.name(&path.to_string_lossy())
    }

    /// `steps` lead to `path` from where the walk began.
    fn visit(&mut self, path: &Path, steps: &[&str]) -> Result<(), String> {
        let name = self.name(path);
        if !self.files.stays_within(path, self.boundary) {
            return Err(format!(
                "{name} is a symbolic link that leaves the project: remove it, or name its target itself"
            ));
        }
        if self.files.is_file(path) {
            return self.take(path, &steps.join("/"));
        }
        if !self.files.is_folder(path) {
            return Err(match steps {
                [] => format!("{name} does not exist, or is neither a file nor a folder"),
                _ => format!("{name} is a broken link, a socket or a pipe: remove it"),
            });
        }
        if steps.len() > MOST_LEVELS {
            let start = path.ancestors().nth(MOST_LEVELS - 2).unwrap_or(path);
            return Err(format!(
                "the symbolic links at {} go in a circle",
                self.name(start)
            ));
        }
        let entries = self.files.list(path);
        for entry in entries.map_err(|error| format!("cannot read {name}: {error}"))? {
            match entry.file_name().and_then(|it| it.to_str()) {
                Some(".git") => {}
                Some(step) => self.visit(&entry, &[steps, &[step]].concat())?,
                None => return Err(format!("the name of {} is not UTF-8", self.name(&entry))),
            }
        }
        Ok(())
    }

    fn take(&mut self, path: &Path, inner_name: &str) -> Result<(), String> {
        let name = self.name(path);
        let content = self.files.read(path);
        let content = content.map_err(|error| format!("cannot read {name}: {error}"))?;
        self.size += content.len();
        if self.found.len() == MOST_FILES || self.size > MOST_MIB << 20 {
            return Err(format!(
                "with {name}, the folder has more than {MOST_FILES} files or {MOST_MIB} MiB: put it into an image"
            ));
        }
        let text = String::from_utf8_lossy(&content);
        let has_key = KEY_MARKS.iter().any(|mark| text.contains(mark));
        let mut file = File::new(inner_name, content);
        file.is_executable = self.files.is_executable(path);
        file.is_secret = has_key || self.files.is_private(path);
        self.found.push((path.to_owned(), file));
        Ok(())
    }
}
