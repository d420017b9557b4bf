//! Renaming an instance, and everything that names it.

use lodestate_model::{
    project::{SYNTAX, mentions, wire_source},
    yaml::{self, Document, Step},
};
use serde_json::Value;

use super::{draft::Draft, segments};
use crate::Result;

impl Draft<'_> {
    pub(super) fn rename(&mut self, old: &str, new: &str) -> Result<()> {
        self.check_name(new)?;
        let (home, path) = self.snapshot.locate_single(old)?;
        self.update(home, |document| document.rename(&path, new))?;
        for file in self.project_files()? {
            self.update(file, |document| follow(document, old, new))?;
        }
        self.positions.rename(old, Some(new));
        if self.never_deployed.remove(old) {
            self.never_deployed.insert(new.to_owned());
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

fn follow(document: &Document, old: &str, new: &str) -> Result<Document, yaml::EditError> {
    document.rewrite(|path, node, source| {
        let text = node.text()?;
        // A wire that is written in braces is a reference too, and is followed as one below.
        if text.starts_with(old) && is_wire_from(path, text, old) {
            let renamed = format!("{new}{}", &text[old.len()..]);
            let quoted = source.starts_with(['"', '\'']);
            return Some(if quoted {
                source.replacen(old, new, 1)
            } else {
                yaml::inline(&renamed.into())
            });
        }
        let roots: Vec<_> = mentions(source)
            .map(|mention| mention.root)
            .filter(|root| &source[root.clone()] == old)
            .collect();
        let mut source = (!roots.is_empty()).then(|| source.to_owned())?;
        roots
            .into_iter()
            .rev()
            .for_each(|root| source.replace_range(root, new));
        Some(source)
    })
}

/// Whether `text`, at `path` of a project file, is `instance` or one of its outputs.
pub(super) fn is_wire_from(path: &[Step], text: &str, instance: &str) -> bool {
    wire_source(text).is_some_and(|(source, _)| source == instance)
        && SYNTAX.names_instance(segments(path))
}
