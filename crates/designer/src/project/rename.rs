//! Renaming an instance, and everything that names it.

use lodestate_model::{
    project::{SYNTAX, mentions, wire_source},
    yaml::{self, Document, EditError, Step},
};
use serde_json::Value;

use super::{
    draft::Draft,
    paths::{parts, segments},
};
use crate::Result;

/// Stands in for a scalar, to show where aliases repeat it.
const MARK: &str = "lodestate-rename-mark";

impl Draft<'_> {
    pub(super) fn rename(&mut self, old: &str, new: &str) -> Result<()> {
        self.check_name(new)?;
        let (home, path) = self.snapshot.locate_single(old)?;
        self.update(home, |document| document.rename(&path, new))?;
        for file in self.project_files()? {
            self.update(file, |document| follow(document, old, new))?;
        }
        self.positions.rename(old, Some(new));
        if self.newcomers.has(old) {
            self.newcomers.add(new);
            return Ok(());
        }
        self.newcomers.settle(new);
        // Objects keep the first name that the instance had, through any number of renames.
        let marker = ["instances", new, "renamedFrom"].map(Step::from);
        match self.document(home)?.get(&marker) {
            Value::Null => self.set(home, &marker, old.into()),
            first if first == new => self.unset(home, &marker),
            _ => Ok(()),
        }
    }
}

fn follow(document: &Document, old: &str, new: &str) -> Result<Document, EditError> {
    let anchored = anchored_wires(document, old)?;
    document.rewrite(|path, node, source| {
        let text = node.text()?;
        // A wire that is written in braces is a reference too, and is followed as one below.
        if text.starts_with(old)
            && (is_wire_from(path, text, old) || anchored.iter().any(|it| it == path))
        {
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

/// The paths of the scalars that are no wires from `instance` where they are written, but
/// where an alias repeats them.
fn anchored_wires(document: &Document, instance: &str) -> Result<Vec<Vec<Step>>, EditError> {
    let is_wire_at = |path: &[Step], text: &str| {
        text.starts_with(instance) && is_wire_from(path, text, instance)
    };
    let mut aliased = Vec::new();
    each_text(&document.value(), &mut Vec::new(), &mut |path, text| {
        if is_wire_at(path, text) {
            aliased.push(path.to_vec());
        }
    });
    let mut candidates = Vec::new();
    document
        .root()
        .each_scalar(&mut Vec::new(), &mut |path, node| {
            aliased.retain(|it| it != path);
            if node
                .text()
                .is_some_and(|text| text.starts_with(instance) && !is_wire_at(path, text))
            {
                candidates.push(path.to_vec());
            }
        });
    let mut anchored = Vec::new();
    for candidate in candidates.into_iter().filter(|_| !aliased.is_empty()) {
        let marked = document.rewrite(|path, _, _| (path == candidate).then(|| MARK.to_owned()))?;
        let (mut is_wire, mut has_other_use) = (false, false);
        each_text(&marked.value(), &mut Vec::new(), &mut |path, text| {
            if text == MARK && aliased.iter().any(|it| it == path) {
                is_wire = true;
            } else if text == MARK {
                has_other_use |= !path[0].key().is_some_and(|it| it.starts_with("x-"));
            }
        });
        match (is_wire, has_other_use) {
            (true, true) => return Err(EditError::Shared(Step::join(&candidate))),
            (true, false) => anchored.push(candidate),
            _ => {}
        }
    }
    Ok(anchored)
}

fn each_text(value: &Value, path: &mut Vec<Step>, visit: &mut dyn FnMut(&[Step], &str)) {
    if let Value::String(text) = value {
        visit(path, text);
    }
    for (step, part) in parts(value) {
        path.push(step);
        each_text(part, path, visit);
        path.pop();
    }
}

/// Whether `text`, at `path` of a project file, is `instance` or one of its outputs.
pub(super) fn is_wire_from(path: &[Step], text: &str, instance: &str) -> bool {
    let is_offered = matches!(path, [section, _] if section.key() == Some("outputs"));
    wire_source(text).is_some_and(|(source, output)| {
        source == instance
            && (SYNTAX.names_instance(segments(path)) || (is_offered && output.is_some()))
    })
}
