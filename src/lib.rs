//! Lodestate.
