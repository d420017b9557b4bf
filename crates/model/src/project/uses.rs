//! Which parts of each instance's outputs the rest of the project refers to.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{
    Project, Scope,
    hole::{Deferred, Hop, Output},
    reference::Step,
    template::Template,
};

impl Project {
    /// For each instance, the names of the outputs that the calls of others are made from.
    pub fn used_outputs(&self) -> Vec<BTreeSet<String>> {
        let mut used = vec![BTreeSet::new(); self.instances.len()];
        self.each_output(self.call_templates(), |index, output| {
            used[index].extend(output.port().map(str::to_owned));
        });
        used
    }

    /// For each instance, the paths in its outputs that something refers to. A step is a key or an index.
    pub fn referenced_paths(&self) -> Vec<Vec<Vec<Value>>> {
        let mut paths = vec![Vec::new(); self.instances.len()];
        let step = |hop: &Hop| match hop {
            Hop::Part(Step::Index(index)) => Some(Value::from(*index)),
            Hop::Part(Step::Field(key)) | Hop::Optional(key) | Hop::Included(key) => {
                Some(key.as_str().into())
            }
            Hop::Only | Hop::Printed | Hop::As(_) => None,
        };
        let of_composites = self.composite_outputs.iter().flat_map(|(_, it)| it);
        let templates = self.call_templates().chain(of_composites.map(|(_, it)| it));
        self.each_output(templates, |index, output| {
            let route = output.route.iter();
            let certain = route.take_while(|it| !matches!(it, Hop::As(_)));
            paths[index].push(certain.filter_map(step).collect());
        });
        paths
    }

    /// The instances that the forward reference with this index takes its value from.
    pub fn forward_sources(&self, forward: usize) -> Vec<usize> {
        let mut sources = Vec::new();
        self.each_output(self.forwards[forward].iter(), |index, _| {
            sources.push(index)
        });
        sources
    }

    /// What each forward reference stands for, as far as `scope` has the outputs.
    pub fn forward_values(&self, scope: &dyn Scope) -> Vec<Option<Value>> {
        let value = |(index, template): (usize, &Option<Template>)| {
            let mut sources = self.forward_sources(index).into_iter();
            let template = template
                .as_ref()
                .filter(|_| sources.all(|it| scope.outputs(it).is_some()))?;
            Some(self.filler(scope).fill(template).unwrap_or_default())
        };
        self.forwards.iter().enumerate().map(value).collect()
    }

    fn call_templates(&self) -> impl Iterator<Item = &Template> {
        let own = self.instances.iter().flat_map(|instance| {
            let recipe = &instance.recipe;
            let rules = recipe.rules.iter().map(|rule| &rule.template);
            [&recipe.args, &recipe.inputs].into_iter().chain(rules)
        });
        own.chain(self.forwards.iter().flatten())
    }

    /// Visits the outputs that `templates` need, each with the index of its instance.
    fn each_output<'a>(
        &self,
        templates: impl Iterator<Item = &'a Template>,
        mut visit: impl FnMut(usize, &Output),
    ) {
        for template in templates {
            template.needs(&mut |deferred| {
                if let Deferred::Output(output) = deferred
                    && let Some(index) = self.slots[output.unit]
                {
                    visit(index, output);
                }
            });
        }
    }
}
