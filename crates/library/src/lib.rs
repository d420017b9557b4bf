//! Lodestate's standard components and Kubernetes builders.

use lodestate_model::Registry;

/// The standard components and implementations.
pub fn registry() -> Registry {
    Registry::default()
}
