//! From what is desired, what state says and what is observed, to a plan. Nothing here writes.

pub(crate) mod approval;
mod context;
pub(crate) mod decide;
mod decision;
pub(crate) mod delete_check;
pub(crate) mod diff;
pub(crate) mod hooks;
mod identity;
mod observed;
mod operations;
mod planner;
mod prune;
pub(crate) mod records;
mod removal;
mod renames;
mod rewrite;
mod scope;
#[cfg(test)]
mod tests;
pub(crate) mod values;
pub(crate) mod view;

pub(crate) use context::{Context, Recorded};
pub(crate) use decision::{Decision, KubernetesWrite, ObservedFacts, Writes};
pub(crate) use operations::{Operation, Plan};
pub(crate) use planner::plan;
pub(crate) use removal::{Found, Removal};
pub(crate) use rewrite::Rewrite;
pub(crate) use scope::Scope;
