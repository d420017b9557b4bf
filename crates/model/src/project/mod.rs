//! The project file and the graph that it describes.

mod catalog;
mod diagnostic;
mod editor;
pub mod environments;
mod excerpt;
mod expand;
mod expr;
mod foreign;
mod hole;
mod load;
mod loaded;
mod outline;
mod output;
mod problems;
mod read;
mod reference;
mod rule;
mod state;
mod suggest;
mod syntax;
mod template;
#[cfg(test)]
mod tests;
mod typing;
mod uses;

pub use catalog::{Catalog, Description};
pub use diagnostic::{Diagnostic, Diagnostics, Location};
pub use load::{Files, LoadOptions, Loaded, load};
pub use loaded::{
    Awaited, Call, Generated, Group, Instance, Project, Scope, SecretSource, Settings,
    StateSettings, Var,
};
pub use outline::{Edge, EdgeSort, Outline, OutlineInstance};
pub use output::{field_at, lookup};
pub use read::Test;
pub use reference::{Mention, RESERVED, is_lone_reference, mentions, wire_source};
pub use syntax::{Alphabet, GitFolder, IgnoredFields, SYNTAX, Syntax, WaitFor};
