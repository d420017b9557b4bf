//! The planner's decisions, the delete check and the check of approval, against a cluster
//! in memory.
//!
//! That cluster is a mock: it knows nothing of defaults, admission or shared fields.
//! `tests/it` proves the same code against a real API server.

mod approval;
mod decisions;
mod deletions;
mod properties;
mod values;
mod world;
