//! Keeping each node supplied with spare volumes, and erasing those whose claims are deleted.

use std::collections::HashSet;

use lodestate_model::{Key, json::items};
use serde_json::Value;

use super::membership::MembershipChanges;
use crate::{
    kinds,
    kubeadm::{
        Role, Site,
        volumes::{CLASS, Volume},
    },
    plan::{
        context::Context,
        operations::Plan,
        steps::{Procedure, Step, Task},
    },
    report::Action,
};

/// What a node is given beyond the plan's own claims, for those that operators and other projects make.
const SPARE: usize = 10;
/// It is not given more until fewer than this would be left.
const FEWEST: usize = 3;

/// The scheduler may put all of the plan's claims on any one node.
pub(super) fn provide(procedure: &mut Procedure, plan: &Plan, turnover: &MembershipChanges) {
    let site = &procedure.site.clone();
    let needed = new_claims(site, plan);
    let leaves = turnover
        .dead
        .iter()
        .chain(turnover.newcomers.iter().flat_map(|(_, it)| it));
    let emptied =
        leaves.filter(|it| matches!(&it.task, Task::Leave(leaving) if leaving.drops_spares));
    let emptied = HashSet::<&str>::from_iter(emptied.map(|it| it.node.as_str()));
    let schedules = site.wanted.schedules_on_masters();
    let machines = site
        .machines
        .iter()
        .filter(|it| it.role == Role::Worker || schedules);
    let supply = machines.filter_map(|machine| {
        let is_newcomer = turnover
            .newcomers
            .iter()
            .any(|(it, _)| it.node == machine.node);
        let volumes = site.inside.iter().flat_map(|it| &it.volumes);
        let spares = volumes.filter(|it| it.is_spare() && it.is_on(&machine.node));
        let spare = spares.filter(|_| !emptied.contains(&*machine.node)).count();
        let is_due = spare < needed + FEWEST && (is_newcomer || site.has_node(machine));
        is_due.then(|| Step::on(site, machine, Task::MakeVolumes(needed + SPARE - spare)))
    });
    procedure.together(Vec::from_iter(supply));
}

fn new_claims(site: &Site, plan: &Plan) -> usize {
    let is_local = |claim: &Value| match claim["spec"]["storageClassName"].as_str() {
        Some(class) => class == CLASS,
        None => site.wanted.settings.default_storage_class,
    };
    let written = plan
        .objects
        .values()
        .filter(|it| it.action.is_some() && it.wanted.key().target == site.id);
    let count = written.map(|decision| {
        let body = decision.wanted.body();
        if kinds::is_pvc(decision.wanted.key()) {
            return usize::from(decision.action != Some(Action::Update) && is_local(body));
        }
        let replicas = |it: &Value| it["spec"]["replicas"].as_u64().unwrap_or(1) as usize;
        let more = replicas(body).saturating_sub(decision.live().map_or(0, replicas));
        more * items(&body["spec"]["volumeClaimTemplates"])
            .iter()
            .filter(|it| is_local(it))
            .count()
    });
    count.sum()
}

/// Whether `plan` deletes the claim of `volume`, which it may only by the user's word.
pub(super) fn loses_claim(site: &Site, plan: &Plan, volume: &Volume) -> bool {
    let is_its = |key: &Key| {
        let claim = volume.claim.as_ref();
        kinds::is_pvc(key)
            && key.target == site.id
            && claim == Some(&(key.namespace.clone(), key.name.clone()))
    };
    let mut deleted = plan
        .removals
        .values()
        .filter(|it| it.action == Some(Action::Delete));
    let mut replaced = plan
        .objects
        .values()
        .filter(|it| it.action == Some(Action::Replace));
    deleted.any(|it| is_its(&it.entry_id.key) || it.at_stake.iter().any(is_its))
        || replaced.any(|it| is_its(it.wanted.key()) || it.at_stake.iter().any(is_its))
}

/// A volume whose claim someone else has deleted keeps its data until the user says otherwise.
pub(super) fn reclaim(procedure: &mut Procedure, context: &Context, plan: &Plan) {
    let site = &procedure.site.clone();
    let is_permitted = context.permits.delete_data.allows(&site.wanted.instance);
    let erasure = site
        .machines
        .iter()
        .filter(|it| site.has_node(it))
        .filter_map(|machine| {
            let volumes = site.inside.iter().flat_map(|it| &it.volumes);
            let own = volumes.filter(|it| it.is_ours && it.is_on(&machine.node));
            let going = own.filter(|it| {
                if it.is_released {
                    is_permitted
                } else {
                    loses_claim(site, plan, it)
                }
            });
            let going = Vec::from_iter(going.cloned());
            (!going.is_empty()).then(|| Step::on(site, machine, Task::EraseVolumes(going)))
        });
    procedure.at_the_end(Vec::from_iter(erasure));
}
