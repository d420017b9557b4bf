//! Lodestate's visual designer.
