//! Carrying out a plan. Each write is decided again, and made only if the plan covers it.

mod data;
mod deferral;
mod delete_hooks;
mod errand;
mod execution;
mod hooks;
mod instance;
mod jobs;
mod listeners;
mod making_way;
mod migrations;
mod objects;
mod outcomes;
mod prerequisites;
mod progress;
mod pull;
mod readiness;
mod recorder;
mod records;
mod remove;
pub(crate) mod servers;
mod stuck;
mod takeover;
mod users;
mod wait;
mod write;

pub(crate) use errand::Errand;
pub(crate) use execution::{Executed, Prepared, execute};
pub(crate) use progress::{Progress, Waiting};
pub(crate) use wait::until_live_is_ready;
