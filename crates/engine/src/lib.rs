//! Lodestate's engine: plan, apply, wait and state. It emits events and never prints.
//!
//! This crate is a part of `lodestate` and not a stable API: only what that crate exports keeps working.

mod apply;
mod bookkeeping;
mod connect;
mod disk;
mod dns;
mod documents;
pub mod encryption;
mod error;
mod evaluate;
mod event;
mod exposure;
mod helm;
mod kinds;
mod kube;
mod lockfile;
mod logs;
mod memo;
mod monitor;
mod nodeless;
mod options;
mod owner;
mod plan;
mod provider;
mod ready;
mod report;
mod retry;
mod run;
mod secrets;
mod session;
mod state;
mod terminal;
mod walk;

pub use disk::{Disk, Staged};
pub use error::{Error, Result};
pub use event::{Event, Events};
pub use logs::{LogLine, LogOptions};
pub use monitor::{Health, InstanceStatus, ObjectStatus, Pod, Replicas, Status};
pub use options::{Options, Permit};
pub use provider::{Provider, Stored};
pub use report::{Action, Change, FieldChange, InstanceReport, Outcome, Plan, Rendered, Report};
pub use session::{Approve, Session};
pub use terminal::{Door, Entrance, Exec, ExecOptions};
