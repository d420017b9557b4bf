//! An entry of `components` that names a folder in git.

use std::path::{Component, Path};

use crate::{
    project::{Diagnostic, GitFolder, problems::Problems, reference::OPEN},
    yaml::Node,
};

impl GitFolder {
    /// `None` after an error.
    pub(super) fn read(node: &Node, problems: &mut Problems) -> Option<Self> {
        let before = problems.count();
        problems.check_fields(node, "a folder in git", &["git", "ref", "path"]);
        let git = field(node, "git", problems, |_| None);
        let reference = field(node, "ref", problems, |name| {
            // To git, these would make it a refspec or an expression.
            let is_plain = !name.starts_with(['+', '-'])
                && !name.contains(|it: char| it.is_whitespace() || ":*?^~[\\".contains(it));
            (!is_plain).then_some("must be a tag, a branch or a commit id")
        });
        let path = field(node, "path", problems, |path| {
            let mut parts = Path::new(path).components();
            let stays = parts.all(|it| matches!(it, Component::Normal(_) | Component::CurDir));
            (!stays).then_some("must start at the repository's top, and stay in it")
        });
        if problems.count() > before || node.flawed {
            return None;
        }
        let Some((git, reference)) = git.zip(reference) else {
            let problem = Diagnostic::new("a folder in git needs `git` and `ref`").at(&node.span);
            problems.report(problem.help("write `{git: URL, ref: TAG, path: FOLDER}`"));
            return None;
        };
        let folder = Self {
            git,
            reference,
            path,
        };
        if folder.repository() != folder.git {
            node.get("git").iter().for_each(|it| it.span.conceal());
        }
        Some(folder)
    }
}

/// The text under `name`, if there is any. `fault_of` says what is wrong with it.
fn field(
    entry: &Node,
    name: &str,
    problems: &mut Problems,
    fault_of: fn(&str) -> Option<&'static str>,
) -> Option<String> {
    let node = entry.get(name)?;
    let text = problems.text(Some(node), &format!("`{name}`"))?;
    let fault = match text.contains(OPEN) {
        true => Some("cannot hold a reference, since composites are read before vars"),
        false => fault_of(text),
    };
    if let Some(fault) = fault {
        problems.report(Diagnostic::new(format!("`{name}` {fault}")).at(&node.span));
    }
    Some(text.to_owned()).filter(|it| !it.is_empty())
}
