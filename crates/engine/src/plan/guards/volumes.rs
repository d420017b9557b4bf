//! A workload that starts on an empty PersistentVolumeClaim, while the one with its data
//! stays behind, looks healthy and has lost everything.

use std::{collections::HashSet, sync::Arc};

use lodestate_model::{Key, Mode, json::items};
use serde_json::Value;

use super::{
    live::{read, read_even_terminating},
    names,
};
use crate::{
    code::Code,
    error::{Error, Result},
    evaluate::Evaluated,
    hint::Hint,
    kinds::{self, Lifetime, pods},
    plan::{context::Context, decision::Decision, operations::Plan},
    report::Action,
    state::{Entry, EntryId},
};

/// A workload that the project no longer wants.
pub(super) struct Leaving<'a> {
    pub(super) key: &'a Key,
    instance: &'a str,
    pub(super) live: Arc<Value>,
}

/// A PersistentVolumeClaim that may have a workload's data, and the instance that had it.
type Old<'a> = (Key, &'a str);

pub(super) async fn refusals(context: &Context, plan: &Plan) -> Result<Vec<Error>> {
    let changing = plan.objects.values().filter(|decision| {
        let wanted = &decision.wanted;
        decision.action.is_some()
            && wanted.object.mode == Mode::Own
            && keeps_running(wanted.key())
            && !context.permits.replace.allows(&wanted.instance)
            && !(pods::pvcs(wanted.key(), wanted.body()).is_empty() && emptied(decision).is_empty())
    });
    let changing: Vec<_> = changing.collect();
    if changing.is_empty() {
        return Ok(Vec::new());
    }
    let leaving = leaving(context).await?;
    let wanted = context.desired.objects.values().map(|it| &it.wanted);
    let mounted: HashSet<_> = wanted
        .filter(|it| keeps_running(it.key()))
        .flat_map(|it| pods::pvcs(it.key(), it.body()))
        .collect();
    let is_deleted = |pvc: &Key| {
        let removal = plan.removals.get(&EntryId::owned(pvc));
        removal.is_some_and(|it| it.action == Some(Action::Delete))
    };
    let mut refusals = Vec::new();
    for decision in changing {
        let mut behind = Vec::new();
        for old in predecessors(context, decision, &leaving) {
            if !mounted.contains(&old.0) && !is_deleted(&old.0) && exists(context, &old.0).await? {
                behind.push(old);
            }
        }
        if behind.is_empty() {
            continue;
        }
        let emptied = emptied(decision);
        if let Some((old, _)) = behind.iter().find(|(old, _)| emptied.contains(&&*old.name)) {
            let way = format!("have it mount the claim `{}`", old.name);
            refusals.push(refusal(decision, "an emptyDir", old, &way));
            continue;
        }
        for new in pods::pvcs(decision.wanted.key(), decision.wanted.body()) {
            // Of several, such as those of a `forEach`, the one whose name is most alike.
            let likeness = |(old, _): &&Old<'_>| {
                let [old, new] = [&old.name, &new.name].map(|it| it.bytes());
                let is_same = |(old, new): &(u8, u8)| old == new;
                let start = old.clone().zip(new.clone()).take_while(is_same).count();
                start + old.rev().zip(new.rev()).take_while(is_same).count()
            };
            if let Some(old) = behind.iter().rev().max_by_key(likeness)
                && !exists(context, &new).await?
            {
                let way = way_to_keep(context, decision, &new, old);
                refusals.push(refusal(decision, &format!("the empty {new}"), &old.0, &way));
                break;
            }
        }
    }
    Ok(refusals)
}

/// The claims of the live workload whose volumes become an `emptyDir`.
fn emptied(decision: &Decision) -> Vec<&str> {
    let wanted = &decision.wanted;
    let volumes = |workload| items(&pods::spec(wanted.key(), workload)["volumes"]).iter();
    let is_emptied = |old: &&Value| {
        volumes(wanted.body()).any(|new| new["name"] == old["name"] && new["emptyDir"].is_object())
    };
    let old = decision.live().into_iter().flat_map(volumes);
    old.filter(is_emptied)
        .filter_map(|old| old["persistentVolumeClaim"]["claimName"].as_str())
        .collect()
}

fn keeps_running(key: &Key) -> bool {
    let kind = kinds::of(key);
    kind.pod_template.is_some() && kind.lifetime != Lifetime::Job
}

fn unwanted(context: &Context) -> impl Iterator<Item = (&Key, &Entry)> {
    let entries = context.state.inventory.entries.iter();
    entries
        .filter(|(id, _)| id.patcher.is_none() && !context.desired.objects.contains_key(*id))
        .map(|(entry_id, entry)| (&entry_id.key, entry))
}

/// With `--target` too, since a later run would remove them without a word. One that is being
/// deleted may still have pods.
pub(super) async fn leaving(context: &Context) -> Result<Vec<Leaving<'_>>> {
    let mut leaving = Vec::new();
    for (key, entry) in unwanted(context).filter(|(key, _)| keeps_running(key)) {
        if let Some(live) = read_even_terminating(context, key, &entry.api_version).await? {
            let instance = entry.instances.first().map_or("", String::as_str);
            leaving.push(Leaving {
                key,
                instance,
                live,
            });
        }
    }
    Ok(leaving)
}

/// The instances that are leaving the project, each with a claim of theirs that `result` mounts.
pub(super) async fn taken_over<'a>(
    context: &'a Context,
    result: &Evaluated,
) -> Result<Vec<Old<'a>>> {
    let workloads = result.objects.iter().filter(|it| keeps_running(it.key()));
    let mounted = Vec::from_iter(workloads.flat_map(|it| pods::pvcs(it.key(), it.body())));
    if mounted.is_empty() {
        return Ok(Vec::new());
    }
    let mut taken = Vec::new();
    for old in leaving(context).await? {
        let claims = pods::pvcs(old.key, &old.live).into_iter();
        taken.extend(
            claims
                .filter(|it| mounted.contains(it))
                .map(|it| (it, old.instance)),
        );
    }
    Ok(taken)
}

/// The claims that the workload of `decision` has had, perhaps under another name or kind.
fn predecessors<'a>(
    context: &'a Context,
    decision: &'a Decision,
    leaving: &[Leaving<'a>],
) -> Vec<Old<'a>> {
    let wanted = &decision.wanted;
    let instance = wanted.instance.as_str();
    let is_own = |name: &str| {
        context
            .desired
            .instances
            .successor(name)
            .is_some_and(|it| it.name == instance)
    };
    let of = |key, live, instance| {
        pods::pvcs(key, live)
            .into_iter()
            .map(move |pvc| (pvc, instance))
    };
    if let Some(live) = decision.live() {
        return of(wanted.key(), live, instance).collect();
    }
    // An unrelated workload that leaves in the same run runs other programs.
    let programs = pods::image_names(wanted.key(), wanted.body());
    let same = leaving.iter().filter(|old| {
        is_own(old.instance) || !pods::image_names(old.key, &old.live).is_disjoint(&programs)
    });
    let mut old: Vec<_> = same
        .flat_map(|old| of(old.key, &old.live, old.instance))
        .collect();
    // After a destroy, only the claims are left.
    let entries = context.state.inventory.entries.values();
    let mut own = entries.filter(|entry| entry.instances.iter().any(|name| is_own(name)));
    if own.all(|entry| entry.kept.is_some()) {
        let kept = unwanted(context).filter(|(key, entry)| {
            kinds::is_pvc(key) && entry.instances.iter().any(|name| is_own(name))
        });
        old.extend(kept.map(|(key, _)| (key.clone(), instance)));
    }
    old
}

async fn exists(context: &Context, pvc: &Key) -> Result<bool> {
    Ok(read(context, pvc, "v1").await?.is_some())
}

fn way_to_keep(
    context: &Context,
    decision: &Decision,
    new: &Key,
    (old, had_it): &Old<'_>,
) -> String {
    let Context { desired, state, .. } = context;
    let wanted = &decision.wanted;
    let workload = wanted.key();
    // A claim may be an instance of its own.
    let entry = state.inventory.entries.get(&EntryId::owned(old));
    let former = entry
        .and_then(|it| it.instances.first())
        .map_or(*had_it, String::as_str);
    let present = desired
        .owner(new)
        .map_or(&wanted.instance, |it| &it.wanted.instance);
    let is_templated = kinds::of(workload).holds == kinds::Holds::TemplatedVolumes;
    let storage_name = if is_templated {
        old.name.strip_suffix(&format!("-{}-0", workload.name))
    } else {
        old.name.strip_prefix(&format!("{}-", workload.name))
    };
    let renamed = desired
        .instances
        .index_of(present)
        .filter(|_| desired.instances.successor(former).is_none());
    if let Some((old, new)) = renamed.and_then(|it| names::rename(former, &desired.instances[it])) {
        format!("set `renamedFrom: {old}` on `{new}`")
    } else if old.target != new.target || old.namespace != new.namespace {
        format!("leave it in the cluster and namespace of {old}")
    } else if wanted.object.default_namespace.is_some() || *present != wanted.instance {
        format!("have it mount the claim `{}`", old.name)
    } else if let Some(name) = storage_name {
        format!("give its `storage` entry `name: {name}`")
    } else {
        format!("make its `storage` entry `{{claim: {}}}`", old.name)
    }
}

fn refusal(decision: &Decision, new: &str, old: &Key, way: &str) -> Error {
    let wanted = &decision.wanted;
    let message = format!(
        "{} would start on {new}, while {old} stays behind with the data. To keep the data, {way}",
        wanted.key()
    );
    Error::of(Code::HoldsData, message).hint(Hint::Accept {
        instance: wanted.instance.clone(),
        what: "an empty volume",
    })
}
