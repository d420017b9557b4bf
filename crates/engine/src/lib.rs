//! Lodestate's engine: plan, apply, wait and state.
