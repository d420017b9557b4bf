//! Looking at a cluster's servers.

use std::{
    path::Path,
    sync::{Arc, OnceLock},
};

use futures::future::join_all;
use lodestate_model::{
    names,
    question::Connect,
    servers::{Provision, Provisioned, Server},
};
use parking_lot::Mutex;
use serde_json::json;

use super::{
    inside::Record,
    inspection::Inspection,
    machine::{Machine, Role},
    programs,
    site::{RemovedNode, Site},
};
use crate::{
    code::Code,
    error::{Error, Result},
    inputs::LockFile,
    reporter::Reporter,
    ssh::{self, Connection, Connections, Trust},
    targets::Targets,
};

/// In seconds, how long a plan waits for a step that another run has begun.
const STEP_PATIENCE: u64 = 900;

/// What a command needs of a cluster.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Need {
    /// That it runs. Only its masters are looked at.
    #[default]
    Running,
    /// All that there is to know. It may not exist yet.
    Plan,
    /// The same, and its API server may be down.
    Repair,
}

/// The clusters that one evaluation has asked about.
pub(crate) struct Sites {
    pub(crate) connections: Arc<Connections>,
    pub(crate) need: Need,
    pub(crate) reporter: Reporter,
    /// What the checkout says of the state's cluster. A rollback goes by that, whatever its files say.
    pub(crate) holder: OnceLock<Provision>,
    pub(crate) found: Mutex<Vec<Arc<Site>>>,
}

impl Sites {
    pub(crate) fn all(&self) -> Vec<Arc<Site>> {
        let mut all = self.found.lock().clone();
        all.sort_by(|one, other| one.wanted.instance.cmp(&other.wanted.instance));
        all
    }

    pub(crate) async fn answer(
        &self,
        question: &Provision,
        holds_state: bool,
        targets: &Targets,
        lock: &LockFile,
    ) -> Result<Provisioned> {
        let wanted = match holds_state {
            true => self.holder.get_or_init(|| question.clone()),
            false => question,
        };
        let (site, mut connected) = if targets.access.reaches_servers() {
            let mut site = self.survey(wanted, lock).await?;
            let connected = self.connect(&mut site, targets).await?;
            (site, connected)
        } else {
            let stand_in = Connect {
                instance: question.instance.clone(),
                ..Connect::default()
            };
            let connected = targets.connect(&stand_in, holds_state).await?;
            (
                Site::unseen(wanted.clone(), connected.id.clone()),
                connected,
            )
        };
        let pending = site.is_absent();
        if !site.machines.is_empty() {
            lock.pin_cluster(&question.instance, &site.id, &question.instance)?;
        }
        if self.need != Need::Running || connected.version.is_none() {
            connected.version = Some(format!("v{}", wanted.settings.version));
        }
        self.found.lock().push(Arc::new(site));
        Ok(Provisioned {
            connected,
            pending,
            endpoints: wanted.endpoints(),
        })
    }

    /// The connection to one of the project's servers, whose host key is pinned from now on.
    pub(crate) async fn log_in(&self, server: &Server, lock: &LockFile) -> Result<Arc<Connection>> {
        let place = match server.ssh.port {
            Some(port) => format!("[{}]:{port}", server.ssh_host()),
            None => server.ssh_host(),
        };
        let pinned = lock.host_key(&place);
        let trust = match pinned {
            Some(_) if lock.is_repinning() => Trust::Any,
            Some(key) => Trust::Pinned(key.to_owned()),
            None => Trust::FirstUse,
        };
        let trust = Trust::of(server, trust);
        let connection = self.connections.get(server, &trust).await?;
        let key = &connection.host_key;
        let is_news = pinned != Some(key) && server.ssh.host_key.is_none();
        if is_news && connection.is_first_mention() {
            let how = if pinned.is_some() {
                "has a new"
            } else {
                "is not pinned yet, and has the"
            };
            self.reporter.notice(format!(
                "`{}` {how} host key {}",
                server.name,
                ssh::fingerprint(key)
            ));
        }
        lock.pin_host_key(&place, key);
        Ok(connection)
    }

    async fn look_at(
        &self,
        server: &Server,
        role: Role,
        connection: &Connection,
    ) -> Result<Arc<Machine>> {
        let mut found = Inspection::of(connection, 0).await?;
        if found.is_busy && self.need != Need::Running {
            self.reporter.notice(format!(
                "Waiting for a step that another run has begun on `{}`",
                server.name
            ));
            found = Inspection::of(connection, STEP_PATIENCE).await?;
            if found.is_busy {
                return Err(Error::of(
                    Code::Locked,
                    "that step has not ended: see /var/log/lodestate.log there",
                ));
            }
        }
        let mut server = server.clone();
        server.ssh.host_key = Some(connection.host_key.clone());
        Machine::new(server, role, found).map(Arc::new)
    }

    async fn survey(&self, wanted: &Provision, lock: &LockFile) -> Result<Site> {
        let masters = wanted.masters.iter().map(|it| (it, Role::Master));
        let workers = wanted.workers.iter().map(|it| (it, Role::Worker));
        let mut looks = Vec::new();
        for (server, role) in masters.chain(workers.filter(|_| self.need != Need::Running)) {
            looks.push(async move {
                let look = async {
                    let connection = self.log_in(server, lock).await?;
                    let machine = self.look_at(server, role, &connection).await?;
                    require_own(&machine, wanted).map(|()| machine)
                };
                (server, look.await)
            });
        }
        let mut site = Site::unseen(wanted.clone(), String::new());
        for (server, look) in join_all(looks).await {
            match look {
                Ok(machine) => site.machines.push(machine),
                Err(error) => {
                    let error = error.about(title(server));
                    site.unreachable.insert(server.name.clone(), error);
                }
            }
        }
        // One that cannot be seen may be all that is left of the cluster.
        if let Some(error) = site.unreachable.values().next().filter(|_| !site.exists()) {
            return Err(error.clone());
        }
        let pinned = lock.cluster(&wanted.instance);
        site.is_pinned = pinned.is_some();
        site.id = id_of(&site, pinned)?;
        for machine in site.machines.iter().filter(|_| self.need != Need::Running) {
            if let Some(architecture) = machine
                .found
                .architecture()
                .filter(|it| !site.archives.contains_key(it))
            {
                let archives = programs::archives(&wanted.settings, architecture).await;
                site.archives.insert(architecture, archives);
            }
        }
        Ok(site)
    }

    /// A server that has left the project is reached as the roster says, with the first master's
    /// key in place of one that this machine lacks.
    pub(super) async fn former(&self, site: &Site, node: &str, record: &Record) -> RemovedNode {
        let is_same = |it: &&Arc<Machine>| {
            it.server.ssh.host_key == record.server.ssh.host_key
                && it.found.mark("node") == Some(node)
                || it.address == record.address
        };
        let look = async {
            if let Some(listed) = site.machines.iter().find(is_same) {
                return Ok(listed.clone());
            }
            let mut server = record.server.clone();
            let usual = &site.machines[0].server.ssh;
            let ssh = &mut server.ssh;
            for (own, usual) in [
                (&mut ssh.identity_file, &usual.identity_file),
                (&mut ssh.config_file, &usual.config_file),
            ] {
                if own.as_ref().is_some_and(|it| !Path::new(&it.0).exists()) {
                    own.clone_from(usual);
                }
            }
            ssh.private_key = usual
                .private_key
                .clone()
                .filter(|_| ssh.identity_file.is_none());
            let connection = self.connections.to(&server).await?;
            let machine = self.look_at(&server, record.role, &connection).await?;
            require_own(&machine, &site.wanted).map(|()| machine)
        };
        RemovedNode {
            node: node.to_owned(),
            record: record.clone(),
            machine: look.await,
        }
    }
}

fn title(server: &Server) -> String {
    format!("the server `{}` at {}", server.name, server.ssh_host())
}

fn require_own(machine: &Machine, wanted: &Provision) -> Result<()> {
    let found = &machine.found;
    let message = match (found.mark("owner"), &found.trace) {
        (Some(owner), _) if owner != wanted.owner => format!(
            "it is part of another cluster, `{owner}`. Take it out of that first. If that is this one under an \
             earlier name, set `renamedFrom` on the instance, or give the project its name back"
        ),
        (None, Some(path)) => format!(
            "it is part of another cluster: it has {path}. Take it out of that first, as with `kubeadm reset`, or \
             reinstall it"
        ),
        _ => return Ok(()),
    };
    Err(Error::of(Code::NotOwned, message))
}

/// A cluster's id has to be known before the cluster is made, for a plan to speak of its objects.
/// So it is not the uid of `kube-system`, but follows from the first master, and is then in the marks.
fn id_of(site: &Site, pinned: Option<&str>) -> Result<String> {
    let masters = site.control_plane();
    if let Some(other) = masters
        .iter()
        .find(|it| it.found.authority != masters[0].found.authority)
    {
        let message = format!(
            "`{}` and `{}` are masters of two clusters that both have this one's name: take one out of `masters`",
            masters[0].server.name, other.server.name
        );
        return Err(Error::of(Code::NotOwned, message));
    }
    let marked = masters.first().and_then(|it| it.found.mark("id"));
    let first_key = site.machines.first().map(|it| &it.server.ssh.host_key);
    let derived = || names::digest(&json!([site.wanted.owner, first_key]))[..32].to_owned();
    Ok(marked.or(pinned).map_or_else(derived, str::to_owned))
}
