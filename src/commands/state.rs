use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
};

use lodestate_engine::Code;
use serde_json::{Value, json};

use crate::{
    app::App,
    ask,
    failure::{Exit, Failure, Result},
    files,
    text::{self, Text},
};

/// Back up and restore the project's state
#[derive(clap::Args)]
pub(crate) struct State {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Write the whole state as JSON, generated secrets included
    ///
    /// The file is readable only by you. Keep it as you would keep the secrets in it.
    Export {
        /// Where to write it [default: stdout, unless that is a terminal]
        #[arg(value_name = "FILE")]
        path: Option<PathBuf>,
    },
    /// Restore an export
    Import {
        /// The export, or - for stdin
        #[arg(value_name = "FILE")]
        path: PathBuf,

        /// Overwrite state that is already there
        #[arg(long)]
        replace: bool,

        /// Accept a cluster or state namespace that differs from lodestate.lock
        #[arg(long)]
        repin: bool,

        /// Do not ask before overwriting
        #[arg(short, long)]
        yes: bool,
    },
}

impl State {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        match self.action {
            Action::Export { path } => export(app, path.as_deref()).await?,
            Action::Import {
                path,
                replace,
                repin,
                yes,
            } => import(app, &path, replace, repin, yes).await?,
        }
        Ok(Exit::Done)
    }
}

async fn export(app: &App, path: Option<&Path>) -> Result<()> {
    if path.is_none() && io::stdout().is_terminal() {
        return Err(Failure::of(
            Code::Usage,
            "an export holds secrets; name a file for it, or - to print it anyway",
        ));
    }
    let state = app.session(app.options())?.export_state().await?;
    match path.filter(|path| *path != "-") {
        Some(path) => {
            refuse_project_file(app, path)?;
            files::write_private(path, &format!("{state:#}\n"))?;
            let words = format!(
                "Wrote {}. It holds secrets: keep it out of version control.",
                path.display()
            );
            app.output
                .result(json!({"file": path.to_string_lossy()}), || {
                    Text::of(text::PLAIN, words)
                });
        }
        None => {
            app.output.mask_with(&lodestate_model::Masker::default());
            app.output.json(state);
        }
    }
    Ok(())
}

/// Such a file would be lost, and its place is committed, now with secrets in it.
fn refuse_project_file(app: &App, path: &Path) -> Result<()> {
    let Ok(real) = path.canonicalize() else {
        return Ok(());
    };
    let is_it = |file: &PathBuf| file.canonicalize().is_ok_and(|it| it == real);
    if real.ends_with("lodestate.lock") || app.load()?.outline.files.iter().any(is_it) {
        let message = format!(
            "{} is a file of the project, so it is not overwritten: choose another name",
            path.display()
        );
        return Err(Failure::of(Code::File, message));
    }
    Ok(())
}

async fn import(app: &App, path: &Path, replace: bool, repin: bool, yes: bool) -> Result<()> {
    let export: Value = serde_json::from_str(&files::read_or_stdin(path)?).map_err(|error| {
        Failure::of(
            Code::StateDamaged,
            format!(
                "{} is not what `lodestate state export` writes: {error}",
                path.display()
            ),
        )
    })?;
    let mut options = app.options();
    options.repin = repin;
    let session = app.session(options)?;
    let id = session.project().id();
    if replace && !yes {
        ask::confirm(
            app,
            &format!("Overwrite the state of {id}, with its generated secrets?"),
        )
        .await?;
    }
    session.import_state(&export, replace).await?;
    let words = format!(
        "Restored the state of {id}. `lodestate plan` shows how the cluster differs from it."
    );
    app.output
        .result(json!({"project": id}), || Text::of(text::PLAIN, words));
    Ok(())
}
