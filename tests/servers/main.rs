//! Black-box tests of clusters that are made from servers. Those that take minutes need the
//! feature `slow-tests`.
#![allow(
    clippy::unwrap_used,
    clippy::expect_used,
    clippy::panic,
    reason = "a panic is how a test fails"
)]

#[cfg(feature = "slow-tests")]
mod certificates;
mod creation;
#[cfg(feature = "slow-tests")]
mod guide;
#[cfg(feature = "slow-tests")]
mod interruptions;
mod logins;
#[cfg(feature = "slow-tests")]
mod membership;
mod refusals;
#[cfg(feature = "slow-tests")]
mod releases;
mod scene;
#[cfg(feature = "slow-tests")]
mod upgrades;
