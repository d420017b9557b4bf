//! The kustomization that lays an instance's `images` and `patches` over the user's.
//!
//! Kustomize passes over those that match nothing. To find them, there is a second build, the
//! *probe*: it replaces no image, and before each patch it marks the objects of that one's target.

use std::{collections::BTreeSet, path::Path};

use lodestate_model::{
    json::{drop_nulls, entries, items, text},
    kustomize::{Build, Fault, Patch},
    paths, yaml,
};
use serde_json::{Value, json};

/// The annotations of `originAnnotations` and `transformerAnnotations`.
const ORIGINS: [&str; 2] = [
    "config.kubernetes.io/origin",
    "alpha.config.kubernetes.io/transformations",
];

/// The annotation that marks the objects of the patch with this index.
fn mark(index: usize) -> String {
    format!("lodestate.dev/patch-{index}")
}

/// The fields that lay all of `question` over the kustomization.
pub(super) fn whole(question: &Build) -> Value {
    let patches = Vec::from_iter(question.patches.iter().map(native));
    lean(json!({"images": question.images, "patches": patches}))
}

/// The fields of a probe that ends with the mark of the patch `last`, or else has all.
pub(super) fn probe(question: &Build, last: Option<usize>) -> Value {
    let mut patches = Vec::new();
    for (index, patch) in question.patches.iter().enumerate() {
        if patch.target.is_some() {
            patches.push(native(&Patch {
                target: patch.target.clone(),
                patch: json!({"metadata": {"annotations": {mark(index): "matched"}}}),
            }));
        }
        if last == Some(index) {
            break;
        }
        patches.push(native(patch));
    }
    lean(json!({"patches": patches}))
}

/// Makes the paths that `buildMetadata` has put into the annotations of `object` relative to the
/// user's `folder`. They are from the overlay, to which the root of the disk is at `root`.
pub(super) fn rebase_origins(object: &mut Value, root: &str, folder: &Path) {
    let rebased = |line: &str| match line.split_once(&format!(": {root}")) {
        Some((field, path)) => {
            let path = paths::relative(&Path::new("/").join(path), folder);
            format!("{field}: {path}\n")
        }
        None => format!("{line}\n"),
    };
    let annotations = object.pointer_mut("/metadata/annotations");
    for (name, value) in annotations
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten()
    {
        if ORIGINS.contains(&name.as_str()) {
            *value = text(value).lines().map(rebased).collect::<String>().into();
        }
    }
}

fn lean(mut fields: Value) -> Value {
    drop_nulls(&mut fields);
    fields
}

fn native(Patch { target, patch }: &Patch) -> Value {
    let parsed = patch
        .as_str()
        .map(|text| yaml::documents("", text.as_bytes()));
    let mut body = match parsed {
        None => patch.clone(),
        Some(Ok(mut documents)) if documents.len() == 1 => documents.remove(0),
        Some(_) => return json!({"target": target, "patch": patch}),
    };
    // Kustomize wants a kind and a name in each merge patch, though a target overrides them.
    if let Some(target) = target
        && body.is_object()
        && (body["metadata"].is_object() || body["metadata"].is_null())
    {
        if body["kind"].is_null() {
            body["kind"] = target.kind.as_deref().unwrap_or("Any").into();
        }
        if body["metadata"]["name"].is_null() {
            body["metadata"]["name"] = "any".into();
        }
    }
    json!({"target": target, "patch": yaml::to_string(&body)})
}

/// Whether a probe shows that the target of the patch `index` has an object.
pub(super) fn is_marked(probed: &[Value], index: usize) -> bool {
    let mark = mark(index);
    probed
        .iter()
        .any(|it| it["metadata"]["annotations"][&mark].is_string())
}

pub(super) fn unmatched_patch(question: &Build, index: usize, probed: &[Value]) -> Fault {
    let target = lean(json!(question.patches[index].target));
    let is_of_kind = |it: &&Value| it["kind"] == target["kind"];
    let has_kind = probed.iter().any(|it| is_of_kind(&it));
    let near = probed.iter().filter(|it| !has_kind || is_of_kind(it));
    let near = near.map(|it| lodestate_model::Key::of("", it).to_string());
    Fault {
        at: format!("patches.{index}.target"),
        message: format!(
            "the patch for {} matches no object of the kustomization, which has {}",
            yaml::inline(&target),
            listed(near)
        ),
    }
}

/// The first of `images` that the objects of the probe do not have. `built` are the real ones.
pub(super) fn unmatched_image(
    question: &Build,
    probed: &[Value],
    built: &[Value],
) -> Option<Fault> {
    let mut known = BTreeSet::new();
    for (before, after) in probed.iter().zip(built) {
        gather_images("", before, after, &mut known);
    }
    for (index, image) in question.images.iter().enumerate() {
        let name = image.name.as_str();
        let is_it = |it: &&str| {
            let rest = it.strip_prefix(name);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '@']))
        };
        let is_pattern = name.contains(['*', '(', '[']);
        if !is_pattern && !known.iter().any(is_it) {
            let known = listed(known.iter().map(|it| format!("`{it}`")));
            return Some(Fault {
                at: format!("images.{index}.name"),
                message: format!(
                    "`{name}` matches no image of the kustomization, which has {known}"
                ),
            });
        }
        known.extend(image.new_name.as_deref());
    }
    None
}

/// A kustomization's `configurations` can make any field an image. That one shows by its change.
fn gather_images<'a>(field: &str, before: &'a Value, after: &Value, found: &mut BTreeSet<&'a str>) {
    if let Value::String(text) = before
        && (field == "image" || (after.is_string() && after != before))
    {
        found.insert(text);
    }
    for (index, item) in items(before).iter().enumerate() {
        gather_images(field, item, &after[index], found);
    }
    for (name, inner) in entries(before) {
        gather_images(name, inner, &after[name], found);
    }
}

fn listed(all: impl Iterator<Item = String>) -> String {
    const MOST: usize = 12;
    let mut all = Vec::from_iter(all.take(MOST + 1));
    all.iter_mut()
        .skip(MOST)
        .for_each(|it| "more".clone_into(it));
    if all.is_empty() {
        "none".to_owned()
    } else {
        all.join(", ")
    }
}
