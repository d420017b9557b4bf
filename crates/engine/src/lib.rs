//! Lodestate's engine. It emits events and never prints.
//!
//! A run is a line of values: [`evaluate`] turns a project into what is desired, [`plan`]
//! compares that with [`state`] and with what it observes, and [`apply`] carries the plan
//! out. `docs/architecture.md` has the map.
//!
//! This crate is a part of `lodestate` and not a stable API: only what that crate exports
//! keeps working.
#![allow(
    rustdoc::private_intra_doc_links,
    reason = "the links are for those who read the source"
)]
// The compiler follows the futures of an apply down to the HTTP client to see that they are `Send`.
#![recursion_limit = "256"]

mod apply;
mod as_list;
mod ciphertext;
mod code;
mod diagnose;
mod disk;
mod dns;
pub mod encryption;
mod error;
mod evaluate;
mod event;
mod exposure;
mod graph;
mod helm;
mod hint;
mod inputs;
mod interrupt;
mod kinds;
mod kube;
mod kubeadm;
mod kustomize;
mod log_mask;
mod memo;
mod monitor;
mod object;
mod operate;
mod options;
mod origin;
mod owner;
mod plan;
mod private_folder;
mod process;
mod provenance;
mod provider;
mod report;
mod reporter;
mod retry;
mod revision;
mod session;
mod ssh;
mod state;
mod targets;
mod walk;

pub use code::Code;
pub use disk::{Disk, Staged};
pub use error::{Error, Located, Result};
pub use event::{Event, Events};
pub use hint::{Hint, Hints, with_flags};
pub use inputs::Checkouts;
pub use monitor::{
    BackupStatus, Health, InstanceStatus, Kept, NodeStatus, ObjectStatus, Pod, Replicas, Status,
    exec::{Exec, ExecOptions, ExecTarget, PodHandle},
    forward::Forwarder,
    logs::{LogLine, LogOptions},
    masking::PodMask,
};
pub use operate::{RunOptions, Snapshot};
pub use options::{Options, Permit};
pub use provider::{Provider, Stored};
pub use report::{
    Action, Change, FieldChange, InstanceReport, Outcome, PlanView, Problem, Rendered, Report,
    Retired,
};
pub use revision::{Command, Revision, RevisionDetails, RunOutcome};
pub use session::{
    Approve, Back, Listed, Loader, Planned, Review, SavedPlan, Session, helm_release, list, loader,
};
pub use ssh::Shell;
