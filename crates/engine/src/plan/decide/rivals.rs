//! An update that the server refuses over what the live object has, and not over its manifest.
//!
//! Say that someone has put `value` in place of a variable's `valueFrom`. An apply brings
//! that back and keeps theirs, and the two exclude each other. Theirs is then a *rival*,
//! and goes in the same write.

use std::collections::BTreeSet;

use lodestate_model::json::{entries, items};
use serde_json::{Map, Value};

use super::{adoption, resolved::Resolved};
use crate::{
    kube::{
        ApiError,
        fields::{self, MANAGER, Path},
    },
    plan::observed::DryRun,
};

/// Each costs a dry run.
const MOST_SUSPECTS: usize = 32;

/// Whether `refusal` may come from converting `live` to an earlier version that its managed
/// fields name, and that lacks one of its fields.
pub(super) fn is_over_versions(live: &Value, refusal: &ApiError) -> bool {
    let all = items(&live["metadata"]["managedFields"]);
    refusal.code == 500
        && !refusal.retryable
        && all
            .iter()
            .any(|entry| entry["apiVersion"] != live["apiVersion"])
}

/// A server-side apply, worked out here.
pub(super) struct Merge {
    /// With all that the manifest sets as ours in its managed fields.
    pub(super) merged: Value,
    /// What `body` lacks, next to something that it changes.
    suspects: Vec<Path>,
    /// They tell which lists have keys, and which maps are replaced as a whole.
    managed: BTreeSet<Path>,
    /// What the manifest sets.
    set: BTreeSet<Path>,
}

impl Merge {
    /// When `adopting`, the fields of the former managers count as ours.
    pub(super) fn of(live: &Value, body: &Value, adopting: bool) -> Self {
        let is_ours = |it: &str| it == MANAGER || (adopting && adoption::inherited(live)(it));
        let (kept, leaving) = fields::owned(live, is_ours)
            .into_iter()
            .partition::<BTreeSet<_>, _>(|path| fields::get(body, path).is_some());
        let staying = &fields::owned(live, |it| !is_ours(it)) | &kept;
        let mut merged = fields::without(live, &adoption::outermost(&leaving, &staying));
        let mut merge = Self {
            merged: Value::Null,
            suspects: Vec::new(),
            managed: fields::owned(live, |_| true),
            set: BTreeSet::new(),
        };
        merge.lay(&[], &mut merged, body);
        merge
            .suspects
            .retain(|path| path.len() > 1 && path[0] != "f:metadata");
        merge
            .suspects
            .sort_by_key(|path| std::cmp::Reverse(path.len()));
        let mut ownership = fields::reassignment(live, is_ours, MANAGER, &merge.set);
        merged["metadata"]["managedFields"] = ownership["metadata"]["managedFields"].take();
        Self { merged, ..merge }
    }

    /// `live` with the fields of a patch, which drops none.
    pub(super) fn patched(live: &Value, patch: &Value) -> Value {
        let mut merge = Self {
            merged: Value::Null,
            suspects: Vec::new(),
            managed: fields::owned(live, |_| true),
            set: BTreeSet::new(),
        };
        let mut patched = live.clone();
        merge.lay(&[], &mut patched, patch);
        patched
    }

    /// What the server makes of `edited` without the rivals, and those. None if that does not
    /// mend its `refusal`.
    pub(super) async fn without_rivals(
        &self,
        resolved: &Resolved<'_>,
        live: &Value,
        mut edited: Value,
        refusal: &ApiError,
    ) -> Option<(Value, BTreeSet<Path>)> {
        let mut faults = refusal.causes.len();
        let mut rivals = BTreeSet::new();
        for suspect in self.suspects.iter().take(MOST_SUSPECTS) {
            let mut trial = edited.clone();
            fields::remove(&mut trial, suspect);
            match resolved.dry_run(DryRun::Edit(live, &trial)).await {
                Ok(after) => {
                    rivals.insert(suspect.clone());
                    return Some((after, rivals));
                }
                Err(error) if error.code == 422 && error.causes.len() < faults => {
                    (edited, faults) = (trial, error.causes.len());
                    rivals.insert(suspect.clone());
                }
                Err(_) => {}
            }
        }
        None
    }

    fn lay(&mut self, path: &[String], node: &mut Value, wanted: &Value) {
        let inner = |step: String| [path, &[step]].concat();
        let mut below = self
            .managed
            .range(path.to_vec()..)
            .take_while(|it| it.starts_with(path));
        let first_step = below.find_map(|it| it.get(path.len())).cloned();
        let is_atomic = first_step.is_none() && self.managed.contains(path);
        let keys = first_step
            .and_then(|step| serde_json::from_str::<Map<_, _>>(step.strip_prefix("k:")?).ok());
        match (node, wanted, keys) {
            (Value::Object(own), Value::Object(_), _) if !is_atomic => {
                let changes = |(name, value): (&String, &Value)| {
                    own.get(name)
                        .is_none_or(|it| it != value && !it.is_object() && !it.is_array())
                };
                if entries(wanted).any(changes) {
                    let others = own.keys().filter(|name| wanted.get(name).is_none());
                    self.suspects
                        .extend(others.map(|name| inner(format!("f:{name}"))));
                }
                for (name, value) in entries(wanted) {
                    self.lay(
                        &inner(format!("f:{name}")),
                        own.entry(name).or_insert(Value::Null),
                        value,
                    );
                }
            }
            (Value::Array(own), Value::Array(wanted), Some(keys)) => {
                let step = |item: &Value| fields::item_step(item, &keys);
                let mut others = std::mem::take(own);
                let mut grows = false;
                for item in wanted {
                    let same = others.iter().position(|it| step(it) == step(item));
                    grows |= same.is_none();
                    let mut merged = same.map(|index| others.remove(index)).unwrap_or_default();
                    self.lay(&inner(step(item)), &mut merged, item);
                    own.push(merged);
                }
                self.suspects
                    .extend(others.iter().filter(|_| grows).map(|it| inner(step(it))));
                own.extend(others);
            }
            (node, ..) => {
                *node = wanted.clone();
                self.set.insert(path.to_vec());
            }
        }
    }
}
