//! Model provider adapters for Abide.
