//! From what is desired, what state says and what is observed, to a plan. Nothing here writes.

pub(crate) mod approval;
pub(crate) mod baseline;
mod blocked;
mod context;
pub(crate) mod decide;
mod decision;
pub(crate) mod delete_check;
pub(crate) mod diff;
mod guards;
pub(crate) mod handover;
pub(crate) mod hooks;
pub(crate) mod listeners;
mod marks;
pub(crate) mod migrations;
mod observed;
mod operations;
mod planner;
mod prune;
pub(crate) mod records;
pub(crate) mod recovery;
mod removal;
mod rewrite;
mod rollback;
mod scope;
pub(crate) mod servers;
mod serving;
pub(crate) mod steps;
mod succession;
mod takeover;
pub(crate) mod terms;
#[cfg(test)]
mod tests;
pub(crate) mod values;
pub(crate) mod vars;
pub(crate) mod view;

pub(crate) use context::{Context, Recorded, Recovered};
pub(crate) use decision::{Decision, KubernetesWrite, ObservedFacts, Writes};
pub(crate) use guards::rotations;
pub(crate) use marks::Marks;
pub(crate) use operations::{Operation, Plan};
pub(crate) use planner::plan;
pub(crate) use removal::{Found, Removal};
pub(crate) use rewrite::{Rewrite, second_hand};
pub(crate) use rollback::Rollback;
pub(crate) use scope::Scope;
pub(crate) use takeover::Takeover;
