//! Lodestate's standard components and Kubernetes builders.
