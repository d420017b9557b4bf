//! Everything that a project wants, as data.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use indexmap::IndexMap;
use lodestate_model::{Key, Mode, Target, question::Defined};

use super::{
    evaluated::{Evaluated, Wanted},
    instances::Instances,
};
use crate::{
    error::Error,
    graph::Graph,
    kinds,
    state::{EntryId, StoredValue, ValueKey},
};

#[derive(Default)]
pub(crate) struct Desired {
    pub(crate) instances: Arc<Instances>,
    /// By index; none for an instance that was not evaluated, or failed.
    evaluated: Vec<Option<Arc<Evaluated>>>,
    /// In dependency order.
    pub(crate) objects: IndexMap<EntryId, Declared>,
    /// The project's CustomResourceDefinitions, by the cluster, group and kind that they define.
    crds: HashMap<(String, String, String), EntryId>,
    /// The clusters and providers whose credentials the project holds, by id.
    pub(crate) targets: BTreeMap<String, Target>,
    /// Their names without secrets, as state keeps them.
    target_names: BTreeMap<String, String>,
    /// The generated secrets, and the stored values that the evaluated instances use.
    pub(crate) values: BTreeMap<ValueKey, StoredValue>,
    /// An instance is applied after its dependencies, and after those that write a Secret or
    /// ConfigMap which its pods use.
    pub(crate) order: Graph,
    /// Those objects where that would be a circle. They are written ahead of their instance.
    pub(crate) written_ahead: HashSet<Key>,
    /// Whether one of its objects may change others as they are written.
    pub(crate) has_mutating_webhook: bool,
    /// The files that the project includes and that hold nothing.
    pub(crate) empty_files: Vec<String>,
    /// What the user should know about the project as a whole.
    pub(crate) warnings: Vec<String>,
}

/// An object or a patch, and who wants it.
pub(crate) struct Declared {
    /// The declaration that counts.
    pub(crate) wanted: Arc<Wanted>,
    /// The indices of all the instances that declare it.
    pub(crate) instances: Vec<usize>,
}

impl Desired {
    /// Joins what the instances want. They may share an object only if they declare it
    /// alike: each clash is returned with the index of an instance.
    pub(crate) fn gather(
        instances: Arc<Instances>,
        evaluated: Vec<Option<Arc<Evaluated>>>,
    ) -> (Self, Vec<(usize, Error)>) {
        let mut desired = Self {
            instances,
            ..Self::default()
        };
        let mut clashes = Vec::new();
        for (index, result) in evaluated.iter().enumerate() {
            let Some(result) = result else { continue };
            for target in &result.provided {
                desired
                    .target_names
                    .insert(target.id.clone(), result.secrets.text(&target.name));
                desired.targets.insert(target.id.clone(), target.clone());
            }
            for wanted in &result.objects {
                clashes.extend(desired.declare(index, wanted).map(|clash| (index, clash)));
            }
        }
        desired.order = desired.instances.graph();
        for (index, result) in evaluated.iter().enumerate() {
            for followed in result.iter().flat_map(|it| &it.followed) {
                for source in followed.instances.iter().filter(|it| **it != index) {
                    desired.put_after(index, *source, &followed.key);
                }
            }
        }
        desired.evaluated = evaluated;
        (desired, clashes)
    }

    /// Has the instance `index` wait for the one that writes `key`.
    fn put_after(&mut self, index: usize, source: usize, key: &Key) {
        if self.order.needs(index).contains(&source) {
            return;
        }
        if self.order.with_earlier([source]).contains(&index) {
            self.written_ahead.insert(key.clone());
        } else {
            self.order.add(index, source);
        }
    }

    /// Returns the clash with an earlier declaration, if there is one.
    fn declare(&mut self, index: usize, wanted: &Arc<Wanted>) -> Option<Error> {
        if kinds::is_crd(wanted.key()) && wanted.object.mode == Mode::Own {
            let Defined { group, kind, .. } = Defined::of(wanted.body());
            self.crds.insert(
                (wanted.key().target.clone(), group, kind),
                wanted.entry_id.clone(),
            );
        }
        self.has_mutating_webhook |= wanted.key().kind == "MutatingWebhookConfiguration";
        let spec = &wanted.body()["spec"];
        if kinds::is_api_service(wanted.key()) && spec["service"].is_object() {
            let group = spec["group"].as_str().unwrap_or_default().to_owned();
            self.crds.insert(
                (wanted.key().target.clone(), group, String::new()),
                wanted.entry_id.clone(),
            );
        }
        let first = || Declared {
            wanted: wanted.clone(),
            instances: Vec::new(),
        };
        let declared = self
            .objects
            .entry(wanted.entry_id.clone())
            .or_insert_with(first);
        if declared.instances.last() != Some(&index) {
            declared.instances.push(index);
        }
        match (declared.wanted.object.mode, wanted.object.mode) {
            (Mode::Ensure, Mode::Own) => declared.wanted = wanted.clone(),
            (_, Mode::Ensure) => {}
            _ if declared.wanted.digest == wanted.digest => {}
            _ => return Some(clash(&declared.wanted, wanted)),
        }
        None
    }

    /// What a destroy wants: nothing, in the same targets.
    pub(crate) fn into_nothing(self) -> Self {
        let Self {
            instances,
            targets,
            target_names,
            ..
        } = self;
        Self {
            order: instances.graph(),
            instances,
            targets,
            target_names,
            ..Self::default()
        }
    }

    pub(crate) fn result(&self, index: usize) -> Option<&Arc<Evaluated>> {
        self.evaluated.get(index)?.as_ref()
    }

    /// The evaluated instances, each with its index.
    pub(crate) fn results(&self) -> impl Iterator<Item = (usize, &Arc<Evaluated>)> {
        self.evaluated
            .iter()
            .enumerate()
            .filter_map(|(index, result)| Some((index, result.as_ref()?)))
    }

    /// Who owns or ensures `key`.
    pub(crate) fn owner(&self, key: &Key) -> Option<&Declared> {
        self.objects.get(&EntryId::owned(key))
    }

    /// The CustomResourceDefinition of the kind of `key`, or else the APIService of its group,
    /// if the project has it.
    pub(crate) fn crd(&self, key: &Key) -> Option<&Declared> {
        let of_kind = |kind: &str| {
            self.crds
                .get(&(key.target.clone(), key.group.clone(), kind.to_owned()))
        };
        self.objects
            .get(of_kind(&key.kind).or_else(|| of_kind(""))?)
    }

    /// The objects that the project owns or ensures.
    pub(crate) fn owned_keys(&self) -> impl Iterator<Item = &Key> {
        self.objects
            .keys()
            .filter(|entry_id| entry_id.patcher.is_none())
            .map(|entry_id| &entry_id.key)
    }

    /// The name that state keeps for the target with this id.
    pub(crate) fn target_name<'a>(&'a self, id: &'a str) -> &'a str {
        self.target_names.get(id).map_or(id, String::as_str)
    }
}

fn clash(first: &Wanted, second: &Wanted) -> Error {
    let key = second.key();
    let who = if first.instance == second.instance {
        format!("`{}` declares {key} twice,", second.instance)
    } else {
        format!(
            "`{}` and `{}` both declare {key},",
            first.instance, second.instance
        )
    };
    Error::new(format!("{who} differently: give one of them another name"))
}
