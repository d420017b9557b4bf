//! The sorts of failure that programs can tell apart.

use serde::Serialize;

/// What sort of failure an error is. Its name in JSON never changes, whatever becomes of
/// the message. `docs/reference/errors.md` lists them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ts_rs::TS)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Code {
    /// The command line is wrong.
    Usage,
    /// The project is wrong.
    InvalidProject,
    /// A name is not that of an instance.
    UnknownInstance,
    /// A file cannot be read or written.
    File,
    /// A secret's value cannot be had.
    SecretUnavailable,
    /// A download failed.
    Download,
    /// A chart cannot be fetched or rendered.
    Chart,
    /// The sandbox did not start.
    Sandbox,
    /// The kubeconfig is missing or not usable.
    Kubeconfig,
    /// The cluster gave no usable answer.
    ClusterUnavailable,
    /// The cluster refused the credentials.
    Unauthorized,
    /// The cluster denied a request.
    Forbidden,
    /// An object that is needed does not exist.
    NotFound,
    /// An object kept changing under a write.
    Conflict,
    /// An object is invalid.
    InvalidObject,
    /// The cluster does not serve an object's kind.
    KindNotServed,
    /// A provider, such as a DNS server, failed.
    Provider,
    /// An object, or a field of it, is someone else's.
    NotOwned,
    /// A change replaces an object, a live password, or the names of an instance's objects.
    NeedsReplace,
    /// A change would delete data or leave it behind, or replace something that is protected.
    HoldsData,
    /// State has objects in a cluster or provider that the project no longer connects to.
    Stranded,
    /// The cluster, the state or a download is not the one in the lock file.
    PinMismatch,
    /// State or the lock file was written by a later version.
    NewerFormat,
    /// The project has no state, or no such value in it.
    NoState,
    /// State, or a part of it, has gone missing.
    StateLost,
    /// State, or an export of it, cannot be read.
    StateDamaged,
    /// There is state that the command would overwrite.
    StateConflict,
    /// Another run holds the project's lock.
    Locked,
    /// The run lost the project's lock.
    LockLost,
    /// The plan was not confirmed.
    NotApproved,
    /// Going on would take more than the approved plan.
    PlanChanged,
    /// A value that an object needs never became known.
    UnknownValue,
    /// An object failed, or is stuck.
    NotReady,
    /// An instance ran out of time.
    Timeout,
    /// Logs cannot be shown, since some secrets are not known and so cannot be masked.
    CannotMask,
    /// The project has environments, and none was chosen.
    NoEnvironment,
    /// A `--var` of an earlier apply was omitted, and that would change something.
    VarOmitted,
    /// The history has no such revision, or none to go back to.
    NoRevision,
    /// A plan file is damaged, or is for something else.
    InvalidPlan,
    /// A server cannot be logged in to.
    ServerUnreachable,
    /// A server is not supported, or a step on it has failed.
    Server,
    /// The user stopped the run.
    Interrupted,
    /// Anything else.
    Failed,
}
