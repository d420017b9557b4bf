//! Reads the files of a project into declarations, without following any reference.

mod cases;
mod composite;
mod declaration;
mod document;
mod fields;
mod git;
mod library;
mod sources;

pub use cases::Test;
pub(crate) use composite::{Argument, Composite, Input};
pub(crate) use declaration::{Body, Declaration, Wire, Wiring, references};
pub(crate) use document::{Document, Layer, Section, check_label};
pub(crate) use sources::Sources;
