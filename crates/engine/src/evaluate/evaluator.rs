//! A project together with one state and one set of sources: all that its units can learn from.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
};

use jiff::Timestamp;
use lodestate_model::{Identity, project::Project};
use serde_json::Value;

use super::{
    answers::Sources,
    contents::Contents,
    evaluated::Evaluated,
    forwards::Forwards,
    instances::Instances,
    secrets::{HEX, Secrets, random},
};
use crate::{
    code::Code,
    error::{Error, Result},
    helm::{ChartSources, Charts},
    owner::Owner,
    state::{Drafts, State, StoredValue, ValueKey},
};

const DIGEST_KEY_LENGTH: usize = 32;

/// Which outputs stay in memory once an instance is evaluated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keeping {
    /// Those that other instances use. A workload's outputs take three times the room of
    /// its objects.
    UsedOutputs,
    AllOutputs,
}

pub(crate) struct Evaluator {
    pub(crate) project: Arc<Project>,
    pub(crate) instances: Arc<Instances>,
    pub(crate) owner: Arc<Owner>,
    pub(crate) sources: Arc<Sources>,
    pub(crate) secrets: Secrets,
    pub(crate) drafts: Arc<Drafts>,
    pub(crate) charts: Charts,
    pub(super) contents: Contents,
    pub(super) forwards: Forwards,
    /// For each instance, the paths in its outputs that others refer to.
    pub(super) referenced: OnceLock<Vec<Vec<Vec<Value>>>>,
    /// The key of the digests of objects that hold secrets: the state's, or a new one.
    pub(crate) digest_key: Arc<str>,
    /// The time that units are told.
    pub(crate) now: Timestamp,
    /// For each instance, the names of the outputs to keep; `None` for all.
    pub(super) kept_outputs: Option<Vec<BTreeSet<String>>>,
}

impl Evaluator {
    /// An evaluator that has no generated secrets yet. `proposed` is for [`Drafts::new`].
    pub(crate) fn new(
        project: Arc<Project>,
        sources: Arc<Sources>,
        secrets: Secrets,
        state: Arc<State>,
        proposed: BTreeMap<ValueKey, StoredValue>,
        keeping: Keeping,
    ) -> Result<Self> {
        let former_name = state.inventory.owner.as_deref();
        let owner = Owner::new(&project.id(), &project.state.namespace, former_name);
        let instances = Instances::of(&project, &state.inventory);
        let digest_key = state.values.digest_key.clone();
        let digest_key = digest_key.map_or_else(|| random(HEX, DIGEST_KEY_LENGTH), Ok)?;
        let drafts = Arc::new(Drafts::new(state, proposed));
        let chart_sources = ChartSources::new(
            sources.files.clone(),
            sources.lock.clone(),
            sources.progress.clone(),
        );
        Ok(Self {
            digest_key: digest_key.into(),
            instances: Arc::new(instances),
            owner: Arc::new(owner),
            charts: Charts::new(chart_sources, sources.targets.clone(), drafts.clone()),
            kept_outputs: (keeping == Keeping::UsedOutputs).then(|| project.used_outputs()),
            contents: Contents::default(),
            forwards: Forwards::default(),
            referenced: OnceLock::new(),
            now: Timestamp::now(),
            project,
            sources,
            secrets,
            drafts,
        })
    }

    /// Adds the generated secrets. The state must have been read whole, or they would all
    /// be made anew.
    pub(crate) fn with_generated_secrets(mut self) -> Result<Self> {
        let masker = &self.sources.targets.masker;
        self.secrets = self
            .secrets
            .with_generated(&self.project, &self.drafts, masker)?;
        Ok(self)
    }

    /// Whether a Secret or ConfigMap that `evaluated` uses has turned out otherwise.
    pub(crate) fn outdates(&self, evaluated: &Evaluated) -> bool {
        self.contents.outdate(&evaluated.followed)
    }

    pub(super) fn identity(&self, index: usize) -> Identity {
        let instance = &self.instances[index];
        Identity {
            project: self.project.id(),
            instance: instance.name.clone(),
            original: instance.original.clone(),
            namespace: self.project.namespace.clone(),
            is_preview: self.project.is_preview,
        }
    }

    /// Fails with all the `errors` at once, each at the line of the instance with its index.
    pub(crate) fn check(&self, errors: Vec<(usize, Error)>) -> Result<()> {
        if let Some((_, error)) = errors
            .iter()
            .find(|(_, error)| error.code() == Code::Interrupted)
        {
            return Err(error.clone());
        }
        Error::join(errors.into_iter().map(|(index, error)| {
            error.locate(|message| {
                self.project
                    .locate(index, &lodestate_model::Error::new(message))
            })
        }))
    }
}
