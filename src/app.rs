//! What every command starts from: the flags, the project and a session on it.

use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use lodestate_engine::{Checkouts, Code, Options, Provider, Session};
use lodestate_model::{
    Masker, Registry,
    project::{self, Catalog, Files, LoadOptions, Loaded},
};
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::{
    failure::{Failure, Result},
    flags::Global,
    hints,
    output::Output,
    show::progress,
};

pub(crate) const PROJECT_FILE: &str = "lodestate.yaml";

pub(crate) struct App {
    pub(crate) flags: Global,
    pub(crate) output: Output,
    pub(crate) registry: Arc<Registry>,
    /// Learns the secrets of every session.
    pub(crate) masker: Masker,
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
            masker: Masker::default(),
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
            return named
                .metadata()
                .map_err(Failure::on("read", &named))
                .map(|_| named.clone());
        }
        let candidates = [named.join(PROJECT_FILE), named.join("lodestate.yml")];
        candidates
            .into_iter()
            .find(|file| file.exists())
            .ok_or_else(|| {
                let folder = self
                    .flags
                    .file
                    .as_ref()
                    .map_or("this folder".into(), |it| it.to_string_lossy());
                let nearby = [
                    "lodestate.json",
                    "../lodestate.yaml",
                    "../../lodestate.yaml",
                ]
                .map(|it| named.join(it));
                let advice = nearby.iter().find(|file| file.exists()).map_or_else(
                    || "name a project with -f, or run `lodestate init`".to_owned(),
                    |file| format!("did you mean `-f {}`?", file.display()),
                );
                Failure::of(
                    Code::File,
                    format!("{folder} has no {PROJECT_FILE}; {advice}"),
                )
            })
    }

    pub(crate) fn load_options(&self) -> Result<LoadOptions> {
        Ok(LoadOptions {
            environment: self.flags.environment.clone(),
            no_environment: self.flags.no_environment,
            vars: self.flags.vars.clone(),
            current_dir: std::env::current_dir()
                .map_err(Failure::on("find", "the current folder".as_ref()))?,
            ..LoadOptions::default()
        })
    }

    /// All that can be made of the project's files.
    pub(crate) fn load(&self) -> Result<Loaded> {
        self.load_from(Checkouts::of)
    }

    /// The same, through the `files` for its main file.
    pub(crate) fn load_from<F: Files>(&self, files: impl FnOnce(&Path) -> F) -> Result<Loaded> {
        let options = self.load_options()?;
        let file = options.current_dir.join(self.file()?);
        let files = files(&file);
        Ok(project::load(
            &file,
            &options,
            self.registry.clone(),
            &files,
        ))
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
        options.masker = self.masker.clone();
        options.is_at_terminal = !self.output.is_json() && io::stdout().is_terminal();
        options.hints = Some(hints::word);
        options.repeated_flags = self.flags.repeated();
        options
    }

    /// Begins a run on the project. From now on its progress is shown, its secrets are
    /// masked, and signals reach it.
    pub(crate) fn session(&self, options: Options) -> Result<Session> {
        self.session_on(&self.file()?, self.load_options()?, options)
    }

    /// The same for the project whose main file is `file`.
    pub(crate) fn session_on(
        &self,
        file: &Path,
        load_options: LoadOptions,
        options: Options,
    ) -> Result<Session> {
        let file = load_options.current_dir.join(file);
        let loader = lodestate_engine::loader(file.clone(), load_options, self.registry.clone());
        if !options.show_secrets {
            self.output.mask_with(&self.masker);
        }
        let session = Session::load(&file, loader, options, progress::events(&self.output))?;
        *self.session.lock() = Some(session.clone());
        self.attentive.store(true, Ordering::SeqCst);
        Ok(session)
    }

    /// Waits for the first signal. A command that calls this must end soon after.
    pub(crate) fn interrupted(&self) -> impl Future<Output = ()> + use<> {
        self.attentive.store(true, Ordering::SeqCst);
        let mut signals = self.interrupted.subscribe();
        async move { drop(signals.wait_for(|interrupted| *interrupted).await) }
    }

    /// Asks the command to stop. False if it would not notice.
    pub(crate) fn interrupt(&self) -> bool {
        self.interrupted.send_replace(true);
        self.session.lock().iter().for_each(Session::interrupt);
        self.attentive.load(Ordering::SeqCst)
    }
}
