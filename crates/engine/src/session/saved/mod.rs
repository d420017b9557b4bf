//! A saved plan is an approval, and not a script. To apply it, the project is planned again,
//! and that plan must be made from the same inputs and stay within the saved one.

mod check;
mod file;
mod inputs;

pub(super) use check::{plan, save};
pub use file::SavedPlan;
