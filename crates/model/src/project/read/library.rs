//! Finds the composites in a folder, among the manifests, charts and values files that they use.

use std::path::{Path, PathBuf};

use super::Sources;
use crate::{
    project::{Diagnostic, GitFolder, problems::Problems},
    yaml::{Kind, Node, Span},
};

/// A folder with one of these is all of a chart or of a kustomization.
const NOT_SEARCHED: [&str; 3] = ["Chart.yaml", "kustomization.yaml", "kustomization.yml"];

/// A folder whose composites see nothing outside it.
pub(super) struct Seal {
    pub folder: PathBuf,
    /// What the names of its files start with, if it is not one of the user's folders.
    pub label: Option<String>,
}

impl Sources<'_> {
    /// The definitions that an entry of `components` stands for.
    pub(super) fn composites(&mut self, entry: &Node, problems: &mut Problems) -> Vec<Node> {
        if matches!(entry.kind, Kind::Map(_)) {
            return self.fetched(entry, problems);
        }
        match self.path_of(entry, problems) {
            Some(path) => self.definitions(&path, None, Some(&entry.span), problems),
            None => Vec::new(),
        }
    }

    fn fetched(&mut self, entry: &Node, problems: &mut Problems) -> Vec<Node> {
        let Some(git) = GitFolder::read(entry, problems) else {
            return Vec::new();
        };
        let folder = match self.files.checkout(&git, entry.span.source.dir()) {
            Ok(folder) => folder,
            Err(error) => {
                problems.report(Diagnostic::new(error.to_string()).at(&entry.span));
                return Vec::new();
            }
        };
        let inner = Path::new(git.path.as_deref().unwrap_or_default());
        let place = format!("{}@{}", git.repository(), git.reference);
        let seal = Seal {
            label: Some(Path::new(&place).join(inner).display().to_string()),
            folder,
        };
        let is_new = !self
            .read_from_git
            .iter()
            .any(|it| it.starts_with(&seal.folder));
        let before = problems.count();
        let found = self.definitions(&seal.folder, Some(&seal), Some(&entry.span), problems);
        if found.is_empty() && is_new && problems.count() == before {
            let problem = Diagnostic::new("this folder has no composite").at(&entry.span);
            problems.report(problem.help("check its `path` and its `ref`"));
        }
        found
    }

    /// The documents of the file at `path`, or those under that folder that are meant as composites.
    pub(super) fn definitions(
        &mut self,
        path: &Path,
        seal: Option<&Seal>,
        wanted: Option<&Span>,
        problems: &mut Problems,
    ) -> Vec<Node> {
        let Ok(mut paths) = self.search(path, &NOT_SEARCHED) else {
            return self.sealed_file(path, seal, wanted, problems);
        };
        paths.retain(|path| self.may_be_composite(path));
        let documents = |path: &PathBuf| self.sealed_file(path, seal, wanted, problems);
        paths.iter().flat_map(documents).collect()
    }

    /// A file that is broken or empty counts, so that its error is shown.
    fn may_be_composite(&self, path: &Path) -> bool {
        let mut documents = Vec::new();
        match self.parse(path, None, &mut documents) {
            Ok(_) => documents.is_empty() || documents.iter().any(is_composite),
            Err(_) => true,
        }
    }
}

/// It errs toward yes, since a composite with a misspelt field should be told so.
fn is_composite(document: &Node) -> bool {
    let has = |field| document.get(field).is_some();
    match document.get("type").and_then(Node::text) {
        _ if has("apiVersion") => false,
        Some(id) => has("instances") || (id.contains('.') && !id.contains('/')),
        None => {
            let instances = document.get("instances").map_or(&[][..], Node::entries);
            !instances.is_empty() && !has("name")
        }
    }
}
