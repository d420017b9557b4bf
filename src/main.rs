//! The `lodestate` binary.

fn main() {}
