//! Which of a chart's hooks are due, from what state says about its release.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use lodestate_model::{Evaluation, Hook, HookPhase, Identity, Key, Mode, Object, names, project::Instance};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Work, present};
use crate::{
    Action, Change, Result,
    evaluate::{Evaluated, Wanted},
    kinds::{self, text},
    owner,
    run::Run,
    state::Slot,
};

/// Starts the name of the stored value that holds a [`Life`]. The name of the stored render follows.
pub(crate) const PREFIX: &str = "hooks:";

/// How far a release with hooks has come.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Life {
    /// The instance that last applied it.
    pub(crate) instance: String,
    /// The id of its cluster.
    pub(crate) target: String,
    /// The digest of the version whose post hooks have succeeded.
    pub(crate) applied: Option<String>,
    /// The digest of a version whose pre hooks have succeeded, and whose post hooks have not.
    pub(crate) begun: Option<String>,
    /// The objects that its hooks have made for good. Charts count on these outliving their template.
    pub(crate) made: BTreeSet<Key>,
    /// Its delete hooks, which run when the chart may no longer be at hand.
    pub(crate) farewell: Vec<(Hook, Value)>,
    /// Whether its pre-delete hooks have succeeded.
    pub(crate) leaving: bool,
}

impl Life {
    fn load(run: &Run, name: &str) -> Result<Option<Self>> {
        let stored = run.values().lock().get(name).cloned();
        Ok(stored.map(|stored| Self::deserialize(&*stored)).transpose()?)
    }
}

/// A release that has hooks to run, or at least its [`Life`] to bring up to date.
#[derive(Clone)]
pub(crate) struct Due {
    /// The name of its stored value.
    pub(crate) name: String,
    pub(crate) life: Life,
    /// All its hooks, whatever their phase.
    pub(crate) hooks: Vec<Arc<Wanted>>,
    /// The phase before its objects are written or deleted, unless that has succeeded already.
    pub(crate) before: Option<HookPhase>,
    pub(crate) after: HookPhase,
    /// The digest of the wanted version.
    pub(crate) digest: String,
}

impl Due {
    /// What is due for an instance of the project; nothing if it is as it was last applied.
    pub(crate) fn of(run: &Run, index: usize, evaluated: &Evaluated) -> Result<Option<Self>> {
        let Some(name) = evaluated.remembered.iter().find(|name| name.starts_with(PREFIX)) else {
            return Ok(None);
        };
        let mut life = match (Life::load(run, name)?, evaluated.hooks.first()) {
            (Some(life), _) => life,
            (None, Some(hook)) => Life { target: hook.key().target.clone(), ..Life::default() },
            (None, None) => return Ok(None),
        };
        life.instance = run.name(index).to_owned();
        // A chart's objects have a default namespace. The routes and policies around it make no new version.
        let rendered = evaluated.objects.iter().filter(|wanted| wanted.object.default_namespace.is_some());
        let digests: BTreeSet<_> = rendered.chain(&evaluated.hooks).map(|wanted| &wanted.digest).collect();
        let digest = names::digest(&json!(digests));
        if life.applied.as_ref() == Some(&digest) && life.begun.is_none() && !life.leaving {
            return Ok(None);
        }
        let (before, after) = if life.applied.is_some() || run.charts.is_upgrade(&name[PREFIX.len()..]) {
            (HookPhase::PreUpgrade, HookPhase::PostUpgrade)
        } else {
            (HookPhase::PreInstall, HookPhase::PostInstall)
        };
        let before = (life.begun.as_ref() != Some(&digest)).then_some(before);
        Ok(Some(Self { name: name.clone(), life, hooks: evaluated.hooks.clone(), before, after, digest }))
    }

    /// The hooks of a phase, in Helm's order.
    pub(crate) fn hooks(&self, phase: HookPhase) -> Vec<(&Arc<Wanted>, &Hook)> {
        let all = self.hooks.iter().filter_map(|wanted| Some((wanted, wanted.object.hook.as_ref()?)));
        let mut hooks: Vec<_> = all.filter(|(_, hook)| hook.phases.contains(&phase)).collect();
        hooks.sort_by_key(|(wanted, hook)| (hook.weight, &wanted.key().name));
        hooks
    }

    /// Why a hook may not take the place of `live`, if it may not.
    pub(crate) fn refusal(&self, run: &Run, wanted: &Wanted, live: &Value) -> Option<String> {
        let (annotations, instance) = (&live["metadata"]["annotations"], &self.life.instance);
        let ours = run.owner.owns(live, run.entry(&wanted.slot).and_then(|entry| entry.uid).as_deref());
        // Helm marks no hook as its own, and adopting a release replaces only those of an upgrade.
        let left_by_helm = self.after != HookPhase::PostInstall
            && annotations["helm.sh/hook"].is_string()
            && annotations[owner::ANNOTATION].is_null();
        (!ours && !left_by_helm && !run.options.adopt.covers(instance)).then(|| {
            let other = owner::describe_other(live);
            format!("{} exists and {other}. Pass --adopt={instance} to let a hook replace it", wanted.key())
        })
    }

    pub(crate) fn change(&self, run: &Run, wanted: &Wanted, phase: HookPhase) -> Change {
        let (instance, target) = (&self.life.instance, &wanted.object.target);
        present::change(run, instance, Action::Run, target, wanted.key(), &[title(phase)], Vec::new())
    }

    pub(crate) fn store(&self, run: &Run) -> Result<()> {
        run.values().lock().insert(self.name.clone(), Arc::new(serde_json::to_value(&self.life)?));
        Ok(())
    }

    fn pending(&self) -> impl Iterator<Item = (HookPhase, &Arc<Wanted>)> {
        let phases = self.before.into_iter().chain([self.after]);
        phases.flat_map(|phase| self.hooks(phase).into_iter().map(move |(wanted, _)| (phase, wanted)))
    }
}

/// Has state keep the stored `renders` of an instance, and the [`Life`] of its release.
pub(crate) fn remember(identity: &Identity, renders: Vec<String>, evaluation: &mut Evaluation) {
    let has_hooks = evaluation.objects.iter().any(|object| object.hook.is_some());
    let release = renders.first().or(has_hooks.then_some(&identity.original));
    evaluation.remembered.extend(release.map(|release| format!("{PREFIX}{release}")));
    evaluation.remembered.extend(renders);
}

/// Such as `pre-install hook`.
pub(crate) fn title(phase: HookPhase) -> String {
    format!("{} hook", text(&json!(phase)))
}

/// Whether a hook of this kind does its work by running, rather than by being there.
pub(crate) fn runs(key: &Key) -> bool {
    kinds::is_job(key) || key.is("", "Pod")
}

/// The objects that hooks have made or will make for this instance, and that stay as long as it does.
pub(crate) fn lasting(run: &Run, evaluated: &Evaluated) -> Result<Vec<Slot>> {
    let mut slots: Vec<_> = evaluated.hooks.iter().map(|wanted| wanted.slot.clone()).collect();
    for name in evaluated.remembered.iter().filter(|name| name.starts_with(PREFIX)) {
        slots.extend(Life::load(run, name)?.iter().flat_map(|life| &life.made).map(Slot::owned));
    }
    Ok(slots)
}

impl Work {
    /// Finds the install and upgrade hooks that are due.
    pub(super) async fn decide_hooks(&mut self, refusals: &mut Vec<String>) -> Result<()> {
        for (index, evaluated) in self.pass.results().filter(|(index, _)| self.selected[*index]) {
            self.hooks.extend(Due::of(&self.run, index, evaluated)?);
        }
        let mut seen = HashSet::new();
        let pending: Vec<_> =
            self.hooks.iter().flat_map(|due| due.pending().map(move |(_, wanted)| (due, wanted))).collect();
        for (due, wanted) in pending {
            let (cluster, key) = (self.run.cluster(&wanted.object.target)?, wanted.key());
            if seen.insert(key)
                && let Some(resource) = cluster.discovery().nearest(key, wanted.object.api_version())?
                && let Some(live) = cluster.live(&resource, key).await?
            {
                refusals.extend(due.refusal(&self.run, wanted, &live));
            }
        }
        Ok(())
    }

    /// Finds the releases that this run removes. Their objects' removals must have been decided.
    pub(super) fn decide_farewells(&mut self) -> Result<()> {
        let run = self.run.clone();
        let wanted: HashSet<_> =
            self.pass.results().flat_map(|(_, evaluated)| &evaluated.remembered).collect();
        let is_over = |name: &&String| name.starts_with(PREFIX) && !wanted.contains(name);
        let over: Vec<_> = run.values().lock().keys().filter(is_over).cloned().collect();
        for name in over {
            let mut life = Life::load(&run, &name)?.unwrap_or_default();
            let inventory = run.state()?.inventory.lock();
            if let Some((holder, _)) =
                inventory.instances.iter().find(|(_, record)| record.values.contains(&name))
            {
                life.instance.clone_from(holder);
            }
            let protects = |instance: &Instance| instance.name == life.instance && instance.settings.protect;
            let protected = run.project.instances.iter().any(protects)
                || self
                    .removals
                    .iter()
                    .any(|removal| removal.entry.protect && removal.instance() == life.instance);
            let target = run.provided.lock().get(&life.target).cloned();
            let Some(target) = target.filter(|_| self.covers(&life.instance) && !protected) else { continue };
            let restore = |(hook, body): &(Hook, Value)| {
                let mut object = Object::new(&target, Mode::Own, body.clone());
                object.hook = Some(hook.clone());
                // Its instance is no longer in the project, so there is no index to give.
                let (slot, instance) = (Slot::owned(&object.key()), usize::MAX);
                Arc::new(Wanted { slot, object, instance, digest: String::new(), pending: false })
            };
            let (hooks, before) = (
                life.farewell.iter().map(restore).collect(),
                (!life.leaving).then_some(HookPhase::PreDelete),
            );
            self.farewells.push(Due {
                name,
                life,
                hooks,
                before,
                after: HookPhase::PostDelete,
                digest: String::new(),
            });
        }
        Ok(())
    }

    /// Puts each hook that is due before or after the other changes of its instance.
    pub(super) fn show_hooks(&self, changes: &mut Vec<Change>) {
        for due in self.hooks.iter().chain(&self.farewells) {
            let is_its = |change: &Change| change.instance == due.life.instance;
            let shown = |phase| {
                due.hooks(phase).into_iter().map(move |(wanted, _)| due.change(&self.run, wanted, phase))
            };
            let start = changes.iter().position(is_its).unwrap_or(changes.len());
            let end = start + changes[start..].iter().take_while(|change| is_its(change)).count();
            changes.splice(end..end, shown(due.after));
            changes.splice(start..start, due.before.into_iter().flat_map(shown));
        }
    }
}
