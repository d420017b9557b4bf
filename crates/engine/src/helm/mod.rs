//! Helm charts: fetching them, having `helm` render them, and not doing either when
//! nothing has changed.

mod capabilities;
mod charts;
mod fetch;
mod files;
mod lookup_proxy;
mod output;
mod program;
mod random;
mod record;
mod render;
mod sources;
mod takeover;
mod template;

pub(crate) use charts::{Charts, Rendering};
pub(crate) use sources::ChartSources;
