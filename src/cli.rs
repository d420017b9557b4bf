//! The command line as a value that a user's own binary can extend.

mod tips;

use std::{ffi::OsString, process::ExitCode, sync::Arc};

use clap::{FromArgMatches, error::ErrorKind};
use lodestate_engine::Provider;
use lodestate_model::{Registry, Unit};

use crate::{
    app::App,
    commands::{self, Arguments, completions},
    failure::{Exit, Failure, Result},
    flags,
    output::Output,
    signals, trace,
};

/// Units recurse over deeply nested schemas and manifests.
const STACK_SIZE: usize = 16 << 20;

/// The whole `lodestate` command line, with the standard library and whatever is added to it.
///
/// See the [crate's documentation](crate) for an example.
#[must_use]
pub struct Cli {
    registry: Registry,
    providers: Vec<(String, Arc<dyn Provider>)>,
}

impl Default for Cli {
    fn default() -> Self {
        Self::new()
    }
}

impl Cli {
    /// The command line with the standard library.
    pub fn new() -> Self {
        Self {
            registry: lodestate_library::registry(),
            providers: Vec::new(),
        }
    }

    /// Adds a unit, in place of any other with its type id.
    pub fn unit<U: Unit>(mut self) -> Self {
        self.registry.add::<U>();
        self
    }

    /// Adds an implementation of the capability `C`, a trait object type. Entities choose
    /// it with an [`ImplRef`](crate::ImplRef) of this name.
    pub fn implementation<C: ?Sized + Send + Sync + 'static>(
        mut self,
        name: &str,
        it: Box<C>,
    ) -> Self {
        self.registry.implement(name, it);
        self
    }

    /// Adds a provider, which keeps the objects whose [`Target`](crate::Target) names it.
    pub fn provider(mut self, name: &str, provider: impl Provider + 'static) -> Self {
        self.providers.push((name.to_owned(), Arc::new(provider)));
        self
    }

    /// Runs the command that the process's arguments name. Return the result from `main`.
    pub fn run(self) -> ExitCode {
        let words: Vec<OsString> = std::env::args_os().collect();
        let output = Output::new(
            words
                .iter()
                .take_while(|word| *word != "--")
                .any(|word| word == "--json"),
        );
        let exit = self
            .execute(&words, &output)
            .and_then(|exit| output.check().map(|()| exit));
        exit.unwrap_or_else(|failure| failure.report(&output))
            .into()
    }

    fn execute(self, words: &[OsString], output: &Output) -> Result<Exit> {
        if completions::is_asked() {
            return completions::answer(words, self.registry, output);
        }
        let matches = match commands::definition().try_get_matches_from(words) {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::DisplayHelp | ErrorKind::DisplayVersion
                ) =>
            {
                output.help(&error.render());
                return Ok(Exit::Done);
            }
            matches => matches.map_err(|error| {
                Failure::Usage(tips::add(error, &commands::definition(), words))
            })?,
        };
        let mut arguments = Arguments::from_arg_matches(&matches).map_err(Failure::Usage)?;
        arguments.global.vars = flags::vars(&matches);
        output.repeat_flags(arguments.global.repeated());
        let app = Arc::new(App::new(
            arguments.global,
            self.registry,
            self.providers,
            output.clone(),
        ));
        let timings = trace::start(&app.flags, output, &app.masker);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .enable_all()
            .thread_stack_size(STACK_SIZE)
            .build()
            .map_err(|error| Failure::new(format!("cannot start threads: {error}")))?;
        let exit = runtime.block_on(async {
            signals::listen(app.clone())?;
            arguments.command.run(&app).await
        });
        // A thread may still be blocked on stdin.
        runtime.shutdown_timeout(std::time::Duration::from_millis(100));
        timings
            .into_iter()
            .for_each(|timings| output.say(timings.table()));
        exit
    }
}
