//! Deciding about what the inventory has and the project no longer wants.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use futures::future::try_join_all;
use lodestate_model::{Key, Mode};
use serde_json::Value;

use super::{
    Removal, Work, diff,
    keep::{Reason, Survey},
    patch::Rewrite,
    removal::successor,
    step::UNCHECKED,
    volumes::{self, Volumes},
};
use crate::{
    Action, Error, Result, kinds,
    kube::{Resource, Write, fields},
    run::Run,
    state::{Entry, Slot},
};

/// The server refuses to delete these.
const PERMANENT_NAMESPACES: &[&str] = &["default", "kube-public", "kube-system"];

struct Pruning<'a> {
    work: &'a Work,
    run: &'a Run,
    /// The objects that the project patches or reads, each with an instance that does.
    used: HashMap<&'a Key, &'a str>,
    volumes: Volumes,
}

/// Decides about the `unwanted` entries. Those of a cluster or provider that the project no longer has
/// become `refusals`.
pub(super) async fn decide(
    work: &Work,
    unwanted: Vec<(Slot, Entry)>,
    refusals: &mut Vec<String>,
) -> Result<Vec<Removal>> {
    let run = &*work.run;
    let mut used = HashMap::new();
    for (index, result) in work.pass.results().filter(|_| !work.destroy) {
        let patches = result.objects.iter().filter(|wanted| wanted.object.mode == Mode::Patch);
        used.extend(patches.chain(&result.reads).map(|wanted| (wanted.key(), run.name(index))));
    }
    let pruning = Pruning { work, run, used, volumes: Volumes::default() };
    let (mut removals, mut decisions) = (reachable(run, unwanted, refusals)?, Vec::new());
    for removal in &mut removals {
        decisions.push(pruning.decide(removal));
    }
    let claims = try_join_all(decisions).await?;
    removals.extend(claims.into_iter().flatten());

    let staying = work.wanted_keys().into_iter().chain(pruning.used.into_keys().cloned()).collect();
    let (survey, mut looks) = (Survey::new(run, &removals.iter().collect::<Vec<_>>(), staying)?, Vec::new());
    for removal in &mut removals {
        looks.push(survey.look_inside(run, removal));
    }
    try_join_all(looks).await?;
    Ok(removals)
}

/// An undecided removal for each entry that the project holds credentials for.
fn reachable(run: &Run, unwanted: Vec<(Slot, Entry)>, refusals: &mut Vec<String>) -> Result<Vec<Removal>> {
    let (provided, inventory) = (run.provided.lock(), run.state()?.inventory.lock());
    let (mut removals, mut stranded) = (Vec::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for (slot, entry) in unwanted {
        let depths = entry.instances.iter().filter_map(|name| Some(inventory.instances.get(name)?.depth));
        let depth = depths.min().unwrap_or(0);
        match provided.get(&slot.key.target) {
            Some(target) => removals.push(Removal::new(slot, entry, target.clone(), depth)),
            None => stranded.entry(slot.key.target).or_default().extend(entry.instances),
        }
    }
    for (id, instances) in stranded {
        let (name, instances) =
            (inventory.targets.get(&id).unwrap_or(&id), Vec::from_iter(instances).join(" "));
        refusals.push(format!(
            "the project still has objects in `{name}`, and no instance connects to it any more. Put that \
             instance back until they are removed, or leave them there with `lodestate forget {instances}`"
        ));
    }
    Ok(removals)
}

impl Pruning<'_> {
    /// Decides about `removal`, and returns the removals of the claims that it leaves behind.
    async fn decide(&self, removal: &mut Removal) -> Result<Vec<Removal>> {
        let (run, key) = (self.run, removal.slot.key.clone());
        let found = if removal.target.is_cluster() {
            self.in_cluster(removal).await
        } else {
            self.outside(removal).await
        };
        found.map_err(|error| {
            Error::new(format!(
                "cannot tell whether {key} is still there: {error}. If it is gone for good, run `lodestate forget {}`",
                removal.entry.instances.join(" ")
            ))
        })?;
        if matches!(removal.action, Some(Action::Delete | Action::Keep)) {
            self.spare(removal);
        }
        let (Some(Action::Delete), Some((_, live))) = (removal.action, &removal.live) else {
            return Ok(Vec::new());
        };
        let cluster = run.cluster(&removal.target)?;
        let about = |error: Error| error.about(&key);
        let made = self.volumes.made_for(&cluster, &key, live).await.map_err(about)?;
        let at_stake = self.volumes.at_stake(&cluster, &key, live).await.map_err(about)?;
        removal.keep(run, at_stake);
        removal.lighten();

        let mut claims = Vec::new();
        for live in made.into_iter().filter(|_| removal.action == Some(Action::Delete)) {
            let mut claim = removal.of_claim(volumes::resource(), live.clone());
            let is_known =
                run.entry(&claim.slot).is_some() || self.work.claims.slots.contains_key(&claim.slot);
            if !is_known && !self.is_taken_back(&claim) {
                claim.judge(run, &live);
                self.spare(&mut claim);
                claims.extend(claim.action.is_some().then_some(claim));
            }
        }
        Ok(claims)
    }

    /// Overrules a deletion for what the project says.
    fn spare(&self, removal: &mut Removal) {
        let (run, key) = (self.run, &removal.slot.key);
        let successors: Vec<_> = removal.entry.instances.iter().map(|name| successor(run, name)).collect();
        // Only an apply lifts protection: a destroy goes on even if the project cannot be read.
        let lifted = !self.work.destroy && successors.iter().all(Option::is_some);
        let protected =
            (removal.entry.protect && !lifted) || successors.iter().flatten().any(|it| it.settings.protect);
        match self.used.get(key) {
            _ if self.is_taken_back(removal) => removal.set(Action::Record, "it was kept, and is taken back"),
            Some(user) if successors.iter().flatten().any(|it| it.name == *user) => {
                removal.set(
                    Action::Record,
                    "it is only patched or read now, and no longer the project's to delete",
                );
            }
            _ if protected && !(removal.entry.mode == Mode::Ensure && kinds::is_namespace(key)) => {
                removal.set(
                    Action::Keep,
                    "it is protected; to delete it, first apply its instance without `protect`",
                );
            }
            Some(user) => removal.keep(run, Some(Reason::firm(format!("`{user}` still uses it")))),
            None => {}
        }
    }

    /// Whether it is a StatefulSet's claim, and the project wants that set.
    fn is_taken_back(&self, removal: &Removal) -> bool {
        let key = &removal.slot.key;
        removal.is_claim_of_set()
            && self.work.claims.slots.values().map(|claim| &claim.wanted).any(|set| {
                volumes::is_set(set.key())
                    && kinds::namespace_of(set.key()) == kinds::namespace_of(key)
                    && volumes::is_named_for(set.body(), &key.name)
            })
    }

    async fn outside(&self, removal: &mut Removal) -> Result<()> {
        let (run, target) = (self.run, &removal.target);
        if run.options.sandbox {
            removal.set(Action::Delete, "only planned");
        } else if let Some(found) = run.provider(&target.provider)?.read(target, &removal.slot.key).await?
            && found.owners.contains(run.owner.name())
        {
            removal.action = Some(Action::Delete);
            removal.note =
                (found.owners.len() > 1).then(|| "it stays for the other projects that share it".into());
        }
        Ok(())
    }

    async fn in_cluster(&self, removal: &mut Removal) -> Result<()> {
        let (cluster, key) = (self.run.cluster(&removal.target)?, &removal.slot.key);
        let Some(resource) = cluster.discovery().nearest(key, &removal.entry.api_version)? else {
            return Ok(());
        };
        let Some(mut live) = cluster.live(&resource, key).await? else { return Ok(()) };
        let place = &self.run.state()?.place;
        if removal.slot.patcher.is_some() {
            self.unpatch(removal, &resource, &live).await?;
        } else if kinds::is_namespace(key) && key.name == place.namespace && key.target == place.cluster.id {
            removal.note = Some(format!("{key} is left alone: projects keep their state in it"));
        } else if kinds::is_namespace(key) && PERMANENT_NAMESPACES.contains(&key.name.as_str()) {
            removal.note = Some(format!("{key} is left alone: it is part of Kubernetes"));
        } else {
            removal.judge(self.run, &live);
        }
        // One that is shared takes no room of its own.
        Arc::get_mut(&mut live).into_iter().for_each(fields::strip);
        removal.live = Some((resource, live));
        Ok(())
    }

    async fn unpatch(&self, removal: &mut Removal, resource: &Resource, live: &Value) -> Result<()> {
        let (slot, claims) = (&removal.slot, &self.work.claims);
        crate::exposure::recall(&self.run.masker, live);
        let Some(rewrite) = Rewrite::undoing(self.run, claims, slot, live) else { return Ok(()) };
        let (cluster, patcher) =
            (self.run.cluster(&removal.target)?, slot.patcher.as_deref().unwrap_or_default());
        let Ok(mut after) =
            cluster.api.apply(resource, &slot.key, &rewrite.body, patcher, Write::DryRun).await
        else {
            removal.set(Action::Unpatch, UNCHECKED);
            return Ok(());
        };
        // The patches that stay are written first, and hold on to what they set.
        let staying = self.work.steps.values().map(|step| &step.wanted);
        let staying: Vec<_> =
            staying.filter(|it| it.slot.key == slot.key && it.slot.patcher.is_some()).collect();
        for path in fields::leaves(&fields::owned(live, |manager| manager == patcher)) {
            if let Some(value) = fields::get(live, path)
                && staying.iter().any(|patch| fields::get(patch.body(), path).is_some())
            {
                fields::set(&mut after, path, value.clone());
            }
        }
        (removal.action, removal.fields) = (Some(Action::Unpatch), diff::between(live, &after));
        Ok(())
    }
}
