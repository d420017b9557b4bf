//! Answering units' questions from clusters, providers, files and downloads.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
};

use futures::future::BoxFuture;
use lodestate_download::Progress;
use lodestate_model::{
    Key, Question, SecretScope, Target,
    files::ReadFiles,
    json::text,
    kustomize::Build,
    offers::ReadOffer,
    question::{Connect, Connected, Documents, Get, List, Listed, Versions},
    servers::Provision,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::offers::Offers;
use crate::{
    error::{Error, Result},
    inputs::{
        InputFiles, LockFile,
        documents::{self, Downloads, Tally},
        folders,
        references::Referable,
        sops::Sops,
    },
    kinds,
    kube::{Fingerprint, Selection},
    kubeadm::Sites,
    kustomize::{Kustomize, Origins},
    memo::Memo,
    targets::Targets,
};

/// An answer; none if the run may not reach that far.
type Answer = Option<Arc<Value>>;

/// Where answers come from. They outlast the evaluation that finds the state, so nothing
/// is asked twice.
pub(crate) struct Sources {
    pub(crate) targets: Arc<Targets>,
    pub(crate) sites: Sites,
    pub(crate) files: Arc<InputFiles>,
    pub(crate) lock: Arc<LockFile>,
    pub(crate) progress: Progress,
    /// None if the run may use no tools.
    pub(crate) sops: Option<Arc<Sops>>,
    pub(crate) kustomize: Kustomize,
    pub(crate) offers: Offers,
    /// The name of the instance whose cluster holds the state.
    pub(crate) state_holder: Option<String>,
    /// How that cluster is reached. A rollback goes the checkout's way, whatever its files say.
    pub(crate) state_connection: OnceLock<Connect>,
    /// For a rollback, the secrets that have taken the places of those that its files name.
    pub(crate) successors: BTreeMap<String, String>,
    /// The namespaces of the state and of the project, in which the user has rights.
    pub(crate) namespaces: Vec<String>,
    pub(crate) tally: Tally,
    pub(crate) referable: Referable,
    /// By the id of their question.
    pub(crate) answers: Memo<String, Result<Answer>>,
}

impl Sources {
    /// The answer to the question with this id, if it has been fetched.
    pub(super) fn known(&self, id: &String) -> Answer {
        self.answers.peek(id)?.ok()?
    }

    /// The answer to a question that has one answer for the whole run. `stored` is the one
    /// that state has from an earlier run, if it keeps those of the topic.
    pub(super) fn answer<'a>(
        &'a self,
        id: &str,
        topic: &'a str,
        question: &'a Value,
        secrets: &'a SecretScope,
        stored: Option<Arc<Value>>,
    ) -> BoxFuture<'a, Result<Answer>> {
        fn known(answer: impl Serialize) -> Result<Answer> {
            Ok(Some(Arc::new(serde_json::to_value(answer)?)))
        }
        Box::pin(self.answers.get(id.to_owned(), async move {
            let downloads = Downloads {
                lock: &self.lock,
                progress: self.progress.clone(),
                secrets,
            };
            let sops = self.sops.as_deref();
            match topic {
                Connect::TOPIC => known(self.connect(&Connect::deserialize(question)?).await?),
                Provision::TOPIC => {
                    let question = Provision::deserialize(question)?;
                    let holds_state = self.state_holder.as_ref() == Some(&question.instance);
                    known(
                        Box::pin(self.sites.answer(
                            &question,
                            holds_state,
                            &self.targets,
                            &self.lock,
                        ))
                        .await?,
                    )
                }
                List::TOPIC => known(self.list(&List::deserialize(question)?).await?),
                // A placeholder can be wrong for its place, and must not fail a validation.
                ReadOffer::TOPIC if !self.targets.access.may_download() => Ok(None),
                ReadOffer::TOPIC if !self.targets.access.clusters().reachable => known(()),
                ReadOffer::TOPIC => {
                    let question = ReadOffer::deserialize(question)?;
                    known(Box::pin(self.offers.answer(&question, &self.targets)).await?)
                }
                Versions::TOPIC => known(self.versions(&Versions::deserialize(question)?)?),
                Documents::TOPIC => {
                    let Documents { sources } = Documents::deserialize(question)?;
                    if !self.targets.access.may_download() && sources.iter().any(documents::is_url)
                    {
                        return Ok(None);
                    }
                    let loaded =
                        documents::load(&sources, &self.files, &self.tally, &downloads, sops);
                    let loaded = loaded.await?;
                    for document in loaded.iter().flatten() {
                        self.referable.refuse_in(document, &self.files)?;
                    }
                    loaded.map_or(Ok(None), known)
                }
                ReadFiles::TOPIC => {
                    let question = ReadFiles::deserialize(question)?;
                    folders::read(&question, &self.files, sops)
                        .await?
                        .map_or(Ok(None), known)
                }
                Build::TOPIC => {
                    let Some(sops) = sops else { return Ok(None) };
                    let origins = Origins {
                        files: &self.files,
                        downloads: &downloads,
                        sops,
                    };
                    let question = Build::deserialize(question)?;
                    known(
                        Box::pin(
                            self.kustomize
                                .answer(&question, &origins, stored.as_deref()),
                        )
                        .await?,
                    )
                }
                provider => Ok(Some(Arc::new(self.targets.ask(provider, question).await?))),
            }
        }))
    }

    /// The object as the run last saw it. An apply keeps that current.
    pub(super) async fn get(&self, Get { target, object }: &Get) -> Result<Answer> {
        let cluster = self.targets.clusters.get(target)?;
        let key = Key::of(&target.id, object);
        let Some(resource) = cluster
            .discovery()
            .nearest(&key, text(&object["apiVersion"]))?
        else {
            return Ok(None);
        };
        let key = resource.key(&target.id, &key.namespace, &key.name);
        let mut live = cluster
            .live(&resource, &key)
            .await
            .map_err(|error| Error::from(error).about(&key))?;
        let capabilities = self.targets.access.of(target);
        if let Some(live) = live
            .as_mut()
            .filter(|_| capabilities.disposable && !capabilities.has_nodes)
        {
            (kinds::of(&key).assign_without_nodes)(Arc::make_mut(live));
        }
        Ok(live)
    }

    async fn connect(&self, question: &Connect) -> Result<Connected> {
        let holds_state = self.state_holder.as_ref() == Some(&question.instance);
        let way = match holds_state {
            true => self.state_connection.get_or_init(|| question.clone()),
            false => question,
        };
        let connected = self.targets.connect(way, holds_state).await?;
        let capabilities = self.targets.access.clusters();
        if !capabilities.reachable {
            return Ok(connected);
        }
        let Connected {
            id,
            name,
            kubeconfig,
            ..
        } = &connected;
        self.lock.pin_cluster(&question.instance, id, name)?;
        if question.id.is_some() && !capabilities.disposable {
            let target = Target::new(Target::KUBERNETES, id, name, kubeconfig.clone());
            let cluster = self.targets.clusters.get(&target)?;
            let kubeconfig = serde_json::from_str(kubeconfig.expose())?;
            let found = Fingerprint::of(&cluster, &kubeconfig, &self.namespaces).await?;
            self.lock.pin_fingerprint(&question.instance, found, name)?;
        }
        Ok(connected)
    }

    async fn list(&self, question: &List) -> Result<Listed> {
        if !self.targets.access.of(&question.target).reachable {
            return Ok(Listed::Offline);
        }
        let discovery = self.targets.clusters.get(&question.target)?.discovery();
        let Some(resource) = discovery.exact(&question.api_version, &question.kind) else {
            return Ok(Listed::Items(Vec::new()));
        };
        let namespace = question.namespace.as_deref().unwrap_or_default();
        let selection = match &question.name {
            Some(name) => Selection::only(&resource.key(&question.target.id, namespace, name)),
            None => Selection::within(namespace),
        };
        match self
            .targets
            .clusters
            .api(&question.target)
            .await?
            .list_stripped(resource, &selection)
            .await
        {
            Ok(items) => Ok(Listed::Items(items)),
            Err(error) if error.is_forbidden() => Ok(Listed::Forbidden),
            Err(error) => Err(Error::from(error).about(format!("cannot list {}", resource.plural))),
        }
    }

    fn versions(&self, question: &Versions) -> Result<Option<BTreeSet<String>>> {
        if !self.targets.access.of(&question.target).reachable {
            return Ok(None);
        }
        let discovery = self.targets.clusters.get(&question.target)?.discovery();
        let served = discovery.versions(&question.group, &question.kind);
        Ok(Some(
            served
                .map(|resource| resource.version().to_owned())
                .collect(),
        ))
    }
}
