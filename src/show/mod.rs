//! How the engine's results look to people.

pub(crate) mod args;
mod board;
pub(crate) mod component;
mod example;
mod field;
pub(crate) mod help;
pub(crate) mod history;
pub(crate) mod manifest;
pub(crate) mod markdown;
pub(crate) mod plan;
pub(crate) mod progress;
pub(crate) mod projects;
pub(crate) mod snapshots;
pub(crate) mod status;
pub(crate) mod summary;
mod table;
