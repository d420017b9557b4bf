//! Looks up a path among the outputs of a run.

use serde_json::{Map, Value};

use super::{
    Diagnostic, Project, Scope,
    reference::{Reference, Step},
    suggest,
    template::Template,
};
use crate::offers;

impl Project {
    /// The outputs of every instance by name: those of the given units, and of the
    /// composites made of them. A composite lacks an output whose unit is not given.
    pub fn outputs(&self, units: impl IntoIterator<Item = (String, Value)>) -> Map<String, Value> {
        let mut all: Map<_, _> = units.into_iter().collect();
        let scope = Units(
            self.instances
                .iter()
                .map(|instance| all.get(&instance.name))
                .collect(),
        );
        let composite = |(name, outputs): &(String, Vec<(String, Template)>)| {
            let known = outputs.iter().filter_map(|(output, template)| {
                let mut filler = self.filler(&scope);
                Some((
                    output.clone(),
                    filler.fill(template).filter(|_| filler.faults.is_empty())?,
                ))
            });
            (name.clone(), known.collect())
        };
        let composites: Vec<(String, Value)> =
            self.composite_outputs.iter().map(composite).collect();
        all.extend(composites);
        for instance in &self.instances {
            if let Some(outputs) = all.get_mut(&instance.name)
                && instance.component.meta.id == offers::READER
            {
                *outputs = offers::untagged(outputs.take());
            }
        }
        all
    }
}

/// The outputs of units by their indices. A secret that a composite outputs stays masked.
struct Units<'a>(Vec<Option<&'a Value>>);

impl Scope for Units<'_> {
    fn secret(&self, _: &str) -> Option<&str> {
        Some(crate::MASK)
    }

    fn outputs(&self, instance: usize) -> Option<&Value> {
        self.0[instance]
    }
}

/// The value at a path such as `api.service.host` or `orders/app.endpoints[0]`, in what
/// [`Project::outputs`] gave.
pub fn lookup<'a>(outputs: &'a Map<String, Value>, path: &str) -> Result<&'a Value, Diagnostic> {
    let reference = Reference::parse(path).map_err(|reason| {
        Diagnostic::new(format!("`{path}` is not a path: {reason}"))
            .help("a path looks like `instance.output.field[0][\"a.key\"]`")
    })?;
    let root = &reference.root;
    let mut value = outputs.get(root).ok_or_else(|| {
        suggest::unknown(
            format!("no instance `{root}` has outputs"),
            root,
            outputs.keys().map(String::as_str),
        )
    })?;
    for (done, step) in reference.steps.iter().enumerate() {
        value = step
            .of(value)
            .ok_or_else(|| absent(&reference.prefix(done), value, step))?;
    }
    Ok(value)
}

/// The part of `document` at a path such as `db.password` or `users[0]["a.key"]`. A key that
/// is spelt as the whole path comes first.
pub fn field_at<'a>(document: &'a Value, path: &str) -> Option<&'a Value> {
    document.get(path).or_else(|| {
        let dot = if path.starts_with('[') { "" } else { "." };
        let reference = Reference::parse(&format!("root{dot}{path}")).ok()?;
        reference
            .steps
            .iter()
            .try_fold(document, |value, step| step.of(value))
    })
}

/// Why `value`, which is called `name`, has nothing at `step`.
pub(super) fn absent(name: &str, value: &Value, step: &Step) -> Diagnostic {
    match (value, step) {
        (Value::Object(fields), Step::Field(field)) => suggest::unknown(
            format!("`{name}` has no `{field}`"),
            field,
            fields.keys().map(String::as_str),
        ),
        (Value::Array(items), Step::Index(index)) => Diagnostic::new(format!(
            "`{name}` has no item {index}: its length is {}",
            items.len()
        )),
        (Value::Array(_), _) => Diagnostic::new(format!("`{name}` is a list"))
            .help(format!("pick an item: `{name}[0]{step}`")),
        (Value::Null, _) => Diagnostic::new(format!("`{name}` has no value")),
        _ => Diagnostic::new(format!("`{name}` has no part `{step}`")),
    }
}
