//! Deciding about one wanted object, by the same code when it is planned and when it is applied.

pub(crate) mod adoption;
pub(crate) mod by_hand;
mod creation;
mod dispatch;
mod external;
mod leftovers;
mod owned;
pub(crate) mod passwords;
mod patch;
mod pods;
mod prediction;
mod replace;
mod resolved;
mod rivals;
mod sparing;
mod unique;
mod update;
mod yielding;

pub(crate) use creation::check_hook;
pub(crate) use dispatch::decide;
pub(crate) use resolved::{Phase, unserved};
