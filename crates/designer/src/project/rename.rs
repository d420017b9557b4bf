//! Renaming an instance, and everything that names it.

use std::ops::Range;

use serde_json::Value;

use super::draft::Draft;
use crate::{
    Result,
    text::{self, Document, Step},
};

impl Draft<'_> {
    pub(super) fn rename(&mut self, old: &str, new: &str) -> Result<()> {
        self.check_name(new)?;
        let (home, path) = self.snapshot.locate_single(old)?;
        self.update(home, |document| document.rename(&path, new))?;
        for file in self.project_files()? {
            self.update(file, |document| follow(document, old, new))?;
        }
        self.positions.rename(old, Some(new));
        if self.unborn.remove(old) {
            self.unborn.insert(new.to_owned());
            return Ok(());
        }
        // Objects keep the first name that the instance had, through any number of renames.
        let marker = ["instances", new, "renamedFrom"].map(Step::from);
        match self.document(home)?.get(&marker) {
            Value::Null => self.set(home, &marker, old.into()),
            first if first == new => self.unset(home, &marker),
            _ => Ok(()),
        }
    }
}

fn follow(document: &Document, old: &str, new: &str) -> Result<Document> {
    document.rewrite(|path, node, source| {
        let text = node.text()?;
        if names_instance(path) && text.split(['.', '/']).next() == Some(old) {
            let renamed = format!("{new}{}", &text[old.len()..]);
            let quoted = source.starts_with(['"', '\'']);
            return Some(if quoted { source.replacen(old, new, 1) } else { text::inline(&renamed.into()) });
        }
        let roots: Vec<_> = references(source).filter(|root| &source[root.clone()] == old).collect();
        let mut source = (!roots.is_empty()).then(|| source.to_owned())?;
        roots.into_iter().rev().for_each(|root| source.replace_range(root, new));
        Some(source)
    })
}

/// Whether the text at `path` is `instance` or `instance.output`.
pub(super) fn names_instance(path: &[Step]) -> bool {
    let keys: Vec<_> = path.iter().filter_map(Step::key).collect();
    matches!(
        keys[..],
        ["instances", _, "inputs", _]
            | ["instances", _, "dependsOn"]
            | ["defaults", _]
            | ["state", "cluster"]
            | ["environments", _, "state", "cluster"]
    )
}

/// Where the first name of each `${{ … }}` in `text` is.
pub(super) fn references(text: &str) -> impl Iterator<Item = Range<usize>> {
    text.match_indices("${{").filter(|(start, _)| !text[..*start].ends_with('$')).map(|(start, open)| {
        let rest = text[start + open.len()..].trim_start();
        let after = rest.trim_start_matches(|it: char| it.is_alphanumeric() || matches!(it, '-' | '_'));
        text.len() - rest.len()..text.len() - after.len()
    })
}
