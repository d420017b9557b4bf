//! The flags that several commands share.

use std::{path::PathBuf, time::Duration};

use clap::{Arg, ArgAction, ArgMatches, Args};
use lodestate_engine::{Options, Permit};

const SHARED: &str = "Options of every command";

#[derive(Args, Clone, Default)]
#[command(next_help_heading = SHARED)]
pub(crate) struct Global {
    /// The project file, or a folder with a lodestate.yaml [default: the current folder]
    #[arg(short, long, global = true, value_name = "FILE_OR_DIR")]
    pub(crate) file: Option<PathBuf>,

    /// The environment to use; each has its own state
    #[arg(short, long, visible_alias = "env", global = true, value_name = "NAME")]
    pub(crate) environment: Option<String>,

    /// Use none of the project's environments, not even its default one
    #[arg(long, global = true, conflicts_with = "environment")]
    pub(crate) no_environment: bool,

    #[arg(skip)]
    pub(crate) vars: Vec<(String, String)>,

    /// The kubeconfig to use instead of kubectl's
    #[arg(long, global = true, value_name = "FILE")]
    pub(crate) kubeconfig: Option<PathBuf>,

    /// The kubeconfig context, for clusters that name none
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) context: Option<String>,

    /// Rehearse on a disposable local control plane, and touch no real cluster
    #[arg(long, global = true)]
    pub(crate) sandbox: bool,

    /// Print the result, or the error, as JSON
    #[arg(long, global = true)]
    pub(crate) json: bool,

    /// Trace requests and decisions on stderr, with secrets masked
    #[arg(long, global = true)]
    pub(crate) debug: bool,

    /// Say on stderr where the time went
    #[arg(long, global = true)]
    pub(crate) timings: bool,
}

impl Global {
    /// Those that choose the project and its cluster, as they would be typed.
    pub(crate) fn repeated(&self) -> String {
        let path = |path: &Option<PathBuf>| path.as_ref().map(|it| it.display().to_string());
        let valued = [
            ("-f", path(&self.file)),
            ("-e", self.environment.clone()),
            ("--kubeconfig", path(&self.kubeconfig)),
            ("--context", self.context.clone()),
        ];
        let valued = valued.into_iter().filter_map(|(flag, value)| {
            Some(format!("{flag} {}", shlex::try_quote(&value?).ok()?))
        });
        let bare = [
            ("--no-environment", self.no_environment),
            ("--sandbox", self.sandbox),
        ];
        let bare = bare
            .into_iter()
            .filter(|(_, is_given)| *is_given)
            .map(|(flag, _)| flag.to_owned());
        Vec::from_iter(valued.chain(bare)).join(" ")
    }
}

/// Adds `--var` at every level. Of a global flag, clap would drop the values before the subcommand.
pub(crate) fn with_vars(command: clap::Command) -> clap::Command {
    let var = Arg::new("var")
        .long("var")
        .value_name("NAME=VALUE")
        .help("Override a variable of the project; may be repeated")
        .help_heading(SHARED)
        .action(ArgAction::Append)
        .value_parser(assignment);
    command.arg(var).mut_subcommands(with_vars)
}

/// Every `--var`, in the order given.
pub(crate) fn vars(matches: &ArgMatches) -> Vec<(String, String)> {
    let levels = std::iter::successors(Some(matches), |level| {
        level.subcommand().map(|(_, inner)| inner)
    });
    levels
        .flat_map(|level| {
            level
                .try_get_many("var")
                .into_iter()
                .flatten()
                .flatten()
                .cloned()
        })
        .collect()
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| !name.is_empty())
        .ok_or("write NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

// What a plan covers.
#[derive(Args)]
pub(crate) struct Coverage {
    /// Only this instance, with its dependencies (for destroy, its dependents); may be repeated
    #[arg(short, long, value_name = "INSTANCE", value_delimiter = ',')]
    target: Vec<String>,

    /// Delete volumes, CRDs and namespaces that hold data, and unused generated secrets and keys
    #[arg(long, value_name = "INSTANCE", num_args = 0..=1, require_equals = true, default_missing_value = ALL)]
    delete_data: Vec<String>,
}

impl Coverage {
    pub(crate) fn set(&self, options: &mut Options) {
        options.targets.clone_from(&self.target);
        options.delete_data = permit(&self.delete_data);
    }
}

// How a plan is made and shown.
#[derive(Args)]
pub(crate) struct Planning {
    /// Accept clusters, host keys and downloads that differ from lodestate.lock
    #[arg(long)]
    repin: bool,

    /// How many requests may be under way to one cluster
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    parallel: Option<u16>,

    /// Print secrets instead of masking them
    #[arg(long)]
    show_secrets: bool,

    /// Print the objects of a first plan, and large values, in full
    #[arg(short, long)]
    pub(crate) verbose: bool,
}

impl Planning {
    pub(crate) fn set(&self, options: &mut Options) {
        options.repin = self.repin;
        options.parallel = self.parallel.map(usize::from);
        options.show_secrets = self.show_secrets;
    }
}

// What a plan may do to objects that exist.
#[derive(Args)]
pub(crate) struct Permits {
    /// Take over objects that exist and are not this project's
    #[arg(long, value_name = "INSTANCE", num_args = 0..=1, require_equals = true, default_missing_value = ALL)]
    adopt: Vec<String>,

    /// Delete and create objects whose immutable fields change, and accept new passwords
    /// or empty volumes
    #[arg(long, value_name = "INSTANCE", num_args = 0..=1, require_equals = true, default_missing_value = ALL)]
    replace: Vec<String>,

    /// Remove the fields that were added to objects by hand
    #[arg(long, value_name = "INSTANCE", num_args = 0..=1, require_equals = true, default_missing_value = ALL)]
    reset: Vec<String>,
}

impl Permits {
    pub(crate) fn set(&self, options: &mut Options) {
        options.adopt = permit(&self.adopt);
        options.replace = permit(&self.replace);
        options.reset = permit(&self.reset);
    }
}

// All that decides what an apply of the project's files does.
#[derive(Args)]
pub(crate) struct Intent {
    #[command(flatten)]
    permits: Permits,

    /// Forget the --var values of earlier applies, and use the project's own
    #[arg(long)]
    reset_vars: bool,

    #[command(flatten)]
    coverage: Coverage,
}

impl Intent {
    pub(crate) fn set(&self, options: &mut Options) {
        self.permits.set(options);
        self.coverage.set(options);
        options.reset_vars = self.reset_vars;
    }
}

/// Stands for a bare flag. It is not empty, so that `--adopt=$UNSET` does not mean everything.
pub(crate) const ALL: &str = "*";

pub(crate) fn permit(values: &[String]) -> Permit {
    match values {
        [] => Permit::Nobody,
        _ if values.iter().any(|value| value == ALL) => Permit::Everybody,
        _ => Permit::Only(
            values
                .iter()
                .flat_map(|names| names.split(','))
                .map(str::to_owned)
                .collect(),
        ),
    }
}

// How a plan is carried out.
#[derive(Args)]
pub(crate) struct Execution {
    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,

    /// How long an instance that sets no timeout may take, such as 90s or 10m
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    timeout: Option<Duration>,

    /// Do not wait for objects to become ready
    #[arg(long)]
    no_wait: bool,

    /// What the history is to say about this run
    #[arg(short, long, value_name = "TEXT")]
    message: Option<String>,
}

/// How a plan gets its approval.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Consent {
    /// At a prompt.
    Asked,
    /// Beforehand, for any plan.
    Given,
    /// By a plan file, for that plan alone.
    Saved,
}

impl Execution {
    pub(crate) fn consent(&self) -> Consent {
        if self.yes {
            Consent::Given
        } else {
            Consent::Asked
        }
    }

    pub(crate) fn set(&self, options: &mut Options) {
        options.timeout = self.timeout;
        options.no_wait = self.no_wait;
        options.message.clone_from(&self.message);
    }
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    let parsed = text
        .parse::<jiff::SignedDuration>()
        .ok()
        .and_then(|time| Duration::try_from(time).ok());
    parsed
        .filter(|time| !time.is_zero() && *time <= YEAR)
        .ok_or("write a positive time with a unit, up to a year, such as 90s, 5m or 1h30m")
}
