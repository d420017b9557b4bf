//! Why a cluster cannot be made or changed as it is described. All of it is found before any change.

use std::sync::Arc;

use lodestate_model::{json::entries, servers::NetworkPlugin};

use super::membership::MembershipChanges;
use crate::{
    code::Code,
    error::Error,
    hint::Hint,
    kubeadm::{Machine, Role, Site, Stage, config, files, programs::Program},
    options::Permits,
    plan::context::Context,
};

/// What kubeadm's preflight asks of a master.
const CPUS: u64 = 2;
const MEMORY_MIB: u64 = 1700;

pub(super) fn all(site: &Site, turnover: &MembershipChanges, permits: &Permits) -> Vec<Error> {
    let mut refusals = Vec::from_iter(lost_cluster(site, permits));
    refusals.extend(fixed_settings(site));
    let name = &site.wanted.instance;
    let way_on = Hint::Accept {
        instance: name.clone(),
        what: "its reset",
    };
    let unpermitted = strangers(site).filter(|_| !permits.replace.allows(name));
    refusals.extend(unpermitted.map(|it| it.hint(way_on.clone())));
    for (machine, _) in &turnover.newcomers {
        let fault = unsupported(site, machine).or_else(|| misplaced(site, machine));
        let about = format!("the server `{}`", machine.server.name);
        refusals.extend(fault.map(|it| Error::of(Code::Server, it).about(about)));
    }
    let settings = &site.wanted.settings;
    let is_outdated =
        |it: &Machine| it.found.settings("kubelet")["version"] != settings.version.to_string();
    let needy = site
        .machines
        .iter()
        .filter(|it| !site.has_node(it) || is_outdated(it));
    let mut programs =
        needy.flat_map(|it| Program::all(settings, it.found.architecture().unwrap_or_default()));
    refusals.extend(programs.find_map(|it| it.check().err()));
    refusals.extend(site.archives.values().filter_map(|it| it.clone().err()));
    refusals
}

/// The refusal of a plan for which a server could not be looked at.
pub(super) fn unreachable(error: &Error) -> Error {
    match error.code() {
        Code::ServerUnreachable => error.clone().add_line(
            "Bring it back, or take it out of `masters` or `workers`. A run with --target for other instances needs neither",
        ),
        _ => error.clone(),
    }
}

/// A cluster that has been made once is never made again in passing.
fn lost_cluster(site: &Site, permits: &Permits) -> Option<Error> {
    let name = &site.wanted.instance;
    if site.exists() || permits.replace.allows(name) {
        return None;
    }
    let member = site
        .machines
        .iter()
        .find(|it| it.found.stage() == Stage::Member);
    let evidence = match member {
        Some(node) => format!("`{}` is a node of it", node.server.name),
        None if site.is_pinned => "lodestate.lock has it".to_owned(),
        None => return None,
    };
    let message = format!(
        "the cluster `{name}` has been made, since {evidence}, but none of `masters` has its control plane. \
         Add a master that does"
    );
    Some(Error::of(Code::NeedsReplace, message).hint(Hint::Accept {
        instance: name.clone(),
        what: "a new, empty cluster",
    }))
}

/// One for each server that is a node of a copy of this project, or of an earlier cluster of it.
pub(super) fn strangers(site: &Site) -> impl Iterator<Item = Error> {
    let own = site.control_plane().first().map(|it| &it.found.authority);
    let is_stranger = move |it: &&Arc<Machine>| {
        it.found.stage() == Stage::Member && own.is_some_and(|own| *own != it.found.authority)
    };
    site.machines.iter().filter(is_stranger).map(|it| {
        let message = format!(
            "the server `{}` is part of another cluster that has this one's name. Take it out of `workers`",
            it.server.name
        );
        Error::of(Code::NotOwned, message)
    })
}

fn fixed_settings(site: &Site) -> Option<Error> {
    let had = site.control_plane().first()?.found.settings("fixed");
    let wanted = config::fixed(&site.wanted.settings);
    let (name, old) = entries(&had).find(|(name, old)| wanted[*name] != **old)?;
    let way_back = old.as_str().map_or("Leave it out".to_owned(), |it| {
        format!("Set it to {it} again")
    });
    let message = format!(
        "`{name}` of `{}` cannot change once the cluster is made. {way_back}, or destroy the cluster first",
        site.wanted.instance
    );
    Some(Error::of(Code::NeedsReplace, message))
}

fn unsupported(site: &Site, machine: &Machine) -> Option<String> {
    let found = &machine.found;
    let ignored = &site.wanted.settings.kubeadm.ignore_preflight_errors;
    let checks = |name: &str| {
        machine.role == Role::Master
            && !ignored
                .iter()
                .any(|it| it.eq_ignore_ascii_case(name) || it == "all")
    };
    let too_small = |what: String, check| {
        format!(
            "a master needs {what}. To try all the same, set `kubeadm: {{ignorePreflightErrors: [{check}]}}`"
        )
    };
    Some(if !found.is_debian {
        format!(
            "it runs {}, and only Debian and Ubuntu are supported",
            found.system
        )
    } else if !found.has_systemd {
        "it does not run systemd".to_owned()
    } else if found.architecture().is_none() {
        format!(
            "its processor is {}, and only x86_64 and aarch64 are supported",
            found.machine
        )
    } else if let Some(path) = &found.package {
        format!("it has {path} from a package: run apt-get purge kubeadm kubelet there")
    } else if found.cpus < CPUS && checks("NumCPU") {
        too_small(format!("{CPUS} CPUs, and it has {}", found.cpus), "NumCPU")
    } else if found.memory_kib / 1024 < MEMORY_MIB && checks("Mem") {
        too_small(
            format!(
                "{MEMORY_MIB} MiB of memory, and it has {}",
                found.memory_kib / 1024
            ),
            "Mem",
        )
    } else {
        return None;
    })
}

/// Why `machine` does not fit in among the other nodes, if it does not.
fn misplaced(site: &Site, machine: &Machine) -> Option<String> {
    let settings = &site.wanted.settings;
    let Machine { node, address, .. } = machine;
    let mut others = site
        .machines
        .iter()
        .filter(|it| it.server.name != machine.server.name);
    if let Some(other) = others.clone().find(|it| it.address == *address) {
        return Some(format!(
            "it has the address {address}, as `{}` does",
            other.server.name
        ));
    }
    if let Some(other) = others.clone().find(|it| it.node == *node) {
        return Some(format!(
            "it is named {node}, as `{}` is: set `hostname` on one of them",
            other.server.name
        ));
    }
    let by_hand = site
        .inside
        .as_ref()
        .and_then(|it| it.nodes.get(node).filter(|_| !it.roster.contains_key(node)));
    if let Some(other) = by_hand
        .and_then(files::address_of)
        .filter(|it| *it != address.to_string())
    {
        return Some(format!(
            "the cluster has another Node {node}, at {other}: set `hostname`"
        ));
    }
    for (name, subnet) in [
        ("podSubnet", settings.pod_subnet),
        ("serviceSubnet", settings.service_subnet),
    ] {
        if subnet.contains(address) {
            return Some(format!(
                "its address {address} is inside the `{name}`, {subnet}: choose another subnet"
            ));
        }
    }
    let is_near = |other: &Machine| {
        machine
            .found
            .links
            .iter()
            .any(|it| it.contains(&other.address))
    };
    let far = others.find(|it| settings.network_plugin == NetworkPlugin::Bridge && !is_near(it))?;
    Some(format!(
        "it reaches `{}` at {} only through a router, and `networkPlugin: bridge` needs one network. Set `address` \
         on the servers to those of a network that they share, or use `flannel`",
        far.server.name, far.address
    ))
}

/// A policy that nothing enforces would look like protection.
pub(super) fn policies(context: &Context, site: &Site) -> Option<Error> {
    let settings = &site.wanted.settings;
    if settings.network_plugin != NetworkPlugin::Bridge || settings.accept_unenforced_policies {
        return None;
    }
    let results = context.desired.results();
    let mut all = results.flat_map(|(_, it)| it.objects.iter().chain(&it.hooks));
    let policy =
        all.find(|it| it.key().target == site.id && it.key().kind.ends_with("NetworkPolicy"))?;
    let message = format!(
        "`{}` has {}, and `{}` enforces none under `networkPlugin: bridge`. To go on without that protection, set \
         `acceptUnenforcedPolicies: true` on the cluster",
        policy.instance,
        policy.key(),
        site.wanted.instance
    );
    Some(Error::of(Code::InvalidProject, message))
}
