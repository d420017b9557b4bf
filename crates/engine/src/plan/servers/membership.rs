//! Which servers join the cluster, and which nodes leave it.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;

use crate::{
    code::Code,
    error::Error,
    hint::Hint,
    kinds::{Readiness, assess},
    kubeadm::{
        MASTER_ROLE, Machine, RemovedNode, Role, Site, Stage,
        files::{self, Peers},
        volumes::Volume,
    },
    options::Permits,
    plan::steps::{Disks, Leaving, Procedure, Step, Task},
};

#[derive(Default)]
pub(super) struct MembershipChanges {
    /// The nodes that leave and serve nothing, so that they can go first.
    pub(super) dead: Vec<Step>,
    /// The servers that join, each with the step that first clears it, if it takes one.
    pub(super) newcomers: Vec<(Arc<Machine>, Option<Step>)>,
    /// The nodes that leave once the others can take their work.
    pub(super) departures: Vec<Step>,
    pub(super) changes_masters: bool,
    pub(super) refusals: Vec<Error>,
}

/// What the nodes are told of each other, when the cluster has these `nodes`. The masters that
/// are about to leave are left out, unless there are no others.
pub(crate) fn peers(site: &Site, nodes: BTreeMap<String, Value>) -> Peers {
    let is_master = |node: &&Value| node["metadata"]["labels"][MASTER_ROLE].is_string();
    let live = nodes.values().filter(is_master);
    let live = Vec::from_iter(live.filter_map(|it| files::address_of(it)?.parse().ok()));
    let listed = site.machines.iter().filter(|it| it.role == Role::Master);
    let listed = listed.map(|it| it.address);
    let staying = Vec::from_iter(listed.clone().filter(|it| live.contains(it)));
    let choices = [staying, live, listed.take(1).collect()];
    Peers {
        masters: choices
            .into_iter()
            .find(|it| !it.is_empty())
            .unwrap_or_default(),
        nodes,
    }
}

/// The step that loads the archives which `machine` lacks, or `all` of them.
pub(super) fn images(site: &Site, machine: &Arc<Machine>, all: bool) -> Option<Step> {
    let mut archives = site.archives_for(machine).to_vec();
    archives.retain(|it| {
        all || machine
            .found
            .mark(&format!("image-{}", it.sha256))
            .is_none()
    });
    (!archives.is_empty()).then(|| Step::on(site, machine, Task::LoadImages(archives)))
}

impl MembershipChanges {
    pub(super) fn of(site: &Site, permits: &Permits) -> Self {
        let mut turnover = Self::default();
        let mut clearing = BTreeMap::new();
        for former in &site.formers {
            let listed = site.machines.iter().find(|it| {
                former
                    .machine
                    .as_ref()
                    .is_ok_and(|own| Arc::ptr_eq(own, it))
            });
            let leaving = leaving(site, former, listed.map(|it| &**it));
            turnover
                .refusals
                .extend(refusal(site, former, &leaving, permits));
            turnover.changes_masters |= former.record.role == Role::Master;
            let drains = leaving.drains;
            let step = Step {
                instance: listed
                    .map_or(&former.record.server, |it| &it.server)
                    .name
                    .clone(),
                cluster: site.id.clone(),
                node: former.node.clone(),
                machine: former.machine.clone().ok(),
                task: Task::Leave(leaving),
            };
            // Another server may be waiting for its name.
            let heir = listed.or(site.machines.iter().find(|it| it.node == former.node));
            match heir {
                Some(heir) if drains => drop(clearing.insert(heir.server.name.clone(), Some(step))),
                None if drains => turnover.departures.push(step),
                _ => {
                    clearing.extend(listed.map(|it| (it.server.name.clone(), None)));
                    turnover.dead.push(step);
                }
            }
        }
        for machine in site.machines.iter().filter(|it| !site.has_node(it)) {
            let reset = || {
                let task = Task::Reset {
                    disks: Disks::Keep,
                    lost: Vec::new(),
                };
                (machine.found.stage() != Stage::Bare).then(|| Step::on(site, machine, task))
            };
            let first = clearing.remove(&machine.server.name).unwrap_or_else(reset);
            turnover.changes_masters |= machine.role == Role::Master && site.exists();
            turnover.newcomers.push((machine.clone(), first));
        }
        turnover
    }

    pub(super) fn changes_nodes(&self) -> bool {
        !(self.dead.is_empty() && self.newcomers.is_empty() && self.departures.is_empty())
    }

    /// Adds the steps of the servers that join. If the first of them makes the cluster, `addons` follow that.
    pub(super) fn add_newcomers(&self, procedure: &mut Procedure, mut addons: Option<Step>) {
        let site = &procedure.site.clone();
        let version = site.wanted.settings.version;
        let install = |machine| Step::on(site, machine, Task::Install(version));
        let is_idle = |step: &Step| !matches!(step.task, Task::Leave(_));
        let (idle, serving): (Vec<_>, Vec<_>) = self
            .newcomers
            .iter()
            .partition(|(_, first)| first.iter().all(is_idle));
        procedure.together(idle.iter().filter_map(|(_, first)| first.clone()));
        procedure.together(idle.iter().map(|(machine, _)| install(machine)));
        procedure.together(
            idle.iter()
                .filter_map(|(machine, _)| images(site, machine, true)),
        );
        let mut exists = site.exists();
        for role in [Role::Master, Role::Worker] {
            let join = |machine| Step::on(site, machine, Task::Join(role, version));
            let machines = idle.iter().map(|(it, _)| it).filter(|it| it.role == role);
            if role == Role::Worker {
                procedure.together(machines.clone().map(join));
            }
            // etcd takes one new member at a time.
            for master in machines.filter(|_| role == Role::Master) {
                let task = if exists {
                    Task::Join(role, version)
                } else {
                    Task::Init(version)
                };
                procedure.in_turn(
                    [Step::on(site, master, task)]
                        .into_iter()
                        .chain(addons.take()),
                );
                exists = true;
            }
            for (machine, leave) in serving.iter().filter(|(it, _)| it.role == role) {
                let steps = [
                    leave.clone(),
                    Some(install(machine)),
                    images(site, machine, true),
                    Some(join(machine)),
                ];
                procedure.in_turn(steps.into_iter().flatten());
            }
        }
    }
}

fn is_ready(site: &Site, node: &str) -> bool {
    let live = site.inside.as_ref().and_then(|it| it.nodes.get(node));
    live.is_some_and(|it| assess(it, it) == Readiness::Ready)
}

/// `listed` is the project's server that it was on, if there is one.
fn leaving(site: &Site, former: &RemovedNode, listed: Option<&Machine>) -> Leaving {
    let found = former.machine.as_ref().ok().map(|it| &it.found);
    let is_marked = found.is_some_and(|it| it.mark("owner").is_some());
    let back = listed.filter(|it| it.node == former.node);
    let survives = |volume: &Volume| {
        back.is_some_and(|it| match volume.is_ours {
            true => it.found.volumes.contains(&volume.name),
            false => is_marked || !it.found.volumes.is_empty(),
        })
    };
    let volumes = site.inside.iter().flat_map(|it| &it.volumes);
    let gone = volumes.filter(|it| it.is_on(&former.node) && !survives(it));
    let (lost, spares): (Vec<_>, Vec<_>) = gone.cloned().partition(|it| it.claim.is_some());
    let stage = found.map(|it| it.stage());
    let disks = match back {
        Some(_) => Disks::Keep,
        None if lost.is_empty() => Disks::Prune,
        None => Disks::Erase,
    };
    Leaving {
        member: (former.record.role == Role::Master).then_some(former.record.address),
        drains: stage == Some(Stage::Member) && is_ready(site, &former.node),
        disks: is_marked.then_some(disks),
        drops_spares: spares.iter().any(Volume::is_spare),
        lost,
        cause: listed.map(|_| match stage {
            Some(Stage::Member) => "its role, name or address changes",
            _ if is_marked => "a run has left it half way",
            _ => "its server no longer has Kubernetes",
        }),
    }
}

fn refusal(
    site: &Site,
    former: &RemovedNode,
    leaving: &Leaving,
    permits: &Permits,
) -> Option<Error> {
    let cluster = &site.wanted.instance;
    let node = &former.node;
    if let Err(error) = &former.machine
        && is_ready(site, node)
    {
        return Some(error.clone().about(format!("Node {node} is to be removed and is still running, but its server cannot be reset")).advise(
            "Put it back in the project with a login that works, or power it off",
        ));
    }
    let endpoint = site.wanted.settings.control_plane_endpoint.as_ref();
    let is_endpoint = endpoint.is_some_and(|it| {
        it.host == former.record.server.endpoint.host
            || it.host.address() == Some(former.record.address.into())
    });
    let stays_master = site
        .machines
        .iter()
        .any(|it| it.role == Role::Master && it.address == former.record.address);
    if is_endpoint && leaving.member.is_some() && !stays_master {
        let message = format!(
            "the master {node} cannot go: it is the `controlPlaneEndpoint`, which every node asks. Keep it in `masters`"
        );
        return Some(Error::of(Code::InvalidProject, message));
    }
    let is_other_master = |it: &Arc<Machine>| {
        it.role == Role::Master
            && !former
                .machine
                .as_ref()
                .is_ok_and(|own| Arc::ptr_eq(own, it))
    };
    if leaving.member.is_some() && !site.machines.iter().any(is_other_master) {
        let message = format!(
            "the only master, {node} at {}, cannot join anew under another `hostname` or `address`. Set them \
             back, or first add another master",
            former.record.address
        );
        return Some(Error::of(Code::InvalidProject, message));
    }
    let first = leaving
        .lost
        .first()
        .filter(|_| !permits.delete_data.allows(cluster))?;
    let more = match leaving.lost.len() - 1 {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    let message = match leaving.cause {
        Some(cause) => format!(
            "Node {node} has to join anew, since {cause}, and the data of {}{more} does not come along",
            first.title()
        ),
        None => format!(
            "Node {node} is to be removed, and the data of {}{more} is on its disk",
            first.title()
        ),
    };
    Some(Error::of(Code::HoldsData, message).hint(Hint::LoseData(cluster.clone())))
}
