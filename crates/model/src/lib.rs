//! Lodestate's entities, component contract, project file and graph.
