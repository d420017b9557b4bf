//! Connecting to a cluster through its masters.

use std::time::Duration;

use futures::future::join_all;
use lodestate_model::{
    SecretText, Target,
    question::{Connect, Connected},
    servers::Kubeadm,
};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    addons,
    inside::LiveCluster,
    inspection::Inspection,
    machine::Machine,
    site::Site,
    survey::{Need, Sites},
};
use crate::{
    code::Code,
    error::{Error, Result},
    kube::{Api, Fence, config, with_deadline},
    targets::Targets,
};

/// How long an API server that does not answer is waited for. It may be starting.
const API_PATIENCE: Duration = Duration::from_secs(30);

impl Sites {
    /// Connects to the cluster, or else to one that has nothing in it, and completes the `site`.
    pub(super) async fn connect(&self, site: &mut Site, targets: &Targets) -> Result<Connected> {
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
        let inside = LiveCluster::read(api, &addons::objects(&site.wanted.settings)).await?;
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
        let ask = async |timeout| {
            with_deadline(Instant::now() + timeout, api.fetch("/readyz", "*/*")).await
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
}

/// The kubeconfig of a `master`, for the API server at `url`. Whatever that is, its certificate has the name `kubernetes`.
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
