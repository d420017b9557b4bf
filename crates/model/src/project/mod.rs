//! The project file and the graph that it describes.

mod diagnostic;
mod loaded;

pub use diagnostic::{Diagnostic, Diagnostics, Location};
pub use loaded::{Call, IgnoredFields, Instance, Project, Scope, SecretSource, Settings, StateSettings};
