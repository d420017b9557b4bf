//! Connecting, disconnecting and deleting instances.

use std::collections::HashSet;

use lodestate_model::{
    Closeness,
    project::{EdgeSort, wire_source},
    yaml::{EditError, Node, Step},
};
use serde_json::{Value, json};

use super::{
    draft::{Draft, with_emptied},
    edit::Wire,
    rename::is_wire_from,
};
use crate::{Error, Result};

impl Draft<'_> {
    pub(super) fn connect(&mut self, wire: &Wire) -> Result<()> {
        let snapshot = self.snapshot;
        let component = |name| snapshot.description(&snapshot.instance(name)?.type_id);
        let outputs = &component(&wire.from)?.outputs;
        let inputs = &component(&wire.to)?.inputs;
        let misfit = || {
            Error::new(format!(
                "that output of `{}` does not fit that input of `{}`",
                wire.from, wire.to
            ))
        };
        let input = inputs
            .iter()
            .find(|port| Some(&port.name) == wire.input.as_ref())
            .ok_or_else(misfit)?;
        let fitting = outputs
            .iter()
            .filter_map(|output| Some((input.closeness(output)?, &output.name)));
        let (_, output) = fitting
            .clone()
            .find(|(_, name)| Some(*name) == wire.output.as_ref())
            .ok_or_else(misfit)?;
        if self.has_path(&wire.to, &wire.from) {
            return Err(Error::new(format!(
                "`{}` needs `{}` already, so this would make a cycle",
                wire.from, wire.to
            )));
        }
        // People write the bare name wherever it can mean only one output.
        let is_implied = Closeness::best(fitting) == [output];
        let source = if is_implied {
            wire.from.clone()
        } else {
            format!("{}.{output}", wire.from)
        };
        let is_same = |item: &Value| {
            item.as_str()
                .and_then(wire_source)
                .is_some_and(|(from, named)| {
                    from == wire.from && named.map_or(is_implied, |named| named == *output)
                })
        };
        let (file, path) = self.wire_place(wire)?;
        match self.document(file)?.get(&path) {
            present if listed(&present).iter().any(is_same) => Ok(()),
            _ if !input.multiple => self.set(file, &path, source.into()),
            Value::Array(items) => self.set(
                file,
                &[path, vec![Step::Index(items.len())]].concat(),
                source.into(),
            ),
            Value::Null => self.set(file, &path, json!([source])),
            single => self.set(file, &path, json!([single, source])),
        }
    }

    pub(super) fn disconnect(&mut self, wire: &Wire) -> Result<()> {
        let (file, mut path) = self.wire_place(wire)?;
        let present = self.document(file)?.get(&path);
        let index = position(&present, wire).ok_or_else(|| {
            let Wire { from, to, .. } = wire;
            Error::new(format!(
                "`{to}` does not name `{from}` itself, as when a `forEach` makes that: remove the wire in the YAML view"
            ))
        })?;
        if present.is_array() {
            path.push(Step::Index(index));
        }
        self.unset(file, &path)
    }

    /// Removes instances and the wires from them. References to them stay, as errors for
    /// the user to resolve.
    pub(super) fn delete(&mut self, names: &[String]) -> Result<()> {
        for name in names {
            let (file, path) = self.snapshot.locate_single(name)?;
            // A merge key may have brought it there.
            if self.document(file)?.root().at(&path).is_none() {
                return Err(EditError::Shared(Step::join(&path)).into());
            }
            self.positions.rename(name, None);
        }
        let gone = HashSet::<&str>::from_iter(names.iter().map(String::as_str));
        let all = self.snapshot.outline.instances.iter();
        let doomed = all.filter(|it| gone.contains(&*it.name));
        let entries =
            Vec::from_iter(doomed.map(|it| vec!["instances".into(), Step::from(&*it.name)]));
        let wires = |root: &Node| {
            let mut wires = Vec::new();
            root.each_scalar(&mut Vec::new(), &mut |path, node| {
                let text = node.text().unwrap_or_default();
                let is_gone = |(from, _): (String, _)| {
                    gone.contains(&*from) && is_wire_from(path, text, &from)
                };
                if wire_source(text).is_some_and(is_gone)
                    && matches!(path[0].key(), Some("instances" | "defaults"))
                {
                    wires.push(with_emptied(root, path).to_vec());
                }
            });
            wires
        };
        for file in self
            .project_files()?
            .into_iter()
            .filter(|_| !names.is_empty())
        {
            self.remove_all(file, |root| {
                entries
                    .iter()
                    .filter(|it| root.at(it).is_some())
                    .cloned()
                    .collect()
            })?;
            self.remove_all(file, wires)?;
        }
        Ok(())
    }

    fn wire_place(&self, wire: &Wire) -> Result<(usize, Vec<Step>)> {
        let (file, mut path) = self.snapshot.locate_instance(&wire.to)?;
        match &wire.input {
            Some(input) => path.extend(["inputs".into(), input.as_str().into()]),
            None => path.push("dependsOn".into()),
        }
        Ok((file, path))
    }

    /// Whether `to` needs `from` through what is written. `defaults` give way to that,
    /// and so do not count.
    fn has_path(&self, from: &str, to: &str) -> bool {
        let edges = self.snapshot.outline.edges();
        let edges = edges.iter().filter(|edge| edge.sort != EdgeSort::Default);
        let mut seen = HashSet::from([from]);
        let mut open = vec![from];
        while let Some(name) = open.pop() {
            let next = edges
                .clone()
                .filter(|edge| edge.from == name)
                .map(|edge| edge.to.as_str());
            open.extend(next.filter(|next| seen.insert(next)));
        }
        seen.contains(to)
    }
}

/// What is written for an input, as a list.
fn listed(written: &Value) -> &[Value] {
    written
        .as_array()
        .map_or(std::slice::from_ref(written), Vec::as_slice)
}

/// The index of the item that names the wire's output, or else of the one that names only
/// its instance.
fn position(written: &Value, wire: &Wire) -> Option<usize> {
    let find = |output: Option<&String>| {
        listed(written).iter().position(|item| {
            let source = item.as_str().and_then(wire_source);
            source
                .is_some_and(|(instance, named)| instance == wire.from && named.as_ref() == output)
        })
    };
    find(wire.output.as_ref()).or_else(|| find(None))
}
