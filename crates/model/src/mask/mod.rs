//! Knowing which text is secret.

mod masker;
mod scope;
mod search;

pub use masker::Masker;
pub use scope::{Secret, SecretScope};
pub use search::MASK;
