//! Connecting, disconnecting and deleting instances.

use std::collections::HashSet;

use lodestate_model::{Port, project::EdgeSort};
use serde_json::{Value, json};

use super::{draft::Draft, edit::Wire, rename::names_instance};
use crate::{Error, Result, text::Step};

impl Draft<'_> {
    pub(super) fn connect(&mut self, wire: &Wire) -> Result<()> {
        let snapshot = self.snapshot;
        let component = |name| snapshot.component(&snapshot.instance(name)?.type_id);
        let (outputs, inputs) = (&component(&wire.from)?.outputs, &component(&wire.to)?.inputs);
        let misfit =
            || Error::new(format!("that output of `{}` does not fit that input of `{}`", wire.from, wire.to));
        let input = inputs.iter().find(|port| Some(&port.name) == wire.input.as_ref()).ok_or_else(misfit)?;
        let fitting: Vec<_> = outputs.iter().filter(|output| closeness(input, output) > 0).collect();
        let output =
            fitting.iter().find(|port| Some(&port.name) == wire.output.as_ref()).ok_or_else(misfit)?;
        if self.leads(&wire.to, &wire.from) {
            return Err(Error::new(format!(
                "`{}` needs `{}` already, so this would make a cycle",
                wire.from, wire.to
            )));
        }
        // People write the bare name wherever it can mean only one output.
        let rivals =
            fitting.iter().filter(|other| closeness(input, other) >= closeness(input, output)).count();
        let source = if rivals == 1 { wire.from.clone() } else { format!("{}.{}", wire.from, output.name) };
        let (file, path) = self.wire_place(wire)?;
        match self.document(file)?.get(&path) {
            present if listed(&present).contains(&json!(source)) => Ok(()),
            _ if !input.multiple => self.set(file, &path, source.into()),
            Value::Array(items) => {
                self.set(file, &[path, vec![Step::Index(items.len())]].concat(), source.into())
            }
            Value::Null => self.set(file, &path, json!([source])),
            single => self.set(file, &path, json!([single, source])),
        }
    }

    pub(super) fn disconnect(&mut self, wire: &Wire) -> Result<()> {
        let (file, mut path) = self.wire_place(wire)?;
        let present = self.document(file)?.get(&path);
        let Some(index) = position(&present, wire) else { return Ok(()) };
        if present.is_array() {
            path.push(Step::Index(index));
        }
        self.unset(file, &path)
    }

    /// Removes an instance and the wires from it. References to it stay, as errors for the user to settle.
    pub(super) fn delete(&mut self, name: &str) -> Result<()> {
        let (file, path) = self.snapshot.locate_single(name)?;
        self.update(file, |document| document.remove(&path))?;
        for file in self.project_files()? {
            let mut wires = Vec::new();
            self.document(file)?.root().each_scalar(&mut Vec::new(), &mut |path, node| {
                let from = node.text().and_then(|text| text.split(['.', '/']).next());
                if from == Some(name)
                    && names_instance(path)
                    && matches!(path[0].key(), Some("instances" | "defaults"))
                {
                    wires.push(path.to_vec());
                }
            });
            // From the end, so that the indices of the others hold.
            wires.iter().rev().try_for_each(|path| self.unset(file, path))?;
        }
        self.positions.rename(name, None);
        self.unborn.remove(name);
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

    /// Whether `to` needs `from` through what is written. `defaults` give way to that, and so do not count.
    fn leads(&self, from: &str, to: &str) -> bool {
        let edges = self.snapshot.outline.edges.iter().filter(|edge| edge.sort != EdgeSort::Default);
        let (mut seen, mut open) = (HashSet::from([from]), vec![from]);
        while let Some(name) = open.pop() {
            let next = edges.clone().filter(|edge| edge.from == name).map(|edge| edge.to.as_str());
            open.extend(next.filter(|next| seen.insert(next)));
        }
        seen.contains(to)
    }
}

/// 2 if the output is of the wanted type, 1 if it includes it, and 0 if it does not fit.
fn closeness(input: &Port, output: &Port) -> u8 {
    match (&input.entity, &output.entity) {
        (Some(wanted), Some(given)) if given.is(&wanted.id) => 2,
        (Some(wanted), Some(given)) => given.field_of(&wanted.id).is_some().into(),
        _ => 0,
    }
}

/// What is written for an input, as a list.
fn listed(written: &Value) -> &[Value] {
    written.as_array().map_or(std::slice::from_ref(written), Vec::as_slice)
}

fn position(written: &Value, wire: &Wire) -> Option<usize> {
    let full = format!("{}.{}", wire.from, wire.output.as_deref().unwrap_or_default());
    let find = |source: &str| listed(written).iter().position(|item| item == source);
    find(&full).or_else(|| find(&wire.from))
}
