//! Converts a Highstate project, `projects/<name>.yaml`, into a project file.

mod args;
mod format;
mod prune;
mod wiring;

use std::{collections::HashSet, sync::Arc};

use indexmap::IndexMap;
use serde_json::{Map, json};

use self::args::Mapper;
use super::{Conversion, Notes, label};
use crate::{
    Component, Registry,
    project::{Diagnostic, RESERVED},
};

/// What a Highstate instance becomes.
struct Counterpart<'a> {
    name: String,
    component: &'a Component,
}

/// Converts the content of the file `origin` into a project called `name`.
pub fn convert(
    origin: &str,
    bytes: &[u8],
    name: &str,
    registry: &Registry,
) -> Result<Conversion, Diagnostic> {
    let mut notes = Notes::default();
    let source = format::Project::read(origin, bytes, &mut notes)?;
    let counterparts = counterparts(&source, registry, &mut notes);
    let mut instances = Map::new();
    let mut secrets = Map::new();
    for (id, Counterpart { name, component }) in &counterparts {
        let instance = &source.instances[*id];
        let mut written = json!({"type": component.meta.id});
        let inputs = wiring::inputs(id, &source, &counterparts, &mut notes);
        let mapper = Mapper {
            id,
            name,
            instance,
            inputs: &inputs,
            notes: &mut notes,
            secrets: &mut secrets,
        };
        let args = mapper.args(component.meta.id);
        for (section, fields) in [("inputs", inputs), ("args", args)] {
            if !fields.is_empty() {
                written[section] = fields.into();
            }
        }
        instances.insert(name.clone(), written);
    }

    let mut project = json!({"name": label(name)});
    let mut clusters = counterparts
        .values()
        .filter(|it| it.component.meta.id == "k8s.existing-cluster.v1");
    if let (Some(first), Some(_)) = (clusters.next(), clusters.next()) {
        project["state"] = json!({"cluster": first.name});
        notes.add(
            None,
            format!(
                "there are several clusters; `state` keeps the state in `{}`",
                first.name
            ),
        );
    }
    if !secrets.is_empty() {
        project["secrets"] = secrets.into();
    }
    project["instances"] = instances.into();
    let ids = counterparts
        .iter()
        .map(|(id, counterpart)| (counterpart.name.as_str(), *id))
        .collect();
    prune::prune(&mut project, &ids, &Arc::new(registry.clone()), &mut notes);

    notes.0.sort_by_key(|note| {
        note.instance
            .as_ref()
            .and_then(|id| source.instances.get_index_of(id))
    });
    Ok(Conversion::new("a Highstate project", &project, notes))
}

/// The name and the component of each instance that has a counterpart, by its Highstate id.
fn counterparts<'a>(
    source: &'a format::Project,
    registry: &'a Registry,
    notes: &mut Notes,
) -> IndexMap<&'a str, Counterpart<'a>> {
    let mut taken: HashSet<_> = RESERVED.map(str::to_owned).into();
    let mut counterparts = IndexMap::new();
    for (id, instance) in &source.instances {
        let family = unversioned(&instance.type_id);
        let other_version = || {
            registry
                .components()
                .filter(|unit| unversioned(unit.meta.id) == family)
                .last()
        };
        let Some(component) = registry.component(&instance.type_id).or_else(other_version) else {
            let help =
                "use `k8s.helm-chart.v1`, `k8s.apps.workload.v1` or a composite in its place";
            notes.add(
                Some(id),
                format!("left out, with its args and inputs: there is no such component; {help}"),
            );
            continue;
        };
        // Highstate's names are unique only within a type, and may hold dots.
        let sort = family.rsplit('.').next().unwrap_or_default();
        let numbered = (2..).map(|number| format!("{}-{sort}-{number}", instance.name));
        let candidates = [instance.name.clone(), format!("{}-{sort}", instance.name)]
            .into_iter()
            .chain(numbered);
        let name = candidates
            .map(|name| label(&name))
            .find(|name| taken.insert(name.clone()))
            .unwrap_or_default();
        if name != instance.name {
            notes.add(
                Some(id),
                format!("is called `{name}`, as names are DNS labels and unique in a project"),
            );
        }
        counterparts.insert(id.as_str(), Counterpart { name, component });
    }
    counterparts
}

fn unversioned(type_id: &str) -> &str {
    type_id
        .rsplit_once(".v")
        .filter(|(_, version)| version.parse::<u32>().is_ok())
        .map_or(type_id, |split| split.0)
}
