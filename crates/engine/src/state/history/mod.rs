//! A project's revisions, in Secrets beside its state. Only a run with changes reads them.

mod choice;
mod head;
mod store;

pub(crate) use choice::rollback_target;
pub(crate) use head::Head;
pub(crate) use store::History;
