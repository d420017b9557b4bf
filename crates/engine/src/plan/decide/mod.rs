//! Deciding about one wanted object, by the same code when it is planned and when it is applied.

pub(crate) mod adoption;
pub(crate) mod by_hand;
mod dispatch;
mod external;
mod owned;
mod patch;
mod pods;
mod replace;
mod resolved;
mod yielding;

pub(crate) use dispatch::decide;
pub(crate) use resolved::{Phase, unserved};
