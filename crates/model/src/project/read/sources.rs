//! Finds and parses a project's files.

use std::{
    io,
    path::{Component, Path, PathBuf},
};

use indexmap::IndexSet;

use super::library::Seal;
use crate::{
    project::{Diagnostic, Files, problems::Problems},
    yaml::{self, Dialect, Node, Span},
};

const SIZE_LIMIT_MIB: usize = 16;
const FILE_LIMIT: usize = 10_000;
/// Ends the search of a folder that links back to itself.
const FOLDER_DEPTH: usize = 8;

pub(crate) struct Sources<'a> {
    pub(super) files: &'a dyn Files,
    current_dir: &'a Path,
    /// The absolute path of each of the project's own files that was asked for.
    pub paths: IndexSet<PathBuf>,
    pub(super) read_from_git: IndexSet<PathBuf>,
    /// Every document in the project's own files.
    pub documents: Vec<Node>,
    /// The names of those that have no document.
    pub empty: Vec<String>,
}

impl<'a> Sources<'a> {
    pub(crate) fn new(files: &'a dyn Files, current_dir: &'a Path) -> Self {
        Self {
            files,
            current_dir,
            paths: IndexSet::new(),
            read_from_git: IndexSet::new(),
            documents: Vec::new(),
            empty: Vec::new(),
        }
    }

    /// The documents of a file; none if it was read before. `wanted` is where it is named.
    pub(super) fn file(
        &mut self,
        path: &Path,
        wanted: Option<&Span>,
        problems: &mut Problems,
    ) -> Vec<Node> {
        self.sealed_file(path, None, wanted, problems)
    }

    /// The same for a file that may be under a `seal`.
    pub(super) fn sealed_file(
        &mut self,
        path: &Path,
        seal: Option<&Seal>,
        wanted: Option<&Span>,
        problems: &mut Problems,
    ) -> Vec<Node> {
        let path = normal(&self.current_dir.join(path));
        let is_own = seal.is_none_or(|it| it.label.is_none());
        let known = match is_own {
            true => &mut self.paths,
            false => &mut self.read_from_git,
        };
        let mut documents = Vec::new();
        if known.insert(path.clone()) {
            match self.parse(&path, seal, &mut documents) {
                Ok(_) if documents.is_empty() && is_own => self.empty.push(self.name(&path, None)),
                Ok(flaws) => flaws.into_iter().for_each(|flaw| problems.report(flaw)),
                Err(problem) => {
                    problems.report(match wanted.filter(|_| problem.location.is_none()) {
                        Some(span) => problem.at(span),
                        None => problem,
                    })
                }
            }
        }
        if is_own {
            self.documents.extend_from_slice(&documents);
        }
        documents
    }

    /// The documents of the file that `node` names, or of the YAML and JSON files under
    /// that folder.
    pub(super) fn named(&mut self, node: &Node, problems: &mut Problems) -> Vec<Node> {
        let Some(path) = self.path_of(node, problems) else {
            return Vec::new();
        };
        let paths = self.search(&path, &[]).unwrap_or_else(|_| vec![path]);
        paths
            .iter()
            .flat_map(|path| self.file(path, Some(&node.span), problems))
            .collect()
    }

    pub(super) fn path_of(&self, node: &Node, problems: &mut Problems) -> Option<PathBuf> {
        let path = problems.text(Some(node), "a path")?;
        Some(normal(&node.span.source.dir().join(path)))
    }

    /// The YAML and JSON files under `dir`, but for the folders in it that have a file of one
    /// of the `skipping` names.
    pub(super) fn search(&self, dir: &Path, skipping: &[&str]) -> io::Result<Vec<PathBuf>> {
        Ok(self.expand(self.files.list(dir)?, skipping, FOLDER_DEPTH))
    }

    fn expand(&self, mut entries: Vec<PathBuf>, skipping: &[&str], depth: usize) -> Vec<PathBuf> {
        entries.retain(|path| {
            path.file_name()
                .is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
        });
        entries.sort();
        let is_skipping = |path: &PathBuf| skipping.iter().any(|name| path.ends_with(name));
        let expand = |path: PathBuf| match path.extension().and_then(|it| it.to_str()) {
            Some("yaml" | "yml" | "json") => vec![path],
            _ if depth > 0
                && let Ok(inner) = self.files.list(&path)
                && !inner.iter().any(is_skipping) =>
            {
                self.expand(inner, skipping, depth - 1)
            }
            _ => Vec::new(),
        };
        entries.into_iter().flat_map(expand).collect()
    }

    /// What the user would call the file at `path`.
    fn name(&self, path: &Path, seal: Option<&Seal>) -> String {
        if let Some(Seal {
            folder,
            label: Some(label),
        }) = seal
        {
            let inner = path.strip_prefix(folder).unwrap_or(path);
            return Path::new(label).join(inner).display().to_string();
        }
        let relative = path.strip_prefix(self.current_dir).unwrap_or(path);
        relative.to_string_lossy().into_owned()
    }

    pub(super) fn parse(
        &self,
        path: &Path,
        seal: Option<&Seal>,
        documents: &mut Vec<Node>,
    ) -> Result<Vec<Diagnostic>, Diagnostic> {
        if self.paths.len() + self.read_from_git.len() > FILE_LIMIT {
            return Err(Diagnostic::new(format!(
                "the project has more than {FILE_LIMIT} files"
            )));
        }
        let name = self.name(path, seal);
        let bytes = self
            .files
            .read(path)
            .map_err(|error| Diagnostic::new(format!("cannot read {name}: {error}")))?;
        let source = yaml::read(&name, path, &bytes, SIZE_LIMIT_MIB)?;
        if let Some(seal) = seal {
            source.seal.get_or_init(|| seal.folder.clone());
        }
        yaml::parse(&source, Dialect::Project, &mut |document| {
            documents.push(document)
        })
    }
}

/// The path without `.` and `..`, so that a file is known again however it is named.
fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        if part != Component::ParentDir || normal.ends_with("..") || !normal.pop() {
            normal.push(part);
        }
    }
    normal
}
