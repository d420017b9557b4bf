//! A project as its files and the recorded vars make it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use lodestate_model::{
    Registry,
    project::{self, Diagnostics, Files, LoadOptions, Loaded, Project},
    question::Connect,
    servers::Provision,
};

use crate::{
    error::Result,
    evaluate::offers,
    inputs::{InputFiles, Pinned},
    plan::Rollback,
    reporter::Reporter,
    revision::Revision,
    state::Stamp,
};

/// Reads a project from its files, with these `--var` values of earlier applies.
pub type Loader = Arc<dyn Fn(&dyn Files, &[(String, String)]) -> Loaded + Send + Sync>;

/// The loader of the project whose main file is `file`.
pub fn loader(file: PathBuf, options: LoadOptions, registry: Arc<Registry>) -> Loader {
    Arc::new(move |files, recorded| {
        let options = LoadOptions {
            recorded_vars: recorded.to_vec(),
            ..options.clone()
        };
        project::load(&file, &options, registry.clone(), files)
    })
}

#[derive(Clone)]
pub(super) struct Source {
    /// It lacks the instances that have `problems`.
    pub(super) project: Arc<Project>,
    problems: Arc<Diagnostics>,
    /// The files that have been read for it.
    pub(super) files: Arc<InputFiles>,
    /// The recorded vars that it was read with.
    recorded: Vec<(String, String)>,
    loader: Option<Loader>,
    /// The project as it was given, by someone who watches its files, as the designer does.
    given: Option<Arc<Project>>,
    pub(super) replay: Option<Arc<Replay>>,
    /// The state that a plan must find, if the run was decided on an earlier look at it.
    pub(super) expected: Option<Stamp>,
}

/// What goes with a project that is read from a revision.
pub(super) struct Replay {
    pub(super) revision: Revision,
    pub(super) rollback: Arc<Rollback>,
    pub(super) pins: Pinned,
    /// What other projects gave it.
    pub(super) outputs: offers::Values,
    /// The secrets that have taken the places of those that its files name.
    pub(super) successors: BTreeMap<String, String>,
    pub(super) state_connection: OnceLock<Connect>,
    pub(super) state_site: OnceLock<Provision>,
    /// The project that has found the state.
    pub(super) checkout: Arc<Project>,
}

impl Source {
    /// `loader` is called only to read the project with recorded vars.
    pub(super) fn given(project: Arc<Project>, loader: Option<Loader>) -> Self {
        Self {
            files: Arc::new(InputFiles::of(&project.file)),
            problems: Arc::default(),
            recorded: Vec::new(),
            loader,
            given: Some(project.clone()),
            replay: None,
            expected: None,
            project,
        }
    }

    /// Fails only if the project does not even lead to its state.
    pub(super) fn load(
        loader: &Loader,
        files: InputFiles,
        recorded: Vec<(String, String)>,
    ) -> Result<Self> {
        let Loaded {
            project,
            diagnostics,
            ..
        } = loader(&files, &recorded);
        match project.filter(|it| diagnostics.is_empty() || it.state.cluster.is_some()) {
            Some(project) => Ok(Self {
                project: Arc::new(project),
                problems: Arc::new(diagnostics),
                files: Arc::new(files),
                recorded,
                loader: Some(loader.clone()),
                given: None,
                replay: None,
                expected: None,
            }),
            None => Err(diagnostics.into()),
        }
    }

    /// The project as its files are now, with no recorded vars.
    pub(super) fn reload(&self) -> Result<Self> {
        match (&self.given, &self.loader) {
            (None, Some(loader)) => self.load_again(loader, Vec::new()),
            (given, loader) => Ok(Self {
                files: Arc::new(self.files.afresh()),
                ..Self::given(
                    given.as_ref().unwrap_or(&self.project).clone(),
                    loader.clone(),
                )
            }),
        }
    }

    /// The project with these `recorded` vars; none if that is what it is.
    pub(super) fn with_vars(&self, recorded: Vec<(String, String)>) -> Result<Option<Self>> {
        let Some(loader) = self.loader.as_ref().filter(|_| recorded != self.recorded) else {
            return Ok(None);
        };
        self.load_again(loader, recorded).map(Some)
    }

    fn load_again(&self, loader: &Loader, recorded: Vec<(String, String)>) -> Result<Self> {
        Ok(Self {
            given: self.given.clone(),
            replay: self.replay.clone(),
            expected: self.expected.clone(),
            ..Self::load(loader, self.files.afresh(), recorded)?
        })
    }

    /// The `--var` values that hold: those of this run, and the recorded ones.
    pub(super) fn vars(&self) -> impl Iterator<Item = (String, String)> {
        self.project.vars.iter().filter_map(|(name, var)| {
            let recorded = self.recorded.iter().find(|(other, _)| other == name);
            let value = var.given.as_ref().or(recorded.map(|(_, value)| value))?;
            Some((name.clone(), value.clone()))
        })
    }

    /// The project as it is on this machine.
    fn checkout(&self) -> &Project {
        self.replay
            .as_ref()
            .map_or(&self.project, |it| &it.checkout)
    }

    /// The folder of that.
    pub(super) fn folder(&self) -> &Path {
        let file = &self.checkout().file;
        file.parent().unwrap_or(file)
    }

    /// How many revisions are kept.
    pub(super) fn history_length(&self) -> usize {
        self.checkout().state.history
    }

    pub(super) fn require_valid(&self) -> Result<()> {
        if self.problems.is_empty() {
            return Ok(());
        }
        // The error of a fetch has a code and a way on, which its diagnostic lacks.
        if let Some(failure) = self.files.checkouts.failure()
            && let Some(problem) = self
                .problems
                .0
                .iter()
                .find(|it| it.message == failure.to_string())
        {
            return Err(failure.locate(|_| problem.clone()));
        }
        Err(Diagnostics(self.problems.0.clone()).into())
    }

    /// For a command that has found state though no environment was chosen.
    pub(super) fn mention_environment(&self, reporter: &Reporter) {
        if !self.project.unchosen_environments.is_empty() {
            reporter.notice(format!(
                "No environment is chosen, so this is about what was deployed without one, and not about {}",
                self.project.unchosen_environments.join(" or ")
            ));
        }
    }

    /// For a command that works from state.
    pub(super) fn mention_problems(&self, reporter: &Reporter) {
        let errors = match self.problems.0.len() {
            0 => return,
            1 => "1 error".to_owned(),
            count => format!("{count} errors"),
        };
        reporter.notice(format!(
            "The project has {errors} (see `lodestate validate`); going on from state"
        ));
    }
}
