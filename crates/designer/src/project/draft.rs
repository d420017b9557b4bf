//! An edit in the making: the files as they are to be, before any is written.

use std::collections::BTreeMap;

use lodestate_model::{
    names,
    project::RESERVED,
    yaml::{Document, EditError, Node, Step},
};
use serde_json::{Value, json};

use super::{
    Edit, Place, Snapshot, conceal::Placeholders, disk::Change, edit::Moves, newcomers::Newcomers,
    order, positions::Positions,
};
use crate::{Error, Result};

pub(super) struct Draft<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) positions: Positions,
    pub(super) newcomers: Newcomers,
    edited: BTreeMap<usize, Document>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, positions: Positions, newcomers: Newcomers) -> Self {
        Self {
            snapshot,
            positions,
            newcomers,
            edited: BTreeMap::new(),
        }
    }

    pub(super) fn apply(&mut self, edit: Edit, placeholders: &Placeholders) -> Result<()> {
        match edit {
            Edit::Add {
                name,
                r#type,
                positions,
            } => {
                self.check_name(&name)?;
                let id = &self.snapshot.description(&r#type)?.id;
                self.set(
                    0,
                    &["instances".into(), name.as_str().into()],
                    json!({"type": id}),
                )?;
                self.newcomers.add(&name);
                self.place(positions);
            }
            Edit::Rename { instance, name } => self.rename(&instance, &name)?,
            Edit::Delete { instances, wires } => {
                wires.iter().try_for_each(|wire| self.disconnect(wire))?;
                self.delete(&instances)?;
            }
            Edit::Connect { wire, positions } => {
                self.connect(&wire)?;
                self.place(positions);
            }
            Edit::Set { place, value } => {
                let (file, path) = self.snapshot.locate(&place)?;
                self.set(file, &path, value)?;
            }
            Edit::Unset { place } => {
                let (file, path) = self.snapshot.locate(&place)?;
                self.unset(file, &path)?;
            }
            Edit::Source { place, was, text } => self.source(&place, &was, &text, placeholders)?,
            Edit::Move { positions } => {
                self.positions.saved()?;
                self.place(positions);
            }
            Edit::Several { edits } => {
                for edit in edits {
                    self.apply(edit, placeholders)?;
                }
            }
            Edit::Undo | Edit::Redo => {}
        }
        Ok(())
    }

    pub(super) fn changes(&self) -> Vec<Change> {
        let change = |(file, after): (&usize, &Document)| {
            let source = &self.snapshot.sources[*file];
            let before = source.written.as_ref().ok()?.text();
            let before = Some(before.to_owned());
            let after = Some(after.text().to_owned());
            (before != after).then(|| Change {
                file: source.path.clone(),
                before,
                after,
            })
        };
        self.edited
            .iter()
            .filter_map(change)
            .chain(self.positions.change())
            .collect()
    }

    pub(super) fn document(&self, file: usize) -> Result<&Document> {
        self.edited.get(&file).map_or_else(
            || {
                self.snapshot.sources[file]
                    .written
                    .as_ref()
                    .map_err(Error::clone)
            },
            Ok,
        )
    }

    pub(super) fn update<E: Into<Error>>(
        &mut self,
        file: usize,
        edit: impl FnOnce(&Document) -> Result<Document, E>,
    ) -> Result<()> {
        let edited = edit(self.document(file)?).map_err(E::into)?;
        self.edited.insert(file, edited);
        Ok(())
    }

    pub(super) fn set(&mut self, file: usize, path: &[Step], value: Value) -> Result<()> {
        self.update(file, |document| {
            document.set_before(path, value, order::later)
        })
    }

    /// Removes a value, and the collections that held nothing else.
    pub(super) fn unset(&mut self, file: usize, path: &[Step]) -> Result<()> {
        self.update(file, |document| {
            document.remove(with_emptied(document.root(), path))
        })
    }

    /// Removes entries until `find` gives none. One at a time, each would read the whole file again.
    pub(super) fn remove_all(
        &mut self,
        file: usize,
        find: impl Fn(&Node) -> Vec<Vec<Step>>,
    ) -> Result<()> {
        loop {
            let paths = find(self.document(file)?.root());
            if paths.is_empty() {
                return Ok(());
            }
            let before = self.document(file)?.clone();
            self.update(file, |document| document.remove_some(&paths))?;
            if self.document(file)?.text() == before.text() {
                return Err(EditError::Shared(Step::join(&paths[0])).into());
            }
        }
    }

    /// Fails if one of the project's files does not parse, since it may name any instance.
    pub(super) fn project_files(&self) -> Result<Vec<usize>> {
        let own = self.snapshot.project_files();
        own.map(|file| self.document(file).map(|_| file)).collect()
    }

    pub(super) fn check_name(&self, name: &str) -> Result<()> {
        let problem = if !names::is_label(name) {
            "cannot name an instance: use lower-case letters, digits and inner dashes, 63 at most"
        } else if RESERVED.contains(&name) {
            "is reserved: choose another name"
        } else if self
            .snapshot
            .outline
            .instances
            .iter()
            .any(|it| it.parent.is_none() && (it.name == name || it.key == name))
            || self
                .document(0)?
                .root()
                .at(&["instances".into(), name.into()])
                .is_some()
        {
            "is taken: choose another name"
        } else {
            return Ok(());
        };
        Err(Error::new(format!("`{name}` {problem}")))
    }

    fn source(
        &mut self,
        place: &Place,
        was: &str,
        text: &str,
        placeholders: &Placeholders,
    ) -> Result<()> {
        let (file, path) = self.snapshot.locate(place)?;
        let shown = self.snapshot.shown(file)?;
        if self.snapshot.source(place)? != was {
            return Err(Error::stale(
                "this text has changed in the file since you began, and was not overwritten",
            ));
        }
        if text.trim().is_empty() && !place.path.is_empty() {
            return self.unset(file, &path);
        }
        let placed = match shown.get(&path) {
            Value::Null if !path.is_empty() => shown.set_before(&path, json!({}), order::later)?,
            _ => shown.clone(),
        };
        self.update(file, |_| {
            placeholders.reveal(&placed.set_source(&path, text)?)
        })
    }

    fn place(&mut self, moves: Moves) {
        for (name, point) in moves {
            match point {
                Some(point) => self.positions.points.insert(name, point),
                None => self.positions.points.remove(&name),
            };
        }
    }
}

/// The path of the outermost collection that holds nothing but what is at `path`, short of a
/// list's item, an instance or an environment.
pub(super) fn with_emptied<'p>(root: &Node, mut path: &'p [Step]) -> &'p [Step] {
    let floor = match path.first().and_then(Step::key) {
        Some("instances" | "environments") => 2,
        _ => 0,
    };
    while let [above @ .., _] = path
        && above.len() > floor
        && above.last().and_then(Step::key).is_some()
        && root.at(path).is_some()
        && root.at(above).is_some_and(Node::has_one_entry)
    {
        path = above;
    }
    path
}
