//! Files that SOPS has encrypted. The user's own `sops` decrypts them, so every sort of key
//! works and the MAC is checked. What it gives stays in memory.

mod decrypted;
mod encrypted;
mod program;

pub(crate) use encrypted::Encrypted;
pub(crate) use program::Sops;
