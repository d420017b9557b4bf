//! From a project to its sources of answers, its state and its evaluator.

use std::{collections::BTreeMap, sync::Arc};

use lodestate_model::{Key, project::Project};
use parking_lot::Mutex;
use tracing::Instrument;

use super::{setup::Setup, source::Source, state_elsewhere};
use crate::{
    code::Code,
    error::{Error, Result},
    evaluate::{Evaluator, Keeping, Pass, Secrets, Sources, offers::Offers},
    hint::Hint,
    inputs::{LockFile, Pinning, references::Referable},
    kube::Resource,
    kubeadm::Sites,
    memo::Memo,
    owner,
    plan::vars,
    state::{KubernetesStore, Parts, Place, Stamp, State, StateStore, StoredValue, ValueKey},
    targets::{Access, Targets},
};

/// A project whose secrets have been read, and that has contacted nothing yet.
pub(super) struct Opened {
    project: Arc<Project>,
    pub(super) sources: Arc<Sources>,
    secrets: Secrets,
}

impl Opened {
    pub(super) async fn new(source: &Source, setup: &Setup, access: Access) -> Result<Self> {
        let Source { project, files, .. } = source;
        let Setup {
            options,
            reporter,
            fence,
            ..
        } = setup;
        let pinning = Pinning {
            repin: options.repin,
            disposable: access.clusters().disposable,
        };
        let replay = source.replay.as_deref();
        let lock = match replay {
            Some(replay) => LockFile::of(project, replay.pins.clone(), pinning),
            None => LockFile::open(project, &files.private(), pinning)?,
        };
        for (name, commit) in files.checkouts.commits() {
            lock.pin_download(&name, &commit);
        }
        let sources = Sources {
            targets: Arc::new(Targets::new(
                &project.id(),
                access,
                options,
                fence.clone(),
                reporter,
            )),
            sites: Sites {
                connections: setup.connections.clone(),
                need: setup.need,
                reporter: reporter.clone(),
                holder: replay.map(|it| it.state_site.clone()).unwrap_or_default(),
                found: Mutex::default(),
            },
            files: files.clone(),
            lock: Arc::new(lock),
            progress: reporter.downloads(),
            sops: access.may_download().then(|| setup.sops.clone()),
            kustomize: Default::default(),
            offers: Offers::replaying(replay.map(|it| it.outputs.clone()).unwrap_or_default()),
            state_holder: project
                .state
                .cluster
                .map(|index| project.instances[index].name.clone()),
            state_connection: replay
                .map(|it| it.state_connection.clone())
                .unwrap_or_default(),
            successors: replay.map(|it| it.successors.clone()).unwrap_or_default(),
            namespaces: [&project.state.namespace]
                .into_iter()
                .chain(&project.namespace)
                .cloned()
                .collect(),
            tally: Default::default(),
            referable: Referable::of(project),
            answers: Memo::default(),
        };
        let mut secrets = Secrets::default();
        if !setup.options.is_for_snapshot {
            let sops = sources.sops.as_deref();
            secrets = Secrets::read(project, &files.private(), sops, &reporter.masker).await;
        }
        if !access.clusters().reachable {
            secrets = secrets.with_mocks(project, &reporter.masker);
        }
        Ok(Self {
            project: project.clone(),
            sources: Arc::new(sources),
            secrets,
        })
    }

    /// `proposed` has the new values of an approved plan.
    pub(super) fn evaluator(
        &self,
        state: Arc<State>,
        proposed: BTreeMap<ValueKey, StoredValue>,
        keeping: Keeping,
    ) -> Result<Evaluator> {
        Evaluator::new(
            self.project.clone(),
            self.sources.clone(),
            self.secrets.clone(),
            state,
            proposed,
            keeping,
        )
    }
}

/// Fails if the project has environments and none was chosen. Only state that was made
/// before it had any can be meant then.
pub(super) fn require_environment(project: &Project) -> Result<()> {
    if project.unchosen_environments.is_empty() {
        return Ok(());
    }
    let names = project.unchosen_environments.join(", ");
    let message = format!("no environment is chosen, and the project has these: {names}");
    Err(Error::of(Code::NoEnvironment, message).hint(Hint::Environment))
}

/// A project that has reached the cluster of its state.
pub(super) struct Connected {
    pub(super) opened: Opened,
    pub(super) place: Arc<Place>,
    pub(super) store: Arc<dyn StateStore>,
}

impl Connected {
    /// Connects and reads the state, for the project as it is with the recorded vars that
    /// the run omits and that `pick` picks.
    pub(super) async fn with_state(
        mut source: Source,
        setup: &Setup,
        parts: Parts,
        pick: fn(&Project, &str) -> bool,
    ) -> Result<(Source, Self, Arc<State>)> {
        loop {
            let connected = Self::new(&source, setup).await?;
            let state = connected.read_state(parts).await?;
            let mut recorded = vars::omitted(&source.project, &state);
            recorded.retain(|(name, _)| pick(&source.project, name));
            match source.with_vars(recorded)? {
                Some(other) => source = other,
                None => {
                    connected
                        .require_right_place(&source, setup, &state)
                        .await?;
                    return Ok((source, connected, state));
                }
            }
        }
    }

    /// Fails if `state` is empty only because a var that places it was forgotten.
    pub(super) async fn require_right_place(
        &self,
        source: &Source,
        setup: &Setup,
        state: &State,
    ) -> Result<()> {
        if state.has_inventory() || !self.lock_file().is_unpinned() || setup.options.reset_vars {
            return Ok(());
        }
        Box::pin(state_elsewhere::refuse(source, &self.place)).await
    }

    /// The same for a command that is about what has been applied, and so takes every recorded var.
    pub(super) async fn as_applied(
        source: &Source,
        setup: &Setup,
        parts: Parts,
    ) -> Result<(Source, Self, Arc<State>)> {
        let found = Self::with_state(source.clone(), setup, parts, |_, _| true).await?;
        found.0.mention_problems(&setup.reporter);
        found.0.mention_environment(&setup.reporter);
        Ok(found)
    }

    /// Evaluates the instance of the state's cluster, which has to do without state.
    pub(super) async fn new(source: &Source, setup: &Setup) -> Result<Self> {
        let access = Access::for_run(&setup.options);
        let opened = Opened::new(source, setup, access).await?;
        let project = &source.project;
        let invalid = |message: &str| Error::of(Code::InvalidProject, message);
        let holder = project.state.cluster.ok_or_else(|| {
            invalid("the project has no cluster to keep its state in: add an instance of type k8s.existing-cluster.v1 or k8s.kubeadm-cluster.v1")
        })?;
        let name = &project.instances[holder].name;
        let evaluator =
            Arc::new(opened.evaluator(Arc::default(), BTreeMap::new(), Keeping::AllOutputs)?);
        let selected = evaluator
            .instances
            .with_dependencies(|instance| instance.name == *name);
        let span = tracing::debug_span!("step", name = "connect");
        let pass = Pass::run_all(&evaluator, &selected)
            .instrument(span)
            .await?;
        let target = pass
            .result(holder)
            .and_then(|result| result.provided.iter().find(|it| it.is_cluster()));
        let target = target.ok_or_else(|| {
            invalid(&format!(
                "`state.cluster` is `{name}`, which connects to no cluster"
            ))
        })?;
        let cluster = opened.sources.targets.clusters.get(target)?;
        opened
            .sources
            .lock
            .pin_state(&cluster.id, &project.state.namespace)?;
        let place = Arc::new(Place::new(
            cluster,
            &project.state.namespace,
            &owner::label(&project.id()),
        ));
        Ok(Self {
            opened,
            store: Arc::new(KubernetesStore::new(place.clone())),
            place,
        })
    }

    pub(super) fn lock_file(&self) -> &LockFile {
        &self.opened.sources.lock
    }

    /// The Namespace that holds the state.
    pub(super) fn state_namespace(&self) -> Key {
        Resource::namespaces().key(&self.place.cluster.id, "", &self.place.namespace)
    }

    pub(super) fn stamp(&self, state: &State) -> Stamp {
        Stamp {
            cluster: self.place.cluster.id.clone(),
            namespace: self.place.namespace.clone(),
            lineage: state.inventory.lineage.clone(),
            serial: state.inventory.serial,
        }
    }

    pub(super) async fn read_state(&self, parts: Parts) -> Result<Arc<State>> {
        let span = tracing::debug_span!("step", name = "read state");
        self.accept(self.store.load(parts).instrument(span).await?)
    }

    /// Checks that `state` is the one that the lock file knows, and goes on with it.
    pub(super) fn accept(&self, state: State) -> Result<Arc<State>> {
        if !state.has_inventory() {
            require_environment(&self.opened.project)?;
        }
        if let Some(lineage) = &state.inventory.lineage {
            self.lock_file().pin_lineage(lineage)?;
        }
        self.opened
            .sources
            .targets
            .clusters
            .expect(state.inventory.entries.keys().map(|entry_id| &entry_id.key));
        Ok(Arc::new(state))
    }

    /// The lineage to write `state` with, which is pinned from now on. A project that was
    /// destroyed goes on with the one that it had, so that its other checkouts still know
    /// it. Failing that it is the one that an approved plan has `proposed`, or a new one.
    pub(super) fn lineage_for(&self, state: &State, proposed: Option<&str>) -> Result<String> {
        let known = state
            .inventory
            .lineage
            .as_deref()
            .or(self.lock_file().lineage())
            .or(proposed);
        let lineage = known.map_or_else(|| format!("{:032x}", fastrand::u128(..)), str::to_owned);
        self.lock_file().pin_lineage(&lineage)?;
        Ok(lineage)
    }
}
