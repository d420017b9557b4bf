//! Which of a chart's hooks are pending, from what state says about its release.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use lodestate_model::{Hook, HookDeletion, HookPhase, Key, Mode, Object, json::text, names};
use serde_json::{Value, json};

use super::{
    context::{Context, Other},
    delete_check::{Candidate, DeleteCheck, Purpose, Verdict},
    migrations,
    observed::Read,
    records::RecordOperation,
    removal::Removal,
    scope::Scope,
};
use crate::{
    code::Code,
    error::{Error, Result},
    evaluate::{Evaluated, Wanted},
    hint::Hint,
    kinds, owner,
    state::{EntryId, Holders, HookState, State, StateChange},
};

/// A release that has hooks to run, or at least its [`HookState`] to bring up to date.
#[derive(Clone)]
pub(crate) struct PendingHooks {
    pub(crate) release: String,
    pub(crate) state: HookState,
    /// All its hooks, whatever their phase.
    pub(crate) hooks: Vec<Arc<Wanted>>,
    /// The phase before its objects are written or deleted, unless that has succeeded already.
    pub(crate) before: Option<HookPhase>,
    pub(crate) after: HookPhase,
    /// The digest of the wanted version.
    pub(crate) version: String,
}

/// One hook that is to run.
pub(crate) struct HookRun {
    pub(crate) wanted: Arc<Wanted>,
    pub(crate) phase: HookPhase,
    /// Whether it takes the place of someone else's object.
    pub(crate) adopts: bool,
    /// Whether the object of that name may be deleted.
    pub(crate) disposable: bool,
    /// The objects with data that its delete policies delete.
    pub(crate) at_stake: Vec<Key>,
    pub(crate) notes: Vec<String>,
    pub(crate) refusal: Option<Error>,
}

impl PendingHooks {
    /// What is pending for an instance of the project; nothing if it is as it was last applied.
    pub(crate) fn of(
        context: &Context,
        state: &State,
        instance: &str,
        evaluated: &Evaluated,
    ) -> Option<Self> {
        let release = evaluated.release.as_ref()?;
        let first = || {
            Some(HookState {
                target: evaluated.hooks.first()?.key().target.clone(),
                ..HookState::default()
            })
        };
        let mut state = state
            .values
            .hooks()
            .get(&release.name)
            .cloned()
            .or_else(first)?;
        instance.clone_into(&mut state.instance);
        // A chart's objects have a default namespace. The routes and policies around it
        // make no new version.
        let rendered = evaluated
            .objects
            .iter()
            .filter(|wanted| wanted.object.default_namespace.is_some());
        let is_routine = |it: &&Arc<Wanted>| !it.object.hook.iter().all(Hook::is_only_for_rollback);
        let digests: BTreeSet<_> = rendered
            .chain(evaluated.hooks.iter().filter(is_routine))
            .map(|wanted| &wanted.digest)
            .collect();
        let version = names::digest(&json!(digests));
        if state.applied.as_ref() == Some(&version) && state.begun.is_none() && !state.leaving {
            return None;
        }
        let (before, after) = if state.applied.is_none() && !release.upgrade {
            (HookPhase::PreInstall, HookPhase::PostInstall)
        } else if context.rollback.is_some() {
            (HookPhase::PreRollback, HookPhase::PostRollback)
        } else {
            (HookPhase::PreUpgrade, HookPhase::PostUpgrade)
        };
        if context.rollback.is_some() {
            state.made = &state.made - &std::mem::take(&mut state.newly_made);
        }
        let before = (state.begun.as_ref() != Some(&version)).then_some(before);
        Some(Self {
            release: release.name.clone(),
            state,
            hooks: evaluated.hooks.clone(),
            before,
            after,
            version,
        })
    }

    /// The releases that a run removes, given its `removals`.
    pub(super) fn of_removed(context: &Context, scope: &Scope, removals: &[&Removal]) -> Vec<Self> {
        let Context { desired, state, .. } = context;
        let wanted = desired
            .results()
            .filter_map(|(_, result)| Some(&result.release.as_ref()?.name));
        let wanted: HashSet<_> = wanted.collect();
        let removed = |(release, stored): (&String, &HookState)| {
            let mut records = state.inventory.instances.iter();
            let holder = records.find(|(_, record)| record.releases.contains(release));
            let instance = holder.map_or(&stored.instance, |(name, _)| name);
            let protected = desired
                .instances
                .get(instance)
                .is_some_and(|it| it.settings.protect)
                || removals
                    .iter()
                    .filter(|it| it.instance() == instance)
                    .any(|it| {
                        it.entry.protect
                            || it.is_serving
                            || (it.entry.adopted && context.rollback.is_some())
                    });
            let target = desired
                .targets
                .get(&stored.target)
                .filter(|_| scope.includes(instance) && !protected)?;
            let restore = |(hook, body): &(Hook, Value)| {
                let mut object = Object::new(target, Mode::Own, body.clone());
                object.hook = Some(hook.clone());
                Arc::new(Wanted::new(instance, object))
            };
            Some(Self {
                release: release.clone(),
                state: HookState {
                    instance: instance.clone(),
                    ..stored.clone()
                },
                hooks: stored.delete_hooks.iter().map(restore).collect(),
                before: (!stored.leaving).then_some(HookPhase::PreDelete),
                after: HookPhase::PostDelete,
                version: String::new(),
            })
        };
        state
            .values
            .hooks()
            .iter()
            .filter(|(release, _)| !wanted.contains(release))
            .filter_map(removed)
            .collect()
    }

    /// The hooks of a phase, in Helm's order.
    pub(crate) fn of_phase(&self, phase: HookPhase) -> Vec<(&Arc<Wanted>, &Hook)> {
        let all = self
            .hooks
            .iter()
            .filter_map(|wanted| Some((wanted, wanted.object.hook.as_ref()?)));
        let mut hooks: Vec<_> = all
            .filter(|(_, hook)| hook.phases.contains(&phase))
            .collect();
        hooks.sort_by_key(|(wanted, hook)| (hook.weight, &wanted.key().name));
        hooks
    }

    /// The operation that brings its [`HookState`] up to date, whether or not a hook runs.
    pub(crate) fn record(&self) -> RecordOperation {
        let is_removed = self.after == HookPhase::PostDelete;
        let note = if is_removed {
            "its release is removed"
        } else {
            "its release has a new version"
        };
        RecordOperation::of_instance(&self.state.instance, note)
    }

    /// The change that stores how far it has come.
    pub(crate) fn progress(&self) -> StateChange {
        StateChange::Hooks(self.release.clone(), Some(self.state.clone()))
    }

    /// Decides about each hook that is to run, in order.
    pub(super) async fn runs(&self, context: &Context) -> Result<Vec<HookRun>> {
        let mut runs = Vec::new();
        for phase in self.before.into_iter().chain([self.after]) {
            for (wanted, _) in self.of_phase(phase) {
                runs.push(HookRun::plan(context, wanted, phase).await?);
            }
        }
        Ok(runs)
    }
}

impl HookRun {
    /// Decides about one hook, as the cluster is now.
    pub(super) async fn plan(
        context: &Context,
        wanted: &Arc<Wanted>,
        phase: HookPhase,
    ) -> Result<Self> {
        let cluster = context.observed.cluster(wanted.target()).await?;
        let key = wanted.key();
        let live = match cluster
            .discovery()
            .nearest(key, wanted.object.api_version())?
        {
            Some(resource) => cluster.get(&resource, key, Read::Cached).await?,
            None => None,
        };
        let entry = context.state.inventory.entries.get(&wanted.entry_id);
        let uid = entry.and_then(|it| it.uid.as_deref());
        Self::decide(context, wanted, phase, live.as_deref(), uid).await
    }

    /// Decides about one hook, given the `live` object of its name and the `uid` that
    /// state has for that.
    pub(crate) async fn decide(
        context: &Context,
        wanted: &Arc<Wanted>,
        phase: HookPhase,
        live: Option<&Value>,
        uid: Option<&str>,
    ) -> Result<HookRun> {
        let mut run = HookRun {
            wanted: wanted.clone(),
            phase,
            adopts: false,
            disposable: false,
            at_stake: Vec::new(),
            notes: vec![title(phase)],
            refusal: None,
        };
        let Some(live) = live else { return Ok(run) };
        let key = wanted.key();
        let annotations = &live["metadata"]["annotations"];
        // Helm marks no hook as its own, and adopting a release replaces only those of an upgrade.
        let left_by_helm = !matches!(
            phase,
            HookPhase::PreInstall | HookPhase::PostInstall | HookPhase::BeforeRollout
        ) && annotations["helm.sh/hook"].is_string()
            && annotations[owner::ANNOTATION].is_null();
        run.adopts = !left_by_helm && !context.owner.owns(live, uid);
        if run.adopts {
            let hint = Hint::AdoptForHook(wanted.instance.clone());
            run.refusal = context.refuse_adoption(&wanted.instance, key, &Other::of(live), hint);
        }
        // One that is an ordinary object too is written as that, in its own turn.
        if context.desired.owner(key).is_some() {
            return Ok(run);
        }
        let protect = context
            .desired
            .instances
            .get(&wanted.instance)
            .is_some_and(|it| it.settings.protect);
        let holders = Holders {
            instances: vec![wanted.instance.clone()],
            protect,
            ..Holders::default()
        };
        let candidate = Candidate {
            purpose: Purpose::Hook,
            target: wanted.target(),
            key,
            live,
            holders: &holders,
        };
        let verdict = DeleteCheck::new(context).object(&candidate).await?;
        if let Verdict::Keep(loss) = &verdict
            && kinds::of(key).runs_as_hook()
        {
            let message = format!("{key} has to be deleted to run again, but {}", loss.text);
            let refusal = Error::of(Code::HoldsData, message);
            let refusal = if loss.firm {
                refusal.advise("Remove the claim's reference to its owner")
            } else {
                refusal.hint(Hint::DeleteData)
            };
            run.refusal.get_or_insert(refusal);
        }
        if let Verdict::Delete(loss) = verdict {
            run.disposable = true;
            let has_policy = wanted
                .object
                .hook
                .as_ref()
                .is_some_and(|hook| !hook.deletions.is_empty());
            if let Some(loss) = loss.filter(|_| has_policy) {
                run.notes.push(format!(
                    "its delete policy deletes it, though {}",
                    loss.text
                ));
                run.at_stake = loss.at_stake;
            }
        }
        Ok(run)
    }

    /// Whether it runs before its instance's objects are written or deleted.
    pub(super) fn is_pre(&self) -> bool {
        matches!(
            self.phase,
            HookPhase::PreInstall
                | HookPhase::PreUpgrade
                | HookPhase::PreRollback
                | HookPhase::PreDelete
                | HookPhase::BeforeRollout
        )
    }

    pub(super) fn is_for_removal(&self) -> bool {
        matches!(self.phase, HookPhase::PreDelete | HookPhase::PostDelete)
    }

    pub(crate) fn is_deleted(&self, when: HookDeletion) -> bool {
        self.wanted
            .object
            .hook
            .as_ref()
            .is_some_and(|hook| hook.deletions.contains(&when))
    }
}

/// Such as `pre-install hook`.
pub(crate) fn title(phase: HookPhase) -> String {
    match phase {
        HookPhase::BeforeRollout => "beforeRollout".to_owned(),
        _ => format!("{} hook", text(&json!(phase))),
    }
}

/// The objects that hooks have made or will make for an instance, and that stay as long as it does.
pub(crate) fn entry_ids(context: &Context, evaluated: &Evaluated) -> Vec<EntryId> {
    let stored = evaluated
        .release
        .as_ref()
        .and_then(|release| context.state.values.hooks().get(&release.name));
    let made = stored.into_iter().flat_map(|stored| {
        let stays = |key: &&Key| context.rollback.is_none() || !stored.newly_made.contains(key);
        stored.made.iter().filter(stays).map(EntryId::owned)
    });
    evaluated
        .hooks
        .iter()
        .chain(migrations::due(context, evaluated))
        .map(|wanted| wanted.entry_id.clone())
        .chain(made)
        .collect()
}
