//! What the user asked of one run.

use std::{path::PathBuf, sync::Arc, time::Duration};

use lodestate_model::{Masker, names};
use serde::{Deserialize, Serialize};

use crate::{
    code::Code,
    error::{Error, Result},
    hint::Hints,
    provider::Provider,
};

/// The settings of a session.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// The kubeconfig to use instead of kubectl's.
    pub kubeconfig: Option<PathBuf>,
    /// The context for clusters that name none.
    pub context: Option<String>,
    /// Rehearse on local control planes.
    pub sandbox: bool,
    /// Act only on these instances and their dependencies; for destroy, their dependents.
    pub targets: Vec<String>,
    /// Take over objects that are someone else's.
    pub adopt: Permit,
    /// Delete and create objects whose immutable fields change.
    pub replace: Permit,
    /// Delete objects that hold data.
    pub delete_data: Permit,
    /// Remove the fields that were added to objects by hand.
    pub reset: Permit,
    /// In a rollback, also take back Jobs, credentials, and the versions of databases and CRDs.
    pub force: Permit,
    /// Give these generated secrets, and the generated passwords of these instances, new values.
    pub rotate: Vec<String>,
    /// Forget the `--var` values of earlier applies.
    pub reset_vars: bool,
    /// Accept clusters and downloads that differ from the lock file.
    pub repin: bool,
    /// A folder, by its absolute path, whose composites may read no more than they could from git.
    pub sealed_folder: Option<PathBuf>,
    /// Render for a snapshot: every secret has a mock value, and shows as its name.
    pub is_for_snapshot: bool,
    /// How long an instance that sets no `timeout` may take.
    pub timeout: Option<Duration>,
    /// Plan with no dry run, which the server would authorise as a write.
    pub read_only: bool,
    /// Whether a run that fails holds on to the lock, so that no other comes between it and its
    /// rollback. `Session::unlock` must follow.
    pub keeps_lock_after_failure: bool,
    /// Do not wait for readiness.
    pub no_wait: bool,
    /// What the history is to say about the run.
    pub message: Option<String>,
    /// How many requests may be under way to one cluster.
    pub parallel: Option<usize>,
    /// Leave secrets in what is returned.
    pub show_secrets: bool,
    /// Whether what is returned goes to a person at a terminal, and not into a file or a pipe.
    pub is_at_terminal: bool,
    /// Providers beside the built-in ones, by name.
    pub providers: Vec<(String, Arc<dyn Provider>)>,
    /// Learns the secrets of the session, so that the front end can mask what it prints itself.
    pub masker: Masker,
    /// How the front end words the ways on from a refusal. Without it they are left out.
    pub hints: Option<Hints>,
    /// The flags that chose this project and cluster, for the commands that messages suggest.
    pub repeated_flags: String,
}

/// The dangerous steps that the user allows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Permits {
    pub(crate) adopt: Permit,
    pub(crate) replace: Permit,
    pub(crate) delete_data: Permit,
    pub(crate) reset: Permit,
    pub(crate) force: Permit,
    /// The names of the secrets and instances that get new values.
    pub(crate) rotated: Vec<String>,
}

impl Permits {
    /// `members` gives the instances that some names stand for.
    pub(crate) fn of(options: &Options, members: impl Fn(&[String]) -> Vec<String>) -> Self {
        let spelt_out = |permit: &Permit| match permit {
            Permit::Only(names) => Permit::Only(members(names)),
            other => other.clone(),
        };
        Self {
            adopt: spelt_out(&options.adopt),
            replace: spelt_out(&options.replace),
            delete_data: spelt_out(&options.delete_data),
            reset: spelt_out(&options.reset),
            force: spelt_out(&options.force),
            rotated: options.rotate.clone(),
        }
    }

    /// The instances that they are narrowed to.
    pub(crate) fn names(&self) -> impl Iterator<Item = &String> {
        [
            &self.adopt,
            &self.replace,
            &self.delete_data,
            &self.reset,
            &self.force,
        ]
        .into_iter()
        .flat_map(|permit| match permit {
            Permit::Only(names) => names.as_slice(),
            Permit::Nobody | Permit::Everybody => &[],
        })
    }
}

/// Whom a dangerous step is allowed for.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Permit {
    /// No instance.
    #[default]
    Nobody,
    /// Every instance.
    Everybody,
    /// These instances and their children.
    Only(Vec<String>),
}

impl Permit {
    pub(crate) fn allows(&self, instance: &str) -> bool {
        match self {
            Self::Nobody => false,
            Self::Everybody => true,
            Self::Only(names) => names.iter().any(|name| is_within(instance, name)),
        }
    }
}

/// Checks that `name` is one of the `known` instances, or a composite of some.
pub(crate) fn require_known<'a>(
    name: &str,
    known: impl Iterator<Item = &'a String> + Clone,
) -> Result<()> {
    if known.clone().any(|instance| is_within(instance, name)) {
        return Ok(());
    }
    let nearest = names::nearest(name, known.map(String::as_str));
    let suggestion = nearest
        .map(|nearest| format!(": did you mean `{nearest}`?"))
        .unwrap_or_default();
    Err(Error::of(
        Code::UnknownInstance,
        format!("there is no instance `{name}`{suggestion}"),
    ))
}

/// Whether `instance` is `name` or one of its children.
pub(crate) fn is_within(instance: &str, name: &str) -> bool {
    instance
        .strip_prefix(name)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
