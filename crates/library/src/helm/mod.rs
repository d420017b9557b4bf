//! Helm charts.

mod patch;
mod policy;
mod release;
#[cfg(test)]
mod tests;
mod unit;

pub use patch::{Patch, PatchTarget};
pub(crate) use release::selects;
pub use release::{ChartArgs, ChartObjects, ChartRelease};
pub(crate) use unit::{HelmChartUnit, RenderedChartUnit};
