//! Which instance comes before which.

use std::collections::HashSet;

/// The first nodes are the instances, by their index. Each later one is a *group*, which
/// needs its members and spares those that need all of them an edge to each.
#[derive(Clone, Default)]
pub(crate) struct Graph {
    /// For each node, those that it needs.
    needs: Vec<Vec<usize>>,
    instances: usize,
}

impl Graph {
    pub(crate) fn new(
        mut needs: Vec<Vec<usize>>,
        groups: impl Iterator<Item = Vec<usize>>,
    ) -> Self {
        let instances = needs.len();
        needs.extend(groups);
        Self { needs, instances }
    }

    pub(crate) fn nodes(&self) -> usize {
        self.needs.len()
    }

    pub(crate) fn is_group(&self, node: usize) -> bool {
        node >= self.instances
    }

    pub(crate) fn needs(&self, node: usize) -> &[usize] {
        &self.needs[node]
    }

    pub(crate) fn add(&mut self, instance: usize, needed: usize) {
        self.needs[instance].push(needed);
    }

    /// For each node, those that need it.
    pub(crate) fn dependents(&self) -> Vec<Vec<usize>> {
        let mut dependents = vec![Vec::new(); self.nodes()];
        for (node, needs) in self.needs.iter().enumerate() {
            needs.iter().for_each(|it| dependents[*it].push(node));
        }
        dependents
    }

    /// These instances, and all that come before them.
    pub(crate) fn with_earlier(
        &self,
        instances: impl IntoIterator<Item = usize>,
    ) -> HashSet<usize> {
        self.reached(&self.needs, instances)
    }

    /// These instances, and all that come after them.
    pub(crate) fn with_later(&self, instances: impl IntoIterator<Item = usize>) -> HashSet<usize> {
        self.reached(&self.dependents(), instances)
    }

    fn reached(
        &self,
        edges: &[Vec<usize>],
        starts: impl IntoIterator<Item = usize>,
    ) -> HashSet<usize> {
        let mut open = Vec::from_iter(starts);
        let mut found = HashSet::new();
        while let Some(node) = open.pop() {
            if found.insert(node) {
                open.extend(edges.get(node).into_iter().flatten());
            }
        }
        found.retain(|node| !self.is_group(*node));
        found
    }
}
