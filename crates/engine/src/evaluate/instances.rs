//! The project's instances as plain data: who they are, what they need and how they are treated.

use std::{
    collections::{HashMap, HashSet},
    ops::Index,
};

use indexmap::IndexSet;
use lodestate_model::{
    names::member_of,
    project::{Project, SecretSource, Settings},
};

use crate::state::{InstanceRecord, Inventory};

const CLUSTER_ENTITY: &str = "k8s.cluster.v1";

#[derive(Clone, Debug, Default)]
pub(crate) struct Instance {
    pub(crate) name: String,
    /// Its type id.
    pub(crate) component: &'static str,
    /// The name that it had first, which its objects' default names come from. It follows
    /// from the project alone, so that `render` and `apply` agree.
    pub(crate) original: String,
    /// Another name that state may know it by.
    pub(crate) former: Option<String>,
    /// The indices of the instances that it needs, all lower than its own.
    pub(crate) dependencies: Vec<usize>,
    /// The indices of those whose host or port it knows without needing them first.
    pub(crate) peers: Vec<usize>,
    /// The names of the secrets that its args refer to.
    pub(crate) secrets: Vec<String>,
    /// Those of them that are generated.
    pub(crate) generated: Vec<String>,
    pub(crate) settings: Settings,
    /// Whether it holds the credentials of a cluster or provider.
    pub(crate) connects: bool,
    /// The name of its output that is a cluster, if it has one.
    pub(crate) cluster_output: Option<String>,
    /// The same for a server.
    pub(crate) server_output: Option<String>,
}

impl Instance {
    /// Its record in `inventory`, with the name that it has there.
    pub(crate) fn record<'a>(
        &self,
        inventory: &'a Inventory,
    ) -> Option<(&'a String, &'a InstanceRecord)> {
        let mut names = std::iter::once(&self.name).chain(&self.former);
        names.find_map(|name| inventory.instances.get_key_value(name))
    }
}

/// In dependency order, so an instance's index is also its index in the project.
#[derive(Debug, Default)]
pub(crate) struct Instances {
    all: Vec<Instance>,
    /// The length of each one's longest chain of dependencies.
    depths: Vec<usize>,
    by_name: HashMap<String, usize>,
    by_former_name: HashMap<String, usize>,
}

impl Instances {
    pub(crate) fn of(project: &Project, inventory: &Inventory) -> Self {
        let declared: HashSet<_> = project.instances.iter().map(|it| &it.name).collect();
        let records = inventory.instances.iter();
        let renamed: HashMap<_, _> = records
            .filter(|(name, record)| **name != record.original && !declared.contains(name))
            .map(|(name, record)| (&record.original, name))
            .collect();
        let is_generated =
            |name: &&String| matches!(project.secrets.get(*name), Some(SecretSource::Generated(_)));
        let describe = |instance: &lodestate_model::project::Instance| {
            let renamed_from = instance.settings.renamed_from.as_ref();
            let original = renamed_from.unwrap_or(&instance.name);
            // After a second rename, or one that is undone, state has neither of its names.
            let former = renamed.get(original).copied().or(renamed_from);
            let output_of = |entity: &str| {
                let mut outputs = instance.component.outputs().iter();
                let port =
                    outputs.find(|port| port.entity.as_ref().is_some_and(|it| it.is(entity)));
                port.map(|it| it.name.clone())
            };
            Instance {
                name: instance.name.clone(),
                component: instance.component.meta.id,
                original: original.clone(),
                former: former.cloned(),
                dependencies: instance.dependencies.clone(),
                peers: instance
                    .forwards
                    .iter()
                    .flat_map(|it| project.forward_sources(*it))
                    .collect(),
                secrets: instance.secrets.clone(),
                generated: instance
                    .secrets
                    .iter()
                    .filter(is_generated)
                    .cloned()
                    .collect(),
                settings: instance.settings.clone(),
                connects: instance.component.meta.connects,
                cluster_output: output_of(CLUSTER_ENTITY),
                server_output: output_of(lodestate_model::servers::Server::TYPE),
            }
        };
        project.instances.iter().map(describe).collect()
    }

    pub(crate) fn iter(&self) -> std::slice::Iter<'_, Instance> {
        self.all.iter()
    }

    pub(crate) fn len(&self) -> usize {
        self.all.len()
    }

    pub(crate) fn index_of(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Instance> {
        Some(&self.all[self.index_of(name)?])
    }

    /// The instance that state knows as `name`, which it may have been renamed from.
    pub(crate) fn successor(&self, name: &str) -> Option<&Instance> {
        self.get(name)
            .or_else(|| Some(&self.all[*self.by_former_name.get(name)?]))
    }

    /// `names`, with its members in place of each that has `forEach`. Those that only
    /// `inventory` still has count too.
    pub(crate) fn members(&self, inventory: &Inventory, names: &[String]) -> Vec<String> {
        let declared = self.iter().map(|it| (&it.name, &it.settings.item_suffixes));
        let all = declared.chain(
            inventory
                .instances
                .iter()
                .map(|(name, it)| (name, &it.item_suffixes)),
        );
        let mut members = IndexSet::new();
        for name in names {
            let found = Vec::from_iter(
                all.clone()
                    .filter_map(|(full, suffixes)| member_of(name, full, suffixes)),
            );
            members.extend(if found.is_empty() {
                vec![name.clone()]
            } else {
                found
            });
        }
        Vec::from_iter(members)
    }

    /// For each instance, the indices of those that it needs.
    pub(crate) fn dependencies(&self) -> Vec<Vec<usize>> {
        self.iter().map(|it| it.dependencies.clone()).collect()
    }

    pub(crate) fn depth(&self, index: usize) -> usize {
        self.depths[index]
    }

    /// For each instance, whether `pick` picks it or one that refers to it, at any distance.
    pub(crate) fn with_dependencies(&self, pick: impl Fn(&Instance) -> bool) -> Vec<bool> {
        let mut selected = vec![false; self.len()];
        let mut open = Vec::from_iter((0..self.len()).filter(|it| pick(&self.all[*it])));
        while let Some(index) = open.pop() {
            if !std::mem::replace(&mut selected[index], true) {
                let instance = &self.all[index];
                open.extend(instance.dependencies.iter().chain(&instance.peers));
            }
        }
        selected
    }

    /// For each instance, whether it depends, at any distance, on one whose index `pick` picks.
    pub(crate) fn downstream_of(&self, pick: impl Fn(usize) -> bool) -> Vec<bool> {
        let mut follows: Vec<bool> = Vec::with_capacity(self.len());
        for instance in &self.all {
            follows.push(
                instance
                    .dependencies
                    .iter()
                    .any(|needed| pick(*needed) || follows[*needed]),
            );
        }
        follows
    }
}

impl FromIterator<Instance> for Instances {
    fn from_iter<T: IntoIterator<Item = Instance>>(instances: T) -> Self {
        let mut this = Self::default();
        for (index, instance) in instances.into_iter().enumerate() {
            let depths = instance
                .dependencies
                .iter()
                .map(|needed| this.depths[*needed] + 1);
            this.depths.push(depths.max().unwrap_or(0));
            this.by_name.insert(instance.name.clone(), index);
            let former = instance
                .former
                .iter()
                .chain(&instance.settings.renamed_from);
            this.by_former_name
                .extend(former.map(|former| (former.clone(), index)));
            this.all.push(instance);
        }
        this
    }
}

impl Index<usize> for Instances {
    type Output = Instance;

    fn index(&self, index: usize) -> &Instance {
        &self.all[index]
    }
}
