//! Tools, hooks, the registry, views and the ready-made extensions.
