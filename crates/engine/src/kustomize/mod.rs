//! Building kustomizations with the real `kustomize`.
//!
//! It never sees the user's folders. Each file that a kustomization names is read like any
//! other input, decrypted if need be, and copied into a private folder. So a run knows what a
//! result was made from, and a rollback can make it again.

mod builder;
mod inputs;
mod overlay;
mod references;
mod remote;

pub(crate) use builder::Kustomize;
pub(crate) use inputs::Origins;
