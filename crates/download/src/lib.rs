//! Lodestate's cache of verified downloads, and the tools that it runs.
//!
//! [`download`] fetches files into a per-user cache and checks their digests on every use.
//! A [`Package`] is such a file with programs in it.
//!
//! This crate is a part of `lodestate` and not a stable API: only what that crate exports
//! keeps working.

mod download;
mod error;
pub mod files;
mod package;
mod platforms;
mod tools;

pub use download::{Download, Progress, download, existing, http_builder};
pub use error::{Error, Result, no_client, on};
pub use files::cache_dir;
pub use package::{HELM, KUSTOMIZE, Package, SOPS};
pub use tools::{helm, kustomize, sops};
