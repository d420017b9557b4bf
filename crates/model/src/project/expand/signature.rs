//! What an instance's type takes, whether that is a unit or a composite.

use std::sync::Arc;

use super::Expander;
use crate::{
    Component, Port, offers,
    project::{
        read::{Composite, Input},
        suggest,
    },
    shape::ShapeId,
    yaml::Span,
};

pub(super) struct Signature {
    pub id: String,
    pub args: ShapeId,
    pub inputs: Vec<Input>,
    pub definition: Definition,
}

pub(super) enum Definition {
    Unit {
        component: Arc<Component>,
        outputs: ShapeId,
    },
    Composite(Arc<Composite>),
}

impl Signature {
    pub(super) fn has_output(&self, name: &str) -> bool {
        match &self.definition {
            // Its outputs are another project's, and may have any name.
            Definition::Unit { .. } if self.id == offers::READER => true,
            Definition::Unit { component, .. } => {
                component.outputs().iter().any(|it| it.name == name)
            }
            Definition::Composite(composite) => {
                composite.outputs.iter().any(|it| *it.key.text == *name)
            }
        }
    }

    pub(super) fn input(&self, name: &str) -> Option<&Input> {
        self.inputs.iter().find(|input| input.name == name)
    }
}

impl Expander<'_> {
    /// The signature of the type `id`, which is written at `span`.
    pub(super) fn signature(&mut self, id: &str, span: &Span) -> Option<Arc<Signature>> {
        if let Some(known) = self.signatures.get(id) {
            return Some(known.clone());
        }
        let (args, inputs, definition) = if let Some(component) = self.registry.component(id) {
            let outputs = self.shapes.add(component.outputs_schema());
            let inputs = component.inputs().iter().map(input).collect();
            (
                self.shapes.add(component.args_schema()),
                inputs,
                Definition::Unit {
                    component: component.clone(),
                    outputs,
                },
            )
        } else if let Some(composite) = self.composites.get(id) {
            (
                self.shapes.add(&composite.args_schema()),
                composite.inputs.clone(),
                Definition::Composite(composite.clone()),
            )
        } else if self.lacks_composites {
            return None;
        } else {
            let units = self.registry.components().map(|unit| unit.meta.id);
            let known = units.chain(self.composites.keys().map(String::as_str));
            self.problems
                .report_with(|| suggest::unknown_type(id, known).at(span).about(["type"]));
            return None;
        };
        let signature = Arc::new(Signature {
            id: id.to_owned(),
            args,
            inputs,
            definition,
        });
        self.signatures.insert(id.to_owned(), signature.clone());
        Some(signature)
    }

    /// The name of every input that any component has.
    pub(super) fn input_names(&self) -> impl Iterator<Item = &str> {
        let units = self
            .registry
            .components()
            .flat_map(|unit| unit.inputs())
            .map(|port| port.name.as_str());
        let composites = self
            .composites
            .values()
            .flat_map(|composite| &composite.inputs);
        composites.map(|input| input.name.as_str()).chain(units)
    }
}

fn input(port: &Port) -> Input {
    Input {
        name: port.name.clone(),
        description: String::new(),
        entity: port.entity.as_ref().map(|entity| entity.id.clone()),
        span: None,
        // A list that is left out is empty.
        required: port.required && !port.multiple,
        multiple: port.multiple,
    }
}
