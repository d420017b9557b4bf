//! Finding the objects that an instance's `waitFor` is about.

use lodestate_model::names::api_group;
use lodestate_model::{
    Exchange, Mode, Object, Target, names,
    project::{Awaited, WaitFor},
    question::Defined,
};
use serde::Deserialize;

use super::{evaluated::Wanted, evaluator::Evaluator};
use crate::error::{Error, Result};

/// One instance's `waitFor`, and where it looks for objects that the instance does not have.
pub(super) struct Awaiting<'a> {
    pub(super) evaluator: &'a Evaluator,
    pub(super) exchange: &'a Exchange,
    pub(super) index: usize,
    /// The targets whose credentials the instance holds.
    pub(super) provided: &'a [Target],
}

impl Awaiting<'_> {
    /// Gives each rule to its object among `wanted`, or else adds that as one that is read.
    pub(super) fn attach(&self, wanted: &mut Vec<Wanted>) -> Result<()> {
        let instance = &self.evaluator.instances[self.index];
        for Awaited {
            rule,
            is_only_for_own,
        } in &instance.settings.wait_for
        {
            let mut is_own = false;
            for object in wanted.iter_mut().filter(|it| is_about(rule, it)) {
                object.wait_for.push(rule.clone());
                is_own = true;
            }
            if is_own || *is_only_for_own {
                continue;
            }
            let other = self.others(rule, wanted);
            let other = other
                .map_err(|error| error.about(format!("`waitFor` {} {}", rule.kind, rule.name)))?;
            wanted.extend(other.map(|object| Wanted {
                pending: object.target.pending,
                wait_for: vec![rule.clone()],
                ..Wanted::new(&instance.name, object)
            }));
        }
        Ok(())
    }

    /// The object of `rule`, which is not among the instance's `own`. None with no cluster to ask.
    fn others(&self, rule: &WaitFor, own: &[Wanted]) -> Result<Option<Object>> {
        let own = || own.iter().filter(|it| it.target().is_cluster());
        let alike = own().filter(|it| it.key().kind == rule.kind && it.object.mode != Mode::Read);
        let meant = names::nearest(&rule.name, alike.map(|it| it.key().name.as_str()));
        if let Some(meant) = meant.filter(|_| rule.namespace.is_none()) {
            return Err(Error::new(format!(
                "the instance has no such object. Did you mean `{meant}`? For someone else's, give its `namespace`"
            )));
        }
        let mut clusters = own().map(Wanted::target).chain(self.provided);
        let target = clusters.find(|it| it.is_cluster());
        let target = target.ok_or_else(|| {
            Error::new("the instance has nothing in a cluster, so it is not known where to look")
        })?;
        if !self.evaluator.sources.targets.access.of(target).reachable {
            return Ok(None);
        }
        let (api_version, is_namespaced) = self.kind_of(rule, target)?;
        let beside = own()
            .map(|it| &it.key().namespace)
            .find(|it| !it.is_empty());
        let namespace = rule.namespace.as_ref().or(beside).or(self
            .evaluator
            .project
            .namespace
            .as_ref());
        if is_namespaced && namespace.is_none() {
            return Err(Error::new("give its `namespace`"));
        }
        let namespace = namespace.filter(|_| is_namespaced).map(String::as_str);
        Ok(Some(Object::read(
            target,
            &api_version,
            &rule.kind,
            namespace,
            &rule.name,
        )))
    }

    /// Its `apiVersion` and whether it has a namespace, from the cluster or the project's CRDs.
    fn kind_of(&self, rule: &WaitFor, target: &Target) -> Result<(String, bool)> {
        let discovery = self
            .evaluator
            .sources
            .targets
            .clusters
            .get(target)?
            .discovery();
        let served = discovery.preferred().filter(|it| it.kind == rule.kind);
        let mut found = Vec::from_iter(served.map(|it| (it.api_version.clone(), it.namespaced)));
        let crds = self.exchange.read(&Defined::topic(&target.id)).facts;
        for crd in crds
            .iter()
            .filter(|it| it.value["kind"] == rule.kind.as_str())
        {
            let Defined {
                group,
                versions,
                namespaced,
                ..
            } = Defined::deserialize(&crd.value)?;
            if found.iter().all(|(known, _)| api_group(known) != group) {
                found.extend(
                    versions
                        .first()
                        .map(|it| (format!("{group}/{it}"), namespaced)),
                );
            }
        }
        // As for kubectl, a bare kind means the core group's if that has one.
        let has_core = found.iter().any(|(it, _)| api_group(it).is_empty());
        let group = rule
            .api_version
            .as_deref()
            .map(api_group)
            .or(has_core.then_some(""));
        found.retain(|(it, _)| group.is_none_or(|group| api_group(it) == group));
        match &found[..] {
            [(preferred, namespaced)] => Ok((
                rule.api_version.clone().unwrap_or(preferred.clone()),
                *namespaced,
            )),
            [] => Err(Error::new(
                match names::nearest(&rule.kind, discovery.preferred().map(|it| &*it.kind)) {
                    Some(near) if near != rule.kind => {
                        format!("the cluster has no such kind. Did you mean `{near}`?")
                    }
                    _ => "the cluster has no such kind, and the project defines none".to_owned(),
                },
            )),
            _ => {
                let choices = Vec::from_iter(found.iter().map(|(it, _)| it.as_str()));
                Err(Error::new(format!(
                    "give its `apiVersion`: {}",
                    choices.join(" or ")
                )))
            }
        }
    }
}

fn is_about(rule: &WaitFor, wanted: &Wanted) -> bool {
    let key = wanted.key();
    key.kind == rule.kind
        && key.name == rule.name
        && rule
            .namespace
            .as_ref()
            .is_none_or(|it| *it == key.namespace)
        && rule
            .api_version
            .as_deref()
            .is_none_or(|it| api_group(it) == key.group)
}
