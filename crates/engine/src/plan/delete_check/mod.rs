//! The one check before anything is deleted: by a prune, a replacement or a hook, or from state.

mod check;
mod contents;
mod databases;
mod owners;
mod reason;
pub(super) mod routes;
pub(super) mod volumes;

pub(crate) use check::{Candidate, DeleteCheck, Purpose, Verdict};
pub(crate) use contents::Neighbours;
