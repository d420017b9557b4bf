//! A rollback is an apply of an earlier revision's files and vars, with today's secrets.
//! Its old objects would bring back old addresses, expired certificates and retired passwords.

mod irreversible;
mod secrets;
mod source;

pub use source::Back;
pub(super) use source::load;
