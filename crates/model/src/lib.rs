//! Lodestate's entities, component contract, project file and graph.
//!
//! Nothing here does I/O: files reach the project loader through a trait, and a unit
//! learns about the world through its [`Context`].
//!
//! This crate is a part of `lodestate` and not a stable API: only what that crate exports
//! keeps working.

pub mod backups;
pub mod chart;
pub mod clients;
mod component;
mod context;
pub mod credentials;
pub mod data;
mod entity;
pub mod env_file;
mod error;
mod facts;
mod fields;
pub mod files;
mod flatten;
pub mod import;
pub mod ingress;
pub mod json;
pub mod kustomize;
pub mod listeners;
mod mask;
pub mod matcher;
pub mod names;
pub mod network;
mod object;
pub mod offers;
pub mod paths;
pub mod pods;
pub mod project;
pub mod quantity;
pub mod question;
mod registry;
mod rehearsal;
pub mod servers;
pub mod shape;
mod surface;
pub mod unknown;
pub mod yaml;

pub use component::{Component, Meta, NoInputs, Port, Unit};
pub use context::{Context, Evaluation, Identity, Observer, Remembered};
pub use entity::{Closeness, EntityType, Inclusion, entity};
pub use error::{Error, Result};
pub use facts::{Exchange, Fact, Summary, Topic};
pub use fields::{FilePath, Native, SecretText};
pub use flatten::flattened;
pub use mask::{MASK, Masker, Secret, SecretScope};
pub use object::{Hook, HookDeletion, HookPhase, Key, Mode, Object, Role, Target};
pub use question::Question;
pub use registry::{ImplRef, Registry};
pub use rehearsal::{Rehearsal, Rehearsed};
pub use surface::{Expiry, Surface, Terminal};
