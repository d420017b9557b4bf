//! From a project to what it wants: calling its units until they have all their answers.
//! `validate`, `render`, `plan` and `apply` all see a project through this.

mod answers;
mod call;
mod desired;
mod evaluated;
mod evaluator;
mod instances;
mod pass;
mod prepare;
mod secrets;
mod tidy;
mod unknowns;
mod view;

pub(crate) use answers::Sources;
pub(crate) use desired::{Declared, Desired};
#[cfg(test)]
pub(crate) use evaluated::StoredPart;
pub(crate) use evaluated::{Evaluated, Wanted};
pub(crate) use evaluator::{Evaluator, Keeping};
#[cfg(test)]
pub(crate) use instances::Instance;
pub(crate) use instances::Instances;
pub(crate) use pass::Pass;
pub(crate) use secrets::Secrets;
