//! From files to a checked project.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Catalog, Diagnostic, Diagnostics, Outline, Project};
use crate::Registry;

/// The loader's only way to the disk. It asks for absolute paths.
pub trait Files {
    /// The content of a file.
    fn read(&self, file: &Path) -> io::Result<Vec<u8>>;

    /// The paths of the files and folders directly in a folder, in any order; an error for a file.
    fn list(&self, dir: &Path) -> io::Result<Vec<PathBuf>>;
}

/// What the command line says about a project.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    /// The environment chosen with `-e`.
    pub environment: Option<String>,
    /// Each `--var NAME=VALUE`.
    pub vars: Vec<(String, String)>,
    /// The absolute path at which relative paths on the command line start.
    pub current_dir: PathBuf,
}

/// All that could be made of a project's files.
#[non_exhaustive]
pub struct Loaded {
    /// Everything that is wrong. Unless this is empty, the project must not be planned or applied.
    pub diagnostics: Diagnostics,
    /// The project, without the instances that have errors or need one that has. `None` if it is not
    /// clear what the project is called or where its state lives.
    pub project: Option<Project>,
    /// The graph as it is written.
    pub outline: Outline,
    registry: Arc<Registry>,
}

impl Loaded {
    /// The project, if nothing is wrong with it.
    pub fn into_result(self) -> Result<Project, Diagnostics> {
        self.project.filter(|_| self.diagnostics.is_empty()).ok_or(self.diagnostics)
    }

    /// The registry's units and the project's composites. This builds every unit's schemas.
    pub fn catalog(&self) -> Catalog {
        Catalog::of(&self.registry)
    }
}

/// Reads and checks the project whose main file is `file`.
pub fn load(file: &Path, _options: &LoadOptions, registry: Arc<Registry>, _files: &dyn Files) -> Loaded {
    let problem = Diagnostic::new(format!("cannot load {}: the loader is not built yet", file.display()));
    Loaded { diagnostics: Diagnostics(vec![problem]), project: None, outline: Outline::default(), registry }
}
