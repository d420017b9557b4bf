//! Looking at a cluster's servers, and connecting to the cluster through them.

use std::{
    path::Path,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::future::join_all;
use lodestate_model::{
    SecretText, Target, names,
    question::{Connect, Connected},
    servers::{Kubeadm, Provision, Provisioned, Server},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    addons,
    inside::{Inside, Record},
    inspection::Inspection,
    machine::{Machine, Role},
    programs,
    site::{Former, Site},
};
use crate::{
    code::Code,
    error::{Error, Result},
    inputs::LockFile,
    kube::{Api, Fence, config, with_deadline},
    reporter::Reporter,
    ssh::{self, Connection, Connections, Trust},
    targets::Targets,
};

/// In seconds, how long a plan waits for a step that another run has begun.
const STEP_PATIENCE: u64 = 900;
/// How long an API server that does not answer is waited for. It may be starting.
const API_PATIENCE: Duration = Duration::from_secs(30);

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

    /// Connects to the cluster, or else to one that has nothing in it, and completes the `site`.
    async fn connect(&self, site: &mut Site, targets: &Targets) -> Result<Connected> {
        let name = site.wanted.instance.clone();
        let reached = match site.exists() {
            true => self.reach(site, targets).await,
            false => Err(Error::of(
                Code::NoState,
                "the cluster does not exist: `lodestate apply` makes it",
            )),
        };
        let connected = match reached {
            Ok(connected) => connected,
            Err(_) if self.need == Need::Repair || (self.need == Need::Plan && !site.exists()) => {
                targets
                    .clusters
                    .add_absent(&site.id, site.wanted.settings.version);
                return Ok(Connected {
                    id: site.id.clone(),
                    name,
                    server: Some(site.wanted.api_url()),
                    version: None,
                    kubeconfig: SecretText::default(),
                    has_nodes: true,
                });
            }
            Err(error) => return Err(error),
        };
        let target = Target::new(
            Target::KUBERNETES,
            &site.id,
            &name,
            connected.kubeconfig.clone(),
        );
        let api = &targets.clusters.get(&target)?.api;
        let inside = Inside::read(api, &addons::objects(&site.wanted.settings)).await?;
        if self.need != Need::Running && site.unreachable.is_empty() {
            let is_former = |(node, _): &(&String, _)| {
                let mut machines = site.machines.iter();
                !machines.any(|it| it.node == **node && site.has_node(it))
            };
            let mut looks = Vec::new();
            for (node, record) in inside.roster.iter().filter(is_former) {
                looks.push(self.former(site, node, record));
            }
            site.formers = join_all(looks).await;
        }
        site.inside = Some(inside);
        Ok(connected)
    }

    /// All requests go through SSH, so the API server need not be open to this machine.
    async fn reach(&self, site: &Site, targets: &Targets) -> Result<Connected> {
        let masters = site.control_plane();
        let first = &masters[0].found;
        let url = site.wanted.api_url();
        if let Some(expired) = first.certificate.filter(|it| it.until < first.now) {
            let message = format!(
                "the cluster's certificates expired at {}: `lodestate apply` renews them",
                expired.until
            );
            return Err(Error::of(Code::ClusterUnavailable, message));
        }
        let servers = Vec::from_iter(masters.iter().map(|it| it.server.clone()));
        let port = self.connections.tunnel(servers, Kubeadm::API_PORT).await?;
        targets.clusters.tunnel(&url, port);
        let kubeconfig = admin_kubeconfig(first, &site.wanted.instance, &url)?;
        if self.need != Need::Repair {
            self.await_api(masters[0], &targets.clusters.tunnelled(&kubeconfig))
                .await?;
        }
        let question = Connect {
            instance: site.wanted.instance.clone(),
            kubeconfig: Some(SecretText::new(kubeconfig.to_string())),
            context: None,
            id: Some(site.id.clone()),
        };
        targets.connect(&question, true).await
    }

    async fn await_api(&self, master: &Machine, kubeconfig: &Value) -> Result<()> {
        let api = Api::new(kubeconfig, 1, Fence::default()).await?;
        let ask = async |patience| {
            with_deadline(Instant::now() + patience, api.fetch("/readyz", "*/*")).await
        };
        if ask(Duration::ZERO).await.is_ok() {
            return Ok(());
        }
        let name = &master.server.name;
        if self
            .connections
            .to(&master.server)
            .await?
            .refuses_forwarding()
        {
            let message = format!(
                "the API server is reached through SSH, so `{name}` needs `AllowTcpForwarding local` in its sshd_config"
            );
            return Err(Error::of(Code::Server, message));
        }
        self.reporter
            .notice(format!("Waiting for the API server on `{name}`"));
        ask(API_PATIENCE).await.map(drop).map_err(|error| {
            let message = format!(
                "the API server on `{name}` is not ready ({error}). It needs most of the masters to be up. See why \
                 with `lodestate terminal {name}` and journalctl -u kubelet"
            );
            Error::of(Code::ClusterUnavailable, message)
        })
    }

    /// A server that has left the project is reached as the roster says, with the first master's
    /// key in place of one that this machine lacks.
    async fn former(&self, site: &Site, node: &str, record: &Record) -> Former {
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
        Former {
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

/// That of a `master`, for the API server at `url`. Whatever that is, its certificate has the name `kubernetes`.
pub(crate) fn admin_kubeconfig(master: &Inspection, name: &str, url: &str) -> Result<Value> {
    let missing = || {
        Error::of(
            Code::Kubeconfig,
            format!(
                "the master {} has lost /etc/kubernetes/admin.conf",
                master.hostname
            ),
        )
    };
    let text = master.admin.as_ref().ok_or_else(missing)?;
    let own = config::parse("admin.conf", text.expose().as_bytes())?;
    let authority = &own["clusters"][0]["cluster"]["certificate-authority-data"];
    let user = &own["users"][0]["user"];
    // Only these two, since an exec plugin in it would run on this machine.
    let user = json!({"client-certificate-data": user["client-certificate-data"], "client-key-data": user["client-key-data"]});
    Ok(json!({
        "apiVersion": "v1", "kind": "Config", "current-context": name,
        "clusters": [{"name": name, "cluster": {"server": url, "tls-server-name": "kubernetes", "certificate-authority-data": authority}}],
        "users": [{"name": "admin", "user": user}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": "admin"}}],
    }))
}
