//! Deciding about what the inventory has and the project no longer wants.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashSet},
};

use futures::future::join_all;
use lodestate_model::{Key, Target};
use serde_json::Value;

pub(crate) use super::keep::Survey;
use super::{
    diff,
    keep::{Reason, has_keep_policy},
    patch::Rewrite,
};
use crate::{
    Action, Error, FieldChange, Result, kinds,
    kube::{Resource, Write},
    owner,
    run::Run,
    state::{Entry, Slot},
};

/// The decision about one entry.
#[derive(Clone)]
pub(crate) struct Removal {
    pub(crate) slot: Slot,
    pub(crate) entry: Entry,
    pub(crate) target: Target,
    /// `Delete`, `Unpatch` or `Keep`; none if there is only the entry to drop.
    pub(crate) action: Option<Action>,
    pub(crate) note: Option<String>,
    pub(crate) fields: Vec<FieldChange>,
    /// The object's kind and its state when it was decided about, if it is in a cluster.
    pub(crate) live: Option<(Resource, Value)>,
    /// The depth of the shallowest instance that had it.
    pub(crate) depth: usize,
}

impl Removal {
    pub(crate) fn instance(&self) -> &str {
        self.entry.instances.first().map_or("", String::as_str)
    }

    /// Whether this is more than an object that was kept before and still is.
    pub(crate) fn is_news(&self) -> bool {
        self.action != Some(Action::Keep) || self.entry.kept != self.note
    }

    /// Removal goes by rising wave: dependents before what they need, and what holds other objects last.
    pub(crate) fn wave(&self) -> (bool, Reverse<usize>, Reverse<u8>) {
        let is_container = kinds::is_container(&self.slot.key);
        (
            is_container,
            Reverse(if is_container { 0 } else { self.depth }),
            Reverse(kinds::rank(&self.slot.key)),
        )
    }

    /// Keeps the object for `reason`, unless that yields to `--delete-data` and the flag was given.
    pub(crate) fn keep(&mut self, run: &Run, reason: Option<Reason>) {
        let permitted = self.entry.instances.iter().any(|instance| run.options.delete_data.covers(instance));
        match reason {
            Some(reason) if reason.firm => (self.action, self.note) = (Some(Action::Keep), Some(reason.text)),
            Some(reason) if permitted => self.note = Some(reason.text),
            Some(reason) => {
                (self.action, self.note) =
                    (Some(Action::Keep), Some(format!("{}; --delete-data deletes it", reason.text)))
            }
            None => {}
        }
    }
}

/// Decides about the `unwanted` entries. Those of a cluster or provider that the project no longer has
/// become `refusals`. `wanted` is all that the project still wants.
pub(super) async fn decide(
    run: &Run,
    unwanted: Vec<(Slot, Entry)>,
    wanted: Vec<Key>,
    destroy: bool,
    refusals: &mut Vec<String>,
) -> Result<Vec<Removal>> {
    // Why something was kept can only have changed if something else goes, or if the user asks.
    let reconsider = destroy
        || run.options.delete_data != crate::Permit::Nobody
        || unwanted.iter().any(|(_, entry)| entry.kept.is_none());
    let (mut decisions, mut stranded) = (Vec::new(), BTreeMap::<_, BTreeSet<_>>::new());
    for (slot, entry) in unwanted {
        match run.provided.lock().get(&slot.key.target).cloned() {
            Some(target) => {
                let records = &run.state()?.inventory.lock().instances;
                let depth = entry
                    .instances
                    .iter()
                    .filter_map(|name| Some(records.get(name)?.depth))
                    .min()
                    .unwrap_or(0);
                let removal = Removal {
                    slot,
                    entry,
                    target,
                    action: None,
                    note: None,
                    fields: Vec::new(),
                    live: None,
                    depth,
                };
                decisions.push(decide_one(run, removal, reconsider));
            }
            None => stranded.entry(slot.key.target).or_default().extend(entry.instances),
        }
    }
    for (id, instances) in stranded {
        let name = run.state()?.inventory.lock().targets.get(&id).cloned().unwrap_or(id);
        let instances = instances.into_iter().collect::<Vec<_>>().join(" ");
        refusals.push(format!(
            "the project still has objects in `{name}`, and no instance connects to it any more. Put that instance back until \
             they are removed, or leave them there with `lodestate forget {instances}`"
        ));
    }
    let mut removals = join_all(decisions).await.into_iter().collect::<Result<Vec<_>>>()?;

    let survey = survey(run, &removals, wanted)?;
    let mut looks = Vec::new();
    for removal in &mut removals {
        looks.push(look_inside(run, &survey, removal));
    }
    join_all(looks).await.into_iter().collect::<Result<()>>()?;
    Ok(removals)
}

/// A survey in which `removals` go as decided, and the rest of the inventory stays with the `wanted`.
pub(crate) fn survey(run: &Run, removals: &[Removal], mut wanted: Vec<Key>) -> Result<Survey> {
    let owned = removals.iter().filter(|removal| removal.slot.patcher.is_none());
    let leaving: HashSet<_> = owned
        .clone()
        .filter(|removal| removal.action != Some(Action::Keep))
        .map(|removal| &removal.slot)
        .collect();
    let going = owned
        .filter(|removal| removal.action == Some(Action::Delete))
        .map(|removal| removal.slot.key.clone())
        .collect();
    let inventory = run.state()?.inventory.lock();
    wanted.extend(
        inventory
            .entries
            .keys()
            .filter(|slot| slot.patcher.is_none() && !leaving.contains(slot))
            .map(|slot| slot.key.clone()),
    );
    Ok(Survey::new(going, wanted))
}

/// Keeps a namespace or definition that would take something with it.
pub(crate) async fn look_inside(run: &Run, survey: &Survey, removal: &mut Removal) -> Result<()> {
    if let (Some(Action::Delete), Some((_, live)), true) =
        (removal.action, &removal.live, kinds::is_container(&removal.slot.key))
    {
        let reason = survey.reason(&*run.cluster(&removal.target)?, &removal.slot.key, live).await;
        removal.keep(run, reason);
    }
    Ok(())
}

async fn decide_one(run: &Run, mut removal: Removal, reconsider: bool) -> Result<Removal> {
    let key = removal.slot.key.clone();
    let decided = if removal.target.is_cluster() {
        in_cluster(run, &mut removal).await
    } else {
        outside(run, &mut removal).await
    };
    decided.map_err(|error| {
        Error::new(format!("cannot tell whether {key} is still there: {error}. If it is gone for good, run `lodestate forget {}`", removal.instance()))
    })?;
    if removal.action == Some(Action::Delete) {
        let protects = |name: &String| {
            run.project.instances.iter().any(|instance| instance.settings.protect && instance.name == *name)
        };
        let reason = match &removal.live {
            _ if removal.entry.protect || removal.entry.instances.iter().any(protects) => {
                Some(Reason::firm("it is protected"))
            }
            _ if !reconsider => removal.entry.kept.clone().map(Reason::firm),
            Some((_, live)) if has_keep_policy(live) => {
                Some(Reason::firm("it has the resource policy `keep`"))
            }
            _ => kinds::is_storage(&key).then(|| Reason::data("it holds data")),
        };
        removal.keep(run, reason);
    }
    Ok(removal)
}

async fn outside(run: &Run, removal: &mut Removal) -> Result<()> {
    if run.options.sandbox {
        (removal.action, removal.note) = (Some(Action::Delete), Some("only planned".into()));
    } else if let Some(found) =
        run.provider(&removal.target.provider)?.read(&removal.target, &removal.slot.key).await?
        && found.owners.contains(&run.owner.name)
    {
        removal.action = Some(Action::Delete);
        removal.note =
            (found.owners.len() > 1).then(|| "it stays for the other projects that share it".into());
    }
    Ok(())
}

async fn in_cluster(run: &Run, removal: &mut Removal) -> Result<()> {
    let (cluster, key) = (run.cluster(&removal.target)?, &removal.slot.key);
    let Some(resource) = cluster.discovery().nearest(key, &removal.entry.api_version)? else { return Ok(()) };
    let Some(live) = cluster.live(&resource, key).await? else { return Ok(()) };
    let place = &run.state()?.place;
    if let Some(patcher) = &removal.slot.patcher {
        let Some(rewrite) = Rewrite::undoing(run, &removal.slot, &live) else { return Ok(()) };
        removal.action = Some(Action::Unpatch);
        match cluster.api.apply(&resource, key, &rewrite.body, patcher, Write::DryRun).await {
            Ok(after) => removal.fields = diff::between(&live, &after),
            Err(_) => removal.note = Some(super::step::UNCHECKED.into()),
        }
    } else if !run.owner.owns(&live, removal.entry.uid.as_deref()) {
        removal.note = removal
            .entry
            .uid
            .as_ref()
            .map(|_| format!("{key} is left alone: the one there now {}", owner::describe_other(&live)));
    } else if kinds::is_namespace(key) && key.name == place.namespace && key.target == place.cluster.id {
        removal.note = Some(format!("{key} is left alone: projects keep their state in it"));
    } else {
        removal.action = Some(Action::Delete);
    }
    removal.live = Some((resource, live));
    Ok(())
}
