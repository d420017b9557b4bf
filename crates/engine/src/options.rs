//! What the user asked of one run.

use std::{path::PathBuf, sync::Arc, time::Duration};

use crate::Provider;

/// The settings of a [`crate::Session`].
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
    /// Accept clusters and downloads that differ from the lock file.
    pub repin: bool,
    /// How long an instance that sets no `timeout` may take.
    pub timeout: Option<Duration>,
    /// Do not wait for readiness.
    pub no_wait: bool,
    /// How many requests may be under way to one cluster.
    pub parallel: Option<usize>,
    /// Leave secrets in what is returned.
    pub show_secrets: bool,
    /// Providers beside the built-in ones, by name.
    pub providers: Vec<(String, Arc<dyn Provider>)>,
}

/// Whom a dangerous step is allowed for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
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
    pub(crate) fn covers(&self, instance: &str) -> bool {
        match self {
            Self::Nobody => false,
            Self::Everybody => true,
            Self::Only(names) => names.iter().any(|name| is_within(instance, name)),
        }
    }
}

/// Whether `instance` is `name` or one of its children.
pub(crate) fn is_within(instance: &str, name: &str) -> bool {
    instance.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}
