use std::{ffi::OsString, path::Path, sync::Arc};

use clap::{Arg, Command, FromArgMatches, builder::PossibleValuesParser};
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate, env::Shells};
use lodestate_engine::Disk;
use lodestate_model::{Registry, project::Outline};

use crate::{
    app::App,
    failure::{Exit, Failure, Result},
    flags::{self, Global},
    output::Output,
};

/// The script sets this when it asks for the completions of a line.
const VARIABLE: &str = "LODESTATE_COMPLETE";

/// Print a shell's completion script
///
/// It completes commands, flags, component types, and the project's instances and environments.
/// For bash, add `source <(lodestate completions bash)` to ~/.bashrc.
#[derive(clap::Args)]
pub(crate) struct Completions {
    /// The shell
    #[arg(value_parser = PossibleValuesParser::new(Shells::builtins().names()))]
    shell: String,
}

impl Completions {
    pub(crate) async fn run(self, app: &App) -> Result<Exit> {
        // A binary built with the SDK has a name of its own.
        let program = std::env::args().next().unwrap_or_default();
        let name = Path::new(&program)
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy();
        let found_again = match std::path::absolute(&program) {
            Ok(path) if program.contains('/') => path.to_string_lossy().into_owned(),
            _ => program.clone(),
        };
        let mut script = Vec::new();
        if let Some(shell) = Shells::builtins().completer(&self.shell) {
            let written =
                shell.write_registration(VARIABLE, &name, &name, &found_again, &mut script);
            written.map_err(Failure::new)?;
        }
        app.output.document(&String::from_utf8_lossy(&script));
        Ok(Exit::Done)
    }
}

/// Whether this process is the script's question about a line.
pub(crate) fn is_asked() -> bool {
    std::env::var_os(VARIABLE).is_some_and(|shell| !shell.is_empty())
}

/// Prints the completions of the line that follows `--` in `words`.
pub(crate) fn answer(words: &[OsString], registry: Registry, output: &Output) -> Result<Exit> {
    let line = words.iter().skip_while(|word| *word != "--").skip(1);
    let lenient = super::definition().ignore_errors(true);
    let matches = lenient.try_get_matches_from(line).unwrap_or_default();
    let mut global = Global::default();
    // What cannot be understood yet is left at its default.
    let _ = global.update_from_arg_matches(&matches);
    global.vars = flags::vars(&matches);
    let app = Arc::new(App::new(global, registry, Vec::new(), output.clone()));
    let completion = CompleteEnv::with_factory(|| with_names(super::definition(), &app));
    let current_dir = std::env::current_dir().ok();
    let answered = completion
        .var(VARIABLE)
        .try_complete(words, current_dir.as_deref());
    answered.map(|_| Exit::Done).map_err(Failure::Usage)
}

/// Has the arguments of `command` that take names offer the project's.
fn with_names(command: Command, app: &Arc<App>) -> Command {
    let offer = |argument: Arg| {
        let id = argument.get_id().as_str();
        let value = argument.get_value_names().and_then(<[_]>::first);
        let names: fn(&App) -> Vec<String> = match (id, value.map_or("", |it| it.as_str())) {
            ("environment", _) => environments,
            (_, "INSTANCE" | "NAME_OR_INSTANCE") => instances,
            (_, "TYPE") => types,
            _ => return argument,
        };
        let app = app.clone();
        let candidates =
            move || Vec::from_iter(names(&app).into_iter().map(CompletionCandidate::new));
        argument.add(ArgValueCandidates::new(candidates))
    };
    command
        .mut_args(offer)
        .mut_subcommands(|it| with_names(it, app))
}

/// Pressing Tab fetches nothing from git.
fn outline(app: &App) -> Outline {
    app.load_from(|_| Disk)
        .map(|it| it.outline)
        .unwrap_or_default()
}

fn instances(app: &App) -> Vec<String> {
    let enabled = outline(app).instances.into_iter().filter(|it| it.enabled);
    let mut names = Vec::new();
    for instance in enabled {
        names.extend(instance.parent.is_none().then_some(instance.key));
        names.push(instance.name);
    }
    names.sort();
    names.dedup();
    names
}

/// Of a pattern for previews, only the start can be known.
fn environments(app: &App) -> Vec<String> {
    let start = |name: String| name.split('*').next().unwrap_or_default().to_owned();
    outline(app).environments.into_iter().map(start).collect()
}

fn types(app: &App) -> Vec<String> {
    let units = app.registry.components().map(|it| it.meta.id.to_owned());
    let composites = outline(app).instances.into_iter().filter(|it| it.composite);
    let mut ids = Vec::from_iter(units.chain(composites.map(|it| it.type_id)));
    ids.sort();
    ids.dedup();
    ids
}
