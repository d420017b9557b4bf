//! Shell scripts as containers.

mod bundle;
mod environment;
mod unit;

pub use bundle::{Distribution, Script};
pub use environment::ScriptEnvironment;
pub(crate) use unit::ScriptUnit;
