//! The files that commands read and write. A write is all or nothing.

use std::{
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use lodestate_engine::{Code, SavedPlan, Staged};
use lodestate_model::yaml;

use crate::failure::{Failure, Result};

/// The text of a file, or of stdin for `-`.
pub(crate) fn read_or_stdin(path: &Path) -> Result<String> {
    let text = if path == "-" {
        read_text(io::stdin())
    } else {
        fs::File::open(path).and_then(read_text)
    };
    text.map_err(Failure::on("read", path))
}

/// All of `input`, in the encodings that a project file may have.
pub(crate) fn read_text(mut input: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    input.read_to_end(&mut bytes)?;
    yaml::decode(&bytes).map_err(io::Error::other)
}

/// Writes a file that only this user can read.
pub(crate) fn write_private(path: &Path, text: &str) -> Result<()> {
    replace(path, text, Staged::private).map_err(Failure::on("write", path))
}

/// Writes a file with the permissions that it has, or else with the usual ones.
pub(crate) fn write(path: &Path, text: &str) -> Result<()> {
    let written = if path.exists() {
        replace(path, text, Staged::new)
    } else {
        fs::write(path, text)
    };
    written.map_err(Failure::on("write", path))
}

/// Writes a plan file, and never over anything else, such as the project.
pub(crate) fn write_plan(path: &Path, plan: &SavedPlan) -> Result<()> {
    if path == "-" {
        return Err(Failure::of(
            Code::Usage,
            "--out takes the name of a file, since the plan is printed too",
        ));
    }
    let old = path.is_file().then(|| fs::read(path)).transpose();
    let old = old.map_err(Failure::on("write", path))?.unwrap_or_default();
    if !old.is_empty() && !SavedPlan::is_one(&String::from_utf8_lossy(&old)) {
        let message = format!(
            "{} is not a plan file, so it is not overwritten: choose another name",
            path.display()
        );
        return Err(Failure::of(Code::File, message));
    }
    write(path, &plan.text()?)
}

pub(crate) fn read_plan(path: &Path) -> Result<SavedPlan> {
    if path != "-" && !path.exists() {
        let message = format!(
            "cannot apply {}: there is no such plan file. An environment is chosen with -e",
            path.display()
        );
        return Err(Failure::of(Code::File, message));
    }
    let plan = SavedPlan::parse(&read_or_stdin(path)?);
    Ok(plan.map_err(|error| error.about(format!("cannot apply {}", path.display())))?)
}

fn replace(
    path: &Path,
    text: &str,
    stage: fn(&Path, &str) -> io::Result<Staged>,
) -> io::Result<()> {
    // Renaming over a link, a pipe or a device would remove it.
    if fs::metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
        return fs::write(path, text);
    }
    stage(path, text)?.commit()
}

/// A path as the user would name it: from the current folder, if it is inside that.
pub(crate) fn shown(path: &Path) -> PathBuf {
    let relative = std::env::current_dir()
        .ok()
        .and_then(|current| path.strip_prefix(current).ok());
    relative.unwrap_or(path).to_owned()
}
