//! All the targets of one run.

use std::{collections::HashMap, sync::Arc};

use lodestate_model::{
    Key, Masker, SecretText, Target,
    question::{Connect, Connected},
    unknown,
};
use serde_json::Value;

use super::{access::Access, clusters::Clusters, kubeconfigs::Kubeconfigs};
use crate::{
    code::Code,
    dns,
    error::{Error, Result},
    kube::{Fence, config},
    options::Options,
    owner,
    provider::{Provider, Stored},
    reporter::Reporter,
};

const DEFAULT_PARALLEL: usize = 32;

pub(crate) struct Targets {
    pub(crate) access: Access,
    /// Whether no dry run may be made.
    pub(crate) is_read_only: bool,
    pub(crate) clusters: Clusters,
    /// Learns the credentials, and the secrets that live objects say they hold.
    pub(crate) masker: Masker,
    kubeconfigs: Kubeconfigs,
    providers: HashMap<String, Arc<dyn Provider>>,
}

impl Targets {
    /// The targets of the project with this id, none of which has been contacted yet.
    pub(crate) fn new(
        project: &str,
        access: Access,
        options: &Options,
        fence: Fence,
        reporter: &Reporter,
    ) -> Self {
        let parallel = options.parallel.unwrap_or(DEFAULT_PARALLEL).clamp(1, 1000);
        let selector = owner::selector(&owner::label(project));
        let kubeconfigs = match access {
            Access::Sandbox => Kubeconfigs::ControlPlanes(reporter.downloads()),
            _ => Kubeconfigs::User {
                file: options.kubeconfig.clone(),
                context: options.context.clone(),
            },
        };
        Self {
            access,
            is_read_only: options.read_only,
            clusters: Clusters::new(fence, parallel, selector),
            masker: reporter.masker.clone(),
            kubeconfigs,
            providers: dns::providers()
                .into_iter()
                .chain(options.providers.iter().cloned())
                .collect(),
        }
    }

    /// Connects to an instance's cluster, or gives placeholders if clusters are out of reach.
    pub(crate) async fn connect(&self, question: &Connect, holds_state: bool) -> Result<Connected> {
        let capabilities = self.access.clusters();
        let has_nodes = capabilities.has_nodes;
        if !capabilities.reachable {
            let name = question.instance.clone();
            let id = question
                .id
                .clone()
                .unwrap_or_else(|| format!("(id of {name})"));
            return Ok(Connected {
                id,
                name,
                server: None,
                version: None,
                kubeconfig: SecretText::new(unknown::TEXT),
                has_nodes,
            });
        }
        let selected = self.kubeconfigs.select(question, holds_state).await?;
        let text = selected.to_string();
        config::credentials(&selected)
            .chain([text.as_str()])
            .for_each(|secret| self.masker.add(secret));
        let entry = &selected["clusters"][0];
        let name = entry["name"].as_str().unwrap_or_default().to_owned();
        let server = entry["cluster"]["server"].as_str().map(str::to_owned);
        let cluster = self.clusters.connect(&selected, question.id.as_deref()).await.map_err(|error| {
            let error = error.about(format!("cluster `{name}` at {}", server.as_deref().unwrap_or("no server")));
            if holds_state {
                return error;
            }
            error.advise(
                "If it is gone for good, run `lodestate forget` on its instances and remove them from the project",
            )
        })?;
        Ok(Connected {
            id: cluster.id.clone(),
            name,
            server,
            version: cluster.version["gitVersion"].as_str().map(str::to_owned),
            kubeconfig: SecretText::new(text),
            has_nodes,
        })
    }

    /// Has the provider of this name answer a unit's question.
    pub(crate) async fn ask(&self, provider: &str, question: &Value) -> Result<Value> {
        let offline = !self.access.providers().reachable;
        self.provider(provider)?
            .answer(question, offline)
            .await
            .map_err(of_provider)
    }

    /// An object of a provider.
    pub(crate) async fn read(&self, target: &Target, key: &Key) -> Result<Option<Stored>> {
        self.provider(&target.provider)?
            .read(target, key)
            .await
            .map_err(of_provider)
    }

    /// Writes an object of a provider, behind the same fence as writes to clusters.
    pub(crate) async fn write(
        &self,
        target: &Target,
        key: &Key,
        before: Option<&Stored>,
        after: Option<&Stored>,
    ) -> Result<()> {
        let write = self
            .provider(&target.provider)?
            .write(target, key, before, after);
        self.clusters.fence.guard(write).await.map_err(of_provider)
    }

    /// Creates an object of a provider in place of the `old` ones, behind that fence too.
    pub(crate) async fn replace(
        &self,
        target: &Target,
        old: &[(Key, Stored)],
        key: &Key,
        new: &Stored,
    ) -> Result<()> {
        let write = self
            .provider(&target.provider)?
            .replace(target, old, key, new);
        self.clusters.fence.guard(write).await.map_err(of_provider)
    }

    fn provider(&self, name: &str) -> Result<&Arc<dyn Provider>> {
        let missing = || {
            Error::of(
                Code::Provider,
                format!("this binary has no provider named `{name}`"),
            )
        };
        self.providers.get(name).ok_or_else(missing)
    }
}

fn of_provider(error: Error) -> Error {
    error.or_code(Code::Provider)
}
