//! Lodestate's local control plane and verified downloads.
