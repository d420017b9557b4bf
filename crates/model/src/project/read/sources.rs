//! Finds and parses a project's files.

use std::{
    io,
    path::{Component, Path, PathBuf},
};

use indexmap::IndexSet;

use crate::{
    project::{Diagnostic, Files, problems::Problems},
    yaml::{self, Dialect, Node, Span},
};

const SIZE_LIMIT_MIB: usize = 16;
const FILE_LIMIT: usize = 10_000;
/// Ends the search of a folder that links back to itself.
const FOLDER_DEPTH: usize = 8;

pub(crate) struct Sources<'a> {
    files: &'a dyn Files,
    current_dir: &'a Path,
    /// The absolute path of each file that was asked for.
    pub paths: IndexSet<PathBuf>,
    /// Every document in them.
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
        let path = normal(&self.current_dir.join(path));
        let mut documents = Vec::new();
        if self.paths.insert(path.clone()) {
            match self.parse(&path, &mut documents) {
                Ok(_) if documents.is_empty() => self.empty.push(self.name(&path)),
                Ok(flaws) => flaws.into_iter().for_each(|flaw| problems.report(flaw)),
                Err(problem) => {
                    problems.report(match wanted.filter(|_| problem.location.is_none()) {
                        Some(span) => problem.at(span),
                        None => problem,
                    })
                }
            }
        }
        self.documents.extend_from_slice(&documents);
        documents
    }

    /// The documents of the file that `node` names, or of the YAML and JSON files under
    /// that folder.
    pub(super) fn named(&mut self, node: &Node, problems: &mut Problems) -> Vec<Node> {
        let Some(path) = problems.text(Some(node), "a path") else {
            return Vec::new();
        };
        let path = normal(&node.span.source.dir().join(path));
        let paths = self
            .search(&path, FOLDER_DEPTH)
            .unwrap_or_else(|_| vec![path]);
        paths
            .iter()
            .flat_map(|path| self.file(path, Some(&node.span), problems))
            .collect()
    }

    fn search(&self, dir: &Path, depth: usize) -> io::Result<Vec<PathBuf>> {
        let mut entries = self.files.list(dir)?;
        entries.retain(|path| {
            path.file_name()
                .is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
        });
        entries.sort();
        let expand = |path: PathBuf| match path.extension().and_then(|extension| extension.to_str())
        {
            Some("yaml" | "yml" | "json") => vec![path],
            _ if depth > 0 => self.search(&path, depth - 1).unwrap_or_default(),
            _ => Vec::new(),
        };
        Ok(entries.into_iter().flat_map(expand).collect())
    }

    /// What the user would call the file at `path`.
    fn name(&self, path: &Path) -> String {
        let relative = path.strip_prefix(self.current_dir).unwrap_or(path);
        relative.to_string_lossy().into_owned()
    }

    fn parse(&self, path: &Path, documents: &mut Vec<Node>) -> Result<Vec<Diagnostic>, Diagnostic> {
        if self.paths.len() > FILE_LIMIT {
            return Err(Diagnostic::new(format!(
                "the project has more than {FILE_LIMIT} files"
            )));
        }
        let name = self.name(path);
        let bytes = self
            .files
            .read(path)
            .map_err(|error| Diagnostic::new(format!("cannot read {name}: {error}")))?;
        let source = yaml::read(&name, path, &bytes, SIZE_LIMIT_MIB)?;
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
