//! Changes that work in place, though not by one server-side apply.

use std::collections::BTreeSet;

use lodestate_model::{
    json::{items, text},
    quantity,
};
use serde_json::Value;

use crate::kube::fields::Path;

const TEMPLATES: &str = "/spec/volumeClaimTemplates";
const SIZE: &str = "/spec/resources/requests/storage";

/// What must be done to an object before it is applied.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Preparation {
    /// Take over the fields of its former managers.
    Inherit,
    /// Take over these fields, so that the apply removes them.
    Claim(BTreeSet<Path>),
    /// Move its managed fields to the present API version.
    Migrate,
    /// Grow a StatefulSet's PersistentVolumeClaims, whose templates of these names cannot
    /// change, to these sizes. The set is then deleted without its pods and created
    /// again.
    Grow(Vec<(String, Value)>),
}

/// What a StatefulSet needs before `live` can become `body`.
pub(super) fn of_stateful_set(live: &Value, body: &Value) -> Vec<Preparation> {
    let grown = |new: &Value| {
        let name = &new["metadata"]["name"];
        let old = templates(live)
            .iter()
            .find(|old| old["metadata"]["name"] == *name)?;
        let size = new.pointer(SIZE)?;
        (bytes(size)? > bytes(old.pointer(SIZE)?)?).then(|| (text(name).to_owned(), size.clone()))
    };
    let sizes: Vec<_> = templates(body).iter().filter_map(grown).collect();
    Vec::from_iter((!sizes.is_empty()).then_some(Preparation::Grow(sizes)))
}

/// Gives the templates of the StatefulSet `body` the sizes that those of `live` have been
/// grown to. Returns whether there were any.
pub(crate) fn keep_grown_templates(live: &Value, body: &mut Value) -> bool {
    let growth = of_stateful_set(body, live);
    growth.iter().for_each(|it| it.copy_fields(live, body));
    !growth.is_empty()
}

impl Preparation {
    /// Leaves this change out of a dry run, which would refuse it.
    pub(crate) fn hold_back(&self, live: &Value, trial: &mut Value) {
        self.copy_fields(live, trial);
    }

    /// Copies the fields that this change is about from `source` into `object`.
    pub(crate) fn copy_fields(&self, source: &Value, object: &mut Value) {
        match self {
            Self::Inherit | Self::Claim(_) | Self::Migrate => {}
            Self::Grow(sizes) => {
                for template in object
                    .pointer_mut(TEMPLATES)
                    .and_then(Value::as_array_mut)
                    .into_iter()
                    .flatten()
                {
                    let name = text(&template["metadata"]["name"]).to_owned();
                    let from = templates(source)
                        .iter()
                        .find(|other| other["metadata"]["name"] == name.as_str());
                    if let (Some(size), Some(entry_id)) = (
                        from.and_then(|from| from.pointer(SIZE)),
                        template.pointer_mut(SIZE),
                    ) && sizes.iter().any(|(grown, _)| *grown == name)
                    {
                        *entry_id = size.clone();
                    }
                }
            }
        }
    }

    /// `live` as a new object with this change from `body`. It keeps what others have
    /// set, such as a count of replicas or the time of a restart, without which pods
    /// would stop.
    pub(crate) fn recreated(&self, live: &Value, body: &Value) -> Value {
        let mut recreated = live.clone();
        self.copy_fields(body, &mut recreated);
        if let Some(metadata) = recreated["metadata"].as_object_mut() {
            metadata.retain(|field, _| {
                !matches!(field.as_str(), "uid" | "resourceVersion" | "managedFields")
            });
        }
        recreated
    }

    /// The size that it grows `pvc` to, if that is one of the StatefulSet named `set`.
    /// Those are named `template-set-ordinal`.
    pub(crate) fn size_for(&self, set: &str, pvc: &Value) -> Option<&Value> {
        let Self::Grow(sizes) = self else { return None };
        let is_its = |template: &str| {
            let ordinal =
                text(&pvc["metadata"]["name"]).strip_prefix(&format!("{template}-{set}-"));
            ordinal.is_some_and(|ordinal| ordinal.parse::<u32>().is_ok())
        };
        let now = pvc.pointer(SIZE).and_then(bytes);
        let (_, size) = sizes
            .iter()
            .find(|(template, size)| is_its(template) && bytes(size) > now)?;
        Some(size)
    }

    pub(crate) fn note(&self) -> Option<&'static str> {
        matches!(self, Self::Grow(_)).then_some("its claims are grown, and its pods keep running")
    }
}

fn templates(set: &Value) -> &[Value] {
    set.pointer(TEMPLATES).map_or(&[], items)
}

/// A quantity as a number.
pub(crate) fn bytes(size: &Value) -> Option<f64> {
    size.as_str().map_or_else(|| size.as_f64(), quantity::parse)
}
