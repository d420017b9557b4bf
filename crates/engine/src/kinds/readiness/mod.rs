//! Whether an object is ready, and if not, why. Known kinds need positive evidence at
//! their current generation; all others follow the kstatus conventions.

pub(crate) mod conditions;
pub(super) mod gateway;
pub(super) mod operators;
pub(super) mod resources;
pub(super) mod rules;
pub(crate) mod workloads;
