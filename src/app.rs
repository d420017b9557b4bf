//! What every command starts from: the flags, the project and a session on it.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use lodestate_engine::{Disk, Options, Provider, Session};
use lodestate_model::{
    Registry,
    project::{self, Catalog, LoadOptions, Loaded, Project},
};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{
    failure::{Failure, Result},
    flags::Global,
    output::Output,
    show::progress,
    text::count,
};

pub(crate) const PROJECT_FILE: &str = "lodestate.yaml";

pub(crate) struct App {
    pub(crate) flags: Global,
    pub(crate) output: Output,
    pub(crate) registry: Arc<Registry>,
    providers: Vec<(String, Arc<dyn Provider>)>,
    session: Mutex<Option<Session>>,
    interrupted: watch::Sender<bool>,
    /// Whether the command ends by itself once it is interrupted.
    attentive: AtomicBool,
}

impl App {
    pub(crate) fn new(
        flags: Global,
        registry: Registry,
        providers: Vec<(String, Arc<dyn Provider>)>,
        output: Output,
    ) -> Self {
        Self {
            flags,
            output,
            registry: Arc::new(registry),
            providers,
            session: Mutex::default(),
            interrupted: watch::Sender::new(false),
            attentive: AtomicBool::new(false),
        }
    }

    /// The project's main file, as the user named it.
    pub(crate) fn file(&self) -> Result<PathBuf> {
        let named = self.flags.file.clone().unwrap_or_default();
        if self.flags.file.is_some() && !named.is_dir() {
            return named.metadata().map_err(Failure::on("read", &named)).map(|_| named.clone());
        }
        let candidates = [named.join(PROJECT_FILE), named.join("lodestate.yml")];
        candidates.into_iter().find(|file| file.exists()).ok_or_else(|| {
            let folder = self.flags.file.as_ref().map_or("this folder".into(), |it| it.to_string_lossy());
            let nearby =
                ["lodestate.json", "../lodestate.yaml", "../../lodestate.yaml"].map(|it| named.join(it));
            let advice = nearby.iter().find(|file| file.exists()).map_or_else(
                || "name a project with -f, or run `lodestate init`".to_owned(),
                |file| format!("did you mean `-f {}`?", file.display()),
            );
            Failure::new(format!("{folder} has no {PROJECT_FILE}; {advice}"))
        })
    }

    pub(crate) fn load_options(&self) -> Result<LoadOptions> {
        Ok(LoadOptions {
            environment: self.flags.environment.clone(),
            vars: self.flags.vars.clone(),
            current_dir: std::env::current_dir()
                .map_err(Failure::on("find", "the current folder".as_ref()))?,
        })
    }

    /// All that can be made of the project's files.
    pub(crate) fn load(&self) -> Result<Loaded> {
        let options = self.load_options()?;
        Ok(project::load(&options.current_dir.join(self.file()?), &options, self.registry.clone(), &Disk))
    }

    /// The project, if nothing is wrong with it.
    pub(crate) fn project(&self) -> Result<Project> {
        Ok(self.load()?.into_result()?)
    }

    /// Enough of the project to reach its state, for commands about what is already applied.
    pub(crate) fn applied_project(&self) -> Result<Project> {
        let Loaded { project, diagnostics, .. } = self.load()?;
        let errors = diagnostics.0.len();
        let project = project.filter(|it| errors == 0 || it.state.cluster.is_some()).ok_or(diagnostics)?;
        if errors > 0 {
            let errors = count(errors, "error");
            self.output
                .warn(&format!("the project has {errors} (see `lodestate validate`); going on from state"));
        }
        Ok(project)
    }

    /// The built-in components, and the project's composites if there is a project.
    pub(crate) fn catalog(&self) -> Result<Catalog> {
        if self.flags.file.is_none() && self.file().is_err() {
            return Ok(Catalog::of(&self.registry));
        }
        Ok(self.load()?.catalog())
    }

    /// The engine's options as the flags of every command set them.
    pub(crate) fn options(&self) -> Options {
        let mut options = Options::default();
        options.kubeconfig.clone_from(&self.flags.kubeconfig);
        options.context.clone_from(&self.flags.context);
        options.sandbox = self.flags.sandbox;
        options.providers.clone_from(&self.providers);
        options
    }

    /// Begins the run: its progress is shown, its secrets are masked, and signals reach it.
    pub(crate) fn session(&self, project: Project, options: Options) -> Session {
        let masked = !options.show_secrets;
        let session = Session::new(Arc::new(project), options, progress::events(&self.output));
        if masked {
            self.output.mask_with(session.masker());
        }
        *self.session.lock() = Some(session.clone());
        self.attentive.store(true, Ordering::SeqCst);
        session
    }

    /// Waits for the first signal. A command that calls this must end soon after.
    pub(crate) async fn interrupted(&self) {
        self.attentive.store(true, Ordering::SeqCst);
        let _ = self.interrupted.subscribe().wait_for(|interrupted| *interrupted).await;
    }

    /// Asks the command to stop. False if it would not notice.
    pub(crate) fn interrupt(&self) -> bool {
        self.interrupted.send_replace(true);
        self.session.lock().iter().for_each(Session::interrupt);
        self.attentive.load(Ordering::SeqCst)
    }
}
