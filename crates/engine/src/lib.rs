//! Lodestate's engine: plan, apply, wait and state. It emits events and never prints.
#![allow(dead_code)]

mod disk;
mod dns;
pub mod encryption;
mod error;
mod event;
mod options;
mod plan;
mod provider;
mod report;
mod session;

pub use disk::Disk;
pub use error::{Error, Result};
pub use event::{Event, Events};
pub use options::{Options, Permit};
pub use provider::{Provider, Stored};
pub use report::{Action, Change, FieldChange, InstanceReport, Outcome, Plan, Rendered, Report};
pub use session::{Approve, Session};
