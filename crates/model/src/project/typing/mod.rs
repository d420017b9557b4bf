//! Gives values their types by the schemas of the places that they go to.

mod check;
mod describe;
mod habits;
mod link;
mod objects;
mod scalar;

pub(crate) use check::Checker;
pub(super) use objects::with_text_fields;
