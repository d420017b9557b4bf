//! Lodestate's engine: plan, apply, wait and state. It emits events and never prints.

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
mod helm;
mod kinds;
mod kube;
mod lockfile;
mod memo;
mod nodeless;
mod options;
mod owner;
mod plan;
mod provider;
mod ready;
mod report;
mod run;
mod secrets;
mod session;
mod state;
mod walk;

pub use disk::Disk;
pub use error::{Error, Result};
pub use event::{Event, Events};
pub use options::{Options, Permit};
pub use provider::{Provider, Stored};
pub use report::{Action, Change, FieldChange, InstanceReport, Outcome, Plan, Rendered, Report};
pub use session::{Approve, Session};
