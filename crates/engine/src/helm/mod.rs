//! Helm charts: fetching them, having `helm` render them, and not doing either when
//! nothing has changed.

mod capabilities;
mod charts;
mod derived;
mod fetch;
mod files;
mod generated;
mod leaves;
mod lookup_proxy;
mod misspelt;
mod output;
pub(crate) mod passwords;
mod probe;
mod program;
mod random;
mod record;
mod render;
mod sources;
mod splice;
pub(crate) mod takeover;
mod template;
mod vars;

pub(crate) use charts::{Charts, Rendering};
pub(crate) use render::Secrecy;
pub(crate) use sources::ChartSources;
