//! Paths as text, with no look at the disk.

use std::path::{Component, Path, PathBuf};

/// An absolute `path` without `.` and `..`, as if it had no symbolic links.
pub fn normalised(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(plain.pop()),
            other => plain.push(other),
        }
    }
    plain
}

/// `path` from `folder`, with `..` if it is outside. Both are absolute.
pub fn relative(path: &Path, folder: &Path) -> String {
    let pairs = folder.components().zip(path.components());
    let shared = pairs.take_while(|(a, b)| a == b).count();
    let up = folder
        .components()
        .skip(shared)
        .map(|_| Component::ParentDir);
    let relative = PathBuf::from_iter(up.chain(path.components().skip(shared)));
    relative.to_string_lossy().into_owned()
}
