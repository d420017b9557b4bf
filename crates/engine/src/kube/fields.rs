//! Managed fields: who owns which part of an object.
//!
//! A path is a list of steps in the server's own notation: `f:name` for a field,
//! `k:{"name":"web"}` for a list item by its keys, `v:"text"` for an item of a set. This
//! `fieldsV1`:
//!
//! ```text
//! {"f:spec": {"f:ports": {"k:{\"port\":80}": {".": {}, "f:name": {}}}}}
//! ```
//!
//! holds two paths, shown to users as `spec.ports[80]` and `spec.ports[80].name`. The `.`
//! says that the manager owns the list item itself, and not only a field in it.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

/// The field manager of the objects that a project owns.
pub(crate) const MANAGER: &str = "lodestate";

/// Who gets the fields of an object that has no managed fields, at its next apply.
pub(crate) const NOBODY: &str = "before-first-apply";

pub(crate) type Path = Vec<String>;

/// The entries of an object's `managedFields`, except those of the status subresource.
pub(crate) fn entries(object: &Value) -> impl Iterator<Item = &Value> {
    let entries = object["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten();
    entries.filter(|entry| entry["subresource"] != "status")
}

/// Drops an object's `managedFields`, which take most of its room.
pub(crate) fn strip(object: &mut Value) {
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.swap_remove("managedFields");
    }
}

pub(crate) fn manager(entry: &Value) -> &str {
    entry["manager"].as_str().unwrap_or_default()
}

/// The paths that the managers picked by `whose` own. A list item or map that is owned as
/// such comes before its fields.
pub(crate) fn owned(object: &Value, whose: impl Fn(&str) -> bool) -> BTreeSet<Path> {
    fn collect(set: &Value, path: &mut Path, paths: &mut BTreeSet<Path>) {
        let steps = set.as_object().into_iter().flatten();
        if !path.is_empty() && (steps.clone().next().is_none() || set.get(".").is_some()) {
            paths.insert(path.clone());
        }
        for (step, rest) in steps.filter(|(step, _)| *step != ".") {
            path.push(step.clone());
            collect(rest, path, paths);
            path.pop();
        }
    }
    let mut paths = BTreeSet::new();
    for entry in entries(object).filter(|entry| whose(manager(entry))) {
        collect(&entry["fieldsV1"], &mut Vec::new(), &mut paths);
    }
    paths
}

/// The outermost fields of maps that nobody owns, outside `metadata` and `status`.
pub(crate) fn unowned(object: &Value) -> BTreeSet<Path> {
    let owned = owned(object, |manager| manager != NOBODY);
    let parents = BTreeSet::from_iter(
        owned
            .iter()
            .flat_map(|path| (0..path.len()).map(|length| &path[..length])),
    );
    let fields = parents.iter().flat_map(|parent| children(object, parent));
    fields
        .filter(|path| is_content(path) && !owned.contains(path) && !parents.contains(&path[..]))
        .collect()
}

/// Whether `path` is outside the fields that every kind has.
pub(crate) fn is_content(path: &[String]) -> bool {
    path.first().is_some_and(|it| {
        !["f:apiVersion", "f:kind", "f:metadata", "f:status"].contains(&it.as_str())
    })
}

/// `path`, and the fields of the maps under it.
pub(crate) fn within(object: &Value, path: &Path) -> Vec<Path> {
    let inner = children(object, path)
        .into_iter()
        .flat_map(|child| within(object, &child));
    inner.chain([path.clone()]).collect()
}

fn children(object: &Value, path: &[String]) -> Vec<Path> {
    let names = get(object, path)
        .and_then(Value::as_object)
        .into_iter()
        .flat_map(Map::keys);
    names
        .map(|name| [path, &[format!("f:{name}")]].concat())
        .collect()
}

/// The step to `item` in a list in which another item has these `keys`.
pub(crate) fn item_step(item: &Value, keys: &Map<String, Value>) -> String {
    let own = keys.keys().map(|name| match item.get(name) {
        None if name == "protocol" => (name.clone(), "TCP".into()),
        value => (name.clone(), value.cloned().unwrap_or_default()),
    });
    format!("k:{}", Value::from_iter(own))
}

/// The paths that are not a prefix of another. In sorted order, a prefix comes right
/// before its extensions.
pub(crate) fn leaves(paths: &BTreeSet<Path>) -> impl Iterator<Item = &Path> {
    let following = paths.iter().skip(1).map(Some).chain([None]);
    paths
        .iter()
        .zip(following)
        .filter(|(path, next)| !next.is_some_and(|next| next.starts_with(path)))
        .map(|(path, _)| path)
}

/// The `fieldsV1` that lists `paths`.
pub(crate) fn encode(paths: &BTreeSet<Path>) -> Value {
    let mut set = json!({});
    // In reverse order a path comes after its extensions, so a node that exists already
    // needs a `.`.
    for path in paths.iter().rev() {
        let node = path.iter().fold(&mut set, |node, step| &mut node[step]);
        match node {
            Value::Null => *node = json!({}),
            _ => node["."] = json!({}),
        }
    }
    set
}

enum Step<'a> {
    Field(&'a str),
    /// A list item, by its merge keys.
    Keys(Value),
    /// An item of a set, by its value.
    Member(Value),
}

impl<'a> Step<'a> {
    fn parse(step: &'a str) -> Self {
        match step.split_at_checked(2) {
            Some(("k:", json)) => Self::Keys(serde_json::from_str(json).unwrap_or_default()),
            Some(("v:", json)) => Self::Member(serde_json::from_str(json).unwrap_or_default()),
            Some((_, name)) => Self::Field(name),
            None => Self::Field(step),
        }
    }

    fn position(&self, list: &Value) -> Option<usize> {
        list.as_array()?.iter().position(|item| match self {
            // A key that the item lacks is one that the server defaults, such as a port's protocol.
            Self::Keys(Value::Object(keys)) => {
                keys.iter().all(|(name, value)| match item.get(name) {
                    Some(own) => own == value,
                    None => name == "protocol" && value == "TCP",
                })
            }
            Self::Keys(value) | Self::Member(value) => item == value,
            Self::Field(_) => false,
        })
    }

    fn child<'v>(&self, node: &'v mut Value) -> Option<&'v mut Value> {
        match self {
            Self::Field(name) => node.get_mut(name),
            Self::Keys(_) | Self::Member(_) => {
                self.position(node).and_then(|index| node.get_mut(index))
            }
        }
    }
}

pub(crate) fn get<'a>(object: &'a Value, path: &[String]) -> Option<&'a Value> {
    path.iter()
        .try_fold(object, |node, step| match Step::parse(step) {
            Step::Field(name) => node.get(name),
            item => node.get(item.position(node)?),
        })
}

/// Sets the value at `path`, and creates the maps and list items on the way to it.
pub(crate) fn set(object: &mut Value, path: &[String], value: Value) {
    let mut node = object;
    for step in path.iter().map(|step| Step::parse(step)) {
        match (&step, step.position(node), &mut *node) {
            (Step::Field(name), _, Value::Object(fields)) => {
                fields.entry(*name).or_insert(Value::Null);
            }
            (Step::Field(name), _, other) => {
                *other = Map::from_iter([((*name).to_owned(), Value::Null)]).into()
            }
            (_, Some(_), _) => {}
            (Step::Keys(item) | Step::Member(item), None, Value::Array(items)) => {
                items.push(item.clone())
            }
            (Step::Keys(item) | Step::Member(item), None, other) => *other = json!([item]),
        }
        let Some(child) = step.child(node) else {
            return;
        };
        node = child;
    }
    *node = value;
}

pub(crate) fn remove(object: &mut Value, path: &[String]) {
    let Some((last, parents)) = path.split_last() else {
        return;
    };
    let Some(parent) = parents
        .iter()
        .try_fold(object, |node, step| Step::parse(step).child(node))
    else {
        return;
    };
    let last = Step::parse(last);
    match (last.position(parent), parent, last) {
        (Some(index), Value::Array(items), _) => drop(items.remove(index)),
        (_, Value::Object(fields), Step::Field(name)) => drop(fields.shift_remove(name)),
        _ => {}
    }
}

/// A copy of `object` without these fields, and without its managed fields.
pub(crate) fn without(object: &Value, paths: &BTreeSet<Path>) -> Value {
    let mut copy = object.clone();
    strip(&mut copy);
    paths.iter().for_each(|path| remove(&mut copy, path));
    copy
}

/// `path` as people write it, such as `spec.listeners[https].port`.
pub(crate) fn display(path: &[String]) -> String {
    let bare = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    let step = |step: &String| match Step::parse(step) {
        Step::Field(name) => format!(".{name}"),
        Step::Keys(Value::Object(keys)) | Step::Member(Value::Object(keys)) => {
            format!(
                "[{}]",
                keys.values().map(bare).collect::<Vec<_>>().join("/")
            )
        }
        Step::Keys(value) | Step::Member(value) => format!("[{}]", bare(&value)),
    };
    path.iter()
        .map(step)
        .collect::<String>()
        .trim_start_matches('.')
        .to_owned()
}

/// A merge patch that rewrites the managed fields of exactly this version of `object`:
/// the managers picked by `dropped` lose their entries, and `manager` gets one that
/// applies `paths`.
pub(crate) fn reassignment(
    object: &Value,
    dropped: impl Fn(&str) -> bool,
    manager: &str,
    paths: &BTreeSet<Path>,
) -> Value {
    let all = object["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten();
    let mut entries: Vec<_> = all
        .filter(|entry| entry["subresource"] == "status" || !dropped(self::manager(entry)))
        .cloned()
        .collect();
    if !paths.is_empty() {
        entries.push(json!({
            "manager": manager, "operation": "Apply", "apiVersion": object["apiVersion"],
            "fieldsType": "FieldsV1", "fieldsV1": encode(paths),
        }));
    }
    if entries.is_empty() {
        // An empty list means "leave them as they are"; one empty entry clears them.
        entries.push(json!({}));
    }
    json!({"metadata": {"resourceVersion": object["metadata"]["resourceVersion"], "managedFields": entries}})
}

/// The merge patch that makes these parts of `live` ours alone, so that an apply without them
/// removes them.
pub(crate) fn claim(live: &Value, parts: &BTreeSet<Path>) -> Value {
    let is_claimed = |path: &Path| parts.iter().any(|part| path.starts_with(part));
    let mut ours = owned(live, |_| true);
    ours.retain(is_claimed);
    ours.extend(owned(live, |it| it == MANAGER));
    ours.extend(parts.iter().flat_map(|part| within(live, part)));
    let mut patch = reassignment(live, |it| it == MANAGER, MANAGER, &ours);
    for entry in patch["metadata"]["managedFields"]
        .as_array_mut()
        .into_iter()
        .flatten()
    {
        let mut theirs = owned(&json!({"metadata": {"managedFields": [entry]}}), |it| {
            it != MANAGER
        });
        if theirs.iter().any(is_claimed) {
            theirs.retain(|path| !is_claimed(path));
            entry["fieldsV1"] = encode(&theirs);
        }
    }
    patch
}

/// The merge patch that has all managers of `live` name the version that it was read at.
pub(crate) fn migration(live: &Value) -> Value {
    let mut patch = reassignment(live, |_| false, MANAGER, &BTreeSet::new());
    for entry in patch["metadata"]["managedFields"]
        .as_array_mut()
        .into_iter()
        .flatten()
    {
        entry["apiVersion"] = live["apiVersion"].clone();
    }
    patch
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_survive_encoding_and_address_list_items_by_key() {
        let set = json!({"f:spec": {"f:ports": {r#"k:{"port":53,"protocol":"UDP"}"#: {".": {}, "f:name": {}}}}});
        let mut object = json!({
            "metadata": {"managedFields": [{"manager": "me", "fieldsV1": set}]},
            "spec": {"ports": [{"port": 53, "name": "tcp"}, {"port": 53, "protocol": "UDP", "name": "udp"}]},
        });
        let paths = owned(&object, |manager| manager == "me");
        assert_eq!(encode(&paths), set);
        let leaf = leaves(&paths).cloned().collect::<Vec<_>>().concat();
        assert_eq!(display(&leaf), "spec.ports[53/UDP].name");
        assert_eq!(get(&object, &leaf), Some(&json!("udp")));

        let mut built = json!({});
        super::set(&mut built, &leaf, json!("dns"));
        assert_eq!(
            built,
            json!({"spec": {"ports": [{"port": 53, "protocol": "UDP", "name": "dns"}]}})
        );
        remove(&mut object, &leaf[..3]);
        assert_eq!(
            object["spec"]["ports"],
            json!([{"port": 53, "name": "tcp"}])
        );
    }
}
