//! The latest snapshot, and the history of the edits that led to it.

use std::sync::Arc;

use lodestate_engine::Checkouts;
use lodestate_model::{
    Masker,
    project::{Catalog, Diagnostic},
};
use serde_json::Value;
use tokio::sync::watch;

use super::{
    Edit, Snapshot,
    conceal::Placeholders,
    disk::{self, Change},
    draft::Draft,
    newcomers::Newcomers,
    positions::Positions,
    view::{self, EditState},
};
use crate::{Error, Result, Settings};

const LONGEST_HISTORY: usize = 200;

pub(super) struct Store {
    pub(super) snapshots: watch::Sender<Arc<Snapshot>>,
    pub(super) views: watch::Sender<Arc<Value>>,
    /// As the command line gave them.
    settings: Settings,
    /// The environment that those meant, once the project could be read.
    first_environment: Option<Option<String>>,
    /// The one that is shown. Only the user changes it, and a new `defaultEnvironment` does not.
    environment: Option<Option<String>>,
    units: Catalog,
    checkouts: Checkouts,
    placeholders: Placeholders,
    positions: Positions,
    /// What the units last said, beyond what the loader found.
    findings: Vec<Diagnostic>,
    done: Vec<Vec<Change>>,
    undone: Vec<Vec<Change>>,
    newcomers: Newcomers,
    serial: u64,
}

impl Store {
    pub(super) fn open(settings: Settings) -> Self {
        let mut placeholders = Placeholders::default();
        let checkouts = Checkouts::of(&settings.file);
        let units = Catalog::of(&settings.registry);
        let snapshot = Snapshot::load(&settings, &checkouts, &units, 1, &mut placeholders);
        let environment = snapshot.project.as_ref().map(|it| it.environment.clone());
        let mut store = Self {
            first_environment: environment.clone(),
            environment,
            snapshots: watch::Sender::new(Arc::new(snapshot)),
            units,
            views: watch::Sender::default(),
            positions: Positions::read(&settings.file),
            settings,
            checkouts,
            placeholders,
            findings: Vec::new(),
            done: Vec::new(),
            undone: Vec::new(),
            newcomers: Newcomers::default(),
            serial: 0,
        };
        store.publish();
        store
    }

    pub(super) fn masker(&self) -> Masker {
        self.placeholders.masker.clone()
    }

    /// Takes in what others have changed.
    pub(super) fn refresh(&mut self) -> Arc<Snapshot> {
        if self.reload() {
            self.publish();
        }
        self.snapshot()
    }

    /// Makes an edit that was meant for `revision`, and returns the new view.
    pub(super) fn edit(&mut self, revision: u64, edit: Edit) -> Result<Arc<Value>> {
        let snapshot = self.refresh();
        if snapshot.revision != revision {
            return Err(disk::overtaken(&self.settings.file));
        }
        let result = match edit {
            Edit::Undo => step(&mut self.done, &mut self.undone),
            Edit::Redo => step(&mut self.undone, &mut self.done),
            edit => self.make(&snapshot, edit),
        };
        self.reload();
        self.publish();
        result.map(|()| self.views.borrow().clone())
    }

    /// Loads the project for another environment, or for none.
    pub(super) fn choose(&mut self, environment: Option<String>) -> Arc<Value> {
        self.environment = Some(environment.clone());
        self.load(&self.settings_for(environment));
        self.publish();
        self.views.borrow().clone()
    }

    fn settings_for(&self, environment: Option<String>) -> Settings {
        let mut settings = self.settings.clone();
        // A `--var` was meant for the environment that it was given with.
        if self.first_environment.as_ref() != Some(&environment) {
            settings.load.vars.clear();
        }
        settings.load.no_environment = environment.is_none();
        settings.load.environment = environment;
        settings
    }

    pub(super) fn mark_deployed(&mut self, names: &[String]) {
        for name in names {
            self.newcomers
                .settle(name.split('/').next().unwrap_or_default());
        }
    }

    pub(super) fn set_findings(&mut self, findings: Vec<Diagnostic>) {
        if self.findings != findings {
            self.findings = findings;
            self.publish();
        }
    }

    fn make(&mut self, snapshot: &Snapshot, edit: Edit) -> Result<()> {
        for instance in &snapshot.outline.instances {
            self.newcomers.see(&instance.name);
        }
        let mut draft = Draft::new(snapshot, self.positions.clone(), self.newcomers.clone());
        draft.apply(edit, &self.placeholders)?;
        let changes = draft.changes();
        disk::commit(&changes)?;
        self.newcomers = draft.newcomers;
        if !changes.is_empty() {
            self.undone.clear();
            self.done
                .push(changes.into_iter().map(Change::reversed).collect());
            self.done
                .drain(..self.done.len().saturating_sub(LONGEST_HISTORY));
        }
        Ok(())
    }

    fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshots.borrow().clone()
    }

    /// Says whether anything on disk has changed.
    fn reload(&mut self) -> bool {
        let snapshot = self.snapshot();
        let positions = Positions::read(&self.settings.file);
        let edited = !snapshot.reads.still_hold(&self.checkouts);
        let moved = positions != self.positions;
        self.positions = positions;
        if edited {
            self.load(&snapshot.settings);
        }
        edited || moved
    }

    fn load(&mut self, settings: &Settings) {
        let revision = self.snapshot().revision + 1;
        let Self {
            checkouts,
            units,
            placeholders,
            ..
        } = self;
        let next = Snapshot::load(settings, checkouts, units, revision, placeholders);
        let loaded = next.project.as_ref().map(|it| it.environment.clone());
        match (loaded, self.environment.clone()) {
            (Some(loaded), Some(shown))
                if loaded != shown && settings.load.environment.is_none() =>
            {
                return self.load(&self.settings_for(shown));
            }
            (loaded, None) => (self.first_environment, self.environment) = (loaded.clone(), loaded),
            _ => {}
        }
        self.snapshots.send_replace(Arc::new(next));
    }

    fn publish(&mut self) {
        // A step that would overwrite what someone else has written since is no longer on offer.
        let possible = |steps: &[Vec<Change>]| {
            steps
                .last()
                .is_some_and(|step| step.iter().all(Change::fits))
        };
        self.serial += 1;
        let edit_state = EditState {
            serial: self.serial,
            positions: self.positions.points.clone(),
            can_undo: possible(&self.done),
            can_redo: possible(&self.undone),
        };
        let view = view::of(
            &self.snapshot(),
            &self.findings,
            edit_state,
            &self.placeholders.masker,
        );
        self.views.send_replace(Arc::new(view));
    }
}

/// Takes the last step of one history, and puts the way back on the other.
fn step(from: &mut Vec<Vec<Change>>, to: &mut Vec<Vec<Change>>) -> Result<()> {
    let Some(changes) = from.last() else {
        return Ok(());
    };
    if !changes.iter().all(Change::fits) {
        return Err(Error::stale(
            "that would overwrite a change that was made in another program",
        ));
    }
    disk::commit(changes)?;
    to.extend(
        from.pop()
            .map(|changes| changes.into_iter().map(Change::reversed).collect()),
    );
    Ok(())
}
