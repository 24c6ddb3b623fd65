//! The HTTP API and web inspector of Abide.
