//! What every step works with: the servers' connections, a master that is up, and the programs.

use std::{collections::HashSet, sync::Arc, time::Duration};

use lodestate_download::Download;
use lodestate_model::{
    Key,
    servers::{Kubeadm, Provision},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::{
    apply::{
        Prepared,
        outcomes::Outcomes,
        progress::{Progress, Waiting},
    },
    code::Code,
    error::{Error, Result},
    evaluate::{Instances, Sources},
    event::Event,
    kube::{Api, ApiError, Deletion, Fence, Resource, Write, config, fields::MANAGER},
    kubeadm::{Inspection, Machine, Site, admin_kubeconfig, programs::Program, scripts},
    memo::Memo,
    plan::steps::{Procedure, Step, Task},
    ssh::Script,
};

const PARALLEL: usize = 8;
/// How long a request is repeated. The API server may be restarting, or refuse everybody for a moment.
const RETRY_TIMEOUT: Duration = Duration::from_secs(120);
pub(super) const POLL: Duration = Duration::from_millis(500);

pub(super) struct StepContext<'a> {
    pub(super) site: &'a Site,
    pub(super) outcomes: &'a Outcomes,
    sources: &'a Sources,
    instances: &'a Instances,
    waiting: &'a Waiting,
    /// The servers that have the control plane by now. The first does the work on the cluster.
    pub(super) masters: Mutex<Vec<Arc<Machine>>>,
    /// By the node whose API server it asks.
    apis: Memo<String, Result<Arc<Api>>>,
    /// By architecture and destination.
    programs: Memo<(String, String), Result<Download>>,
    announced: Mutex<HashSet<String>>,
}

impl<'a> StepContext<'a> {
    pub(super) fn new(
        prepared: &'a Prepared,
        procedure: &'a Procedure,
        waiting: &'a Waiting,
        outcomes: &'a Outcomes,
    ) -> Self {
        let site = &procedure.site;
        let mut masters = Vec::from_iter(site.control_plane().into_iter().cloned());
        masters.sort_by_key(|it| !site.has_node(it));
        Self {
            site,
            outcomes,
            sources: &prepared.pass.evaluator.sources,
            instances: &prepared.context.desired.instances,
            waiting,
            masters: Mutex::new(masters),
            apis: Memo::default(),
            programs: Memo::default(),
            announced: Mutex::default(),
        }
    }

    pub(super) fn wanted(&self) -> &'a Provision {
        &self.site.wanted
    }

    pub(super) fn settings(&self) -> &'a Kubeadm {
        &self.site.wanted.settings
    }

    pub(super) fn announce(&self, instance: &str) {
        if self.announced.lock().insert(instance.to_owned()) {
            let instance = instance.to_owned();
            self.outcomes.reporter.emit(Event::Started { instance });
        }
    }

    /// The clock of one wait, by the cluster's settings, and shown under the server `instance`.
    pub(super) fn progress(&self, instance: &str) -> Progress {
        let progress = self
            .waiting
            .progress(&self.wanted().instance, self.instances);
        progress.shown_as(instance)
    }

    /// Keeps what a server has returned out of all that is shown.
    pub(super) fn conceal(&self, secret: &str) {
        self.outcomes.reporter.masker.add(secret);
    }

    /// Pins the servers' host keys, and the cluster too once it `exists`.
    pub(super) fn save_pins(&self, exists: bool) {
        let lock = &self.sources.lock;
        if let Err(error) = if exists {
            lock.save()
        } else {
            lock.save_host_keys()
        } {
            self.outcomes
                .warn(&format!("the servers are not pinned: {error}"));
        }
    }

    pub(super) async fn run(&self, machine: &Machine, script: &Script) -> Result<String> {
        self.run_with(machine, script, None).await
    }

    pub(super) async fn run_with(
        &self,
        machine: &Machine,
        script: &Script,
        input: Option<&std::path::Path>,
    ) -> Result<String> {
        let connection = self.sources.sites.connections.to(&machine.server).await?;
        connection.run(script, input).await
    }

    pub(super) async fn mark(&self, machine: &Machine, name: &str, value: &str) -> Result<()> {
        let script = scripts::step(scripts::MARK)
            .with("name", name)
            .with("value", value);
        self.run(machine, &script).await.map(drop)
    }

    /// The master that does the work on the cluster.
    pub(super) fn leader(&self) -> Result<Arc<Machine>> {
        let first = self.masters.lock().first().cloned();
        first.ok_or_else(|| Error::of(Code::ClusterUnavailable, "the cluster has no other master"))
    }

    pub(super) async fn kubectl(&self, arguments: &[&str]) -> Result<()> {
        let script = scripts::step(scripts::KUBECTL).with_list("arguments", arguments);
        self.run(&*self.leader()?, &script).await.map(drop)
    }

    /// A client for the API server on `master`, with the credentials that it has now.
    pub(super) async fn connect(&self, master: &Machine) -> Result<Arc<Api>> {
        let connections = &self.sources.sites.connections;
        let found = Inspection::of(&*connections.to(&master.server).await?, 0).await?;
        let port = connections
            .tunnel(vec![master.server.clone()], Kubeadm::API_PORT)
            .await?;
        let kubeconfig =
            admin_kubeconfig(&found, &master.node, &format!("https://127.0.0.1:{port}"))?;
        config::credentials(&kubeconfig).for_each(|it| self.conceal(it));
        let api = Api::new(&kubeconfig, PARALLEL, Fence::default())
            .await
            .map(Arc::new);
        self.apis.set(master.node.clone(), api.clone());
        api
    }

    pub(super) async fn api(&self) -> Result<Arc<Api>> {
        let leader = self.leader()?;
        match self.apis.peek(&leader.node) {
            Some(known) => known,
            None => self.connect(&leader).await,
        }
    }

    /// Repeats a `request` that fails, until it is plain that waiting will not help.
    pub(super) async fn ask<T, E: Into<Error>, F: Future<Output = Result<T, E>>>(
        &self,
        request: impl Fn(Arc<Api>) -> F,
    ) -> Result<T> {
        let end = Instant::now() + RETRY_TIMEOUT;
        loop {
            match request(self.api().await?).await.map_err(Into::into) {
                Err(error) if Instant::now() < end && error.code() != Code::InvalidObject => {
                    tokio::time::sleep(POLL).await
                }
                answer => return answer,
            }
        }
    }

    pub(super) async fn get(&self, reference: &Value) -> Result<Option<Value>> {
        let (resource, key) = &place_of(reference);
        self.ask(|api| async move { api.get(resource, key).await })
            .await
    }

    pub(super) async fn write(&self, object: &Value) -> Result<()> {
        let (resource, key) = &place_of(object);
        let apply = |api: Arc<Api>| async move {
            api.apply(resource, key, object, MANAGER, Write::Unfenced)
                .await
        };
        self.ask(apply).await.map(drop)
    }

    /// Asks for the deletion, and does not wait for it.
    pub(super) async fn delete(&self, reference: &Value) -> Result<()> {
        let (resource, key) = &place_of(reference);
        let delete = |api: Arc<Api>| async move {
            let deleted = api.delete(resource, key, Deletion::by_name().unfenced());
            Result::<_, ApiError>::Ok(deleted.await?.is_none())
        };
        self.ask(delete).await.map(drop)
    }

    /// Has all that `steps` install at hand, before any server is changed.
    pub(super) async fn fetch_programs(&self, steps: impl Iterator<Item = &Step>) -> Result<()> {
        let mut needed = Vec::new();
        for step in steps {
            let Some(machine) = &step.machine else {
                continue;
            };
            let mut all = Program::all(self.settings(), architecture(machine));
            match &step.task {
                Task::Install(_) => {}
                Task::UpgradeKubelet { from, to, .. } if from["version"] != to["version"] => {
                    all.retain(|it| it.is_versioned)
                }
                _ => continue,
            }
            needed.extend(all.into_iter().map(|it| (machine.clone(), it)));
        }
        for (machine, program) in needed {
            self.fetch(&machine, &program).await?;
        }
        Ok(())
    }

    async fn fetch(&self, machine: &Machine, program: &Program) -> Result<Download> {
        let id = (
            architecture(machine).to_owned(),
            program.destination.clone(),
        );
        let fetching = program.fetch(&self.sources.lock, &self.sources.progress);
        self.programs.get(id, fetching).await
    }

    pub(super) async fn upload(&self, machine: &Machine, program: &Program) -> Result<()> {
        let file = self.fetch(machine, program).await?;
        let version = program
            .is_versioned
            .then(|| self.settings().version.to_string());
        let script = scripts::step(scripts::UPLOAD)
            .with("path", &program.destination)
            .with("sha256", &file.sha256)
            .with("version", version.unwrap_or_default())
            .with_list("members", program.members);
        let uploaded = self.run_with(machine, &script, Some(&file.path)).await;
        uploaded
            .map(drop)
            .map_err(|error| error.about(&program.destination))
    }
}

pub(super) fn architecture(machine: &Machine) -> &'static str {
    machine.found.architecture().unwrap_or_default()
}

/// The start of a manifest, which is enough to get or delete its object.
pub(super) fn reference(
    api_version: &str,
    kind: &str,
    namespace: Option<&str>,
    name: &str,
) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}})
}

fn place_of(object: &Value) -> (Resource, Key) {
    (Resource::of(object), Key::of("", object))
}
