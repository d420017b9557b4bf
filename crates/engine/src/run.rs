//! What one evaluation of a project works with, from its first request to its last.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, OnceLock},
    time::Duration,
};

use jiff::Timestamp;
use lodestate_model::{Identity, Masker, Target, project::Project};
use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    Error, Event, Events, Options, Provider, Result,
    connect::Connections,
    helm::Charts,
    lockfile::LockFile,
    memo::Memo,
    owner::Owner,
    secrets::Secrets,
    state::{Entry, Slot, State, Values},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

/// How far a run may reach for answers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// Local files only.
    Files,
    /// Downloads and tools too, but no cluster.
    Downloads,
    Clusters,
}

pub(crate) struct Run {
    pub(crate) project: Arc<Project>,
    pub(crate) options: Options,
    pub(crate) reach: Reach,
    pub(crate) masker: Masker,
    pub(crate) owner: Owner,
    pub(crate) now: Timestamp,
    pub(crate) lock: LockFile,
    pub(crate) secrets: Secrets,
    pub(crate) connections: Connections,
    pub(crate) charts: Charts,
    /// The answers to units' questions, by digest; none where the run may not reach that far.
    pub(crate) answers: Memo<String, Result<Option<Arc<Value>>>>,
    /// The clusters and providers whose credentials the project holds, by id.
    pub(crate) provided: Mutex<BTreeMap<String, Target>>,
    pub(crate) state: OnceLock<State>,
    /// For each instance, the outputs that are kept once it is evaluated; `None` for all. Those of a
    /// workload take three times the room of its objects, and most are never used.
    pub(crate) kept_outputs: Option<Vec<BTreeSet<String>>>,
    providers: HashMap<String, Arc<dyn Provider>>,
    /// Stands in for the state's values when there is no cluster.
    scratch: Mutex<Values>,
    events: Events,
}

impl Run {
    pub(crate) fn new(session: &crate::Session, reach: Reach) -> Result<Arc<Self>> {
        Self::keeping(session, reach, Some(session.project.used_outputs()))
    }

    /// A run for a command that shows outputs, or uses them itself.
    pub(crate) fn with_all_outputs(session: &crate::Session) -> Result<Arc<Self>> {
        Self::keeping(session, Reach::Clusters, None)
    }

    fn keeping(
        session: &crate::Session,
        reach: Reach,
        kept_outputs: Option<Vec<BTreeSet<String>>>,
    ) -> Result<Arc<Self>> {
        let (project, options) = (&session.project, &session.options);
        Ok(Arc::new(Self {
            project: project.clone(),
            options: options.clone(),
            reach,
            masker: session.masker().clone(),
            owner: Owner::of(project),
            now: Timestamp::now(),
            lock: LockFile::open(project, options.repin)?,
            secrets: Secrets::read(project, reach, session.masker()),
            connections: Connections::new(session.fence.clone()),
            charts: Charts::default(),
            answers: Memo::default(),
            provided: Mutex::default(),
            state: OnceLock::new(),
            kept_outputs,
            providers: crate::dns::providers().into_iter().chain(options.providers.iter().cloned()).collect(),
            scratch: Mutex::default(),
            events: session.events.clone(),
        }))
    }

    pub(crate) fn state(&self) -> Result<&State> {
        self.state.get().ok_or_else(|| Error::new("the project's state has not been read"))
    }

    /// The inventory's entry for `slot`.
    pub(crate) fn entry(&self, slot: &Slot) -> Option<Entry> {
        self.state.get()?.inventory.lock().entries.get(slot).cloned()
    }

    /// The stored values.
    pub(crate) fn values(&self) -> &Mutex<Values> {
        self.state.get().map_or(&self.scratch, |state| &state.values)
    }

    pub(crate) fn provider(&self, name: &str) -> Result<&Arc<dyn Provider>> {
        self.providers
            .get(name)
            .ok_or_else(|| Error::new(format!("this binary has no provider named `{name}`")))
    }

    /// Each call of a unit makes its own copy of a kubeconfig, which takes more room than most objects.
    pub(crate) fn share_credentials(&self, target: &mut Target) {
        if let Some(same) = self.provided.lock().get(&target.id).filter(|provided| *provided == target) {
            target.credentials = same.credentials.clone();
        }
    }

    pub(crate) fn name(&self, index: usize) -> &str {
        &self.project.instances[index].name
    }

    /// Who the instance with this index is. State remembers its first name, through any number of renames.
    pub(crate) fn identity(&self, index: usize) -> Identity {
        let instance = &self.project.instances[index];
        let recorded =
            |name: &String| Some(self.state.get()?.inventory.lock().instances.get(name)?.original.clone());
        let own = recorded(&instance.name);
        let former = instance.settings.renamed_from.as_ref();
        let original =
            former.and_then(recorded).or(own).or(former.cloned()).unwrap_or_else(|| instance.name.clone());
        Identity {
            project: self.project.id(),
            instance: instance.name.clone(),
            original,
            namespace: self.project.namespace.clone(),
        }
    }

    /// How long work that belongs to no instance of the project may take.
    pub(crate) fn timeout(&self) -> Duration {
        self.options.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    /// `text` as the user may see it.
    pub(crate) fn mask(&self, text: &str) -> String {
        if self.options.show_secrets { text.to_owned() } else { self.masker.text(text) }
    }

    /// Reports progress. All of the engine's events pass here, to be masked.
    pub(crate) fn emit(&self, mut event: Event) {
        match &mut event {
            Event::Notice { message: text }
            | Event::Download { what: text, .. }
            | Event::Wrote { object: text, .. }
            | Event::Waiting { reason: text, .. }
            | Event::Trouble { cause: text, .. }
            | Event::Finished { outcome: crate::Outcome::Failed { reason: text }, .. } => {
                *text = self.mask(text)
            }
            Event::Started { .. } | Event::Finished { .. } => {}
        }
        (self.events)(event);
    }

    /// Turns the progress of downloads into events.
    pub(crate) fn downloads(self: &Arc<Self>) -> lodestate_sandbox::Progress {
        let run = self.clone();
        Arc::new(move |what, done, total| run.emit(Event::Download { what: what.to_owned(), done, total }))
    }
}
