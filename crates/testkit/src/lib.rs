//! Real clusters, images and a fault-injecting proxy for Lodestate's tests.
