//! Gives values their types by the schemas of the places that they go to.

mod check;
mod compile;
mod link;
mod scalar;
mod shape;

pub(crate) use check::Checker;
pub(crate) use shape::{ANY, Form, ShapeId, Shapes};
