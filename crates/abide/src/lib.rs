//! A durable harness for AI agents.
