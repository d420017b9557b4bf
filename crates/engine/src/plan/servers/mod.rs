//! Deciding about the servers of a cluster that the project makes. Each step follows from
//! what the servers and the cluster have now, so a run that was killed is simply planned again.

mod checks;
mod dismantling;
mod membership;
mod procedure;
mod storage;
mod upgrades;

pub(crate) use membership::peers;
pub(super) use procedure::decide;
pub(crate) use procedure::repair;
