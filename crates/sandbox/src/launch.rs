//! Starting the three programs of a control plane.

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use lodestate_download::{
    Progress,
    files::{blocking, private_dir, write_private},
    http_builder, no_client, on,
};
use serde_json::json;

use crate::error::{Error, Result};
use crate::packages::{ETCD, KUBERNETES_SERVER};
use crate::pki::certificates;
use crate::process::{Process, stop_all};

/// The range of cluster IPs.
pub const SERVICE_NETWORK: &str = "10.96.0.0/16";
pub(crate) const PROGRAMS: [&str; 3] = ["etcd", "kube-apiserver", "kube-controller-manager"];
const DEADLINE: Duration = Duration::from_secs(180);

// etcd has no authentication, so it listens on sockets in the private folder. It wants a
// port even in their names. They are relative because the path of a socket is limited to
// about a hundred bytes.
const ETCD_FLAGS: &str = "--data-dir=etcd --unsafe-no-fsync --enable-grpc-gateway=false
    --listen-client-urls=unix://etcd:1 --advertise-client-urls=unix://etcd:1
    --listen-peer-urls=unix://etcd:2 --initial-advertise-peer-urls=unix://etcd:2
    --initial-cluster=default=unix://etcd:2 --heartbeat-interval=50 --election-timeout=250";

const API_SERVER_FLAGS: &str = "--etcd-servers=unix://etcd:1 --profiling=false --allow-privileged
    --tls-cert-file=server.crt --tls-private-key-file=server.key --token-auth-file=tokens.csv
    --anonymous-auth=false --authorization-mode=RBAC --kubelet-preferred-address-types=InternalIP
    --service-account-issuer=https://kubernetes.default.svc --service-account-key-file=accounts.pub
    --service-account-signing-key-file=accounts.key --enable-priority-and-fairness=false";

const CONTROLLER_FLAGS: &str = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0
    --service-account-private-key-file=accounts.key --root-ca-file=authority.crt
    --kube-api-qps=500 --kube-api-burst=1000 --node-monitor-grace-period=10m";

/// How to reach an API server.
#[derive(Clone)]
pub struct Access {
    /// The server's URL.
    pub server: String,
    /// The certificate to trust, as PEM.
    pub authority: String,
    /// A bearer token.
    pub token: String,
}

impl Access {
    /// The text of a kubeconfig with one context of this name.
    pub fn kubeconfig(&self, name: &str) -> String {
        let authority = BASE64_STANDARD.encode(&self.authority);
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": {"server": self.server, "certificate-authority-data": authority}}],
            "users": [{"name": name, "user": {"token": self.token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        });
        format!("{config:#}\n")
    }

    /// The settings of a client that trusts this server alone, and goes through no proxy.
    pub fn client(&self) -> Result<reqwest::ClientBuilder> {
        let authority =
            reqwest::Certificate::from_pem(self.authority.as_bytes()).map_err(no_client)?;
        Ok(http_builder().no_proxy().tls_certs_only([authority]))
    }
}

/// Where and how a control plane runs.
pub struct Launch {
    /// Holds its keys, data, logs and `kubeconfig`.
    pub dir: PathBuf,
    /// The name of the kubeconfig's context.
    pub context: String,
    /// The address that the API server listens on.
    pub address: Ipv4Addr,
    /// A command to run each program through, such as one that enters a network namespace.
    pub wrapper: Vec<String>,
}

impl Launch {
    /// Starts the control plane and waits until its controllers work. A failure leaves
    /// only logs behind.
    pub async fn start(&self, progress: &Progress) -> Result<Access> {
        let (etcd, server) =
            tokio::try_join!(ETCD.install(progress), KUBERNETES_SERVER.install(progress))?;
        private_dir(&self.dir)?;
        let mut retries = 0..3;
        loop {
            let error = match self.attempt(&etcd.join("bin"), &server.join("bin")).await {
                Ok(access) => return Ok(access),
                Err(error) => error,
            };
            let dir = self.dir.clone();
            blocking(move || stop_all(&dir)).await;
            // Another program can take a free port before the API server binds it.
            if !error.to_string().contains("address already in use") || retries.next().is_none() {
                return Err(error);
            }
        }
    }

    /// Starts one program in the control plane's folder. `flags` is split at white space.
    pub fn run(&self, program: &Path, flags: &str) -> Result<Process> {
        let mut words = self.wrapper.iter().map(Path::new).chain([program]);
        let mut command = Command::new(words.next().unwrap_or(program));
        command
            .args(words)
            .args(flags.split_whitespace())
            .current_dir(&self.dir);
        // etcd reads settings from the environment, and a proxy there would catch the
        // programs' own traffic. Collecting garbage less often trades some memory for a
        // quicker start.
        command
            .env_clear()
            .env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin")
            .env("GOGC", "300");
        Process::spawn(
            &self.dir,
            &program.file_name().unwrap_or_default().to_string_lossy(),
            &mut command,
        )
    }

    async fn attempt(&self, etcd_bin: &Path, server_bin: &Path) -> Result<Access> {
        let [etcd, api_server, controllers] = PROGRAMS;
        let free =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|listener| listener.local_addr());
        let address = self.address;
        let port = free.map_err(on("find a port for", &self.dir))?.port();
        let access = self.write_credentials(port)?;
        // Kubernetes refuses a loopback address as the endpoint of its own Service.
        let reconciler = if address.is_loopback() {
            "none"
        } else {
            "lease"
        };
        let flags = format!(
            "{API_SERVER_FLAGS} --bind-address={address} --advertise-address={address} --secure-port={port}
             --service-cluster-ip-range={SERVICE_NETWORK} --endpoint-reconciler-type={reconciler}"
        );
        self.run(&etcd_bin.join(etcd), ETCD_FLAGS)?;
        self.run(&server_bin.join(api_server), &flags)?;
        self.wait_for(&access, "/readyz", &PROGRAMS[..2]).await?;
        self.run(&server_bin.join(controllers), CONTROLLER_FLAGS)?;
        self.wait_for(
            &access,
            "/api/v1/namespaces/default/serviceaccounts/default",
            &PROGRAMS,
        )
        .await?;
        Ok(access)
    }

    fn write_credentials(&self, port: u16) -> Result<Access> {
        let failed = |error: rcgen::Error| Error::Keys(error.to_string());
        let address = self.address.to_string();
        let names = [
            address.as_str(),
            "localhost",
            "10.96.0.1",
            "kubernetes.default.svc",
        ];
        let identity = certificates(&names).map_err(failed)?;
        let accounts = rcgen::KeyPair::generate().map_err(failed)?;
        let mut token = [0; 24];
        getrandom::fill(&mut token).map_err(|error| Error::Keys(error.to_string()))?;
        let server = format!("https://{address}:{port}");
        let access = Access {
            server,
            authority: identity.authority,
            token: hex::encode(token),
        };
        for (name, text) in [
            ("authority.crt", &access.authority),
            ("server.crt", &identity.certificate),
            ("server.key", &identity.key),
            ("accounts.key", &accounts.serialize_pem()),
            ("accounts.pub", &accounts.public_key_pem()),
            (
                "tokens.csv",
                &format!("{},admin,admin,system:masters\n", access.token),
            ),
            ("kubeconfig", &access.kubeconfig(&self.context)),
        ] {
            write_private(&self.dir.join(name), text)?;
        }
        Ok(access)
    }

    /// Waits until `path` can be read, for as long as the `needed` programs run.
    async fn wait_for(&self, access: &Access, path: &str, needed: &[&str]) -> Result<()> {
        let client = access.client()?.build().map_err(no_client)?;
        let started = Instant::now();
        loop {
            let request = client
                .get(format!("{}{path}", access.server))
                .bearer_auth(&access.token);
            let reply = request.timeout(Duration::from_secs(5)).send().await;
            if reply.is_ok_and(|reply| reply.status().is_success()) {
                return Ok(());
            }
            for &name in needed {
                let process = Process::named(&self.dir, name);
                let what = if process.id().is_none() {
                    format!("{name} exited")
                } else if started.elapsed() > DEADLINE && needed.last() == Some(&name) {
                    format!("{name} was not ready within {} s", DEADLINE.as_secs())
                } else {
                    continue;
                };
                return Err(Error::Start {
                    what,
                    log: process.log(),
                    tail: process.tail(),
                });
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }
}
