//! From a project to what it wants: calling its units until they have all their answers.
//! `validate`, `render`, `plan` and `apply` all see a project through this.

mod answers;
mod awaited;
mod call;
mod conclusion;
mod contents;
mod decoy;
mod desired;
mod evaluated;
mod evaluator;
mod forwards;
mod ignored;
mod instances;
mod look_alikes;
pub(crate) mod offers;
mod pass;
mod prepare;
mod public;
mod replay;
mod rotation;
mod secrets;
mod tidy;
mod unknowns;
mod vars;
mod view;

pub(crate) use answers::Sources;
pub(crate) use desired::{Declared, Desired};
#[cfg(test)]
pub(crate) use evaluated::StoredPart;
pub(crate) use evaluated::{Evaluated, Wanted};
pub(crate) use evaluator::{Evaluator, Keeping};
pub(crate) use instances::{Instance, Instances};
pub(crate) use pass::Pass;
pub(crate) use secrets::Secrets;
