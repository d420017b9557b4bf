//! The project's instances as plain data: who they are, what they need and how they are treated.

use std::{
    collections::{HashMap, HashSet},
    ops::Index,
};

use indexmap::IndexSet;
use lodestate_model::{
    names::member_of,
    project::{Group, Project, SecretSource, Settings},
};

use crate::{
    graph::Graph,
    state::{InstanceRecord, Inventory},
};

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
    /// The indices of the groups that it needs besides. Their members come before it too.
    pub(crate) groups: Vec<usize>,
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
    groups: Vec<Group>,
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
                groups: instance.groups.clone(),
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
        let all = project.instances.iter().map(describe);
        Self::new(all.collect(), project.groups.clone())
    }

    pub(crate) fn new(all: Vec<Instance>, groups: Vec<Group>) -> Self {
        let mut this = Self {
            all,
            groups,
            ..Self::default()
        };
        this.depths = this.greatest_upstream(|_, depth| depth + 1);
        for (index, instance) in this.all.iter().enumerate() {
            this.by_name.insert(instance.name.clone(), index);
            let former = instance
                .former
                .iter()
                .chain(&instance.settings.renamed_from);
            this.by_former_name
                .extend(former.map(|former| (former.clone(), index)));
        }
        this
    }

    /// For each instance, the greatest that `step` gives for any of those that it needs.
    /// That is given the index of one, and what has been found for it.
    fn greatest_upstream<T: Copy + Default + Ord>(&self, step: impl Fn(usize, T) -> T) -> Vec<T> {
        let mut found: Vec<T> = Vec::with_capacity(self.len());
        let mut of_groups = vec![None; self.groups.len()];
        for instance in &self.all {
            let greatest = |needed: &[usize]| {
                let all = needed.iter().map(|it| step(*it, found[*it]));
                all.max().unwrap_or_default()
            };
            let of_group = |group: &usize| {
                *of_groups[*group].get_or_insert_with(|| greatest(&self.groups[*group].members))
            };
            let of_groups = instance.groups.iter().map(of_group);
            found.push(of_groups.fold(greatest(&instance.dependencies), T::max));
        }
        found
    }

    pub(crate) fn groups(&self) -> &[Group] {
        &self.groups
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

    /// Who needs whom.
    pub(crate) fn graph(&self) -> Graph {
        let needs = |instance: &Instance| {
            let groups = instance.groups.iter().map(|group| self.len() + group);
            instance
                .dependencies
                .iter()
                .copied()
                .chain(groups)
                .collect()
        };
        let members = self.groups.iter().map(|group| group.members.clone());
        Graph::new(self.iter().map(needs).collect(), members)
    }

    /// The indices of all that the instance needs, the members of its groups included.
    pub(crate) fn needs<'a>(&'a self, instance: &'a Instance) -> impl Iterator<Item = usize> {
        let members = instance.groups.iter();
        let members = members.flat_map(|group| &self.groups[*group].members);
        instance.dependencies.iter().chain(members).copied()
    }

    /// The names of those that `name` needs, and of those that need it.
    pub(crate) fn neighbours(&self, name: &str) -> [Vec<&str>; 2] {
        let Some(index) = self.index_of(name) else {
            return Default::default();
        };
        let needed = self[index].dependencies.iter().map(|it| &*self[*it].name);
        let needing = self.iter().filter(|it| it.dependencies.contains(&index));
        [needed.collect(), needing.map(|it| &*it.name).collect()]
    }

    pub(crate) fn depth(&self, index: usize) -> usize {
        self.depths[index]
    }

    /// For each instance, whether `pick` picks it or one that refers to it, at any distance.
    pub(crate) fn with_dependencies(&self, pick: impl Fn(&Instance) -> bool) -> Vec<bool> {
        let mut graph = self.graph();
        for (index, instance) in self.iter().enumerate() {
            instance.peers.iter().for_each(|it| graph.add(index, *it));
        }
        let mut selected = vec![false; self.len()];
        for index in graph.with_earlier((0..self.len()).filter(|it| pick(&self.all[*it]))) {
            selected[index] = true;
        }
        selected
    }

    /// For each instance, whether it depends, at any distance, on one whose index `pick` picks.
    pub(crate) fn downstream_of(&self, pick: impl Fn(usize) -> bool) -> Vec<bool> {
        self.greatest_upstream(|needed, follows| follows || pick(needed))
    }
}

impl Index<usize> for Instances {
    type Output = Instance;

    fn index(&self, index: usize) -> &Instance {
        &self.all[index]
    }
}
