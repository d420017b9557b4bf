//! The order of the steps, and when there are none.

use std::sync::Arc;

use lodestate_model::{Key, json::items, servers::NetworkPlugin};

use super::{
    checks, dismantling,
    membership::{self, MembershipChanges},
    storage, upgrades,
};
use crate::{
    code::Code,
    error::{Error, Result},
    evaluate::Instances,
    kinds::{Readiness, assess},
    kubeadm::{CORDONED, MASTER_ROLE, Machine, Role, Site, addons, files::Files},
    options::{Permits, is_within},
    plan::{
        context::Context,
        operations::Plan,
        steps::{Procedure, Step, Task},
    },
};

/// What `plan`, whose objects have been decided, does to the servers of `site`.
pub(in crate::plan) async fn decide(
    context: &Context,
    plan: &Plan,
    site: &Arc<Site>,
) -> Result<Procedure> {
    let mut procedure = Procedure::new(site);
    let instance = &site.wanted.instance;
    if !plan.scope.destroy {
        procedure.refusals.extend(checks::policies(context, site));
    }
    if site.machines.is_empty() || !plan.scope.includes(instance) {
        return Ok(procedure);
    }
    if context.rollback.is_some() {
        let warning =
            format!("a rollback leaves the servers and the version of `{instance}` as they are");
        procedure.warnings.push(warning);
        return Ok(procedure);
    }
    let is_named =
        plan.scope.is_whole() || plan.scope.targets.iter().any(|it| is_within(instance, it));
    // So a release need not wait for a server that is down.
    if !is_named && site.exists() {
        let errors = site.unreachable.values();
        procedure.warnings.extend(errors.map(ToString::to_string));
        storage::provide(&mut procedure, plan, &MembershipChanges::default());
        return Ok(procedure);
    }
    if !site.unreachable.is_empty() {
        procedure
            .refusals
            .extend(site.unreachable.values().map(checks::unreachable));
    } else if plan.scope.destroy {
        procedure.refusals.extend(checks::strangers(site));
        dismantling::decide(&mut procedure, context, plan).await?;
    } else {
        converge(&mut procedure, context, plan)?;
    }
    if !procedure.refusals.is_empty() {
        procedure.before.clear();
        procedure.after.clear();
    }
    Ok(procedure)
}

/// What can be done about `site` while its API server is down.
pub(crate) fn repair(
    site: &Arc<Site>,
    instances: &Instances,
    destroy: bool,
    permits: &Permits,
) -> Procedure {
    let mut procedure = Procedure::new(site);
    let instance = &site.wanted.instance;
    if destroy && permits.delete_data.allows(instance) && site.unreachable.is_empty() {
        procedure.refusals.extend(checks::strangers(site));
        dismantling::reset_unseen(&mut procedure, instances, true);
        procedure.warnings.push(format!(
            "the API server of `{instance}` is down, so it is not known what the cluster holds, or what else its state records"
        ));
    } else {
        upgrades::renew(&mut procedure);
        procedure.warnings.push(format!(
            "the API server of `{instance}` is down, so the rest is planned once it answers"
        ));
    }
    procedure
}

fn converge(procedure: &mut Procedure, context: &Context, plan: &Plan) -> Result<()> {
    let site = &procedure.site.clone();
    let turnover = MembershipChanges::of(site, &context.permits);
    procedure
        .refusals
        .extend(checks::all(site, &turnover, &context.permits));
    procedure.refusals.extend(turnover.refusals.clone());

    upgrades::renew(procedure);
    // etcd takes no new member, and kubeadm upgrades nothing, while a master is missing.
    procedure.in_turn(turnover.dead.clone());
    let members = Vec::from_iter(site.machines.iter().filter(|it| site.has_node(it)));
    procedure.together(
        members
            .iter()
            .filter_map(|it| membership::images(site, it, false)),
    );
    let mut outdated = Vec::new();
    for machine in &members {
        outdated.extend(configuration(site, machine)?);
    }
    // The patches and the runtime's settings are among the files.
    let is_upgrading = upgrades::are_due(site, &members);
    if is_upgrading {
        procedure.together(std::mem::take(&mut outdated));
    }
    upgrades::upgrade(procedure, &members);
    let addons = addons_step(site);
    if site.exists() {
        procedure.in_turn(addons.clone());
    }
    turnover.add_newcomers(procedure, addons.filter(|_| !site.exists()));

    let is_bridged = site.wanted.settings.network_plugin == NetworkPlugin::Bridge;
    let learn = |it: &Arc<Machine>| Step::on(site, it, Task::Configure(Vec::new()));
    let affected = site.machines.iter().filter(|it| {
        !site.has_node(it) || turnover.changes_masters || (is_bridged && turnover.changes_nodes())
    });
    let mut learning = Vec::from_iter(affected.map(learn));
    learning.retain(|it| outdated.iter().all(|other| other.node != it.node));
    // No node may go on asking only a master that is about to go.
    let is_needed_early = turnover.changes_masters || !turnover.newcomers.is_empty();
    procedure.together(
        outdated
            .into_iter()
            .chain(learning.into_iter().filter(|_| is_needed_early)),
    );
    procedure.together(members.iter().flat_map(|it| scheduling(site, it)));
    procedure.in_turn(turnover.departures.clone());
    if is_bridged
        && !(turnover.departures.is_empty() && (is_needed_early || turnover.dead.is_empty()))
    {
        procedure.together(site.machines.iter().map(learn));
    }
    storage::provide(procedure, plan, &turnover);
    storage::reclaim(procedure, context, plan);
    procedure.refusals.extend(stranded_by_taints(procedure));
    procedure
        .warnings
        .extend(members.iter().filter_map(|it| unready(site, it)));
    Ok(())
}

/// The step that rewrites a member's files, if they are not as wanted or it has never been ready.
fn configuration(site: &Site, machine: &Arc<Machine>) -> Result<Option<Step>> {
    let nodes = site.inside.iter().flat_map(|it| it.nodes.clone()).collect();
    let peers = membership::peers(site, nodes);
    let wanted = Files::of(&site.wanted.settings, machine, &peers)?.digests();
    let found = &machine.found.files;
    let mut paths = Vec::from_iter(wanted.keys().chain(found.keys()).cloned());
    paths.retain(|it| wanted.get(it) != found.get(it));
    paths.sort();
    paths.dedup();
    let is_due = !paths.is_empty() || machine.found.mark("ready").is_none();
    Ok(is_due.then(|| Step::on(site, machine, Task::Configure(paths))))
}

fn addons_step(site: &Site) -> Option<Step> {
    let found = site.inside.as_ref().map(|it| &it.addons);
    let outdated = addons::objects(&site.wanted.settings)
        .into_iter()
        .filter_map(|object| {
            let key = Key::of("", &object);
            let digest = found.and_then(|it| it.get(&key));
            digest
                .is_none_or(|it| it != addons::digest_of(&object))
                .then(|| key.to_string())
        });
    let names = Vec::from_iter(outdated);
    (!names.is_empty()).then(|| Step::of_cluster(site, Task::InstallAddons(names)))
}

fn scheduling(site: &Site, machine: &Arc<Machine>) -> Vec<Step> {
    let Some(node) = site
        .inside
        .as_ref()
        .and_then(|it| it.nodes.get(&machine.node))
    else {
        return Vec::new();
    };
    let is_tainted = items(&node["spec"]["taints"])
        .iter()
        .any(|it| it["key"] == MASTER_ROLE);
    let schedules = site.wanted.schedules_on_masters();
    let tasks = [
        (machine.role == Role::Master && is_tainted == schedules)
            .then_some(Task::Schedule(schedules)),
        node["metadata"]["annotations"][CORDONED]
            .is_string()
            .then_some(Task::Uncordon),
    ];
    tasks
        .into_iter()
        .flatten()
        .map(|it| Step::on(site, machine, it))
        .collect()
}

/// A pod that is tied to a master's disk could never start again once that takes no pods.
fn stranded_by_taints(procedure: &Procedure) -> Vec<Error> {
    let volumes = || procedure.site.inside.iter().flat_map(|it| &it.volumes);
    let closing = procedure
        .steps()
        .filter(|it| matches!(it.task, Task::Schedule(false)));
    let refusal = |step: &Step| {
        let volume =
            volumes().find(|it| it.is_on(&step.node) && it.claim.is_some() && !it.is_released)?;
        let message = format!(
            "the master `{}` would take no more pods, and the data of {} is on its disk. Set \
             `scheduleOnMastersPolicy: always`",
            step.instance,
            volume.title()
        );
        Some(Error::of(Code::HoldsData, message))
    };
    closing.filter_map(refusal).collect()
}

fn unready(site: &Site, machine: &Machine) -> Option<String> {
    let node = site.inside.as_ref()?.nodes.get(&machine.node)?;
    match assess(node, node) {
        Readiness::Ready => None,
        Readiness::Waiting(why) | Readiness::Stuck(why) | Readiness::Failed(why) => {
            Some(format!("Node {} is not ready: {why}", machine.node))
        }
    }
}
