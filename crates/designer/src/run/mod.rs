//! Runs, one at a time. They belong to the server, so closing the page stops none.

mod operation;
pub(crate) mod permits;
mod plan;
mod progress;
mod runner;

#[cfg(test)]
pub(crate) use self::runner::Proposal;
pub(crate) use self::{
    operation::{Order, operate},
    plan::{Request, apply, plan},
    progress::Run,
    runner::Runner,
};
