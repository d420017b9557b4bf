//! What a project has made, kept in its cluster. It is immutable as read, and changes
//! through a [`Journal`].

mod document;
mod drafts;
pub(crate) mod export;
mod format;
mod gzip;
pub(crate) mod history;
mod inventory;
mod journal;
mod kubernetes;
mod lease;
mod migrations;
mod outputs;
mod place;
mod snapshot;
pub(crate) mod stamp;
mod store;
#[cfg(test)]
mod tests;
mod value_key;
mod values;
mod vars;

pub(crate) use drafts::Drafts;
pub(crate) use inventory::{Applied, Entry, EntryId, InstanceRecord, Inventory, Run};
pub(crate) use journal::Journal;
pub(crate) use kubernetes::KubernetesStore;
pub(crate) use lease::Lease;
pub(crate) use outputs::Outputs;
pub(crate) use place::{LABEL, Place};
pub(crate) use snapshot::{State, StateChange};
pub(crate) use stamp::Stamp;
#[cfg(test)]
pub(crate) use store::MemoryStore;
pub(crate) use store::{Parts, StateStore};
pub(crate) use value_key::{Section, ValueKey};
pub(crate) use values::{Holders, HookState, Overwritten, StoredValue};
pub(crate) use vars::{RecordedVar, RecordedVars};
