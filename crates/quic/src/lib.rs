//! Links between native nodes.
