//! Paths into a project's files.

use lodestate_model::{
    json::{entries, items},
    shape::Segment,
    yaml::Step,
};
use serde_json::Value;

/// A path in a file, as shapes follow it.
pub(super) fn segments(path: &[Step]) -> Vec<Segment<'_>> {
    path.iter()
        .map(|step| step.key().map_or(Segment::Item, Segment::Key))
        .collect()
}

/// The entries of a map or the items of a list, each with the step to it.
pub(super) fn parts(value: &Value) -> impl Iterator<Item = (Step, &Value)> {
    let fields = entries(value).map(|(key, field)| (Step::Key(key.to_owned()), field));
    let items = items(value).iter().enumerate();
    fields.chain(items.map(|(index, item)| (Step::Index(index), item)))
}
