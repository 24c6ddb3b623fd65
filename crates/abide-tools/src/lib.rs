//! Environments and built-in tools for Abide.
