//! Reaching servers by the system's `ssh`, so that agents, `~/.ssh/config` and jump hosts work.
//!
//! Each server has one [`Connection`], which all scripts and forwarded ports share.

mod connection;
mod host_key;
mod login;
mod pool;
mod script;

pub use connection::Shell;
pub(crate) use connection::{Connection, Held};
pub(crate) use host_key::{Trust, fingerprint};
pub(crate) use pool::Connections;
pub(crate) use script::Script;
