//! Lodestate's SDK: write components in Rust, and ship them in a binary with the whole
//! command line.
//!
//! A [`Unit`] is a pure function from args and inputs to objects and outputs. It builds
//! them with the same [`library`] as the standard components. Its doc comments become its
//! reference and its editor schema.
//!
//! ```
//! use lodestate::library::{Cluster, Kind, Resource, Slot};
//! use lodestate::{Context, Meta, Rehearsal, Result, Unit};
//! use schemars::JsonSchema;
//! use serde::{Deserialize, Serialize};
//! use serde_json::json;
//!
//! struct PodQuota;
//!
//! #[derive(Deserialize, JsonSchema)]
//! struct Args {
//!     /// How many pods may run.
//!     pods: u32,
//! }
//!
//! #[derive(Deserialize, JsonSchema)]
//! #[serde(rename_all = "camelCase")]
//! struct Inputs {
//!     k8s_cluster: Cluster,
//! }
//!
//! #[derive(Serialize, JsonSchema)]
//! struct Outputs {
//!     quota: Resource,
//! }
//!
//! impl Unit for PodQuota {
//!     const META: Meta = Meta::new("acme.pod-quota.v1", "Pod quota", "Limits the pods of a namespace.");
//!     type Args = Args;
//!     type Inputs = Inputs;
//!     type Outputs = Outputs;
//!
//!     fn run(cx: &mut Context<'_>, args: Args, inputs: Inputs) -> Result<Outputs> {
//!         let kind = Kind::new("v1", "ResourceQuota");
//!         let slot = Slot::new(&inputs.k8s_cluster, kind, Some(cx.default_namespace()), &cx.name());
//!         Ok(Outputs { quota: slot.declare(cx, json!({"spec": {"hard": {"pods": args.pods}}}))? })
//!     }
//! }
//!
//! // The whole of `main`.
//! fn cli() -> std::process::ExitCode {
//!     lodestate::Cli::new().unit::<PodQuota>().run()
//! }
//!
//! // A test, with no cluster.
//! let mut registry = lodestate::library::registry();
//! registry.add::<PodQuota>();
//! let inputs = json!({"k8sCluster": Cluster::new("id", "test", lodestate::SecretText::new(""))});
//! let team = Rehearsal::new(registry).run("team", "acme.pod-quota.v1", json!({"pods": 5}), inputs)?;
//! assert_eq!(team.manifest("ResourceQuota", "team")["spec"]["hard"]["pods"], 5);
//! # Ok::<(), lodestate::Error>(())
//! ```
//!
//! | To add | Write | Register it with |
//! |---|---|---|
//! | A component | a [`Unit`] | [`Cli::unit`] |
//! | A type that is wired between components | a struct marked with [`entity`] | nothing |
//! | A gateway, TLS issuer or other capability | that trait of the [`library`] | [`Cli::implementation`] |
//! | A place for objects outside Kubernetes | a [`provider::Provider`] | [`Cli::provider`] |
//!
//! What these pages show stays compatible. Hidden items, and the `lodestate-*` crates on
//! their own, do not.
// The compiler follows a plan down to the HTTP client to see that it is `Send`.
#![recursion_limit = "256"]

mod app;
mod ask;
mod attach;
mod cli;
mod commands;
mod failure;
mod files;
mod flags;
mod hints;
mod output;
mod review;
mod show;
mod signals;
mod text;
mod trace;

pub use cli::Cli;
#[doc(no_inline)]
pub use jiff::Timestamp;
#[doc(inline)]
pub use lodestate_library as library;
pub use lodestate_model::{
    Context, EntityType, Error, Expiry, Fact, FilePath, ImplRef, Key, Meta, Mode, Native, NoInputs,
    Object, Question, Registry, Rehearsal, Rehearsed, Result, SecretText, Surface, Target,
    Terminal, Unit, entity, files::File,
};

/// Helm charts. A test gives [`Rehearsal::answer`] a `Release` for each `Render`.
pub mod chart {
    pub use lodestate_model::chart::{Chart, Manifest, Release, Render};
}

/// Addresses and endpoints.
pub mod network {
    pub use lodestate_model::network::{
        Endpoint, Host, HostType, L4Endpoint, L7Endpoint, PatchMode, Protocol, Subnet, Visibility,
        filter,
    };
}

/// What a unit can find out with [`Context::ask`].
pub mod question {
    pub use lodestate_model::question::{List, Listed};
}

/// Keeping objects somewhere other than in Kubernetes.
pub mod provider {
    pub use futures::future::BoxFuture;
    pub use lodestate_engine::{Error, Provider, Result, Stored};
}
